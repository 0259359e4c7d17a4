"""Labels and their training target over an image, for a person to check."""

import numpy as np

from crowdnet_tf.data.sample import Sample
from crowdnet_tf.data.targets import CELL_PX, cells_hw, density_target, head_sigmas_px
from crowdnet_tf.geometry.zones import mask_coverage
from crowdnet_tf.inference.drawing import draw_label, draw_points, heat_map


def draw_preview(sample: Sample, sigma_px: float | None) -> np.ndarray:
    """Head points on the left and the density target on the right; dark outside the ROI."""
    image = sample.pixels().copy()
    if sample.roi is not None:
        image[mask_coverage(sample.roi, sample.size_hw) < 0.5] //= 3
    grid_hw = cells_hw(sample.size_hw)
    # The target's cells overhang the image, whereas a drawn map is stretched over it.
    stretch_xy = np.divide(grid_hw, sample.size_hw)[::-1] * CELL_PX
    sigmas_px = head_sigmas_px(sample.points_xy, sigma_px)
    density = density_target(sample.points_xy * stretch_xy, sigmas_px, grid_hw)
    target = heat_map(image, density)
    draw_points(image, sample.points_xy)
    draw_label(image, f"{len(sample.points_xy)} heads", (0, 0))
    draw_label(target, f"target sums to {density.sum():.2f}", (0, 0))
    return np.hstack([image, target])
