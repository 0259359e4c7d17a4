"""Model servers as real processes on loopback."""

import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import httpx


def wait_for(condition, timeout_s=120):
    deadline = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)


def states(url):
    """The state of each version of a model; none while the server is not up."""
    with suppress(httpx.TransportError):
        statuses = httpx.get(url, trust_env=False).json().get("model_version_status", [])
        return {int(status["version"]): status["state"] for status in statuses}
    return {}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def _running(command, port, names):
    url = f"http://127.0.0.1:{port}/v1/models"
    with subprocess.Popen(command) as process:

        def ready():
            assert process.poll() is None, "the server has ended"
            return all("AVAILABLE" in states(f"{url}/{name}").values() for name in names)

        try:
            wait_for(ready)
            yield process, url
        finally:
            process.kill()


def embedded_server(root, names, *options):
    port = free_port()
    return _running(
        [sys.executable, "-m", "crowdnet_tf", "serve", root, f"--port={port}", *options], port, names
    )


def best_server(root, names, scratch):
    """TF Serving, with batching on, where it is installed; otherwise the embedded server."""
    if not shutil.which("tensorflow_model_server"):
        return embedded_server(root, names)
    port, config = free_port(), scratch / "models.config"
    config.write_text((root / "models.config").read_text().replace('"/models/', f'"{root}/'))
    options = [f"--rest_api_port={port}", f"--port={free_port()}", f"--model_config_file={config}"]
    return _running(["tensorflow_model_server", "--enable_batching", *options], port, names)
