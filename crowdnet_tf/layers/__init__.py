"""Keras layers, written in `keras.ops`."""

from crowdnet_tf.layers.context import ContextPyramid, ContextWeighting
from crowdnet_tf.layers.ends import Density, ImageInput, PerspectiveImage
from crowdnet_tf.layers.pgc import PerspectiveGuidedConv
from crowdnet_tf.layers.resampling import UpsampleAdd

__all__ = [
    "ContextPyramid",
    "ContextWeighting",
    "Density",
    "ImageInput",
    "PerspectiveGuidedConv",
    "PerspectiveImage",
    "UpsampleAdd",
]
