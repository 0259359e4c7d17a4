"""Front ends, and the decoder that suits each. Layer names follow timm's, to find ImageNet weights by."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from keras import layers

from crowdnet_tf.errors import CrowdnetError
from crowdnet_tf.layers import UpsampleAdd
from crowdnet_tf.layers.resampling import Tensor


@dataclass(frozen=True)
class Convs:
    """Makes the convolutions of one part of a network.

    Attributes:
        prefix: Starts every layer's name.
        width: Multiplies every channel count.
    """

    prefix: str
    width: float = 1.0

    def channels(self, full_width: int) -> int:
        return max(2, round(full_width * self.width))

    def __call__(
        self,
        x: Tensor,
        name: str,
        filters: int | None,
        size: int = 1,
        stride: int = 1,
        dilation: int = 1,
        relu: bool = True,
        centred: bool = False,
    ) -> Tensor:
        """A convolution; depthwise when `filters` is None. A `centred` one starts with its middle tap."""
        name = f"{self.prefix}_{name}"
        if stride > 1:  # "same" would pad even sizes on one side only, unlike the source networks
            x = layers.ZeroPadding2D(size // 2, name=f"{name}_pad")(x)
        options = {
            "strides": stride,
            "dilation_rate": dilation,
            "padding": "valid" if stride > 1 else "same",
            "activation": "relu" if relu else None,
            "name": name,
        }
        if filters is None:
            return layers.DepthwiseConv2D(size, depthwise_initializer="lecun_normal", **options)(x)
        initializer = "he_normal" if relu else "lecun_normal"
        layer = layers.Conv2D(self.channels(filters), size, kernel_initializer=initializer, **options)
        y = layer(x)
        if centred:
            gain = np.zeros((size, size, 1, 1), "float32")
            gain[size // 2, size // 2] = size  # keeps the variance
            layer.kernel.assign(layer.kernel * gain)
        return y


@dataclass(frozen=True)
class Features:
    """A front end's output: `deep` gets the context; `fine`, if any, rejoins it in the decoder."""

    deep: Tensor
    fine: Tensor = None


@dataclass(frozen=True)
class Backbone:
    """A front end with its decoder.

    Attributes:
        hub_id: Where its ImageNet weights are.
        deep_stride, decoded_stride: Pixels per cell of `Features.deep` and of the decoder's output.
        pgc_filters: Channels that each PGC block adds.
    """

    hub_id: str
    encode: Callable[[Tensor, Convs], Features]
    decode: Callable[[Features, Convs], Tensor]
    deep_stride: int
    decoded_stride: int
    pgc_filters: int


def _vgg16(x: Tensor, conv: Convs) -> Features:
    stages = {64: (0, 2), 128: (5, 7), 256: (10, 12, 14), 512: (17, 19, 21)}
    for filters, indices in stages.items():
        if indices[0]:
            x = layers.MaxPooling2D(padding="same", name=f"{conv.prefix}_pool_{indices[0] - 1}")(x)
        for index in indices:
            x = conv(x, f"features_{index}", filters, 3)
    return Features(x)


def _dilated_decoder(features: Features, conv: Convs) -> Tensor:
    """Table 1 of the CAN paper. Six layers of random taps would scatter each head over a hundred pixels."""
    x = features.deep
    for index, filters in enumerate((512, 512, 512, 256, 128, 64)):
        x = conv(x, str(index), filters, 3, dilation=2, centred=True)
    return x


# Universal inverted bottlenecks: first depthwise size, middle depthwise size, expanded and output channels.
_MOBILENETV4_BOTTLENECKS = [(5, 5, 192, 96), *[(0, 3, 192, 96)] * 4, (3, 0, 384, 96)]


def _mobilenetv4(x: Tensor, conv: Convs) -> Features:
    """MobileNetV4-conv-small as far as stride 16."""
    x = conv(x, "conv_stem", 32, 3, stride=2)
    for stage, (strided, pointwise) in enumerate(((32, 32), (96, 64))):
        x = conv(x, f"blocks_{stage}_0_conv", strided, 3, stride=2)
        x = conv(x, f"blocks_{stage}_1_conv", pointwise)
    fine = x
    for index, (first, middle, expanded, filters) in enumerate(_MOBILENETV4_BOTTLENECKS):
        name = f"blocks_2_{index}"
        y = conv(x, f"{name}_dw_start_conv", None, first, relu=False) if first else x
        y = conv(y, f"{name}_pw_exp_conv", expanded)
        if middle:
            y = conv(y, f"{name}_dw_mid_conv", None, middle, stride=1 if index else 2)
        y = conv(y, f"{name}_pw_proj_conv", filters, relu=False)
        x = layers.Add(name=f"{conv.prefix}_{name}_sum")([x, y]) if index else y
    return Features(x, fine)


def _thin_decoder(features: Features, conv: Convs) -> Tensor:
    x = conv(features.deep, "mix", 96)
    x = conv(x, "coarse", 64, 3)
    x = UpsampleAdd(name=f"{conv.prefix}_top_down")(conv(features.fine, "lateral", 64), x)
    return conv(conv(x, "fine_0", 32, 3), "fine_1", 32, 3)


def _resnet(x: Tensor, conv: Convs) -> Features:
    """The first ten convolutions, which ResNet-50 and ResNet-101 have in common."""
    x = conv(x, "conv1", 64, 7, stride=2)
    x = layers.ZeroPadding2D(1, name=f"{conv.prefix}_pool_pad")(x)
    x = layers.MaxPooling2D(3, 2, name=f"{conv.prefix}_pool")(x)
    for index in range(3):
        name = f"layer1_{index}"
        y = conv(conv(x, f"{name}_conv1", 64), f"{name}_conv2", 64, 3)
        y = conv(y, f"{name}_conv3", 256, relu=False)
        shortcut = x if index else conv(x, f"{name}_downsample_0", 256, relu=False)
        x = layers.Add(name=f"{conv.prefix}_{name}_sum")([shortcut, y])
        x = layers.ReLU(name=f"{conv.prefix}_{name}_relu")(x)
    return Features(x)


def _reducing_decoder(features: Features, conv: Convs) -> Tensor:
    """With `Density`, the three reducing convolutions of the PGCNet paper's section 5.3.3."""
    return conv(conv(features.deep, "0", 128, 3), "1", 64, 3)


BACKBONES = {
    "vgg16": Backbone("timm/vgg16.tv_in1k", _vgg16, _dilated_decoder, 8, 8, 64),
    "mobilenetv4": Backbone(
        "timm/mobilenetv4_conv_small.e2400_r224_in1k", _mobilenetv4, _thin_decoder, 16, 8, 8
    ),
    "resnet101": Backbone("timm/resnet101.a1_in1k", _resnet, _reducing_decoder, 4, 4, 64),
}


def backbone_named(name: str) -> Backbone:
    if name not in BACKBONES:
        raise CrowdnetError(f"backbone must be one of {', '.join(BACKBONES)}, not {name!r}")
    return BACKBONES[name]
