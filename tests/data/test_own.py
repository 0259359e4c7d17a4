import json

import numpy as np
import pytest

from crowdnet_tf.data.datasets import open_dataset, with_perspective
from crowdnet_tf.errors import CrowdnetError
from tests.data.labelled import labelled_folder, write_coco, write_csv, write_cvat, write_image, write_labelme

HEADS = {
    "a/1.jpg": [[10.5, 20], [60, 5]],
    "b/1.jpg": [[3, 4]],
    "1.v2.jpg": [[30, 40]],
    "Straße.png": [[5, 6]],
}


def heads_in(folder, split="all"):
    return {sample.name: sample.points_xy.tolist() for sample in open_dataset(folder).samples(split)}


@pytest.mark.parametrize("write", [write_csv, write_labelme, write_cvat, write_coco])
def test_every_format_gives_the_same_points(tmp_path, write):
    (labelled_folder(tmp_path, HEADS, write) / "Thumbs.db").write_bytes(b"\0")
    assert heads_in(tmp_path) == HEADS


@pytest.mark.parametrize("write", [write_csv, write_labelme, write_cvat])
def test_empty_frames_are_kept_and_unlabelled_ones_are_not(tmp_path, write, caplog):
    heads = HEADS | {"nobody.jpg": []}
    write_image(labelled_folder(tmp_path, heads, write) / "unseen.jpg")
    assert heads_in(tmp_path) == heads
    assert "unseen.jpg" in caplog.text


def test_an_image_that_an_export_merely_lists_is_not_empty_until_a_csv_says_so(tmp_path):
    labelled_folder(tmp_path, HEADS | {"listed.jpg": []}, write_coco)
    assert heads_in(tmp_path) == HEADS
    write_csv(tmp_path, {"listed.jpg": []})
    assert heads_in(tmp_path)["listed.jpg"] == []


def test_drafts_are_pointed_out_and_yield_to_reviewed_labels(tmp_path, caplog):
    labelled_folder(tmp_path, HEADS | {"blank.jpg": []}, lambda *args: None)
    write_labelme(tmp_path, HEADS | {"blank.jpg": []}, flags={"model-labelled": True})
    write_csv(tmp_path, {"b/1.jpg": [[7, 7]]})
    assert heads_in(tmp_path) == HEADS | {"b/1.jpg": [[7, 7]]}
    assert "3 images have model-labelled drafts" in caplog.text


def test_other_classes_and_bodies_beside_heads_are_not_counted(tmp_path):
    def box(label, *corners):
        return {"label": label, "shape_type": "rectangle", "points": np.reshape(corners, (2, 2)).tolist()}

    shapes = {
        "both.jpg": [box("Head", 10, 2, 14, 6), box("person", 8, 2, 16, 38), box("car", 30, 30, 60, 40)],
        "misspelt.jpg": [box("haed", 10, 2, 14, 6)],
        "body.jpg": [box("person", 8, 2, 16, 38)],
        "outlined.jpg": [{"label": "person", "shape_type": "polygon", "points": [[1, 1], [9, 1], [5, 9]]}],
    }
    for name, drawn in shapes.items():
        write_image(tmp_path / name).with_suffix(".json").write_text(json.dumps({"shapes": drawn}))
    assert heads_in(tmp_path) == {"both.jpg": [[12, 4]], "body.jpg": [[12, 5]]}


def test_cvat_tracks_and_coco_skeletons(tmp_path):
    write_image(tmp_path / "images/frame_000003.PNG")
    (tmp_path / "annotations.xml").write_text(
        '<annotations><track label="head"><points frame="3" outside="0" points="4,5"/>'
        '<points frame="4" outside="1" points="4,5"/></track></annotations>'
    )
    write_image(tmp_path / "pose.jpg")
    person = {"image_id": 1, "category_id": 1, "keypoints": [10, 8, 2, 14, 8, 2, 0, 0, 0, 12, 40, 2]}
    category = {"id": 1, "name": "person", "keypoints": ["left_eye", "right_eye", "nose", "left_ankle"]}
    coco = {"images": [{"id": 1, "file_name": "pose.jpg"}], "annotations": [person], "categories": [category]}
    (tmp_path / "coco.json").write_text(json.dumps(coco))
    assert heads_in(tmp_path) == {"images/frame_000003.PNG": [[4, 5]], "pose.jpg": [[12, 8]]}


def test_names_from_another_machine_find_their_images(tmp_path):
    labelled_folder(tmp_path, HEADS)
    written = ["C:\\shots\\A\\1.JPG", "./b/1.jpg", "1.v2", "Straße.png"]
    write_csv(tmp_path, dict(zip(written, HEADS.values(), strict=True)))
    assert heads_in(tmp_path) == HEADS


def test_split_folders_with_the_same_file_names(tmp_path):
    for x, split in enumerate(["Train", "valid", "test"], start=2):
        labelled_folder(tmp_path / split, {"1.jpg": [[x, 9]]})
    found = [heads_in(tmp_path, split) for split in ("train", "val", "test")]
    assert found == [{"Train/1.jpg": [[2, 9]]}, {"valid/1.jpg": [[3, 9]]}, {"test/1.jpg": [[4, 9]]}]


def test_a_few_points_outside_move_to_the_edge(tmp_path, caplog):
    labelled_folder(tmp_path, {"a.jpg": [[-30, 10], [64, 48], [5, 5], [6, 6]]})
    np.testing.assert_allclose(heads_in(tmp_path)["a.jpg"], [[0, 10], [63.99, 47.99], [5, 5], [6, 6]], 1e-6)
    assert "Moved 1 points" in caplog.text


@pytest.mark.parametrize(
    ("heads", "message"),
    [
        ({"a/1.jpg": [[5, x] for x in range(4, 64, 2)]}, "x and y swapped"),
        ({"a/1.jpg": [[0.2, 0.7]]}, "between 0 and 1"),
        ({"1.jpg": [[5, 5]]}, "whole path"),
        ({"gone.jpg": [[5, 5]]}, "no such image"),
        ({"a/1.jpg": [[5, 5]], "./a/1.jpg": [[9, 9]]}, "labelled twice"),
        ({}, "no head labels"),
    ],
)
def test_labels_that_cannot_be_right_are_refused(tmp_path, heads, message):
    write_csv(labelled_folder(tmp_path, HEADS), heads)
    with pytest.raises(CrowdnetError, match=message):
        open_dataset(tmp_path)


def test_resized_images_and_damaged_exports_are_refused(tmp_path):
    write_image(labelled_folder(tmp_path, HEADS, write_cvat) / "b/1.jpg", (96, 128))
    with pytest.raises(CrowdnetError, match="resized"):
        open_dataset(tmp_path)
    (tmp_path / "annotations.xml").write_text("<annotations><ima")
    with pytest.raises(CrowdnetError, match=r"annotations\.xml"):
        open_dataset(tmp_path)


def test_a_scene_file_gives_roi_and_perspective(tmp_path):
    people = [{"head": [30, 5], "feet": [30, 10]}, {"head": [30, 25], "feet": [30, 45]}]
    scene = {"roi": [[0, 0], [32, 0], [32, 48], [0, 48]], "people": people}
    (labelled_folder(tmp_path, {"a.jpg": [[10, 20], [60, 5]]}) / "scene.json").write_text(json.dumps(scene))
    dataset = with_perspective(open_dataset(tmp_path))
    (sample,) = dataset.samples("all")
    assert (dataset.perspective_source, sample.points_xy.tolist(), sample.roi.mean()) == (
        "own",
        [[10, 20]],
        0.5,
    )
    assert sample.perspective[25, 0] == pytest.approx(20 / 1.7, rel=0.05)
    (tmp_path / "scene.json").rename(tmp_path / "camera.json")
    (again,) = with_perspective(open_dataset(tmp_path), tmp_path / "camera.json").samples("all")
    np.testing.assert_array_equal(again.perspective, sample.perspective)
