"""The whole product on rendered crowds: train, evaluate, export, and count through the export."""

import io
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from crowdnet_tf.data.datasets import open_dataset
from crowdnet_tf.data.rendered import random_camera, render_scene, scene_file, write_dataset, write_scene_file
from crowdnet_tf.data.sample import Sample
from crowdnet_tf.errors import CrowdnetError
from crowdnet_tf.geometry.scene import Scene
from crowdnet_tf.inference.counter import Counter
from crowdnet_tf.inference.drawing import zone_label
from crowdnet_tf.inference.evaluation import evaluate, mean_guess_errors
from crowdnet_tf.inference.result import Result
from crowdnet_tf.inference.video import VideoWriter

_SIZE_HW = (480, 640)
_PLACE = 1
_LABELLED_FRAMES, _TEST_FRAMES = 24, 12
_VIDEO_FRAMES, _VIDEO_RATE = 30, 10
_README = """Made by `crowdnet demo`. Every picture here is rendered.

photo.jpg, video.mp4, scene.json   inputs for the commands in the guides
camera/                            frames of the same camera, with their true head points
demo-run/, photo.heatmap.jpg       the fine-tuned model and its count; each demo replaces them
saved_models/demo/                 its export; each demo adds a version
"""


def run_demo(folder: Path, steps: int) -> Iterator[str]:
    """Fill `folder`, yielding the lines of a report as the work gets done."""
    _claim(folder)
    photo = write_inputs(folder)
    dataset = open_dataset(str(folder / "camera"))
    yield f"1. Rendered a camera's labelled frames, a photo, a video and a scene file into {folder}"

    from crowdnet_tf.inference.local import load  # TensorFlow takes seconds, so after the checks
    from crowdnet_tf.serving.export import export_model
    from crowdnet_tf.training.run import train

    run = folder / "demo-run"
    shutil.rmtree(run, ignore_errors=True)
    metrics = train("can", dataset, run, weights="can", steps=steps, validations=min(steps, 3))
    yield f"2. Fine-tuned the shipped model for {metrics['steps']} steps"

    unseen = [render_scene(200 + number, _SIZE_HW, place=_PLACE) for number in range(_TEST_FRAMES)]
    tuned = load(run)
    yield f"3. Mean absolute error on {len(unseen)} new frames"
    guess_errors = mean_guess_errors(dataset.samples("train"), unseen)
    yield f"     always guessing the mean {np.abs(guess_errors).mean():6.1f}"
    yield f"     shipped model            {_mae(load(), unseen):6.1f}"
    yield f"     fine-tuned model         {_mae(tuned, unseen):6.1f}"

    version_folder = export_model(tuned.model, folder / "saved_models" / "demo")
    yield f"4. Exported {version_folder}"

    result = _count_through_export(version_folder, photo)
    yield f"5. The export counts {result.count:.1f} people in a photo of {len(photo.points_xy)}"
    yield from (f"     {zone_label(name, zone)}" for name, zone in result.zones.items())
    Image.fromarray(result.plot()).save(folder / "photo.heatmap.jpg", quality=92)
    yield f"See {folder / 'photo.heatmap.jpg'}. For a picture of your own: crowdnet count YOURS.jpg"


def _claim(folder: Path) -> None:
    readme = folder / "README.txt"
    folder.mkdir(parents=True, exist_ok=True)
    is_ours = readme.is_file() and readme.read_bytes().startswith(_README.partition(".")[0].encode())
    if not is_ours and any(folder.iterdir()):
        raise CrowdnetError(f"{folder} holds other files than a demo's. Give another --out.")
    readme.write_text(_README)


def write_inputs(folder: Path) -> Sample:
    """Write the guides' inputs that are missing (the others may have been edited); return the photo."""
    photo = render_scene(100, _SIZE_HW, people=110, place=_PLACE)
    if not (folder / "camera" / "scene.json").exists():
        write_dataset(folder / "camera", _LABELLED_FRAMES, _SIZE_HW, seed=_PLACE)
    if not (folder / "scene.json").exists():
        write_scene_file(folder / "scene.json", random_camera(_PLACE, _SIZE_HW))
    if not (folder / "photo.jpg").exists():
        (folder / "photo.jpg").write_bytes(_jpeg(photo))
    if not (folder / "video.mp4").exists():
        with VideoWriter(folder / "video.mp4") as video:
            for time_s in np.arange(_VIDEO_FRAMES) / _VIDEO_RATE:
                video.write(render_scene(101, _SIZE_HW, 110, _PLACE, time_s).pixels(), time_s)
    return photo


def _jpeg(sample: Sample) -> bytes:
    Image.fromarray(sample.pixels()).save(encoded := io.BytesIO(), "JPEG", quality=92)
    return encoded.getvalue()


def _mae(counter: Counter, samples: list[Sample]) -> float:
    return evaluate(lambda sample: counter.density(sample.pixels()), samples).mae


def _count_through_export(version_folder: Path, photo: Sample) -> Result:
    from crowdnet_tf.serving.servable import Servable

    outputs = Servable(version_folder).run("density", {"image_bytes": [_jpeg(photo)]})
    density = np.load(io.BytesIO(outputs["density_bytes"][0]))
    return Result.measure(density, photo.pixels(), Scene(scene_file(random_camera(_PLACE, _SIZE_HW))))
