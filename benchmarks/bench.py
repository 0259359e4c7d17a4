"""What the rows of the side-by-side run share: images, models and the PyTorch interpreter."""

import json
import logging
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from crowdnet_tf.runtime import fastest_precision, give_each_image_a_core, tf  # isort: skip

import keras
import numpy as np

from crowdnet_tf.data.datasets import open_dataset
from crowdnet_tf.data.rendered import render_scene
from crowdnet_tf.data.sample import Sample
from crowdnet_tf.errors import CrowdnetError
from crowdnet_tf.inference.counter import Counter
from crowdnet_tf.inference.local import load
from crowdnet_tf.inference.speed import PHOTO_HW, median_s
from crowdnet_tf.models.files import load_model

logger = logging.getLogger(__name__)

_MATRIX_SIDE = 2048
_TWIN_TOLERANCE = 1e-3


def write_graph(model: keras.Model, path: Path) -> None:
    """The model's layers and weights, for `torch_networks.KerasTwin`."""
    producers = {id(layer.output): layer.name for layer in model.layers}
    layers = []
    arrays: dict[str, Any] = {}
    for layer in model.layers[1:]:
        inputs = [producers[id(tensor)] for tensor in keras.tree.flatten(layer.input)]
        described = {"name": layer.name, "kind": type(layer).__name__, "config": layer.get_config()}
        layers.append(described | {"inputs": inputs, "weights": len(layer.weights)})
        arrays |= {f"{layer.name}/{index}": array for index, array in enumerate(layer.get_weights())}
    np.savez(path, layers=json.dumps(layers), **arrays)


def image_s(counter: Counter, pictures: list[np.ndarray], seconds: float) -> float:
    """Seconds for each decoded image, with as many in flight as the counter asks for."""
    with ThreadPoolExecutor(counter.workers) as pool:
        return median_s(lambda: list(pool.map(counter.density, pictures)), seconds) / len(pictures)


def fastest_image_s(weights: str, pictures: list[np.ndarray], seconds: float) -> float:
    give_each_image_a_core()
    return image_s(load(weights, scale=1), pictures, seconds)


@dataclass
class Bench:
    """One run's settings, and what it measures once for several rows.

    Attributes:
        seconds: How long to repeat each timed call.
        shrink: Divides the sides of images and the numbers of files, to try the run out.
    """

    weights: str
    vgg_weights: str | None
    torch_python: str
    data: Path | None
    scratch: Path
    seconds: float
    shrink: int

    def shrunk(self, size_hw: tuple[int, int]) -> tuple[int, int]:
        return size_hw[0] // self.shrink, size_hw[1] // self.shrink

    @cached_property
    def samples(self) -> list[Sample]:
        """Part B's held-out images, which are all 1024x768; without the set, rendered ones."""
        if self.shrink == 1:
            try:
                return open_dataset("sha_b", self.data).samples("val")
            except CrowdnetError as error:
                logger.warning("Using rendered scenes. %s", error)
        return [render_scene(seed, self.shrunk(PHOTO_HW)) for seed in range(8)]

    @cached_property
    def pictures(self) -> list[np.ndarray]:
        return [sample.pixels() for sample in self.samples]

    @cached_property
    def pictures_file(self) -> str:
        np.save(self.scratch / "pictures.npy", self.pictures)
        return str(self.scratch / "pictures.npy")

    @property
    def dtype(self) -> str:
        return "bfloat16" if fastest_precision() == "mixed_bfloat16" else "float32"

    def torch(self, job: str, **arguments: Any) -> Any:
        """The result of a function in torch_jobs.py."""
        command = [self.torch_python, "-m", "benchmarks.torch_jobs", job, json.dumps(arguments)]
        return json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[1]))

    @cached_property
    def published_s(self) -> float:
        return self.torch("published", images=self.pictures_file, seconds=self.seconds)

    @cached_property
    def matmul_flop_per_s(self) -> float:
        """The better of the two libraries' rates on large matrices, in the precision that we count in."""
        side = _MATRIX_SIDE // self.shrink
        matrix = tf.random.uniform((side, side), dtype=self.dtype)
        theirs_s = self.torch("matmul", side=side, dtype=self.dtype, seconds=self.seconds / 2)
        return 2 * side**3 / min(theirs_s, median_s(lambda: matrix @ matrix, self.seconds / 2))

    def twin(self, weights: str) -> tuple[str, float]:
        """A graph file on which PyTorch counts as we do, and the network's operations an image."""
        model, graph = load_model(weights), self.scratch / "graph.npz"
        write_graph(model, graph)
        ours = float(np.sum(model(self.pictures[0][None].astype("float32"))))
        theirs = self.torch("twin_in_float32", graph=str(graph), images=self.pictures_file)
        if abs(theirs["count"] / ours - 1) > _TWIN_TOLERANCE:
            raise CrowdnetError(f"PyTorch counts {theirs['count']} with {weights}, where we count {ours}.")
        return str(graph), theirs["flop"]

    def mae(self, counts: list[float]) -> float:
        return float(np.abs(np.subtract(counts, [len(sample.points_xy) for sample in self.samples])).mean())

    def mae_of(self, counter: Counter) -> float:
        return self.mae([counter(picture).count for picture in self.pictures])
