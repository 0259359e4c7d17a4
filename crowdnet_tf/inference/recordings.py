"""The frames of recorded video, with their numbers and times, and the damage in it."""

import heapq
import itertools
from collections import deque
from collections.abc import Iterator

import av
from av.container import InputContainer

from crowdnet_tf.inference.frames import Failure, Frame
from crowdnet_tf.inference.sources import Source
from crowdnet_tf.inference.video import as_frame, cause_of, open_video

_REORDER_FRAMES = 32  # twice as far as H.264 and HEVC may store a frame from where it is shown
_LENGTH_TOLERANCE_S = 0.25
_PROGRESSIVE_FIELD_ORDERS = (0, 1)
_TS_PACKET_BYTES = (188, 192, 204)


class _IrregularError(Exception):
    """The video is damaged, or its frames cannot be found from their packets."""


def read_recording(source: Source, every: int = 1) -> Iterator[Frame | Failure]:
    """Frames 0, `every`, 2 * `every` and so on. A damaged stretch or a missing end is one `Failure`."""
    first_number = 0
    if every > 1:
        try:
            with open_video(source) as container:
                for frame in _decode_sparingly(container, every):
                    yield frame
                    first_number += every
            return
        except (_IrregularError, av.FFmpegError):
            pass
    with open_video(source) as container:
        for item in _decode_all(container, source.name):
            if isinstance(item, Failure) or item.number in range(first_number, 1 << 62, every):
                yield item


def expected_frames(container: InputContainer) -> int:
    stream = container.streams.video[0]
    length_s = (container.duration or 0) / av.time_base
    return stream.frames or round(length_s * float(stream.guessed_rate or 0))


def _decode_all(container: InputContainer, name: str) -> Iterator[Frame | Failure]:
    stream = container.streams.video[0]
    stream.codec_context.thread_count = 1  # threads report damage late, or not at all
    clock = _Clock(stream)
    number, time_s, damaged = 0, 0.0, False
    try:
        for decoded in _decode_leniently(stream, _packets(container)):
            if decoded is not None:
                time_s = clock.time_s(decoded, number)
            if decoded is None or is_damaged(decoded):
                if not damaged:
                    message = f"{name} is damaged at {time_s:.2f} s. Counting goes on at the next key frame."
                    yield Failure(name, message, number, time_s)
                damaged = True
            elif decoded.key_frame or not damaged:
                damaged = False
                yield as_frame(decoded, number, time_s)
            number += 1
    except (_IrregularError, av.FFmpegError) as error:
        cause = cause_of(error) if isinstance(error, av.FFmpegError) else error
        yield Failure(name, f"{name} is truncated after {time_s:.2f} s ({cause}). Copy or export it again.")
        return
    if not number:
        yield Failure(name, f"{name} holds no frames. Copy or export it again.")


def is_damaged(decoded: av.VideoFrame) -> bool:
    return decoded.is_corrupt or bool(decoded.decode_error_flags)


def _decode_leniently(stream: av.VideoStream, packets: Iterator[av.Packet]) -> Iterator[av.VideoFrame | None]:
    """None stands for a frame that is lost."""
    for packet in itertools.chain(packets, [None]):
        try:
            yield from stream.decode(packet)
        except av.InvalidDataError:
            yield None


def _packets(container: InputContainer) -> Iterator[av.Packet]:
    """The video's packets. Raises at the end if the file is shorter than its header says."""
    stream = container.streams.video[0]
    end_s = 0.0
    held = None  # a broken packet is damage if another follows it, and the cut if none does
    for packet in container.demux():  # of all streams, since the sound may last longest
        if not packet.size:
            continue
        start = packet.dts if packet.pts is None else packet.pts
        end_s = max(end_s, ((start or 0) + (packet.duration or 0)) * float(packet.time_base))
        if packet.stream_index == stream.index:
            if held is not None:
                yield held
            held = packet
    if held is not None:
        if held.is_corrupt or _ends_inside_a_packet(container):
            raise _IrregularError("it ends inside a frame")
        yield held
    stated_s = (container.duration or 0) / av.time_base
    if container.format.name == "avi":  # FFmpeg shortens the duration of an AVI to fit the file
        stated_s = stream.frames * float(stream.time_base)
    frame_s = 1 / float(stream.average_rate or stream.guessed_rate or 1)
    if container.duration_estimation_method != "bitrate" and end_s < stated_s - frame_s - _LENGTH_TOLERANCE_S:
        raise _IrregularError(f"its header says {stated_s:.2f} s")


def _ends_inside_a_packet(container: InputContainer) -> bool:
    size = max(container.size or 0, 0)
    return container.format.name == "mpegts" and all(size % packet_size for packet_size in _TS_PACKET_BYTES)


def _decode_sparingly(container: InputContainer, every: int) -> Iterator[Frame]:
    """Decodes only the wanted frames and those that they are predicted from."""
    stream = container.streams.video[0]
    clock = _Clock(stream)
    if not clock.has_stamps or stream.codec_context.field_order not in _PROGRESSIVE_FIELD_ORDERS:
        raise _IrregularError  # an interlaced packet may be half a frame
    stream.codec_context.thread_type = "AUTO"
    number_at: dict[int | None, int] = {}
    next_number = 0
    for decoded in _decode_wanted(stream, _numbered(_packets(container)), every, number_at):
        number = number_at.pop(decoded.pts, None)
        if is_damaged(decoded) or number not in (None, next_number):
            raise _IrregularError
        if number is not None:
            yield as_frame(decoded, number, clock.time_s(decoded, number))
            next_number += every
    if number_at or not next_number:
        raise _IrregularError


def _decode_wanted(
    stream: av.VideoStream,
    numbered: Iterator[tuple[av.Packet, int]],
    every: int,
    number_at: dict[int | None, int],
) -> Iterator[av.VideoFrame]:
    """Holds packets back until a wanted frame needs them, and notes each wanted number under its time."""
    decoder = stream.codec_context
    held: list[av.Packet] = []
    key_index, key_number = 0, -1
    for packet, number in numbered:
        if packet.is_keyframe:
            key_index, key_number = len(held), number
        held.append(packet)
        if number < 0 or number % every:
            continue
        number_at[packet.pts] = number
        # A frame that is shown before the last key frame may still be predicted from earlier ones.
        if key_index and number >= key_number:
            yield from stream.decode(None)
            decoder.flush_buffers()
            del held[:key_index]
        for needed in held:
            decoder.skip_frame = "DEFAULT" if needed is packet else "NONREF"
            yield from stream.decode(needed)
        held, key_index = [], 0
    yield from stream.decode(None)


def _numbered(packets: Iterator[av.Packet]) -> Iterator[tuple[av.Packet, int]]:
    """Packets in stored order, each with its place in the order shown, or -1 if it is edited out."""
    waiting: deque[av.Packet] = deque()
    unplaced: list[int] = []
    number_at: dict[int | None, int] = {}
    numbers = itertools.count()
    last_pts = None
    for packet in itertools.chain(packets, [None]):
        if packet is not None:
            if packet.pts is None:
                raise _IrregularError
            waiting.append(packet)
            if not packet.is_discard:
                heapq.heappush(unplaced, packet.pts)
        while len(unplaced) > (0 if packet is None else _REORDER_FRAMES):
            pts = heapq.heappop(unplaced)
            if last_pts is not None and pts <= last_pts:
                raise _IrregularError
            number_at[pts], last_pts = next(numbers), pts
        while waiting and (waiting[0].is_discard or waiting[0].pts in number_at):
            ready = waiting.popleft()
            yield ready, -1 if ready.is_discard else number_at.pop(ready.pts)


class _Clock:
    """Seconds since the first frame, from the frames' own stamps, so that a variable rate is right."""

    def __init__(self, stream: av.VideoStream) -> None:
        self._stream = stream
        # AVI stamps frames in the order stored, which B-frames make differ from the order shown.
        self.has_stamps = not (stream.container.format.name == "avi" and stream.codec_context.has_b_frames)
        self._origin: int | None = None
        self._last_stamp = self._step = 0

    def time_s(self, decoded: av.VideoFrame, number: int) -> float:
        stamp = decoded.best_effort_timestamp
        if stamp is None or not self.has_stamps:
            return number / float(self._stream.guessed_rate or 25)
        if self._origin is None:
            self._origin = stamp
        elif stamp < self._last_stamp:  # joined recordings each have their own clock
            self._origin -= self._last_stamp + self._step - stamp
        else:
            self._step = stamp - self._last_stamp
        self._last_stamp = stamp
        return float((stamp - self._origin) * self._stream.time_base)
