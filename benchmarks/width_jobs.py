"""The jobs of the width run: for each feature, a small one and one at least ten times as large."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import count, cycle
from pathlib import Path

import cv2
import numpy as np

from crowdnet_tf import Scene, load_model
from crowdnet_tf.data import rendered
from crowdnet_tf.data.datasets import open_dataset
from crowdnet_tf.data.targets import CELL_PX, density_target, head_sigmas_px
from crowdnet_tf.inference import speed
from crowdnet_tf.inference.protocols import evaluate_weights
from crowdnet_tf.serving.export import export_model

_SIZE_HW = (600, 900)


class Inputs:
    """Makes files in a scratch folder. `shrink` divides the sizes of jobs."""

    def __init__(self, scratch: Path, weights: str, shrink: int) -> None:
        self._scratch, self._numbers = scratch, count()
        self.weights, self.shrink = weights, shrink

    def new_path(self, suffix: str = "") -> Path:
        return self._scratch / f"input-{next(self._numbers)}{suffix}"

    def sizes(self, *sizes: int) -> list[int]:
        return [max(1, size // self.shrink) for size in sizes]

    @cached_property
    def picture(self) -> np.ndarray:
        return rendered.render_scene(0, _SIZE_HW).pixels()

    def photos(self, files: int, sizes_wh: list[list[int]] | None = None) -> Path:
        pictures = (cv2.resize(self.picture, size) for size in cycle(sizes_wh or [list(_SIZE_HW[::-1])]))
        return speed.write_photos(self.new_path(), pictures, files)

    def scene(self, zones: int) -> Path:
        """The true ground of `picture`, and octagons at random places."""
        angles = np.arange(8) * np.pi / 4
        centres = np.random.default_rng(0).uniform(60, np.subtract(_SIZE_HW[::-1], 60), (zones, 1, 2))
        polygons = centres + 50 * np.stack([np.cos(angles), np.sin(angles)], axis=1)
        ground = rendered.scene_file(rendered.random_camera(0, _SIZE_HW))["ground"]
        path = self.new_path(".json")
        path.write_text(json.dumps({"ground": ground, "zones": dict(enumerate(polygons.tolist()))}))
        return path


@dataclass(frozen=True)
class Count:
    """A job for a counter, local or remote."""

    weights: str
    source: Path
    scene: Path | None = None
    draws: bool = False

    def arguments(self, inputs: Inputs) -> list[str]:
        options = {"weights": self.weights, "scene": self.scene, "out": self.draws and inputs.new_path()}
        return ["count", str(self.source), *(f"--{name}={value}" for name, value in options.items() if value)]


@dataclass(frozen=True)
class Task:
    """Any other job, as a call and, where there is one, as a command."""

    call: Callable[[], object]
    command: tuple[str, ...] = ()

    def arguments(self, inputs: Inputs) -> list[str]:
        return list(self.command)


Job = Count | Task


def image(inputs: Inputs) -> dict[str, Job]:
    sizes_wh = [[96, 64], inputs.sizes(6000, 4000)]
    return {"One {}x{} photo".format(*wh): Count(inputs.weights, inputs.photos(1, [wh])) for wh in sizes_wh}


def files(inputs: Inputs) -> dict[str, Job]:
    sizes_wh = np.random.default_rng(0).integers(64, 1281, (5000, 2)).tolist()
    return {
        f"{n} files, 64 to 1280 pixels a side": Count(inputs.weights, inputs.photos(n, sizes_wh[:n]))
        for n in inputs.sizes(10, 5000)
    }


def zones(inputs: Inputs) -> dict[str, Job]:
    photos = inputs.photos(10)
    return {
        f"10 photos, {n} zones": Count(inputs.weights, photos, inputs.scene(n)) for n in inputs.sizes(1, 200)
    }


def overlays(inputs: Inputs) -> dict[str, Job]:
    return {
        f"{n} photos with overlays": Count(inputs.weights, inputs.photos(n), inputs.scene(2), draws=True)
        for n in inputs.sizes(2, 20)
    }


def video(inputs: Inputs) -> dict[str, Job]:
    pictures = speed.rendered_pictures(speed.VIDEO_HW)
    paths = {n: speed.write_video(inputs.new_path(".mp4"), pictures, n) for n in inputs.sizes(10, 100)}
    return {f"{n} frames of 720p, with video out": Count(inputs.weights, paths[n], draws=True) for n in paths}


def _shipped(weights: str, inputs: Inputs) -> dict[str, Job]:
    return {
        f"{n} photos, {weights}": Count(weights, inputs.photos(n), inputs.scene(1))
        for n in inputs.sizes(3, 30)
    }


def evaluate(inputs: Inputs) -> dict[str, Job]:
    def task(images: int) -> Task:
        folder = inputs.new_path()
        rendered.write_dataset(folder, images)
        return Task(
            lambda: evaluate_weights(inputs.weights, open_dataset(folder), "all"),
            ("evaluate", f"--dataset={folder}", f"--weights={inputs.weights}", "--split=all"),
        )

    return {f"Evaluating {n} photos": task(n) for n in inputs.sizes(5, 50)}


def export(inputs: Inputs) -> dict[str, Job]:
    def task(scene: Path) -> Task:
        return Task(
            lambda: export_model(load_model(inputs.weights), inputs.new_path(), Scene.load(scene)),
            ("export", f"--weights={inputs.weights}", f"--scene={scene}", f"--out={inputs.new_path()}"),
        )

    return {f"Export with {n} zones": task(inputs.scene(n)) for n in inputs.sizes(1, 200)}


def targets(inputs: Inputs) -> dict[str, Job]:
    def target(heads: int) -> np.ndarray:
        points_xy = np.random.default_rng(0).uniform(0, (6000, 4000), (heads, 2)).astype("float32")
        return density_target(points_xy, head_sigmas_px(points_xy, None), (4000 // CELL_PX, 6000 // CELL_PX))

    target(2)  # imports SciPy
    return {f"A 6000x4000 target, {n} heads": Task(partial(target, n)) for n in inputs.sizes(1200, 12_000)}


FEATURES: dict[str, Callable[[Inputs], dict[str, Job]]] = {
    **{jobs.__name__: jobs for jobs in (image, files, zones, overlays, video)},
    **{weights: partial(_shipped, weights) for weights in ("ecan", "pgcnet")},
    **{jobs.__name__: jobs for jobs in (evaluate, export, targets)},
}
