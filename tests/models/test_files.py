import zipfile

import crowdnet_tf.runtime  # noqa: F401  # isort: skip

import keras
import numpy as np
import pytest

from crowdnet_tf import CrowdnetError, load_model
from crowdnet_tf.models.files import architecture_and_backbone, save_model, set_precision, with_precision
from tests.miniatures import miniature
from tests.models.inputs import density

KINDS = {
    "can": ("mobilenetv4", {"window_px": 32, "working_pixels": 5000}),
    "can-concat": ("vgg16", {"ablation": "concat"}),
    "can-ncont": ("vgg16", {"ablation": "ncont", "activation": "abs"}),
    "csrnet": ("resnet101", {}),
    "ecan": ("vgg16", {}),
    "pgcnet": ("resnet101", {"blur_size": 5}),
    "pgcnet with PENet": ("vgg16", {"penet": True}),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_model_counts_the_same_in_every_precision(kind, tmp_path):
    backbone, options = KINDS[kind]
    name = kind.split()[0]
    model = miniature(name.split("-")[0], backbone, **options)
    expected = density(model)
    save_model(model, tmp_path / "model.keras")
    loaded = load_model(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["model.keras"]
    assert architecture_and_backbone(loaded) == (name, backbone)
    np.testing.assert_array_equal(density(loaded), expected)
    for policy, tolerance in [("mixed_float16", 0.005), ("mixed_bfloat16", 0.03)]:
        found = density(set_precision(loaded, policy))
        assert found.dtype == np.float32
        assert {weight.dtype for weight in loaded.weights} == {"float32"}
        assert not np.array_equal(found, expected)
        assert found.sum() == pytest.approx(expected.sum(), rel=tolerance)
    np.testing.assert_array_equal(density(set_precision(loaded, "float32")), expected)


@pytest.mark.parametrize("architecture", ["ecan", "pgcnet"])
def test_builders_follow_the_global_policy(architecture):
    keras.config.set_dtype_policy("mixed_bfloat16")
    try:
        model = miniature(architecture, "vgg16", penet=True)
    finally:
        keras.config.set_dtype_policy("float32")
    exact = with_precision(model, "float32")
    assert model.get_layer("decoder_0").compute_dtype == "bfloat16"
    assert density(model).dtype == np.float32
    assert density(model).sum() == pytest.approx(density(exact).sum(), rel=0.03)


@pytest.fixture(scope="module")
def wrong_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("weights")
    keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)]).save(folder / "other.keras")
    (folder / "cut.keras").write_bytes((folder / "other.keras").read_bytes()[:500])
    (folder / "can.pth").write_bytes((folder / "other.keras").read_bytes())
    with zipfile.ZipFile(folder / "archive.keras", "w") as archive:
        archive.writestr("notes.txt", "no model")
    (folder / "empty run").mkdir()
    return folder


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("missing.keras", "No model at"),
        ("empty run", "No model at"),
        ("cut.keras", "not a whole .keras file"),
        ("can.pth", "not a whole .keras file"),
        ("archive.keras", "damaged, or not a crowdnet_tf model"),
        ("other.keras", "not a counting model"),
    ],
)
def test_wrong_weights_get_one_line_that_names_the_file_and_the_cause(wrong_files, name, cause):
    with pytest.raises(CrowdnetError, match=cause) as refusal:
        load_model(wrong_files / name)
    assert name in str(refusal.value)
    assert "\n" not in str(refusal.value)
