"""`crowdnet count` with the shipped model."""

import json
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import ExifTags, Image

import crowdnet_tf
from crowdnet_tf.cli import crowdnet
from crowdnet_tf.data.images import read_image
from crowdnet_tf.data.rendered import render_scene
from crowdnet_tf.runtime import cores
from tests.inference.footage import write_video


def counts(*args):
    run = CliRunner().invoke(crowdnet, ["count", *map(str, args), "--format", "json"], catch_exceptions=False)
    assert run.exit_code == 0, run.output
    return [json.loads(line)["count"] for line in run.stdout.splitlines()]


@pytest.fixture(scope="module")
def crowd():
    return Image.fromarray(render_scene(0, (240, 320), people=60).pixels())


def test_every_kind_of_file_gives_the_count_of_the_plain_one(crowd, tmp_path):
    plain = crowd.convert("L")  # gray, so that every kind can hold it exactly
    sideways = Image.Exif()
    sideways[ExifTags.Base.Orientation] = 6
    plain.save(tmp_path / "gray.png")
    for name, mode in {"rgb.bmp": "RGB", "rgba.png": "RGBA", "palette.png": "P", "cmyk.tif": "CMYK"}.items():
        plain.convert(mode).save(tmp_path / name)
    for name in ("16-bit.png", "16-bit.tiff"):
        Image.fromarray(np.asarray(plain, np.uint16) * 257).save(tmp_path / name)
    plain.convert("CMYK").save(tmp_path / "cmyk.jpg", quality=100)
    for name in ("rotated.jpg", "rotated.png", "rotated.tif", "rotated.webp"):
        plain.rotate(90, expand=True).save(
            tmp_path / name,
            exif=sideways,
            **({} if name.endswith("tif") else {"quality": 100, "lossless": True}),
        )
    expected = crowdnet_tf.load()(np.asarray(plain)).count
    assert expected > 1
    assert counts(tmp_path) == pytest.approx([expected] * 12, rel=0.02)


def test_a_core_for_each_image_changes_no_count(crowd, tmp_path):
    crowd.save(tmp_path / "crowd.png")
    script = (
        "import sys, crowdnet_tf, crowdnet_tf.runtime as r; r.give_each_image_a_core(); "
        "counter = crowdnet_tf.load(); print(counter(sys.argv[1]).count, counter.workers)"
    )
    count, workers = subprocess.check_output([sys.executable, "-c", script, tmp_path / "crowd.png"]).split()
    assert float(count) == pytest.approx(crowdnet_tf.load()(tmp_path / "crowd.png").count, rel=0.005)
    assert int(workers) == (cores() if cores() <= 8 else 2)


def test_scale_reaches_the_model(crowd, tmp_path):
    crowd.save(tmp_path / "crowd.png")
    halved, doubled = (counts(tmp_path / "crowd.png", "--scale", scale)[0] for scale in (0.5, 2))
    assert halved == pytest.approx(crowdnet_tf.load(scale=0.5)(tmp_path / "crowd.png").count)
    assert halved != doubled


def test_a_video_of_malls_frames_gives_those_frames_counts(data_root, tmp_path):
    frames = sorted((data_root / "mall_dataset" / "frames").glob("*.jpg"))[:8]
    exact = write_video(tmp_path / "exact.mkv", map(read_image, frames), "libx264rgb", qp="0")
    ordinary = write_video(tmp_path / "ordinary.mp4", map(read_image, frames), crf="12")
    of_frames, of_exact, of_ordinary = np.reshape(counts(*frames, exact, ordinary), (3, -1))
    assert of_exact == pytest.approx(of_frames, rel=1e-4)
    assert np.abs(of_ordinary / of_frames - 1).mean() < 0.05
