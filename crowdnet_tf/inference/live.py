"""Cameras and streams: always their newest frame, across dropped connections."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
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


def is_live(source: Source, container: InputContainer) -> bool:
    """A URL can also be that of a recording, which has a length in seconds or in bytes."""
    is_playlist = container.format.name in ("hls", "dash")
    has_end = container.duration or ((container.size or 0) > 0 and not is_playlist)
    return source.kind == "webcam" or (source.kind == "url" and not has_end)


class Cameras:
    """Reads each camera in a thread of its own and keeps only its newest frame.

    Iterating gives the cameras their turns, and ends when each is lost or no longer wanted.
    """

    def __init__(self, every: int, reconnect_s: float, is_wanted: Callable[[Source], bool]) -> None:
        self._every = every
        self._reconnect_s = reconnect_s
        self._is_wanted = is_wanted
        self._changed = threading.Condition()
        self._waiting: dict[Source, list[Frame | Failure]] = {}
        self._running = 0

    def add(self, source: Source, container: InputContainer) -> None:
        """Start reading a source, and take over its open container."""
        with self._changed:
            self._running += 1
        threading.Thread(target=self._follow, args=(source, container), daemon=True).start()

    def __len__(self) -> int:
        return self._running

    def __iter__(self) -> Iterator[tuple[Source, Frame | Failure]]:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or not self._running)
                if not self._waiting:
                    return
                source = next(iter(self._waiting))  # the one that has waited longest
                item = self._waiting[source].pop(0)
                if not self._waiting[source]:
                    del self._waiting[source]
            yield source, item

    def _follow(self, source: Source, container: InputContainer) -> None:
        logger.info("%s: time 0 is %s. Ctrl-C stops.", source.name, time.strftime("%Y-%m-%d %H:%M:%S %Z"))
        started_s = time.monotonic()
        try:
            for number, decoded in enumerate(self._frames(source, container)):
                if number % self._every == 0:
                    with self._changed:
                        self._waiting[source] = [as_frame(decoded, number, time.monotonic() - started_s)]
                        self._changed.notify()
        finally:
            message = f"{source.name} sent no picture for {self._reconnect_s:g} s. Check it and its network."
            with self._changed:
                self._waiting.setdefault(source, []).append(Failure(source.name, message))
                self._running -= 1
                self._changed.notify()

    def _frames(self, source: Source, opened: InputContainer | None) -> Iterator[av.VideoFrame]:
        lost_at_s = None
        while opened or self._is_wanted(source):
            with suppress(CrowdnetError, av.FFmpegError), opened or open_video(source) as container:
                for decoded in self._undamaged_frames(source, container):
                    if lost_at_s is not None:
                        logger.info("%s is back.", source.name)
                        lost_at_s = None
                    yield decoded
            if not self._is_wanted(source):
                return
            opened = None
            if lost_at_s is None:
                logger.warning("Lost %s. Trying again for up to %g s.", source.name, self._reconnect_s)
                lost_at_s = time.monotonic()
            lost_for_s = time.monotonic() - lost_at_s
            if lost_for_s >= self._reconnect_s:
                return
            time.sleep(min(_FIRST_PAUSE_S + lost_for_s, _LONGEST_PAUSE_S))

    def _undamaged_frames(self, source: Source, container: InputContainer) -> Iterator[av.VideoFrame]:
        """Leaves out the frames from any damage to the next key frame."""
        stream = container.streams.video[0]
        stream.codec_context.thread_count = 1  # threads hold frames back and hide damage
        damaged = False
        for packet in container.demux(stream):
            if not self._is_wanted(source):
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
