"""Batches as a tf.data pipeline."""

from collections.abc import Callable

import cv2

from crowdnet_tf.data.crops import Batch
from crowdnet_tf.runtime import tf

_AHEAD = 4


def batch_dataset(batch_of_step: Callable[[int], Batch], first_step: int = 0) -> tf.data.Dataset:
    """The endless batches from `first_step` on, in order, made in parallel while the model trains."""
    cv2.setNumThreads(1)  # between small crops, OpenCV's idle threads take time from the model
    example = batch_of_step(first_step)

    def arrays(step: int) -> list:
        return list(batch_of_step(int(step)).values())

    def tensors(step: tf.Tensor) -> dict[str, tf.Tensor]:
        values = tf.numpy_function(
            arrays, [step], [array.dtype for array in example.values()], stateful=False
        )
        return {
            key: tf.ensure_shape(value, (len(array), None, None, array.shape[-1]))
            for (key, array), value in zip(example.items(), values, strict=True)
        }

    steps = tf.data.Dataset.counter(first_step)
    return steps.map(tensors, num_parallel_calls=tf.data.AUTOTUNE, deterministic=True).prefetch(_AHEAD)
