"""Small files to send to a model."""

import io

import numpy as np
from PIL import Image


def photo(size_hw, seed=0):
    blobs = np.random.default_rng(seed).integers(256, size=(9, 12, 3), dtype=np.uint8)
    return Image.fromarray(blobs).resize(size_hw[::-1], Image.Resampling.BICUBIC)


def encoded(image, format="JPEG", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()
