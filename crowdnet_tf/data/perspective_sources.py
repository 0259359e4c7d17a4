"""Gives every image of a data set a perspective map."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from crowdnet_tf.data.points import some
from crowdnet_tf.data.sample import Sample
from crowdnet_tf.data.splits import Dataset
from crowdnet_tf.errors import CrowdnetError
from crowdnet_tf.geometry.perspective import fit_perspective, read_perspective
from crowdnet_tf.geometry.scene import Scene

log = logging.getLogger(__name__)

_MapOf = Callable[[Sample], np.ndarray | None]


def with_perspective(dataset: Dataset, source: str | Path = "auto") -> Dataset:
    """The set with `Sample.perspective` filled, and `perspective_source` saying from where.

    Args:
        source: "own" (the set's maps), "pacnn", "fitted" (to the head labels), or a scene file.
            "auto" is the first of the three that the set has, with fitted maps where that has gaps.
    """
    chosen = _best_source(dataset) if source == "auto" else str(source)
    map_of = _SOURCES.get(chosen) or _from_scene(Path(chosen))

    def read(split: str) -> list[Sample]:
        samples = dataset.training if split == "training" else dataset.test
        maps = [map_of(sample) for sample in samples]
        if lacking := [sample.name for sample, found in zip(samples, maps, strict=True) if found is None]:
            gap = f"The source {chosen!r} has no perspective map for {some(lacking)} of {dataset.name}"
            if source != "auto":
                raise CrowdnetError(f'{gap}. Use "auto", or a scene file with "ground" or "people".')
            log.warning("%s: fitting theirs to the head labels.", gap)
        return [
            replace(sample, perspective=_fitted(sample) if found is None else found)
            for sample, found in zip(samples, maps, strict=True)
        ]

    return replace(dataset, read=read, perspective_source=chosen)


def _best_source(dataset: Dataset) -> str:
    samples = dataset.samples("all")
    if any(sample.perspective is not None for sample in samples):
        return "own"
    return "pacnn" if any(map(_pacnn_file, samples)) else "fitted"


def _fitted(sample: Sample) -> np.ndarray:
    return fit_perspective(sample.points_xy, sample.size_hw)


def _pacnn_file(sample: Sample) -> Path | None:
    if not (isinstance(sample.image, Path) and sample.name.startswith(("A/", "B/"))):
        return None
    part, stage = sample.name.split("/")[:2]
    parents = sample.image.absolute().parents
    folders = [parents[1] / "perspective_gt", parents[1] / "pmap"]
    folders += [parent / f"perspective-ShanghaiTech/{part}/{stage}_pmap" for parent in parents[2:5]]
    return next(filter(Path.exists, (folder / f"{sample.image.stem}.mat" for folder in folders)), None)


def _pacnn(sample: Sample) -> np.ndarray | None:
    path = _pacnn_file(sample)
    return read_perspective(path) if path else None


def _from_scene(path: Path) -> _MapOf:
    if not path.is_file():
        raise CrowdnetError(f"The perspective must be auto, own, pacnn, fitted or a scene file, not {path}.")
    map_at = cache(Scene.load(path).perspective)
    return lambda sample: map_at(sample.size_hw)


_SOURCES: dict[str, _MapOf] = {"own": lambda sample: sample.perspective, "pacnn": _pacnn, "fitted": _fitted}
