"""The guides' commands run as written, with a few steps in place of minutes."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from crowdnet_tf.demo import write_inputs

DOCS = Path(__file__).parents[1] / "docs"


@pytest.fixture(scope="module")
def demo_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    write_inputs(folder)
    return folder


@pytest.mark.parametrize("guide", ["video.md", "zones.md", "adapt.md"])
def test_the_guides_commands_run(guide, demo_folder, tmp_path):
    shutil.copytree(demo_folder, tmp_path, dirs_exist_ok=True)
    blocks = re.findall(
        r"^```bash\n(.*?)^```", (DOCS / guide).read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )
    assert blocks
    script = re.sub(r"--minutes \S+", "--steps 2", "".join(blocks))
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    run = subprocess.run(
        ["bash", "-euxo", "pipefail", "-c", script],
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert run.returncode == 0, run.stdout + run.stderr
    assert "Traceback" not in run.stderr
