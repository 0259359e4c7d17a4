"""A pinhole camera above level ground."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from crowdnet_tf.geometry.ground import HEAD_HEIGHT_M, Plane, homogeneous
from crowdnet_tf.geometry.perspective import perspective_of_plane


@dataclass(frozen=True)
class Camera:
    """It stands over the origin. In metres, x is to its right, y ahead of it and z up.

    Attributes:
        pitch_deg: 0 looks at the horizon, 90 straight down.
        roll_deg: Tilt of the horizon.
    """

    size_hw: tuple[int, int]
    focal_px: float
    height_m: float
    pitch_deg: float
    roll_deg: float = 0.0

    @cached_property
    def matrix(self) -> np.ndarray:
        """3 x 4, from metres to pixels times depth."""
        pitch, roll = np.radians([self.pitch_deg, self.roll_deg])
        pitched = [[1, 0, 0], [0, -np.sin(pitch), -np.cos(pitch)], [0, np.cos(pitch), -np.sin(pitch)]]
        rolled = [[np.cos(roll), -np.sin(roll), 0], [np.sin(roll), np.cos(roll), 0], [0, 0, 1]]
        lens = [[self.focal_px, 0, self.size_hw[1] / 2], [0, self.focal_px, self.size_hw[0] / 2], [0, 0, 1]]
        return np.array(lens) @ rolled @ pitched @ np.column_stack([np.eye(3), [0, 0, -self.height_m]])

    def depth_m(self, points_m: np.ndarray) -> np.ndarray:
        """Distance of points [..., 3] along the camera's axis."""
        return homogeneous(points_m) @ self.matrix[2]

    def project(self, points_m: np.ndarray) -> np.ndarray:
        """Pixels (x, y) of points [..., 3]."""
        return homogeneous(points_m) @ self.matrix[:2].T / self.depth_m(points_m)[..., None]

    def sees(self, points_m: np.ndarray) -> np.ndarray:
        """Which points [n, 3] are in the picture."""
        points_xy = self.project(points_m)
        inside = (points_xy >= 0) & (points_xy < np.subtract(self.size_hw[::-1], 0.01))
        return inside.all(axis=1) & (self.depth_m(points_m) > 0)

    def plane(self, height_m: float) -> Plane:
        """The level plane at this height above the ground."""
        return Plane(self.matrix @ [[1, 0, 0], [0, 1, 0], [0, 0, height_m], [0, 0, 1]])

    def perspective(self) -> np.ndarray:
        """Pixels per metre at the height of heads."""
        return perspective_of_plane(self.plane(HEAD_HEIGHT_M), self.size_hw)
