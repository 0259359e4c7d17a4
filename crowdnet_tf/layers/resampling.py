"""Pooling and interpolation for sizes that are known only at run time.

Both are small matrices applied along rows and then columns, which works in every precision.
"""

from typing import Any

import keras
from keras import ops

Tensor = Any
Size = Any  # an int, or a scalar tensor
Shape = tuple[int | None, ...]


def pooling_matrix(bins: Size, size: Size) -> Tensor:
    """[bins, size]: bin i averages cells floor(i size / bins) to ceil((i + 1) size / bins)."""
    index = ops.arange(bins, dtype="int32")[:, None]
    cell = ops.arange(size, dtype="int32")[None, :]
    member = ops.cast(
        ops.logical_and((cell + 1) * bins > index * size, cell * bins < (index + 1) * size), "float32"
    )
    return member / ops.sum(member, axis=1, keepdims=True)


def bilinear_matrix(new_size: Size, size: Size) -> Tensor:
    """[new_size, size]: linear interpolation between cell centres, constant beyond the outer ones."""
    length = ops.cast(size, "float32")
    centres = (_indices(new_size) + 0.5) * (length / ops.cast(new_size, "float32")) - 0.5
    position = ops.clip(centres, 0.0, length - 1.0)
    return ops.relu(1.0 - ops.abs(position[:, None] - _indices(size)[None, :]))


def _indices(size: Size) -> Tensor:
    return ops.cast(ops.arange(size, dtype="int32"), "float32")


def resample(maps_bhwc: Tensor, rows: Tensor, columns: Tensor, *, shrinks: bool = False) -> Tensor:
    """Apply a matrix to each spatial axis, so that the larger tensor meets the one long product."""
    rows, columns = ops.cast(rows, maps_bhwc.dtype), ops.cast(columns, maps_bhwc.dtype)
    if not shrinks:
        maps_bhwc = ops.matmul(columns, maps_bhwc)
    batch, height, width, channels = ops.shape(maps_bhwc)
    mixed = ops.matmul(rows, ops.reshape(maps_bhwc, (batch, height, width * channels)))
    maps_bhwc = ops.reshape(mixed, (batch, ops.shape(rows)[0], width, channels))
    return ops.matmul(columns, maps_bhwc) if shrinks else maps_bhwc


def stretch(maps_bhwc: Tensor, height: Size, width: Size) -> Tensor:
    """Bilinear resizing."""
    _, old_height, old_width, _ = ops.shape(maps_bhwc)
    return resample(maps_bhwc, bilinear_matrix(height, old_height), bilinear_matrix(width, old_width))


@keras.saving.register_keras_serializable("crowdnet_tf")
class UpsampleAdd(keras.layers.Layer):
    """Adds a coarse map, with each cell doubled, to the fine one that it was strided from."""

    def call(self, fine: Tensor, coarse: Tensor) -> Tensor:
        batch, height, width, channels = ops.shape(coarse)
        wide = ops.reshape(ops.concatenate([coarse, coarse], axis=-1), (batch, height, 2 * width * channels))
        doubled = ops.reshape(
            ops.concatenate([wide, wide], axis=-1), (batch, 2 * height, 2 * width, channels)
        )
        return fine + doubled[:, : ops.shape(fine)[1], : ops.shape(fine)[2]]

    def compute_output_shape(self, fine_shape: Shape, coarse_shape: Shape) -> Shape:
        return fine_shape
