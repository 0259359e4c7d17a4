import numpy as np
import pytest

from crowdnet_tf.data.sample import Sample
from crowdnet_tf.errors import CrowdnetError
from crowdnet_tf.inference.evaluation import evaluate


def crowd(people, **fields):
    return Sample("a", np.zeros((1, 1, 3), np.uint8), (40, 56), np.ones((people, 2)), **fields)


def ten_people(sample):
    return np.full((2, 5), 1.0)


@pytest.mark.parametrize("seed", range(5))
def test_game_agrees_with_counting_pixels_where_regions_cut_cells(seed):
    random = np.random.default_rng(seed)
    density, points_xy = random.random((5, 7)), random.uniform(0, (56, 40), (30, 2))
    errors = np.kron(density, np.full((8, 8), 1 / 64))
    for x, y in points_xy.astype(int):
        errors[y, x] -= 1
    expected = [
        sum(abs(region.sum()) for band in np.vsplit(errors, n) for region in np.hsplit(band, n))
        for n in (1, 2, 4, 8)
    ]
    sample = Sample("a", errors, (40, 56), points_xy)
    assert evaluate(lambda _: density, [sample]).game == pytest.approx(expected)


def test_figures_by_hand():
    samples = [crowd(7, scene="a"), crowd(9, scene="a"), crowd(40, scene="b")]
    summary = evaluate(ten_people, samples, workers=2).summary()
    assert [summary[key] for key in ("mae", "rmse", "bias")] == pytest.approx(
        [34 / 3, (910 / 3) ** 0.5, -26 / 3]
    )
    assert summary["mean_scene_mae"] == (2 + 30) / 2
    assert {size: part["mae"] for size, part in summary["by_crowd_size"].items()} == {"0-9": 2, "30-99": 30}


def test_only_the_roi_is_counted():
    (row,) = evaluate(ten_people, [crowd(0, roi=np.array([[True, False, False, False]]))]).rows
    assert row.predicted == pytest.approx(2.5)


def test_the_interval_agrees_with_the_normal_approximation():
    people = np.random.default_rng(0).integers(10, 90, 300)
    half_width = 1.96 * people.std() / 300**0.5
    interval = evaluate(ten_people, map(crowd, people)).mae_interval
    assert interval == pytest.approx(people.mean() - 10 + np.array([-half_width, half_width]), abs=0.3)


def test_nothing_to_score_is_an_error():
    with pytest.raises(CrowdnetError, match="no images"):
        evaluate(ten_people, [])
