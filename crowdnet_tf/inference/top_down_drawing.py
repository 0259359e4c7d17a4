"""The top-down map as a picture, with axes in metres."""

import numpy as np
import shapely
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from crowdnet_tf.errors import CrowdnetError
from crowdnet_tf.geometry.top_down import top_down
from crowdnet_tf.geometry.zones import outlines
from crowdnet_tf.inference.drawing import MOST_LABELS, zone_label
from crowdnet_tf.inference.result import Result


def draw_top_down(result: Result) -> np.ndarray:
    """People per square metre and the floor under each zone, as uint8 RGB."""
    view = result.view
    if view is None or view.heads is None:
        raise CrowdnetError('A top-down map needs a scene file that has "ground" points.')
    floor = top_down(result.density, view, view.heads)
    left, bottom, right, top = floor.bounds_m
    figure = Figure(
        figsize=(8, np.clip(6.3 * (top - bottom) / (right - left) + 1, 3, 9)), layout="compressed"
    )
    axes = figure.subplots()
    most = max(1.0, np.nanmax(floor.per_m2))
    image = axes.imshow(
        floor.per_m2, "turbo", vmin=0, vmax=most, origin="lower", extent=(left, right, bottom, top)
    )
    figure.colorbar(image, label="People per square metre")
    for name, zone in result.zones.items():
        if zone.per_m2 is None:
            continue
        zone_m = shapely.transform(view.zones[name], view.heads.to_metres)
        for ring in outlines(zone_m):
            axes.plot(*ring.T, color="red" if zone.over_limit else "white", scalex=False, scaley=False)
        if zone.over_limit or len(result.zones) <= MOST_LABELS:
            box = {"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 2}
            x, y = zone_m.representative_point().coords[0]
            axes.text(x, y, zone_label(name, zone), ha="center", bbox=box, clip_on=True, parse_math=False)
    caveat = "" if view.head_height_corrected else ", not corrected for head height"
    axes.set(title=f"{result.count:.0f} people{caveat}", xlabel="x (m)", ylabel="y (m)")
    if np.linalg.det(view.heads.homography) > 0:  # the user's axes are left-handed; never show a mirror image
        axes.invert_yaxis()
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.array(canvas.buffer_rgba())[..., :3].copy()
