"""Heat maps, outlines and labels over an image. Pictures are uint8 RGB."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import cv2
import numpy as np

if TYPE_CHECKING:
    from crowdnet_tf.geometry.scene import View
    from crowdnet_tf.inference.result import Result, ZoneCount

Colour = tuple[int, int, int]
WHITE, BLACK, RED, GREEN = (255, 255, 255), (20, 20, 20), (255, 70, 60), (90, 230, 130)
MOST_LABELS = 12

# People per cell that get the hottest colour in a nearly empty picture, so that noise stays invisible.
_LEAST_PEAK = 0.02
_SUBPIXEL_BITS = 4


def heat_colours(levels: np.ndarray) -> np.ndarray:
    """The colours of a map of values from 0 (dark blue) to 1 (red)."""
    return cv2.applyColorMap((levels * 255).astype(np.uint8), cv2.COLORMAP_TURBO)[..., ::-1]


def heat_map(image_rgb: np.ndarray, density: np.ndarray) -> np.ndarray:
    """A copy of the image, coloured where the density map has people."""
    level = np.sqrt(density.clip(min=0) / max(float(density.max()), _LEAST_PEAK), dtype=np.float32)
    opacity = np.repeat((level[..., None] * 2 - 0.15).clip(0, 0.6), 3, axis=2)
    size_wh = image_rgb.shape[1::-1]
    paint = cv2.resize((heat_colours(level) * opacity).astype(np.uint8), size_wh)
    kept = cv2.resize((255 * (1 - opacity)).astype(np.uint8), size_wh)
    return cv2.add(cv2.multiply(image_rgb, kept, scale=1 / 255), paint)


def draw_result(result: Result) -> np.ndarray:
    """The heat map with the count, the ROI and each zone's figures; red marks a passed limit."""
    picture = heat_map(result.image, result.density)
    if view := result.view:
        labels = {name: zone_label(name, zone) for name, zone in result.zones.items()}
        draw_zones(picture, view, labels, [name for name, zone in result.zones.items() if zone.over_limit])
    time = "" if result.time_s is None else f" at {result.time_s:.1f} s"
    draw_label(picture, f"{result.count:.0f} people{time}", (0, 0), size=1.5)
    return picture


def zone_label(name: str, zone: ZoneCount) -> str:
    """A zone's name and figures on one line."""
    per_m2 = "" if zone.per_m2 is None else f", {zone.per_m2:.2f}/m2"
    return f"{name}: {zone.count:.0f}{per_m2}{' OVER LIMIT' if zone.over_limit else ''}"


def draw_zones(picture: np.ndarray, view: View, labels: dict[str, str], alarms: Sequence[str] = ()) -> None:
    """Outline the ROI and the zones in place, and say so if densities are not corrected for head height."""
    from crowdnet_tf.geometry.zones import outlines

    if view.roi.area < picture.shape[0] * picture.shape[1]:
        draw_lines(picture, outlines(view.roi), WHITE)
    rings = {name: outlines(zone) for name, zone in view.zones.items()}
    for name in sorted(rings, key=lambda name: name in alarms):
        draw_lines(picture, rings[name], RED if name in alarms else GREEN, width=2)
    for name, (ring, *_) in rings.items():
        # In a small zone a label would hide its neighbours.
        if name in alarms or len(rings) <= MOST_LABELS or np.ptp(ring[:, 0]) > picture.shape[1] / 6:
            bottom_left = ring[np.argmin(ring[:, 0] - ring[:, 1])]
            draw_label(picture, labels[name], bottom_left, RED if name in alarms else GREEN, above=True)
    if view.head_height_corrected is False:
        draw_label(picture, "not corrected for head height", (picture.shape[1], 0))


def draw_lines(picture: np.ndarray, lines_xy: Sequence[np.ndarray], colour: Colour, width: float = 1) -> None:
    """Draw polylines [n, 2] in place. Widths grow with the picture."""
    fixed_point = [np.round((line - 0.5) * 2**_SUBPIXEL_BITS).astype(np.int32) for line in lines_xy]
    thickness = max(1, round(width * _zoom(picture)))
    cv2.polylines(picture, fixed_point, False, colour, thickness, cv2.LINE_AA, _SUBPIXEL_BITS)


def draw_points(picture: np.ndarray, points_xy: np.ndarray, colour: Colour = RED, radius: float = 2) -> None:
    """Draw a dot on each point, in place."""
    draw_lines(picture, list(np.stack([points_xy, points_xy], axis=1)), colour, width=2 * radius)


def draw_label(
    picture: np.ndarray,
    text: str,
    corner_xy: Sequence[float] | np.ndarray,
    colour: Colour = WHITE,
    size: float = 1,
    above: bool = False,
) -> None:
    """Write on a dark box to the right of a point, below or above it, and always inside the picture."""
    font, scale = cv2.FONT_HERSHEY_SIMPLEX, 0.5 * size * _zoom(picture)
    thickness = max(1, round(scale * 1.4))
    (text_width, text_height), _ = cv2.getTextSize(text, font, scale, thickness)
    margin = round(8 * scale)
    width, height = text_width + 2 * margin, text_height + 2 * margin
    x = max(0, min(round(corner_xy[0]), picture.shape[1] - width))
    y = max(0, min(round(corner_xy[1]) - above * height, picture.shape[0] - height))
    cv2.rectangle(picture, (x, y), (x + width, y + height), BLACK, cv2.FILLED)
    cv2.putText(
        picture, text, (x + margin, y + margin + text_height), font, scale, colour, thickness, cv2.LINE_AA
    )


def _zoom(picture: np.ndarray) -> float:
    return max(0.7, max(picture.shape[:2]) / 900)
