"""Counting errors on labelled images."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from tqdm import tqdm

from crowdnet_tf.data.sample import Sample
from crowdnet_tf.errors import CrowdnetError
from crowdnet_tf.geometry.zones import mask_coverage

GAME_LEVELS = 4
_REGIONS_A_SIDE = 2 ** (GAME_LEVELS - 1)
_BOOTSTRAP_DRAWS = 2000
_CROWD_SIZES = (0, 10, 30, 100, 300, 1000, 3000, np.inf)


@dataclass(frozen=True)
class Row:
    """One image. `game[L]` is the sum of absolute errors over its 2^L x 2^L equal regions."""

    name: str
    scene: str | None
    true: int
    predicted: float
    game: tuple[float, ...]

    @property
    def error(self) -> float:
        return self.predicted - self.true


@dataclass(frozen=True)
class Evaluation:
    """Errors in people per image. A positive bias is an overcount."""

    rows: list[Row]

    @property
    def images(self) -> int:
        return len(self.rows)

    @property
    def errors(self) -> np.ndarray:
        return np.array([row.error for row in self.rows])

    @property
    def mae(self) -> float:
        return float(np.abs(self.errors).mean())

    @property
    def rmse(self) -> float:
        return float(np.sqrt(np.square(self.errors).mean()))

    @property
    def bias(self) -> float:
        return float(self.errors.mean())

    @property
    def game(self) -> list[float]:
        """Grid average mean absolute error (Guerrero-Gómez-Olmedo et al. 2015). Level 0 is the MAE."""
        return np.mean([row.game for row in self.rows], axis=0).tolist()

    @property
    def mae_interval(self) -> tuple[float, float]:
        """The 95% percentile bootstrap interval, which takes the images as independent."""
        errors, random = np.abs(self.errors), np.random.default_rng(0)
        means = [random.choice(errors, len(errors)).mean() for _ in range(_BOOTSTRAP_DRAWS)]
        low, high = np.percentile(means, [2.5, 97.5])
        return float(low), float(high)

    def by_scene(self) -> dict[str, "Evaluation"]:
        rows = defaultdict(list)
        for row in self.rows:
            rows[row.scene or "."].append(row)
        return {scene: Evaluation(rows[scene]) for scene in sorted(rows)}

    def by_crowd_size(self) -> dict[str, "Evaluation"]:
        return {
            f"{low}+" if high == np.inf else f"{low}-{high - 1}": Evaluation(rows)
            for low, high in pairwise(_CROWD_SIZES)
            if (rows := [row for row in self.rows if low <= row.true < high])
        }

    def brief(self) -> dict[str, Any]:
        return {"images": self.images, "mae": self.mae, "rmse": self.rmse, "bias": self.bias}

    def summary(self) -> dict[str, Any]:
        """Every figure, ready for JSON."""
        summary = self.brief() | {
            "mae_interval": list(self.mae_interval),
            "game": self.game,
            "by_crowd_size": {size: part.brief() for size, part in self.by_crowd_size().items()},
        }
        if len(scenes := self.by_scene()) > 1:
            summary["by_scene"] = {scene: part.brief() for scene, part in scenes.items()}
            summary["mean_scene_mae"] = float(np.mean([part.mae for part in scenes.values()]))
        return summary


def evaluate(
    density_of: Callable[[Sample], np.ndarray],
    samples: Iterable[Sample],
    workers: int = 1,
    progress: bool = False,
) -> Evaluation:
    """Score `density_of`, which gives a sample's people per cell, inside each sample's ROI."""
    samples = list(samples)
    if not samples:
        raise CrowdnetError("There are no images to score. Label more images, or choose another split.")

    def score(sample: Sample) -> Row:
        return _score(sample, np.asarray(density_of(sample), np.float64))

    with ThreadPoolExecutor(workers) as pool:
        rows = pool.map(score, samples) if workers > 1 else map(score, samples)
        shown = tqdm(rows, total=len(samples), unit="image", leave=False, disable=None if progress else True)
        return Evaluation(list(shown))


def mean_guess_errors(training: list[Sample], scored: list[Sample]) -> np.ndarray:
    """The error on each scored image of always guessing the training images' mean count."""
    mean = np.mean([len(sample.points_xy) for sample in training])
    return mean - np.array([len(sample.points_xy) for sample in scored])


def _score(sample: Sample, density: np.ndarray) -> Row:
    if sample.roi is not None:
        density = density * mask_coverage(sample.roi, (density.shape[0], density.shape[1]))
    predicted = _region_shares(density.shape[0]) @ density @ _region_shares(density.shape[1]).T
    x, y = sample.points_xy.T
    true = np.histogram2d(y, x, _REGIONS_A_SIDE, [(0, side) for side in sample.size_hw])[0]
    game = []
    for level in range(GAME_LEVELS):
        regions = (predicted - true).reshape((2**level, _REGIONS_A_SIDE >> level) * 2).sum(axis=(1, 3))
        game.append(float(np.abs(regions).sum()))
    return Row(sample.name, sample.scene, len(sample.points_xy), float(density.sum()), tuple(game))


def _region_shares(cells: int) -> np.ndarray:
    """[regions, cells]: the share of each cell that lies in each region, along one axis."""
    edges = np.linspace(0, cells, _REGIONS_A_SIDE + 1)
    return np.diff(np.clip(edges[:, None] - np.arange(cells), 0, 1), axis=0)
