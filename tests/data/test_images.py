import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image

from crowdnet_tf.data.images import as_rgb, image_size_hw, is_image_file, read_image
from crowdnet_tf.errors import CrowdnetError

ROWS, COLUMNS = np.mgrid[:61, :83]
RGB = np.stack([4 * ROWS, 3 * COLUMNS, ROWS + COLUMNS], axis=-1).astype(np.uint8)
GRAY = RGB[..., 2]


def difference(a, b):
    assert a.dtype == np.uint8 and a.shape == b.shape
    return np.abs(a.astype(int) - b).mean()


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [("RGB", ".jpg"), ("CMYK", ".jpg"), ("CMYK", ".tif"), ("RGBA", ".png"), ("P", ".png"), ("RGB", ".webp")],
)
def test_colour_modes_give_the_plain_pixels(tmp_path, mode, suffix):
    path = tmp_path / f"Straße 駅{suffix}"
    image = Image.fromarray(RGB)
    (image.quantize() if mode == "P" else image.convert(mode)).save(path)
    assert difference(read_image(path), RGB) < 5


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("pixels", [GRAY, GRAY * np.uint16(257), RGB * np.uint16(257)])
def test_gray_and_16_bit_files(tmp_path, suffix, pixels):
    path = tmp_path / f"a{suffix}"
    cv2.imwrite(str(path), pixels if pixels.ndim == 2 else pixels[..., ::-1])
    assert difference(read_image(path), RGB if pixels.ndim == 3 else np.dstack([GRAY] * 3)) == 0


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
@pytest.mark.parametrize(
    ("orientation", "stored"),
    [
        (2, RGB[:, ::-1]),
        (3, RGB[::-1, ::-1]),
        (5, RGB.swapaxes(0, 1)),
        (6, np.rot90(RGB)),
        (8, np.rot90(RGB, -1)),
    ],
)
def test_exif_rotation_is_applied_once(tmp_path, suffix, orientation, stored):
    path, exif = tmp_path / f"a{suffix}", Image.Exif()
    exif[274] = orientation
    Image.fromarray(stored).save(path, exif=exif)
    assert image_size_hw(path) == RGB.shape[:2]
    assert difference(read_image(path), RGB) < 4


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp", ".bmp"])
@pytest.mark.parametrize("kept_share", [0, 0.01, 0.5, 0.9])
def test_truncated_files_are_errors(tmp_path, suffix, kept_share):
    path = tmp_path / f"a{suffix}"
    Image.fromarray(RGB).save(path)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept_share)])
    with pytest.raises(CrowdnetError, match=path.name):
        read_image(path)


def test_a_jpeg_with_a_hole_is_an_error_though_it_ends_properly(tmp_path):
    path = tmp_path / "a.jpg"
    Image.fromarray(np.tile(RGB, (4, 4, 1))).save(path)
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) // 2] + whole[-200:])
    with pytest.raises(CrowdnetError, match="corrupt"):
        read_image(path)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [10_001, 60_000])
def test_huge_images_are_refused_from_their_header(tmp_path, side):
    path = tmp_path / "a.png"
    Image.fromarray(RGB).save(path)
    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    whole = path.read_bytes()
    path.write_bytes(whole[:12] + header + struct.pack(">I", zlib.crc32(header)) + whole[33:])
    with pytest.raises(CrowdnetError, match="100 megapixels"):
        read_image(path)


@pytest.mark.parametrize("array", [RGB / 255, RGB.astype(int), RGB.transpose(2, 0, 1), RGB[None], RGB[:0]])
def test_unclear_arrays_are_refused(array):
    with pytest.raises(CrowdnetError):
        as_rgb(array)


def test_strays_are_no_images(tmp_path):
    names = ["a.JPG", "Thumbs.db", "._a.jpg", "a.json"]
    assert [is_image_file(tmp_path / name) for name in names] == [True, False, False, False]
