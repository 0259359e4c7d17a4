"""Scale-aware context of Liu, Salzmann and Fua, "Context-Aware Crowd Counting" (CVPR 2019)."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from crowdnet_tf.layers.resampling import Shape, Size, Tensor, pooling_matrix, resample, stretch


@keras.saving.register_keras_serializable("crowdnet_tf")
class ContextPyramid(keras.layers.Layer):
    """Concatenates features with their scale-aware versions (Eq. 2): the VGG-CONCAT ablation.

    Args:
        bins: Blocks along each side, for each scale.
        window_cells: The side that `bins` refers to. A larger input gets more blocks of the same size, so
            a model trained on crops sees the same context in a whole image. None divides the whole input,
            as the paper does.
    """

    def __init__(
        self, bins: Sequence[int] = (1, 2, 3, 6), window_cells: int | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.bins = tuple(bins)
        self.window_cells = window_cells

    def build(self, features_shape: Shape) -> None:
        channels = features_shape[-1]
        self.scale_nets = self._pointwise_nets("scale", channels, channels)

    def _pointwise_nets(self, role: str, inputs: Any, outputs: Any) -> list[keras.layers.Layer]:
        nets = [
            keras.layers.Conv2D(outputs, 1, name=f"{role}_{k}", dtype=self.dtype_policy) for k in self.bins
        ]
        for net in nets:
            net.build((None, None, None, inputs))
        return nets

    def _blocks(self, bins: int, size: Size) -> Size:
        return bins if self.window_cells is None else (bins * size - 1) // self.window_cells + 1

    def scale_features(self, features: Tensor) -> list[Tensor]:
        """s_j of Eq. 2, one for each scale."""
        _, height, width, _ = ops.shape(features)
        scales = []
        for bins, net in zip(self.bins, self.scale_nets, strict=True):
            rows, columns = (pooling_matrix(self._blocks(bins, size), size) for size in (height, width))
            scales.append(stretch(net(resample(features, rows, columns, shrinks=True)), height, width))
        return scales

    def call(self, features: Tensor) -> Tensor:
        return ops.concatenate([features, *self.scale_features(features)], axis=-1)

    def compute_output_shape(self, features_shape: Any) -> Shape:
        return (*features_shape[:-1], features_shape[-1] * (1 + len(self.bins)))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "bins": self.bins, "window_cells": self.window_cells}


@keras.saving.register_keras_serializable("crowdnet_tf")
class ContextWeighting(ContextPyramid):
    """Concatenates features with a learned, per-position mix of their scales (Eq. 2 to 5, and 7).

    Args:
        bins, window_cells: As in `ContextPyramid`.
        contrast: Learn the weights from contrast features (Eq. 3). False is the VGG-NCONT ablation.

    Example:
        both = ContextWeighting()(features)  # [batch, height, width, 2 * channels]
        both = ContextWeighting()(features, geometry=geometry_features)  # ECAN
    """

    def __init__(
        self,
        bins: Sequence[int] = (1, 2, 3, 6),
        window_cells: int | None = None,
        contrast: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(bins, window_cells, **kwargs)
        self.contrast = contrast

    def build(self, features_shape: Any, geometry_shape: Any = None) -> None:
        super().build(features_shape)
        inputs = features_shape[-1] + (geometry_shape[-1] if geometry_shape else 0)
        self.weight_nets = self._pointwise_nets("weight", inputs, features_shape[-1])

    def scale_weights(self, features: Tensor, scales: list[Tensor], geometry: Tensor = None) -> list[Tensor]:
        """omega_j of Eq. 4, or of Eq. 7 with geometry features, one for each scale."""
        cues = [scale - features for scale in scales] if self.contrast else scales
        if geometry is not None:
            cues = [ops.concatenate([cue, geometry], axis=-1) for cue in cues]
        return [_gate(net, cue) for net, cue in zip(self.weight_nets, cues, strict=True)]

    def call(self, features: Tensor, geometry: Tensor = None) -> Tensor:
        scales = self.scale_features(features)
        weights = self.scale_weights(features, scales, geometry)
        weighted = [weight * scale for weight, scale in zip(weights, scales, strict=True)]
        # Sigmoids do underflow; the floor keeps the quotient's gradient finite in half precision.
        floor = 4e-3 if self.compute_dtype == "float16" else 1e-12
        mixed = sum(weighted[1:], weighted[0]) / ops.maximum(sum(weights[1:], weights[0]), floor)
        return ops.concatenate([features, mixed], axis=-1)

    def compute_output_shape(self, features_shape: Any, geometry_shape: Any = None) -> Shape:
        return (*features_shape[:-1], 2 * features_shape[-1])

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "contrast": self.contrast}


def _gate(net: keras.layers.Conv2D, cue: Tensor) -> Tensor:
    """sigmoid(net(cue)) as a matrix product, since oneDNN fuses a sigmoid only into those."""
    kernel, bias = (ops.cast(weight, cue.dtype) for weight in (net.kernel, net.bias))
    logits = ops.matmul(ops.reshape(cue, (-1, cue.shape[-1])), kernel[0, 0]) + bias
    return ops.reshape(ops.sigmoid(logits), (*ops.shape(cue)[:-1], net.filters))
