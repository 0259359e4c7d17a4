import io
import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image

from crowdnet_tf.data.images import read_image
from crowdnet_tf.runtime import tf
from crowdnet_tf.serving import headers
from crowdnet_tf.serving.decoding import decode_image
from crowdnet_tf.serving.npy import decode_perspective, encode_map
from crowdnet_tf.serving.protocol import to_npy
from tests.serving.files import encoded, photo

PHOTO = photo((37, 53))


def assert_same_as_local(data, tmp_path, tolerance=0):
    (tmp_path / "image").write_bytes(data)
    local = read_image(tmp_path / "image").astype(int)
    np.testing.assert_allclose(decode_image(data), local, atol=tolerance)


def turned(orientation, endian="<"):
    exif = Image.Exif()
    exif.endian = endian
    exif.update({0x010F: "Maker", 0x0112: orientation, 0x0131: "Editor"})
    return exif.tobytes()


@pytest.mark.parametrize(
    ("format", "mode", "options"),
    [
        *[("JPEG", mode, {}) for mode in ("RGB", "L", "CMYK")],
        ("JPEG", "RGB", {"progressive": True, "icc_profile": bytes(200_000), "exif": turned(6)}),
        *[("PNG", mode, {}) for mode in ("RGB", "RGBA", "L", "LA", "P", "1")],
        ("PNG", "P", {"transparency": 3}),
        *[("WEBP", mode, {"lossless": lossless}) for mode in ("RGB", "RGBA") for lossless in (True, False)],
        *[
            (format, "RGB", {"save_all": True, "append_images": [PHOTO.rotate(90)]})
            for format in ("GIF", "WEBP")
        ],
        *[("BMP", mode, {}) for mode in ("RGB", "RGBA")],
    ],
)
def test_pixels_are_those_of_a_local_read(format, mode, options, tmp_path):
    image = PHOTO.convert(mode)
    if "A" in mode:
        image.putalpha(Image.linear_gradient("L").resize(image.size))
    assert_same_as_local(encoded(image, format, **options), tmp_path, tolerance=int(mode == "CMYK"))


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("bits", [12, 16])
def test_16_bit_png(channels, bits, tmp_path):
    pixels = np.random.default_rng(0).integers(2**bits, size=(9, 7, channels), dtype=np.uint16)
    assert_same_as_local(cv2.imencode(".png", pixels)[1].tobytes(), tmp_path)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("endian", "<>")
def test_every_exif_orientation(format, endian, tmp_path):
    for orientation in range(9):
        assert_same_as_local(encoded(PHOTO, format, exif=turned(orientation, endian)), tmp_path)


@pytest.mark.parametrize("xmp", [b'<x tiff:Orientation="6"/>', b"<tiff:Orientation>8</tiff:Orientation>"])
def test_orientation_in_xmp_counts_only_without_one_in_exif(xmp, tmp_path):
    assert_same_as_local(encoded(PHOTO, xmp=xmp), tmp_path)
    assert_same_as_local(encoded(PHOTO, xmp=xmp, exif=turned(3)), tmp_path)


@pytest.mark.parametrize("options", [{}, {"optimize": True}, {"restart_marker_rows": 1}])
def test_a_jpeg_cut_before_its_end_marker_is_told_from_a_gray_picture(options, tmp_path):
    picture = photo((200, 300))
    data = encoded(picture, **options)
    for kept in range(len(data) // 4, len(data) * 9 // 10, 211):
        with pytest.raises(tf.errors.InvalidArgumentError):
            decode_image(data[:kept] + data[-2:])
    for top in (100, 0):
        picture.paste((128, 128, 128), (0, top, 300, 200))
        assert_same_as_local(encoded(picture, **options), tmp_path)
        assert_same_as_local(encoded(picture, progressive=True, **options), tmp_path)


def test_exif_of_an_appended_picture_does_not_turn_the_first(tmp_path):
    assert_same_as_local(encoded(PHOTO) + encoded(PHOTO, exif=turned(6)), tmp_path)


def test_damaged_exif_never_fails_a_good_picture():
    rng = np.random.default_rng(0)
    for _ in range(100):
        exif = np.frombuffer(turned(6), np.uint8).copy()
        exif[rng.integers(6, len(exif), 3)] = rng.integers(256, size=3)
        image = decode_image(encoded(PHOTO, exif=exif[: rng.integers(7, 2 * len(exif))].tobytes()))
        assert sorted(image.shape) == [3, 37, 53]


@pytest.mark.parametrize(
    ("format", "options"),
    [("JPEG", {}), ("JPEG", {"progressive": True}), ("PNG", {}), ("WEBP", {}), ("GIF", {}), ("BMP", {})],
)
def test_truncated_files_are_refused(format, options):
    data = encoded(photo((200, 300)), format, **options)
    for kept in (0, 3, 20, len(data) // 2, len(data) * 95 // 100):
        with pytest.raises(tf.errors.InvalidArgumentError):
            decode_image(data[:kept])


@pytest.mark.parametrize(
    "data", [b"text", encoded(PHOTO, "TIFF"), encoded(PHOTO.convert("P"), "BMP")], ids=len
)
def test_other_formats_are_refused_by_naming_the_good_ones(data):
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"Unknown image file format\. Send JPEG"):
        decode_image(data)


@pytest.mark.parametrize(
    ("count_pixels", "format", "options"),
    [
        (headers.jpeg_pixels, "JPEG", {}),
        (headers.png_pixels, "PNG", {}),
        (headers.gif_pixels, "GIF", {}),
        (headers.bmp_pixels, "BMP", {}),
        *[
            (headers.webp_pixels, "WEBP", options)
            for options in ({}, {"lossless": True}, {"exif": turned(1)})
        ],
    ],
)
def test_headers_give_the_number_of_pixels(count_pixels, format, options):
    assert count_pixels(tf.constant(encoded(photo((301, 517)), format, **options))) == 301 * 517


def test_pixel_limit_comes_from_the_header():
    jpeg, png = bytearray(encoded(PHOTO, progressive=True)), bytearray(encoded(PHOTO, "PNG"))
    struct.pack_into(">HH", jpeg, jpeg.index(b"\xff\xc2") + 5, 10_000, 10_001)
    struct.pack_into(">II", png, 16, 10_000, 10_001)
    struct.pack_into(">I", png, 29, zlib.crc32(png[12:29]))
    for data in (jpeg, png):
        with pytest.raises(tf.errors.InvalidArgumentError, match="more than 100 megapixels"):
            decode_image(bytes(data))


@pytest.mark.parametrize("shape", [(1, 1), (5, 1), (123, 457)])
def test_maps_are_npy_files_both_ways(shape):
    values = np.random.default_rng(0).random(shape, np.float32)
    np.testing.assert_array_equal(np.load(io.BytesIO(encode_map(tf.constant(values)).numpy())), values)
    for saved in (values, values.astype(np.float64), np.asfortranarray(values)):
        np.testing.assert_array_equal(decode_perspective(to_npy(saved)), values)


@pytest.mark.parametrize(
    "data",
    [
        b"",
        to_npy(np.ones((4, 4)))[:-8],
        *map(
            to_npy,
            [np.ones(4), np.ones((4, 4), int), np.zeros((4, 1)), np.ones((0, 1)), [[np.nan]], [[-1.0, 1]]],
        ),
    ],
    ids=len,
)
def test_unusable_perspective_is_refused(data):
    with pytest.raises(tf.errors.InvalidArgumentError):
        decode_perspective(data)
