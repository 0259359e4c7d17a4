"""Settings and data that make a training run take a second or two."""

import numpy as np

from crowdnet_tf.data.sample import Sample
from crowdnet_tf.data.splits import Dataset

TINY = {
    "imagenet": None,
    "width": 1 / 16,
    "crop_px": 32,
    "batch_size": 2,
    "working_pixels": None,
    "precision": "float32",
    "steps": 3,
    "validations": 1,
}


def dots(seed, size_hw=(48, 64)):
    """Bright squares on a dark ground, with a perspective map."""
    rng = np.random.default_rng(seed)
    points_xy = rng.integers(2, np.subtract(size_hw[::-1], 2), (rng.integers(8, 25), 2))
    image = np.full((*size_hw, 3), 30, "uint8")
    for x, y in points_xy:
        image[y - 1 : y + 2, x - 1 : x + 2] = 255
    perspective = np.linspace(20, 60 + seed, size_hw[0], dtype="float32")[:, None]
    return Sample(f"{seed}", image, size_hw, points_xy.astype("float32"), perspective)


def dataset_of(train, val=None):
    return Dataset(
        "dots", lambda split: train if split == "training" else [], lambda all_: (all_, val or all_)
    )


def dots_dataset():
    return dataset_of([dots(seed) for seed in range(4)])


def write_settings(path, **settings):
    lines = [f"{key} = {'none' if value is None else value!r}" for key, value in (TINY | settings).items()]
    path.write_text("\n".join(lines))
    return str(path)
