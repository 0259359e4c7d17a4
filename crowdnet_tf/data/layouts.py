"""Finds a public set's folders and files, and says what is missing."""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from tqdm import tqdm

from crowdnet_tf.data.images import is_image_file
from crowdnet_tf.data.splits import natural_order
from crowdnet_tf.errors import CrowdnetError
from crowdnet_tf.geometry.mat import read_mat

_INCOMPLETE = "The data set is incomplete; unpack it again."


def find_set(root: Path, name_pattern: str, holds: str, layout: str) -> Path:
    """The folder with `holds` in it, at most two levels below `root`, whose path matches `name_pattern`."""
    for folder in chain([root.resolve()], sorted(root.glob("*/")), sorted(root.glob("*/*/"))):
        if re.search(name_pattern, folder.name, re.IGNORECASE) and any(folder.glob(holds)):
            return folder
    raise CrowdnetError(
        f"Found no {layout} in {root.absolute()}. Download the set and unpack it there, "
        "or name the folder that holds it with --data or CROWDNET_DATA."
    )


def existing(*alternatives: Path) -> Path:
    for path in alternatives:
        if path.exists():
            return path
    raise CrowdnetError(f"{alternatives[0]} is missing. {_INCOMPLETE}")


def images_in(folder: Path) -> list[Path]:
    images = sorted(filter(is_image_file, existing(folder).iterdir()), key=natural_order)
    if not images:
        raise CrowdnetError(f"{folder} holds no images. {_INCOMPLETE}")
    return images


def with_label_files(images: Path, labels: Path, label_name: str) -> Iterator[tuple[Path, Path]]:
    """Each image with its label file; `label_name` has a * for the image's stem. Neither may be missing."""
    pairs = {labels / label_name.replace("*", image.stem): image for image in images_in(images)}
    for label in labels.glob(label_name):
        if label not in pairs and not label.name.startswith(".") and label.name != "roi.mat":
            raise CrowdnetError(f"The image for {label} is missing. {_INCOMPLETE}")
    for label, image in tqdm(pairs.items(), "Reading labels", delay=2, leave=False, disable=None):
        yield image, existing(label)


def mat_values(path: Path, *keys: str) -> list[Any]:
    variables = read_mat(existing(path))
    if missing := [key for key in keys if key not in variables]:
        raise CrowdnetError(f"{path} has no variable {missing[0]}. Use the data set's original files.")
    return [variables[key] for key in keys]
