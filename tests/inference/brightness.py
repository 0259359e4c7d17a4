"""A counter without TensorFlow, whose density is a known function of the pixels."""

import numpy as np
from PIL import Image

from crowdnet_tf.inference.counter import Counter


class BrightnessCounter(Counter):
    """A white cell of 8x8 pixels holds one person."""

    workers = 2

    def density(self, image_rgb, perspective=None):
        cells = np.asarray(Image.fromarray(image_rgb).reduce(8), np.float32).mean(axis=2) / 255
        return cells if perspective is None else cells * perspective.mean()


def gray(people):
    """An image in which `BrightnessCounter` finds this many people, of at most 255."""
    return np.full((15 * 8, 17 * 8, 3), people, np.uint8)
