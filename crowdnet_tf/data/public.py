"""The public sets in their published layouts. A reader takes the data root and "training" or "test"."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from crowdnet_tf.data.images import image_orientation
from crowdnet_tf.data.layouts import existing, find_set, images_in, mat_values, with_label_files
from crowdnet_tf.data.points import count_outside, labelled_image
from crowdnet_tf.data.sample import Sample
from crowdnet_tf.data.splits import TrainAndVal, hold_out_by_size, hold_out_where
from crowdnet_tf.geometry.perspective import read_perspective
from crowdnet_tf.geometry.zones import polygon_coverage

# One image from each thirtieth of a part's crowd sizes, with no near-duplicate among its training images.
# The shipped weights were chosen on these, so they never change.
_SHANGHAITECH_HELD_OUT = {
    "A": (7, 22, 39, 40, 51, 68, 69, 81, 90, 94, 99, 111, 131, 139, 145,
          159, 164, 165, 166, 174, 222, 229, 237, 257, 270, 272, 280, 281, 288, 300),
    "B": (27, 65, 67, 76, 79, 91, 98, 106, 108, 121, 126, 147, 148, 160, 180,
          184, 190, 226, 234, 264, 283, 298, 314, 332, 338, 352, 361, 375, 384, 388),
}  # fmt: skip
_MALL_LAST_TRAINING_FRAME = 800
# Pixels per metre at a head's row where pMapN is 1, from model-labelled heights of adults in frame 1.
_MALL_PX_PER_M = 87


def _train_or_test(split: str) -> str:
    return "train" if split == "training" else "test"


def read_shanghaitech(root: Path, split: str, parts: str) -> list[Sample]:
    samples, stage = [], _train_or_test(split)
    for part in parts:
        pattern = rf"(part|shanghaitech)[-_ ]?{part}(_final)?$"
        folder = find_set(root, pattern, "*_data", f"ShanghaiTech/part_{part}") / f"{stage}_data"
        labels = existing(folder / "ground-truth", folder / "ground_truth")
        for image, label in with_label_files(folder / "images", labels, "GT_*.mat"):
            points_xy = mat_values(label, "image_info")[0][0]["location"]
            samples.append(labelled_image(f"{part}/{stage}/{image.name}", image, points_xy))
    return samples


def hold_out_shanghaitech(samples: list[Sample]) -> TrainAndVal:
    names = {f"{part}/train/IMG_{n}.jpg" for part, numbers in _SHANGHAITECH_HELD_OUT.items() for n in numbers}
    train, val = hold_out_where(samples, lambda sample: sample.name in names)
    return (train, val) if val else hold_out_by_size(samples)


def _read_ucf(folder: Path, prefix: str = "") -> list[Sample]:
    return [
        labelled_image(prefix + image.name, image, *mat_values(label, "annPoints"))
        for image, label in with_label_files(folder, folder, "*_ann.mat")
    ]


def read_ucf_cc_50(root: Path, split: str) -> list[Sample]:
    """Each image is a test image of one fold."""
    folder = find_set(root, r"ucf.?cc.?50", "*_ann.mat", "UCF_CC_50")
    return _read_ucf(folder) if split == "test" else []


def read_ucf_qnrf(root: Path, split: str) -> list[Sample]:
    stage = _train_or_test(split).title()
    folder = find_set(root, "qnrf", "T*", "UCF-QNRF_ECCV18") / stage
    return [_turned_with_image(sample) for sample in _read_ucf(folder, f"{stage}/")]


def _turned_with_image(sample: Sample) -> Sample:
    """Turn labels that fit the stored pixels of an EXIF-rotated photo better than the upright ones."""
    if count_outside(sample.points_xy, sample.size_hw) <= count_outside(
        sample.points_xy, sample.size_hw[::-1]
    ):
        return sample
    (x, y), (height, width) = sample.points_xy.T, sample.size_hw
    turns = {6: (width - y, x), 8: (y, height - x)}
    return replace(
        sample, points_xy=np.stack(turns.get(image_orientation(str(sample.image)), (x, y)), axis=1)
    )


def read_mall(root: Path, split: str) -> list[Sample]:
    folder = find_set(root, "mall", "mall_gt.mat", "mall_dataset/mall_gt.mat")
    (frames,) = mat_values(folder / "mall_gt.mat", "frame")
    area_weights, roi = mat_values(folder / "perspective_roi.mat", "pMapN", "roi")
    perspective = (_MALL_PX_PER_M / np.sqrt(area_weights.mean(axis=1, keepdims=True))).astype(np.float32)
    mask = roi["mask"] > 0
    numbered = {int(image.stem.removeprefix("seq_")): image for image in images_in(folder / "frames")}
    return [
        labelled_image(image.name, image, frames[number - 1]["loc"], perspective=perspective, roi=mask)
        for number, image in numbered.items()
        if (number > _MALL_LAST_TRAINING_FRAME) == (split == "test")
    ]


def read_worldexpo(root: Path, split: str) -> list[Sample]:
    folder, stage = find_set(root, "expo", "*_frame", "WorldExpo folder"), _train_or_test(split)
    frames = existing(folder / f"{stage}_frame")
    by_scene: dict[str, list[Sample]] = {}
    for scene_frames in sorted(frames.glob("*/")) or [frames]:
        for image in images_in(scene_frames):
            scene = image.name[:6] if scene_frames == frames else scene_frames.name
            (points_xy,) = mat_values(folder / f"{stage}_label/{scene}/{image.stem}.mat", "point_position")
            sample = labelled_image(f"{stage}/{scene}/{image.name}", image, points_xy, scene=scene)
            by_scene.setdefault(scene, []).append(sample)
    samples = []
    for scene, scene_samples in by_scene.items():
        roi_file = folder / f"{stage}_label/{scene}/roi.mat"
        x, y = mat_values(roi_file, "maskVerticesXCoordinates", "maskVerticesYCoordinates")
        size_hw = scene_samples[0].size_hw
        roi = polygon_coverage(np.stack([x.ravel(), y.ravel()], axis=1), size_hw, size_hw) > 0.5
        map_file = folder / f"{stage}_perspective/{scene}.mat"
        perspective = read_perspective(map_file) if map_file.exists() else None
        samples += [replace(sample, roi=roi, perspective=perspective) for sample in scene_samples]
    return samples


def read_venice(root: Path, split: str) -> list[Sample]:
    samples, stage = [], _train_or_test(split)
    folder = find_set(root, "venice", "*_data", "venice") / f"{stage}_data"
    labels = existing(folder / "ground-truth", folder / "ground_truth", folder / "images")
    for image, label in with_label_files(folder / "images", labels, "*.mat"):
        points_xy, roi = mat_values(label, "annotation", "roi")
        sequence = image.stem.rpartition("_")[0]
        samples.append(labelled_image(f"{stage}/{image.name}", image, points_xy, roi=roi > 0, scene=sequence))
    return samples


def read_jhu(root: Path, split: str) -> list[Sample]:
    folder = find_set(root, "jhu", "*/gt", "jhu_crowd_v2.0")
    samples = []
    for stage in ("train", "val") if split == "training" else ("test",):
        for image, label in with_label_files(folder / stage / "images", folder / stage / "gt", "*.txt"):
            points_xy = [line.split()[:2] for line in label.read_text("utf-8").splitlines() if line.strip()]
            samples.append(labelled_image(f"{stage}/{image.name}", image, points_xy))
    return samples


def hold_out_jhu(samples: list[Sample]) -> TrainAndVal:
    return hold_out_where(samples, lambda sample: sample.name.startswith("val/"))


def read_nwpu(root: Path, split: str) -> list[Sample]:
    """The published validation images are the test split, because the test labels are withheld."""
    folder = find_set(root, "nwpu", "jsons", "NWPU-Crowd")
    listing = existing(folder / ("train.txt" if split == "training" else "val.txt")).read_text("utf-8")
    samples = []
    for number in [line.split()[0] for line in listing.splitlines() if line.strip()]:
        points_xy = json.loads(existing(folder / f"jsons/{number}.json").read_bytes())["points"]
        samples.append(labelled_image(f"{number}.jpg", existing(folder / f"images/{number}.jpg"), points_xy))
    return samples
