"""Image files and arrays as upright uint8 RGB."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import simplejpeg
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from crowdnet_tf.errors import CrowdnetError

MAX_PIXELS = 100_000_000
# HEIC cannot be decoded. It is listed so that a phone's photos are reported, and not passed over.
IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif", ".ppm", ".heic"}
)
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "PPM")
_TOO_LARGE = f"It has more than {MAX_PIXELS // 1_000_000} megapixels. Scale it down or cut it into parts."

# Pillow warns from 89 megapixels on; MAX_PIXELS is the limit here.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def is_image_file(path: Path) -> bool:
    """Whether the name is that of an image, and not a stray such as `Thumbs.db` or `._photo.jpg`."""
    return path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")


def image_size_hw(path: str | Path) -> tuple[int, int]:
    """The size of the upright image."""
    with _opened(path) as image:
        # Pillow reports a TIFF's size upright already.
        sideways = image.format != "TIFF" and _orientation(image) in (5, 6, 7, 8)
        return (image.width, image.height) if sideways else (image.height, image.width)


def image_orientation(path: str | Path) -> int:
    """The EXIF orientation, 1 for an image that is stored upright."""
    with _opened(path) as image:
        return _orientation(image)


def read_image(path: str | Path) -> np.ndarray:
    """The upright image as uint8 RGB [height, width, 3]. A damaged file is an error."""
    with _opened(path) as image:
        if image.format not in ("JPEG", "MPO"):
            return _upright_rgb(image)
        # Pillow and OpenCV paint the damaged part of a JPEG gray, which would count as nobody.
        pixels = simplejpeg.decode_jpeg(Path(path).read_bytes(), strict=True)
        if _orientation(image) == 1:
            return pixels
        decoded = Image.fromarray(pixels)
        decoded.getexif()[ExifTags.Base.Orientation] = _orientation(image)
        return _upright_rgb(decoded)


def as_rgb(array: np.ndarray) -> np.ndarray:
    """Gray, RGB or RGBA pixels of 8 or 16 bits as uint8 RGB [height, width, 3]. Alpha is dropped."""
    if array.dtype.kind != "u" or array.itemsize > 2:
        raise CrowdnetError(f"The range of {array.dtype} pixels is unclear. Give uint8 pixels, 0 to 255.")
    pixels = array[..., None] if array.ndim == 2 else array
    if pixels.ndim != 3 or pixels.shape[2] > 4 or pixels.size == 0:
        raise CrowdnetError(f"An image has the shape [height, width, 3], not {list(array.shape)}.")
    if pixels.shape[0] * pixels.shape[1] > MAX_PIXELS:
        raise CrowdnetError(f"Cannot use the image. {_TOO_LARGE}")
    if pixels.itemsize == 2:
        pixels = (pixels >> 8).astype(np.uint8)
    return np.ascontiguousarray(pixels[..., :3] if pixels.shape[2] > 2 else pixels[..., :1].repeat(3, axis=2))


def _orientation(image: Image.Image) -> int:
    return image.getexif().get(ExifTags.Base.Orientation, 1)


def _upright_rgb(image: Image.Image) -> np.ndarray:
    ImageOps.exif_transpose(image, in_place=True)
    # Pillow's conversion would clip the modes that are deeper than 8 bits.
    if image.mode != "RGB" and not image.mode.startswith(("I", "F")):
        image = image.convert("RGBA")
    return as_rgb(np.array(image))


@contextmanager
def _opened(path: str | Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path, formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError, CrowdnetError) as error:
        raise CrowdnetError(f"Cannot read {path}. {_explain(error)}") from error


def _explain(error: Exception) -> str:
    match error:
        case Image.DecompressionBombError():
            return _TOO_LARGE
        case UnidentifiedImageError():
            return "It is damaged, or no image of a known kind. Save it as JPEG, PNG, TIFF or WebP."
        case OSError(strerror=str(reason)):
            return f"{reason}."
        case CrowdnetError():
            return str(error)
    return f"It is truncated or corrupt ({error}). Copy it again or, if it looks whole, save it anew."
