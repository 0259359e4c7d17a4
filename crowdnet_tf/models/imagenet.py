"""ImageNet weights, from timm's safetensors files."""

import re
from collections.abc import Callable
from pathlib import Path

import keras
import numpy as np

from crowdnet_tf.errors import CrowdnetError
from crowdnet_tf.models.backbones import backbone_named

_NORM_KEYS = ("weight", "bias", "running_mean", "running_var")
_NORM_EPSILON = 1e-5
# Where timm keeps the BatchNorm that follows a convolution.
_NORM_OF_CONV = {
    r"conv_stem$": "bn1",
    r"(\d)\.conv$": r"\1.bn1",
    r"\.conv$": ".bn",
    r"conv(\d)$": r"bn\1",
    r"downsample\.0$": "downsample.1",
}


def _fold_norm(kernel: np.ndarray, norm: list[np.ndarray]) -> list[np.ndarray]:
    """The kernel and bias that equal a convolution followed by BatchNorm (gamma, beta, mean, variance)."""
    gamma, beta, mean, variance = norm
    gain = gamma / np.sqrt(variance + _NORM_EPSILON)
    per_channel = gain if kernel.shape[-1] == len(gain) else gain[:, None]  # depthwise: [k, k, channels, 1]
    return [kernel * per_channel, beta - mean * gain]


def load_imagenet(model: keras.Model, backbone: str, source: str | Path) -> None:
    """Fill every front end in `model` from `source`: "imagenet", or a safetensors file with timm's names."""
    from safetensors import SafetensorError, safe_open

    path = _download(backbone) if source == "imagenet" else source
    try:
        with safe_open(path, "numpy") as file:
            keys = {key.removesuffix(".weight").replace(".", "_"): key for key in file.keys()}  # noqa: SIM118
            for layer in model.layers:
                prefix, _, name = layer.name.partition("_")
                is_conv = isinstance(layer, keras.layers.Conv2D | keras.layers.DepthwiseConv2D)
                if is_conv and prefix in ("backbone", "geometry"):
                    _load_conv(layer, file.get_tensor, keys[name].removesuffix(".weight"))
    except (OSError, KeyError, ValueError, SafetensorError) as error:
        raise CrowdnetError(f"{path}: not timm's {backbone} weights at full width ({error})") from error


def _load_conv(layer: keras.layers.Layer, tensor: Callable[[str], np.ndarray], key: str) -> None:
    depthwise = isinstance(layer, keras.layers.DepthwiseConv2D)
    kernel = tensor(f"{key}.weight").astype("float32").transpose((2, 3, 0, 1) if depthwise else (2, 3, 1, 0))
    if layer.kernel.shape[2] == 1:  # ECAN's one-channel front end
        kernel = kernel.mean(axis=2, keepdims=True)
    norm_key = next(
        (re.sub(old, new, key) for old, new in _NORM_OF_CONV.items() if re.search(old, key)), None
    )
    if norm_key is None:
        layer.set_weights([kernel, tensor(f"{key}.bias")])
        return
    layer.set_weights(_fold_norm(kernel, [tensor(f"{norm_key}.{part}") for part in _NORM_KEYS]))


def _download(backbone: str) -> str:
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url, try_to_load_from_cache

    hub_id = backbone_named(backbone).hub_id
    cached = try_to_load_from_cache(hub_id, "model.safetensors")
    if isinstance(cached, str):
        return cached
    try:
        get_hf_file_metadata(
            hf_hub_url(hub_id, "model.safetensors")
        )  # fails at once, where a download retries
        return hf_hub_download(hub_id, "model.safetensors")
    except Exception as error:  # the hub's client raises many unrelated types
        raise CrowdnetError(
            f"Could not download {backbone}'s ImageNet weights ({type(error).__name__}). Connect to the "
            f"network, or fetch model.safetensors from https://huggingface.co/{hub_id} and put "
            'imagenet = "PATH" in a --config file.'
        ) from error
