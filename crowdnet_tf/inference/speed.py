"""Times the installed product on rendered scenes."""

import platform
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
from PIL import Image

from crowdnet_tf.data.rendered import render_scene
from crowdnet_tf.errors import CrowdnetError

CROWDNET = (sys.executable, "-m", "crowdnet_tf")
PHOTO_HW = (768, 1024)
VIDEO_HW = (720, 1280)
_FRAMES_PER_S = 25
_DISTINCT_PICTURES = 8  # rendering is slower than counting, and no count is cached


class CountTimes(NamedTuple):
    first_s: float  # from the command to its first count
    per_s: float  # counts a second from then on
    whole_s: float


def time_count(*arguments: str | Path) -> CountTimes:
    """Run `crowdnet count` as a new process, on two images or frames at least."""
    command = [*CROWDNET, "count", "--format", "json", *arguments]
    start_s = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        times_s = [time.perf_counter() - start_s for _ in process.stdout or ()]
    if process.returncode:
        raise CrowdnetError(f"The timed `crowdnet count` ended with exit code {process.returncode}.")
    # The first few were under way together while the model warmed up.
    warm_s = times_s[len(times_s) // 5 :]
    return CountTimes(times_s[0], (len(warm_s) - 1) / (warm_s[-1] - warm_s[0]), time.perf_counter() - start_s)


def median_s(work: Callable[[], object], seconds: float) -> float:
    """The time of one call once warm, from as many as fit in `seconds`, and three at least."""
    work()
    times_s: list[float] = []
    while len(times_s) < 3 or sum(times_s) < seconds:
        start_s = time.perf_counter()
        work()
        times_s.append(time.perf_counter() - start_s)
    return median(times_s)


def rendered_pictures(size_hw: tuple[int, int]) -> list[np.ndarray]:
    """Moments in the view of one camera."""
    times_s = np.arange(_DISTINCT_PICTURES) / _FRAMES_PER_S
    return [render_scene(0, size_hw, time_s=time_s).pixels() for time_s in times_s]


def write_photos(folder: Path, pictures: Iterator[np.ndarray], files: int) -> Path:
    folder.mkdir()
    for number, picture in enumerate(islice(pictures, files)):
        Image.fromarray(picture).save(folder / f"{number}.jpg", quality=90)
    return folder


def write_video(path: Path, pictures: Sequence[np.ndarray], frames: int) -> Path:
    from crowdnet_tf.inference.video import VideoWriter

    with VideoWriter(path) as video:
        for number, picture in enumerate(islice(cycle([*pictures, *pictures[::-1]]), frames)):
            video.write(picture, number / _FRAMES_PER_S)
    return path


def machine() -> str:
    """The processor and the precision that counting uses on it."""
    from crowdnet_tf.runtime import cores, fastest_precision, tf

    cpuinfo = Path("/proc/cpuinfo")
    named = cpuinfo.exists() and re.search(r"model name\s*: (.+)", cpuinfo.read_text())
    gpus = [tf.config.experimental.get_device_details(gpu) for gpu in tf.config.list_physical_devices("GPU")]
    parts = [named[1] if named else platform.machine(), f"{cores()} cores"]
    parts += [gpu.get("device_name", "GPU") for gpu in gpus]
    return ", ".join([*parts, f"TensorFlow {tf.__version__}", fastest_precision()])


def measure_speed(weights: str, images: int, scratch: Path) -> dict[str, float]:
    from crowdnet_tf.inference.local import load

    counter, pictures = load(weights), rendered_pictures(PHOTO_HW)
    perspective = scratch / "perspective.npy" if counter.needs_perspective else None
    if perspective:
        np.save(perspective, np.linspace([20], [120], PHOTO_HW[0]))
    options = ["--weights", weights, *([f"--perspective={perspective}"] if perspective else [])]
    photos = time_count(write_photos(scratch / "photos", cycle(pictures), images), *options)
    video = time_count(write_video(scratch / "video.mp4", rendered_pictures(VIDEO_HW), images), *options)
    return {
        "first_count_s": photos.first_s,
        "folder_images_per_s": photos.per_s,
        "video_frames_per_s": video.per_s,
        "one_image_ms": 1000 * median_s(lambda: counter(pictures[0], perspective=perspective), images / 100),
    }
