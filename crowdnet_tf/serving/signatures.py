"""The functions that a SavedModel offers. Every input and output has the batch as its first axis."""

from collections.abc import Callable

from crowdnet_tf.runtime import tf  # isort: skip

import keras

from crowdnet_tf.geometry.scene import Scene
from crowdnet_tf.inference.path import DensityPath
from crowdnet_tf.models.files import needs_perspective
from crowdnet_tf.serving.decoding import decode_image, require
from crowdnet_tf.serving.npy import decode_perspective, encode_map
from crowdnet_tf.serving.protocol import DEFAULT_SIGNATURE
from crowdnet_tf.serving.scene_graph import SceneGraph

Outputs = dict[str, tf.Tensor]


class Signatures:
    """`DensityPath` between encoded files and what a client reads.

    Attributes:
        inputs: The names of the inputs, which are lists of files.
        functions: By the name of the signature.
    """

    def __init__(self, model: keras.Model, scene: Scene | None) -> None:
        self.path = DensityPath(model)
        self.needs_perspective = needs_perspective(model)
        self._map_from_scene = bool(
            self.needs_perspective and scene and (scene.file.ground or scene.file.people)
        )
        self.scene = SceneGraph(scene, self._map_from_scene) if scene else None
        self.inputs = ["image_bytes"]
        if self.needs_perspective and not self._map_from_scene:
            self.inputs.append("perspective_bytes")

        self._size_and_density = tf.function(self._decode_and_run, autograph=False)  # traced once for all
        self.functions: dict[str, Callable[..., Outputs]] = {
            DEFAULT_SIGNATURE: lambda *files: self._each(files, self._count, {"count": tf.float32}),
            "density": self._density,
        }
        if scene:
            text = scene.file.model_dump_json(exclude_defaults=True)
            self.functions["scene"] = lambda *files: {"scene": tf.fill(tf.shape(files[0]), text)}

    def _decode_and_run(
        self, image_file: tf.Tensor, map_file: tf.Tensor | None = None
    ) -> tuple[tf.Tensor, ...]:
        image = decode_image(image_file)
        image = self.scene.check_fit(image) if self.scene else image
        size_hw = tf.shape(image)[:2]
        if self.scene and self._map_from_scene:
            perspective = self.scene.perspective(size_hw)
        else:
            perspective = None if map_file is None else decode_perspective(map_file)
        return size_hw, tf.maximum(self.path(image, perspective), 0)

    def _each(
        self, files: tuple[tf.Tensor, ...], measure: Callable[..., Outputs], dtypes: dict[str, tf.DType]
    ) -> Outputs:
        """One image at a time, so that sizes may differ and a batch needs the memory of one."""
        same_length = tf.size(files[0]) == tf.size(files[-1])
        files = (require(same_length, "Give one perspective map for each image.", files[0]), *files[1:])
        return tf.map_fn(
            lambda one: measure(*self._size_and_density(*one)),
            files,
            fn_output_signature=dtypes,
            parallel_iterations=1,
        )

    def _inside_roi(self, size_hw: tf.Tensor, density: tf.Tensor) -> tf.Tensor:
        return self.scene.inside_roi(density, size_hw) if self.scene else density

    def _count(self, size_hw: tf.Tensor, density: tf.Tensor) -> Outputs:
        return {"count": _total(self._inside_roi(size_hw, density))}

    def _density(self, *files: tf.Tensor) -> Outputs:
        zone_names = list(self.scene.scene.file.zones) if self.scene else []
        dtypes = {"count": tf.float32, "density_bytes": tf.string}
        dtypes |= {"frame_density_bytes": tf.string} if self.scene else {}
        dtypes |= {"zone_counts": tf.float32, "zone_names": tf.string} if zone_names else {}

        def measure(size_hw: tf.Tensor, density: tf.Tensor) -> Outputs:
            inside = self._inside_roi(size_hw, density)
            outputs = {"count": _total(inside), "density_bytes": encode_map(inside)}
            if self.scene:
                outputs["frame_density_bytes"] = encode_map(density)
            if self.scene and zone_names:
                outputs["zone_counts"] = self.scene.zone_counts(density, size_hw)
                outputs["zone_names"] = tf.constant(zone_names)
            return outputs

        return self._each(files, measure, dtypes)


def _total(density: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.reduce_sum(tf.cast(density, tf.float64)), tf.float32)
