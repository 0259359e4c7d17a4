"""Runs a SavedModel through TensorFlow's C API: the loader and the session that TF Serving uses."""

import ctypes
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

import numpy as np

from crowdnet_tf.runtime import tf


class _Port(ctypes.Structure):
    _fields_ = (("operation", c_void_p), ("index", c_int))


class _Buffer(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("length", c_size_t))


_TSTRING_BYTES = 24
_library = ctypes.CDLL(str(next(Path(tf.sysconfig.get_lib()).glob("libtensorflow_cc.*"))))


def _call(name, returns, *arguments):
    function = getattr(_library, f"TF_{name}")
    function.restype = returns
    return function(*arguments)


def _pointer(name, *arguments):
    return c_void_p(_call(name, c_void_p, *arguments))


def _checked(name, *arguments):
    status = _pointer("NewStatus")
    result = _pointer(name, *arguments, status)
    if code := _call("GetCode", c_int, status):
        raise RuntimeError(f"code {code}: {_call('Message', c_char_p, status).decode(errors='replace')}")
    return result


def _string_tensor(files):
    size = c_size_t(_TSTRING_BYTES * len(files))
    tensor = _pointer("AllocateTensor", tf.string.as_datatype_enum, (c_int64 * 1)(len(files)), 1, size)
    for index, data in enumerate(files):
        slot = c_void_p(_call("TensorData", c_void_p, tensor) + _TSTRING_BYTES * index)
        _call("StringInit", None, slot)
        _call("StringCopy", None, slot, c_char_p(data), c_size_t(len(data)))
    return tensor


def _to_numpy(tensor):
    shape = [_call("Dim", c_int64, tensor, axis) for axis in range(_call("NumDims", c_int, tensor))]
    start, size = _call("TensorData", c_void_p, tensor), _call("TensorByteSize", c_size_t, tensor)
    dtype = tf.as_dtype(_call("TensorType", c_int, tensor))
    if dtype != tf.string:
        return np.frombuffer(ctypes.string_at(start, size), dtype.as_numpy_dtype).reshape(shape)
    slots = [c_void_p(start + offset) for offset in range(0, size, _TSTRING_BYTES)]
    strings = [
        ctypes.string_at(_pointer("StringGetDataPointer", slot), _call("StringGetSize", c_size_t, slot))
        for slot in slots
    ]
    return np.array(strings, dtype=object).reshape(shape)


class CLoader:
    def __init__(self, version_folder):
        self._graph = _pointer("NewGraph")
        buffer = _call("NewBuffer", POINTER(_Buffer))
        tags = (c_char_p * 1)(b"serve")
        options = _pointer("NewSessionOptions")
        self._session = _checked(
            "LoadSessionFromSavedModel", options, None, bytes(version_folder), tags, 1, self._graph, buffer
        )
        serialized = ctypes.string_at(buffer.contents.data, buffer.contents.length)
        self.meta_graph = tf.compat.v1.MetaGraphDef.FromString(serialized)

    def run(self, signature_name="serving_default", **inputs):
        signature = self.meta_graph.signature_def[signature_name]
        names = list(signature.outputs)
        results = (c_void_p * len(names))()
        feeds = (c_void_p * len(inputs))(*map(_string_tensor, inputs.values()))
        _checked(
            "SessionRun",
            *(self._session, None),
            *(self._ports([signature.inputs[name] for name in inputs]), feeds, len(inputs)),
            *(self._ports([signature.outputs[name] for name in names]), results, len(names)),
            *(None, 0, None),
        )
        return {name: _to_numpy(c_void_p(tensor)) for name, tensor in zip(names, results, strict=True)}

    def _ports(self, tensors):
        ports = [
            _Port(_pointer("GraphOperationByName", self._graph, operation.encode()), int(index))
            for operation, index in (tensor.name.split(":") for tensor in tensors)
        ]
        return (_Port * len(ports))(*ports)
