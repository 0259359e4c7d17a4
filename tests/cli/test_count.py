"""`crowdnet count` with a counter whose counts are known."""

import csv
import io
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from crowdnet_tf.cli import crowdnet
from tests.inference.brightness import BrightnessCounter, gray
from tests.inference.footage import camera, times_in, write_video

LEFT_HALF = [[0, 0], [68, 0], [68, 120], [0, 120]]
SCENE = {
    "zones": {"=gate": LEFT_HALF},
    "limits": {"=gate": {"count": 30}},
    "ground": {"image_px": LEFT_HALF, "world_m": [[0, 5], [2, 5], [2, 0], [0, 0]]},
}
PROGRAM = """
import atexit, pathlib, signal, sys
from crowdnet_tf.cli import count, main
from tests.inference.brightness import BrightnessCounter
count._counter = lambda *_: BrightnessCounter()
signal.signal(signal.SIGINT, signal.default_int_handler)
atexit.register(lambda: print(pathlib.Path("/proc/self/status").read_text(), file=sys.stderr))
main(["count", "--format", "json", *sys.argv[1:]])
"""
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads its peak memory from /proc")


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("crowdnet_tf.cli.count._counter", lambda *_: BrightnessCounter())
    Image.fromarray(gray(40)).save("=photo.png")
    Path("cut.png").write_bytes(Path("=photo.png").read_bytes()[:-40])
    write_video("clip.mkv", map(gray, [80, 0, 100]), "libx264rgb", qp="0")
    Path("scene.json").write_text(json.dumps(SCENE))


def count(*args):
    return CliRunner().invoke(crowdnet, ["count", *args], catch_exceptions=False)


def start(*args):
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "-c", PROGRAM, *args], env=environment, text=True, **pipes)


def peak_memory_mb(*args):
    with start(*args) as process:
        messages = process.communicate(timeout=300)[1]
    assert process.returncode == 0, messages
    return int(messages.split("VmHWM:")[1].split()[0]) / 1024


def test_json_has_a_line_for_each_image_frame_and_failure():
    run = count("=photo.png", "cut.png", "clip.mkv", "--every", "2", "--format", "json", "--out", "out")
    photo, failure, *frames = map(json.loads, run.stdout.splitlines())
    assert run.exit_code == 1
    assert photo == {"source": "=photo.png", "count": BrightnessCounter()("=photo.png").count}
    assert set(failure) == {"source", "error"}
    assert frames == [
        {"source": "clip.mkv", "count": pytest.approx(80), "frame": 0, "time_s": 0},
        {"source": "clip.mkv", "count": pytest.approx(100), "frame": 2, "time_s": 0.08},
    ]
    assert Path("out/results.jsonl").read_text() == run.stdout


def test_csv_has_the_zones_and_keeps_names_as_text():
    Path("cut.png").rename('a,"b"\r=c.png')
    run = count('a,"b"\r=c.png', "=photo.png", "--scene", "scene.json", "--format", "csv", "--out", "out")
    failure, photo = csv.DictReader(io.StringIO(run.stdout, newline=""))
    assert (failure["source"], failure["count"]) == ('a,"b"\r=c.png', "")
    assert "truncated" in failure["error"]
    assert (photo["source"], photo["'=gate.over_limit"], photo["error"]) == ("'=photo.png", "False", "")
    assert [float(photo[key]) for key in ("count", "'=gate.count", "'=gate.per_m2")] == pytest.approx(
        [40, 20, 2]
    )
    assert "head height" in photo["notes"]
    assert Path("out/results.csv").read_bytes() == run.stdout_bytes


def test_the_table_is_aligned_and_a_note_is_told_once(caplog):
    run = count("=photo.png", "clip.mkv", "--scene", "scene.json", "--every", "2")
    assert run.exit_code == 0
    assert run.stdout.splitlines() == [
        "source        frame   time_s    count  =gate.count  =gate.per_m2  =gate.over_limit",
        "=photo.png                       40.0         20.0          2.00                no",
        "clip.mkv          0     0.00     80.0         40.0          4.00              OVER",
        "clip.mkv          2     0.08    100.0         50.0          5.00              OVER",
    ]
    assert caplog.text.count("head height") == 1


@linux_only
@pytest.mark.parametrize("row_format", ["table", "csv", "json"])
def test_a_name_that_is_not_utf8_is_counted(row_format):
    name = os.fsdecode(b"caf\xe9.mkv")
    Path("clip.mkv").rename(name)
    run = count(name, "--format", row_format, "--out", "out")
    assert run.exit_code == 0
    assert run.stdout.count("caf") == 3
    assert len(list(Path("out").iterdir())) == 4


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--every", "0"], "--every"),
        (["--scale", "0"], "--scale"),
        (["--save", "heatmap"], "--out"),
        (["--server", "http://127.0.0.1", "--weights", "can"], "--server"),
        (["--scene", "cut.png"], "not a scene file"),
        (["--perspective", "scene.json"], "scene.json"),
        (["--out", "scene.json/out"], "scene.json"),
    ],
)
def test_bad_usage_is_exit_2_with_no_rows(args, message):
    run = count("=photo.png", *args)
    assert (run.exit_code, run.stdout) == (2, "")
    assert message in run.stderr


@linux_only
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_stopping_a_live_count_keeps_its_rows_video_and_plot(stop):
    with camera() as server, start(server.url, "--out", "out") as process:
        printed = [process.stdout.readline() for _ in range(5)]
        process.send_signal(stop)
        messages = process.communicate(timeout=60)[1]
    assert process.returncode == 130
    assert "Traceback" not in messages
    assert "s3cret" not in messages + "".join(printed)
    saved = Path("out/results.jsonl").read_text().splitlines(keepends=True)
    assert saved[:5] == printed
    (video,), (plot,) = Path("out").glob("*.mp4"), Path("out").glob("*.png")
    assert len(times_in(video)) == len(saved)
    assert np.ptp(Image.open(plot)) > 0


@linux_only
def test_ten_times_the_video_takes_the_same_memory():
    peaks_mb = []
    for length in (60, 600):
        frames = (np.full((240, 320, 3), number % 256, np.uint8) for number in range(length))
        peaks_mb.append(
            peak_memory_mb(write_video(f"{length}.mp4", frames, preset="ultrafast"), "--out", "out")
        )
    assert peaks_mb[1] < peaks_mb[0] + 15


@linux_only
def test_many_24_megapixel_photos_take_the_memory_of_a_few():
    Image.new("RGB", (6000, 4000), "gray").save("large.jpg")
    one_mb, many_mb = (peak_memory_mb(*["large.jpg"] * times) for times in (1, 12))
    assert many_mb < 2.5 * one_mb
