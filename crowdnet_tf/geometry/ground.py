"""The ground plane of a camera, and the plane of the heads above it."""

from dataclasses import dataclass
from itertools import combinations

import cv2
import numpy as np
import shapely

from crowdnet_tf.errors import CrowdnetError
from crowdnet_tf.geometry.zones import Region

HEAD_HEIGHT_M = 1.7
# From lower than this, the plane of the heads is seen edge-on or from below.
_LOWEST_CAMERA_M = 2.2


def homogeneous(points_xy: np.ndarray) -> np.ndarray:
    """[..., 2] to [..., 3], with a last coordinate of 1."""
    return np.concatenate([points_xy, np.ones_like(points_xy[..., :1])], axis=-1)


@dataclass(frozen=True, eq=False)
class Plane:
    """A level plane in a camera's view.

    Attributes:
        homography: 3 x 3, from metres to pixels; the last coordinate is positive in front of the camera.
    """

    homography: np.ndarray

    def to_pixels(self, points_m: np.ndarray) -> np.ndarray:
        """Where points of the plane appear in the image."""
        projected = homogeneous(points_m) @ self.homography.T
        return projected[..., :2] / projected[..., 2:]

    def to_metres(self, points_xy: np.ndarray) -> np.ndarray:
        """The points of the plane that pixels below the horizon show."""
        return Plane(np.linalg.inv(self.homography)).to_pixels(points_xy)

    def pixels_per_metre(self, points_xy: np.ndarray) -> np.ndarray:
        """Apparent size of things on the plane (focal length / depth); negative above the horizon."""
        away = np.arctan2(self.homography[2, 1], self.homography[2, 0])
        sideways_px = self.homography[:2, :2] @ [-np.sin(away), np.cos(away)]
        return np.linalg.norm(sideways_px) * self._inverse_depth(points_xy)

    def m2_per_pixel(self, points_xy: np.ndarray) -> np.ndarray:
        """Area of the plane that one pixel shows, below the horizon."""
        return 1 / np.abs(np.linalg.det(self.homography) * self._inverse_depth(points_xy) ** 3)

    def area_m2(self, region: Region) -> float | None:
        """Area of the plane behind a region of the image; None if the region reaches the horizon."""
        if self._inverse_depth(shapely.get_coordinates(region)).min() <= 0:
            return None
        return shapely.transform(region, self.to_metres).area

    def nearer_part(self, region: Region) -> Region:
        """The part of a region that is at most eight times as far away as its nearest point."""
        corners = shapely.get_coordinates(region)
        nearness = self._inverse_depth(corners)
        gradient = np.linalg.inv(self.homography)[2, :2]
        if nearness.max() <= 0:
            return shapely.Polygon()
        if nearness.min() >= nearness.max() / 8:
            return region
        on_limit = corners[nearness.argmax()] - gradient / (gradient @ gradient) * nearness.max() * 7 / 8
        closer = gradient / np.linalg.norm(gradient) * 2 * np.ptp(corners, axis=0).sum()
        along = closer[::-1] * [1, -1]
        return region & shapely.Polygon(on_limit + np.array([along, along + closer, closer - along, -along]))

    def _inverse_depth(self, points_xy: np.ndarray) -> np.ndarray:
        return homogeneous(points_xy) @ np.linalg.inv(self.homography)[2]


def fit_ground(image_px: np.ndarray, world_m: np.ndarray) -> Plane:
    """The ground through four or more points that are known in pixels and in metres."""
    if len(image_px) != len(world_m):
        raise CrowdnetError(
            f"ground has {len(image_px)} points in image_px and {len(world_m)} in world_m. Give each in both."
        )
    for key, points in (("image_px", image_px), ("world_m", world_m)):
        if not _span_a_plane(points):
            raise CrowdnetError(
                f"the points of ground.{key} repeat or lie on a line. "
                "Give four of which no three are in line, such as the corners of a rectangle."
            )
    if np.ptp(world_m, axis=0).max() < 0.2:
        raise CrowdnetError(
            "the points of ground.world_m are less than 0.2 m apart. Give metres, not degrees."
        )
    ground = _plane_through(image_px, world_m)
    if (ground.pixels_per_metre(image_px) <= 0).any():
        raise CrowdnetError(
            "no camera sees the ground points like this. List image_px and world_m in the same order."
        )
    miss_px = np.linalg.norm(ground.to_pixels(world_m) - image_px, axis=1).max()
    if miss_px > 0.05 * np.ptp(image_px, axis=0).max():
        raise CrowdnetError(
            f"the ground points disagree by up to {miss_px:.0f} pixels. "
            "Check their order and their distances, and that all lie on one flat floor."
        )
    return ground


def fit_head_plane(
    image_px: np.ndarray,
    world_m: np.ndarray,
    heads_xy: np.ndarray,
    feet_xy: np.ndarray,
    size_hw: tuple[int, int],
) -> Plane | None:
    """The plane of the heads, in the ground's coordinates; None where the scene does not tell it.

    Its homography is the ground's with one vector, `lift`, added to the last column. Two marked
    people fix that vector. So do the ground points alone, where they reveal the focal length.
    """
    ground = _plane_through(image_px, world_m)
    weights = np.ones(len(heads_xy))
    if implied := _steady_implied_head_plane(image_px, world_m, size_hw):
        # Imagined people on the ground points settle whatever the marked ones leave open.
        heads_xy, feet_xy = np.vstack([heads_xy, implied.to_pixels(world_m)]), np.vstack([feet_xy, image_px])
        weights = np.append(weights, np.full(len(image_px), 0.1))
    if len(heads_xy) < 2 or np.ptp(heads_xy, axis=0).max() < 0.05 * max(size_hw):
        return None
    feet = homogeneous(ground.to_metres(feet_xy)) @ ground.homography.T
    # Each person gives two linear equations: feet + lift is proportional to (head x, head y, 1).
    equations = np.concatenate([np.tile(np.eye(2), (len(feet), 1, 1)), -heads_xy[..., None]], axis=2)
    equations *= weights[:, None, None]
    lift = np.linalg.lstsq(equations.reshape(-1, 3), -(equations @ feet[..., None]).ravel())[0]
    heads = _lifted(ground, lift)
    return heads if (1 - HEAD_HEIGHT_M / _LOWEST_CAMERA_M) ** 2 < _area_ratio(ground, heads) < 1 else None


def _span_a_plane(points: np.ndarray) -> bool:
    """Whether four of the points have no three in line: no line holds all of them but one."""
    points = np.unique(points, axis=0)
    if len(points) < 4:
        return False
    for kept in combinations(points, len(points) - 1):
        length, width = np.linalg.svd(kept - np.mean(kept, axis=0), compute_uv=False)
        if width < 0.005 * length:
            return False
    return True


def _plane_through(image_px: np.ndarray, world_m: np.ndarray) -> Plane:
    centre_m = world_m.mean(axis=0)  # OpenCV rounds to float32, too coarse for survey coordinates
    homography, _ = cv2.findHomography(world_m - centre_m, image_px)
    if homography is None:
        raise CrowdnetError("no plane fits the ground points. List image_px and world_m in the same order.")
    return Plane(homography @ [[1, 0, -centre_m[0]], [0, 1, -centre_m[1]], [0, 0, 1]])


def _lifted(ground: Plane, lift: np.ndarray) -> Plane:
    return Plane(ground.homography + np.outer(lift, [0, 0, 1]))


def _area_ratio(ground: Plane, heads: Plane) -> float:
    """Area that a pixel shows at head height over its area on the ground; 0 if heads are seen from below."""
    return max(np.linalg.det(heads.homography) / np.linalg.det(ground.homography), 0) ** 2


def _implied_head_plane(ground: Plane, size_hw: tuple[int, int]) -> Plane | None:
    """The head plane of a camera with square pixels that looks through the middle of the image."""
    height, width = size_hw
    centred = np.array([[1, 0, -width / 2], [0, 1, -height / 2], [0, 0, 1]]) @ ground.homography
    # The ground's axes are equally long and at right angles at the true focal length only.
    x, y, depth = centred[:, 0] + 1j * centred[:, 1]
    focal_px = np.sqrt(-(x * x + y * y) / (depth * depth)).real if depth else 0.0
    if not 0.2 < focal_px / max(size_hw) < 20:
        return None
    camera = np.array([[focal_px, 0, width / 2], [0, focal_px, height / 2], [0, 0, 1]])
    pose = np.linalg.solve(camera, ground.homography)
    longer, shorter = np.linalg.svd(pose[:, :2], compute_uv=False)
    if longer > 1.15 * shorter:
        return None
    up = np.cross(pose[:, 0], pose[:, 1]) / np.sqrt(longer * shorter)
    up *= -np.sign(up @ pose[:, 2])
    return _lifted(ground, camera @ up * HEAD_HEIGHT_M)


def _steady_implied_head_plane(
    image_px: np.ndarray, world_m: np.ndarray, size_hw: tuple[int, int]
) -> Plane | None:
    """The implied head plane, unless a slip of one pixel in a ground point changes areas by 5%.

    That happens where the camera looks straight down, or the points are close together.
    """
    slips = np.vstack([np.zeros(image_px.size), np.eye(image_px.size)]).reshape(-1, *image_px.shape)
    planes, ratios = [], []
    for slip in slips:
        ground = _plane_through(image_px + slip, world_m)
        heads = _implied_head_plane(ground, size_hw)
        if heads is None:
            return None
        planes.append(heads)
        ratios.append(_area_ratio(ground, heads))
    return planes[0] if np.ptp(ratios) < 0.1 * ratios[0] else None
