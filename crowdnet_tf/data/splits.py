"""A data set's splits, and the fixed choice of the training images that are held out."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from math import isqrt

import numpy as np

from crowdnet_tf.data.sample import Sample
from crowdnet_tf.errors import CrowdnetError

SPLITS = ("train", "val", "test", "all")
_SHORTEST_SEQUENCE = 5

TrainAndVal = tuple[list[Sample], list[Sample]]


@dataclass(frozen=True)
class Dataset:
    """Labelled images, read when a split is first asked for.

    Attributes:
        read: Reads "training" (with the images that will be held out) or "test".
        hold_out: Parts the training images into "train" and "val".
        sigma_px: The width of the target kernel; None is geometry-adaptive.
        folds: More than 1 where the protocol is cross-validation: see `fold`.
        perspective_source: Set by `with_perspective`.
    """

    name: str
    read: Callable[[str], list[Sample]]
    hold_out: Callable[[list[Sample]], TrainAndVal]
    sigma_px: float | None = None
    folds: int = 1
    perspective_source: str | None = None

    def samples(self, split: str) -> list[Sample]:
        """The images of "train", "val", "test" or "all". A split that the set lacks is empty."""
        if split not in SPLITS:
            raise CrowdnetError(f"The split must be one of {', '.join(SPLITS)}, not {split!r}.")
        if split == "all":
            return self.training + self.test
        return list(self.test if split == "test" else self._train_and_val[split == "val"])

    def fold(self, number: int) -> "Dataset":
        """Fold 1 to `folds`: it tests on that run of consecutive images, and trains on the others."""
        if not 1 <= number <= self.folds:
            raise CrowdnetError(f"{self.name} has folds 1 to {self.folds}, not {number}.")
        if self.folds == 1:
            return self
        images = self.samples("all")
        start, stop = (len(images) * edge // self.folds for edge in (number - 1, number))
        parts = {"training": images[:start] + images[stop:], "test": images[start:stop]}
        return replace(self, read=parts.__getitem__, folds=1)

    @cached_property
    def training(self) -> list[Sample]:
        return self.read("training")

    @cached_property
    def test(self) -> list[Sample]:
        return self.read("test")

    @cached_property
    def _train_and_val(self) -> TrainAndVal:
        return self.hold_out(self.training)


def natural_order(name: object) -> list[str | int]:
    """A sort key that puts frame 2 before frame 10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", str(name)))]


def hold_out_where(samples: list[Sample], is_held_out: Callable[[Sample], bool]) -> TrainAndVal:
    return [s for s in samples if not is_held_out(s)], [s for s in samples if is_held_out(s)]


def hold_out_by_size(samples: list[Sample]) -> TrainAndVal:
    """For unrelated photos: every tenth in order of crowd size."""
    by_size = sorted(samples, key=lambda sample: (len(sample.points_xy), sample.name))
    return hold_out_where(samples, set(by_size[min(5, len(samples) // 2) :: 10]).__contains__)


def hold_out_scenes(samples: list[Sample]) -> TrainAndVal:
    """For sets that test on new cameras: every tenth camera."""
    scenes = sorted({str(sample.scene) for sample in samples})[1::10]
    return hold_out_where(samples, lambda sample: sample.scene in scenes)


def hold_out_endings(samples: list[Sample]) -> TrainAndVal:
    """For video frames: the end of each sequence. The frames just before it go to neither side."""
    train, val = [], []
    for frames in _sequences(samples):
        if len(frames) < 3:
            train += frames
            continue
        held = max(isqrt(len(frames) - 1), len(frames) // 10)
        stop = len(frames) - held - 1
        # Bounded, because a seated audience looks alike in every frame.
        while stop > max(1, len(frames) - 3 * held) and _same_moment(frames[stop - 1], frames[-held]):
            stop -= 1
        train += frames[:stop]
        val += frames[-held:]
    return train, val


def _sequences(samples: list[Sample]) -> list[list[Sample]]:
    """Images whose names differ only in digits, in order; then all the others as one sequence."""
    by_pattern = defaultdict(list)
    for sample in sorted(samples, key=lambda sample: natural_order(sample.name)):
        by_pattern[sample.scene, re.sub(r"\d+|\.\w+$", "#", sample.name)].append(sample)
    long = [frames for frames in by_pattern.values() if len(frames) >= _SHORTEST_SEQUENCE]
    return [*long, [s for frames in by_pattern.values() if len(frames) < _SHORTEST_SEQUENCE for s in frames]]


def _same_moment(earlier: Sample, later: Sample) -> bool:
    """Whether most heads have moved by much less than the distance between neighbours."""
    from scipy.spatial import KDTree

    if min(len(earlier.points_xy), len(later.points_xy)) < 2:
        return False
    heads = KDTree(later.points_xy)
    moved_px = heads.query(earlier.points_xy)[0]
    spacing_px = heads.query(later.points_xy, k=[2])[0]
    return bool(np.median(moved_px) < np.median(spacing_px) / 3)
