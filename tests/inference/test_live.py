import logging
import threading
import time
from contextlib import closing
from itertools import islice

import pytest
from PIL import Image

from crowdnet_tf import Failure
from tests.inference.brightness import BrightnessCounter
from tests.inference.footage import camera, number_in, numbered, rtsp_camera, write_video


def test_a_slow_model_gets_the_newest_frame():
    class SlowCounter(BrightnessCounter):
        """Takes as long as the camera does for 40 frames."""

        workers = 1

        def density(self, image_rgb, perspective=None):
            start = server.sent
            lags.append(start - number_in(image_rgb))
            while server.sent < start + 40:
                time.sleep(0.01)
            return super().density(image_rgb)

    lags = []
    with camera() as server, closing(SlowCounter().stream(server.url)) as stream:
        results = list(islice(stream, 4))
    assert max(lags[1:]) < 30
    assert [result.frame for result in results] == [number_in(result.image) for result in results]
    assert results[-1].time_s > results[0].time_s >= 0


def test_a_dropped_stream_is_reconnected_and_a_lost_one_fails_without_its_password(tmp_path, caplog):
    caplog.set_level(logging.INFO, "crowdnet_tf")
    with camera(frames_per_connection=30, connections=2) as server:
        *results, failure = BrightnessCounter().stream(server.url, every=2, reconnect_s=0.5, out=tmp_path)
    numbers = [result.frame for result in results]
    assert numbers == sorted(set(numbers))
    assert all(number % 2 == 0 for number in numbers)
    assert number_in(results[-1].image) >= 30
    assert failure.source == f"http://{server.address}/video"
    assert "sent no picture" in failure.error
    assert "is back" in caplog.text
    assert len(list(tmp_path.glob("*.mp4"))) == 1
    written = b"".join(path.name.encode() + path.read_bytes() for path in tmp_path.iterdir())
    assert "s3cret" not in caplog.text + repr([results, failure]) + written.decode("latin-1")


def test_an_rtsp_camera_that_goes_silent_is_reconnected(monkeypatch):
    monkeypatch.setattr("crowdnet_tf.inference.video.NETWORK_TIMEOUT_S", 2)
    with (
        rtsp_camera(frames_per_connection=60) as server,
        closing(BrightnessCounter().stream(server.url)) as stream,
    ):
        numbers = [number_in(next(stream).image)]
        while numbers[-1] < 60:
            numbers.append(number_in(next(stream).image))
    assert numbers[0] < 60
    assert numbers == sorted(set(numbers))


def test_a_wrong_password_fails_at_once_and_is_not_shown():
    with camera() as server:
        (failure,) = BrightnessCounter().stream(server.url.replace("s3cret", "wr0ng"))
    assert "401" in failure.error
    assert "wr0ng" not in repr(failure)


def test_cameras_take_turns_after_the_files_and_stop_with_the_loop(tmp_path):
    Image.fromarray(numbered(0)).save(tmp_path / "photo.png")
    before = set(threading.enumerate())
    with camera() as left, camera() as right:
        with closing(BrightnessCounter().stream([left.url, right.url, tmp_path / "photo.png"])) as stream:
            photo, *frames = islice(stream, 20)
        for thread in set(threading.enumerate()) - before:
            if "follow" in thread.name:
                thread.join(20)
                assert not thread.is_alive()
    assert photo.frame is None
    assert {frame.source for frame in frames} == {f"http://{each.address}/video" for each in (left, right)}


@pytest.mark.parametrize(("name", "options"), [("clip.mp4", {"faststart": True}), ("clip.ts", {})])
def test_the_url_of_a_recording_is_counted_whole_and_ends(tmp_path, name, options):
    with camera(file=write_video(tmp_path / name, map(numbered, range(30)), **options)) as server:
        results = list(BrightnessCounter().stream(server.url, every=2))
    assert [number_in(result.image) for result in results] == list(range(0, 30, 2))


def test_a_webcam_is_live_and_a_missing_one_is_a_failure(tmp_path, monkeypatch):
    import av

    clip, real_open = write_video(tmp_path / "clip.avi", map(numbered, range(9)), "mjpeg"), av.open
    devices = {"/dev/video0": clip, "/dev/video1": tmp_path / "unplugged"}
    monkeypatch.setattr("sys.platform", "linux")
    monkeypatch.setattr(av, "open", lambda device, mode, format: real_open(devices[device]))
    missing, *results, lost = BrightnessCounter().stream([0, 1], reconnect_s=0)
    assert "plugged in" in missing.error
    assert (results[-1].source, results[-1].frame) == ("webcam 0", 8)
    assert isinstance(lost, Failure)
