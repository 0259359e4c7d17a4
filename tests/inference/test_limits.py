import numpy as np
import pytest

from crowdnet_tf.geometry.scene import Scene
from crowdnet_tf.inference.limits import SteadyLimits
from crowdnet_tf.inference.result import Result, ZoneCount

SQUARE = [[0, 0], [9, 0], [9, 9], [0, 9]]


def flags(counts, rate, limit):
    ground = {"image_px": SQUARE, "world_m": SQUARE}
    scene, limits = (
        Scene({"zones": {"gate": SQUARE}, "limits": {"gate": limit}, "ground": ground}),
        SteadyLimits(),
    )
    zones = [
        limits.apply(Result(n, None, None, {"gate": ZoneCount(n, n / 10)}, scene, time_s=i / rate)).zones[
            "gate"
        ]
        for i, n in enumerate(counts)
    ]
    assert [zone.count for zone in zones] == list(counts)
    return np.array([zone.over_limit for zone in zones])


@pytest.mark.parametrize("limit", [{"count": 50}, {"per_m2": 5}])
@pytest.mark.parametrize("seed", range(3))
def test_a_noisy_crowd_that_swells_and_ebbs_passes_the_limit_once(seed, limit):
    trend = np.interp(np.arange(1000), [0, 500, 1000], [40, 60, 40])
    counts = trend + np.random.default_rng(seed).normal(0, 3, 1000)
    assert np.diff(counts > 50).sum() > 50
    rises, falls = np.flatnonzero(np.diff(flags(counts, 25, limit)))
    assert 250 < rises < 300
    assert 810 < falls < 870


@pytest.mark.parametrize("rate", [2, 5, 30])
def test_the_delay_is_in_seconds_whatever_the_frame_rate(rate):
    over = flags([40.0] * 10 * rate + [60.0] * 10 * rate, rate, {"count": 50})
    assert over.argmax() / rate - 10 == pytest.approx(np.log(2), abs=1 / rate)


def test_one_wild_frame_raises_no_alarm_but_a_full_start_does():
    assert not flags([40.0] * 50 + [150.0] + [40.0] * 50, 25, {"count": 50}).any()
    assert flags([51.0] * 5, 25, {"count": 50}).all()
