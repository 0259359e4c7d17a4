"""Measures every figure of docs/model-card.md for one model.

python -m benchmarks.model_card --weights can --out results/shipped-can.json
python -m benchmarks.model_card --weights RUN --held-out   # to compare candidates: reads no test image
"""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import cv2
import numpy as np

from crowdnet_tf import load
from crowdnet_tf.cli.options import data_option
from crowdnet_tf.data.datasets import open_dataset
from crowdnet_tf.data.sample import Sample
from crowdnet_tf.inference.counter import Counter
from crowdnet_tf.inference.evaluation import evaluate
from crowdnet_tf.runtime import give_each_image_a_core

_SCORED = {"sha_a": "test", "sha_b": "test", "mall": "all", "ucf_cc_50": "all"}
_HELD_OUT = {"sha_a": "val", "sha_b": "val", "mall": "train"}
_FIXED_SCALES = (0.25, 0.35, 0.5, 0.7, 1.4, 2, 3, 4)
BLANK_SIZES_HW = ((480, 640), (1080, 1920), (2160, 3840))


def _counts(counter: Counter, samples: list[Sample], zoom: float = 1) -> np.ndarray:
    def density_of(sample: Sample) -> np.ndarray:
        method = cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC
        return counter.density(cv2.resize(sample.pixels(), None, fx=zoom, fy=zoom, interpolation=method))

    return np.array([row.predicted for row in evaluate(density_of, samples, counter.workers).rows])


def _change(counts: np.ndarray, originals: np.ndarray) -> dict[str, float]:
    changes = np.abs(counts / originals - 1)
    return {"ratio": counts.sum() / originals.sum(), "mean_change": changes.mean(), "worst": changes.max()}


def resized(counter: Counter, samples: list[Sample], zooms: tuple[float, ...]) -> dict[str, Any]:
    """How the count moves when the file is resized and the model chooses its scale."""
    originals = _counts(counter, samples)
    return {f"{zoom:g}": _change(_counts(counter, samples, zoom), originals) for zoom in zooms}


def mosaics(counter: Counter, samples: list[Sample]) -> dict[str, float]:
    tiled = (replace(sample, image=np.tile(sample.pixels(), (5, 6, 1))) for sample in samples)
    counts = np.array([counter.density(sample.pixels()).sum() for sample in tiled], float)
    return _change(counts, 30 * _counts(counter, samples))


def head_sizes(weights: str, samples: list[Sample]) -> dict[str, float]:
    """Counted over labelled people when the network must take the images at a fixed scale."""
    labelled = sum(len(sample.points_xy) for sample in samples)
    return {f"{scale:g}": _counts(load(weights, scale), samples).sum() / labelled for scale in _FIXED_SCALES}


def blank_frames(size_hw: tuple[int, int]) -> Iterator[tuple[str, np.ndarray]]:
    shape, random = (*size_hw, 3), np.random.default_rng(0)
    frames: dict[str, Any] = {
        "black": 0,
        "gray": 128,
        "white": 255,
        "gradient": np.linspace((0, 20, 60), (255, 255, 230), size_hw[1]),
        "dark noise": 16 + 8 * random.standard_normal(shape, "float32"),
        "strong noise": 128 + 25 * random.standard_normal(shape, "float32"),
    }
    for name, levels in frames.items():
        yield name, np.clip(np.broadcast_to(levels, shape), 0, 255).astype("uint8")


@click.command(help=__doc__.replace("\n\n", "\n\n\b\n"))
@click.option("--weights", default="can", show_default=True)
@data_option
@click.option("--held-out", is_flag=True)
@click.option("--errors-only", is_flag=True, help="Leave out the resized images, mosaics and blank frames.")
@click.option("--out", type=click.File("w"), default="-")
def main(weights: str, data: Path | None, held_out: bool, errors_only: bool, out: Any) -> None:
    give_each_image_a_core()
    counter, figures = load(weights), {}
    for name, split in (_HELD_OUT if held_out else _SCORED).items():
        samples = open_dataset(name, data).samples(split)
        figures[name] = evaluate(lambda s: counter.density(s.pixels()), samples, counter.workers).summary()
    if not errors_only:
        part_a, part_b = (open_dataset(name, data).samples("val") for name in ("sha_a", "sha_b"))
        figures["resized"] = {
            "sha_a": resized(counter, part_a, (0.5, 2)),
            "sha_b": resized(counter, part_b, (0.5, 2, 4)),
        }
        figures["mosaic"] = mosaics(counter, part_b[::5])
        figures["fixed_scale"] = head_sizes(weights, part_b)
        blanks = [(name, counter(frame).count) for hw in BLANK_SIZES_HW for name, frame in blank_frames(hw)]
        figures["blank"] = {name: max(count for same, count in blanks if same == name) for name, _ in blanks}
    out.write(json.dumps(figures, indent=1) + "\n")


if __name__ == "__main__":
    main()
