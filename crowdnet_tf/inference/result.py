"""The record that every count returns."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from crowdnet_tf.geometry.scene import Scene, View


@dataclass(frozen=True)
class ZoneCount:
    """The people whose heads are in one zone.

    Attributes:
        per_m2: People per square metre of floor; None without ground points.
        over_limit: None if the zone has no limit.
    """

    count: float
    per_m2: float | None = None
    over_limit: bool | None = None

    def record(self) -> dict[str, Any]:
        """The zone's part of a JSON line."""
        limit = {} if self.over_limit is None else {"over_limit": self.over_limit}
        return {"count": self.count, "per_m2": self.per_m2, **limit}


@dataclass(frozen=True, eq=False)
class Result:
    """The people in one image or frame.

    Attributes:
        count: People in the image, or in the scene's ROI. It is the sum of `density`.
        density: float32 people per cell, on a grid that is stretched over the image.
        image: The uint8 RGB pixels that were counted.
        zones: The scene's zones by name.
        source: The file or stream that the image came from.
        frame: Number of the frame in a video, from 0.
        time_s: Time of the frame in a video.
    """

    count: float
    density: np.ndarray = field(repr=False)
    image: np.ndarray = field(repr=False)
    zones: dict[str, ZoneCount] = field(default_factory=dict)
    scene: Scene | None = field(default=None, repr=False)
    source: str | None = None
    frame: int | None = None
    time_s: float | None = None

    @classmethod
    def measure(
        cls,
        density: np.ndarray,
        image_rgb: np.ndarray,
        scene: Scene | None = None,
        source: str | None = None,
        frame: int | None = None,
        time_s: float | None = None,
    ) -> Result:
        """Sum a model's density over the image, or over a scene's ROI and zones."""
        density = np.maximum(density, 0, dtype=np.float32)
        zones = {}
        if scene:
            view = scene.view(image_rgb.shape)
            density, counts = view.measure(density)
            for name, count in counts.items():
                area_m2, limit = view.areas_m2[name], scene.limits.get(name)
                per_m2 = count / area_m2 if area_m2 else None
                zones[name] = ZoneCount(count, per_m2, limit.passed_by(count, per_m2) if limit else None)
        return cls(
            float(density.sum(dtype=np.float64)), density, image_rgb, zones, scene, source, frame, time_s
        )

    @property
    def view(self) -> View | None:
        """The scene as it lies on this image."""
        return self.scene.view(self.image.shape) if self.scene else None

    @property
    def notes(self) -> tuple[str, ...]:
        """Why people per square metre is missing or uncorrected, if it is."""
        return self.view.notes if self.view else ()

    def record(self) -> dict[str, Any]:
        """The result as one JSON object, with unrounded numbers."""
        optional = {
            "frame": self.frame,
            "time_s": self.time_s,
            "zones": {name: zone.record() for name, zone in self.zones.items()} if self.scene else None,
            "head_height_corrected": self.view.head_height_corrected if self.view else None,
            "notes": list(self.notes) or None,
        }
        given = {key: value for key, value in optional.items() if value is not None}
        return {"source": self.source, "count": self.count, **given}

    def plot(self) -> np.ndarray:
        """The image under a heat map, with the count and the zones, as uint8 RGB."""
        from crowdnet_tf.inference.drawing import draw_result

        return draw_result(self)

    def plot_top_down(self) -> np.ndarray:
        """People per square metre seen from above, as uint8 RGB. Needs a scene with ground points."""
        from crowdnet_tf.inference.top_down_drawing import draw_top_down

        return draw_top_down(self)

    def density_per_pixel(self) -> np.ndarray:
        """The density at the image's size, in people per pixel. It has the same sum."""
        from crowdnet_tf.geometry.zones import resize_by_area

        height, width = self.image.shape[:2]
        return resize_by_area(self.density, (height, width)) * np.float32(
            self.density.size / (height * width)
        )
