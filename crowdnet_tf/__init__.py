"""Crowd counting with CAN, ECAN and PGCNet on Keras and TensorFlow.

import crowdnet_tf
counter = crowdnet_tf.load()
print(counter("photo.jpg").count)
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Imported on first use, so that `crowdnet --help` and the REST client never load TensorFlow.
_MODULE_OF = {
    "ContextWeighting": "layers",
    "Counter": "inference.counter",
    "CrowdnetError": "errors",
    "Failure": "inference.frames",
    "PENet": "models.penet",
    "PerspectiveGuidedConv": "layers",
    "RemoteCounter": "serving.client",
    "Result": "inference.result",
    "Scene": "geometry.scene",
    "build_can": "models.can",
    "build_csrnet": "models.can",
    "build_ecan": "models.can",
    "build_pgcnet": "models.pgcnet",
    "load": "inference.local",
    "load_model": "models.files",
}
__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if _MODULE_OF[name].startswith(("layers", "models")):
        import_module(f"{__name__}.runtime")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
