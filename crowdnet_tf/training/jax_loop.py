"""The same objectives and batches on Keras's JAX backend, for GPU machines that have no TensorFlow."""

import mmap
import multiprocessing
import os
from collections import deque
from collections.abc import Iterator
from typing import Any

import cv2
import jax
import keras
import numpy as np

from crowdnet_tf.data.crops import Batch, Crops
from crowdnet_tf.training.objectives import make_optimizer
from crowdnet_tf.training.recipes import Recipe


def to_accelerator(arrays: Any) -> Any:
    """A copy on the GPU, if there is one. Whatever computes on it then runs there."""
    return jax.block_until_ready(jax.device_put(arrays, jax.devices()[0], may_alias=False))


class JaxStepper:
    """Takes optimiser steps on the device; `write_back` puts the result into the model."""

    def __init__(self, objective: keras.layers.Layer, recipe: Recipe) -> None:
        self.objective = objective
        self.optimizer = make_optimizer(recipe)
        self.optimizer.build(objective.trainable_variables)
        self._groups = (
            objective.trainable_variables,
            objective.non_trainable_variables,
            self.optimizer.variables,
        )
        self._state = to_accelerator([[variable.numpy() for variable in group] for group in self._groups])
        self._compiled = jax.jit(self._step, donate_argnums=0)

    def _step(self, state: list[Any], batch: Batch, rate: float) -> tuple[list[Any], Any]:
        trainable, frozen, slots = state

        def mean_loss(weights: list[Any]) -> tuple[Any, list[Any]]:
            losses, updated = self.objective.stateless_call(weights, frozen, batch, training=True)
            return losses.mean(), updated

        (loss, frozen), gradients = jax.value_and_grad(mean_loss, has_aux=True)(trainable)
        names = [variable.name for variable in self.optimizer.variables]
        slots = [rate if name == "learning_rate" else slot for name, slot in zip(names, slots, strict=True)]
        trainable, slots = self.optimizer.stateless_apply(slots, gradients, trainable)
        return [list(trainable), list(frozen), list(slots)], loss

    def step(self, batch: Batch, rate: float) -> Any:
        self._state, loss = self._compiled(self._state, batch, np.float32(rate))
        return loss

    def write_back(self) -> None:
        for group, values in zip(self._groups[:2], self._state, strict=False):
            for variable, value in zip(group, values, strict=True):
                variable.assign(np.array(value))


_shared: dict[str, Any] = {}


def _fill_slot(step: int, slot: int) -> int:
    for key, array in _shared["crops"].batch(step).items():
        _shared["slots"][slot][key][:] = array
    return slot


class ForkedBatches:
    """Makes batches of a fixed size on every core, in shared memory. Create it before JAX starts threads."""

    def __init__(self, crops: Crops) -> None:
        cv2.setNumThreads(0)
        for index in range(len(crops.samples)):
            crops.pixels(index)
        workers = max(1, len(os.sched_getaffinity(0)) - 1)
        example = crops.batch(0)
        self._slots = [
            {
                key: np.ndarray(like.shape, like.dtype, mmap.mmap(-1, like.nbytes))
                for key, like in example.items()
            }
            for _ in range(3 * workers)
        ]
        _shared.update(crops=crops, slots=self._slots)
        self._pool = multiprocessing.get_context("fork").Pool(workers)

    def __iter__(self) -> Iterator[Batch]:
        step = len(self._slots)
        pending = deque(self._pool.apply_async(_fill_slot, (slot, slot)) for slot in range(step))
        while True:
            slot = pending.popleft().get()
            yield to_accelerator(self._slots[slot])
            pending.append(self._pool.apply_async(_fill_slot, (step, slot)))
            step += 1
