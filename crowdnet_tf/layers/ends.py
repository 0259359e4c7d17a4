"""The layers at both ends of a counting network."""

from typing import Any

import keras
import numpy as np
from keras import ops

from crowdnet_tf.layers.resampling import Shape, Tensor, stretch

IMAGENET_MEAN_RGB = 255 * np.array([0.485, 0.456, 0.406], "float32")
IMAGENET_STD_RGB = 255 * np.array([0.229, 0.224, 0.225], "float32")


@keras.saving.register_keras_serializable("crowdnet_tf")
class ImageInput(keras.layers.Layer):
    """Normalises RGB values of 0 to 255, and records the image size that the model works best at.

    Args:
        working_pixels: Counting starts by resizing an image towards this many pixels. None keeps its size.
    """

    def __init__(self, working_pixels: int | None = None, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "autocast": False})  # a CPU's arithmetic is slower in bfloat16
        self.working_pixels = working_pixels

    def call(self, image: Tensor) -> Tensor:
        # Broadcasting over whole rows is several times faster than over three channels.
        batch, height, width, _ = ops.shape(image)
        rows = ops.reshape(ops.cast(image, "float32"), (batch, height, width * 3))
        mean, gain = (ops.tile(rgb, [width]) for rgb in (IMAGENET_MEAN_RGB, 1 / IMAGENET_STD_RGB))
        return ops.reshape(ops.cast((rows - mean) * gain, self.compute_dtype), (batch, height, width, 3))

    def compute_output_shape(self, image_shape: Shape) -> Shape:
        return image_shape

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "working_pixels": self.working_pixels}


@keras.saving.register_keras_serializable("crowdnet_tf")
class PerspectiveImage(keras.layers.Layer):
    """A perspective map as a gray image of another image's size: one pixel per metre is one gray level."""

    def call(self, perspective: Tensor, image: Tensor) -> Tensor:
        gray = (perspective - float(IMAGENET_MEAN_RGB.mean())) / float(IMAGENET_STD_RGB.mean())
        return stretch(gray, *ops.shape(image)[1:3])

    def compute_output_shape(self, perspective_shape: Shape, image_shape: Shape) -> Shape:
        return (*image_shape[:-1], 1)


@keras.saving.register_keras_serializable("crowdnet_tf")
class Density(keras.layers.Layer):
    """The last 1x1 convolution: people per cell, never negative, and float32 under every policy.

    Args:
        activation: "softplus" suits a Poisson loss. "abs" has the gradients of the papers' linear output.
        merge: Sum blocks of this many cells a side, for features that are finer than the output.
    """

    def __init__(self, activation: str = "softplus", merge: int = 1, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        if activation not in ("softplus", "abs"):
            raise ValueError(f"activation must be 'softplus' or 'abs', not {activation!r}")
        self.activation = activation
        self.merge = merge

    def build(self, features_shape: Shape) -> None:
        self.kernel = self.add_weight(
            name="kernel",
            shape=(1, 1, features_shape[-1], 1),
            initializer=keras.initializers.RandomNormal(0, 0.01),
        )
        start = -4.0 if self.activation == "softplus" else 0.0  # softplus(-4) is a typical crowd's density
        self.bias = self.add_weight(name="bias", shape=(1,), initializer=keras.initializers.Constant(start))

    def call(self, features: Tensor) -> Tensor:
        logits = ops.conv(features, self.kernel) + self.bias
        density = ops.softplus(logits) if self.activation == "softplus" else ops.abs(logits)
        return density if self.merge == 1 else block_sums(density, self.merge)

    def compute_output_shape(self, features_shape: Any) -> Shape:
        batch, *sides, _ = features_shape
        return (batch, *(side and -(-side // self.merge) for side in sides), 1)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "activation": self.activation, "merge": self.merge}


def block_sums(maps_bhwc: Tensor, side: int) -> Tensor:
    """Sums over side x side blocks; the last row and column of blocks may be partial."""
    batch, height, width, channels = ops.shape(maps_bhwc)
    rows, columns = (height + side - 1) // side, (width + side - 1) // side
    padded = ops.pad(maps_bhwc, [[0, 0], [0, rows * side - height], [0, columns * side - width], [0, 0]])
    return ops.sum(ops.reshape(padded, (batch, rows, side, columns, side, channels)), axis=(2, 4))
