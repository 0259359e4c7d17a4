import numpy as np
from click.testing import CliRunner
from PIL import Image

from crowdnet_tf.cli import crowdnet
from tests.data.labelled import labelled_folder, write_image


def inspect(folder, *options):
    return CliRunner().invoke(crowdnet, ["inspect", "--dataset", str(folder), *map(str, options)])


def test_statistics_and_every_fault_are_printed(tmp_path):
    labelled_folder(tmp_path, {"a.jpg": [[5, 5], [5, 5], [99, 5]], "copy.jpg": [], "cut.jpg": [[9, 9]]})
    write_image(tmp_path / "unseen.jpg")
    whole = (tmp_path / "a.jpg").read_bytes()
    (tmp_path / "copy.jpg").write_bytes(whole)
    (tmp_path / "cut.jpg").write_bytes(whole[:-300])
    result = inspect(tmp_path)
    assert result.exit_code == 1
    assert "all 3 4 0 1.3 3 1 64x48" in " ".join(result.stdout.split())
    for fault in ("cut.jpg. It is truncated", "unseen.jpg", "Moved 1", "a.jpg = copy.jpg", "1 points repeat"):
        assert fault in result.stdout


def test_previews_show_x_across_and_y_down_and_keep_names_apart(tmp_path):
    names = ["a/1.png", "b/1.png", "1.v2.png"]
    folder = labelled_folder(tmp_path / "set", {name: [[250, 100]] for name in names})
    for name in names:
        Image.new("RGB", (301, 283)).save(folder / name)
    assert inspect(folder, "--out", tmp_path / "out").exit_code == 0
    for name in names:
        points, target = np.hsplit(np.array(Image.open(tmp_path / f"out/{name}.preview.jpg").convert("L")), 2)
        assert min(points[100, 250], target[100, 250]) > 20 > max(points[250, 100], target[250, 100])
