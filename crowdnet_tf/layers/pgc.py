"""Yan et al., "Perspective-Guided Convolution Networks for Crowd Counting" (ICCV 2019), Eq. 1 to 7."""

from typing import Any

import keras
import numpy as np
from keras import ops

from crowdnet_tf.layers.resampling import Shape, Tensor, stretch

SIGMA_STEP = 0.05
SIGMA_FLOOR = 0.25  # Eq. 4 is undefined at 0; here the kernel is already the identity to 0.2%
SIGMA_LEAK = 0.01
PERSPECTIVE_UNIT_PX_PER_M = 64.0  # keeps alpha and beta near 1, where one learning rate suits all weights


def _squared_radii(size: int) -> np.ndarray:
    offsets = np.arange(size, dtype="float32") - size // 2
    return (offsets[:, None] ** 2 + offsets[None, :] ** 2).ravel()


def gaussian_basis(size: int) -> np.ndarray:
    """[(size + 1) / 2, size, size]: the leading components of unit-sum Gaussians of sigma 1/4 to size/4."""
    sigmas = np.arange(SIGMA_FLOOR, size / 4 + SIGMA_STEP / 2, SIGMA_STEP)
    kernels = np.exp(-_squared_radii(size) / (2 * sigmas[:, None] ** 2))
    components = np.linalg.svd(kernels / kernels.sum(axis=1, keepdims=True), full_matrices=False)[2]
    return components[: (size + 1) // 2].reshape(-1, size, size).astype("float32")


@keras.saving.register_keras_serializable("crowdnet_tf")
class PerspectiveGuidedConv(keras.layers.Layer):
    """Blurs features more where people are larger, then applies a dilated 3x3 convolution.

    The perspective map is [batch, rows, columns, 1] in pixels per metre, at any resolution. Give one
    that is constant along rows as a single column: its coefficients are then computed once a row.

    Args:
        filters: Output channels.
        blur_size: K, the odd side of the Gaussian kernels.
        dilation_rate, activation, kernel_initializer: Those of the convolution.

    Example:
        features = PerspectiveGuidedConv(64)(features, perspective)
    """

    def __init__(
        self,
        filters: int,
        blur_size: int = 7,
        dilation_rate: int = 2,
        activation: str | None = "relu",
        kernel_initializer: Any = "he_normal",
        **kwargs: Any,
    ) -> None:
        super().__init__(**{**kwargs, "autocast": False})  # the map and the blur's parameters stay float32
        if blur_size < 1 or blur_size % 2 == 0:
            raise ValueError(f"blur_size must be odd and positive, not {blur_size}")
        self.blur_size = blur_size
        self.basis = gaussian_basis(blur_size)
        self.conv = keras.layers.Conv2D(
            filters,
            3,
            padding="same",
            dilation_rate=dilation_rate,
            activation=activation,
            kernel_initializer=kernel_initializer,
            dtype=self.dtype_policy,
            name="conv",
        )

    def build(self, features_shape: Shape, perspective_shape: Shape) -> None:
        self.alpha, self.beta, self.a, self.p0 = (
            self.add_weight(
                name=name, shape=(), initializer=keras.initializers.Constant(start), autocast=False
            )
            for name, start in (("alpha", 2.0), ("beta", 1.0), ("a", 1.0), ("p0", 0.0))
        )
        self.conv.build(features_shape)

    def blur_map(self, perspective: Tensor) -> Tensor:
        """Sigma in cells (Eq. 1 and 2), kept within the range that the basis spans."""
        scaled = ops.cast(perspective, "float32") / PERSPECTIVE_UNIT_PX_PER_M
        sigma = self.a * (ops.sigmoid(self.alpha * (scaled - self.beta)) - self.p0)
        clipped = ops.clip(sigma, SIGMA_FLOOR, self.blur_size / 4)
        # Without the leak, a layer whose whole map is out of range would never get a gradient again.
        return clipped + SIGMA_LEAK * ops.softsign(sigma - clipped)

    def smooth(self, features: Tensor, sigma: Tensor) -> Tensor:
        """Spatially variant Gaussian filtering (Eq. 6 and 7); sigma is [batch, height, width or 1, 1]."""
        # Taps at the same distance are equal, so a 7x7 kernel needs 10 exponentials, not 49.
        radii, first, taps = np.unique(_squared_radii(self.blur_size), return_index=True, return_counts=True)
        taps = taps.astype("float32")
        gaussian = ops.exp(ops.divide(-0.5 * radii, ops.square(sigma)))
        gaussian = gaussian / ops.sum(gaussian * taps, axis=-1, keepdims=True)
        projection = (self.basis.reshape(len(self.basis), -1)[:, first] * taps).T
        coefficients = ops.cast(ops.matmul(gaussian, projection), features.dtype)
        terms = []
        for q, component in enumerate(self.basis):
            kernel = ops.cast(
                np.tile(component[:, :, None, None], (1, 1, features.shape[-1], 1)), features.dtype
            )
            terms.append(coefficients[..., q : q + 1] * ops.depthwise_conv(features, kernel, padding="same"))
        return sum(terms[1:], terms[0])

    def call(self, features: Tensor, perspective: Tensor) -> Tensor:
        _, height, width, _ = ops.shape(features)
        given = ops.shape(perspective)[2]
        columns = (width if given > 1 else 1) if isinstance(given, int) else ops.where(given > 1, width, 1)
        sigma = self.blur_map(stretch(ops.cast(perspective, "float32"), height, columns))
        return self.conv(self.smooth(ops.cast(features, self.compute_dtype), sigma))

    def compute_output_shape(self, features_shape: Shape, perspective_shape: Shape) -> Shape:
        return (*features_shape[:-1], self.conv.filters)

    def get_config(self) -> dict[str, Any]:
        conv = self.conv.get_config()
        shared = {key: conv[key] for key in ("filters", "dilation_rate", "activation", "kernel_initializer")}
        return {**super().get_config(), **shared, "blur_size": self.blur_size}
