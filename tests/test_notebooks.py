import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from notebooks.examples import example_dataset

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_it_is_saved_without_outputs_runs_and_draws(path, tmp_path, monkeypatch):
    monkeypatch.delenv("CROWDNET_DATA", raising=False)
    monkeypatch.delenv("MPLBACKEND", raising=False)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    notebook = nbformat.read(path, as_version=4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs or cell.execution_count for cell in cells)
    for cell in cells:
        cell.source = re.sub(r"^STEPS = \d+", "STEPS = 1", cell.source, flags=re.MULTILINE)

    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": path.parent}}).execute()
    assert any("image/png" in output.get("data", {}) for cell in cells for output in cell.outputs)


def test_they_use_real_data_where_it_is_set(data_root, tmp_path):
    assert example_dataset(tmp_path).samples("val")[0].image.is_relative_to(data_root)
