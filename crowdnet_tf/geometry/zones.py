"""The exact share of each map cell that a region of the image covers."""

from collections.abc import Sequence
from typing import TypeAlias

import cv2
import numpy as np
import shapely

Region: TypeAlias = shapely.Geometry


def polygon_coverage(
    polygon_xy: np.ndarray | Region, size_hw: tuple[int, int], grid_hw: tuple[int, int]
) -> np.ndarray:
    """The share of each cell inside a polygon, as float32 `grid_hw`.

    Args:
        polygon_xy: Corners [n, 2] in pixels, or a shapely shape. It may reach beyond the image.
        size_hw: Size of the image, over which the grid is stretched.
        grid_hw: Rows and columns of cells.
    """
    region = polygon_xy if isinstance(polygon_xy, shapely.Geometry) else shapely.Polygon(polygon_xy)
    cells, steps = _coverage_steps(region, size_hw, grid_hw)
    rows, columns = grid_hw
    coverage = np.bincount(cells, steps, rows * (columns + 1)).reshape(rows, -1).cumsum(axis=1)
    return coverage[:, :-1].round(9).clip(0, 1).astype(np.float32)


def mask_coverage(mask: np.ndarray, grid_hw: tuple[int, int]) -> np.ndarray:
    """The share of each cell inside a mask of any resolution, as float32 `grid_hw`."""
    return resize_by_area(mask, grid_hw).clip(0, 1)


def resize_by_area(values: np.ndarray, grid_hw: tuple[int, int]) -> np.ndarray:
    """The mean of a map over each cell of another grid, as float32 `grid_hw`."""
    rows, columns = grid_hw
    # One axis at a time: INTER_AREA averages exactly only if both axes shrink, or neither does.
    resized = cv2.resize(values.astype(np.float32), (values.shape[1], rows), interpolation=cv2.INTER_AREA)
    return cv2.resize(resized, (columns, rows), interpolation=cv2.INTER_AREA)


class RegionSums:
    """Sums density maps of one shape over many regions. It stores only the cells on their outlines."""

    def __init__(self, regions: Sequence[Region], size_hw: tuple[int, int], grid_hw: tuple[int, int]) -> None:
        cells, steps = zip(*(_coverage_steps(region, size_hw, grid_hw) for region in regions), strict=True)
        self._regions = len(regions)
        self._owners = np.repeat(np.arange(len(regions)), [len(part) for part in cells])
        self._cells, self._steps = np.concatenate(cells), np.concatenate(steps)

    def __call__(self, density: np.ndarray) -> np.ndarray:
        from_here_rightwards = np.pad(density, ((0, 0), (0, 1)))[:, ::-1].cumsum(1, np.float64)[:, ::-1]
        parts = from_here_rightwards.ravel()[self._cells] * self._steps
        return np.bincount(self._owners, parts, self._regions).clip(min=0)


def frame(size_hw: tuple[int, int]) -> Region:
    """The whole image as a region."""
    return shapely.box(0, 0, size_hw[1], size_hw[0])


def outlines(region: Region) -> list[np.ndarray]:
    """The closed rings [n, 2] of a region: outer ones clockwise where y points up, holes the other way."""
    polygons = shapely.get_parts(shapely.orient_polygons(region, exterior_cw=True))
    return [shapely.get_coordinates(ring) for ring in shapely.get_rings(polygons)]


def _coverage_steps(
    region: Region, size_hw: tuple[int, int], grid_hw: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """Where coverage changes from left to right: flat indices into [rows, columns + 1], and by how much.

    A piece of outline inside one cell covers a trapezium of that cell and its own height of each
    cell further right; the opposite side of the region takes that away again (Green's theorem).
    """
    rows, columns = grid_hw
    cells_per_px = np.divide(grid_hw, size_hw)[::-1]
    inside = shapely.make_valid(region, method="structure") & frame(size_hw)
    rings = [_cut_at_grid_lines(ring * cells_per_px) for ring in outlines(inside)] or [np.zeros((1, 2))]
    x, y = np.concatenate([(ring[1:] + ring[:-1]) / 2 for ring in rings]).T
    rise = np.concatenate([np.diff(ring[:, 1]) for ring in rings])
    row, column = y.astype(int).clip(0, rows - 1), x.astype(int).clip(0, columns - 1)
    cells = row * (columns + 1) + column
    return np.concatenate([cells, cells + 1]), np.concatenate([rise * (column + 1 - x), rise * (x - column)])


def _cut_at_grid_lines(ring_xy: np.ndarray) -> np.ndarray:
    """The same ring with a corner added wherever x or y is a whole number."""
    corners = np.arange(len(ring_xy))
    positions = [corners.astype(float)]
    for values in ring_xy.T:
        start, end = values[:-1], values[1:]
        first = np.floor(np.minimum(start, end)) + 1
        crossings = (np.ceil(np.maximum(start, end)) - first).clip(min=0).astype(int)
        edge = np.repeat(corners[:-1], crossings)
        line = first[edge] + np.arange(len(edge)) - (crossings.cumsum() - crossings)[edge]
        positions.append(edge + (line - start[edge]) / (end - start)[edge])
    along = np.sort(np.concatenate(positions))
    return np.column_stack([np.interp(along, corners, values) for values in ring_xy.T])
