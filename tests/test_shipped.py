"""What the model card promises of the shipped weights."""

import numpy as np
import pytest

import crowdnet_tf
from benchmarks.model_card import BLANK_SIZES_HW, blank_frames, mosaics, resized
from crowdnet_tf.data.datasets import open_dataset
from crowdnet_tf.inference.evaluation import evaluate
from crowdnet_tf.models.files import SHIPPED


@pytest.fixture(scope="module")
def counter():
    return crowdnet_tf.load()


@pytest.fixture(scope="module")
def part_b(data_root):
    return open_dataset("sha_b", data_root).samples("val")


@pytest.mark.parametrize(
    ("weights", "name", "mae"),
    [
        ("can", "sha_a", 72.05),
        ("can", "sha_b", 13.78),
        ("can", "mall", 7.51),
        ("pgcnet", "sha_b", 14.41),
        ("ecan", "mall", 5.35),
    ],
)
def test_the_error_on_held_out_images_stays_where_it_is(data_root, weights, name, mae):
    exact = crowdnet_tf.load(weights, precision="float32")
    scores = evaluate(
        lambda s: exact.density(s.pixels(), s.perspective), open_dataset(name, data_root).samples("val")
    )
    assert scores.mae == pytest.approx(mae, rel=0.01)


@pytest.mark.parametrize("size_hw", BLANK_SIZES_HW)
def test_blank_frames_hold_nobody(counter, size_hw):
    counts = {name: counter(frame).count for name, frame in blank_frames(size_hw)}
    assert np.max(list(counts.values())) < 1, counts


def test_a_phone_photo_counts_as_its_original(counter, part_b):
    assert resized(counter, part_b[::3], (4,))["4"]["mean_change"] < 0.15


def test_a_mosaic_counts_as_its_tiles(counter, part_b):
    assert mosaics(counter, part_b[::15])["worst"] < 0.1


def test_each_file_is_under_8_mb():
    assert 0 < max(path.stat().st_size for path in SHIPPED.glob("*.keras")) < 8e6
