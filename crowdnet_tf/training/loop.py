"""The training loop: stages, schedule, progress, checkpoints and resuming."""

import logging
import math
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from crowdnet_tf.runtime import tf  # isort: skip

import keras
import numpy as np
from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from crowdnet_tf.errors import CrowdnetError
from crowdnet_tf.training.folder import Checkpoint, Progress, RunFolder
from crowdnet_tf.training.stage import Stage
from crowdnet_tf.training.stepper import Stepper

logger = logging.getLogger(__name__)

CHECKPOINT_EVERY_S = 30.0
_LOG_EVERY_STEPS = 20
_SLOW_RUN_HOURS = 4
_BAR = "{desc}: {percentage:3.0f}%|{bar}| {elapsed} done, {remaining} left{postfix}"


class Loop:
    """Trains `model` through its stages, from the folder's checkpoint if it has one."""

    def __init__(self, model: keras.Model, folder: RunFolder, strategy: tf.distribute.Strategy) -> None:
        self._model, self._folder, self._strategy = model, folder, strategy
        self._chief = strategy.extended.should_checkpoint
        self._resumed = folder.read_checkpoint()
        self.progress = self._resumed.progress if self._resumed else Progress()
        if self._resumed:
            model.set_weights(self._resumed.weights)
            logger.info("Resuming %s at step %d.", folder.path, self.progress.step)

    def run(self, stages: Sequence[Stage]) -> None:
        with _deferred_stop() as stop, logging_redirect_tqdm([logging.getLogger("crowdnet_tf")]):
            for index in range(self.progress.stage, len(stages)):
                if index > self.progress.stage:
                    self.progress = Progress(index, metrics=self.progress.metrics)
                self._run_stage(stages[index], stop)

    def _run_stage(self, stage: Stage, stop: threading.Event) -> None:
        recipe, progress = stage.recipe, self.progress
        stepper = Stepper(stage.objective(), recipe, stage.batch_of, progress.step, self._strategy)
        if self._resumed:
            stepper.optimizer.set_weights(self._resumed.optimizer)
            self._resumed = None

        def share_done() -> float:
            return recipe.share_done(progress.step, progress.elapsed_s)

        first_step, began_s, saved_s = progress.step, time.monotonic() - progress.elapsed_s, -math.inf
        losses: list[float] = []
        bar = tqdm(
            desc=stage.name, total=1, initial=share_done(), bar_format=_BAR, disable=not self._chief or None
        )
        with bar:
            while share_done() < 1:
                started_s = time.monotonic()
                rate = recipe.rate_at(share_done())
                # Workers share their clocks and signals, so that all take the same steps at the same rates.
                loss, progress.elapsed_s, stopping, mean_step = stepper.step(
                    rate, started_s - began_s, stop.is_set(), progress.step
                )
                if not math.isclose(mean_step, progress.step, rel_tol=1e-5):
                    raise CrowdnetError(
                        "The workers are at different steps. They must share the run's folder."
                    )
                if not math.isfinite(loss):
                    raise self._diverged()
                progress.step += 1
                losses.append(loss)
                if progress.step == first_step + 2 and not recipe.minutes:
                    self._warn_if_slow((recipe.steps - progress.step) * (time.monotonic() - started_s))
                if len(losses) == _LOG_EVERY_STEPS or share_done() == 1:
                    tf.summary.scalar(f"{stage.name}/loss", np.mean(losses), progress.step)
                    tf.summary.scalar(f"{stage.name}/learning_rate", rate, progress.step)
                    losses.clear()
                bar.set_postfix_str(f"step {progress.step}, loss {loss:.3g}", refresh=False)
                bar.update(share_done() - bar.n)
                due = int(share_done() * recipe.validations)
                if self._chief and (
                    due > progress.validations or stopping or started_s > saved_s + CHECKPOINT_EVERY_S
                ):
                    self._checkpoint(stage, stepper, due)
                    saved_s = time.monotonic()
                if stopping:
                    logger.info("Stopped at step %d. The same command resumes.", progress.step)
                    raise KeyboardInterrupt

    def _checkpoint(self, stage: Stage, stepper: Stepper, validations_due: int) -> None:
        weights = self._model.get_weights()
        if not all(np.isfinite(array).all() for array in weights):
            raise self._diverged()
        if validations_due > self.progress.validations:
            self.progress.validations = validations_due
            stage.validate(self.progress)
        slots = [variable.numpy() for variable in stepper.optimizer.variables]
        self._folder.write_checkpoint(Checkpoint(self.progress, weights, slots))

    def _diverged(self) -> CrowdnetError:
        return CrowdnetError(
            f"Training gave NaN or infinity at step {self.progress.step}. The last checkpoint "
            "is unharmed. Train again with a lower learning_rate in a --config file."
        )

    def _warn_if_slow(self, left_s: float) -> None:
        hours = left_s / 3600
        if hours > _SLOW_RUN_HOURS and not tf.config.list_logical_devices("GPU"):
            logger.warning(
                "This run will take about %s on this CPU. The fast backbone is --backbone mobilenetv4, "
                "and --minutes N fits any run into N minutes.",
                f"{hours / 24:.0f} days" if hours > 48 else f"{hours:.0f} hours",
            )


@contextmanager
def _deferred_stop() -> Iterator[threading.Event]:
    """Turns the first Ctrl-C or SIGTERM into an event, so that the loop can stop between two steps."""
    stop = threading.Event()
    in_main = threading.current_thread() is threading.main_thread()

    def on_signal(*_: object) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()

    previous = {
        number: signal.signal(number, on_signal) for number in (signal.SIGINT, signal.SIGTERM) if in_main
    }
    try:
        yield stop
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
