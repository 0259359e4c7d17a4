"""What every counter offers, whether its model runs here or on a server."""

import logging
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Collection, Generator, Iterable
from contextlib import ExitStack, closing
from functools import lru_cache
from pathlib import Path

import numpy as np
from tqdm import tqdm

from crowdnet_tf.data.images import as_rgb, read_image
from crowdnet_tf.errors import CrowdnetError
from crowdnet_tf.geometry.perspective import read_perspective
from crowdnet_tf.geometry.scene import Scene
from crowdnet_tf.inference.frames import Failure
from crowdnet_tf.inference.outputs import KINDS, OutputFolder
from crowdnet_tf.inference.result import Result
from crowdnet_tf.inference.sources import FileName, Source, find_sources
from crowdnet_tf.inference.streaming import Counting

logger = logging.getLogger(__name__)

_USE_STREAM = "For several images, video or a camera, loop over counter.stream(...)."


class Counter(ABC):
    """Counts people in images, folders, video and live streams.

    Attributes:
        needs_perspective: Whether `density` must be given a perspective map.
        workers: How many images are best counted at once.
        scene: The scene to use when the caller gives none.
    """

    needs_perspective: bool = False
    workers: int = 1
    scene: Scene | None = None

    @abstractmethod
    def density(self, image_rgb: np.ndarray, perspective: np.ndarray | None = None) -> np.ndarray:
        """People per cell, float32 [rows, columns], stretched over the image. Safe to call from threads."""

    def file_density(
        self, path: Path, image_rgb: np.ndarray, perspective: np.ndarray | None = None
    ) -> np.ndarray:
        """`density` of the pixels that were read from `path`, for a counter that prefers the file."""
        return self.density(image_rgb, perspective)

    def __call__(
        self,
        image: FileName | np.ndarray,
        scene: Scene | FileName | None = None,
        perspective: np.ndarray | FileName | None = None,
    ) -> Result:
        """Count one image file or uint8 RGB array.

        Args:
            scene: A scene or its file: the ROI, zones, limits and ground.
            perspective: A map of pixels per metre or its file, for a model that needs one.
        """
        measure = _Measure(self, scene, perspective)
        if isinstance(image, np.ndarray):
            return measure(as_rgb(image))
        if not isinstance(image, str | os.PathLike):
            raise CrowdnetError(
                f"Give a file name or a NumPy array, not {type(image).__name__}. {_USE_STREAM}"
            )
        source = find_sources(image)[0]
        if source.kind == "nothing":
            raise CrowdnetError(f"Found no image at {source.name}. Check the path.")
        if source.kind != "image" or source.location != str(image):
            raise CrowdnetError(f"This call counts one image. {_USE_STREAM}")
        return measure(read_image(source.location), source)

    def stream(
        self,
        sources: FileName | int | Iterable[FileName | int | Source],
        scene: Scene | FileName | None = None,
        perspective: np.ndarray | FileName | None = None,
        *,
        every: int = 1,
        out: FileName | None = None,
        save: Collection[str] = (),
        reconnect_s: float = 300,
        progress: bool = False,
    ) -> Generator[Result | Failure, None, None]:
        """Count files, folders, patterns, video, webcams and URLs, giving each result as it is ready.

        Args:
            every: Count frames 0, `every`, 2 * `every` and so on.
            out: A folder for the rows, heat maps, plots and density arrays. Nothing in it is overwritten.
            save: Which of "heatmap", "top-down", "counts" and "density" to write, or just "results".
            reconnect_s: How long to keep trying a live source that was lost.
            progress: Show a progress bar on a terminal.

        Example:
            for result in counter.stream("video.mp4", every=25, out="counted"):
                print(result.time_s, result.count)
        """
        if every < 1:
            raise CrowdnetError(f"every must be 1 or more, not {every}.")
        if not set(save) <= set(KINDS):
            raise CrowdnetError(f"save must be a list of some of {KINDS}, not {save!r}.")
        measure = _Measure(self, scene, perspective)
        if "top-down" in save and not (measure.scene and measure.scene.file.ground):
            raise CrowdnetError('A top-down map needs a scene file that has "ground" points.')
        found = find_sources(sources)

        def outcomes() -> Generator[Result | Failure, None, None]:
            with ExitStack() as stack:
                folder = out and stack.enter_context(OutputFolder(Path(out), found, measure.scene, save))
                hidden = None if progress else True  # None shows it on a terminal alone
                bar = stack.enter_context(tqdm(total=len(found), unit=" images", leave=False, disable=hidden))
                counting = Counting(measure, self.workers, every, reconnect_s, bar)
                for source, outcome in stack.enter_context(closing(counting.run(found))):
                    if folder:
                        folder.add(source, outcome)
                    yield outcome

        return outcomes()


class _Measure:
    """A counter with its scene and perspective settled: from pixels to a `Result`."""

    def __init__(
        self, counter: Counter, scene: Scene | FileName | None, perspective: np.ndarray | FileName | None
    ) -> None:
        self._counter = counter
        self._turns = threading.Semaphore(counter.workers)
        self.scene = (
            scene if isinstance(scene, Scene) else Scene.load(Path(scene)) if scene else counter.scene
        )
        self._perspective_at = lru_cache(maxsize=4)(self._find_perspective)
        if perspective is not None and not isinstance(perspective, np.ndarray):
            perspective = read_perspective(Path(perspective))
        self._perspective = perspective
        scene_has_one = self.scene and (self.scene.file.ground or self.scene.file.people)
        if counter.needs_perspective and perspective is None and not scene_has_one:
            raise CrowdnetError(
                "This model needs the camera's perspective. Give --scene with a scene file that has "
                '"ground" or "people", or --perspective with a map of pixels per metre '
                "(in Python: scene= or perspective=)."
            )
        if perspective is not None and not counter.needs_perspective:
            logger.warning("This model takes no perspective map, so the one given is not used.")

    def __call__(
        self,
        image_rgb: np.ndarray,
        source: Source | None = None,
        frame: int | None = None,
        time_s: float | None = None,
    ) -> Result:
        if self.scene:
            self.scene.view(image_rgb.shape)  # refuses a misfit before the model's work
        perspective = self._perspective_at(image_rgb.shape[:2]) if self._counter.needs_perspective else None
        with self._turns:
            if source and source.kind == "image":
                density = self._counter.file_density(Path(source.location), image_rgb, perspective)
            else:
                density = self._counter.density(image_rgb, perspective)
        if not np.isfinite(density).all():
            raise CrowdnetError("The model gave NaN or infinity. Check its weights and the perspective map.")
        return Result.measure(density, image_rgb, self.scene, source.name if source else None, frame, time_s)

    def _find_perspective(self, size_hw: tuple[int, int]) -> np.ndarray | None:
        if self._perspective is None and self.scene:
            return self.scene.perspective(size_hw)
        return self._perspective
