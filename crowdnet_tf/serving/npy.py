"""Maps as .npy files, in the graph.

One string for each image lets maps of different sizes share a batch, and `numpy.load` reads it.
"""

from crowdnet_tf.runtime import tf
from crowdnet_tf.serving.decoding import require
from crowdnet_tf.serving.headers import bytes_at, has_at, number_at

_MAGIC = b"\x93NUMPY\x01\x00"
_PREAMBLE_BYTES = len(_MAGIC) + 2
_HEADER_BYTES = 128 - _PREAMBLE_BYTES
_HEADER = r"\{'descr': '<f([48])', 'fortran_order': (True|False), 'shape': \((\d{1,9}), (\d{1,9})\), \}\s*"


def encode_map(values: tf.Tensor) -> tf.Tensor:
    """A float32 map [rows, columns] as a .npy file."""
    shape = tf.strings.reduce_join(tf.strings.as_string(tf.shape(values)), separator=", ")
    header = "{'descr': '<f4', 'fortran_order': False, 'shape': (" + shape + "), }" + " " * _HEADER_BYTES
    size = 4 * tf.size(values)
    return tf.strings.join(
        [
            _MAGIC + _HEADER_BYTES.to_bytes(2, "little"),
            tf.strings.substr(header, 0, _HEADER_BYTES - 1) + "\n",
            tf.strings.substr(tf.io.serialize_tensor(values), -size, size),  # it ends with the raw values
        ]
    )


@tf.function(input_signature=[tf.TensorSpec([], tf.string)], autograph=False)
def decode_perspective(data: tf.Tensor) -> tf.Tensor:
    """A .npy file of pixels per metre as float32 [rows, columns]."""
    header_bytes = number_at(data, len(_MAGIC), 2, little_endian=True)
    header = bytes_at(data, _PREAMBLE_BYTES, header_bytes)
    header = require(
        has_at(data, 0, _MAGIC) & tf.strings.regex_full_match(header, _HEADER),
        "perspective_bytes must be a .npy file of float32 or float64 [rows, columns], in pixels per metre.",
        header,
    )
    item_bytes, by_column, rows, columns = (
        tf.strings.regex_replace(header, _HEADER, rf"\{group}") for group in (1, 2, 3, 4)
    )
    shape = tf.strings.to_number([rows, columns], tf.int32)
    body = bytes_at(data, _PREAMBLE_BYTES + header_bytes, tf.strings.length(data))
    flat = tf.cond(
        item_bytes == "4",
        lambda: tf.io.decode_raw(body, tf.float32),
        lambda: tf.cast(tf.io.decode_raw(body, tf.float64), tf.float32),
    )
    values = tf.cond(
        by_column == "True",
        lambda: tf.transpose(tf.reshape(flat, tf.reverse(shape, [0]))),
        lambda: tf.reshape(flat, shape),
    )
    usable = tf.reduce_all(tf.math.is_finite(flat) & (flat >= 0)) & tf.reduce_any(flat > 0)
    return require(usable, "The perspective map must be finite, not negative and not all zero.", values)
