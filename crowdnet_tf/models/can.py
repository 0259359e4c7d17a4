"""CAN, ECAN, CSRNet and the ablations of Liu, Salzmann and Fua, "Context-Aware Crowd Counting"."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import keras

from crowdnet_tf.data.targets import CELL_PX
from crowdnet_tf.layers import ContextPyramid, ContextWeighting, Density, ImageInput, PerspectiveImage
from crowdnet_tf.layers.resampling import Tensor
from crowdnet_tf.models.backbones import Convs, Features, backbone_named
from crowdnet_tf.models.imagenet import load_imagenet


class Trunk:
    """What every architecture shares: inputs, front end, decoder and head.

    Args:
        backbone: "vgg16", "mobilenetv4" or "resnet101".
        imagenet: "imagenet" to download the front end's weights, a safetensors file, or None for random ones.
        width: Multiplies every channel count. ImageNet weights need 1.
        working_pixels: See `ImageInput`.
        activation: See `Density`.
    """

    def __init__(
        self,
        backbone: str = "vgg16",
        imagenet: str | Path | None = "imagenet",
        width: float = 1.0,
        working_pixels: int | None = None,
        activation: str = "softplus",
    ) -> None:
        self.backbone_name, self.imagenet, self.activation = backbone, imagenet, activation
        self.backbone = backbone_named(backbone)
        self.convs = Convs("backbone", width)
        self.inputs = {"image": keras.Input((None, None, 3), name="image")}
        self.image = ImageInput(working_pixels, name="normalised")(self.inputs["image"])
        self.features = self.backbone.encode(self.image, self.convs)

    def add_perspective_input(self) -> Tensor:
        self.inputs["perspective"] = keras.Input((None, None, 1), name="perspective")
        return self.inputs["perspective"]

    def decode(self, features: Features) -> Tensor:
        return self.backbone.decode(features, replace(self.convs, prefix="decoder"))

    def finish(self, decoded: Tensor, architecture: str) -> keras.Model:
        density = Density(self.activation, CELL_PX // self.backbone.decoded_stride, name="density")(decoded)
        inputs = self.inputs if len(self.inputs) > 1 else self.inputs["image"]
        model = keras.Model(inputs, density, name=f"{architecture}.{self.backbone_name}")
        if self.imagenet is not None:
            load_imagenet(model, self.backbone_name, self.imagenet)
        return model

    def window_cells(self, window_px: int | None) -> int | None:
        return window_px and max(1, window_px // self.backbone.deep_stride)


def build_csrnet(backbone: str = "vgg16", **options: Any) -> keras.Model:
    """CSRNet (Li et al. 2018), which is also the VGG-SIMPLE ablation. `options` are those of `Trunk`."""
    trunk = Trunk(backbone, **options)
    return trunk.finish(trunk.decode(trunk.features), "csrnet")


def build_can(
    backbone: str = "vgg16", *, ablation: str | None = None, window_px: int | None = None, **options: Any
) -> keras.Model:
    """CAN: RGB [batch, height, width, 3] of 0 to 255 in, people per 8x8 cell [batch, rows, columns, 1] out.

    Args:
        backbone, options: Those of `Trunk`.
        ablation: "concat" for VGG-CONCAT or "ncont" for VGG-NCONT.
        window_px: The side of the context's window; see `ContextPyramid`. None spans the whole input.

    Example:
        model = build_can("mobilenetv4")
        counts = model.predict(images).sum(axis=(1, 2, 3))
    """
    if ablation not in (None, "concat", "ncont"):
        raise ValueError(f"ablation must be None, 'concat' or 'ncont', not {ablation!r}")
    trunk = Trunk(backbone, **options)
    shared: dict[str, Any] = {"window_cells": trunk.window_cells(window_px), "name": "context"}
    if ablation == "concat":
        context = ContextPyramid(**shared)
    else:
        context = ContextWeighting(contrast=ablation is None, **shared)
    decoded = trunk.decode(replace(trunk.features, deep=context(trunk.features.deep)))
    return trunk.finish(decoded, f"can-{ablation}" if ablation else "can")


def build_ecan(backbone: str = "vgg16", *, window_px: int | None = None, **options: Any) -> keras.Model:
    """ECAN (Eq. 6 and 7). It takes {"image": as `build_can`, "perspective": [batch, rows, columns, 1]}."""
    trunk = Trunk(backbone, **options)
    gray = PerspectiveImage(name="perspective_image")(trunk.add_perspective_input(), trunk.image)
    geometry = trunk.backbone.encode(gray, replace(trunk.convs, prefix="geometry")).deep
    context = ContextWeighting(window_cells=trunk.window_cells(window_px), name="context")
    deep = context(trunk.features.deep, geometry=geometry)
    return trunk.finish(trunk.decode(replace(trunk.features, deep=deep)), "ecan")
