"""Trains on Keras's JAX backend, for a Linux GPU machine without TensorFlow. See docs/training.md.

KERAS_BACKEND=jax python tools/train_jax.py --dataset shanghaitech --out runs/jax --run can recipes/can.toml
"""

import argparse
import json
import math
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import keras
import numpy as np

from crowdnet_tf.data.crops import Batch, Crops, CropSettings
from crowdnet_tf.data.datasets import open_dataset, with_perspective
from crowdnet_tf.data.sample import Sample
from crowdnet_tf.layers.ends import block_sums
from crowdnet_tf.models.files import needs_perspective, save_model, set_precision
from crowdnet_tf.models.transfer import transfer_weights
from crowdnet_tf.training.jax_loop import ForkedBatches, JaxStepper, to_accelerator
from crowdnet_tf.training.objectives import counting_objective
from crowdnet_tf.training.recipes import Recipe, read_settings
from crowdnet_tf.training.start import Start

HELD_OUT_CROPS = 256
# JAX compiles once for each size, so validation counts fixed crops and not whole images.
_PLAIN_CROPS = {"crop_px": 768, "batch_size": 8, "scale_range": (1, 1), "stretch": 0, "vary_camera": False}
_REGION_CELLS = (96, 48, 24)


class Run:
    """One network, which keeps its best weights in `out` under the name of its settings file."""

    def __init__(
        self, samples: list[Sample], out: Path, model: str, config: str, weights: str | None = None
    ) -> None:
        start = Start(model, None if weights else "mobilenetv4", weights)
        self.recipe = start.recipe("practical", samples, read_settings(Path(config)))
        self._path = out / f"{Path(config).stem}.keras"
        self._model = set_precision(start.network(self.recipe), "mixed_bfloat16")
        self._twin = start.counting_twin(self.recipe)
        self.stepper = JaxStepper(counting_objective(self._model, self.recipe), self.recipe)
        self._errors = jax.jit(self._errors_of)
        self._history: list[dict[str, float]] = []

    def _errors_of(self, weights: list[Any], batch: Batch) -> dict[str, Any]:
        inputs: Any = batch["image"].astype("float32")
        if needs_perspective(self._twin):
            inputs = {"image": inputs, "perspective": batch["perspective"]}
        with keras.StatelessScope(list(zip(self._twin.weights, weights, strict=True))):
            error = (self._twin(inputs) - batch["density"]) * batch["mask"]
        game = [abs(block_sums(error, side)).sum() / len(error) for side in _REGION_CELLS]
        return {"mae": game[0], "bias": error.sum() / len(error), "regional_error": sum(game) / len(game)}

    def validate(self, batches: list[Batch], progress: dict[str, float]) -> None:
        self.stepper.write_back()
        transfer_weights(self._model, self._twin)
        weights = to_accelerator(self._twin.get_weights())
        errors = jax.device_get([self._errors(weights, batch) for batch in batches])
        record = progress | {key: float(np.mean([each[key] for each in errors])) for key in errors[0]}
        if record["regional_error"] < min((r["regional_error"] for r in self._history), default=math.inf):
            save_model(self._twin, self._path)
        self._history.append(record)
        self._path.with_suffix(".json").write_text(json.dumps(self._history))
        print(self._path.stem, *(f"{key} {value:.6g}" for key, value in record.items()), flush=True)


def train(runs: list[Run], batches: ForkedBatches, held_out: list[Batch]) -> None:
    """All runs step on the same batches, for as long as the first one's recipe says."""
    recipe, stream = runs[0].recipe, iter(batches)
    first = next(stream)
    with ThreadPoolExecutor() as pool:  # compiles side by side
        list(pool.map(lambda run: run.stepper.step(first, run.recipe.rate_at(0)), runs))
    began_s, done, validations = time.monotonic(), 0.0, 0
    for step, batch in enumerate(stream, start=2):
        losses = [run.stepper.step(batch, run.recipe.rate_at(done)) for run in runs]
        minutes = (time.monotonic() - began_s) / 60
        done = min(1.0, minutes / recipe.minutes if recipe.minutes else step / recipe.steps)
        if int(done * recipe.validations) > validations:
            validations = int(done * recipe.validations)
            for run, loss in zip(runs, losses, strict=True):
                run.validate(held_out, {"step": step, "minutes": minutes, "loss": float(loss)})
        if done == 1:
            return


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", required=True)
    parser.add_argument("--out", type=Path, required=True, help="A new folder.")
    parser.add_argument("--run", nargs="+", action="append", required=True, help="MODEL CONFIG [WEIGHTS]")
    parser.add_argument("--held-out-crops", type=int, default=HELD_OUT_CROPS)
    arguments = parser.parse_args()
    recipes = [Recipe().updated(read_settings(Path(run[1]))) for run in arguments.run]
    if len({recipe.model_dump_json(include=set(CropSettings.model_fields)) for recipe in recipes}) > 1:
        parser.error("The runs share their batches, so their crop settings must agree.")
    if arguments.out.exists():
        parser.error(f"{arguments.out} exists. Give another --out.")
    dataset = open_dataset(arguments.dataset)
    if {run[0] for run in arguments.run} & {"ecan", "pgcnet"}:
        dataset = with_perspective(dataset, recipes[0].perspective)
    samples = dataset.samples("train")
    batches = ForkedBatches(Crops(samples, recipes[0], dataset.sigma_px))
    plain = CropSettings.model_validate(_PLAIN_CROPS | {"empty_share": 0, "crowd_emphasis": 0})
    crops = Crops(dataset.samples("val"), plain)
    held_out = [crops.batch(step) for step in range(arguments.held_out_crops // plain.batch_size)]
    arguments.out.mkdir(parents=True)
    jax.config.update("jax_default_device", jax.devices("cpu")[0])  # building compiles faster there
    runs = [Run(samples, arguments.out, *run) for run in arguments.run]
    print(f"Training on {jax.devices()[0].device_kind}", flush=True)
    train(runs, batches, to_accelerator(held_out))


if __name__ == "__main__":
    main()
