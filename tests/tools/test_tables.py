import json
import shutil

import pytest
from click.testing import CliRunner

from crowdnet_tf.cli import crowdnet
from crowdnet_tf.data.rendered import write_dataset
from crowdnet_tf.training.recipes import Recipe
from tools import tables

MINIATURE = """imagenet = "none"
width = 0.0625
penet_width = 0.0625
penet_steps = 2
batch_size = 1
crop_px = 32
working_pixels = "none"
validations = 1
precision = "float32"
"""


def row(output, *cells):
    """The cells of the first row that starts with `cells`, and the heading that it stands under."""
    for line in output.splitlines():
        if line.startswith("#"):
            heading = line
        found = [cell.strip() for cell in line.split("|")[1:-1]]
        if found[: len(cells)] == list(cells):
            return found, heading
    raise AssertionError(f"no row {cells} in\n{output}")


def invoke(*arguments):
    return CliRunner().invoke(tables.main, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CROWDNET_DATA", raising=False)
    (tmp_path / "miniature.toml").write_text(MINIATURE)
    for seed, split in enumerate(("train", "test")):
        write_dataset(tmp_path / "data/square" / split, images=3, size_hw=(48, 64), seed=seed)
    return tmp_path


def test_every_declared_run_is_used_and_valid():
    assert {run.name for run in tables.declared_runs("full")} == set(tables.PLAN["runs"])
    for run in [*tables.PLAN["runs"].values(), *tables.PLAN["datasets"].values()]:
        Recipe().updated({k: v for k, v in run.items() if k not in ("model", "backbone", "start", "epochs")})
        assert run.get("start", "csrnet") in tables.PLAN["runs"]


def test_without_data_every_table_is_printed_and_nothing_is_claimed(folder):
    output = invoke("full").stdout
    assert all(title in output for title in tables.PLAN["tables"])
    assert row(output, "can", "sha_a")[0] == ["can", "sha_a", "not run", "62.3 / 100.0"]
    assert not (folder / "results").exists()


def test_a_full_run_starts_from_csrnet_is_scored_once_and_stands_beside_the_paper(folder, monkeypatch):
    monkeypatch.setitem(
        tables.PLAN, "tables", {"Blocks": {"pgc-1": {"square": [65.8, 98.0], "venice": [1, 2]}}}
    )
    output = invoke("full", "--steps", 2, "--config", "miniature.toml").stdout
    run = "runs/tables-full/square/pgc-1/seed-0"
    settings = json.loads((folder / run / "settings.json").read_text())
    assert settings["weights"] == "runs/tables-full/square/csrnet/seed-0"
    assert (settings["recipe"], settings["backbone"], settings["pgc_blocks"]) == ("paper", "vgg16", 1)
    arguments = ["evaluate", "--dataset", "data/square", "--weights", run, "--format", "json"]
    report = json.loads(CliRunner().invoke(crowdnet, arguments).stdout)
    cells, heading = row(output, "pgc-1", "square")
    assert cells[2].startswith(f"{report['mae']:.1f} / {report['rmse']:.1f}")
    assert cells[3] == "65.8 / 98.0"
    assert "given map, own" in heading
    assert row(output, "pgc-1", "venice")[0][2] == "not run"

    shutil.rmtree(folder / "runs")
    assert invoke("full").stdout == output
    assert not (folder / "runs").exists()
    refused = invoke("full", "--steps", 3)
    assert refused.exit_code == 2
    assert "Give another --results" in refused.stderr


def test_a_small_run_reports_penets_errors(folder, monkeypatch):
    monkeypatch.setitem(tables.PLAN["small"], "dataset", "square")
    monkeypatch.setitem(tables.PLAN["penet"], "dataset", "square")
    output = invoke("small", "--steps", 1, "--config", "miniature.toml", "--only", "ours-a").stdout
    metrics = json.loads((folder / "runs/tables-small/square/ours-a/seed-0/metrics.json").read_text())
    errors = metrics["penet"]["image_to_map"]
    assert row(output, "image to map")[0][1:] == [
        f"{errors['mae']:.3f} / {errors['rmse']:.3f}",
        f"{errors['mean_map_mae']:.3f} / {errors['mean_map_rmse']:.3f}",
        "0.101 / 0.142",
    ]
    assert "image only" in row(output, "ours-a")[1]
    assert str(folder) not in (folder / "results/tables-small.json").read_text()


def records(**maes):
    return {
        f"sha_a/{name}/seed-{seed}": {"mae": mae, "rmse": 2 * mae, "collapsed": False}
        for name, seeds in maes.items()
        for seed, mae in enumerate(seeds)
    }


def test_differences_are_judged_by_the_spread_of_three_seeds():
    output = "\n".join(tables.small_tables(records(can=[80, 84, 82], csrnet=[85], ecan=[77])))
    assert row(output, "csrnet")[0][2:] == ["85.0 / 170.0", "+3.0 against can", "no", "68.0 / 113.4"]
    cells, heading = row(output, "ecan")
    assert cells[3:5] == ["-5.0 against can", "yes"]
    assert "given map" in heading
    assert "spreads by 4.0" in output
    two_seeds = "\n".join(tables.small_tables(records(can=[80, 81], ecan=[70])))
    assert row(two_seeds, "ecan")[0][4] == "unknown"


def test_worldexpo_has_each_scene_and_their_mean():
    scenes = {str(number): {"mae": number} for number in range(1, 6)}
    record = {"mae": 9, "rmse": 9, "by_scene": scenes, "mean_scene_mae": 3, "collapsed": False}
    output = "\n".join(
        tables.full_tables({"worldexpo/can/seed-0": record, "worldexpo/ours-a/seed-0": record})
    )
    assert row(output, "can", "worldexpo")[0][2] == "1.0 / 2.0 / 3.0 / 4.0 / 5.0 / 3.0"
    assert row(output, "ours-a", "worldexpo")[0][2:] == ["3.0", "8.3"]
