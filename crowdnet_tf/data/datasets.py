"""Data sets by name."""

import os
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from scipy.io import loadmat

from crowdnet_tf.data.images import image_size_hw
from crowdnet_tf.data.sample import Sample

HELD_OUT = {
    "A": (7, 22, 39, 40, 51, 68, 69, 81, 90, 94, 99, 111, 131, 139, 145, 159, 164, 165, 166, 174, 222, 229, 237, 257, 270, 272, 280, 281, 288, 300),
    "B": (27, 65, 67, 76, 79, 91, 98, 106, 108, 121, 126, 147, 148, 160, 180, 184, 190, 226, 234, 264, 283, 298, 314, 332, 338, 352, 361, 375, 384, 388),
}  # fmt: skip


@dataclass
class Dataset:
    name: str
    sigma_px: float | None
    splits: dict[str, list[Sample]] = field(repr=False)
    folds: int = 1

    def samples(self, split: str) -> list[Sample]:
        return list(self.splits[split])


def _sample(name, path, points, **maps):
    size_hw = image_size_hw(path)
    points_xy = np.clip(np.asarray(points, np.float32).reshape(-1, 2), 0, np.float32(size_hw[::-1]) - 0.01)
    return Sample(name, path, size_hw, points_xy, **maps)


def open_dataset(name_or_folder: str | Path, root: Path | None = None) -> Dataset:
    root = Path(root or os.environ.get("CROWDNET_DATA") or "data")
    splits: dict[str, list[Sample]] = {"train": [], "val": [], "test": []}
    if name_or_folder == "mall":
        folder = root / "mall_dataset"
        frames = loadmat(folder / "mall_gt.mat", simplify_cells=True)["frame"]
        maps = loadmat(folder / "perspective_roi.mat", simplify_cells=True)
        perspective = np.float32(70 / np.sqrt(maps["pMapN"][:, :1]))
        roi = maps["roi"]["mask"] > 0
        for path in sorted(folder.glob("frames/*.jpg")):
            n = int(path.stem[4:])
            sample = _sample(path.name, path, frames[n - 1]["loc"], perspective=perspective, roi=roi)
            splits["test" if n > 800 else "val" if n > 720 else "train"].append(sample)
        return Dataset("mall", 3.0, splits)
    for part in {"sha_a": "A", "sha_b": "B", "shanghaitech": "AB"}[str(name_or_folder)]:
        for split in ("train", "test"):
            folder = root / f"ShanghaiTech/part_{part}/{split}_data"
            for n in range(1, len(list(folder.glob("images/*.jpg"))) + 1):
                points = loadmat(folder / f"ground-truth/GT_IMG_{n}.mat", simplify_cells=True)["image_info"]["location"]
                sample = _sample(f"{part}/{split}/IMG_{n}.jpg", folder / f"images/IMG_{n}.jpg", points)
                splits["val" if split == "train" and n in HELD_OUT[part] else split].append(sample)
    return Dataset(str(name_or_folder), 15.0 if name_or_folder == "sha_b" else None, splits)
