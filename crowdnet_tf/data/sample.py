"""The record that every data set reader yields."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from crowdnet_tf.data.images import read_image


@dataclass(frozen=True, eq=False)
class Sample:
    """One labelled image.

    Maps have any resolution and are stretched over the image, so one that is constant along rows
    is a single column.

    Attributes:
        name: Unique within its data set.
        image: A file, or uint8 RGB pixels [height, width, 3].
        size_hw: Size of the upright image.
        points_xy: float32 [heads, 2], inside the image and the ROI. Pixel (0, 0) covers [0, 1) x [0, 1).
        perspective: float32 map of pixels per metre, in pixels of the image.
        roi: Boolean map of the region in which heads are labelled.
        scene: The camera or sequence that the image comes from.
    """

    name: str
    image: Path | np.ndarray
    size_hw: tuple[int, int]
    points_xy: np.ndarray
    perspective: np.ndarray | None = None
    roi: np.ndarray | None = None
    scene: str | None = None

    def pixels(self) -> np.ndarray:
        """The upright image as uint8 RGB [height, width, 3]."""
        return read_image(self.image) if isinstance(self.image, Path) else self.image
