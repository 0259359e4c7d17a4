"""One training run, from a data set's name to a finished folder."""

import logging
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from crowdnet_tf.runtime import fastest_precision, tf  # isort: skip

import keras
from filelock import FileLock, Timeout

from crowdnet_tf.data.crops import Crops
from crowdnet_tf.data.datasets import Dataset, open_dataset, with_perspective
from crowdnet_tf.errors import CrowdnetError
from crowdnet_tf.training.folder import RunFolder
from crowdnet_tf.training.loop import Loop
from crowdnet_tf.training.objectives import counting_objective, needs_maps
from crowdnet_tf.training.penet_phases import penet_stages
from crowdnet_tf.training.recipes import Recipe
from crowdnet_tf.training.stage import Stage
from crowdnet_tf.training.start import Start
from crowdnet_tf.training.stepper import default_strategy, set_training_precision
from crowdnet_tf.training.validation import Validation, has_collapsed

logger = logging.getLogger(__name__)


def train(
    architecture: str,
    dataset: str | Path | Dataset,
    out: str | Path | None = None,
    *,
    data: Path | None = None,
    backbone: str | None = None,
    recipe: str = "practical",
    weights: str | Path | None = None,
    strategy: tf.distribute.Strategy | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Train, or resume, the run in `out`. A finished run is left as it is.

    Args:
        architecture, dataset, out, data, backbone, recipe, weights: As on the command line.
        strategy: Where to train. The default is the cluster in TF_CONFIG, else all local GPUs.
        settings: Override the recipe, such as `steps=500`.

    Returns:
        The run's metrics: "best" and "history" on the held-out images, and "before" when fine-tuning.
        For a set with folds, {"folds": [the metrics of each]}.

    Example:
        metrics = train("can", "sha_b", "runs/first", backbone="mobilenetv4", minutes=10)
    """
    strategy = strategy or default_strategy()
    if not isinstance(dataset, Dataset):
        dataset = open_dataset(dataset, data)
    start = Start(architecture, backbone, weights)
    out = Path(out or Path("runs", f"{architecture}-{start.backbone}-{Path(dataset.name).resolve().name}"))
    if dataset.folds > 1:
        same = {
            "data": data,
            "backbone": backbone,
            "recipe": recipe,
            "weights": weights,
            "strategy": strategy,
        }
        folds = range(1, dataset.folds + 1)
        return {
            "folds": [
                train(architecture, dataset.fold(k), out / f"fold-{k}", **same, **settings) for k in folds
            ]
        }
    if not dataset.samples("train"):
        raise CrowdnetError(f"{dataset.name} has no labelled training images.")
    chosen = start.recipe(recipe, dataset.samples("train"), settings)
    if chosen.batch_size % strategy.num_replicas_in_sync:
        raise CrowdnetError(
            f"batch_size {chosen.batch_size} does not divide among {strategy.num_replicas_in_sync} devices. "
            "Set a multiple in a --config file."
        )
    record: dict[str, Any] = {
        "model": start.architecture,
        "backbone": start.backbone,
        "dataset": dataset.name,
        "recipe": recipe,
    }
    record |= {"weights": weights and str(weights), **chosen.model_dump(mode="json")}
    folder = RunFolder(out)
    folder.check_is_for(record)
    if metrics := folder.final_metrics():
        logger.info("%s is finished, and stays as it is. For a new run, give another --out.", out)
        return metrics
    with ExitStack() as stack:
        if strategy.extended.should_checkpoint:
            _claim(folder, stack)
            folder.write_settings(record)
        return _fit(start, dataset, data, chosen, folder, strategy)


def _claim(folder: RunFolder, stack: ExitStack) -> None:
    folder.path.mkdir(parents=True, exist_ok=True)
    try:
        stack.enter_context(FileLock(folder.path / ".lock", blocking=False))
    except Timeout as error:
        raise CrowdnetError(f"Another process is training in {folder.path}. Give another --out.") from error
    writer = tf.summary.create_file_writer(str(folder.tensorboard), flush_millis=10_000)
    stack.callback(writer.close)
    stack.enter_context(writer.as_default())


def _fit(
    start: Start, dataset: Dataset, data: Path | None, recipe: Recipe, folder: RunFolder, strategy: Any
) -> dict[str, Any]:
    if recipe.precision == "auto":
        recipe = recipe.updated({"precision": fastest_precision()})
    keras.utils.set_random_seed(recipe.seed)
    with strategy.scope():
        model = set_training_precision(start.network(recipe), recipe.precision)
    loop = Loop(model, folder, strategy)
    metrics = loop.progress.metrics

    def with_maps(source: Dataset) -> Dataset:
        mapped = with_perspective(source, recipe.perspective)
        metrics["perspective"] = mapped.perspective_source
        return mapped

    stages = []
    if recipe.penet and recipe.penet_steps:
        source = open_dataset(recipe.penet_dataset, data) if recipe.penet_dataset else dataset
        stages = penet_stages(model, with_maps(source), recipe)
    if needs_maps(model, recipe):
        dataset = with_maps(dataset)
    samples, held_out = dataset.samples("train"), dataset.samples("val")
    logger.info(
        "Training %s on %d images of %s in %s, with %d held out. The run is in %s.",
        *(model.name, len(samples), dataset.name, recipe.precision, len(held_out), folder.path),
    )
    if not held_out:
        logger.warning(
            "There are too few images to hold any out. The errors are those on the training images."
        )
    validate = Validation(model, start.counting_twin(recipe), held_out or samples, folder, recipe)
    chief = strategy.extended.should_checkpoint
    if chief and start.continues_source and "before" not in metrics:
        validate(loop.progress)
        metrics["before"] = metrics["best"]
    crops = Crops(samples, recipe, dataset.sigma_px)
    loop.run(
        [*stages, Stage("counting", recipe, lambda: counting_objective(model, recipe), crops.batch, validate)]
    )
    if chief:
        metrics |= {"run": str(folder.path), "precision": recipe.precision, "held_out": bool(held_out)}
        metrics |= {"steps": loop.progress.step, "minutes": loop.progress.elapsed_s / 60}
        metrics["collapsed"] = has_collapsed(metrics["history"][-1])
        if metrics["collapsed"]:
            logger.warning("The run collapsed: it ended by counting next to nobody. Lower the learning_rate.")
        folder.finish(metrics)
    return metrics
