"""Label files of every supported tool as one record: CSV, LabelMe, CVAT and COCO."""

import json
import logging
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple
from xml.etree import ElementTree

import numpy as np

from crowdnet_tf.data.label_csv import read_csv_points
from crowdnet_tf.errors import CrowdnetError

log = logging.getLogger(__name__)

LABEL_SUFFIXES = frozenset({".csv", ".tsv", ".json", ".xml"})
_HEAD_KEYPOINTS = ("head", "nose", "eye", "ear")


class Mark(NamedTuple):
    """One shape drawn on an image, reduced to a point. An "other" shape has no meaningful point."""

    label: str
    shape: Literal["point", "box", "other"]
    x: float = 0
    y: float = 0


@dataclass
class Labelling:
    """What one file says about one image.

    Attributes:
        size_hw: The size that the file declares.
        may_be_empty: Whether no marks mean nobody. CVAT and COCO also list images that no one looked at.
        is_draft: Model-labelled, and not yet reviewed.
        is_sidecar: The file holds one image's labels, and is usually named after it.
    """

    source: Path
    image_name: str
    marks: list[Mark] = field(default_factory=list)
    size_hw: tuple[int, int] | None = None
    may_be_empty: bool = True
    is_draft: bool = False
    is_sidecar: bool = False


def read_label_file(path: Path) -> list[Labelling]:
    """The file's labels; none if it is some other JSON, XML or table."""
    try:
        match path.suffix.lower():
            case ".xml":
                return list(_cvat(path, ElementTree.parse(path).getroot()))
            case ".json":
                match json.loads(path.read_bytes()):
                    case {"shapes": list()} as document:
                        return [_labelme(path, document)]
                    case {"images": list(), "annotations": list()} as document:
                        return _coco(path, document)
                return []
        return _csv(path)
    except (ElementTree.ParseError, ValueError, LookupError, TypeError, AttributeError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise CrowdnetError(f"Cannot read the labels in {path}: {cause}. Export them again.") from error


def _csv(path: Path) -> list[Labelling]:
    points = read_csv_points(path)
    if points is None:
        log.warning("Passed over %s: no row of it names the columns image, x and y.", path)
        return []
    return [Labelling(path, name, [Mark("", "point", *xy) for xy in xys]) for name, xys in points.items()]


def _size_hw(height: Any, width: Any) -> tuple[int, int] | None:
    return (int(float(height)), int(float(width))) if height and width else None


def _box(label: str, corners_xy: Any) -> Mark:
    """The centre of a box around a head; near the top of a tall one, which is around a whole person."""
    corners = np.asarray(corners_xy, float).reshape(-1, 2)
    (left, top), (width, height) = corners.min(axis=0), np.ptp(corners, axis=0)
    is_body = height > 1.5 * width and "head" not in label.casefold()
    return Mark(label, "box", left + width / 2, top + height / (12 if is_body else 2))


def _labelme(path: Path, document: dict[str, Any]) -> Labelling:
    marks = []
    for shape in document["shapes"]:
        label, points = str(shape.get("label") or ""), shape["points"]
        match shape.get("shape_type"):
            case "point" | "points":
                marks += [Mark(label, "point", float(x), float(y)) for x, y in points]
            case "circle":
                marks.append(Mark(label, "point", *map(float, points[0])))
            case "rectangle":
                marks.append(_box(label, points))
            case _:
                marks.append(Mark(label, "other"))
    flags = document.get("flags") or {}
    size_hw = _size_hw(document.get("imageHeight"), document.get("imageWidth"))
    is_draft = any(is_set and "model" in flag.casefold() for flag, is_set in flags.items())
    name = str(document.get("imagePath") or path.stem)
    return Labelling(path, name, marks, size_hw, not is_draft, is_draft, is_sidecar=True)


def _cvat(path: Path, root: ElementTree.Element) -> Iterator[Labelling]:
    if root.tag != "annotations":
        return
    for image in root.iterfind("image"):
        marks = [mark for shape in image for mark in _cvat_marks(shape, shape.get("label", ""))]
        is_empty = any(tag.get("label", "").casefold() == "empty" for tag in image.iterfind("tag"))
        size_hw = _size_hw(image.get("height"), image.get("width"))
        yield Labelling(path, image.attrib["name"], marks, size_hw, is_empty)
    by_frame: dict[int, list[Mark]] = defaultdict(list)
    for track in root.iterfind("track"):
        for shape in track:
            if shape.get("outside") != "1":
                by_frame[int(shape.attrib["frame"])] += _cvat_marks(shape, track.get("label", ""))
    size_hw = _size_hw(root.findtext(".//original_size/height"), root.findtext(".//original_size/width"))
    for frame, marks in by_frame.items():
        yield Labelling(path, f"frame_{frame:06d}", marks, size_hw, may_be_empty=False)


def _cvat_marks(shape: ElementTree.Element, label: str) -> list[Mark]:
    match shape.tag:
        case "points":
            pairs = [pair.split(",") for pair in shape.attrib["points"].split(";")]
            return [Mark(label, "point", float(x), float(y)) for x, y in pairs]
        case "box":
            return [_box(label, [shape.attrib[edge] for edge in ("xtl", "ytl", "xbr", "ybr")])]
        case "ellipse":
            return [Mark(label, "point", float(shape.attrib["cx"]), float(shape.attrib["cy"]))]
    return [] if shape.tag == "tag" else [Mark(label, "other")]


def _coco(path: Path, document: dict[str, Any]) -> list[Labelling]:
    categories = {category["id"]: category for category in document.get("categories") or []}
    images = {
        image["id"]: Labelling(
            path, str(image["file_name"]), [], _size_hw(image.get("height"), image.get("width")), False
        )
        for image in document["images"]
    }
    for annotation in document["annotations"]:
        category = categories.get(annotation.get("category_id"), {})
        images[annotation["image_id"]].marks += _coco_marks(annotation, category)
    return list(images.values())


def _coco_marks(annotation: dict[str, Any], category: dict[str, Any]) -> list[Mark]:
    label, joints = str(category.get("name", "")), category.get("keypoints") or []
    if annotation.get("iscrowd"):
        return [Mark(label, "other")]
    keypoints = np.asarray(annotation.get("keypoints") or [], float).reshape(-1, 3)
    if len(joints) > 1 and len(keypoints):
        head = keypoints[[any(part in joint.casefold() for part in _HEAD_KEYPOINTS) for joint in joints]]
        head = head[head[:, 2] > 0]
        keypoints = head.mean(axis=0, keepdims=True) if len(head) else head
    if points := [Mark(label, "point", x, y) for x, y, visibility in keypoints if visibility > 0]:
        return points
    left, top, width, height = map(float, annotation["bbox"])
    return [_box(label, [left, top, left + width, top + height])]
