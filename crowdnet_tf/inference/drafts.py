"""Likely head points from a density map, saved as model-labelled LabelMe files."""

import io
import json
import os
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from crowdnet_tf.errors import CrowdnetError
from crowdnet_tf.inference.result import Result
from crowdnet_tf.inference.sources import Source

_SUBDIVISION = 2
# How far from a peak one person's density is gathered, in subdivided cells.
_REACH = 7


def likely_heads(density: np.ndarray, size_hw: tuple[int, ...]) -> np.ndarray:
    """As many points (x, y) as the density has people, [heads, 2].

    Each goes to the highest peak that is left, and takes the nearest one person's worth of density with it.
    """
    fine = cv2.resize(density, None, fx=_SUBDIVISION, fy=_SUBDIVISION) / _SUBDIVISION**2
    left = np.pad(fine, _REACH)
    offsets = np.mgrid[-_REACH : _REACH + 1, -_REACH : _REACH + 1].reshape(2, -1).T
    offsets = offsets[np.argsort(np.hypot(*offsets.T), kind="stable")]
    row_peaks = left.max(axis=1)
    heads_yx = np.empty((round(float(density.sum(dtype=np.float64))), 2))
    for head_yx in heads_yx:
        row = row_peaks.argmax()
        cells = offsets + np.array([row, left[row].argmax()])
        nearby = left[tuple(cells.T)]
        taken = (1 - nearby.cumsum() + nearby).clip(0, nearby)
        head_yx[:] = np.average(cells, axis=0, weights=taken**2)
        left[tuple(cells.T)] -= taken
        changed = slice(row - _REACH, row + _REACH + 1)
        row_peaks[changed] = left[changed].max(axis=1)
    return ((heads_yx - _REACH + 0.5) * size_hw[:2] / fine.shape)[:, ::-1]


class DraftFolder:
    """Puts each image and its draft side by side, in the inputs' subfolders. It replaces no file.

    Attributes:
        sources: The inputs, less the copies that an earlier run left among them.
    """

    def __init__(self, folder: Path, sources: Sequence[Source]) -> None:
        self._folder = folder
        elsewhere = [
            source for source in sources if not _absolute(source.name).is_relative_to(_absolute(folder))
        ]
        self.sources = elsewhere or list(sources)
        parents = [_absolute(source.name).parent for source in self.sources]
        self._root = Path(os.path.commonpath(parents)) if elsewhere else _absolute(folder)

    def add(self, result: Result) -> tuple[Path, int | None]:
        """The label file and its number of points; None if the image has labels there already."""
        original = _absolute(str(result.source))
        image = self._folder / original.relative_to(self._root)
        if result.frame is None:
            content = original.read_bytes()
        else:
            image = image.with_name(f"{image.name}_{result.frame:07}.jpg")
            Image.fromarray(result.image).save(encoded := io.BytesIO(), "JPEG", quality=95)
            content = encoded.getvalue()
        labels = image.with_suffix(".json")
        if image.exists() and image.read_bytes() != content:
            raise CrowdnetError(f"{image} is a different picture from {result.source}. Give another --out.")
        if labels.exists():
            if not image.exists():
                raise CrowdnetError(f"{labels} belongs to another image. Rename {result.source}.")
            return labels, None
        if not image.exists():
            image.parent.mkdir(parents=True, exist_ok=True)
            image.write_bytes(content)
        points_xy = likely_heads(result.density, result.image.shape)
        labels.write_text(_labelme_json(image.name, result.image.shape, points_xy), encoding="ascii")
        return labels, len(points_xy)


def _absolute(name: str | Path) -> Path:
    return Path(name).parent.resolve() / Path(name).name if Path(name).is_file() else Path(name).resolve()


def _labelme_json(image_name: str, size_hw: tuple[int, ...], points_xy: np.ndarray) -> str:
    shapes: list[dict] = [
        {"label": "head", "points": [point], "group_id": None, "shape_type": "point", "flags": {}}
        for point in points_xy.round(1).tolist()
    ]
    document = {
        "version": "5.5.0",
        "flags": {"model-labelled": True},
        "shapes": shapes,
        "imagePath": image_name,
        "imageData": None,
        "imageHeight": size_hw[0],
        "imageWidth": size_hw[1],
    }
    return json.dumps(document, indent=2) + "\n"
