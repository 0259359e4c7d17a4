"""Trains on a GPU that has JAX but no TensorFlow, with the crops, losses and optimiser of `crowdnet train`.

It neither validates nor resumes, and needs Linux and a `crop_px` in pixels. It saves the model at each
report of its progress. Score the result with `crowdnet evaluate --split val`.

    KERAS_BACKEND=jax python tools/train_jax.py --model can --dataset sha_b --out can.keras
"""

import itertools
import math
import mmap
import multiprocessing
import os
import time
import warnings
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

import click
import cv2
import jax
import keras
import numpy as np

from crowdnet_tf.cli.options import data_option, new_model_option
from crowdnet_tf.data.crops import Crops
from crowdnet_tf.data.datasets import open_dataset, with_perspective
from crowdnet_tf.errors import CrowdnetError
from crowdnet_tf.models.files import save_model, set_precision
from crowdnet_tf.training.objectives import counting_objective, make_optimizer, needs_maps
from crowdnet_tf.training.penet_phases import penet_stages
from crowdnet_tf.training.recipes import read_settings
from crowdnet_tf.training.stage import BatchOf, Stage
from crowdnet_tf.training.start import Start

_SLOT_BYTES = 2**30  # address space; only what a batch fills takes memory
_REPORT_EVERY_S = 20
_forked: dict[str, Any] = {}


def _fill(slot: int, step: int) -> np.dtype:
    batch = _forked["batch_of"](step, 0, 1)
    layout = np.dtype([(key, array.dtype, array.shape) for key, array in batch.items()], align=True)
    record = np.ndarray((), layout, _forked["slots"][slot])
    for key, array in batch.items():
        record[key] = array
    return layout


def device_batches(batch_of: BatchOf, workers: int) -> Generator[dict[str, jax.Array]]:
    """The batches in order. They come through shared memory, because pipes cannot feed a fast GPU."""
    slots = [mmap.mmap(-1, _SLOT_BYTES) for _ in range(2 * workers)]
    _forked.update(batch_of=batch_of, slots=slots)
    warnings.filterwarnings("ignore", ".*fork")  # the workers never call JAX
    processes = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"))

    def fetch(step: int) -> dict[str, jax.Array]:
        slot = step % len(slots)
        layout = processes.submit(_fill, slot, step).result()
        record = np.ndarray((), layout, slots[slot])
        return jax.block_until_ready({key: jax.numpy.array(record[key]) for key in layout.names or ()})

    with processes, ThreadPoolExecutor(len(slots)) as threads:
        processes.submit(int).result()  # forks them all, before any thread starts
        ahead = deque(threads.submit(fetch, step) for step in range(len(slots)))
        for step in itertools.count(len(slots)):
            batch = ahead.popleft().result()
            ahead.append(threads.submit(fetch, step))
            yield batch


def run_stage(stage: Stage, workers: int, save: Callable[[], None]) -> None:
    recipe, objective = stage.recipe, stage.objective()
    inner = make_optimizer(recipe)
    optimizer = keras.optimizers.LossScaleOptimizer(inner) if recipe.precision == "mixed_float16" else inner
    optimizer.build(objective.trainable_variables)
    rate_index = [variable is inner.learning_rate for variable in optimizer.variables].index(True)

    def loss_of(weights: list, slots: list, frozen: list, batch: dict) -> tuple[jax.Array, jax.Array]:
        loss = objective.stateless_call(weights, frozen, batch, training=True)[0].mean()
        with keras.StatelessScope(list(zip(optimizer.variables, slots, strict=True))):
            return optimizer.scale_loss(loss), loss

    def step_of(weights: list, slots: list, frozen: list, batch: dict, rate: float) -> tuple[Any, ...]:
        slots[rate_index] = jax.numpy.float32(rate)
        gradients, loss = jax.grad(loss_of, has_aux=True)(weights, slots, frozen, batch)
        return (*optimizer.stateless_apply(slots, gradients, weights), loss)

    take_step = jax.jit(step_of, donate_argnums=(0, 1))
    weights = [variable.value for variable in objective.trainable_variables]
    frozen = [variable.value for variable in objective.non_trainable_variables]
    slots = [variable.value for variable in optimizer.variables]
    step, began_s, elapsed_s, reported_s, losses = 0, 0.0, 0.0, 0.0, []
    with closing(device_batches(stage.batch_of, workers)) as batches:
        while (share := recipe.share_done(step, elapsed_s)) < 1:
            weights, slots, loss = take_step(weights, slots, frozen, next(batches), recipe.rate_at(share))
            losses.append(loss)
            step, began_s = step + 1, began_s or time.monotonic()  # the clock starts once it is compiled
            elapsed_s = time.monotonic() - began_s
            if elapsed_s > reported_s + _REPORT_EVERY_S or recipe.share_done(step, elapsed_s) == 1:
                mean_loss, reported_s = float(np.mean(jax.device_get(losses[-500:]))), elapsed_s
                click.echo(f"{stage.name}: step {step}, {elapsed_s:.0f} s, loss {mean_loss:.4g}")
                if not math.isfinite(mean_loss):
                    raise CrowdnetError("Training gave NaN or infinity. Lower the learning_rate.")
                losses.clear()
                for variable, value in zip(objective.trainable_variables, weights, strict=True):
                    variable.assign(np.array(value))  # a copy, as the next step takes over the buffer
                save()


def train(
    start: Start, name: str, data: Path | None, settings: dict[str, Any], workers: int, out: Path
) -> None:
    cv2.setNumThreads(1)
    dataset = open_dataset(name, data)
    recipe = start.recipe("practical", dataset.samples("train"), settings)
    if recipe.precision == "auto":
        recipe = recipe.updated({"precision": "mixed_float16"})
    keras.utils.set_random_seed(recipe.seed)
    model = set_precision(start.network(recipe), recipe.precision)
    stages = []
    if recipe.penet and recipe.penet_steps:
        source = open_dataset(recipe.penet_dataset, data) if recipe.penet_dataset else dataset
        stages = penet_stages(model, with_perspective(source, recipe.perspective), recipe)
    if needs_maps(model, recipe):
        dataset = with_perspective(dataset, recipe.perspective)
    crops = Crops(dataset.samples("train"), recipe, dataset.sigma_px)
    with ThreadPoolExecutor(workers) as threads:  # decoded before the fork, the workers share one cache
        deque(threads.map(crops.pixels, range(len(crops.samples))), maxlen=0)
    stages.append(Stage("counting", recipe, lambda: counting_objective(model, recipe), crops.batch, print))

    def save() -> None:
        save_model(set_precision(model, "float32"), out)
        set_precision(model, recipe.precision)

    for stage in stages:
        run_stage(stage, workers, save)


@click.command(help=__doc__)
@click.option("--model", required=True)
@click.option("--backbone")
@click.option("--weights")
@click.option("--dataset", required=True)
@data_option
@click.option("--config", type=click.Path(exists=True, path_type=Path), help="Settings, as for train.")
@click.option("--workers", type=click.IntRange(min=1), default=os.cpu_count(), help="Processes that crop.")
@new_model_option
def main(dataset: str, data: Path | None, config: Path | None, workers: int, out: Path, **start: Any) -> None:
    try:
        settings = read_settings(config) if config else {}
        begin = Start(start["model"], start["backbone"], start["weights"])
        train(begin, dataset, data, settings, workers, out)
    except CrowdnetError as error:
        raise click.UsageError(str(error)) from error


if __name__ == "__main__":
    main()
