"""Video whose frames show their own numbers, and a camera that streams it."""

import base64
import io
import itertools
import struct
import threading
import time
from contextlib import contextmanager, suppress
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import StreamRequestHandler

import av
import numpy as np
from PIL import Image

LOGIN = "admin:s3cret"
_TEXTURE = np.random.default_rng(0).integers(0, 256, (16, 40, 3), np.uint8).repeat(2, 0).repeat(4, 1)


def numbered(number):
    """64x160 pixels: the number's ten bits as bars, above a moving texture."""
    bars = ((number >> np.arange(10)) & 1).astype(np.uint8).repeat(16) * 255
    return np.concatenate([np.tile(bars[None, :, None], (32, 1, 3)), np.roll(_TEXTURE, 2 * number, axis=1)])


def number_in(image_rgb):
    return int((image_rgb[16, 8::16, 1] > 127) @ (1 << np.arange(10)))


def write_video(path, images, codec="libx264", times_ms=None, rotation=0, faststart=False, **options):
    muxer = {"movflags": "faststart"} if faststart else {}
    with av.open(path, "w", container_options=muxer) as container:
        stream = container.add_stream(codec, rate=25, options=options)
        encoder = stream.codec_context
        encoder.pix_fmt = {"mjpeg": "yuvj420p", "libx264rgb": "rgb24"}.get(codec, "yuv420p")
        encoder.time_base = Fraction(1, 1000 if times_ms else 25)
        if rotation:
            stream.set_display_rotation(rotation)
        for index, image in enumerate(images):
            if not index:
                encoder.height, encoder.width = image.shape[:2]
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), format="rgb24")
            frame.pts, frame.time_base = times_ms[index] if times_ms else index, encoder.time_base
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def times_in(path):
    with av.open(path) as container:
        return [frame.time for frame in container.decode(video=0)]


@contextmanager
def camera(frames_per_connection=1000, connections=1000, file=None):
    """Motion JPEG on loopback behind a login, or else one file. `.sent` is the number of frames so far."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.headers["Authorization"] != f"Basic {base64.b64encode(LOGIN.encode()).decode()}":
                return self.answer(401, {"WWW-Authenticate": 'Basic realm="camera"', "Content-Length": 0})
            if file:
                self.answer(200, {"Content-Length": file.stat().st_size})
                return self.wfile.write(file.read_bytes())
            server.accepted += 1
            if server.accepted > connections:
                return self.answer(503, {"Content-Length": 0})
            self.answer(200, {"Content-Type": "multipart/x-mixed-replace; boundary=cut"})
            for _ in range(frames_per_connection):
                jpeg = io.BytesIO()
                Image.fromarray(numbered(server.sent)).save(jpeg, "JPEG")
                head = f"--cut\r\nContent-Type: image/jpeg\r\nContent-Length: {jpeg.tell()}\r\n\r\n"
                self.wfile.write(head.encode() + jpeg.getvalue() + b"\r\n")
                server.sent += 1
                time.sleep(0.01)

        def answer(self, status, headers):
            self.send_response_only(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()

        def handle(self):
            with suppress(ConnectionError):
                super().handle()

    with _serving("http", Handler) as server:
        yield server


@contextmanager
def rtsp_camera(frames_per_connection):
    """H.264 over RTSP on loopback. It ends each connection by going silent."""
    description = "v=0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:track\r\n"

    class Handler(StreamRequestHandler):
        def handle(self):
            with suppress(ConnectionError):
                while request := list(itertools.takewhile(bytes.strip, self.rfile)):
                    body = description if request[0].startswith(b"DESCRIBE") else ""
                    sequence = next(line for line in request if line.startswith(b"CSeq")).decode()
                    self.wfile.write(
                        f"RTSP/1.0 200 OK\r\n{sequence}Session: 1\r\n"
                        "Transport: RTP/AVP/TCP;interleaved=0-1\r\n"
                        f"Content-Length: {len(body)}\r\n\r\n{body}".encode()
                    )
                    if request[0].startswith(b"PLAY"):
                        self.play()

        def play(self):
            encoder, sequence = av.CodecContext.create("libx264", "w"), itertools.count()
            encoder.height, encoder.width, encoder.pix_fmt = 64, 160, "yuv420p"
            encoder.time_base, encoder.options = Fraction(1, 25), {"tune": "zerolatency", "g": "10"}
            for index in range(frames_per_connection):
                (packet,) = encoder.encode(av.VideoFrame.from_ndarray(numbered(server.sent), format="rgb24"))
                for unit in bytes(packet).split(b"\0\0\1")[1:]:
                    rtp = struct.pack("!BBHII", 0x80, 96, next(sequence), index * 3600, 1) + unit.rstrip(
                        b"\0"
                    )
                    self.wfile.write(struct.pack("!cBH", b"$", 0, len(rtp)) + rtp)
                server.sent += 1
                time.sleep(0.01)

    with _serving("rtsp", Handler) as server:
        yield server


@contextmanager
def _serving(scheme, handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.sent = server.accepted = 0
        server.address = f"127.0.0.1:{server.server_port}"
        server.url = f"{scheme}://{LOGIN}@{server.address}/video"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
