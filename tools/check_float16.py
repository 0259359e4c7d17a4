"""Compares each custom layer under mixed_float16 with float32, and checks that its gradients are finite.

It needs Keras alone, on the TensorFlow or the JAX backend:

    KERAS_BACKEND=jax python tools/check_float16.py
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from crowdnet_tf import layers

TOLERANCE = 0.01

_random = np.random.default_rng(0)
_FEATURES, _GEOMETRY = _random.exponential(size=(2, 2, 23, 37, 16)).astype("float32")
_IMAGE = _random.uniform(0, 255, (2, 23, 37, 3)).astype("float32")
_MAP = _random.uniform(0, 400, (2, 12, 19, 1)).astype("float32")

CASES: dict[str, tuple[Callable[..., keras.layers.Layer], list[np.ndarray]]] = {
    "ImageInput": (partial(layers.ImageInput, 1000), [_IMAGE]),
    "PerspectiveImage": (layers.PerspectiveImage, [_MAP, _IMAGE]),
    "UpsampleAdd": (layers.UpsampleAdd, [_FEATURES, _GEOMETRY[:, ::2, ::2]]),
    "ContextPyramid": (partial(layers.ContextPyramid, (1, 3), 16), [_FEATURES]),
    "ContextWeighting": (layers.ContextWeighting, [_FEATURES]),
    "ContextWeighting, geometry": (
        partial(layers.ContextWeighting, (2, 5), 9, False),
        [_FEATURES, _GEOMETRY],
    ),
    "PerspectiveGuidedConv, rows": (partial(layers.PerspectiveGuidedConv, 8), [_FEATURES, _MAP[:, :, :1]]),
    "PerspectiveGuidedConv, map": (partial(layers.PerspectiveGuidedConv, 8, 5, 1, None), [_FEATURES, _MAP]),
    "Density": (partial(layers.Density, "abs", 2), [_FEATURES]),
}


class Comparison(NamedTuple):
    dtype: str
    error: float  # the L2 norm of the difference from float32, relative to that of the float32 output
    gradients_finite: bool


def compare(case: str, policy: str) -> Comparison:
    make, inputs = CASES[case]
    exact, rough = make(dtype="float32"), make(dtype=policy)
    for layer in (exact, rough):
        layer(*(keras.KerasTensor(array.shape) for array in inputs))
    rough.set_weights(exact.get_weights())
    run = _run_on_jax if keras.backend.backend() == "jax" else _run_on_tensorflow
    expected, output, gradients = run(exact, rough, inputs)
    difference = np.asarray(output).astype("float32") - np.asarray(expected)
    return Comparison(
        keras.backend.standardize_dtype(output.dtype),
        float(np.linalg.norm(difference) / np.linalg.norm(expected)),
        all(np.isfinite(gradient).all() for gradient in keras.tree.flatten(gradients)),
    )


def _loss(output: Any) -> Any:
    return ops.mean(ops.square(ops.cast(output, "float32"))) * 1024  # scaled, as in training


def _run_on_jax(exact: keras.layers.Layer, rough: keras.layers.Layer, inputs: list[Any]) -> tuple[Any, ...]:
    import jax

    def loss(weights: list[Any], inputs: list[Any]) -> tuple[Any, Any]:
        # `stateless_call` would leave the inputs in float32.
        with keras.StatelessScope(list(zip(rough.weights, weights, strict=True))):
            output = rough(*inputs)
        return _loss(output), output

    def run(weights: list[Any], inputs: list[Any]) -> tuple[Any, ...]:
        gradients, output = jax.grad(loss, (0, 1), has_aux=True)(weights, inputs)
        with jax.default_matmul_precision("highest"):  # a GPU's default is no finer than float16
            return exact(*inputs), output, gradients

    return jax.jit(run)(exact.get_weights(), inputs)


def _run_on_tensorflow(
    exact: keras.layers.Layer, rough: keras.layers.Layer, inputs: list[Any]
) -> tuple[Any, ...]:
    import tensorflow as tf

    inputs = [tf.constant(array) for array in inputs]
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        output = rough(*inputs)
        loss = _loss(output)
    sources = [weight.value for weight in rough.trainable_weights] + inputs
    return exact(*inputs), output, tape.gradient(loss, sources, unconnected_gradients="zero")


def main() -> int:
    keras.utils.set_random_seed(0)
    print(f"Keras {keras.__version__} on {keras.backend.backend()}, {keras.distribution.list_devices()[0]}")
    print(f"{'layer':30}{'output':10}{'L2 error':10}gradients")
    failed = False
    for case in CASES:
        dtype, error, finite = compare(case, "mixed_float16")
        print(f"{case:30}{dtype:10}{error:<10.1e}{'finite' if finite else 'NOT FINITE'}", flush=True)
        failed |= not (finite and error < TOLERANCE)
    print("FAILED" if failed else f"All are within {TOLERANCE:.0%} of float32.")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
