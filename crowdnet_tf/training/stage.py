"""A stretch of training, described without any backend."""

from collections.abc import Callable
from dataclasses import dataclass

import keras

from crowdnet_tf.data.crops import Batch
from crowdnet_tf.training.folder import Progress
from crowdnet_tf.training.recipes import Recipe

BatchOf = Callable[[int, int, int], Batch]  # step, shard, shards


@dataclass(frozen=True)
class Stage:
    """A stretch of training with its own optimiser and schedule.

    Attributes:
        objective: Called as the stage starts, so that it can freeze and unfreeze weights.
        validate: Scores the model and notes the outcome in `Progress.metrics`. Only the chief calls it.
    """

    name: str
    recipe: Recipe
    objective: Callable[[], keras.layers.Layer]
    batch_of: BatchOf
    validate: Callable[[Progress], None]
