from dataclasses import replace

import numpy as np
import pytest

from crowdnet_tf.data.crops import Crops, CropSettings
from crowdnet_tf.data.photometric import lighten_hair
from crowdnet_tf.data.pipeline import batch_dataset
from crowdnet_tf.data.sample import Sample

PLAIN = {"vary_camera": False, "empty_share": 0, "working_pixels": None, "crop_px": 64, "sigma_px": 0.01}
PLAIN["close_up_share"] = 0


def ramp_sample(height=160, width=240, **fields):
    """Red is x and green is y, so a crop's pixels say where they came from."""
    y, x = np.mgrid[:height, :width]
    image = np.dstack([x, y, np.full_like(x, 255)]).astype("uint8")
    points_xy = np.random.default_rng(0).uniform(0, (width, height), (30, 2)).astype("float32")
    return replace(Sample("ramp", image, (height, width), points_xy), **fields)


def source_xy(crop):
    """Where the centre of each cell lies in the ramp."""
    rows, columns = crop["density"].shape[:2]
    return crop["image"].reshape(rows, 8, columns, 8, 3).mean(axis=(1, 3))[..., :2] + 0.5


@pytest.mark.parametrize("number", range(12))
def test_heads_follow_crops_mirrors_and_resizes(number):
    sample = ramp_sample()
    crop = Crops([sample], CropSettings(**PLAIN)).crop(number)
    for cell_xy in source_xy(crop)[crop["density"][..., 0] > 0.5]:
        assert np.abs(sample.points_xy - cell_xy).max(axis=1).min() < 8
    low, high = crop["image"][..., :2].min(axis=(0, 1)), crop["image"][..., :2].max(axis=(0, 1)) + 1
    inside = ((sample.points_xy >= low) & (sample.points_xy < high)).all(axis=1)
    assert crop["density"].sum() == pytest.approx(inside.sum(), abs=1e-4)


@pytest.mark.parametrize("tilt", [0, 0.2])
@pytest.mark.parametrize("number", range(8))
def test_perspective_and_roi_follow_them_too_and_perspective_scales(number, tilt):
    y, x = np.mgrid[:160, :240] + 0.5
    perspective = (20 + 0.5 * y + tilt * x).astype("float32")[:, : 240 if tilt else 1]
    sample = ramp_sample(perspective=perspective, roi=x < 120)
    crop = Crops([sample], CropSettings(**PLAIN, stretch=0)).crop(number)
    x, y = source_xy(crop).transpose(2, 0, 1)
    zoom = 56 / (y[-1, 0] - y[0, 0])
    assert crop["perspective"].shape[1] == (8 if tilt else 1)
    expected = zoom * (20 + 0.5 * y + tilt * x)
    np.testing.assert_allclose(np.broadcast_to(crop["perspective"][..., 0], y.shape), expected, rtol=0.02)
    clear = np.abs(x - 120) > 2
    np.testing.assert_array_equal(crop["mask"][..., 0][clear], (x < 120)[clear])


@pytest.mark.parametrize("size_hw", [(7, 9), (200, 300), (377, 683)])
@pytest.mark.parametrize("crop_px", [768, "whole"])
def test_odd_and_small_images_keep_a_head_in_their_last_row(size_hw, crop_px):
    sample = ramp_sample(*size_hw, points_xy=np.float32([size_hw[::-1]]) - 0.1)
    settings = CropSettings(**PLAIN | {"crop_px": crop_px}, scale_range=(1, 1), stretch=0)
    batch = Crops([sample], settings).batch(0)
    assert batch["density"].shape[1:3] == tuple(-(-side // 8) for side in batch["image"].shape[1:3])
    np.testing.assert_allclose((batch["density"] * batch["mask"]).sum(axis=(1, 2, 3)), 1, rtol=1e-5)


def test_the_papers_crop_is_a_quarter_of_the_image():
    settings = CropSettings(**PLAIN | {"crop_px": "quarter"}, scale_range=(1, 1), stretch=0)
    assert Crops([ramp_sample()], settings).crop(0)["image"].shape == (80, 120, 3)


def test_empty_pictures_have_empty_targets():
    batch = Crops([ramp_sample()], CropSettings(empty_share=0.999, crop_px=48, batch_size=32)).batch(0)
    assert batch["density"].sum() == 0
    assert batch["mask"].all()
    assert len({image.tobytes() for image in batch["image"]}) > 24


def test_shards_make_up_the_batch():
    crops = Crops([ramp_sample()], CropSettings(crop_px=32))
    parts = [crops.batch(3, shard, 4)["image"] for shard in range(4)]
    np.testing.assert_array_equal(np.concatenate(parts), crops.batch(3)["image"])


def test_the_pipeline_repeats_from_a_seed_and_from_any_step():
    def images(seed, first_step):
        crops = Crops([ramp_sample(), ramp_sample(50, 70)], CropSettings(crop_px=32, seed=seed))
        return [
            batch["image"].numpy() for batch in batch_dataset(crops.batch, first_step).take(6 - first_step)
        ]

    np.testing.assert_array_equal(images(1, 0)[4:], images(1, 4))
    assert not np.array_equal(images(1, 4), images(2, 4))


@pytest.mark.parametrize(("overhang", "top_over_middle"), [(1, 1), (0, 1 / 64)])
def test_with_overhang_the_top_row_is_seen_as_often_as_the_middle(overhang, top_over_middle):
    settings = CropSettings(**PLAIN, overhang=overhang, scale_range=(1, 1), stretch=0)
    crops = Crops([ramp_sample()], settings)
    seen = np.bincount(np.concatenate([crops.crop(n)["image"][:, 0, 1] for n in range(1000)]), minlength=160)
    assert seen[0] / seen[80] == pytest.approx(top_over_middle, abs=0.15)


def test_a_share_of_the_crops_are_close_ups():
    crops = Crops(
        [ramp_sample()], CropSettings(**PLAIN | {"close_up_share": 0.3}, scale_range=(1, 1), stretch=0)
    )
    zooms = np.array([63 / np.ptp(crops.crop(number)["image"][..., 1]) for number in range(200)])
    assert (zooms > 1.5).mean() == pytest.approx(0.3, abs=0.08)
    assert 3.5 < zooms.max() < 4.5


def test_fair_hair_lightens_dark_pixels_alone():
    image = np.full((64, 64, 3), 240, "uint8")
    image[:32] = 15
    lightened = np.array([lighten_hair(np.random.default_rng(seed), image) for seed in range(20)], int)
    assert (lightened[:, 32:] == 240).all()
    red, green, blue = np.moveaxis(lightened[:, :32], -1, 0)
    assert (red >= green).all() and (green >= blue).all()
    assert red.min() == 15 and red.max() > 140
