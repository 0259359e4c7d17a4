"""What every counter offers, whether its model runs here or on a server."""

from abc import ABC, abstractmethod
from os import PathLike
from pathlib import Path

import numpy as np

from crowdnet_tf.data.images import as_rgb, read_image
from crowdnet_tf.errors import CrowdnetError
from crowdnet_tf.geometry.perspective import read_perspective
from crowdnet_tf.geometry.scene import Scene
from crowdnet_tf.inference.result import Result

FileName = str | PathLike[str]


class Counter(ABC):
    """Counts people in images, folders, video and live streams.

    Attributes:
        needs_perspective: Whether `density` must be given a perspective map.
        workers: How many images are best counted at once.
    """

    needs_perspective: bool = False
    workers: int = 1

    @abstractmethod
    def density(self, image_rgb: np.ndarray, perspective: np.ndarray | None = None) -> np.ndarray:
        """People per cell, float32 [rows, columns], stretched over the image. Safe to call from threads."""

    def __call__(
        self,
        image: FileName | np.ndarray,
        scene: Scene | FileName | None = None,
        perspective: np.ndarray | FileName | None = None,
    ) -> Result:
        """Count one image file or RGB array."""
        source = None if isinstance(image, np.ndarray) else str(image)
        image_rgb = as_rgb(image) if isinstance(image, np.ndarray) else read_image(Path(image))
        if isinstance(scene, str | PathLike):
            scene = Scene.load(Path(scene))
        if isinstance(perspective, str | PathLike):
            perspective = read_perspective(Path(perspective))
        if self.needs_perspective and perspective is None:
            perspective = scene.perspective(image_rgb.shape[:2]) if scene else None
            if perspective is None:
                raise CrowdnetError(
                    "This model needs the camera's perspective. Give --scene with a scene file that has "
                    '"ground" or "people", or --perspective with a map in pixels per metre '
                    "(in Python: scene= or perspective=)."
                )
        density = self.density(image_rgb, perspective if self.needs_perspective else None)
        return Result.measure(density, image_rgb, scene=scene, source=source)
