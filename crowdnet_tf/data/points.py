"""Fits head labels to their images. Every reader ends here."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from crowdnet_tf.data.images import image_size_hw
from crowdnet_tf.data.sample import Sample
from crowdnet_tf.errors import CrowdnetError

log = logging.getLogger(__name__)

_EDGE_SLACK_PX = 2
_FEW_POINTS = 5


def labelled_image(name: str, path: Path, points_xy: Any, **fields: Any) -> Sample:
    """A sample with its points as they were labelled; `fit_points` finishes it."""
    points_xy = np.asarray(points_xy, np.float32).reshape(-1, 2)
    if not np.isfinite(points_xy).all():
        raise CrowdnetError(f"A label of {path} is no finite number. Correct or remove it.")
    return Sample(name, path, image_size_hw(path), points_xy, **fields)


def count_outside(points_xy: np.ndarray, size_hw: tuple[int, ...], slack_px: float = 0) -> int:
    beyond = (points_xy < -slack_px) | (points_xy > np.add(size_hw[::-1], slack_px))
    return int(beyond.any(axis=1).sum())


def refuse_misfits(samples: list[Sample], tolerated_share: float) -> None:
    """Stop where too many points lie outside their images to be slips of the hand."""
    outside = [count_outside(sample.points_xy, sample.size_hw, _EDGE_SLACK_PX) for sample in samples]
    total = sum(len(sample.points_xy) for sample in samples)
    if sum(outside) > min(max(_FEW_POINTS, tolerated_share * total), max(1, total / 2)):
        worst = samples[int(np.argmax(outside))]
        raise CrowdnetError(
            f"{sum(outside)} of {total} points lie outside their image, as in {worst.image} "
            f"({worst.size_hw[1]}x{worst.size_hw[0]}). Are x and y swapped, or were the images resized or "
            "rotated after labelling? x is the column and y the row, in pixels of the upright image."
        )


def fit_points(samples: list[Sample]) -> list[Sample]:
    """Move stray points to their image's edge, and drop those outside the ROI."""
    refuse_misfits(samples, tolerated_share=0.05)
    strays = {s.name: count for s in samples if (count := count_outside(s.points_xy, s.size_hw))}
    if strays:
        log.warning(
            "Moved %d points from outside their image to its edge: %s", sum(strays.values()), some(strays)
        )
    return [replace(sample, points_xy=_inside(sample)) for sample in samples]


def some(names: Iterable[object]) -> str:
    """The first few names, for a message."""
    listed = [str(name) for name in names]
    return ", ".join(listed[:3]) + (f" and {len(listed) - 3} more" if len(listed) > 3 else "")


def _inside(sample: Sample) -> np.ndarray:
    size_wh = np.array(sample.size_hw[::-1], np.float32)
    points_xy = np.clip(sample.points_xy, 0, size_wh - 0.01)
    if sample.roi is None:
        return points_xy
    columns, rows = (points_xy * (np.array(sample.roi.shape[::-1]) / size_wh)).astype(int).T
    return points_xy[sample.roi[rows, columns]]
