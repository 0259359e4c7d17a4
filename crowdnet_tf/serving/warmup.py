"""Warm-up requests: a TFRecord of TF Serving's `PredictionLog` messages, run before a version goes live."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from crowdnet_tf.runtime import tf  # isort: skip

from google.protobuf import descriptor_pb2, message_factory, text_format
from tensorflow.core.framework.tensor_pb2 import TensorProto

WARMUP_FILE = Path("assets.extra/tf_serving_warmup_requests")

# The few fields that we use, by their numbers in tensorflow_serving/apis. The package that holds the whole
# schema pins an older TensorFlow. On the wire, a map is a list of pairs and a nested message is its bytes.
_SCHEMA = """
name: "warmup.proto"
message_type { name: "Log" field { name: "predict_log" number: 6 type_name: "PredictLog" } }
message_type { name: "PredictLog" field { name: "request" number: 1 type_name: "Request" } }
message_type { name: "Request"
  field { name: "model_spec" number: 1 type_name: "ModelSpec" }
  field { name: "inputs" number: 2 type_name: "Input" label: LABEL_REPEATED } }
message_type { name: "ModelSpec" field { name: "signature_name" number: 3 type: TYPE_STRING } }
message_type { name: "Input"
  field { name: "name" number: 1 type: TYPE_STRING }
  field { name: "tensor" number: 2 type: TYPE_BYTES } }
"""
_Log = message_factory.GetMessages([text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorProto())])["Log"]


def write_warmup(version_folder: Path, signatures: Sequence[str], inputs: Mapping[str, list[bytes]]) -> None:
    """Writes one request with these inputs for each signature."""
    path = version_folder / WARMUP_FILE
    path.parent.mkdir(exist_ok=True)
    with tf.io.TFRecordWriter(str(path)) as writer:
        for signature in signatures:
            log = _Log()
            request = log.predict_log.request
            request.model_spec.signature_name = signature
            for name, files in inputs.items():
                request.inputs.add(name=name, tensor=tf.make_tensor_proto(files).SerializeToString())
            writer.write(log.SerializeToString())


def read_warmup(version_folder: Path) -> Iterator[tuple[str, dict[str, list[bytes]]]]:
    """Yields the signature and the inputs of each request."""
    path = version_folder / WARMUP_FILE
    if not path.exists():
        return
    for record in tf.data.TFRecordDataset(str(path)).as_numpy_iterator():
        request = _Log.FromString(record).predict_log.request
        inputs = {item.name: list(TensorProto.FromString(item.tensor).string_val) for item in request.inputs}
        yield request.model_spec.signature_name, inputs
