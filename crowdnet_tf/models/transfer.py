"""Starts one network from another, layer by layer name."""

import keras
import numpy as np


def transfer_weights(source: keras.Model, target: keras.Model) -> None:
    """Copy what the two share, so that `target` computes as much as it can of what `source` does.

    A kernel with more inputs in `target` starts at zero on those. ECAN's geometry front end starts from
    the image's, with the RGB kernels averaged.
    """
    weights_of = {layer.name: layer.get_weights() for layer in source.layers if layer.weights}
    for layer in target.layers:
        name = layer.name if layer.name in weights_of else layer.name.replace("geometry_", "backbone_")
        if name not in weights_of:
            continue
        for variable, value in zip(layer.weights, weights_of[name], strict=False):
            if name != layer.name and value.ndim == 4 and variable.shape[2] == 1:
                value = value.mean(axis=2, keepdims=True)
            variable.assign(_with_inputs_of(variable.shape, value))


def _with_inputs_of(shape: tuple[int, ...], value: np.ndarray) -> np.ndarray:
    if value.ndim != 4:
        return value
    extra = max(0, shape[2] - value.shape[2])
    return np.pad(value[:, :, : shape[2]], [(0, 0), (0, 0), (0, extra), (0, 0)])
