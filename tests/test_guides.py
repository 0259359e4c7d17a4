"""The commands of the README and the guides run as written, with a few steps in place of minutes."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from crowdnet_tf.demo import write_inputs
from tests.training.runs import write_settings

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def demo_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    write_inputs(folder)
    return folder


def commands_of(page):
    text = (ROOT / page).read_text(encoding="utf-8")
    blocks = re.findall(r"^```bash\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    assert blocks
    return "".join(blocks)


def run_in(folder, script):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    run = subprocess.run(
        ["bash", "-euxo", "pipefail", "-c", script],
        cwd=folder,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert run.returncode == 0, run.stdout + run.stderr
    assert "Traceback" not in run.stderr
    return run.stdout


@pytest.mark.parametrize("guide", ["video.md", "zones.md", "adapt.md"])
def test_the_guides_commands_run(guide, demo_folder, tmp_path):
    shutil.copytree(demo_folder, tmp_path, dirs_exist_ok=True)
    run_in(tmp_path, re.sub(r"--minutes \S+", "--steps 2", commands_of(f"docs/{guide}")))


def test_the_readmes_commands_run(demo_folder, data_root, tmp_path, monkeypatch):
    monkeypatch.setenv("CROWDNET_DATA", str(data_root.resolve()))
    shutil.copytree(demo_folder, tmp_path, dirs_exist_ok=True)
    shutil.copytree(ROOT / "tools", tmp_path / "tools")
    tiny = write_settings(tmp_path / "tiny.toml")
    out = run_in(tmp_path, commands_of("README.md").replace("train.py", f"train.py --config {tiny}"))
    assert "MAE" in out
    assert (tmp_path / "saved_models/can/1/saved_model.pb").exists()
