"""Writes timm_features.json. Run it with a Python that has torch and timm; the tests need neither."""

import json
from pathlib import Path

import numpy as np

REFERENCE = Path(__file__).with_name("timm_features.json")
# For each backbone: timm's model, and our layer for each of its modules. ResNet-50 starts as ResNet-101 does.
PORTS = {
    "vgg16": ("vgg16.tv_in1k", {"features.22": "backbone_features_21"}),
    "mobilenetv4": (
        "mobilenetv4_conv_small.e2400_r224_in1k",
        {"blocks.2": "backbone_blocks_2_5_sum"},
    ),
    "resnet101": ("resnet50.a1_in1k", {"layer1": "backbone_layer1_2_relu"}),
}


def pattern():
    """An RGB image whose sides are odd at some strides and even at others."""
    y, x, channel = np.indices((72, 112, 3))
    return np.float32(127.5 + 127.5 * np.sin(x * y / 90 + (channel + 1) * x / 7))


def fingerprint(features_hwc):
    """Projections on 12 fixed directions: every feature, and its place, counts in each."""
    directions = np.cos(np.arange(1, 13)[:, None] * np.arange(features_hwc.size) ** 1.5)
    return directions @ np.ravel(features_hwc) / np.sqrt(features_hwc.size)


def timm_features(name, modules):
    import timm
    import torch

    model, found = timm.create_model(name, pretrained=True).eval(), {}
    for module, layer in modules.items():
        model.get_submodule(module).register_forward_hook(
            lambda _, __, output, layer=layer: found.update(
                {layer: output[0].permute(1, 2, 0).numpy().copy()}
            )
        )
    image = np.float32((pattern() / 255 - model.pretrained_cfg["mean"]) / model.pretrained_cfg["std"])
    with torch.inference_mode():
        model.forward_features(torch.from_numpy(image).permute(2, 0, 1)[None])
    return found


if __name__ == "__main__":
    reference = {
        layer: fingerprint(features).round(5).tolist()
        for port in PORTS.values()
        for layer, features in timm_features(*port).items()
    }
    lines = [f"  {json.dumps(layer)}: {values}" for layer, values in reference.items()]
    REFERENCE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
