"""`read_image` in TensorFlow's stock ops, so that a server gets the pixels that a local count gets."""

from collections.abc import Callable
from functools import partial

from crowdnet_tf.data.images import MAX_PIXELS
from crowdnet_tf.runtime import tf
from crowdnet_tf.serving import headers
from crowdnet_tf.serving.headers import bytes_at, has_at, number_at

_Reader = Callable[[tf.Tensor], tf.Tensor]
_JPEG_END = b"\xff\xd9"


def require(condition: tf.Tensor, message: tf.Tensor | str, value: tf.Tensor) -> tf.Tensor:
    """Passes `value` on only if `condition` holds. Otherwise the server answers 400, with the message."""
    with tf.control_dependencies([tf.raw_ops.Assert(condition=condition, data=[message])]):
        return tf.identity(value)


@tf.function(input_signature=[tf.TensorSpec([], tf.string)], autograph=False)
def decode_image(data: tf.Tensor) -> tf.Tensor:
    """An encoded file as upright uint8 RGB [height, width, 3]."""
    formats: list[tuple[tf.Tensor, _Reader, _Reader, _Reader | None]] = [
        (has_at(data, 0, b"\xff\xd8\xff"), headers.jpeg_pixels, _decode_jpeg, headers.jpeg_exif),
        (has_at(data, 0, b"\x89PNG"), headers.png_pixels, _decode_rgb, headers.png_exif),
        (
            has_at(data, 0, b"RIFF") & has_at(data, 8, b"WEBP"),
            headers.webp_pixels,
            _decode,
            headers.webp_exif,
        ),
        (has_at(data, 0, b"GIF8"), headers.gif_pixels, _decode_rgb, None),
        (has_at(data, 0, b"BM") & _is_true_colour_bmp(data), headers.bmp_pixels, _decode_rgb, None),
    ]

    def reader(count_pixels: _Reader, decode: _Reader, find_exif: _Reader | None) -> Callable:
        too_large = f"The image has more than {MAX_PIXELS // 10**6} megapixels. Scale it down or cut it up."
        return lambda: (
            decode(require(count_pixels(data) <= MAX_PIXELS, too_large, data)),
            find_exif(data) if find_exif else tf.constant(b""),
        )

    matches = tf.stack([matches for matches, *_ in formats])
    unknown = "Unknown image file format. Send JPEG, PNG, WebP, GIF or true-colour BMP files."
    index = require(
        tf.reduce_any(matches), unknown, tf.argmax(tf.cast(matches, tf.int32), output_type=tf.int32)
    )
    image, exif = tf.switch_case(index, [reader(*format[1:]) for format in formats])
    tagged = headers.exif_orientation(exif)
    orientation = tf.cond(tagged > 0, lambda: tagged, lambda: headers.xmp_orientation(data))
    return tf.ensure_shape(_upright(image, orientation), [None, None, 3])


def _decode_jpeg(data: tf.Tensor) -> tf.Tensor:
    """A JPEG that was cut short but has its end marker decodes without an error, with the rest painted gray.

    To tell it from a picture that really ends in gray, filler goes in before the marker: only a decoder
    that had run out of data reads it.
    """
    decode = partial(tf.io.decode_jpeg, channels=3, dct_method="INTEGER_ACCURATE")
    image = decode(data)

    def ignores_filler() -> tf.Tensor:
        start = headers.find_jpeg_segment(data, lambda at: False)
        scan, _ = headers.cut_at(bytes_at(data, start, tf.strings.length(data)), _JPEG_END)
        filled = bytes_at(data, 0, start) + scan + bytes(range(255)) + _JPEG_END
        return tf.reduce_all(decode(filled) == image)

    whole = tf.cond(tf.reduce_all(image[-1, -1] == 128), ignores_filler, lambda: tf.constant(True))
    return require(whole, "The JPEG is truncated or corrupt. Copy it again.", image)


def _decode_rgb(data: tf.Tensor) -> tf.Tensor:
    return tf.io.decode_image(data, channels=3, expand_animations=False)


def _decode(data: tf.Tensor) -> tf.Tensor:
    """For WebP, whose decoder refuses to drop alpha."""
    return tf.io.decode_image(data, expand_animations=False)[..., :3]


def _is_true_colour_bmp(data: tf.Tensor) -> tf.Tensor:
    """TensorFlow would take a palette's indices for gray values."""
    return number_at(data, 28, 2, True) >= 24


def _upright(image: tf.Tensor, orientation: tf.Tensor) -> tf.Tensor:
    def among(*orientations: int) -> tf.Tensor:
        return tf.reduce_any(orientation == tf.constant(orientations, tf.int64))

    turned = tf.cond(among(5, 6, 7, 8), lambda: tf.transpose(image, [1, 0, 2]), lambda: image)
    mirrored_axes = tf.where([among(3, 4, 7, 8), among(2, 3, 6, 7)])[:, 0]
    return tf.cond(tf.size(mirrored_axes) > 0, lambda: tf.reverse(turned, mirrored_axes), lambda: turned)
