"""People per square metre as seen from above (Fig. 7 of the CAN paper)."""

from dataclasses import dataclass

import cv2
import numpy as np
import shapely

from crowdnet_tf.geometry.ground import Plane
from crowdnet_tf.geometry.perspective import cell_centres
from crowdnet_tf.geometry.scene import View
from crowdnet_tf.geometry.zones import Region, polygon_coverage

_CELLS_PER_SIDE = 240
_PIECES_PER_SIDE = 400
_SMOOTHING_M = 0.5


@dataclass(frozen=True, eq=False)
class TopDown:
    """A map in the ground's coordinates, with x along its columns and y along its rows.

    Attributes:
        per_m2: People per square metre; NaN where the camera does not count.
        bounds_m: Least x, least y, greatest x, greatest y.
        region: The part of the image that the map shows. It ends well short of the horizon.
    """

    per_m2: np.ndarray
    bounds_m: tuple[float, float, float, float]
    region: Region


def top_down(density: np.ndarray, view: View, heads: Plane) -> TopDown:
    """Lay a result's density, which is zero outside the ROI, out on the floor."""
    seen = heads.nearer_part(view.roi)
    seen_m = shapely.transform(seen, heads.to_metres)
    left, bottom, right, top = seen_m.bounds
    cell_m = max(right - left, top - bottom) / _CELLS_PER_SIDE
    grid_hw = (int((top - bottom) / cell_m) + 1, int((right - left) / cell_m) + 1)
    to_metres = np.array([[cell_m, 0, left], [0, cell_m, bottom], [0, 0, 1]])
    floor = Plane(heads.homography @ to_metres)
    inside = polygon_coverage(shapely.transform(seen, floor.to_metres), grid_hw, grid_hw) > 0.5

    # Small pieces of the image carry their people and their area to the floor, so that nobody is lost.
    split = -(-_PIECES_PER_SIDE // max(density.shape))
    people = np.kron(density, np.full((split, split), split**-2.0))
    pieces_hw = (people.shape[0], people.shape[1])
    pixels = polygon_coverage(seen, view.size_hw, pieces_hw) * np.prod(view.size_hw) / people.size
    points_xy = cell_centres(view.size_hw, pieces_hw)
    kept = (pixels > 0) & (heads.pixels_per_metre(points_xy) > 0)
    points_xy = points_xy[kept]
    rows_and_columns = floor.to_metres(points_xy).astype(int).T[::-1]
    cells = np.ravel_multi_index(tuple(rows_and_columns), grid_hw, mode="clip")

    def on_floor(amounts: np.ndarray) -> np.ndarray:
        sums = np.bincount(cells, amounts, inside.size).reshape(grid_hw).astype(float)
        return cv2.GaussianBlur(sums, (0, 0), max(_SMOOTHING_M / cell_m, 1.5))

    area_m2 = on_floor(pixels[kept] * heads.m2_per_pixel(points_xy))
    per_m2 = np.divide(
        on_floor(people[kept]), area_m2, out=np.full(grid_hw, np.nan), where=inside & (area_m2 > 0)
    )
    return TopDown(per_m2, (left, bottom, left + grid_hw[1] * cell_m, bottom + grid_hw[0] * cell_m), seen)
