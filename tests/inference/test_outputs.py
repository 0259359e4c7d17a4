import csv
import json
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from crowdnet_tf import Scene
from tests.inference.brightness import BrightnessCounter, gray
from tests.inference.footage import times_in, write_video

CORNERS = [[0, 0], [136, 0], [136, 120], [0, 120]]
GROUND = {"image_px": CORNERS, "world_m": [[0, 10], [10, 10], [10, 0], [0, 0]]}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def photos(people_by_name):
    for name, people in people_by_name.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(gray(people)).save(name)


def contents(folder):
    return {
        str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()
    }


def count(sources, *args, **options):
    return list(BrightnessCounter().stream(sources, *args, **options))


def test_like_names_keep_their_own_rows_and_files():
    people = {"a/1.jpg": 10, "a/1.png": 20, "a/1.v2.jpg": 30, "b/1.jpg": 40, "b/駅.png": 50}
    photos({f"in/{name}": number for name, number in people.items()})
    count(["in/a", Path("in/b").resolve()], out="out")
    kinds = ("heatmap.jpg", "density.npy")
    assert set(contents("out")) == {
        "results.csv",
        "results.jsonl",
        *(f"{n}.{k}" for n in people for k in kinds),
    }
    assert {name: np.load(f"out/{name}.density.npy").sum() for name in people} == pytest.approx(people)
    assert Image.open("out/a/1.jpg.heatmap.jpg").size == (136, 120)
    rows = csv.DictReader(Path("out/results.csv").read_text().splitlines())
    assert [float(row["count"]) for row in rows] == pytest.approx(list(people.values()))


def test_nothing_is_overwritten_or_counted_twice_in_the_inputs_own_folder():
    photos({"in/1.jpg": 10, "in/2.jpg": 20, "in/2.jpg.heatmap.jpg": 30})
    write_video("in/clip.mp4", map(gray, [5, 6]))
    for _ in range(2):
        before = contents("in")
        assert len(count("in", out="in")) == 4
        assert before.items() < contents("in").items()
    assert {"results-2.csv", "1.jpg.heatmap-2.jpg", "2.jpg.heatmap-3.jpg"} < set(contents("in"))


def test_a_file_given_twice_and_the_longest_names_get_their_own_outputs():
    names = ["a" + "é" * 125 + ".png", "b" + "é" * 125 + ".png"]
    photos(dict.fromkeys(names, 10))
    count(names * 2, out="out", save=["density"])
    assert len(list(Path("out").glob("*.npy"))) == 4


def test_a_video_gets_an_annotated_video_a_plot_and_its_busiest_frame_from_above():
    write_video("clip.mp4", map(gray, [20, 0, 90, 0, 30]), times_ms=[0, 100, 300, 400, 1000])
    photos({"photo.png": 10})
    results = count(["clip.mp4", "photo.png"], Scene({"ground": GROUND}), every=2, out="out")
    assert sorted(name for name in contents("out") if not name.startswith("results")) == [
        *("clip.mp4.counts.png", "clip.mp4.heatmap.mp4", "clip.mp4.top-down.png"),
        *("photo.png.density.npy", "photo.png.heatmap.jpg", "photo.png.top-down.png"),
    ]
    assert times_in("out/clip.mp4.heatmap.mp4") == pytest.approx([0, 0.3, 1])
    with av.open("out/clip.mp4.heatmap.mp4") as container:
        for frame, result in zip(container.decode(video=0), results[:3], strict=True):
            assert np.abs(frame.to_ndarray(format="rgb24") - result.plot().astype(int)).mean() < 8
    assert np.array_equal(Image.open("out/clip.mp4.top-down.png"), results[1].plot_top_down())


def test_leaving_the_loop_early_finishes_the_files():
    write_video("clip.mp4", map(gray, range(50)))
    for result in BrightnessCounter().stream("clip.mp4", out="out", save=["heatmap", "density"]):
        if result.frame == 6:
            break
    lines = Path("out/results.jsonl").read_text().splitlines()
    assert [json.loads(line)["frame"] for line in lines] == list(range(7))
    assert len(times_in("out/clip.mp4.heatmap.mp4")) == 7
    assert np.array_equal(np.load("out/clip.mp4.density/0000006.npy"), result.density)
