"""A scene over a frame, so that a person can check it."""

import cv2
import numpy as np
import shapely

from crowdnet_tf.geometry.ground import Plane
from crowdnet_tf.geometry.scene import Scene, View
from crowdnet_tf.geometry.zones import frame, outlines
from crowdnet_tf.inference.drawing import GREEN, draw_label, draw_lines, draw_points, draw_zones

_GRID, _POST, _PERSON = (0, 220, 255), (255, 220, 0), (255, 90, 220)
_MOST_GRID_LINES = 400


def draw_scene(image_rgb: np.ndarray, scene: Scene) -> np.ndarray:
    """The ROI, the zones and the floor under them, a one-metre grid, ground points and marked people."""
    view = scene.view(image_rgb.shape)
    picture = image_rgb.copy()
    if view.ground:
        lines, step_m = grid_lines(view.ground, view.size_hw)
        draw_lines(picture, lines, _GRID)
        _shade_floor_under_zones(picture, view)
        picture = cv2.addWeighted(picture, 0.6, image_rgb, 0.4, 0)
        draw_label(picture, f"grid: {step_m:g} m", (0, 0), _GRID)
    draw_zones(picture, view, {name: describe_zone(name, view) for name in view.zones})
    draw_lines(picture, list(np.stack([scene.heads_xy, scene.feet_xy], axis=1)), _PERSON, width=5)
    if view.heads:
        posts = np.stack([scene.ground_px, view.heads.to_pixels(scene.ground_m)], axis=1)
        draw_lines(picture, list(posts), _POST, width=2)
    draw_points(picture, scene.ground_px, _POST, radius=5)
    for point_xy, (x_m, y_m) in zip(scene.ground_px, scene.ground_m, strict=True):
        draw_label(picture, f"{x_m:.8g}, {y_m:.8g}", point_xy + 4, _POST)
    return picture


def describe_zone(name: str, view: View) -> str:
    """A zone's name, and its area if that is known."""
    area_m2 = view.areas_m2[name]
    return name if area_m2 is None else f"{name}: {area_m2:.1f} m2"


def grid_lines(ground: Plane, size_hw: tuple[int, int]) -> tuple[list[np.ndarray], float]:
    """The ends in pixels of the lines at whole metres, and their spacing: 1 m, or 10 m in a vast view."""
    seen_m = shapely.transform(ground.nearer_part(frame(size_hw)), ground.to_metres)
    left, bottom, right, top = seen_m.bounds
    step_m = max(1.0, 10 ** np.ceil(np.log10(max(right - left, top - bottom) / _MOST_GRID_LINES)))
    lines = [[(x, bottom), (x, top)] for x in np.arange(left // step_m * step_m, right, step_m)]
    lines += [[(left, y), (right, y)] for y in np.arange(bottom // step_m * step_m, top, step_m)]
    clipped = shapely.intersection(shapely.linestrings(lines), seen_m)
    return [ground.to_pixels(shapely.get_coordinates(line)) for line in clipped if line.length], step_m


def _shade_floor_under_zones(picture: np.ndarray, view: View) -> None:
    if not (view.ground and view.heads and view.head_height_corrected):
        return
    shaded = picture.copy()
    for name, zone in view.zones.items():
        if view.areas_m2[name]:
            rings = [view.ground.to_pixels(view.heads.to_metres(ring)) for ring in outlines(zone)]
            cv2.fillPoly(shaded, [ring.astype(np.int32) for ring in rings], GREEN)
            draw_lines(picture, rings, GREEN)
    cv2.addWeighted(picture, 0.7, shaded, 0.3, 0, dst=picture)
