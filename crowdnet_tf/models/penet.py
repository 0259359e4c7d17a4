"""The perspective estimator of the PGCNet paper (section 3.2 and Table 11)."""

from typing import Any, Literal

import keras
from keras import layers, ops

from crowdnet_tf.data.targets import CELL_PX
from crowdnet_tf.layers.resampling import Shape, Tensor

Phase = Literal["map_to_map", "image_to_map", "frozen", "joint"]
FULL_SCALE_PX_PER_M = 128.0  # the perspective value that PENet represents as 1
_TRAINED_IN: dict[Phase, tuple[str, ...]] = {
    "map_to_map": ("map_encoder", "decoder"),
    "image_to_map": ("image_encoder",),
    "frozen": (),
    "joint": ("image_encoder",),
}


@keras.saving.register_keras_serializable("crowdnet_tf")
class PENet(keras.Model):
    """Estimates a perspective map from a normalised image: [batch, rows, 1, 1] in pixels per metre.

    Two encoders, one for maps and one for images, share a decoder. `set_phase` chooses what trains.

    Args:
        width: Multiplies the channel counts of Table 11.

    Example:
        penet = PENet()
        penet.set_phase("map_to_map")  # then "image_to_map", then "frozen" (Ours A) or "joint" (Ours B)
    """

    def __init__(self, width: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.width = width
        channels = [max(2, round(full * width)) for full in (64, 128, 256, 512)]
        self.map_encoder = _encoder(channels, 1, "map_encoder")
        self.image_encoder = _encoder(channels, 3, "image_encoder")
        up = {"kernel_size": 3, "strides": 2, "padding": "same"}
        self.decoder = keras.Sequential(
            [
                keras.Input((None, None, channels[-1])),
                *(layers.Conv2DTranspose(filters, activation="relu", **up) for filters in channels[-2::-1]),
                # The paper ends in a ReLU, which can die for good.
                layers.Conv2DTranspose(1, activation="softplus", dtype="float32", **up),
            ],
            name="decoder",
        )
        self.built = True

    def set_phase(self, phase: Phase) -> None:
        """Unfreeze the parts that `phase` trains, and freeze the others."""
        for part in self.layers:
            part.trainable = part.name in _TRAINED_IN[phase]

    def reconstruct(self, perspective: Tensor) -> Tensor:
        """The first phase: a map [batch, rows, columns, 1] through the auto-encoder."""
        return self._decode(self.map_encoder, perspective / FULL_SCALE_PX_PER_M)

    def estimate(self, image: Tensor) -> Tensor:
        """The map at one value a cell, before its rows are averaged."""
        return self._decode(self.image_encoder, ops.average_pool(image, CELL_PX, CELL_PX, padding="same"))

    def call(self, image: Tensor) -> Tensor:
        return ops.mean(self.estimate(image), axis=2, keepdims=True)

    def _decode(self, encoder: keras.Sequential, cells: Tensor) -> Tensor:
        _, rows, columns, _ = ops.shape(cells)
        return FULL_SCALE_PX_PER_M * self.decoder(encoder(cells))[:, :rows, :columns]

    def compute_output_shape(self, image_shape: Shape) -> Shape:
        return (image_shape[0], None, 1, 1)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "width": self.width}


def _encoder(channels: list[int], inputs: int, name: str) -> keras.Sequential:
    steps = [keras.Input((None, None, inputs))]
    for filters in channels:
        steps += [
            layers.ZeroPadding2D(1),
            layers.Conv2D(filters, 3, strides=2, kernel_initializer="he_normal"),
            layers.LeakyReLU(0.2),
        ]
    return keras.Sequential(steps, name=name)
