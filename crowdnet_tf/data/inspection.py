"""A data set's statistics and faults."""

import hashlib
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
from tqdm import tqdm

from crowdnet_tf.data.points import some
from crowdnet_tf.data.sample import Sample
from crowdnet_tf.data.splits import Dataset
from crowdnet_tf.errors import CrowdnetError


@dataclass
class Faults:
    """`unreadable` has the reason by image name; `doubts` are things that training survives."""

    unreadable: dict[str, str] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)


def statistics_table(dataset: Dataset) -> str:
    samples = dataset.samples("all")
    kernel = "geometry-adaptive" if dataset.sigma_px is None else f"sigma {dataset.sigma_px:g} px"
    with_maps = sum(sample.perspective is not None for sample in samples)
    with_roi = sum(sample.roi is not None for sample in samples)
    row = "{:6}{:>7}{:>10}{:>7}{:>8}{:>8}{:>7}  {}".format
    lines = [
        f"{dataset.name}: {kernel} targets; {with_roi} images with an ROI, {with_maps} with perspective",
        "",
        row("Split", "Images", "Heads", "Least", "Mean", "Most", "Empty", "Sizes"),
    ]
    splits = {name: part for name in ("train", "val", "test") if (part := dataset.samples(name))}
    for name, part in (splits | {"all": samples}).items():
        counts = np.array([len(sample.points_xy) for sample in part])
        sizes = [f"{w}x{h}" for h, w in sorted({s.size_hw for s in part}, key=lambda hw: hw[0] * hw[1])]
        span = sizes[0] if len(sizes) == 1 else f"{sizes[0]} to {sizes[-1]}"
        mean, empty = f"{counts.mean():.1f}", (counts == 0).sum()
        lines.append(row(name, len(part), counts.sum(), counts.min(), mean, counts.max(), empty, span))
    if between := len(samples) - sum(map(len, splits.values())):
        lines.append(f"Frames left out between train and val, so that no neighbours straddle them: {between}")
    return "\n".join(lines)


def find_faults(samples: list[Sample]) -> Faults:
    """Decode every image, and look for copies and for heads that were marked twice."""
    faults, names_by_content = Faults(), defaultdict(list)
    for sample in tqdm(samples, "Checking images", leave=False, disable=None):
        try:
            names_by_content[hashlib.sha256(sample.pixels().tobytes()).digest()].append(sample.name)
        except CrowdnetError as error:
            faults.unreadable[sample.name] = str(error)
    if copies := [" = ".join(names) for names in names_by_content.values() if len(names) > 1]:
        faults.doubts.append(f"Identical images: {some(copies)}")
    twice = {s.name: n for s in samples if (n := len(s.points_xy) - len(np.unique(s.points_xy, axis=0)))}
    if twice:
        faults.doubts.append(f"{sum(twice.values())} points repeat another, and count again: {some(twice)}")
    return faults


def spread_over_sizes(samples: list[Sample], count: int) -> list[Sample]:
    """At most `count` images, from the smallest crowd to the largest."""
    by_size = sorted(samples, key=lambda sample: len(sample.points_xy))
    return [by_size[round(i)] for i in np.linspace(0, len(samples) - 1, min(count, len(samples)))]
