"""Scores a model on the held-out images, through the path that counts, and keeps the best."""

import logging
import math
from typing import Any

from crowdnet_tf.runtime import SLOW_ON_VARIABLES, tf  # isort: skip

import cv2
import keras
import numpy as np

from crowdnet_tf.data.sample import Sample
from crowdnet_tf.inference.drawing import heat_map
from crowdnet_tf.inference.evaluation import evaluate
from crowdnet_tf.inference.local import LocalCounter
from crowdnet_tf.models.files import save_model, set_precision
from crowdnet_tf.models.transfer import transfer_weights
from crowdnet_tf.training.folder import Progress, RunFolder
from crowdnet_tf.training.recipes import Recipe

logger = logging.getLogger(__name__)

_PICTURES = 3
_PICTURE_WIDTH_PX = 512
_COLLAPSED_SHARE = 0.05
_TIE = 1.05


class Validation:
    """`twin` takes the weights of `model` each time. It lives on one device, and is what gets saved."""

    def __init__(
        self, model: keras.Model, twin: keras.Model, samples: list[Sample], folder: RunFolder, recipe: Recipe
    ) -> None:
        self._model, self._twin, self._samples, self._folder = model, twin, samples, folder
        self._recipe = recipe
        self._counter = LocalCounter(twin)

    def __call__(self, progress: Progress) -> None:
        transfer_weights(self._model, set_precision(self._twin, self._recipe.precision))
        counter = LocalCounter(self._twin, constant_weights=True) if SLOW_ON_VARIABLES else self._counter

        def density_of(sample: Sample) -> np.ndarray:
            image = sample.pixels()
            density = counter.density(image, sample.perspective)
            if sample in self._samples[:_PICTURES]:
                zoom = _PICTURE_WIDTH_PX / max(image.shape)
                small = cv2.resize(image, np.ceil(np.multiply(image.shape[1::-1], zoom)).astype(int).tolist())
                tf.summary.image(f"density/{sample.name}", heat_map(small, density)[None], progress.step)
            return density

        scores = evaluate(density_of, self._samples)
        # Errors in regions cannot cancel, which makes this steadier than the MAE of a few images.
        record = scores.brief() | {"step": progress.step, "regional_error": float(np.mean(scores.game[:3]))}
        record["mean_count"] = float(np.mean([row.true for row in scores.rows]))
        for key in ("mae", "rmse", "regional_error"):
            tf.summary.scalar(f"validation/{key}", record[key], progress.step)
        progress.metrics.setdefault("history", []).append(record)
        is_best = self._recipe.keep == "last" or newest_is_best(progress.metrics["history"])
        path = self._folder.model if is_best else self._folder.last_model
        save_model(set_precision(self._twin, "float32"), path)
        if is_best:
            progress.metrics["best"] = record
            self._folder.last_model.unlink(missing_ok=True)
        logger.info(
            "Step %d: held-out MAE %.2f, RMSE %.2f%s",
            progress.step,
            scores.mae,
            scores.rmse,
            " (kept)" * is_best,
        )


def newest_is_best(history: list[dict[str, Any]]) -> bool:
    """A near tie goes to the later model: at a high learning rate, one can suit a few images by luck.

    The model that fine-tuning started from, at step 0, must be beaten outright.
    """
    *earlier, newest = history
    limits = [record["regional_error"] * (_TIE if record["step"] else 1) for record in earlier]
    return newest["regional_error"] < min(limits, default=math.inf)


def has_collapsed(record: dict[str, Any]) -> bool:
    """Whether a validation found next to nobody in images that hold people."""
    return (
        record["mean_count"] >= 1
        and record["mean_count"] + record["bias"] < _COLLAPSED_SHARE * record["mean_count"]
    )
