"""People per square metre as seen from above (Fig. 7 of the CAN paper)."""

from dataclasses import dataclass

import cv2
import numpy as np
import shapely

from crowdnet_tf.errors import CrowdnetError
from crowdnet_tf.geometry.ground import Plane
from crowdnet_tf.geometry.perspective import cell_centres
from crowdnet_tf.geometry.scene import View
from crowdnet_tf.geometry.zones import Region, polygon_coverage

_CELLS_PER_SIDE = 500
_SMOOTHING_M = 0.5


@dataclass(frozen=True, eq=False)
class TopDown:
    """A map in the ground's coordinates, with x along its columns and y along its rows.

    Attributes:
        per_m2: People per square metre; NaN where the camera does not count.
        bounds_m: Least x, least y, greatest x, greatest y.
    """

    per_m2: np.ndarray
    bounds_m: tuple[float, float, float, float]


def top_down(density: np.ndarray, view: View, heads: Plane) -> TopDown:
    """Lay a result's density, which is zero outside the ROI, out on the floor."""
    seen = heads.nearer_part(view.roi)
    if not seen.area:
        raise CrowdnetError("The scene's roi lies above the horizon of its ground points. Check both.")
    seen_m = shapely.transform(seen, heads.to_metres)
    left, bottom, right, top = seen_m.bounds
    cell_m = max(right - left, top - bottom) / _CELLS_PER_SIDE
    grid_hw = (int((top - bottom) / cell_m) + 1, int((right - left) / cell_m) + 1)
    to_metres = np.array([[cell_m, 0, left], [0, cell_m, bottom], [0, 0, 1]])
    floor = Plane(heads.homography @ to_metres)

    inside = polygon_coverage(shapely.transform(seen, floor.to_metres), grid_hw, grid_hw) > 0.5
    points_xy = floor.to_pixels(cell_centres(grid_hw, grid_hw)[inside])
    per_m2 = np.zeros(grid_hw)
    per_m2[inside] = _people_per_pixel(density, view.roi, view.size_hw, points_xy)
    per_m2[inside] /= heads.m2_per_pixel(points_xy)
    people, floor_share = (
        cv2.GaussianBlur(each, (0, 0), _SMOOTHING_M / cell_m) for each in (per_m2, 1.0 * inside)
    )
    smoothed = np.divide(people, floor_share, out=np.full(grid_hw, np.nan), where=inside)
    return TopDown(smoothed, (left, bottom, left + grid_hw[1] * cell_m, bottom + grid_hw[0] * cell_m))


def _people_per_pixel(
    density: np.ndarray, roi: Region, size_hw: tuple[int, int], points_xy: np.ndarray
) -> np.ndarray:
    cells_per_px = np.divide(density.shape, size_hw)
    cells = tuple((points_xy[:, ::-1] * cells_per_px).astype(int).clip(0, np.subtract(density.shape, 1)).T)
    counted_share = polygon_coverage(roi, size_hw, density.shape)[cells]
    return density[cells] * cells_per_px.prod() / counted_share.clip(min=1e-6)
