"""The shipped model gives one count, whichever way an image reaches it."""

import json

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

import crowdnet_tf
from crowdnet_tf.cli import crowdnet
from crowdnet_tf.data.datasets import open_dataset
from crowdnet_tf.data.rendered import render_scene
from crowdnet_tf.inference.local import LocalCounter
from crowdnet_tf.models.files import load_model
from crowdnet_tf.runtime import cpu_has_bfloat16
from crowdnet_tf.serving.export import export_model
from crowdnet_tf.serving.servable import Servable
from tests.serving.c_loader import CLoader
from tests.serving.files import encoded


@pytest.fixture(scope="module")
def shipped(tmp_path_factory):
    model = load_model("can")
    folder = export_model(model, tmp_path_factory.mktemp("shipped") / "can")
    return LocalCounter(model), CLoader(folder), folder


def crowdnet_json(*arguments):
    result = CliRunner().invoke(crowdnet, [*map(str, arguments), "--format=json"])
    assert result.exit_code == 0, result.output
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_evaluate_count_python_and_the_c_loader_agree(shipped, data_root, tmp_path):
    in_float32, loader, folder = shipped
    paths = [open_dataset(name, data_root).samples("test")[0].image for name in ("sha_a", "sha_b")]
    assert len({Image.open(path).size for path in paths}) == 2
    files = [path.read_bytes() for path in paths]
    served = loader.run(image_bytes=files)["count"]
    np.testing.assert_allclose([in_float32(path).count for path in paths], served, rtol=0.005)

    for number, file in enumerate(files):
        (tmp_path / f"{number}.jpg").write_bytes(file)
    (tmp_path / "labels.csv").write_text("image,x,y\n0.jpg,5,5\n1.jpg,5,5\n")
    crowdnet_json("evaluate", "--dataset", tmp_path, "--split=all", "--out", tmp_path / "report")
    (table,) = (tmp_path / "report").glob("*.csv")
    fastest = crowdnet_tf.load()
    for counts in (
        np.genfromtxt(table, delimiter=",", names=True)["predicted"],
        [row["count"] for row in crowdnet_json("count", *paths)],
        [fastest(path).count for path in paths],
        Servable(folder, cpu_has_bfloat16()).run("serving_default", {"image_bytes": files})["count"],
    ):
        np.testing.assert_allclose(counts, served, rtol=0.02)


def test_24_megapixels(shipped, tmp_path):
    in_float32, loader, _ = shipped
    mosaic = np.tile(render_scene(0, (500, 750), people=100).pixels(), (2, 2, 1))
    (tmp_path / "large.jpg").write_bytes(encoded(Image.fromarray(mosaic).resize((6000, 4000))))
    (count,) = loader.run(image_bytes=[(tmp_path / "large.jpg").read_bytes()])["count"]
    assert count == pytest.approx(in_float32(tmp_path / "large.jpg").count, rel=0.005)
    assert count > 10
