import json

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from crowdnet_tf.cli import crowdnet
from crowdnet_tf.data.datasets import open_dataset
from crowdnet_tf.inference.drafts import likely_heads
from crowdnet_tf.inference.video import VideoWriter
from tests.inference.brightness import BrightnessCounter


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("crowdnet_tf.inference.local.load", lambda weights: BrightnessCounter())
    return tmp_path


def one_head_at(x, y, path=None):
    pixels = np.zeros((64, 96, 3), np.uint8)
    pixels[y - 4 : y + 4, x - 4 : x + 4] = 255
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path)
    return pixels


def draft(*arguments):
    return CliRunner().invoke(crowdnet, ["draft", *arguments])


@pytest.mark.parametrize("seed", range(5))
def test_points_land_on_the_heads_of_an_imperfect_density(seed):
    rng = np.random.default_rng(seed)
    heads_xy = rng.uniform(20, [620, 460], (60, 2))
    y, x = (np.indices((60, 80))[..., None] + 0.5) * 8
    blobs = np.exp(
        -((x - heads_xy[:, 0]) ** 2 + (y - heads_xy[:, 1]) ** 2) / (2 * rng.uniform(4, 9, 60) ** 2)
    )
    density = (blobs / blobs.sum(axis=(0, 1)) @ rng.uniform(0.8, 1.2, 60)).astype(np.float32)
    points_xy = likely_heads(density, (480, 640))
    assert len(points_xy) == round(density.sum())
    distances = cdist(points_xy, heads_xy)
    assert np.quantile(distances[linear_sum_assignment(distances)], 0.9) < 8


@pytest.mark.parametrize("density", [np.zeros((3, 4)), np.full((1, 1), 7.6), np.full((40, 50), 0.001)])
def test_there_are_as_many_points_as_people_and_all_are_inside(density):
    points_xy = likely_heads(density.astype(np.float32), (30, 70))
    assert points_xy.shape == (round(density.sum()), 2)
    assert ((points_xy >= 0) & (points_xy < [70, 30])).all()


def test_drafts_read_back_as_a_model_labelled_set(folder):
    heads = {"a/1.png": (20, 12), "b/1.png": (76, 44), "b/1.v2.png": (12, 52)}
    for name, xy in heads.items():
        one_head_at(*xy, folder / "frames" / name)
    assert draft("frames", "--out", "drafts").exit_code == 0
    assert json.loads((folder / "drafts/a/1.json").read_text())["flags"] == {"model-labelled": True}
    samples = open_dataset("drafts").samples("all")
    assert {sample.name: tuple(sample.points_xy.ravel()) for sample in samples} == heads


@pytest.mark.parametrize("out", ["drafts", "frames", "frames/drafts"])
def test_a_second_run_keeps_corrected_labels_and_adds_nothing(folder, out):
    one_head_at(20, 12, folder / "frames/1.png")
    draft("frames", "--out", out)
    (folder / out / "1.json").write_text("corrected")
    files = set(folder.rglob("*"))
    again = draft("frames", "--out", out)
    assert again.exit_code == 0 and "kept" in again.stdout
    assert (folder / out / "1.json").read_text() == "corrected" and set(folder.rglob("*")) == files


def test_a_broken_image_or_a_name_in_use_fails_alone(folder):
    for name in ("frames/1.bmp", "frames/1.png", "frames/2.png", "frames/4.png"):
        one_head_at(20, 12, folder / name)
    one_head_at(44, 44, folder / "drafts/2.png")
    (folder / "frames/3.png").write_bytes(b"cut")
    assert draft("frames", "--out", "drafts").exit_code == 1
    assert sorted(path.name for path in (folder / "drafts").glob("*.json")) == ["1.json", "4.json"]
    assert json.loads((folder / "drafts/1.json").read_text())["imagePath"] == "1.bmp"


def test_frames_of_a_video_become_images(folder):
    with VideoWriter("hall.mp4") as video:
        for frame in range(5):
            video.write(one_head_at(20 + 8 * frame, 12), frame / 5)
    assert draft("hall.mp4", "--out", "drafts", "--every", "4").exit_code == 0
    samples = open_dataset("drafts").samples("all")
    np.testing.assert_allclose(sorted(sample.points_xy[0, 0] for sample in samples), [20, 52], atol=1)
