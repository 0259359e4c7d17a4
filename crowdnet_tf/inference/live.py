"""Cameras and streams: always their newest frame, across dropped connections."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import suppress

import av
from av.container import InputContainer

from crowdnet_tf.errors import CrowdnetError
from crowdnet_tf.inference.frames import Failure, Frame
from crowdnet_tf.inference.recordings import is_damaged
from crowdnet_tf.inference.sources import Source
from crowdnet_tf.inference.video import as_frame, open_video

logger = logging.getLogger(__name__)

_FIRST_PAUSE_S = 0.1
_LONGEST_PAUSE_S = 5.0


class Cameras:
    """Reads each camera in a thread of its own and keeps only its newest frame.

    Iterating gives the cameras their turns, and ends when all are lost or `stop` is set.
    """

    def __init__(self, every: int, reconnect_s: float, stop: threading.Event) -> None:
        self._every = every
        self._reconnect_s = reconnect_s
        self._stop = stop
        self._changed = threading.Condition()
        self._newest: dict[Source, Frame] = {}
        self._failures: dict[Source, Failure] = {}
        self._running = 0

    def add(self, source: Source, container: InputContainer) -> None:
        """Start reading a source, and take over its open container."""
        with self._changed:
            self._running += 1
        threading.Thread(target=self._follow, args=(source, container), daemon=True).start()

    def __iter__(self) -> Iterator[tuple[Source, Frame | Failure]]:
        while not self._stop.is_set():
            with self._changed:
                ready = self._newest or self._failures
                if not ready:
                    if not self._running:
                        return
                    self._changed.wait(timeout=0.1)
                    continue
                source = next(iter(ready))  # the one that has waited longest
                item = ready.pop(source)
            yield source, item

    def _follow(self, source: Source, container: InputContainer) -> None:
        logger.info("%s: time 0 is %s. Ctrl-C stops.", source.name, time.strftime("%Y-%m-%d %H:%M:%S %Z"))
        started_s = time.monotonic()
        try:
            for number, decoded in enumerate(self._frames(source, container)):
                if number % self._every == 0:
                    with self._changed:
                        self._newest[source] = as_frame(decoded, number, time.monotonic() - started_s)
                        self._changed.notify()
        finally:
            message = f"{source.name} sent no picture for {self._reconnect_s:g} s. Check it and its network."
            with self._changed:
                self._failures[source] = Failure(source.name, message)
                self._running -= 1
                self._changed.notify()

    def _frames(self, source: Source, opened: InputContainer | None) -> Iterator[av.VideoFrame]:
        lost_at_s = None
        while True:
            with suppress(CrowdnetError, av.FFmpegError), opened or open_video(source) as container:
                for decoded in self._sound_frames(container):
                    if lost_at_s is not None:
                        logger.info("%s is back.", source.name)
                        lost_at_s = None
                    yield decoded
            if self._stop.is_set():
                return
            opened = None
            if lost_at_s is None:
                logger.warning("Lost %s. Trying again for up to %g s.", source.name, self._reconnect_s)
                lost_at_s = time.monotonic()
            lost_for_s = time.monotonic() - lost_at_s
            pause_s = min(_FIRST_PAUSE_S + lost_for_s, _LONGEST_PAUSE_S)
            if lost_for_s >= self._reconnect_s or self._stop.wait(pause_s):
                return

    def _sound_frames(self, container: InputContainer) -> Iterator[av.VideoFrame]:
        """Leaves out the frames from any damage to the next key frame."""
        stream = container.streams.video[0]
        stream.codec_context.thread_count = 1  # threads hold frames back and hide damage
        damaged = False
        for packet in container.demux(stream):
            if self._stop.is_set():
                return
            if packet.is_corrupt:
                damaged = True
                continue
            try:
                frames = stream.decode(packet)
            except av.InvalidDataError:
                damaged, frames = True, []
            for decoded in frames:
                damaged = is_damaged(decoded) or (damaged and not decoded.key_frame)
                if not damaged:
                    yield decoded
