"""Writes a model as the next version in a folder that TF Serving watches."""

import errno
import tempfile
from pathlib import Path

from crowdnet_tf.runtime import tf  # isort: skip

import cv2
import keras
import numpy as np
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from crowdnet_tf.data.rendered import render_scene
from crowdnet_tf.errors import CrowdnetError
from crowdnet_tf.geometry.scene import Scene
from crowdnet_tf.inference.result import Result
from crowdnet_tf.models.files import with_precision
from crowdnet_tf.serving.deployment import add_to_config, check_model_folder
from crowdnet_tf.serving.protocol import to_npy
from crowdnet_tf.serving.servable import Servable
from crowdnet_tf.serving.signatures import Signatures
from crowdnet_tf.serving.versions import version_folders
from crowdnet_tf.serving.warmup import write_warmup

_EXAMPLE_SIZE_HW = (240, 320)
_TOLERANCE = 0.005
_UNSERVABLE_OPS = {"EagerPyFunc", "PyFunc", "PyFuncStateless", "XlaCallModule"}


def export_model(model: keras.Model, out: Path, scene: Scene | None = None) -> Path:
    """Exports in float32 and returns the new version's folder, `out`/1 at first.

    The version appears in one rename, after it has given the count of `model` on a rendered picture.
    `models.config` beside `out` gains an entry for it.

    Args:
        out: The model's folder; its name is the model's name on a server.
        scene: A camera's ROI, zones and perspective, to fix in the model.
    """
    out = Path(out)
    check_model_folder(out)
    model = with_precision(model, "float32")
    signatures = Signatures(model, scene)
    example, expected_count = _example(signatures, scene)

    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".exporting-", dir=out) as scratch:
        staged = Path(scratch) / "version"
        _write(model, signatures, staged)
        write_warmup(staged, list(signatures.functions), example)
        _check(staged, example, expected_count)
        version_folder = _publish(staged, out)
    add_to_config(out)
    return version_folder


def input_names(version_folder: Path) -> list[str]:
    """What a request to an exported version must hold."""
    return sorted(_meta_graph(version_folder).signature_def["density"].inputs)


def _example(signatures: Signatures, scene: Scene | None) -> tuple[dict[str, list[bytes]], float]:
    """A request, and the count that it has without the export."""
    sample = render_scene(0, _EXAMPLE_SIZE_HW, people=40)
    height, width = signatures.scene.example_size_hw if signatures.scene else _EXAMPLE_SIZE_HW
    _, jpeg = cv2.imencode(".jpg", cv2.resize(sample.pixels()[..., ::-1], (width, height)))
    request = {"image_bytes": [jpeg.tobytes()]}
    perspective = None
    if "perspective_bytes" in signatures.inputs:
        perspective = np.asarray(sample.perspective)
        request["perspective_bytes"] = [to_npy(perspective)]
    elif scene and signatures.needs_perspective:
        perspective = scene.perspective((height, width))
    image_rgb = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))[..., ::-1]
    return request, Result.measure(signatures.path(image_rgb, perspective).numpy(), image_rgb, scene).count


def _write(model: keras.Model, signatures: Signatures, folder: Path) -> None:
    archive = keras.export.ExportArchive()
    archive.track(model)
    inputs = [tf.TensorSpec([None], tf.string, name) for name in signatures.inputs]
    for name, function in signatures.functions.items():
        archive.add_endpoint(name, function, input_signature=inputs)
    archive.write_out(
        str(folder), tf.saved_model.SaveOptions(experimental_custom_gradients=False), verbose=False
    )


def _meta_graph(folder: Path) -> tf.compat.v1.MetaGraphDef:
    return SavedModel.FromString((folder / "saved_model.pb").read_bytes()).meta_graphs[0]


def _check(folder: Path, request: dict[str, list[bytes]], expected_count: float) -> None:
    for function in _meta_graph(folder).graph_def.library.function:
        for node in function.node_def:
            if node.op in _UNSERVABLE_OPS or (
                "_XlaMustCompile" in node.attr and node.attr["_XlaMustCompile"].b
            ):
                raise CrowdnetError(
                    f"{node.name} needs Python or XLA, which TF Serving lacks. Replace that layer. "
                    "Keras uses XLA for grouped convolutions."
                )
    (count,) = Servable(folder).run("density", request)["count"]
    if not np.isclose(count, expected_count, rtol=_TOLERANCE, atol=1e-3):
        raise CrowdnetError(
            f"The export counts {count:.3f} where the model counts {expected_count:.3f}, so it was dropped. "
            "Check the weights with: crowdnet evaluate"
        )


def _publish(staged: Path, out: Path) -> Path:
    number = max(version_folders(out), default=0)
    while True:
        number += 1
        try:
            return staged.rename(out / str(number))
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):  # another export took the number
                raise
