import csv
import json
import shutil

import numpy as np
import pytest
from click.testing import CliRunner
from scipy.io import savemat

from crowdnet_tf.cli import crowdnet
from crowdnet_tf.inference.local import load
from crowdnet_tf.models.files import save_model
from tests.data.labelled import labelled_folder, write_image
from tests.miniatures import miniature

HEADS = {f"=frame{n}.jpg": [[5 + 6 * i, 4 * n + 4] for i in range(n)] for n in range(8)}


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    path = tmp_path_factory.mktemp("run") / "model.keras"
    save_model(miniature("can"), path)
    return path


def run(*arguments):
    return CliRunner().invoke(crowdnet, ["evaluate", *map(str, arguments)], catch_exceptions=False)


def report(*arguments):
    return json.loads(run(*arguments, "--format", "json").stdout)


def test_figures_and_files_agree_with_counting_each_image(tmp_path, weights):
    folder, out = labelled_folder(tmp_path / "set", HEADS), tmp_path / "out"
    result = run("--dataset", folder, "--weights", weights.parent, "--split", "all", "--out", out)
    counter = load(weights)
    counts = np.array([counter(folder / name).count for name in HEADS])
    figures = json.loads((out / "evaluation.json").read_text())
    assert figures["mae"] == pytest.approx(np.abs(counts - np.arange(8)).mean(), rel=1e-4)
    assert figures["baseline_mae"] == pytest.approx(np.abs(2 - np.arange(8)).mean())
    assert f"{figures['mae']:.2f}" in result.stdout and "image only" in result.stdout
    rows = list(csv.DictReader((out / "evaluation.csv").read_text().splitlines()))
    assert [row["image"] for row in rows] == [f"'{name}" for name in HEADS]
    assert [float(row["predicted"]) for row in rows] == pytest.approx(counts, rel=1e-4)
    assert (out / "evaluation.png").read_bytes().startswith(b"\x89PNG")


def test_own_weights_are_scored_on_held_out_frames_and_a_given_map_is_stated(tmp_path):
    save_model(miniature("ecan"), tmp_path / "ecan.keras")
    figures = report(
        "--dataset", labelled_folder(tmp_path / "set", HEADS), "--weights", tmp_path / "ecan.keras"
    )
    assert [figures[key] for key in ("split", "images", "input", "perspective")] == [
        "val",
        2,
        "given map",
        "fitted",
    ]


def test_each_fold_is_scored_by_its_own_model(tmp_path, weights):
    for n in range(1, 11):
        write_image(tmp_path / f"UCF_CC_50/{n}.jpg")
        savemat(tmp_path / f"UCF_CC_50/{n}_ann.mat", {"annPoints": np.full((n, 2), 9)})
    for number in (1, 2, 4, 5):
        shutil.copytree(weights.parent, tmp_path / f"run/fold-{number}")
    options = "--dataset", "ucf_cc_50", "--data", tmp_path, "--weights"
    assert "no model for fold 3" in run(*options, tmp_path / "run").stderr
    (tmp_path / "run/fold-3").mkdir()
    save_model(miniature("csrnet"), tmp_path / "run/fold-3/model.keras")
    whole, third = report(*options, tmp_path / "run"), report(*options, tmp_path / "run/fold-3")
    assert (whole["images"], third["images"]) == (10, 2)
    assert whole["by_scene"]["fold-3"]["mae"] == pytest.approx(third["mae"])


@pytest.mark.parametrize(
    ("options", "message"), [(["--split", "test"], "--split all"), (["--dataset", "sha_c"], "sha_a, sha_b")]
)
def test_bad_usage_names_the_way_out(tmp_path, options, message):
    result = run("--dataset", labelled_folder(tmp_path, HEADS), *options)
    assert result.exit_code == 2 and message in result.stderr
