"""The top-down map as a picture, with axes in metres."""

import cv2
import numpy as np

from crowdnet_tf.errors import CrowdnetError
from crowdnet_tf.geometry.top_down import top_down
from crowdnet_tf.geometry.zones import outlines
from crowdnet_tf.inference.drawing import (
    BLACK,
    MOST_LABELS,
    RED,
    WHITE,
    draw_label,
    draw_lines,
    heat_colours,
    zone_label,
)
from crowdnet_tf.inference.result import Result

_ZOOM = 3
_MARGIN_PX, _LEAST_WIDTH_PX, _BAR_PX = 80, 640, 300
_GRID = (90, 90, 90)


def draw_top_down(result: Result) -> np.ndarray:
    """People per square metre and the floor under each zone, as uint8 RGB."""
    view = result.view
    if view is None or view.heads is None:
        raise CrowdnetError('A top-down map needs a scene file that has "ground" points.')
    floor = top_down(result.density, view, view.heads)
    left, bottom, right, top = floor.bounds_m
    hottest = max(1.0, np.ceil(np.nanmax(floor.per_m2, initial=0)))
    colours = np.where(
        np.isnan(floor.per_m2)[..., None], BLACK, heat_colours(np.nan_to_num(floor.per_m2) / hottest)
    )
    # y points up the picture, unless the user's axes are left-handed and that would show a mirror image.
    y_sign = 1 if np.linalg.det(view.heads.homography) > 0 else -1
    plan = cv2.resize(colours[::y_sign].astype(np.uint8), None, fx=_ZOOM, fy=_ZOOM)
    height, width = plan.shape[:2]
    right_margin = max(_MARGIN_PX, _LEAST_WIDTH_PX - _MARGIN_PX - width)
    picture = cv2.copyMakeBorder(
        plan, _MARGIN_PX, _MARGIN_PX, _MARGIN_PX, right_margin, cv2.BORDER_CONSTANT, value=BLACK
    )

    def to_pixels(points_m: np.ndarray | list) -> np.ndarray:
        from_centre_m = np.subtract(points_m, [(left + right) / 2, (bottom + top) / 2])
        return from_centre_m * [1, y_sign] * width / (right - left) + [width / 2, height / 2] + _MARGIN_PX

    step_m = _round_step(max(right - left, top - bottom) / 9)
    for x in np.arange(np.ceil(left / step_m), right / step_m) * step_m + 0:
        draw_lines(picture, [line := to_pixels([(x, bottom), (x, top)])], _GRID)
        draw_label(picture, f"{x:.8g} m", (line[0, 0] - 16, _MARGIN_PX + height + 4), size=0.9)
    for y in np.arange(np.ceil(bottom / step_m), top / step_m) * step_m + 0:
        draw_lines(picture, [line := to_pixels([(left, y), (right, y)])], _GRID)
        draw_label(picture, f"{y:.8g} m", (16, line[0, 1] - 10), size=0.9)
    for name, zone in result.zones.items():
        rings = [to_pixels(view.heads.to_metres(ring)) for ring in outlines(view.zones[name] & floor.region)]
        colour = RED if zone.over_limit else WHITE
        draw_lines(picture, rings, colour, width=2)
        if rings and (zone.over_limit or len(result.zones) <= MOST_LABELS):
            draw_label(picture, zone_label(name, zone), rings[0][:-1].mean(axis=0) - [60, 10], colour)
    caveat = "" if view.head_height_corrected else ", not corrected for head height"
    draw_label(picture, f"{result.count:.0f} people{caveat}", (_MARGIN_PX - 6, 6), size=1.3)
    picture[48:64, _MARGIN_PX : _MARGIN_PX + _BAR_PX] = heat_colours(np.linspace(0, 1, _BAR_PX)[None])
    draw_label(picture, f"0 to {hottest:.0f} people/m2", (_MARGIN_PX + _BAR_PX + 4, 45))
    return picture


def _round_step(least: float) -> float:
    """The first of 1, 2, 5, 10, 20 and so on that is at least this large."""
    decade = 10 ** np.floor(np.log10(least))
    return next(decade * step for step in (1, 2, 5, 10) if decade * step >= least)
