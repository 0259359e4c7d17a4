"""Data sets by name or folder."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from crowdnet_tf.data import public
from crowdnet_tf.data.own import open_folder
from crowdnet_tf.data.perspective_sources import with_perspective
from crowdnet_tf.data.points import fit_points
from crowdnet_tf.data.sample import Sample
from crowdnet_tf.data.splits import Dataset, TrainAndVal, hold_out_by_size, hold_out_endings, hold_out_scenes
from crowdnet_tf.errors import CrowdnetError

__all__ = ["PUBLIC_SETS", "Dataset", "open_dataset", "with_perspective"]


class _PublicSet(NamedTuple):
    read: Callable[[Path, str], list[Sample]]
    hold_out: Callable[[list[Sample]], TrainAndVal]
    sigma_px: float | None
    folds: int = 1


PUBLIC_SETS = {
    "sha_a": _PublicSet(partial(public.read_shanghaitech, parts="A"), public.hold_out_shanghaitech, None),
    "sha_b": _PublicSet(partial(public.read_shanghaitech, parts="B"), public.hold_out_shanghaitech, 15),
    "shanghaitech": _PublicSet(
        partial(public.read_shanghaitech, parts="AB"), public.hold_out_shanghaitech, None
    ),
    "mall": _PublicSet(public.read_mall, hold_out_endings, 3),
    "ucf_cc_50": _PublicSet(public.read_ucf_cc_50, hold_out_by_size, 15, folds=5),
    "ucf_qnrf": _PublicSet(public.read_ucf_qnrf, hold_out_by_size, None),
    "worldexpo": _PublicSet(public.read_worldexpo, hold_out_scenes, 3),
    "venice": _PublicSet(public.read_venice, hold_out_endings, 15),
    "jhu": _PublicSet(public.read_jhu, public.hold_out_jhu, None),
    "nwpu": _PublicSet(public.read_nwpu, hold_out_by_size, 4),
}


def open_dataset(name_or_folder: str | Path, root: Path | None = None) -> Dataset:
    """A public set under `root` (else $CROWDNET_DATA, else ./data), or a folder of own images and labels.

    Example:
        for sample in open_dataset("sha_b").samples("test"):
            print(sample.name, len(sample.points_xy))
    """
    name = str(name_or_folder)
    if name not in PUBLIC_SETS:
        if not Path(name).is_dir():
            raise CrowdnetError(
                f"The data set must be a folder of images and labels, or one of {', '.join(PUBLIC_SETS)}; "
                f"not {name!r}."
            )
        return open_folder(Path(name))
    known = PUBLIC_SETS[name]
    folder = Path(root or os.environ.get("CROWDNET_DATA") or "data")

    def read(split: str) -> list[Sample]:
        try:
            return fit_points(known.read(folder, split))
        except (ValueError, LookupError, TypeError) as error:
            raise CrowdnetError(
                f"The labels of {name} in {folder} are not as published ({error!r}). Use the original files."
            ) from error

    return Dataset(name, read, known.hold_out, known.sigma_px, known.folds)
