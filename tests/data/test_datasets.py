import json
import shutil

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

from crowdnet_tf.cli.options import dataset_option
from crowdnet_tf.data.datasets import PUBLIC_SETS, open_dataset, with_perspective
from crowdnet_tf.errors import CrowdnetError
from tests.data.labelled import SIZE_HW, write_image

POINTS = [[10, 20], [50, 30]]


def write_mat(path, **variables):
    path.parent.mkdir(parents=True, exist_ok=True)
    savemat(path, variables)


def write_shanghaitech(folder, labels="ground-truth"):
    for stage in ("train", "test"):
        for n in (1, 2, 3):
            write_image(folder / f"{stage}_data/images/IMG_{n}.jpg")
            cell = np.array([{"location": np.uint8(POINTS[:n]), "number": n}], object)
            write_mat(folder / f"{stage}_data/{labels}/GT_IMG_{n}.mat", image_info=cell)
        (folder / f"{stage}_data/images/Thumbs.db").touch()


def points_of(dataset, split):
    return [sample.points_xy.tolist() for sample in dataset.samples(split)]


def heads(samples):
    return sum(len(sample.points_xy) for sample in samples)


@pytest.mark.parametrize(
    ("folder", "labels"),
    [
        ("ShanghaiTech/part_A", "ground-truth"),
        ("part_A_final", "ground_truth"),
        ("ShanghaiTech_A", "ground_truth"),
    ],
)
def test_shanghaitech_layouts(tmp_path, folder, labels):
    write_shanghaitech(tmp_path / folder, labels)
    dataset = open_dataset("sha_a", tmp_path)
    assert points_of(dataset, "test") == [POINTS[:1], POINTS, POINTS]
    assert (len(dataset.samples("train")), len(dataset.samples("val"))) == (2, 1)


@pytest.mark.parametrize("lost", ["images/IMG_2.jpg", "ground-truth/GT_IMG_2.mat"])
def test_an_incomplete_set_names_what_is_missing(tmp_path, lost):
    write_shanghaitech(tmp_path / "part_B")
    (tmp_path / "part_B/test_data" / lost).unlink()
    with pytest.raises(CrowdnetError, match=r"IMG_2.* is missing"):
        open_dataset("sha_b", tmp_path).samples("test")


@pytest.mark.parametrize("name", PUBLIC_SETS)
def test_a_missing_set_says_where_to_put_it_and_the_help_lists_it(tmp_path, name):
    with pytest.raises(CrowdnetError, match="--data"):
        open_dataset(name, tmp_path).samples("test")
    assert name in dataset_option(lambda: None).__click_params__[0].help


def test_pacnn_maps_are_preferred_to_fitted_ones_and_gaps_are_named(tmp_path, caplog):
    write_shanghaitech(tmp_path / "ShanghaiTech/part_A")
    dataset = open_dataset("sha_a", tmp_path)
    assert with_perspective(dataset).perspective_source == "fitted"
    rows = np.arange(1.0, 49)[:, None]
    write_mat(tmp_path / "perspective-ShanghaiTech/A/test_pmap/IMG_1.mat", pmap=rows.repeat(64, axis=1))
    mapped = with_perspective(dataset)
    given, *fitted = mapped.samples("test")
    np.testing.assert_array_equal(given.perspective, rows)
    assert mapped.perspective_source == "pacnn" and all((s.perspective > 0).all() for s in fitted)
    assert "IMG_2.jpg" in caplog.text
    for source in ("pacnn", "own", "typo"):
        with pytest.raises(CrowdnetError, match=source):
            with_perspective(dataset, source).samples("test")


def test_qnrf_labels_follow_an_exif_rotation_only_if_they_fit_the_stored_pixels(tmp_path):
    folder, exif = tmp_path / "UCF-QNRF_ECCV18/Test", Image.Exif()
    exif[274] = 6
    for name, point in {"img_0001": [60, 10], "img_0002": [38, 60]}.items():
        write_image(folder / f"{name}.jpg", exif=exif)
        write_mat(folder / f"{name}_ann.mat", annPoints=[point])
    assert points_of(open_dataset("ucf_qnrf", tmp_path), "test") == [[[38, 60]], [[38, 60]]]


def write_worldexpo_roi(folder, height, width):
    x, y = [[0], [width], [width], [0]], [[0], [0], [height], [height]]
    write_mat(folder / "roi.mat", maskVerticesXCoordinates=x, maskVerticesYCoordinates=y)


def test_worldexpo_has_scenes_rois_and_maps(tmp_path):
    root = tmp_path / "WorldExpo10"
    for stage, scene in [("train", "100001"), ("train", "100002"), ("test", "104207")]:
        for n, points in enumerate([POINTS, []]):
            stem = f"{scene}_1.2.{n}"
            write_image(root / f"{stage}_frame" / (scene if stage == "test" else "") / f"{stem}.jpg")
            write_mat(root / f"{stage}_label/{scene}/{stem}.mat", point_position=points)
        write_worldexpo_roi(root / f"{stage}_label/{scene}", 48, 32)
        write_mat(root / f"{stage}_perspective/{scene}.mat", pMap=np.full(SIZE_HW, 9.0))
    dataset = with_perspective(open_dataset("worldexpo", tmp_path), "own")
    assert points_of(dataset, "test") == [POINTS[:1], []]
    assert [{s.scene for s in dataset.samples(split)} for split in ("train", "val")] == [
        {"100001"},
        {"100002"},
    ]
    assert all(s.roi.mean() == 0.5 and (s.perspective == 9).all() for s in dataset.samples("all"))


def test_venice(tmp_path):
    write_image(tmp_path / "venice/test_data/images/4895_000060.jpg")
    roi = np.uint8(np.indices(SIZE_HW)[1] > 32)
    write_mat(tmp_path / "venice/test_data/ground-truth/4895_000060.mat", annotation=POINTS, roi=roi)
    (sample,) = open_dataset("venice", tmp_path).samples("test")
    assert (sample.scene, sample.points_xy.tolist()) == ("4895", POINTS[1:])


def test_jhu_keeps_its_own_validation_split(tmp_path):
    labels = {"train": "10 20 4 4 1 0\n50 30 4 4 1 0\n", "val": "10 20 4 4 1 0", "test": ""}
    for stage, text in labels.items():
        write_image(tmp_path / f"jhu_crowd_v2.0/{stage}/images/0001.jpg")
        (tmp_path / f"jhu_crowd_v2.0/{stage}/gt").mkdir()
        (tmp_path / f"jhu_crowd_v2.0/{stage}/gt/0001.txt").write_text(text)
    assert [points_of(open_dataset("jhu", tmp_path), split) for split in labels] == [
        [POINTS],
        [POINTS[:1]],
        [[]],
    ]


def test_nwpu_tests_on_its_validation_list(tmp_path):
    root = tmp_path / "NWPU-Crowd"
    (root / "jsons").mkdir(parents=True)
    for listing, number, points in [("train", "0001", []), ("val", "0002", POINTS)]:
        write_image(root / f"images/{number}.jpg")
        (root / f"jsons/{number}.json").write_text(json.dumps({"points": points, "human_num": len(points)}))
        (root / f"{listing}.txt").write_text(f"{number} 1 2\n")
    dataset = open_dataset("nwpu", tmp_path)
    assert (points_of(dataset, "test"), points_of(dataset, "all")) == ([POINTS], [[], POINTS])


def test_real_shanghaitech_and_its_fixed_held_out_images(data_root):
    both = open_dataset("shanghaitech", data_root)
    held_out = [sample.name for sample in both.samples("val")]
    parts = [open_dataset(name, data_root) for name in ("sha_a", "sha_b")]
    assert held_out == [sample.name for part in parts for sample in part.samples("val")]
    assert [(len(part.samples("val")), heads(part.samples("val"))) for part in parts] == [
        (30, 15960),
        (30, 3682),
    ]
    assert heads(both.samples("train") + both.samples("val")) == 162_413 + 49_151
    assert heads(both.samples("test")) == 78_862 + 39_121


def test_real_ucf_cc_50_folds_test_each_image_once(data_root):
    dataset = open_dataset("ucf_cc_50", data_root)
    folds = [dataset.fold(number) for number in range(1, dataset.folds + 1)]
    assert [sample for fold in folds for sample in fold.samples("test")] == dataset.samples("all")
    assert heads(dataset.samples("all")) == 63_974
    for fold in folds:
        train, val, test = (set(fold.samples(split)) for split in ("train", "val", "test"))
        assert (len(train), len(val), len(test), len(train | val | test)) == (36, 4, 10, 50)


def test_real_mall_perspective_matches_people_in_the_first_frame(data_root):
    sample = open_dataset("mall", data_root).samples("train")[0]
    for head_row, feet_row in [(63, 120), (187, 275), (297, 408)]:
        assert (feet_row - head_row) / sample.perspective[head_row, 0] == pytest.approx(1.7, abs=0.15)


def test_real_label_files_in_the_formats_of_qnrf_and_worldexpo(data_root, tmp_path):
    examples = data_root / "format-samples"
    if not examples.exists():
        pytest.skip("needs the format samples")
    (tmp_path / "qnrf/Test").mkdir(parents=True)
    shutil.copy(examples / "ucf-qnrf/img_0001_ann.mat", tmp_path / "qnrf/Test")
    Image.new("L", (6000, 4000)).save(tmp_path / "qnrf/Test/img_0001.jpg")
    assert heads(open_dataset("ucf_qnrf", tmp_path).samples("test")) == 977
    write_worldexpo_roi(tmp_path / "expo/test_label/000002", 4000, 4000)
    (tmp_path / "expo/test_frame/000002").mkdir(parents=True)
    for path in (examples / "worldexpo-style").glob("000002*"):
        shutil.copy(
            path, tmp_path / "expo" / ("test_label" if path.suffix == ".mat" else "test_frame") / "000002"
        )
    assert heads(open_dataset("worldexpo", tmp_path).samples("test")) == 14 + 48
