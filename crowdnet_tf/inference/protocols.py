"""Scores saved weights by a data set's protocol: which images, which model on each fold, which maps."""

import logging
import re
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from crowdnet_tf.data.datasets import Dataset, with_perspective
from crowdnet_tf.data.sample import Sample
from crowdnet_tf.errors import CrowdnetError
from crowdnet_tf.inference.counter import Counter
from crowdnet_tf.inference.evaluation import Evaluation, evaluate, mean_guess_errors

log = logging.getLogger(__name__)


def evaluate_weights(
    weights: str | None,
    dataset: Dataset,
    split: str | None = None,
    scale: float | None = None,
    perspective: str = "auto",
) -> tuple[Evaluation, dict[str, Any]]:
    """The evaluation, and a report of its figures and what was scored. Arguments as on the command line."""
    split = scored_split(dataset, weights, split)
    from crowdnet_tf.inference.local import load  # after the checks: TensorFlow takes seconds

    load_once = lru_cache(maxsize=1)(partial(load, scale=scale))
    rows, baseline_errors, source = [], [], None
    for number, fold_weights in _weights_by_fold(weights, dataset.folds).items():
        fold, counter = dataset.fold(number), load_once(fold_weights)
        if training := fold.samples("train"):
            baseline_errors += list(mean_guess_errors(training, fold.samples(split)))
        if counter.needs_perspective:
            fold = with_perspective(fold, perspective)
            source = fold.perspective_source
        samples = fold.samples(split)
        if dataset.folds > 1:
            samples = [replace(sample, scene=f"fold-{number}") for sample in samples]
        rows += evaluate(_density_of(counter), samples, counter.workers, progress=True).rows
    if source is None and perspective != "auto":
        log.warning("This model counts from the image alone; the perspective source was not used.")
    evaluation = Evaluation(rows)
    return evaluation, {
        "dataset": dataset.name,
        "split": split,
        "weights": weights or "can",
        "scale": scale,
        "input": "given map" if source else "image only",
        "perspective": source,
        "baseline_mae": float(np.abs(baseline_errors).mean()) if baseline_errors else None,
        **evaluation.summary(),
    }


def _density_of(counter: Counter) -> Callable[[Sample], np.ndarray]:
    if counter.needs_perspective:
        return lambda sample: counter.density(sample.pixels(), sample.perspective)
    return lambda sample: counter.density(sample.pixels())


def _default_split(dataset: Dataset, weights: str | None) -> str:
    if dataset.samples("test"):
        return "test"
    if weights is None or not Path(weights).exists():
        return "all"  # shipped weights have seen none of a user's images
    log.info(
        "%s has no test folder, and these weights may have trained on it: scoring its held-out images. "
        "If they have not, add --split all.",
        dataset.name,
    )
    return "val"


def scored_split(dataset: Dataset, weights: str | None, split: str | None) -> str:
    """The given split or the default one, if it holds images."""
    split = split or _default_split(dataset, weights)
    if dataset.folds > 1 and split == "all":
        split = "test"  # the folds' test images are the whole set
    if not dataset.fold(1).samples(split):
        raise CrowdnetError(f"{dataset.name} has no images in its {split} split. Use --split all.")
    return split


def _weights_by_fold(weights: str | None, folds: int) -> dict[int, str | None]:
    """A cross-validation run, or one fold of it, is scored only on the folds that it did not train on."""
    numbers = range(1, folds + 1)
    if weights is None or folds == 1:
        return dict.fromkeys(numbers, weights)
    path = Path(weights).resolve()
    if fold := re.fullmatch(r"fold-(\d+)", path.name if path.is_dir() else path.parent.name):
        return {int(fold[1]): weights}
    if not any(path.glob("fold-*")):
        return dict.fromkeys(numbers, weights)
    for number in numbers:
        if not (path / f"fold-{number}/model.keras").exists():
            raise CrowdnetError(f"{weights} has no model for fold {number}. Run its training command again.")
    return {number: str(path / f"fold-{number}") for number in numbers}
