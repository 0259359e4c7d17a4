import io
import shlex

import numpy as np
import pytest
from click.testing import CliRunner

from crowdnet_tf.cli import crowdnet
from crowdnet_tf.errors import CrowdnetError
from crowdnet_tf.models.files import save_model, with_precision
from crowdnet_tf.runtime import tf
from crowdnet_tf.serving import deployment, export
from crowdnet_tf.serving.protocol import to_npy
from crowdnet_tf.serving.warmup import read_warmup
from tests.miniatures import miniature
from tests.serving.c_loader import CLoader
from tests.serving.conftest import KINDS
from tests.serving.files import encoded, photo


@pytest.mark.parametrize("name", [name for name in KINDS if name != "gate"])
def test_every_kind_runs_in_the_c_loader(exported, name):
    counter, folder = exported(name)
    pictures = [photo((61, 83)), photo((200, 131), seed=1), photo((7, 9))]
    inputs = {"image_bytes": [encoded(picture, "PNG") for picture in pictures]}
    maps = [None] * 3
    if counter.needs_perspective:
        maps = [
            np.random.default_rng(0).uniform(5, 90, shape).astype("f4") for shape in [(9, 1), (4, 5), (1, 1)]
        ]
        inputs["perspective_bytes"] = list(map(to_npy, maps))
    expected = [
        counter(np.asarray(picture), perspective=one).count
        for picture, one in zip(pictures, maps, strict=True)
    ]

    loader = CLoader(folder)
    assert min(expected) > 0
    np.testing.assert_allclose(loader.run(**inputs)["count"], expected, rtol=1e-4)
    with pytest.raises(RuntimeError, match=f"code {tf.errors.INVALID_ARGUMENT}.*Unknown image file format"):
        loader.run(**inputs | {"image_bytes": [b"text"] * 3})

    stored = tf.train.list_variables(str(folder / "variables/variables"))
    assert (
        sum(np.prod(shape) for key, shape in stored if "OBJECT_GRAPH" not in key)
        == counter.model.count_params()
    )


def test_a_fixed_scene_in_the_c_loader(exported, gate_scene):
    counter, folder = exported("gate")
    picture = photo((120, 160))
    local = counter(np.asarray(picture), scene=gate_scene)
    loader, files = CLoader(folder), [encoded(picture, "PNG")]
    outputs = {name: values[0] for name, values in loader.run("density", image_bytes=files).items()}
    assert (
        loader.run(image_bytes=files)["count"][0] == outputs["count"] == pytest.approx(local.count, rel=1e-4)
    )
    np.testing.assert_allclose(np.load(io.BytesIO(outputs["density_bytes"])), local.density, 1e-3, 1e-7)
    np.testing.assert_allclose(outputs["zone_counts"], [zone.count for zone in local.zones.values()], 1e-4)


@pytest.mark.parametrize("name", ["ecan", "gate"])
def test_signatures_are_warmed_up_and_valid_with_batching(exported, name):
    _, folder = exported(name)
    loader = CLoader(folder)
    requests = dict(read_warmup(folder))
    assert {*requests, "__saved_model_init_op"} == set(loader.meta_graph.signature_def)
    for signature, inputs in requests.items():
        outputs = loader.run(signature, **{key: files * 3 for key, files in inputs.items()})
        assert {len(values) for values in outputs.values()} == {3}


def test_the_graph_optimiser_gets_as_far_as_fusing_convolutions(exported):
    """It gives up silently on an op whose shape it cannot infer, and the model then runs a third slower."""
    _, folder = exported("csrnet")
    options, metadata = tf.compat.v1.RunOptions(output_partition_graphs=True), tf.compat.v1.RunMetadata()
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        signature = tf.compat.v1.saved_model.load(session, ["serve"], str(folder)).signature_def[
            "serving_default"
        ]
        feeds = {signature.inputs["image_bytes"].name: [encoded(photo((16, 16)))]}
        session.run(signature.outputs["count"].name, feeds, options, metadata)
    assert any("FusedConv2D" in node.op for graph in metadata.partition_graphs for node in graph.node)


def test_the_command_adds_a_float32_version_and_prints_quoted_lines(tmp_path):
    out = tmp_path / "it's $HOME" / "tör"
    (out / "9").mkdir(parents=True)
    save_model(with_precision(miniature("csrnet", "vgg16"), "mixed_float16"), tmp_path / "model.keras")
    result = CliRunner().invoke(crowdnet, ["export", f"--weights={tmp_path / 'model.keras'}", f"--out={out}"])
    assert result.exit_code == 0, result.output
    assert sorted(path.name for path in out.iterdir()) == ["10", "9"]
    (docker,) = (shlex.split(line) for line in result.stdout.splitlines() if "docker run" in line)
    assert f"{out.parent}:/models:ro" in docker
    assert 'name: "tör" base_path: "/models/tör"' in (out.parent / "models.config").read_text("utf-8")
    functions = CLoader(out / "10").meta_graph.graph_def.library.function
    types = {
        node.attr["T"].type for function in functions for node in function.node_def if node.op == "Conv2D"
    }
    assert types == {tf.float32.as_datatype_enum}


def test_an_export_that_fails_its_check_never_appears(tmp_path):
    model = miniature("csrnet", "vgg16")
    model.weights[-1].assign(model.weights[-1] * np.nan)
    with pytest.raises(CrowdnetError, match="dropped"):
        export.export_model(model, tmp_path / "m")
    assert [path.name for path in tmp_path.rglob("*")] == ["m"]


def test_the_config_keeps_what_it_says(tmp_path):
    own = 'config { name: "old" base_path: "/x" model_version_policy { all {} } }'
    (tmp_path / "models.config").write_text(f"# mine\nmodel_config_list: {{\n  {own}\n}}\n")
    for name in ("old", "new", "new"):
        deployment.add_to_config(tmp_path / name)
    config = (tmp_path / "models.config").read_text()
    assert config.startswith('# mine\nmodel_config_list: {\n  config { name: "new"')
    assert config.endswith(f"{own}\n}}\n")
    assert config.count("name:") == 2


@pytest.mark.parametrize(
    ("out", "message"), [("", "folder of models"), ("can/1", "like a version"), ("a:b", "colon")]
)
def test_mistaken_folders_are_refused(tmp_path, out, message):
    (tmp_path / "models.config").touch()
    result = CliRunner().invoke(crowdnet, ["export", f"--out={tmp_path / out}"])
    assert result.exit_code == 2
    assert message in result.stderr
