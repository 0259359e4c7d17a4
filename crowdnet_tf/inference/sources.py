"""From what a user names (files, folders, patterns, URLs, webcams) to a list of sources."""

import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from crowdnet_tf.data.images import IMAGE_SUFFIXES
from crowdnet_tf.data.splits import natural_order

FileName = str | os.PathLike[str]

VIDEO_SUFFIXES = frozenset(
    {".3gp", ".264", ".265", ".asf", ".avi", ".dav", ".flv", ".h264", ".h265", ".hevc", ".m2ts", ".m4v"}
    | {".mjpeg", ".mjpg", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".ts", ".webm"}
    | {".wmv"}
)
_LISTED_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES
_OWN_OUTPUT = re.compile(r"\.(heatmap|top-down|counts)(-\d+)?\.(jpg|png|mp4)$")
_URL = re.compile(r"[a-z][a-z0-9+]+://", re.IGNORECASE)
_WEBCAM = re.compile(r"\d{1,2}|/dev/video\d+")
_LOGIN = re.compile(r"^[^:]*:/*(.*@)", re.DOTALL)
_SECRET_VALUE = re.compile(r"(?:pas|pw|psw|token|key|secret|auth|sig|\bp\b)[\w-]*=([^&]*)", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Source:
    """One input. Only `name` may be shown or written: `location` can hold a password."""

    name: str
    kind: Literal["image", "video", "url", "webcam", "nothing"]
    location: str = field(repr=False)


def find_sources(named: FileName | int | Iterable[FileName | int | Source]) -> list[Source]:
    """The sources in the order given, those of a folder or pattern in the natural order of their names."""
    names = [named] if isinstance(named, str | os.PathLike | int) else named
    return [found for name in names for found in ([name] if isinstance(name, Source) else _expand(str(name)))]


def without_secrets(url: str) -> str:
    """The URL without its login, and with the values of parameters such as `password=` starred."""
    letters = list(url)
    for match in _SECRET_VALUE.finditer(url):
        letters[match.start(1) : match.end(1)] = ["\0"] * len(match[1])
    if login := _LOGIN.match(url):
        letters[login.start(1) : login.end(1)] = []
    return re.sub("\0+", "***", "".join(letters))


def _expand(name: str) -> Iterator[Source]:
    if _URL.match(name):
        yield Source(without_secrets(name), "url", name)
    elif os.path.isfile(name):  # noqa: PTH113 (a Path raises on very long names, and takes "" for ".")
        yield _file_source(name)
    elif _WEBCAM.fullmatch(name) and not Path(name).is_dir():
        yield Source(f"webcam {name}", "webcam", name)
    else:
        unreadable: list[OSError] = []
        found = _media_files(name, unreadable.append)
        yield from map(_file_source, found)
        yield from (Source(error.filename, "nothing", error.filename) for error in unreadable)
        if not found and not unreadable:  # perhaps a mistyped URL
            yield Source(without_secrets(name) if ":" in name else name, "nothing", name)


def _media_files(folder_or_pattern: str, on_error: Callable[[OSError], None]) -> list[str]:
    matches = [folder_or_pattern]
    if not os.path.isdir(folder_or_pattern):  # noqa: PTH112
        matches = glob.glob(folder_or_pattern, recursive=True)  # noqa: PTH207 (Path takes no absolute pattern)
    files: set[str] = set()
    for match in matches:
        files.update(map(str, _walk(match, on_error)) if Path(match).is_dir() else [str(Path(match))])
    return sorted(filter(_is_media, files), key=lambda name: (natural_order(name), name))


def _walk(top: str, on_error: Callable[[OSError], None]) -> Iterator[Path]:
    for folder, subfolders, names in os.walk(top, onerror=on_error):
        subfolders[:] = [name for name in subfolders if not name.startswith(".")]
        yield from (Path(folder, name) for name in names)


def _is_media(name: str) -> bool:
    path = Path(name)
    is_stray = path.name.startswith(".") or _OWN_OUTPUT.search(name)
    return path.suffix.lower() in _LISTED_SUFFIXES and not is_stray


def _file_source(name: str) -> Source:
    return Source(name, "video" if Path(name).suffix.lower() in VIDEO_SUFFIXES else "image", name)
