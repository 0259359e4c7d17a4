import json

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from crowdnet_tf.cli import crowdnet
from crowdnet_tf.inference.video import VideoWriter
from tests.geometry.cameras import SIZE_HW, Pinhole, box

CAMERA = Pinhole(6, 14)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    black = np.zeros((*SIZE_HW, 3), np.uint8)
    Image.fromarray(black).save("photo.png")
    with VideoWriter("video.mp4") as video:
        video.write(black, 0)
    corners = CAMERA.project(np.array(box(1, 14, 4, 18), float), 1.7).tolist()
    (tmp_path / "scene.json").write_text(json.dumps({"ground": CAMERA.ground(), "zones": {"gate": corners}}))
    return tmp_path


def draw(footage, out):
    return CliRunner().invoke(crowdnet, ["scene", footage, "--scene", "scene.json", "--out", out])


@pytest.mark.parametrize("footage", ["photo.png", "video.mp4"])
def test_the_grid_lies_on_whole_metres(footage):
    assert draw(footage, "new/check.png").stdout == "gate: 12.0 m2\n"
    blue = np.asarray(Image.open("new/check.png"))[..., 2]
    on_line, between, sky = CAMERA.project(np.array([[-1, 11.5], [-1.5, 11.5], [-1, 900]]), 0).astype(int)
    assert blue[on_line[1], on_line[0]] > 60
    assert blue[between[1], between[0]] < 10 and blue[sky[1] - 5, sky[0]] < 10


def test_only_its_own_pictures_are_replaced(folder):
    assert [draw("photo.png", out).exit_code for out in ("a.jpg", "a.jpg", "a.png", "a.png")] == [0] * 4
    before = (folder / "photo.png").read_bytes()
    for footage, out in (("photo.png", "photo.png"), ("video.mp4", "photo.png"), ("photo.png", "scene.json")):
        assert draw(footage, out).exit_code == 2
    assert (folder / "photo.png").read_bytes() == before


def test_a_scene_that_does_not_fit_gets_a_message():
    Image.new("RGB", (320, 240)).save("small.png")
    refusal = draw("small.png", "check.png")
    assert refusal.exit_code == 2 and "scene.json: does not fit an image of 320x240" in refusal.stderr
