import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from crowdnet_tf.data.targets import density_target, head_sigmas_px


def target(points_xy, sigma_px, grid_hw=(5, 7)):
    points_xy = np.array(points_xy, "float32").reshape(-1, 2)
    return density_target(points_xy, head_sigmas_px(points_xy, sigma_px), grid_hw)


@pytest.mark.parametrize("sigma_px", [None, 0.5, 15])
@pytest.mark.parametrize(
    "points_xy",
    [
        [],
        [(3, 3)],
        [(3, 3), (50, 30)],
        [(9, 9)] * 3,
        [(9, 9)] * 6,
        [(0, 0), (55.99, 0), (0, 39.99), (55.99, 39.99)],
    ],
)
def test_corner_repeated_and_few_heads_keep_their_mass(points_xy, sigma_px):
    assert target(points_xy, sigma_px).sum() == pytest.approx(len(points_xy), abs=1e-4)


@pytest.mark.parametrize("sigma_px", [0.5, 4])
def test_a_head_at_each_offset_in_a_cell_sums_to_one(sigma_px):
    for x, y in np.ndindex(8, 8):
        density = target([(16 + x, 16 + y)], sigma_px)
        assert density.sum() == pytest.approx(1, abs=1e-5)
        assert density.min() >= 0


def test_equals_a_blurred_pixel_summed_over_cells():
    pixels = np.zeros((120, 136))
    pixels[58, 77] = 1
    expected = gaussian_filter(pixels, 9, truncate=6).reshape(15, 8, 17, 8).sum(axis=(1, 3))
    np.testing.assert_allclose(target([(77.5, 58.5)], 9, (15, 17)), expected, atol=2e-4)


@pytest.mark.parametrize("seed", range(3))
def test_adaptive_sigma_follows_the_three_nearest_heads(seed):
    points_xy = np.random.default_rng(seed).uniform(0, 200, (40, 2))
    distances = np.sort(np.linalg.norm(points_xy[:, None] - points_xy, axis=-1), axis=1)
    np.testing.assert_allclose(
        head_sigmas_px(points_xy, None), 0.3 * distances[:, 1:4].mean(axis=1), rtol=1e-5
    )


def test_thousands_of_heads_keep_their_mass():
    points_xy = np.random.default_rng(0).uniform(0, 400, (5000, 2))
    assert target(points_xy, None, (50, 50)).sum() == pytest.approx(5000, rel=1e-5)
