"""Data and pictures that the notebooks share."""

import os
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from crowdnet_tf.data.datasets import Dataset, open_dataset
from crowdnet_tf.data.rendered import write_dataset


def example_dataset(scratch: Path) -> Dataset:
    """ShanghaiTech B (Zhang et al. 2016) if CROWDNET_DATA is set, or else scenes rendered in `scratch`."""
    if os.environ.get("CROWDNET_DATA"):
        return open_dataset("sha_b")
    write_dataset(scratch / "rendered", images=16)
    return open_dataset(scratch / "rendered")


def show(pictures: dict[str, np.ndarray]) -> None:
    """Images and maps in a row, under their titles."""
    figure, (axes,) = plt.subplots(
        1, len(pictures), figsize=(min(14, 6 * len(pictures)), 3.6), squeeze=False, layout="constrained"
    )
    for ax, (title, picture) in zip(axes, pictures.items(), strict=True):
        pixels = np.asarray(picture)
        drawn = ax.imshow(pixels, aspect="auto" if pixels.shape[1] == 1 else "equal")
        ax.set(title=title, xticks=[], yticks=[])
        if pixels.ndim == 2:
            figure.colorbar(drawn, shrink=0.6)
    plt.show()
