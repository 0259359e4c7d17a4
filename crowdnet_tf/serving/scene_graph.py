"""A camera's scene as constants and TensorFlow ops.

`geometry` does all that can be done before an image arrives. What depends on the image's size, and on the
grid that the model chose for it, is left to the graph.
"""

from contextlib import suppress

import numpy as np
import shapely

from crowdnet_tf.data.targets import CELL_PX
from crowdnet_tf.errors import CrowdnetError
from crowdnet_tf.geometry.ground import homogeneous
from crowdnet_tf.geometry.perspective import cell_centres
from crowdnet_tf.geometry.scene import OVERHANG, Scene
from crowdnet_tf.geometry.zones import Region, outlines
from crowdnet_tf.runtime import tf
from crowdnet_tf.serving.decoding import require

_CAMERA_SIZES_HW = (
    (240, 320), (288, 352), (384, 512), (360, 640), (480, 640), (480, 720), (576, 704), (576, 720),
    (600, 800), (540, 960), (768, 1024), (720, 1280), (960, 1280), (1024, 1280), (1200, 1600), (1080, 1920),
    (1536, 2048), (1440, 2560), (1520, 2688), (1944, 2592), (2160, 3840), (3000, 4000), (3024, 4032),
)  # fmt: skip


class SceneGraph:
    """The ROI, the zones and, if asked for, the perspective of a scene.

    Attributes:
        example_size_hw: A small size of image that the scene fits.
    """

    def __init__(self, scene: Scene, with_perspective: bool) -> None:
        self.scene = scene
        file = scene.file
        corners = [*(file.roi or []), *(corner for zone in file.zones.values() for corner in zone)]
        self._marks_xy = np.vstack(
            [np.reshape(corners, (-1, 2)), scene.ground_px, scene.heads_xy, scene.feet_xy]
        )
        sizes_hw = self._likely_sizes_hw()
        self.example_size_hw = sizes_hw[0]

        roi = shapely.Polygon(file.roi) if file.roi else None
        zones = [shapely.Polygon(corners) for corners in file.zones.values()]
        self._roi = _Outlines([roi]) if roi else None
        self._zones = _Outlines([zone & roi if roi else zone for zone in zones]) if zones else None
        self._planes = (
            {size: _perspective_plane(scene, size) for size in sizes_hw} if with_perspective else {}
        )

    def check_fit(self, image: tf.Tensor) -> tf.Tensor:
        size_wh = tf.reverse(tf.shape(image)[:2], [0])
        off_centre = tf.abs(self._marks_xy / tf.cast(size_wh, tf.float64) - 0.5)
        fits = tf.reduce_all(off_centre <= 0.5 + OVERHANG)
        if self.scene.file.size_wh:
            fits &= tf.reduce_all(size_wh == self.scene.file.size_wh)
        message = "The scene of this model does not fit an image of {}x{}. Send the camera's own frames."
        return require(fits, tf.strings.format(message, [size_wh[0], size_wh[1]]), image)

    def perspective(self, size_hw: tf.Tensor) -> tf.Tensor:
        """`Scene.perspective`, which is a plane over the image that levels off at the horizon."""
        planes = np.array(list(self._planes.values()))
        at_marks = homogeneous(np.vstack([self.scene.ground_px, self.scene.heads_xy])) @ planes[:, :3].T
        same_at_any_size = bool(np.allclose(at_marks, at_marks[:, :1], rtol=0.02))
        matches = tf.reduce_all(size_hw == tf.constant(list(self._planes)), axis=1)
        plane = require(
            tf.reduce_any(matches) | same_at_any_size,
            'The perspective is unknown at this image size. Add "size_wh" to the scene and export again.',
            tf.gather(planes.astype(np.float32), tf.argmax(tf.cast(matches, tf.int32))),
        )
        per_x, per_y, offset, floor = tf.unstack(plane, 4)
        grid_hw = tf.where(per_x == 0, [size_hw[0], 1], -(-size_hw // CELL_PX))
        y, x = (
            (tf.cast(tf.range(grid_hw[axis]), tf.float32) + 0.5)
            * tf.cast(size_hw[axis] / grid_hw[axis], tf.float32)
            for axis in (0, 1)
        )
        return tf.maximum(per_x * x + per_y * y[:, None] + offset, floor)

    def inside_roi(self, density: tf.Tensor, size_hw: tf.Tensor) -> tf.Tensor:
        if not self._roi:
            return density
        coverage = self._roi.coverage(size_hw, tf.shape(density))
        return density * tf.cast(coverage, tf.float32)

    def zone_counts(self, density: tf.Tensor, size_hw: tf.Tensor) -> tf.Tensor:
        return self._zones.sums(density, size_hw) if self._zones else tf.zeros([0])

    def _likely_sizes_hw(self) -> list[tuple[int, int]]:
        """The scene's own size, or else the usual ones that it fits, smallest first."""
        if size_wh := self.scene.file.size_wh:
            return [self.scene.view(size_wh[::-1]).size_hw]
        width, height = np.ceil(self._marks_xy.max(axis=0, initial=32)).astype(int)
        sizes_hw = []
        for size_hw in [*_CAMERA_SIZES_HW, *(size[::-1] for size in _CAMERA_SIZES_HW), (height, width)]:
            with suppress(CrowdnetError):
                sizes_hw.append(self.scene.view(size_hw).size_hw)
        return sizes_hw or [self.scene.view((height, width)).size_hw]  # which raises, with the cause


def _perspective_plane(scene: Scene, size_hw: tuple[int, int]) -> np.ndarray:
    """Pixels per metre as (gain per x, gain per y, offset, lowest value)."""
    perspective = np.asarray(scene.perspective(size_hw))
    floor = perspective.min()
    sloping = perspective > floor if np.ptp(perspective) else perspective > 0
    points = homogeneous(cell_centres(size_hw, perspective.shape))[sloping]
    points[:, 0] *= perspective.shape[1] > 1
    plane = np.linalg.lstsq(points, perspective[sloping])[0]
    return np.append(np.where(np.abs(plane) < 1e-12, 0, plane), floor)


class _Outlines:
    """The graph's twin of `geometry.zones`: exact coverage of cells, from the edges of regions.

    It works in float64, which a server's rewrite to bfloat16 leaves alone.
    """

    def __init__(self, regions: list[Region]) -> None:
        self._regions = len(regions)
        rings = [(owner, ring) for owner, region in enumerate(regions) for ring in outlines(region)]
        self._owners = np.concatenate([np.full(len(ring) - 1, owner) for owner, ring in rings])
        self._starts_xy = np.concatenate([ring[:-1] for _, ring in rings])
        self._ends_xy = np.concatenate([ring[1:] for _, ring in rings])

    def coverage(self, size_hw: tf.Tensor, grid_hw: tf.Tensor) -> tf.Tensor:
        cells, steps = self._steps(size_hw, grid_hw)
        changes = tf.math.unsorted_segment_sum(steps, cells, grid_hw[0] * (grid_hw[1] + 1))
        return tf.clip_by_value(tf.cumsum(tf.reshape(changes, [grid_hw[0], -1]), axis=1)[:, :-1], 0, 1)

    def sums(self, density: tf.Tensor, size_hw: tf.Tensor) -> tf.Tensor:
        cells, steps = self._steps(size_hw, tf.shape(density))
        rightwards = tf.cumsum(tf.pad(tf.cast(density, tf.float64), [[0, 0], [0, 1]]), axis=1, reverse=True)
        by_edge = tf.reduce_sum(tf.gather(tf.reshape(rightwards, [-1]), cells) * steps, axis=1)
        sums = tf.math.unsorted_segment_sum(by_edge, self._owners, self._regions)
        return tf.cast(tf.maximum(sums, 0), tf.float32)

    def _steps(self, size_hw: tf.Tensor, grid_hw: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """For each edge, flat indices into [rows, columns + 1], and how coverage changes there."""
        grid_wh = tf.cast(tf.reverse(grid_hw, [0]), tf.float64)
        cells_per_px = grid_wh / tf.cast(tf.reverse(size_hw, [0]), tf.float64)
        start = (self._starts_xy * cells_per_px)[:, None]
        span = ((self._ends_xy - self._starts_xy) * cells_per_px)[:, None]
        crossings = [
            tf.math.divide_no_nan(tf.range(grid_wh[axis] + 1) - start[..., axis], span[..., axis])
            for axis in (0, 1)
        ]
        ends = np.tile([0.0, 1.0], (len(self._owners), 1))
        along = tf.sort(tf.clip_by_value(tf.concat([ends, *crossings], axis=1), 0, 1))
        corners = tf.minimum(tf.maximum(start + along[..., None] * span, 0), grid_wh)

        middles = (corners[:, 1:] + corners[:, :-1]) / 2
        rise = corners[:, 1:, 1] - corners[:, :-1, 1]
        cell_xy = tf.minimum(tf.floor(middles), grid_wh - 1)
        cells = tf.cast(cell_xy[..., 1] * (grid_wh[0] + 1) + cell_xy[..., 0], tf.int32)
        into_cell = (middles - cell_xy)[..., 0]
        return tf.concat([cells, cells + 1], 1), tf.concat([rise * (1 - into_cell), rise * into_cell], 1)
