import json
import os
import socket
import subprocess
import sys

import crowdnet_tf.runtime  # noqa: F401  # isort: skip

import keras
import numpy as np
import pytest
from huggingface_hub import try_to_load_from_cache
from safetensors.numpy import save_file

from crowdnet_tf import CrowdnetError, build_csrnet, build_ecan
from tests.models.timm_reference import PORTS, REFERENCE, fingerprint, pattern


def imagenet_file(backbone):
    path = try_to_load_from_cache(f"timm/{PORTS[backbone][0]}", "model.safetensors")
    if not isinstance(path, str):
        pytest.skip(f"needs `hf download timm/{PORTS[backbone][0]} model.safetensors`")
    return path


@pytest.mark.parametrize("backbone", PORTS)
def test_features_are_those_of_timm(backbone):
    model = build_csrnet(backbone, imagenet=imagenet_file(backbone))
    outputs = {name: model.get_layer(name).output for name in PORTS[backbone][1].values()}
    reference = json.loads(REFERENCE.read_text())
    for name, features in keras.Model(model.input, outputs)(pattern()[None]).items():
        tolerance = 1e-3 * np.abs(reference[name]).max()
        np.testing.assert_allclose(fingerprint(features.numpy()[0]), reference[name], atol=tolerance)


def test_ecans_geometry_branch_starts_from_the_mean_of_the_rgb_kernels():
    model = build_ecan("mobilenetv4", imagenet=imagenet_file("mobilenetv4"))
    for name in ("conv_stem", "blocks_2_0_dw_mid_conv", "blocks_2_5_pw_proj_conv"):
        kernel, bias = model.get_layer(f"backbone_{name}").get_weights()
        geometry = model.get_layer(f"geometry_{name}")
        expected = kernel.mean(axis=2, keepdims=True) if name == "conv_stem" else kernel
        np.testing.assert_allclose(geometry.kernel, expected, atol=1e-5)
        np.testing.assert_array_equal(geometry.bias, bias)


@pytest.mark.parametrize("name", ["missing", "text", "other network", "other width"])
def test_wrong_weights_get_one_message(name, tmp_path):
    (tmp_path / "text").write_text("<html>Sign in</html>")
    save_file({"head.weight": np.zeros(3, "float32")}, tmp_path / "other network")
    first = {
        "features.0.weight": np.zeros((64, 3, 3, 3), "float32"),
        "features.0.bias": np.zeros(64, "float32"),
    }
    save_file(first, tmp_path / "other width")
    with pytest.raises(CrowdnetError, match=f"{name}: not timm's vgg16 weights"):
        build_csrnet(imagenet=tmp_path / name, width=1 / 16)


@pytest.fixture
def unreachable_hub():
    with socket.socket() as port:  # bound, so that it is ours, and not listening
        port.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{port.getsockname()[1]}"


def test_no_network_gets_one_message_with_the_way_out(unreachable_hub, tmp_path):
    program = (
        "import sys, crowdnet_tf, crowdnet_tf.runtime\n"
        "try: crowdnet_tf.build_csrnet(width=1/16)\n"
        "except crowdnet_tf.CrowdnetError as error: sys.exit(str(error))"
    )
    offline = {"HF_ENDPOINT": unreachable_hub, "HF_HUB_CACHE": str(tmp_path), "NO_PROXY": "127.0.0.1"}
    done = subprocess.run(
        [sys.executable, "-c", program], env=os.environ | offline, capture_output=True, text=True
    )
    (message,) = done.stderr.splitlines()
    assert "Could not download vgg16's ImageNet weights" in message
    assert "timm/vgg16.tv_in1k" in message
