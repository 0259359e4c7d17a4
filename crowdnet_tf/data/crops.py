"""Training batches. Each crop is a function of the seed and its number alone, so a run can resume at any
step, and any number of workers make the same batch between them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt

from crowdnet_tf.data.negatives import render_empty
from crowdnet_tf.data.photometric import lighten_hair, vary_camera
from crowdnet_tf.data.sample import Sample
from crowdnet_tf.data.targets import CELL_PX, cells_hw, density_target, head_sigmas_px

Batch = dict[str, np.ndarray]
LARGEST_ENLARGEMENT = 2.0
_CLOSE_UP_ZOOMS = (1.6, 4.0)
_CACHE_BYTES = 4 * 2**30


class CropSettings(BaseModel):
    """How crops are cut and varied. docs/training.md explains each setting."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    seed: int = Field(default=0, ge=0)
    batch_size: PositiveInt = 8
    crop_px: PositiveInt | Literal["quarter", "whole"] = 256
    overhang: float = Field(default=1.0, ge=0, le=1)
    working_pixels: PositiveInt | None = 786_432
    scale_range: tuple[PositiveFloat, PositiveFloat] = (0.6, 1.6)
    close_up_share: float = Field(default=0.08, ge=0, lt=1)
    stretch: float = Field(default=0.1, ge=0, le=1)
    vary_camera: bool = True
    fair_hair_share: float = Field(default=0.0, ge=0, le=1)
    empty_share: float = Field(default=0.04, ge=0, lt=1)
    crowd_emphasis: float = Field(default=0.3, ge=0, le=1)
    sigma_px: PositiveFloat | Literal["dataset"] = 4.0


def first_scale(image_hw: tuple[int, int], working_pixels: int | None) -> float:
    """The factor that brings an image towards `working_pixels`, where counting starts."""
    return (
        min(LARGEST_ENLARGEMENT, math.sqrt(working_pixels / math.prod(image_hw))) if working_pixels else 1.0
    )


@dataclass(frozen=True)
class _Window:
    """A rectangle of an image, and the size that it is resized to."""

    left: int
    top: int
    size_hw: tuple[int, int]
    resized_hw: tuple[int, int]
    mirrored: bool

    @property
    def zoom_xy(self) -> np.ndarray:
        return np.divide(self.resized_hw, self.size_hw)[::-1]

    def pixels(self, image: np.ndarray) -> np.ndarray:
        part = image[self.top : self.top + self.size_hw[0], self.left : self.left + self.size_hw[1]]
        method = cv2.INTER_AREA if self.zoom_xy.min() < 0.5 else cv2.INTER_LINEAR
        resized = cv2.resize(part, self.resized_hw[::-1], interpolation=method)
        return cv2.flip(resized, 1) if self.mirrored else resized

    def points(self, points_xy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The points that lie inside, in the crop's pixels, and which of the given ones they are."""
        shifted = points_xy - (self.left, self.top)
        inside = ((shifted >= 0) & (shifted < self.size_hw[::-1])).all(axis=1)
        moved = shifted[inside] * self.zoom_xy
        if self.mirrored:
            moved[:, 0] = self.resized_hw[1] - moved[:, 0]
        return moved, inside

    def cells(self, stretched: np.ndarray, image_hw: tuple[int, int], grid_hw: tuple[int, int]) -> np.ndarray:
        """A map that is stretched over the image, read at the centres of the crop's cells."""
        map_per_px = np.divide(stretched.shape, image_hw)[::-1]
        step = CELL_PX / self.zoom_xy * map_per_px * (-1 if self.mirrored else 1, 1)
        corner = (self.left + self.mirrored * self.size_hw[1], self.top) * map_per_px
        to_map = np.column_stack([np.diag(step), corner + step / 2 - 0.5])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(stretched, to_map, grid_hw[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE)


class Crops:
    """Endless random crops of `samples`, with their targets.

    A batch has "image" (uint8 RGB), and at one value a cell "density", "mask" (where the loss applies) and,
    if every sample has a map, "perspective". An empty picture's perspective is borrowed from a sample.
    """

    def __init__(
        self, samples: Sequence[Sample], settings: CropSettings, dataset_sigma_px: float | None = None
    ):
        self.samples, self.settings = samples, settings
        sigma_px = dataset_sigma_px if settings.sigma_px == "dataset" else settings.sigma_px
        self._sigmas_px = [head_sigmas_px(sample.points_xy, sigma_px) for sample in samples]
        shares = np.cumsum([max(len(sample.points_xy), 10) ** settings.crowd_emphasis for sample in samples])
        self._thresholds = shares / shares[-1]
        self._cacheable = np.cumsum([3 * math.prod(sample.size_hw) for sample in samples]) <= _CACHE_BYTES
        self._cache: dict[int, np.ndarray] = {}
        self.has_perspective = all(sample.perspective is not None for sample in samples)
        self._one_column = all(s.perspective is not None and s.perspective.shape[1] == 1 for s in samples)

    def with_settings(self, settings: CropSettings) -> "Crops":
        """Other crops of the same images, which share this cache."""
        other = Crops(self.samples, settings)
        other._cache = self._cache
        return other

    def pixels(self, index: int) -> np.ndarray:
        image = self._cache[index] if index in self._cache else self.samples[index].pixels()
        if self._cacheable[index]:
            self._cache[index] = image
        return image

    def batch(self, step: int, shard: int = 0, shards: int = 1) -> Batch:
        """One of `shards` equal parts of the batch of a step. Crops of different sizes are padded."""
        size = self.settings.batch_size // shards
        first = step * self.settings.batch_size + shard * size
        crops = [self.crop(number) for number in range(first, first + size)]
        return {key: _stack([crop[key] for crop in crops], edge=key == "perspective") for key in crops[0]}

    def crop(self, number: int) -> Batch:
        settings = self.settings
        rng = np.random.default_rng([settings.seed, number])
        index = int(np.searchsorted(self._thresholds, rng.random()))
        sample = self.samples[index]
        window, crop_hw = self._window(rng, sample.size_hw)
        grid_hw = cells_hw(window.resized_hw)
        mask, density = np.ones(grid_hw, "float32"), np.zeros(grid_hw, "float32")
        if rng.random() < settings.empty_share:
            image = render_empty(rng, window.resized_hw)
        else:
            image = window.pixels(self.pixels(index))
            points_xy, inside = window.points(sample.points_xy)
            density = density_target(points_xy, self._sigmas_px[index][inside], grid_hw)
            if sample.roi is not None:
                mask = window.cells(sample.roi.astype("uint8"), sample.size_hw, grid_hw).astype("float32")
        if settings.fair_hair_share and rng.random() < settings.fair_hair_share:
            image = lighten_hair(rng, image)
        if settings.vary_camera:
            image = vary_camera(rng, image)
        crop = {"image": _padded(image, crop_hw)}
        maps = {"density": density, "mask": mask}
        crop |= {key: _padded(cells[..., None], cells_hw(crop_hw)) for key, cells in maps.items()}
        if self.has_perspective and sample.perspective is not None:
            rows, columns = cells_hw(crop_hw)
            cells = window.cells(
                sample.perspective, sample.size_hw, (rows, 1 if self._one_column else columns)
            )
            crop["perspective"] = (cells * math.sqrt(window.zoom_xy.prod())).astype("float32")[..., None]
        return crop

    def _window(self, rng: np.random.Generator, image_hw: tuple[int, int]) -> tuple[_Window, tuple[int, int]]:
        settings = self.settings
        zoom = math.exp(rng.uniform(*np.log(settings.scale_range)))
        if settings.close_up_share and rng.random() < settings.close_up_share:
            zoom = rng.uniform(*_CLOSE_UP_ZOOMS)  # or buttons and paving pass for a distant crowd
        scale = first_scale(image_hw, settings.working_pixels)
        # Counting may settle on any scale between that and the full size of a large image.
        zoom *= scale if scale >= 1 else scale ** rng.random()
        zoom_hw = zoom * np.exp(rng.uniform(-1, 1) * settings.stretch * np.array([0.5, -0.5]))
        if isinstance(settings.crop_px, int):
            crop_hw = np.array([settings.crop_px] * 2)
        else:
            crop_hw = np.ceil(image_hw * zoom_hw / (2 if settings.crop_px == "quarter" else 1))
        size_hw = np.clip(np.round(crop_hw / zoom_hw), 1, image_hw)
        resized_hw = np.where(size_hw < image_hw, crop_hw, np.clip(np.round(size_hw * zoom_hw), 1, crop_hw))
        # Crops that must lie inside seldom reach the edges, and the far crowd is at the top one.
        room_hw, beyond_hw = image_hw - size_hw.astype(int), (settings.overhang * size_hw).astype(int)
        top, left = np.clip(rng.integers(-beyond_hw, room_hw + beyond_hw, endpoint=True), 0, room_hw).tolist()
        return _Window(left, top, _pair(size_hw), _pair(resized_hw), rng.random() < 0.5), _pair(crop_hw)


def _pair(values: np.ndarray) -> tuple[int, int]:
    return int(values[0]), int(values[1])


def _padded(array: np.ndarray, size_hw: tuple[int, int], edge: bool = False) -> np.ndarray:
    if array.shape[:2] == size_hw:
        return array
    widths = [(0, size_hw[0] - array.shape[0]), (0, size_hw[1] - array.shape[1]), (0, 0)]
    return np.pad(array, widths, "edge") if edge else np.pad(array, widths)


def _stack(arrays: list[np.ndarray], edge: bool) -> np.ndarray:
    size_hw = _pair(np.max([array.shape[:2] for array in arrays], axis=0))
    return np.stack([_padded(array, size_hw, edge) for array in arrays])
