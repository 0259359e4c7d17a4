import os
import re
import sys

import pytest
from click.testing import CliRunner

from benchmarks import side_by_side, width
from benchmarks.bench import Bench
from tests.miniatures import miniature


def output_of(command, *arguments):
    result = CliRunner().invoke(command, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result.stdout


@pytest.fixture
def bench(tmp_path):
    return Bench("can", None, os.environ.get("TORCH_PYTHON", ""), None, tmp_path, seconds=0, shrink=8)


def test_the_direct_filters_compute_what_pgc_does(bench):
    differences = [float(re.search(r"([\d.]+)%", row.note)[1]) for row in side_by_side.pgc(bench)]
    assert len(differences) == 2
    assert max(differences) < 4


@pytest.mark.skipif("TORCH_PYTHON" not in os.environ, reason="needs a Python with torch in TORCH_PYTHON")
def test_pytorch_counts_as_the_shipped_model_does(bench):
    _, flop = bench.twin("can")  # raises where the counts differ
    assert flop > 0


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_width_run_prints_time_and_memory_for_each_job(tmp_path):
    miniature("can", "vgg16").save(tmp_path / "model.keras")
    features = ("image", "zones", "overlays", "evaluate", "targets")
    output = output_of(width.main, *features, "--through=python", f"--weights={tmp_path}", "--shrink=20")
    assert "10 photos, 10 zones" in output
    assert len(re.findall(r"\d s, \d+ MB", output)) == len(output.splitlines()) - 2 >= 9
