"""The PyTorch baselines. Each maps RGB [batch, 3, height, width] of 0 to 255 to people per cell."""

import json
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

_MEAN_RGB = 255 * torch.tensor([0.485, 0.456, 0.406])[:, None, None]
_GAIN_RGB = 1 / (255 * torch.tensor([0.229, 0.224, 0.225])[:, None, None])


def _normalised(image: Tensor) -> Tensor:
    return (image - _MEAN_RGB.to(image.dtype)).mul_(_GAIN_RGB.to(image.dtype))


def _context(
    features: Tensor, blocks_hw: list[Any], scale_nets: Any, weight_nets: Any, floor: float = 1e-12
) -> Tensor:
    """Eq. 2 to 5 of the CAN paper."""
    weighted, weights = [], []
    for blocks, scale_net, weight_net in zip(blocks_hw, scale_nets, weight_nets, strict=True):
        pooled = scale_net(functional.adaptive_avg_pool2d(features, blocks))
        scale = functional.interpolate(pooled, features.shape[2:], mode="bilinear")
        weights.append(weight_net(scale - features).sigmoid())
        weighted.append(weights[-1] * scale)
    return torch.cat([features, sum(weighted[1:], weighted[0]) / (sum(weights[1:], weights[0]) + floor)], 1)


class PublishedCan(nn.Module):
    """CAN in the form that its authors released: one weight net, a bottleneck, and BatchNorm in the decoder.

    That is 18.1M parameters, and less arithmetic than the 20.7M of the paper's form, which is ours.
    """

    def __init__(self) -> None:
        super().__init__()
        self.front, self.decoder = nn.Sequential(), nn.Sequential()
        for index, sides in enumerate(pairwise((3, 64, 64, 128, 128, 256, 256, 256, 512, 512, 512))):
            if index in (2, 4, 7):
                self.front.append(nn.MaxPool2d(2))
            self.front.extend([nn.Conv2d(*sides, 3, padding=1), nn.ReLU(inplace=True)])
        self.scale_nets = nn.ModuleList(nn.Conv2d(512, 512, 1, bias=False) for _ in range(4))
        self.weight_net, self.bottleneck = nn.Conv2d(512, 512, 1), nn.Conv2d(1024, 512, 1)
        for sides in pairwise((512, 512, 512, 512, 256, 128, 64)):
            conv = nn.Conv2d(*sides, 3, padding=2, dilation=2)
            self.decoder.extend([conv, nn.BatchNorm2d(sides[1]), nn.ReLU(inplace=True)])
        self.head = nn.Conv2d(64, 1, 1)

    def forward(self, image: Tensor) -> Tensor:
        both = _context(self.front(_normalised(image)), [1, 2, 3, 6], self.scale_nets, [self.weight_net] * 4)
        return self.head(self.decoder(self.bottleneck(both).relu()))

    def fold_norms(self) -> None:
        for index in range(0, len(self.decoder), 3):
            self.decoder[index] = nn.utils.fuse_conv_bn_eval(self.decoder[index], self.decoder[index + 1])
            self.decoder[index + 1] = nn.Identity()


class KerasTwin(nn.Module):
    """A CAN or CSRNet of ours with its weights, from the file that `side_by_side.write_graph` wrote."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.convs = nn.ModuleList()
        self._steps: list[tuple[str, Callable[..., Tensor], list[str]]] = []
        arrays = np.load(path)
        padded: dict[str, str] = {}
        for layer in json.loads(str(arrays["layers"])):
            name, inputs = layer["name"], layer["inputs"]
            if layer["kind"] == "ZeroPadding2D":  # PyTorch pads inside the convolution that follows
                padded[name] = inputs[0]
                continue
            weights = [torch.from_numpy(arrays[f"{name}/{index}"]) for index in range(layer["weights"])]
            operation = self._operation(layer["kind"], layer["config"], weights)
            self._steps.append((name, operation, [padded.get(source, source) for source in inputs]))
        self._last_use = {source: name for name, _, inputs in self._steps for source in inputs}

    def forward(self, image: Tensor) -> Tensor:
        tensors = {"image": image}
        for name, operation, inputs in self._steps:
            take = [tensors.pop if self._last_use[source] == name else tensors.get for source in inputs]
            tensors[name] = operation(*(get(source) for get, source in zip(take, inputs, strict=True)))
        return tensors["density"]

    def _operation(self, kind: str, config: dict[str, Any], weights: list[Tensor]) -> Callable[..., Tensor]:
        match kind:
            case "ImageInput":
                return _normalised
            case "Conv2D" | "DepthwiseConv2D":
                kernel, bias = weights
                conv = self._conv(kernel, bias, config["strides"], config["dilation_rate"], kind != "Conv2D")
                return {"linear": conv, "relu": lambda x: conv(x).relu_()}[config["activation"]]
            case "MaxPooling2D":
                return partial(functional.max_pool2d, kernel_size=2, ceil_mode=True)
            case "Add":
                return torch.add
            case "UpsampleAdd":
                return _upsample_add
            case "ContextWeighting":
                nets = [self._conv(*pair) for pair in zip(weights[::2], weights[1::2], strict=True)]
                return partial(_our_context, config["bins"], config["window_cells"], nets)
            case "Density":
                # Kept out of `convs`, so that it stays in float32 as ours does.
                kernel, bias = weights[0].permute(3, 2, 0, 1), weights[1]
                activation = {"softplus": functional.softplus, "abs": torch.abs}[config["activation"]]
                return lambda x: activation(functional.conv2d(x.float(), kernel, bias))
        raise ValueError(f"there is no PyTorch version of the layer {kind}")

    def _conv(
        self, kernel: Tensor, bias: Tensor, stride: Any = 1, dilation: Any = (1, 1), depthwise: bool = False
    ) -> nn.Conv2d:
        size, _, inputs, outputs = kernel.shape
        outputs, groups = (inputs, inputs) if depthwise else (outputs, 1)
        conv = nn.Conv2d(inputs, outputs, size, stride, dilation[0] * (size // 2), dilation, groups)
        conv.load_state_dict(
            {"weight": kernel.permute((2, 3, 0, 1) if depthwise else (3, 2, 0, 1)), "bias": bias}
        )
        self.convs.append(conv)
        return conv


def _upsample_add(fine: Tensor, coarse: Tensor) -> Tensor:
    return fine + functional.interpolate(coarse, scale_factor=2)[:, :, : fine.shape[2], : fine.shape[3]]


def _our_context(
    bins: list[int], window_cells: int | None, nets: list[nn.Conv2d], features: Tensor
) -> Tensor:
    blocks_hw = [[-(-k * side // (window_cells or side)) for side in features.shape[2:]] for k in bins]
    return _context(features, blocks_hw, nets[: len(bins)], nets[len(bins) :])
