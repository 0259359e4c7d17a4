"""Paints simple standing figures on paving, as a camera sees them."""

import cv2
import numpy as np

from crowdnet_tf.geometry.camera import Camera

_OVERSAMPLING = 2
_SUBPIXEL_BITS = 3
_SKINS = np.array([[236, 196, 168], [214, 164, 128], [170, 120, 88], [112, 76, 56]])
_HAIRS = np.array([[22, 20, 20], [32, 26, 24], [62, 42, 30], [112, 84, 52], [150, 146, 142]])
_TROUSERS = np.array([[34, 36, 44], [48, 62, 96], [72, 92, 128], [70, 68, 66], [150, 134, 108]])

# Strokes with round ends, back to front: what they are made of, width, and both ends as
# (right, ahead, up) in metres from the middle of the head. "Ahead" swings with the stride.
_FIGURE = (
    ("trousers", 0.17, (-0.09, 0, -0.80), (-0.10, 0.25, -1.58)),
    ("trousers", 0.17, (0.09, 0, -0.80), (0.10, -0.25, -1.58)),
    ("shoes", 0.13, (-0.10, 0.25, -1.64), (-0.13, 0.30, -1.66)),
    ("shoes", 0.13, (0.10, -0.25, -1.64), (0.13, -0.20, -1.66)),
    ("skin", 0.08, (-0.26, -0.10, -0.70), (-0.26, -0.15, -0.86)),
    ("skin", 0.08, (0.26, 0.10, -0.70), (0.26, 0.15, -0.86)),
    ("sleeves", 0.12, (-0.20, 0, -0.27), (-0.26, -0.10, -0.70)),
    ("sleeves", 0.12, (0.20, 0, -0.27), (0.26, 0.10, -0.70)),
    ("sleeves", 0.36, (0, 0, -0.36), (0, 0, -0.74)),
    ("shirt", 0.25, (-0.04, 0, -0.32), (-0.04, 0, -0.76)),
    ("shirt", 0.14, (-0.16, 0, -0.25), (0.15, 0, -0.25)),
    ("skin", 0.09, (0, 0, -0.17), (0, 0, 0)),
    ("hair", 0.21, (0, 0, 0.03), (0, 0, 0)),
    ("face", 0.15, (0, 0, -0.03), (0, 0, -0.06)),
)


def paint_crowd(camera: Camera, heads_m: np.ndarray, rng: np.random.Generator, place: int) -> np.ndarray:
    """A uint8 RGB picture of people with heads at `heads_m` [people, 3]; `place` seeds the paving."""
    canvas = _paving(camera, np.random.default_rng(place))
    colours = _wardrobe(len(heads_m), rng)
    strides = np.sin(rng.uniform(0, 7, len(heads_m)) + 4 * heads_m[:, :2].sum(axis=1))
    ends_m = np.array([stroke[2:] for stroke in _FIGURE])
    build = np.column_stack([rng.uniform(0.75, 1.05, len(heads_m)), strides, heads_m[:, 2] / 1.7])
    ends = _fixed_point(camera.project(heads_m[:, None, None] + ends_m * build[:, None, None]))
    depths_m = camera.depth_m(heads_m)
    px_per_m = _OVERSAMPLING * camera.focal_px / depths_m
    far_to_near = [person for person in np.argsort(-heads_m[:, 1]) if depths_m[person] > 1]

    shaded = canvas.copy()
    shadows = _fixed_point(camera.project(heads_m[:, None] * [1, 1, 0] + [[0, 0, 0], [0.5, 0.2, 0]]))
    for person in far_to_near:
        _stroke(shaded, shadows[person], [0, 0, 0], 0.25 * px_per_m[person])
    canvas = cv2.addWeighted(canvas, 0.75, shaded, 0.25, 0)
    for person in far_to_near:
        for (material, width_m, *_), line in zip(_FIGURE, ends[person], strict=True):
            _stroke(canvas, line, colours[material][person], width_m * px_per_m[person])

    image = cv2.resize(canvas, camera.size_hw[::-1], interpolation=cv2.INTER_AREA)
    grain = 3 * rng.standard_normal((*camera.size_hw, 1), np.float32)
    return (cv2.GaussianBlur(image, (3, 3), 0.5) + grain).clip(0, 255).astype(np.uint8)


def _paving(camera: Camera, rng: np.random.Generator) -> np.ndarray:
    slabs, slab_px, slab_m = 24, 16, rng.uniform(0.6, 1.2)
    side = slabs * slab_px
    shade = np.kron(rng.normal(1, 0.035, (slabs, slabs)), np.ones((slab_px, slab_px)))
    shade[::slab_px] *= 0.86
    shade[:, ::slab_px] *= 0.86
    shade += rng.normal(0, 0.02, (side, side))
    stone = rng.uniform(125, 185) + rng.uniform(-4, 12) * np.array([1, 0.3, -1])
    texture = (shade[..., None] * stone).clip(0, 255).astype(np.uint8)
    to_metres = np.vstack([cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 90), slab_m / slab_px), [0, 0, 1]])
    to_canvas = np.diag([_OVERSAMPLING, _OVERSAMPLING, 1]) @ camera.plane(0).homography @ to_metres
    height, width = camera.size_hw
    canvas_wh = (width * _OVERSAMPLING, height * _OVERSAMPLING)
    return cv2.warpPerspective(texture, to_canvas, canvas_wh, borderMode=cv2.BORDER_WRAP)


def _wardrobe(people: int, rng: np.random.Generator) -> dict[str, list[list[float]]]:
    skin, hair, trousers = (rng.choice(choices, people) for choices in (_SKINS, _HAIRS, _TROUSERS))
    shirt = rng.uniform(0.25, 1, (people, 1)) * (
        240 - rng.random((people, 1)) * rng.uniform(0, 230, (people, 3))
    )
    faces_us = rng.random((people, 1)) < 0.6
    colours = {
        "skin": skin * 0.85,
        "hair": hair,
        "face": np.where(faces_us, skin, hair),
        "shirt": shirt,
        "sleeves": shirt * 0.78,
        "trousers": trousers,
        "shoes": trousers * 0.4,
    }
    return {material: rgb.tolist() for material, rgb in colours.items()}


def _fixed_point(points_xy: np.ndarray) -> list:
    return np.round((points_xy * _OVERSAMPLING - 0.5) * 2**_SUBPIXEL_BITS).astype(int).tolist()


def _stroke(canvas: np.ndarray, ends: list, colour: list[float], width_px: float) -> None:
    cv2.line(canvas, ends[0], ends[1], colour, max(1, round(width_px)), cv2.LINE_8, _SUBPIXEL_BITS)
