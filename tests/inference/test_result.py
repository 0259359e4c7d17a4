import json

import numpy as np
import pytest

from crowdnet_tf import CrowdnetError, Result, Scene
from tests.geometry.cameras import SIZE_HW, Pinhole, box

GRAY = np.full((*SIZE_HW, 3), 128, np.uint8)


@pytest.mark.parametrize("size_hw", [(377, 683), (7, 9), (20, 900)])
def test_the_count_and_both_maps_agree_and_nothing_is_negative(size_hw):
    density = np.random.default_rng(0).normal(1, 1, (48, 86))
    result = Result.measure(density, np.zeros((*size_hw, 3), np.uint8))
    assert result.density.min() == 0
    assert result.count == pytest.approx(density[density > 0].sum())
    assert result.density_per_pixel().shape == size_hw
    assert result.density_per_pixel().sum() == pytest.approx(result.count, rel=1e-4)


def test_the_record_is_json_with_the_keys_that_apply():
    assert Result.measure(np.ones((2, 2)), GRAY, source="a.jpg").record() == {"source": "a.jpg", "count": 4}
    zones = dict.fromkeys(["free", "full", "calm"], box(0, 0, 160, 480))
    scene = Scene({"zones": zones, "limits": {"full": {"count": 0.9}, "calm": {"count": 1.1}}})
    record = Result.measure(np.ones((2, 2)), GRAY, scene, "a.mp4", 0, 0.0).record()
    one = {"count": 1, "per_m2": None}
    assert json.loads(json.dumps(record)) == {
        **{"source": "a.mp4", "count": 4, "frame": 0, "time_s": 0},
        "zones": {"free": one, "full": one | {"over_limit": True}, "calm": one | {"over_limit": False}},
    }


def test_the_plot_colours_people_but_not_noise_and_shows_a_passed_limit_in_red():
    density = np.full((60, 80), 1e-5)
    assert (Result.measure(density, GRAY).plot()[50:] == 128).all()
    density[40, 20] = 1
    scene = Scene({"zones": {"gate": box(100, 200, 400, 400)}, "limits": {"gate": {"count": 0.5}}})
    picture = Result.measure(density, GRAY, scene).plot().astype(int)
    assert picture[324, 164, 0] > picture[324, 164, 2] + 50
    assert picture[200, 250, 0] > picture[200, 250, 1] + 100
    assert (picture[250, 500] == 128).all() and (GRAY == 128).all()


@pytest.mark.parametrize("y_sign", [1, -1])
def test_the_top_down_picture_is_never_a_mirror_image(y_sign):
    ground = Pinhole().ground()
    ground["world_m"] = np.multiply(ground["world_m"], [1, y_sign]).tolist()
    density = np.zeros((60, 80))
    density[50, 5] = 5  # near, on the left
    picture = Result.measure(density, GRAY, Scene({"ground": ground})).plot_top_down().astype(int)[80:]
    rows, columns = np.nonzero(picture[..., 0] > picture[..., 2] + 100)
    assert rows.mean() > picture.shape[0] * 0.7 and columns.mean() < picture.shape[1] / 2


def test_a_top_down_picture_needs_ground_points():
    with pytest.raises(CrowdnetError, match="ground"):
        Result.measure(np.ones((2, 2)), GRAY).plot_top_down()
