"""Losses for one crop at a time: maps [batch, rows, columns, 1] in float32 in, [batch] out."""

from collections.abc import Mapping

from keras import ops

from crowdnet_tf.layers.ends import block_sums
from crowdnet_tf.layers.resampling import Tensor

_SMALLEST_RATE = 1e-7
_FEW_PEOPLE = 25


def _total(maps: Tensor) -> Tensor:
    return ops.sum(maps, axis=(1, 2, 3))


def l2_loss(target: Tensor, predicted: Tensor) -> Tensor:
    """Eq. 8 of the CAN paper."""
    return _total(ops.square(predicted - target)) / 2


def poisson_loss(target: Tensor, predicted: Tensor) -> Tensor:
    """Poisson negative log-likelihood, less its minimum, so that a perfect map scores 0."""
    log_ratio = ops.log(target + _SMALLEST_RATE) - ops.log(predicted + _SMALLEST_RATE)
    return _total(predicted - target + target * log_ratio)


def block_loss(target: Tensor, predicted: Tensor, weight_of_side: Mapping[int, float]) -> Tensor:
    """The absolute counting error in square blocks of cells, weighted and summed over block sizes."""
    error = predicted - target
    return sum(weight * _total(ops.abs(block_sums(error, side))) for side, weight in weight_of_side.items())


def damping(target: Tensor, power: float) -> Tensor:
    """A weight for each crop. Losses grow with the crowd, so the densest crops would drown out the others."""
    return ops.power(1 + _total(target) / _FEW_PEOPLE, -power)
