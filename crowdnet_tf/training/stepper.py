"""Optimiser steps under any tf.distribute strategy. `Model.fit` does not work across workers."""

import os
from functools import cache

from crowdnet_tf.runtime import tf  # isort: skip

import keras

from crowdnet_tf.data.crops import Batch
from crowdnet_tf.data.pipeline import batch_dataset
from crowdnet_tf.errors import CrowdnetError
from crowdnet_tf.layers import PerspectiveGuidedConv
from crowdnet_tf.models.files import set_precision
from crowdnet_tf.training.objectives import make_optimizer
from crowdnet_tf.training.recipes import Recipe
from crowdnet_tf.training.stage import BatchOf


@cache
def default_strategy() -> tf.distribute.Strategy:
    """The cluster in TF_CONFIG, else all local GPUs. Call it before any other TensorFlow work."""
    if os.environ.get("TF_CONFIG"):
        try:
            return tf.distribute.MultiWorkerMirroredStrategy()
        except (ValueError, KeyError, AttributeError) as error:
            raise CrowdnetError(f"TF_CONFIG does not describe a cluster and a task in it: {error}") from error
    if len(tf.config.list_logical_devices("GPU")) > 1:
        return tf.distribute.MirroredStrategy()
    return tf.distribute.get_strategy()


def set_training_precision(model: keras.Model, precision: str) -> keras.Model:
    """On a CPU, the gradients of depthwise convolutions are several times slower in bfloat16."""
    set_precision(model, precision)
    if precision == "mixed_bfloat16" and not tf.config.list_physical_devices("GPU"):
        for layer in model.layers:
            if isinstance(layer, keras.layers.DepthwiseConv2D | PerspectiveGuidedConv):
                layer.dtype_policy = "float32"
    return model


class Stepper:
    """Minimises an objective over the batches from `first_step` on, each split between the replicas."""

    def __init__(
        self,
        objective: keras.layers.Layer,
        recipe: Recipe,
        batch_of: BatchOf,
        first_step: int,
        strategy: tf.distribute.Strategy,
    ) -> None:
        self._objective, self._strategy, self._batch_size = objective, strategy, recipe.batch_size
        self._replicas = replicas = strategy.num_replicas_in_sync
        with strategy.scope():
            self._inner = make_optimizer(recipe, replicas)
            scaled = recipe.precision == "mixed_float16"
            self.optimizer = keras.optimizers.LossScaleOptimizer(self._inner) if scaled else self._inner
            self.optimizer.build(objective.trainable_variables)

        self._bad_input: CrowdnetError | None = None

        def shard(step: int, number: int) -> Batch:
            try:
                return batch_of(step, number, replicas)
            except CrowdnetError as error:
                self._bad_input = error  # tf.data passes on only its text, inside a traceback
                raise

        def worker_batches(context: tf.distribute.InputContext) -> tf.data.Dataset:
            local = replicas // context.num_input_pipelines
            first_shard = context.input_pipeline_id * local
            return batch_dataset(lambda n: shard(n // local, first_shard + n % local), first_step * local)

        self._batches = iter(strategy.distribute_datasets_from_function(worker_batches))
        self._graph = tf.function(self._step, autograph=False)

    def step(self, rate: float, *shared: float) -> list[float]:
        """Take a step. Returns its loss, then the mean over workers of each of `shared`."""
        try:
            report = self._graph(self._batches, tf.constant(rate), tf.constant(shared, tf.float32))
        except tf.errors.ResourceExhaustedError as error:
            raise CrowdnetError("Out of memory. Lower batch_size or crop_px in a --config file.") from error
        except tf.errors.OpError as error:
            if self._bad_input:
                raise self._bad_input from error
            if "/job:worker" in error.message:
                raise CrowdnetError("A worker was lost. Start all of them again to resume.") from error
            raise
        return report.numpy().tolist()

    def _step(self, batches: tf.data.Iterator, rate: tf.Tensor, shared: tf.Tensor) -> tf.Tensor:
        self._inner.learning_rate.assign(rate)
        reports = self._strategy.run(self._replica_step, (next(batches), shared))
        return self._strategy.reduce("SUM", reports, axis=None)

    def _replica_step(self, batch: dict[str, tf.Tensor], shared: tf.Tensor) -> tf.Tensor:
        weights = self._objective.trainable_variables
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(self._objective(batch, training=True)) / self._batch_size
            scaled_loss = self.optimizer.scale_loss(loss)
        gradients = tape.gradient(scaled_loss, weights)
        if self._replicas > 1:
            # Keras clips before it sums over replicas, so each must already hold its share of the whole.
            gradients = tf.distribute.get_replica_context().all_reduce("MEAN", gradients)
        self.optimizer.apply(gradients, weights)
        return tf.concat([[loss], shared / self._replicas], 0)
