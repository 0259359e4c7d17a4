"""Matches the names in label files to image files."""

import unicodedata
from collections import defaultdict
from pathlib import Path, PurePosixPath

from crowdnet_tf.data.images import IMAGE_SUFFIXES
from crowdnet_tf.data.label_files import Labelling
from crowdnet_tf.errors import CrowdnetError


class ImageIndex:
    """Finds the image that a label file means, whatever machine's path and letter case it used."""

    def __init__(self, images: list[Path]) -> None:
        self._by_name = defaultdict(list)
        for image in images:
            self._by_name[plain_name(image.name)].append(image)
            self._by_name[plain_name(image.stem)].append(image)

    def find(self, labelling: Labelling) -> Path:
        source = labelling.source
        written = PurePosixPath(plain_name(labelling.image_name).replace("\\", "/"))
        # LabelMe opens the file beside an image, also after both were renamed or copied.
        beside = [image for image in self._by_name[plain_name(source.stem)] if image.parent == source.parent]
        if len(beside) == 1 and labelling.is_sidecar:
            return beside[0]
        names = [written.name, written.name.removeprefix("'")]
        names += [written.stem] if written.suffix in IMAGE_SUFFIXES else []
        candidates = next((self._by_name[name] for name in names if self._by_name[name]), None)
        if not candidates:
            raise CrowdnetError(
                f"{source} labels {labelling.image_name!r}, but the folder has no such image. "
                "Add the image, or remove its labels."
            )

        def closeness(image: Path) -> tuple[int, int, bool, bool]:
            folders = PurePosixPath(plain_name(image.parent.as_posix())).parts
            return (
                _shared_length(folders[::-1], written.parent.parts[::-1]),
                _shared_length(image.parent.parts, source.parent.parts),
                image.parent == source.parent,
                image.name == labelling.image_name,
            )

        best, *others = sorted(candidates, key=closeness, reverse=True)
        if others and closeness(others[0]) == closeness(best):
            raise CrowdnetError(
                f"{labelling.image_name!r} in {source} may be {best} or {others[0]}. Write its whole path."
            )
        return best


def plain_name(name: str) -> str:
    """A name without the differences that a person does not see."""
    return unicodedata.normalize("NFKC", name).casefold().strip()


def _shared_length(a: tuple[str, ...], b: tuple[str, ...]) -> int:
    return next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))
