import numpy as np
import pytest

from crowdnet_tf.data.sample import Sample
from crowdnet_tf.data.splits import hold_out_by_size, hold_out_endings


def frame(name, points_xy):
    return Sample(name, np.zeros((1, 1, 3), np.uint8), (480, 640), points_xy)


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize(
    "pattern", ["{camera}_{n}.jpg", "{camera}/{n:04d}.png", "{camera}-{n}.rf.{hash}.jpg"]
)
def test_neighbouring_frames_never_straddle_the_split(seed, pattern):
    random, places = np.random.default_rng(seed), {}
    for camera in ("gate", "hall"):
        for n in range(random.integers(3, 60)):
            name = pattern.format(camera=camera, n=n, hash=random.bytes(16).hex())
            places[frame(name, random.uniform(0, 480, (20, 2)))] = camera, n
    train, val = hold_out_endings(list(random.permutation(list(places))))
    assert 0 < len(val) <= len(train)
    near_val = {(camera, n + step) for camera, n in map(places.get, val) for step in (-1, 0, 1)}
    assert not near_val & set(map(places.get, train))


def test_a_burst_of_near_identical_frames_stays_on_one_side():
    random = np.random.default_rng(0)
    moments = random.uniform(0, 480, (4, 30, 2))
    frames = [frame(f"{n}.jpg", moments[n // 10] + random.normal(0, 1, (30, 2))) for n in range(40)]
    assert hold_out_endings(frames) == (frames[:30], frames[34:])


def test_photos_are_held_out_across_crowd_sizes_whatever_their_order():
    photos = [frame(f"{n}.jpg", np.zeros((n, 2))) for n in range(40)]
    assert [len(sample.points_xy) for sample in hold_out_by_size(photos[::-1])[1]] == [35, 25, 15, 5]
