"""Image files and arrays as upright uint8 RGB."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from crowdnet_tf.errors import CrowdnetError

MAX_PIXELS = 100_000_000
IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp"})


def is_image_file(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")


def image_size_hw(path: str | Path) -> tuple[int, int]:
    with Image.open(path) as image:
        return image.size if image.getexif().get(274, 1) > 4 else image.size[::-1]


def read_image(path: str | Path) -> np.ndarray:
    try:
        with Image.open(path) as image:
            return np.asarray(ImageOps.exif_transpose(image).convert("RGB"))
    except OSError as error:
        raise CrowdnetError(f"Cannot read the image {path}: {error}") from error


def as_rgb(array: np.ndarray) -> np.ndarray:
    """Gray, RGB or RGBA pixels of 8 or 16 bits as uint8 RGB [height, width, 3]. Alpha is dropped."""
    pixels = np.asarray(array)
    if pixels.dtype.kind != "u" or pixels.itemsize > 2:
        raise CrowdnetError(
            f"The range of {pixels.dtype} pixels is unclear. Scale them to 0..255 and pass them as uint8."
        )
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    if pixels.ndim != 3 or pixels.shape[2] > 4 or pixels.size == 0:
        raise CrowdnetError(f"An image has the shape [height, width, 3], not {list(np.shape(array))}.")
    if pixels.itemsize == 2:
        pixels = (pixels >> 8).astype(np.uint8)
    return np.ascontiguousarray(pixels[..., :3] if pixels.shape[2] > 2 else pixels[..., :1].repeat(3, axis=2))
