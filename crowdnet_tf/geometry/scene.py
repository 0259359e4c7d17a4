"""One camera's view: where to count, named zones, and the ground that turns pixels into metres."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from crowdnet_tf.errors import CrowdnetError
from crowdnet_tf.geometry.ground import Plane, fit_ground, fit_head_plane
from crowdnet_tf.geometry.perspective import perspective_of_people, perspective_of_plane
from crowdnet_tf.geometry.scene_file import parse_scene, read_scene_json
from crowdnet_tf.geometry.zones import Region, RegionSums, frame, polygon_coverage

# Corners may be dragged this share of the image's size beyond its edge.
OVERHANG = 0.05


@dataclass(frozen=True, eq=False)
class View:
    """A scene laid over images of one size.

    Attributes:
        roi: The part of the image that is counted.
        zones: Each zone's part of `roi`.
        areas_m2: Floor under the heads in each zone; None without ground points, or up to the horizon.
        ground: The floor, if the scene has ground points.
        heads: The plane of the heads; the floor itself where `head_height_corrected` is False.
        head_height_corrected: None without ground points.
        notes: What a reader of the results needs to be told.
    """

    size_hw: tuple[int, int]
    roi: Region
    zones: dict[str, Region]
    areas_m2: dict[str, float | None]
    ground: Plane | None
    heads: Plane | None
    head_height_corrected: bool | None
    notes: tuple[str, ...]

    def measure(self, density: np.ndarray) -> tuple[np.ndarray, dict[str, float]]:
        """The density inside the ROI, and the people in each zone."""
        roi_coverage, zone_sums = _on_grid(self, density.shape)
        counts = zone_sums(density).tolist() if zone_sums else []
        return density * roi_coverage, dict(zip(self.zones, counts, strict=True))


class Scene:
    """A checked scene file.

    Example:
        scene = Scene({"zones": {"gate": [[10, 200], [300, 200], [300, 470], [10, 470]]}})
        counter("photo.jpg", scene=scene).zones["gate"].count

    Attributes:
        file: The checked keys; `file.model_dump_json()` writes them out again.
        limits: The `Limit` of each zone that has one.
    """

    def __init__(self, content: dict[str, Any], name: str = "scene") -> None:
        self.name = name
        self.file = parse_scene(content, name)
        self.limits = self.file.limits
        self.heads_xy = np.reshape([person.head for person in self.file.people], (-1, 2))
        self.feet_xy = np.reshape([person.feet for person in self.file.people], (-1, 2))
        marks = self.file.ground
        self.ground_px = np.reshape(marks.image_px if marks else [], (-1, 2))
        self.ground_m = np.reshape(marks.world_m if marks else [], (-1, 2))
        with self._naming_the_file():
            self._ground = fit_ground(self.ground_px, self.ground_m) if marks else None
        self._views = lru_cache(maxsize=8)(self._lay_out)

    @classmethod
    def load(cls, path: Path | str) -> "Scene":
        """Read a scene file."""
        return cls(read_scene_json(Path(path)), str(path))

    def view(self, size_hw: tuple[int, ...]) -> View:
        """The scene on images of this size. Refuses a size that it does not fit."""
        with self._naming_the_file():
            return self._views((int(size_hw[0]), int(size_hw[1])))

    def perspective(self, size_hw: tuple[int, int]) -> np.ndarray | None:
        """Pixels per metre, from the ground points or else the marked people; None if there are neither."""
        view = self.view(size_hw)
        if view.heads and (view.head_height_corrected or len(self.heads_xy) < 2):
            return perspective_of_plane(view.heads, view.size_hw)
        if not self.file.people:
            return None
        with self._naming_the_file():
            return perspective_of_people(self.heads_xy, self.feet_xy, view.size_hw)

    @contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except CrowdnetError as error:
            raise CrowdnetError(f"{self.name}: {error}") from error

    def _lay_out(self, size_hw: tuple[int, int]) -> View:
        self._check_fit(size_hw)
        roi = frame(size_hw) & shapely.Polygon(self.file.roi) if self.file.roi else frame(size_hw)
        zones = {name: shapely.Polygon(corners) & roi for name, corners in self.file.zones.items()}
        for name, zone in zones.items():
            if not zone.area:
                raise CrowdnetError(f"the zone {name!r} lies outside the roi or the image. Move it inside.")
        if self._ground is None:
            return View(size_hw, roi, zones, dict.fromkeys(zones), None, None, None, ())

        notes = []
        lifted = fit_head_plane(self.ground_px, self.ground_m, self.heads_xy, self.feet_xy, size_hw)
        if lifted is None:
            notes.append(
                "per_m2 is not corrected for head height and reads low: "
                "mark two people far apart in the scene file; the camera must be above their heads"
            )
        heads = lifted or self._ground
        if not heads.nearer_part(roi).area:
            raise CrowdnetError("the roi lies above the horizon of the ground points. Check both.")
        areas_m2 = {name: heads.area_m2(zone) for name, zone in zones.items()}
        for name in (name for name, area_m2 in areas_m2.items() if area_m2 is None):
            notes.append(f"the zone {name!r} reaches the horizon and has no per_m2: lower its far edge")
            if name in self.limits and self.limits[name].per_m2 is not None:
                raise CrowdnetError(f"{notes[-1]}, or drop its per_m2 limit.")
        for name, area_m2 in areas_m2.items():
            raised_m2 = heads.area_m2(shapely.transform(zones[name], lambda corners: corners - [0, 1]))
            if area_m2 and (raised_m2 is None or raised_m2 > 1.1 * area_m2):
                notes.append(f"the zone {name!r} ends so near the horizon that its per_m2 is unreliable")
        return View(size_hw, roi, zones, areas_m2, self._ground, heads, lifted is not None, tuple(notes))

    def _check_fit(self, size_hw: tuple[int, int]) -> None:
        size_wh = size_hw[::-1]
        misfit = "does not fit an image of {}x{}".format(*size_wh)
        way_out = "Give (x, y) in pixels of the upright image at this size."
        if self.file.size_wh not in (None, size_wh):
            raise CrowdnetError(f"{misfit}: its size_wh is {list(self.file.size_wh or ())}. {way_out}")
        outlines = {f"the zone {name!r}": corners for name, corners in self.file.zones.items()}
        outlines |= {"the roi": self.file.roi} if self.file.roi else {}
        marks = {"ground.image_px": self.ground_px, "people": np.vstack([self.heads_xy, self.feet_xy])}
        for what, points in (outlines | marks).items():
            points_xy = np.asarray(points)
            outside = (np.abs(points_xy / size_wh - 0.5) > 0.5 + OVERHANG).any(axis=1)
            if outside.any():
                x, y = points_xy[outside][0]
                raise CrowdnetError(f"{misfit}: {what} has a point at ({x:g}, {y:g}). {way_out}")
            if what in outlines and points_xy.max() <= 1:
                raise CrowdnetError(f"{misfit}: {what} is in fractions of the image. {way_out}")


@lru_cache(maxsize=16)
def _on_grid(view: View, grid_hw: tuple[int, int]) -> tuple[np.ndarray, RegionSums | None]:
    zone_sums = RegionSums(list(view.zones.values()), view.size_hw, grid_hw) if view.zones else None
    return polygon_coverage(view.roi, view.size_hw, grid_hw), zone_sums
