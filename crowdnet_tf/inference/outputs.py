"""The output folder. Every file in it is newly made, so nothing is ever overwritten."""

import itertools
import logging
import os
import re
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

import numpy as np
from PIL import Image

from crowdnet_tf.geometry.scene import Scene
from crowdnet_tf.inference.frames import Failure
from crowdnet_tf.inference.result import Result
from crowdnet_tf.inference.rows import CsvRows, JsonRows
from crowdnet_tf.inference.sources import Source
from crowdnet_tf.inference.timeline import Timeline

logger = logging.getLogger(__name__)

KINDS = ("results", "heatmap", "top-down", "counts", "density")
_LONGEST_NAME_BYTES = 200


class OutputFolder:
    """Saves outcomes as they come. The rows are always saved; `save` chooses among the other `KINDS`.

    With nothing chosen it saves all but the density arrays of video, which take gigabytes an hour.
    """

    def __init__(
        self, folder: Path, sources: Sequence[Source], scene: Scene | None, save: Collection[str] = ()
    ) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._names = _Names(folder, sources)
        self._photo_kinds = set(save or KINDS) - (set() if scene and scene.file.ground else {"top-down"})
        self._video_kinds = self._photo_kinds - (set() if save else {"density"})
        self._clips: dict[Source, _Clip] = {}
        self._open = ExitStack()
        self._tables = []
        for suffix, rows in ((".csv", CsvRows(scene)), (".jsonl", JsonRows())):
            path = self._names.claim(folder / "results", suffix)
            file = self._open.enter_context(path.open("w", 1, "utf-8", "backslashreplace"))
            file.write(rows.header)
            self._tables.append((file, rows))
            logger.info("Writing %s", path)
        # Ctrl-C interrupts only the main thread, so it never leaves a file half written.
        self._writer = ThreadPoolExecutor(1)

    def add(self, source: Source, outcome: Result | Failure) -> None:
        self._writer.submit(self._write, source, outcome).result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._writer:
            self._writer.submit(self._close).result()

    def _write(self, source: Source, outcome: Result | Failure) -> None:
        for file, rows in self._tables:
            file.write(rows.line(outcome))
        for finished in [other for other in self._clips if other is not source and other.kind == "video"]:
            self._clips.pop(finished).close()
        if isinstance(outcome, Failure):
            return
        if outcome.frame is None:
            self._write_photo(source, outcome)
            return
        if source not in self._clips:
            self._clips[source] = _Clip(source, self._names, self._video_kinds)
        self._clips[source].add(outcome)

    def _write_photo(self, source: Source, result: Result) -> None:
        if "heatmap" in self._photo_kinds:
            _save_picture(result.plot(), self._names.new(source, "heatmap", ".jpg"))
        if "top-down" in self._photo_kinds:
            _save_picture(result.plot_top_down(), self._names.new(source, "top-down", ".png"))
        if "density" in self._photo_kinds:
            np.save(self._names.new(source, "density", ".npy"), result.density)

    def _close(self) -> None:
        with self._open:
            for clip in self._clips.values():
                self._open.callback(clip.close)


class _Names:
    """Files are named after their source, whole, in the same subfolders. A second run's end in `-2`."""

    def __init__(self, folder: Path, sources: Sequence[Source]) -> None:
        self._folder = folder
        parents = {_parts(source)[:-1] for source in sources if source.kind in ("image", "video")}
        self._shared_depth = len(os.path.commonprefix(list(parents)))  # noqa: RUF071 (of whole parts)
        self._run = next(
            n for n in itertools.count(1) if not _numbered(folder / "results", n, ".csv").exists()
        )

    def new(self, source: Source, kind: str, suffix: str) -> Path:
        subfolders: Sequence[str] = ()
        name = re.sub(r"[^\w.]+", "-", source.name)
        if source.kind in ("image", "video"):
            *subfolders, name = _parts(source)[self._shared_depth :]
        name = os.fsencode(name)[-_LONGEST_NAME_BYTES:].decode(errors="ignore")
        return self.claim(self._folder.joinpath(*subfolders, f"{name}.{kind}"), suffix)

    def claim(self, stem: Path, suffix: str) -> Path:
        """A new empty file, or a new folder if there is no suffix."""
        stem.parent.mkdir(parents=True, exist_ok=True)
        number = self._run
        while True:
            path = _numbered(stem, number, suffix)
            with suppress(FileExistsError):
                (path.touch if suffix else path.mkdir)(exist_ok=False)
                return path
            number += 1


class _Clip:
    """The outputs of one video. Its top-down map is that of the busiest frame."""

    def __init__(self, source: Source, names: _Names, kinds: Collection[str]) -> None:
        from crowdnet_tf.inference.video import VideoWriter  # photos need no PyAV

        self._source, self._names, self._kinds = source, names, kinds
        self._video = VideoWriter(names.new(source, "heatmap", ".mp4")) if "heatmap" in kinds else None
        self._densities = names.new(source, "density", "") if "density" in kinds else None
        self._timeline = Timeline()
        self._busiest: Result | None = None

    def add(self, result: Result) -> None:
        self._timeline.add(result)
        if self._busiest is None or result.count > self._busiest.count:
            self._busiest = result
        if self._video:
            self._video.write(result.plot(), result.time_s or 0)
        if self._densities:
            np.save(self._densities / f"{result.frame:07d}.npy", result.density)

    def close(self) -> None:
        if self._video:
            self._video.close()
        if "counts" in self._kinds:
            self._timeline.save(self._names.new(self._source, "counts", ".png"), self._source.name)
        if "top-down" in self._kinds and self._busiest:
            _save_picture(self._busiest.plot_top_down(), self._names.new(self._source, "top-down", ".png"))


def _parts(source: Source) -> tuple[str, ...]:
    return Path(os.path.abspath(source.location)).parts[1:]  # noqa: PTH100 (a link keeps its own name)


def _numbered(stem: Path, number: int, suffix: str) -> Path:
    return stem.with_name(stem.name + (f"-{number}" if number > 1 else "") + suffix)


def _save_picture(picture_rgb: np.ndarray, path: Path) -> None:
    Image.fromarray(picture_rgb).save(path, quality=90, compress_level=1)
