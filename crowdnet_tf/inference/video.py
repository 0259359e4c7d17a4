"""Opening video with PyAV, turning its frames upright, and writing it."""

import sys
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Self

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import Colorspace, VideoReformatter

from crowdnet_tf.data.images import MAX_PIXELS
from crowdnet_tf.errors import CrowdnetError
from crowdnet_tf.inference.frames import Frame
from crowdnet_tf.inference.sources import FileName, Source

NETWORK_TIMEOUT_S = 10
_TICKS_PER_S = 90_000
_BT601 = 6  # AVCOL_SPC_SMPTE170M; players take untagged HD video for BT.709


def open_video(source: Source) -> InputContainer:
    """A container with at least one video stream."""
    try:
        if source.kind == "webcam":
            container = _open_webcam(source.location)
        elif source.kind == "url":
            options = {"rtsp_flags": "prefer_tcp"}  # over UDP, lost packets smear the picture
            container = av.open(source.location, "r", options=options, timeout=NETWORK_TIMEOUT_S)
        else:
            container = av.open(Path(source.location), "r", options={"protocol_whitelist": "file"})
    except av.FFmpegError as error:
        way_out = {
            "video": "Check that it is a video and was copied whole.",
            "url": "Check the address and the login.",
            "webcam": "Check that it is plugged in and not in use.",
        }[source.kind]
        raise CrowdnetError(f"Cannot open {source.name}: {cause_of(error)}. {way_out}") from None
    streams = container.streams.video
    if not streams or streams[0].codec_context is None:
        container.close()
        raise CrowdnetError(f"{source.name} holds no video that can be decoded. Convert it to H.264.")
    if streams[0].codec_context.width * streams[0].codec_context.height > MAX_PIXELS:
        container.close()
        raise CrowdnetError(f"{source.name} has frames of over {MAX_PIXELS:,} pixels. Scale it down.")
    if streams[0].codec_context.name == "mjpeg":  # it would paint over damage and not tell
        streams[0].codec_context.options = {"err_detect": "explode"}
    return container


def cause_of(error: av.FFmpegError) -> str:
    """The error's reason alone: its full text and its traceback hold the URL, password included."""
    return str(error.strerror)


def _open_webcam(number_or_device: str) -> InputContainer:
    number = int(number_or_device.removeprefix("/dev/video"))
    if sys.platform == "darwin":
        return av.open(str(number), "r", format="avfoundation", options={"framerate": "30"})
    if sys.platform == "win32":
        cameras = [found for found in av.enumerate_input_devices("dshow") if "video" in found.media_types]
        if number >= len(cameras):
            raise CrowdnetError(f"There is no webcam {number}. The first one is 0.")
        return av.open(f"video={cameras[number].name}", "r", format="dshow")
    return av.open(f"/dev/video{number}", "r", format="v4l2")


def as_frame(decoded: av.VideoFrame, number: int, time_s: float) -> Frame:
    return Frame(partial(_upright_rgb, decoded), decoded.width * decoded.height, number, time_s)


def _upright_rgb(decoded: av.VideoFrame) -> np.ndarray:
    stored = decoded.to_ndarray(format="rgb24", threads=1)
    return np.ascontiguousarray(np.rot90(stored, round(decoded.rotation / 90)))


class VideoWriter:
    """Writes H.264 in MP4, each frame at its own time, in the size of the first.

    The file is written in fragments, so it plays even if the process is killed; closing it makes it a
    plain MP4.

        with VideoWriter("video.mp4") as video:
            video.write(image_rgb, time_s=0.0)
    """

    def __init__(self, path: FileName) -> None:
        options = {"movflags": "hybrid_fragmented+frag_keyframe", "flush_packets": "1"}
        self._container = av.open(Path(path), "w", format="mp4", container_options=options)
        self._stream = self._container.add_stream(
            "libx264", rate=25, options={"preset": "ultrafast", "crf": "23", "g": "50"}
        )
        self._encoder = self._stream.codec_context
        self._encoder.time_base = Fraction(1, _TICKS_PER_S)
        self._encoder.colorspace = _BT601
        self._reformatter = VideoReformatter()
        self._last_tick = -1
        self._last_gap = _TICKS_PER_S // 25

    def write(self, image_rgb: np.ndarray, time_s: float) -> None:
        if not self._encoder.is_open:  # 4:2:0 colour needs even sides
            self._encoder.height, self._encoder.width = (side + side % 2 for side in image_rgb.shape[:2])
        frame = self._reformatter.reformat(
            av.VideoFrame.from_numpy_buffer(np.ascontiguousarray(image_rgb), format="rgb24"),
            self._encoder.width,
            self._encoder.height,
            "yuv420p",
            dst_colorspace=Colorspace.ITU601,
            threads=1,
        )
        tick = max(round(time_s * _TICKS_PER_S), self._last_tick + 1)
        if self._last_tick >= 0:
            self._last_gap = tick - self._last_tick
        frame.pts = self._last_tick = tick
        frame.time_base = self._encoder.time_base
        self._mux(frame)

    def close(self) -> None:
        if self._encoder.is_open:
            self._mux(None)
        self._container.close()

    def _mux(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._last_gap  # the last frame is shown as long as the one before it
            self._container.mux(packet)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
