"""A folder of a user's own images and labels as a data set."""

import logging
import re
from dataclasses import replace
from functools import cache
from pathlib import Path, PurePosixPath

import numpy as np

from crowdnet_tf.data.image_index import ImageIndex, plain_name
from crowdnet_tf.data.images import is_image_file
from crowdnet_tf.data.label_files import LABEL_SUFFIXES, Labelling, read_label_file
from crowdnet_tf.data.points import fit_points, labelled_image, refuse_misfits, some
from crowdnet_tf.data.sample import Sample
from crowdnet_tf.data.splits import Dataset, TrainAndVal, hold_out_endings, hold_out_where, natural_order
from crowdnet_tf.errors import CrowdnetError
from crowdnet_tf.geometry.scene import Scene
from crowdnet_tf.geometry.zones import polygon_coverage

log = logging.getLogger(__name__)

_SPLIT_OF_FOLDER = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}
_PERSON = re.compile(
    r"(head|face|person|human|pedestrian|visitor|adult|kid)s?|people|child(ren)?|(wo)?m[ae]n"
)


def open_folder(folder: Path) -> Dataset:
    files = [
        path
        for path in sorted(folder.rglob("*"), key=natural_order)
        if not any(part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts)
    ]
    images = [path for path in files if is_image_file(path)]
    if not images:
        raise CrowdnetError(f"{folder} holds no images. Put the images and their labels there.")
    labellings = [x for path in files if path.suffix.lower() in LABEL_SUFFIXES for x in read_label_file(path)]
    samples = _samples(folder, images, labellings)
    if not samples:
        raise CrowdnetError(
            f"{folder} holds no head labels. Add a CSV with the columns image, x and y, "
            "or points or boxes exported from LabelMe, CVAT or COCO. "
            "A public set goes by its name, with --data."
        )
    if all(sample.points_xy.max(initial=0) <= 1 for sample in samples) and any(
        s.points_xy.any() for s in samples
    ):
        raise CrowdnetError(f"All points in {folder} lie between 0 and 1. Give x and y in pixels.")
    scene_files = {path.parent: path for path in files if path.name.lower() == "scene.json"}
    training, test = hold_out_where(
        fit_points(_with_scenes(samples, scene_files)), lambda s: _split(s) == "test"
    )
    return Dataset(str(folder), {"training": training, "test": test}.__getitem__, _hold_out)


def _split(sample: Sample) -> str:
    folders = PurePosixPath(sample.name.lower()).parts[:-1]
    return next((_SPLIT_OF_FOLDER[name] for name in folders if name in _SPLIT_OF_FOLDER), "train")


def _hold_out(samples: list[Sample]) -> TrainAndVal:
    train, val = hold_out_where(samples, lambda sample: _split(sample) == "val")
    return (train, val) if val else hold_out_endings(samples)


def _samples(folder: Path, images: list[Path], labellings: list[Labelling]) -> list[Sample]:
    head_labels = _head_labels(folder, labellings)
    index = ImageIndex(images)
    found: dict[Path, tuple[Labelling, np.ndarray]] = {}
    for labelling in sorted(labellings, key=lambda labelling: labelling.is_draft):
        if (points_xy := _heads(labelling, head_labels)) is None:
            continue
        image = index.find(labelling)
        first, first_xy = found.setdefault(image, (labelling, points_xy))
        if (
            first is not labelling
            and first.is_draft == labelling.is_draft
            and not _same_points(first_xy, points_xy)
        ):
            raise CrowdnetError(
                f"{image} is labelled twice, differently: as {first.image_name!r} in {first.source} "
                f"and as {labelling.image_name!r} in {labelling.source}. Keep one."
            )
    if found and (unlabelled := [image.relative_to(folder) for image in images if image not in found]):
        log.warning(
            "Left out %d images without head labels: %s. For a frame with nobody in it, "
            "add a CSV row with its name and blank x and y.",
            *(len(unlabelled), some(unlabelled)),
        )
    if drafts := [labelling.source.name for labelling, _ in found.values() if labelling.is_draft]:
        log.warning(
            "%d images have model-labelled drafts that are not marked as reviewed: %s. An error measured "
            "on them flatters the model. Correct them in LabelMe, and clear the flag.",
            *(len(drafts), some(drafts)),
        )
    return [_sample(folder, image, *found[image]) for image in images if image in found]


def _sample(folder: Path, image: Path, labelling: Labelling, points_xy: np.ndarray) -> Sample:
    name = image.relative_to(folder)
    camera = "/".join(part for part in name.parts[:-1] if part.lower() not in (*_SPLIT_OF_FOLDER, "images"))
    sample = labelled_image(name.as_posix(), image, points_xy, scene=camera or None)
    if labelling.size_hw and labelling.size_hw != sample.size_hw:
        raise CrowdnetError(
            f"{image} is {sample.size_hw[1]}x{sample.size_hw[0]}, but {labelling.source} was made on "
            f"{labelling.size_hw[1]}x{labelling.size_hw[0]}. It was resized or rotated; use the original."
        )
    refuse_misfits([sample], tolerated_share=0.2)
    return sample


def _same_points(a_xy: np.ndarray, b_xy: np.ndarray) -> bool:
    return a_xy.shape == b_xy.shape and np.allclose(np.sort(a_xy, axis=0), np.sort(b_xy, axis=0), atol=1)


def _head_labels(folder: Path, labellings: list[Labelling]) -> set[str]:
    """The classes that mark people: those named so, or else the only one."""
    marks = [mark for labelling in labellings for mark in labelling.marks]
    labels = {mark.label for mark in marks if mark.label and mark.shape != "other"}
    people = {
        label for label in labels if any(map(_PERSON.fullmatch, re.findall("[a-z]+", plain_name(label))))
    }
    if not people and len(set(map(plain_name, labels))) > 1:
        raise CrowdnetError(f'Which of {some(sorted(labels))} marks people in {folder}? Name it "head".')
    people = people or labels
    if others := {mark.label for mark in marks if mark.label} - people:
        log.warning("Not counted as people: the shapes labelled %s.", some(sorted(others)))
    return people | {""}


def _heads(labelling: Labelling, head_labels: set[str]) -> np.ndarray | None:
    """The image's head points, or None if it does not count as labelled."""
    people = [mark for mark in labelling.marks if mark.label in head_labels]
    if any(mark.shape == "other" for mark in people):
        log.warning(
            "%s marks people by a polygon, line or crowd region, which gives no heads.", labelling.image_name
        )
        return None
    if not people and (labelling.marks or not labelling.may_be_empty):
        return None
    # Where both heads and bodies are drawn, a body's box would count its person again.
    if any("head" in mark.label.lower() for mark in people):
        people = [mark for mark in people if mark.shape == "point" or "head" in mark.label.lower()]
    return np.array([(mark.x, mark.y) for mark in people]).reshape(-1, 2)


def _with_scenes(samples: list[Sample], scene_files: dict[Path, Path]) -> list[Sample]:
    """Give each image the ROI and perspective of the nearest scene.json above it."""

    @cache
    def maps(path: Path, size_hw: tuple[int, int]) -> tuple[np.ndarray | None, np.ndarray | None]:
        scene = Scene.load(path)
        roi = polygon_coverage(scene.view(size_hw).roi, size_hw, size_hw) > 0.5 if scene.file.roi else None
        return roi, scene.perspective(size_hw)

    def placed(sample: Sample) -> Sample:
        for parent in Path(str(sample.image)).parents:
            if parent in scene_files:
                roi, perspective = maps(scene_files[parent], sample.size_hw)
                return replace(sample, roi=roi, perspective=perspective)
        return sample

    return [placed(sample) for sample in samples]
