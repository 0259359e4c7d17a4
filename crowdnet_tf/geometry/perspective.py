"""Perspective maps: how many pixels a metre spans beside a head, at each place in the image.

Every map made here is float32, finite and positive. One that is constant along rows is [rows, 1].
"""

from pathlib import Path

import numpy as np

from crowdnet_tf.data.targets import cells_hw
from crowdnet_tf.errors import CrowdnetError
from crowdnet_tf.geometry.ground import HEAD_HEIGHT_M, Plane
from crowdnet_tf.geometry.mat import read_mat

# Maps level off near the horizon, at this share of their largest value.
_FLOOR = 0.02

# What `fit_perspective` expects before it sees the heads: a typical value, and the spread of its logarithm.
_NEIGHBOUR_GAP_M, _NEIGHBOUR_GAP_SPREAD = 0.8, 0.5
_CAMERA_ABOVE_HEADS_M, _CAMERA_SPREAD = 5.0, 0.8
_FARTHEST_HEAD_DIP_DEG, _DIP_SPREAD = 10.0, 1.0


def cell_centres(size_hw: tuple[int, int], grid_hw: tuple[int, int]) -> np.ndarray:
    """Pixel coordinates (x, y) of the middle of each cell of a map, [rows, columns, 2]."""
    y, x = ((np.arange(cells) + 0.5) * side / cells for side, cells in zip(size_hw, grid_hw, strict=True))
    return np.stack(np.meshgrid(x, y), axis=-1)


def positive(perspective: np.ndarray) -> np.ndarray:
    """A map with the zero and negative values beyond its horizon raised to a small positive one."""
    return np.maximum(perspective, _FLOOR * perspective.max()).astype(np.float32)


def perspective_of_plane(heads: Plane, size_hw: tuple[int, int]) -> np.ndarray:
    """The map of a plane of heads; a single column unless the horizon is tilted."""
    perspective = heads.pixels_per_metre(cell_centres(size_hw, cells_hw(size_hw)))
    if np.ptp(perspective[0]) < 0.02 * perspective.max():
        perspective = heads.pixels_per_metre(cell_centres(size_hw, (size_hw[0], 1)))
    return positive(perspective)


def perspective_of_people(heads_xy: np.ndarray, feet_xy: np.ndarray, size_hw: tuple[int, int]) -> np.ndarray:
    """The straight line through the heights of marked people against the rows of their heads, [rows, 1]."""
    if len(heads_xy) < 2 or np.ptp(heads_xy[:, 1]) < 0.05 * size_hw[0]:
        raise CrowdnetError("people gives no perspective. Mark at least one near person and one far person.")
    px_per_m = np.linalg.norm(heads_xy - feet_xy, axis=1) / HEAD_HEIGHT_M
    line = np.polyfit(heads_xy[:, 1], px_per_m, 1)
    return positive(np.polyval(line, _row_centres(size_hw)))


def fit_perspective(points_xy: np.ndarray, size_hw: tuple[int, int]) -> np.ndarray:
    """Estimate a map [rows, 1] from head labels alone.

    Heads on a plane look smaller in proportion to their distance from the horizon. Neighbours crowd
    together faster still, because the plane is also foreshortened. The horizon is the one that best
    explains how the gaps between neighbours grow down the image. The scale weighs a typical gap
    against a typical camera height; with few heads or none, typical values are all that is left.
    """
    points_xy = np.unique(np.reshape(points_xy, (-1, 2)), axis=0).astype(float)
    focal_px = max(size_hw)
    rows, log_gaps_px, weights = _gaps_by_band(points_xy)
    dips_deg = np.geomspace(0.5, 85, 200)[:, None]
    top_row = points_xy[:, 1].min() if len(points_xy) > 3 else 0.0
    horizons = min(top_row, *rows, size_hw[0] - 1) - focal_px * np.tan(np.radians(dips_deg))

    def sine_of_dip(at_rows: np.ndarray, horizon: np.ndarray) -> np.ndarray:
        return (at_rows - horizon) / np.hypot(focal_px, size_hw[0] / 2 - horizon)

    # For each horizon and band, the logarithm of gap / camera height that the band implies.
    implied = log_gaps_px - np.log(focal_px * sine_of_dip(rows, horizons) ** 1.5)
    means = implied @ weights / max(weights.sum(), 1e-9)
    misfit = np.log1p(weights * (implied - means[:, None]) ** 2 / 4).sum(axis=1) * 5  # Student's t
    best = np.argmin(misfit + (np.log(dips_deg[:, 0] / _FARTHEST_HEAD_DIP_DEG) / _DIP_SPREAD) ** 2)

    trust_in_gaps = weights.sum() / (1 + weights.sum() * _NEIGHBOUR_GAP_SPREAD**2)
    log_height_m = np.average(
        [np.log(_NEIGHBOUR_GAP_M) - means[best], np.log(_CAMERA_ABOVE_HEADS_M)],
        weights=[trust_in_gaps, _CAMERA_SPREAD**-2],
    )
    return positive(focal_px * sine_of_dip(_row_centres(size_hw), horizons[best]) / np.exp(log_height_m))


def read_perspective(path: Path | str) -> np.ndarray:
    """A map of pixels per metre from a .npy file, or a .mat file that holds one matrix."""
    path = Path(path)
    way_out = "Give a .npy or .mat file with one matrix of pixels per metre."
    if path.suffix.lower() == ".mat":
        variables = read_mat(path)
        if "pMapN" in variables:
            raise CrowdnetError(
                f"{path} holds Mall's pMapN, which has no unit and runs the other way. {way_out}"
            )
        matrices = [value for value in variables.values() if isinstance(value, np.ndarray) and value.size > 1]
    else:
        try:
            with path.open("rb") as file:
                matrices = [np.lib.format.read_array(file)]
        except ValueError as error:
            raise CrowdnetError(f"{path} is not a NumPy array of numbers. {way_out}") from error
    if len(matrices) != 1 or matrices[0].ndim not in (1, 2) or matrices[0].dtype.kind not in "fiu":
        raise CrowdnetError(f"{path} holds arrays of shapes {[each.shape for each in matrices]}. {way_out}")
    (perspective,) = matrices
    if not (np.isfinite(perspective).all() and (perspective > 0).any()):
        raise CrowdnetError(f"{path} holds NaN, infinity or nothing above zero. {way_out}")
    perspective = perspective.reshape(len(perspective), -1)
    if (perspective == perspective[:, :1]).all():
        perspective = perspective[:, :1]
    return np.where(perspective > 0, perspective, positive(perspective)).astype(np.float32)


def _row_centres(size_hw: tuple[int, int]) -> np.ndarray:
    return np.arange(size_hw[0])[:, None] + 0.5


def _gaps_by_band(points_xy: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For bands of rows: the median row, the median log distance to a nearest head, and its precision."""
    from scipy.spatial import KDTree

    if len(points_xy) < 4:
        return np.empty(0), np.empty(0), np.empty(0)
    rows = points_xy[:, 1]
    gaps_px = KDTree(points_xy).query(points_xy, k=2)[0][:, 1]
    band_of = np.digitize(rows, np.linspace(rows.min(), rows.max(), 11)[1:-1])
    bands = [band_of == band for band in np.unique(band_of)]
    heads = np.array([band.sum() for band in bands])
    # Gaps scatter from head to head, and however many heads there are, crowds are uneven.
    precision = 1 / (1.0 / heads + 0.2**2)
    medians = np.array([(np.median(rows[band]), np.median(gaps_px[band])) for band in bands])
    return medians[:, 0], np.log(medians[:, 1]), precision
