"""SOAP (Vyas et al. 2024): Adam in the eigenbases of the covariances of each kernel's gradient."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import keras
from keras import ops

from crowdnet_tf.layers.resampling import Tensor

_REFRESH_EVERY_STEPS = 40
_EARLY_REFRESH_STEP = 10
_LONGEST_ROTATED_SIDE = 1024
_USUAL_KERNEL_RMS = 0.07
_RATE_FACTORS = (0.5, 8.0)
_RIDGE = 1e-12


@dataclass(frozen=True)
class _Side:
    """The inputs (axis 0) or outputs (axis 1) of a kernel that is seen as a matrix."""

    axis: int
    covariance: keras.Variable
    basis: keras.Variable

    def products(self, matrix: Tensor) -> Tensor:
        return ops.transpose(matrix) @ matrix if self.axis else matrix @ ops.transpose(matrix)

    def into_basis(self, matrix: Tensor) -> Tensor:
        return ops.matmul(matrix, self.basis) if self.axis else ops.matmul(ops.transpose(self.basis), matrix)

    def out_of_basis(self, matrix: Tensor) -> Tensor:
        return ops.matmul(matrix, ops.transpose(self.basis)) if self.axis else ops.matmul(self.basis, matrix)

    def next_basis(self, refresh: Tensor) -> Tensor:
        return ops.cond(
            refresh,
            lambda: ops.eigh(self.covariance + _RIDGE * ops.eye(self.basis.shape[0]))[1],
            lambda: ops.convert_to_tensor(self.basis),
        )


def _matrix_shape(shape: Sequence[int]) -> tuple[int, int]:
    """(inputs, outputs) of a kernel. A depthwise one has an output for each channel."""
    outputs = shape[-2] if len(shape) == 4 and shape[-1] == 1 else shape[-1]
    return math.prod(shape) // outputs, outputs


class Soap(keras.optimizers.Optimizer):
    """Suits networks without normalisation, in which a few directions cap Adam's rate for all the others.

    Unlike in the paper, a kernel's rate follows its size, since folding BatchNorm leaves some kernels
    twenty times as large as others. Biases get plain Adam. `options` are those of any Keras optimiser.
    """

    def __init__(
        self, beta_1: float = 0.9, beta_2: float = 0.99, epsilon: float = 1e-7, **options: Any
    ) -> None:
        super().__init__(**options)
        self.beta_1, self.beta_2, self.epsilon = beta_1, beta_2, epsilon

    def build(self, variables: list[keras.Variable]) -> None:
        if self.built:
            return
        super().build(variables)
        self._momentums, self._velocities = self.add_optimizer_variables(variables, ["momentum", "velocity"])
        self._sides = [self._add_sides(variable.shape) for variable in variables]

    def _add_sides(self, shape: Sequence[int]) -> list[_Side]:
        return [
            _Side(axis, self.add_variable((size, size)), self.add_variable((size, size), "identity"))
            for axis, size in enumerate(_matrix_shape(shape) if len(shape) > 1 else ())
            if 1 < size <= _LONGEST_ROTATED_SIDE
        ]

    def update_step(self, gradient: Tensor, variable: keras.Variable, learning_rate: Tensor) -> None:
        index = self._get_variable_index(variable)
        momentum, velocity, sides = self._momentums[index], self._velocities[index], self._sides[index]
        shape = _matrix_shape(variable.shape) if sides else variable.shape
        self._average(momentum, gradient, self.beta_1)
        rotated = matrix = ops.reshape(gradient, shape)
        direction = ops.reshape(momentum, shape)
        for side in sides:
            self._average(side.covariance, side.products(matrix), self.beta_2)
            rotated, direction = side.into_basis(rotated), side.into_basis(direction)
        self._average(velocity, ops.reshape(ops.square(rotated), variable.shape), self.beta_2)
        direction /= ops.sqrt(ops.reshape(velocity, shape)) + self.epsilon
        for side in sides:
            direction = side.out_of_basis(direction)

        steps = ops.cast(self.iterations + 1, "float32")
        rate = learning_rate * ops.sqrt(1 - self.beta_2**steps) / (1 - self.beta_1**steps)
        if sides:
            rate *= ops.clip(ops.sqrt(ops.mean(ops.square(variable))) / _USUAL_KERNEL_RMS, *_RATE_FACTORS)
        self.assign_sub(variable, rate * ops.reshape(direction, variable.shape))

        refresh = ops.logical_or(
            ops.equal(self.iterations % _REFRESH_EVERY_STEPS, 0),
            ops.equal(self.iterations, _EARLY_REFRESH_STEP),
        )
        for side in sides:
            self.assign(side.basis, side.next_basis(refresh))

    def _average(self, average: keras.Variable, value: Tensor, decay: float) -> None:
        self.assign_add(average, (value - average) * (1 - decay))
