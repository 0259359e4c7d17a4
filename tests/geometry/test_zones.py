import numpy as np
import pytest
import shapely

from crowdnet_tf.geometry.zones import RegionSums, mask_coverage, polygon_coverage


def star(rng, size_hw):
    angles = (np.arange(9) + rng.random(9)) * 2 * np.pi / 9
    radii = rng.uniform(0.05, 0.7, (9, 1)) * size_hw[::-1]
    corners = np.column_stack([np.cos(angles), np.sin(angles)]) * radii + np.divide(size_hw[::-1], 2)
    return corners[:: rng.choice([-1, 1])]


def cell_by_cell(region, size_hw, grid_hw):
    height, width = np.divide(size_hw, grid_hw)
    y, x = np.indices(grid_hw)
    cells = shapely.box(x * width, y * height, (x + 1) * width, (y + 1) * height)
    return shapely.area(shapely.intersection(cells, region)) / (height * width)


@pytest.mark.parametrize("seed", range(20))
def test_coverage_and_sums_are_those_of_clipping_each_cell(seed):
    rng = np.random.default_rng(seed)
    size_hw, grid_hw = tuple(rng.integers(7, 700, 2)), tuple(rng.integers(1, 20, 2))
    corners = star(rng, size_hw).round(seed % 2 * 3)
    whole = shapely.make_valid(shapely.Polygon(corners), method="structure")
    regions = [whole, whole - shapely.Polygon(star(rng, size_hw)), shapely.Polygon()]
    expected = [cell_by_cell(region, size_hw, grid_hw) for region in regions]
    density = rng.random(grid_hw)

    np.testing.assert_allclose(polygon_coverage(corners, size_hw, grid_hw), expected[0], atol=1e-6)
    sums = RegionSums(regions, size_hw, grid_hw)(density)
    np.testing.assert_allclose(sums, [(density * each).sum() for each in expected], atol=1e-8)


@pytest.mark.parametrize("grid_hw", [(3, 5), (20, 31), (3, 31), (20, 4), (7, 9)])
def test_a_mask_is_averaged_exactly_whichever_way_it_is_resized(grid_hw):
    mask = np.random.default_rng(0).random((7, 9)) > 0.5
    expected = np.kron(mask, np.ones(grid_hw)).reshape(grid_hw[0], 7, grid_hw[1], 9).mean(axis=(1, 3))
    np.testing.assert_allclose(mask_coverage(mask, grid_hw), expected, atol=1e-5)
