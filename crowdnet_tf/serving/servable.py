"""One version of a SavedModel, run in a session as TF Serving runs it."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.json_format import MessageToDict

from crowdnet_tf.runtime import tf
from crowdnet_tf.serving.protocol import RequestError
from crowdnet_tf.serving.warmup import read_warmup

_STATUS_OF_CODE = {
    tf.errors.INVALID_ARGUMENT: 400,
    tf.errors.FAILED_PRECONDITION: 400,
    tf.errors.OUT_OF_RANGE: 400,
    tf.errors.NOT_FOUND: 404,
    tf.errors.RESOURCE_EXHAUSTED: 429,
    tf.errors.UNIMPLEMENTED: 501,
    tf.errors.UNAVAILABLE: 503,
    tf.errors.DEADLINE_EXCEEDED: 504,
}


class Servable:
    """Loads a version's folder and runs its warm-up requests. `run` is safe to call from threads.

    Args:
        folder: Holds `saved_model.pb`.
        bfloat16: Rewrite the graph as TF Serving's `--mixed_precision=bfloat16` does.
    """

    def __init__(self, folder: Path, bfloat16: bool = False) -> None:
        config = tf.compat.v1.ConfigProto(allow_soft_placement=True)
        if bfloat16:
            rewrites = config.graph_options.rewrite_options
            rewrites.auto_mixed_precision_onednn_bfloat16 = rewrites.ON
        self._session = tf.compat.v1.Session(graph=tf.Graph(), config=config)
        with self._session.graph.as_default():
            meta_graph = tf.compat.v1.saved_model.load(self._session, [tf.saved_model.SERVING], str(folder))
        self._signatures = dict(meta_graph.signature_def)
        self.inputs_of_signature = {
            name: set(signature.inputs) for name, signature in self._signatures.items() if signature.inputs
        }
        for signature, inputs in read_warmup(folder):
            self.run(signature, inputs)

    def describe_signatures(self) -> dict[str, Any]:
        return {
            name: MessageToDict(
                signature, preserving_proto_field_name=True, always_print_fields_with_no_presence=True
            )
            for name, signature in self._signatures.items()
        }

    def run(self, signature_name: str, inputs: Mapping[str, Any]) -> dict[str, np.ndarray]:
        signature = self._signatures[signature_name]
        feeds = {signature.inputs[key].name: np.array(files, dtype=object) for key, files in inputs.items()}
        try:
            return self._session.run({key: info.name for key, info in signature.outputs.items()}, feeds)
        except tf.errors.OpError as error:
            raise RequestError(reason(error), _STATUS_OF_CODE.get(error.error_code, 500)) from None


def reason(error: Exception) -> str:
    """The cause, without the Python stack and the node names that a session adds to it."""
    while isinstance(error.__context__, tf.errors.OpError):
        error = error.__context__
    message = re.sub(r"\{\{.*?\}\}|\[\[.*?\]\]", "", str(error)).strip().partition("\n")[0]
    return message or type(error).__name__
