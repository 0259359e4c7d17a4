"""Size and orientation of an encoded image, read in the graph. TensorFlow's decoders report neither.

Every function takes the file as a scalar string. Past its end, a file reads as zeros.
"""

from collections.abc import Callable

import numpy as np

from crowdnet_tf.runtime import tf

_ORIENTATION_TAG = 0x0112
_MAX_CHUNKS = 50_000  # a 100-megapixel PNG, in libpng's chunks of 8 kB, has fewer


def bytes_at(data: tf.Tensor, start: tf.Tensor | int, length: tf.Tensor | int) -> tf.Tensor:
    start = tf.minimum(tf.cast(start, tf.int64), tf.cast(tf.strings.length(data), tf.int64))
    return tf.strings.substr(data, start, tf.cast(length, tf.int64))


def has_at(data: tf.Tensor, start: tf.Tensor | int, expected: bytes) -> tf.Tensor:
    return bytes_at(data, start, len(expected)) == expected


def number_at(
    data: tf.Tensor, start: tf.Tensor | int, length: int, little_endian: tf.Tensor | bool = False
) -> tf.Tensor:
    """An unsigned integer of `length` bytes, as int64."""
    digits = tf.io.decode_raw(bytes_at(data, start, length) + bytes(length), tf.uint8)[:length]
    # Reversed in NumPy: a `[::-1]` in the graph breaks shape inference, and with it the server's optimiser.
    places = 256 ** np.arange(length, dtype=np.int64)
    return tf.reduce_sum(tf.cast(digits, tf.int64) * tf.where(little_endian, places, places[::-1]))


def cut_at(data: tf.Tensor, separator: bytes) -> tuple[tf.Tensor, tf.Tensor]:
    """What comes before the first separator, and what comes after it."""
    parts = tf.raw_ops.StringSplitV2(input=[data], sep=separator, maxsplit=1).values
    return parts[0], tf.strings.reduce_join(parts[1:])


def jpeg_pixels(data: tf.Tensor) -> tf.Tensor:
    return tf.reduce_prod(tf.image.extract_jpeg_shape(data, tf.int64)[:2])


def png_pixels(data: tf.Tensor) -> tf.Tensor:
    return _area(number_at(data, 16, 4), number_at(data, 20, 4))


def gif_pixels(data: tf.Tensor) -> tf.Tensor:
    return number_at(data, 6, 2, True) * number_at(data, 8, 2, True)


def bmp_pixels(data: tf.Tensor) -> tf.Tensor:
    height = number_at(data, 22, 4, True)  # negative where the top row comes first
    return _area(number_at(data, 18, 4, True), tf.minimum(height, 2**32 - height))


def webp_pixels(data: tf.Tensor) -> tf.Tensor:
    extended = (number_at(data, 24, 3, True) + 1) * (number_at(data, 27, 3, True) + 1)
    lossy = (number_at(data, 26, 2, True) % 2**14) * (number_at(data, 28, 2, True) % 2**14)
    bits = number_at(data, 21, 4, True)
    lossless = (bits % 2**14 + 1) * (bits // 2**14 % 2**14 + 1)
    return tf.where(has_at(data, 12, b"VP8X"), extended, tf.where(has_at(data, 12, b"VP8L"), lossless, lossy))


def jpeg_exif(data: tf.Tensor) -> tf.Tensor:
    def is_exif(at: tf.Tensor) -> tf.Tensor:
        return has_at(data, at, b"\xff\xe1") & has_at(data, at + 4, b"Exif\0\0")

    at = find_jpeg_segment(data, is_exif)
    return tf.where(is_exif(at), bytes_at(data, at + 10, 2**16), b"")


def find_jpeg_segment(data: tf.Tensor, is_wanted: Callable[[tf.Tensor], tf.Tensor | bool]) -> tf.Tensor:
    """The position of the first wanted segment, or else that of the scan, which holds the pixels."""

    def following(at: tf.Tensor) -> tf.Tensor:
        return tf.where(has_at(data, at, b"\xff\xff"), at + 1, at + 2 + number_at(data, at + 2, 2))

    return _find_chunk(data, 2, lambda at: has_at(data, at, b"\xff\xda") | is_wanted(at), following)


def png_exif(data: tf.Tensor) -> tf.Tensor:
    at = _find_chunk(
        data, 8, lambda at: has_at(data, at + 4, b"eXIf"), lambda at: at + 12 + number_at(data, at, 4)
    )
    return bytes_at(data, at + 8, number_at(data, at, 4))


def webp_exif(data: tf.Tensor) -> tf.Tensor:
    def length(at: tf.Tensor) -> tf.Tensor:
        return number_at(data, at + 4, 4, True)

    at = _find_chunk(
        data, 12, lambda at: has_at(data, at, b"EXIF"), lambda at: at + (length(at) + 9) // 2 * 2
    )
    return bytes_at(data, at + 8, length(at))


def exif_orientation(exif: tf.Tensor) -> tf.Tensor:
    """The orientation tag of an EXIF block, 1 to 8, or 0 where it has none."""
    tiff = bytes_at(exif, tf.where(has_at(exif, 0, b"Exif\0\0"), 6, 0), tf.strings.length(exif))
    little_endian = has_at(tiff, 0, b"II")
    directory = number_at(tiff, 4, 4, little_endian)
    entries = bytes_at(tiff, directory + 2, 12 * number_at(tiff, directory, 2, little_endian))
    at = _find_chunk(
        entries,
        0,
        lambda at: number_at(entries, at, 2, little_endian) == _ORIENTATION_TAG,
        lambda at: at + 12,
    )
    is_long = number_at(entries, at + 2, 2, little_endian) == 4  # some phones write 32 bits for 16
    return tf.where(
        is_long, number_at(entries, at + 8, 4, little_endian), number_at(entries, at + 8, 2, little_endian)
    )


def xmp_orientation(data: tf.Tensor) -> tf.Tensor:
    """The orientation that a photo editor left in XMP metadata; outside 1 to 8 where there is none."""
    rest = cut_at(data, b"tiff:Orientation")[1]
    return number_at(rest, tf.where(has_at(rest, 0, b">"), 1, 2), 1) - ord("0")


def _area(width: tf.Tensor, height: tf.Tensor) -> tf.Tensor:
    return tf.minimum(width, 2**31) * tf.minimum(height, 2**31)


def _find_chunk(
    data: tf.Tensor,
    first: int,
    is_wanted: Callable[[tf.Tensor], tf.Tensor],
    following: Callable[[tf.Tensor], tf.Tensor],
) -> tf.Tensor:
    """Walks a chain of chunks to the position of the wanted one, or else to the end of the file."""
    end = tf.cast(tf.strings.length(data), tf.int64)
    (at,) = tf.while_loop(
        lambda at: (at < end) & ~is_wanted(at),
        lambda at: [tf.ensure_shape(following(at), [])],
        [tf.constant(first, tf.int64)],
        maximum_iterations=_MAX_CHUNKS,
    )
    return tf.where(is_wanted(at), at, end)
