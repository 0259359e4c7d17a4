"""TensorFlow, imported without its start-up noise, and what the hardware is good at."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

__all__ = ["cpu_has_bfloat16", "fastest_precision", "tf"]


@contextmanager
def _native_stderr_muted() -> Iterator[None]:
    """TensorFlow writes its first notes before it reads the log level, so only the descriptor stops them."""
    sys.stderr.flush()
    stderr = os.dup(2)
    with Path(os.devnull).open("wb") as sink:
        os.dup2(sink.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)


os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("KERAS_BACKEND", "tensorflow")
with _native_stderr_muted():
    import tensorflow as tf

tf.get_logger().setLevel("ERROR")


def cpu_has_bfloat16() -> bool:
    """Whether oneDNN is on and has bfloat16 instructions to use. Otherwise float32 is faster."""
    cpuinfo = Path("/proc/cpuinfo")
    if os.environ.get("TF_ENABLE_ONEDNN_OPTS") == "0" or not cpuinfo.exists():
        return False
    return not {"avx512_bf16", "amx_bf16"}.isdisjoint(cpuinfo.read_text().split())


def fastest_precision() -> str:
    """The name of the fastest Keras dtype policy on this machine."""
    if tf.config.list_physical_devices("GPU"):
        return "mixed_float16"
    return "mixed_bfloat16" if cpu_has_bfloat16() else "float32"
