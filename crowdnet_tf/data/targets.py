"""Density targets that keep each head's mass."""

import numpy as np

CELL_PX = 8
_ADAPTIVE_BETA = 0.3  # CSRNet's: sigma is 0.3 times the mean distance to the three nearest heads
_LONE_HEAD_SIGMA_PX = 15.0
_SMALLEST_SIGMA_PX = 0.01
_HEADS_AT_ONCE = 2048


def cells_hw(size_hw: tuple[int, int]) -> tuple[int, int]:
    """The rows and columns of cells that cover an image; the last may overhang it."""
    return -(-size_hw[0] // CELL_PX), -(-size_hw[1] // CELL_PX)


def head_sigmas_px(points_xy: np.ndarray, sigma_px: float | None) -> np.ndarray:
    """Each head's sigma: `sigma_px`, or the geometry-adaptive one of Zhang et al. 2016 when that is None."""
    if sigma_px is not None or len(points_xy) < 2:
        return np.full(len(points_xy), _LONE_HEAD_SIGMA_PX if sigma_px is None else sigma_px, "float32")
    from scipy.spatial import KDTree

    distances_px = KDTree(points_xy).query(points_xy, k=min(4, len(points_xy)))[0]
    return (_ADAPTIVE_BETA * distances_px[:, 1:].mean(axis=1)).astype("float32")


def density_target(
    points_xy: np.ndarray, sigmas_px: np.ndarray, grid_hw: tuple[int, int], cell_px: int = CELL_PX
) -> np.ndarray:
    """People per cell: each head's Gaussian, integrated over the cells and scaled to sum to 1 on the grid."""
    density = np.zeros(grid_hw, "float32")
    sigmas = np.maximum(sigmas_px, _SMALLEST_SIGMA_PX) / cell_px
    for start in range(0, len(points_xy), _HEADS_AT_ONCE):
        heads = slice(start, start + _HEADS_AT_ONCE)
        x, y = points_xy[heads].T / cell_px
        density += _shares(y, sigmas[heads], grid_hw[0]).T @ _shares(x, sigmas[heads], grid_hw[1])
    return density


def _shares(centres: np.ndarray, sigmas: np.ndarray, cells: int) -> np.ndarray:
    """[heads, cells]: each head's share of mass along one axis."""
    from scipy.special import ndtr

    edges = (np.arange(cells + 1) - np.clip(centres, 0, cells)[:, None]) / sigmas[:, None]
    # Cutting the tails keeps denormal numbers, which are very slow, out of the product.
    shares = np.diff(ndtr(np.clip(edges, -5, 5)), axis=1)
    return (shares / shares.sum(axis=1, keepdims=True)).astype("float32")
