import re

import pytest
from click.testing import CliRunner

import crowdnet_tf
from crowdnet_tf.cli import crowdnet


def test_the_demo_runs_again_in_its_folder_and_keeps_edited_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = tmp_path / "crowdnet-demo"
    (folder / "demo-run").mkdir(parents=True)
    (folder / "demo-run/metrics.json").write_text("of an earlier demo")
    (folder / "README.txt").write_text("Made by `crowdnet demo`.")
    (folder / "scene.json").write_text("{}")

    run = CliRunner().invoke(crowdnet, ["demo", "--steps", "2"], catch_exceptions=False)

    assert run.exit_code == 0, run.output
    assert "always guessing the mean" in run.stdout
    counted = float(re.search(r"counts ([\d.]+) people", run.stdout)[1])
    local = crowdnet_tf.load(folder / "demo-run", precision="float32")(folder / "photo.jpg")
    assert counted == pytest.approx(local.count, rel=0.005, abs=0.06)
    made = ["photo.jpg", "photo.heatmap.jpg", "video.mp4", "camera/labels.csv", "saved_models/demo/1"]
    assert all((folder / name).exists() for name in made)
    assert (folder / "scene.json").read_text() == "{}"


def test_a_folder_with_other_files_is_refused(tmp_path):
    (tmp_path / "photo.jpg").write_text("mine")
    run = CliRunner().invoke(crowdnet, ["demo", "--out", str(tmp_path)])
    assert run.exit_code == 2 and "another --out" in run.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["photo.jpg"]
