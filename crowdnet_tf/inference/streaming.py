"""Counting many sources: reading, inference and the caller's own work all overlap."""

import math
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from tqdm import tqdm

from crowdnet_tf.data.images import image_size_hw, read_image
from crowdnet_tf.errors import CrowdnetError
from crowdnet_tf.inference.frames import Failure, Frame
from crowdnet_tf.inference.limits import SteadyLimits
from crowdnet_tf.inference.overlap import overlapped
from crowdnet_tf.inference.result import Result
from crowdnet_tf.inference.sources import Source

if TYPE_CHECKING:
    from crowdnet_tf.inference.live import Cameras

PIXELS_IN_FLIGHT = 40_000_000

Measure = Callable[[np.ndarray, Source, int | None, float | None], Result]
_Read = tuple[Source, Frame | Failure]
_Counted = tuple[Source, Result | Failure]


class Counting:
    """One pass over sources: files and recordings in order, then all live ones side by side."""

    def __init__(self, measure: Measure, workers: int, every: int, reconnect_s: float, bar: tqdm) -> None:
        self._measure = measure
        self._workers = workers
        self._every = every
        self._reconnect_s = reconnect_s
        self._bar = bar
        self._cameras: Cameras | None = None
        self._stopped = False
        self._abandoned: set[Source] = set()

    def run(self, sources: list[Source]) -> Generator[_Counted, None, None]:
        try:
            recorded = (read for source in sources for read in self._read(source))
            yield from self._count_all(recorded, slots=2 * self._workers)
            if self._cameras is not None:  # a frame that waits for a worker only grows old
                yield from self._count_all(iter(self._cameras), min(self._workers, 1 + len(self._cameras)))
        finally:
            self._stopped = True

    def _count_all(self, reads: Iterator[_Read], slots: int) -> Iterator[_Counted]:
        limits: dict[Source, SteadyLimits] = {}
        with closing(overlapped(self._count, reads, slots, _share_of_memory)) as outcomes:
            for source, frame, outcome in outcomes:
                if source in self._abandoned:
                    continue
                if isinstance(outcome, Result):
                    if outcome.frame is not None:
                        outcome = limits.setdefault(source, SteadyLimits()).apply(outcome)
                elif isinstance(frame, Frame) and frame.number is not None and source not in limits:
                    self._abandoned.add(source)  # such as for a scene that does not fit: say it once
                self._bar.update()
                yield source, outcome

    def _count(self, read: _Read) -> tuple[Source, Frame | Failure, Result | Failure]:
        source, frame = read
        if isinstance(frame, Failure):
            return source, frame, frame
        try:
            result = self._measure(frame.pixels(), source, frame.number, frame.time_s)
        except CrowdnetError as error:
            return source, frame, Failure(source.name, str(error), frame.number, frame.time_s)
        return source, frame, result

    def _read(self, source: Source) -> Iterator[_Read]:
        try:
            if source.kind == "nothing":
                raise CrowdnetError(
                    f"Found no image or video at {source.name}. Check the path and its rights."
                )
            if source.kind == "image":
                path = Path(source.location)
                yield source, Frame(partial(read_image, path), math.prod(image_size_hw(path)))
            else:
                yield from self._read_video(source)
        except CrowdnetError as error:
            yield source, Failure(source.name, str(error))

    def _read_video(self, source: Source) -> Iterator[_Read]:
        """The frames of a recording. A live source joins the cameras instead."""
        from crowdnet_tf.inference import live, recordings, video  # photos need no PyAV

        container = video.open_video(source)
        if live.is_live(source, container):
            if self._cameras is None:
                self._cameras = live.Cameras(self._every, self._reconnect_s, self._is_wanted)
            self._cameras.add(source, container)
            self._bar.total = None
            return
        with container:
            if self._bar.total is not None:
                self._bar.total += math.ceil(recordings.expected_frames(container) / self._every) - 1
        for frame in recordings.read_recording(source, self._every):
            if not self._is_wanted(source):
                return
            yield source, frame

    def _is_wanted(self, source: Source) -> bool:
        return not self._stopped and source not in self._abandoned


def _share_of_memory(read: _Read) -> float:
    _, frame = read
    return frame.area_px / PIXELS_IN_FLIGHT if isinstance(frame, Frame) else 0
