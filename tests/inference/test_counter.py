import threading
import time

import numpy as np
import pytest
from PIL import Image

from crowdnet_tf import CrowdnetError, Failure, Scene
from crowdnet_tf.inference import streaming
from tests.inference.brightness import BrightnessCounter, gray
from tests.inference.footage import write_video

LEFT_HALF = [[0, 0], [68, 0], [68, 120], [0, 120]]
PEOPLE = [{"head": [20, 10], "feet": [20, 30]}, {"head": [90, 60], "feet": [90, 110]}]


class PerspectiveCounter(BrightnessCounter):
    needs_perspective = True


@pytest.fixture
def photo(tmp_path):
    Image.fromarray(gray(40)).save(tmp_path / "photo.png")
    return tmp_path / "photo.png"


def test_a_path_an_array_and_a_stream_give_one_count(photo):
    counter = BrightnessCounter()
    results = [counter(photo), counter(str(photo)), *counter.stream(photo), counter(gray(40)[..., 0])]
    assert [result.count for result in results] == pytest.approx([40] * 4)
    assert [result.source for result in results] == [str(photo)] * 3 + [None]


def test_the_call_refuses_what_is_not_one_image(photo):
    refusals = {"stream": [photo.parent, [photo], "rtsp://me:s3cret@127.0.0.1/"], "no image": ["gone.jpg"]}
    for message, inputs in (refusals | {"uint8": [gray(40) / 255]}).items():
        for image in inputs:
            with pytest.raises(CrowdnetError, match=message) as refusal:
                BrightnessCounter()(image)
            assert "s3cret" not in str(refusal.value)


def test_a_model_gets_the_given_map_or_the_scenes_and_never_a_default(photo, tmp_path):
    counter, scene = PerspectiveCounter(), Scene({"people": PEOPLE})
    np.save(tmp_path / "map.npy", np.full((5, 1), 2.0))
    assert counter(photo, scene, tmp_path / "map.npy").count == pytest.approx(80)
    assert counter(photo, scene).count == pytest.approx(40 * scene.perspective((120, 136)).mean())
    for count in (counter, counter.stream):
        with pytest.raises(CrowdnetError, match=r"--scene.*--perspective"):
            count(photo, Scene({"roi": LEFT_HALF}))


def test_the_counters_own_scene_serves_unless_one_is_given(photo):
    counter = BrightnessCounter()
    counter.scene = Scene({"roi": LEFT_HALF})
    assert (counter(photo).count, counter(photo, Scene({})).count) == pytest.approx((20, 40))


def test_a_density_that_is_not_finite_is_no_count(photo):
    with pytest.raises(CrowdnetError, match="NaN"):
        PerspectiveCounter()(photo, perspective=np.full((1, 1), np.nan))


def test_failures_keep_their_place_and_have_no_count(photo, tmp_path):
    (tmp_path / "cut.png").write_bytes(photo.read_bytes()[:-40])
    (tmp_path / "empty.mp4").touch()
    names = [tmp_path / "cut.png", photo, tmp_path / "empty.mp4", tmp_path / "gone", photo]
    outcomes = list(BrightnessCounter().stream(names))
    assert [outcome.source for outcome in outcomes] == list(map(str, names))
    assert [isinstance(outcome, Failure) for outcome in outcomes] == [True, False, True, True, False]
    with pytest.raises(CrowdnetError, match=r"cut\.png"):
        print(outcomes[0].count)


def test_a_scene_that_does_not_fit_a_video_is_said_once(photo, tmp_path):
    small = write_video(tmp_path / "small.mp4", [gray(9)[:32, :32]] * 50)
    failure, result = BrightnessCounter().stream([small, photo], Scene({"roi": LEFT_HALF}))
    assert "does not fit" in failure.error
    assert result.count == pytest.approx(20)


def test_each_video_has_its_own_steady_limits(tmp_path):
    scene = Scene({"zones": {"left": LEFT_HALF}, "limits": {"left": {"count": 50}}})
    full = write_video(tmp_path / "full.mp4", map(gray, [130, 90] * 5))
    calm = write_video(tmp_path / "calm.mp4", map(gray, [70, 110] * 5))
    results = BrightnessCounter().stream([full, calm], scene)
    assert [result.zones["left"].over_limit for result in results] == [True] * 10 + [False] * 10


@pytest.mark.parametrize(("images_that_fit", "expected"), [(100, 3), (2.5, 2), (0.5, 1)])
def test_as_many_images_are_counted_at_once_as_workers_and_memory_allow(
    photo, monkeypatch, images_that_fit, expected
):
    full, running, most = threading.Event(), [], []

    class WatchedCounter(BrightnessCounter):
        workers = 3

        def density(self, image_rgb, perspective=None):
            running.append(None)
            most.append(len(running))
            if max(most) >= expected:
                full.set()
            assert full.wait(timeout=20)
            time.sleep(0.01)
            running.pop()
            return super().density(image_rgb)

    monkeypatch.setattr(streaming, "PIXELS_IN_FLIGHT", images_that_fit * 120 * 136)
    assert len(list(WatchedCounter().stream([photo] * 12))) == 12
    assert max(most) == expected


@pytest.mark.parametrize("options", [{"every": 0}, {"save": "heatmap"}, {"save": ["top-down"]}])
def test_bad_options_are_refused_before_the_loop(photo, options):
    with pytest.raises(CrowdnetError, match=r"every|save|ground"):
        BrightnessCounter().stream(photo, **options)
