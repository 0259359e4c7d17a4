"""PENet's first two phases: map to map, then image to map with the decoder frozen."""

import logging
from functools import partial

import cv2
import keras
import numpy as np

from crowdnet_tf.data.crops import Batch, Crops, first_scale
from crowdnet_tf.data.sample import Sample
from crowdnet_tf.data.splits import Dataset
from crowdnet_tf.data.targets import CELL_PX
from crowdnet_tf.models.penet import Phase
from crowdnet_tf.training.folder import Progress
from crowdnet_tf.training.objectives import PerspectiveObjective
from crowdnet_tf.training.recipes import Recipe
from crowdnet_tf.training.stage import Stage

logger = logging.getLogger(__name__)

_PHASES: tuple[Phase, ...] = ("map_to_map", "image_to_map")
_WIDE_CROP_FACTOR = 3
_MEAN_MAP_ROWS = 64


def penet_stages(model: keras.Model, dataset: Dataset, recipe: Recipe) -> list[Stage]:
    """`dataset` has perspective maps. The paper names no optimiser for these phases, so they use AdamW."""
    kept = {"seed", "batch_size", "crop_px", "working_pixels", "scale_range", "vary_camera", "precision"}
    settings = {"steps": recipe.penet_steps, "learning_rate": 1e-3, "empty_share": 0, "validations": 1}
    recipe = Recipe().updated(recipe.model_dump(include=kept) | settings)
    # PENet meets the counter's crops in the last phase and whole images afterwards, so it learns on both.
    wide_px = recipe.crop_px * _WIDE_CROP_FACTOR if isinstance(recipe.crop_px, int) else "whole"
    narrow = Crops(dataset.samples("train"), recipe)
    wide = narrow.with_settings(recipe.updated({"crop_px": wide_px}))

    def batch_of(step: int, shard: int, shards: int) -> Batch:
        return (wide if step % 2 else narrow).batch(step, shard, shards)

    def objective(phase: Phase) -> PerspectiveObjective:
        model.get_layer("penet").set_phase(phase)
        return PerspectiveObjective(model, from_image=phase == "image_to_map")

    def validate(phase: Phase, progress: Progress) -> None:
        errors = map_errors(model, dataset, phase, recipe.working_pixels)
        progress.metrics.setdefault("penet", {})[phase] = errors
        logger.info(
            "PENet, %s: held-out MAE %.3f; the mean map has %.3f",
            phase,
            errors["mae"],
            errors["mean_map_mae"],
        )

    return [Stage(p, recipe, partial(objective, p), batch_of, partial(validate, p)) for p in _PHASES]


def map_errors(
    model: keras.Model, dataset: Dataset, phase: Phase, working_pixels: int | None
) -> dict[str, float]:
    """Errors of PENet and of the mean map on held-out maps, scaled so that each true one peaks at 1."""
    penet, normalise = model.get_layer("penet"), model.get_layer("normalised")

    def scale(sample: Sample) -> float:
        return first_scale(sample.size_hw, working_pixels)

    def true_map(sample: Sample, rows: int, columns: int) -> np.ndarray:
        return scale(sample) * cv2.resize(np.asarray(sample.perspective), (columns, rows))

    mean_map = np.mean([true_map(sample, _MEAN_MAP_ROWS, 1) for sample in dataset.samples("train")], axis=0)
    errors: dict[str, list[np.ndarray]] = {"": [], "mean_map_": []}
    for sample in dataset.samples("val") or dataset.samples("train"):
        rows, columns = (max(1, round(side * scale(sample) / CELL_PX)) for side in sample.size_hw)
        true = true_map(sample, rows, columns)
        if phase == "map_to_map":
            estimated = penet.reconstruct(true[None, ..., None])
        else:
            estimated = penet(
                normalise(cv2.resize(sample.pixels(), (columns * CELL_PX, rows * CELL_PX))[None])
            )
        errors[""].append((np.asarray(estimated)[0, ..., 0] - true) / true.max())
        errors["mean_map_"].append((cv2.resize(mean_map, (1, rows)) - true) / true.max())
    figures = {}
    for prefix, maps in errors.items():
        figures[f"{prefix}mae"] = float(np.mean([np.abs(error).mean() for error in maps]))
        figures[f"{prefix}rmse"] = float(np.sqrt(np.mean([np.square(error).mean() for error in maps])))
    return figures
