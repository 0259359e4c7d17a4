"""Rendered crowd scenes, whose heads, camera and perspective are known exactly."""

import csv
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from crowdnet_tf.data.painting import paint_crowd
from crowdnet_tf.data.sample import Sample
from crowdnet_tf.geometry.camera import Camera
from crowdnet_tf.geometry.ground import HEAD_HEIGHT_M


@dataclass(frozen=True, eq=False)
class Crowd:
    """People who walk in small groups.

    Attributes:
        heads_m: Where each head is at time 0, [people, 3].
        velocities_m_s: [people, 3].
    """

    heads_m: np.ndarray
    velocities_m_s: np.ndarray

    @classmethod
    def in_view(cls, camera: Camera, people: int, rng: np.random.Generator) -> "Crowd":
        """A crowd of which exactly `people` have their heads in the picture."""
        height, width = camera.size_hw
        corners_m = camera.plane(HEAD_HEIGHT_M).to_metres(np.array([[0, 0], [width, 0], [0, height]], float))
        (left, far), (right, _), (_, near) = corners_m
        kept = np.empty((0, 6))
        while len(kept) < people:
            leaders = rng.uniform([left, near, 0, -1, -1, 0], [right, far, 0, 1, 1, 0], (people, 6))
            members = np.repeat(leaders, rng.integers(1, 5, people), axis=0)
            members[:, :3] += rng.normal([0, 0, HEAD_HEIGHT_M], [0.6, 0.6, 0.06], (len(members), 3))
            kept = np.vstack([kept, members[camera.sees(members[:, :3])]])[:people]
        return cls(kept[:, :3], kept[:, 3:])


def random_camera(seed: int, size_hw: tuple[int, int]) -> Camera:
    """The camera of `render_scene(seed, size_hw)`: 4 to 9 m up, with the horizon above the picture."""
    rng = np.random.default_rng(seed)
    focal_px = max(size_hw) * rng.uniform(0.9, 1.3)
    height_m, farthest_dip_deg = rng.uniform(4, 9), rng.uniform(7, 14)
    return Camera(
        size_hw, focal_px, height_m, farthest_dip_deg + np.degrees(np.arctan(size_hw[0] / 2 / focal_px))
    )


def render_scene(
    seed: int,
    size_hw: tuple[int, int] = (384, 512),
    people: int | None = None,
    place: int | None = None,
    time_s: float = 0.0,
) -> Sample:
    """A crowd on a paved square, with its head points and true perspective.

    Args:
        seed: Decides who is there, and where.
        size_hw: Size of the image.
        people: Heads in the picture at time 0; by default 10 to 150.
        place: Seed of the camera (`random_camera`) and the paving; by default `seed`.
        time_s: How long the crowd has walked, for frames of a video.
    """
    place = seed if place is None else place
    camera = random_camera(place, size_hw)
    rng = np.random.default_rng([seed, place])
    crowd = Crowd.in_view(camera, int(rng.integers(10, 151)) if people is None else people, rng)
    heads_m = crowd.heads_m + time_s * crowd.velocities_m_s
    image = paint_crowd(camera, heads_m, rng, place)
    points_xy = camera.project(heads_m[camera.sees(heads_m)]).astype(np.float32)
    return Sample(f"rendered_{seed}", image, size_hw, points_xy, camera.perspective())


def scene_file(camera: Camera) -> dict[str, Any]:
    """The content of a true scene file for a camera, with a near and a far zone."""
    height, width = camera.size_hw

    def box(top: float, bottom: float, margin: float) -> np.ndarray:
        corners = [[margin, top], [1 - margin, top], [1 - margin, bottom], [margin, bottom]]
        return np.round(np.multiply(corners, [width, height]))

    image_px = box(0.3, 0.9, 0.2)
    world_m = camera.plane(0).to_metres(image_px)
    heads_xy = camera.plane(HEAD_HEIGHT_M).to_pixels(world_m).round(1)
    return {
        "size_wh": [width, height],
        "zones": {"near": box(0.45, 0.97, 0.03).tolist(), "far": box(0.08, 0.45, 0.03).tolist()},
        "limits": {"near": {"count": 20, "per_m2": 2}},
        "ground": {"image_px": image_px.tolist(), "world_m": (world_m - world_m[-1]).round(2).tolist()},
        "people": [
            {"head": heads_xy[corner].tolist(), "feet": image_px[corner].tolist()} for corner in (0, 2)
        ],
    }


def write_dataset(
    folder: Path, images: int = 24, size_hw: tuple[int, int] = (384, 512), seed: int = 0
) -> list[Sample]:
    """Write one camera's pictures as an own data set: JPEG files, `labels.csv` and `scene.json`."""
    folder.mkdir(parents=True, exist_ok=True)
    samples = [render_scene(1000 * seed + number, size_hw, place=seed) for number in range(images)]
    with (folder / "labels.csv").open("w", newline="", encoding="utf-8") as file:
        labels = csv.writer(file)
        labels.writerow(["image", "x", "y"])
        for number, sample in enumerate(samples):
            name = f"{number:04}.jpg"
            Image.fromarray(sample.pixels()).save(folder / name, quality=92)
            labels.writerows([name, f"{x:.2f}", f"{y:.2f}"] for x, y in sample.points_xy)
    write_scene_file(folder / "scene.json", random_camera(seed, size_hw))
    return samples


def write_scene_file(path: Path, camera: Camera) -> None:
    """Save `scene_file(camera)` with one key a line."""
    lines = [f'  "{key}": {json.dumps(value)}' for key, value in scene_file(camera).items()]
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
