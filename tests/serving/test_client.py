import json
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from crowdnet_tf.errors import CrowdnetError
from crowdnet_tf.serving.client import RemoteCounter
from tests.serving.files import photo

METADATA = {"metadata": {"signature_def": {"signature_def": {"density": {"inputs": {"image_bytes": {}}}}}}}


def assert_same_result(remote, local):
    assert remote.count == pytest.approx(local.count, rel=0.02)
    np.testing.assert_allclose(remote.density, local.density, atol=0.05 * local.density.max())
    assert list(remote.zones) == list(local.zones)
    for name, zone in local.zones.items():
        assert remote.zones[name].record() == pytest.approx(zone.record(), rel=0.02)


@pytest.mark.parametrize("name", ["photo.jpg", "photo.tiff", None])
def test_files_and_arrays_count_as_they_do_locally(server_url, exported, tmp_path, name):
    picture = photo((90, 131))
    image = tmp_path / name if name else np.asarray(picture)
    if name:
        picture.save(image)
    assert_same_result(RemoteCounter(server_url.removesuffix("/v1/models"))(image), exported("can")[0](image))


@pytest.mark.parametrize("name", ["ecan", "gate"])
def test_a_scene_of_the_caller_or_of_the_export(server_url, exported, gate_scene, name):
    image = np.asarray(photo((120, 160)))
    remote = RemoteCounter(f"{server_url}/{name}:predict")(
        image, scene=gate_scene if name == "ecan" else None
    )
    assert_same_result(remote, exported(name)[0](image, scene=gate_scene))


def test_the_command_counts_without_tensorflow(server_url, exported, tmp_path):
    photo((90, 131)).save(tmp_path / "a.jpg")
    (tmp_path / "b.jpg").write_text("text")
    without_tensorflow = (
        "import sys; sys.modules['tensorflow'] = None; from crowdnet_tf.cli import main; main()"
    )
    arguments = ["count", tmp_path, "--server", f"{server_url}/can", "--format", "json"]
    run = subprocess.run(
        [sys.executable, "-c", without_tensorflow, *arguments], capture_output=True, text=True
    )
    good, bad = map(json.loads, run.stdout.splitlines())
    assert good["count"] == pytest.approx(exported("can")[0](tmp_path / "a.jpg").count, rel=0.02)
    assert (run.returncode, "error" in bad) == (1, True)


@contextmanager
def scripted_server(answers):
    """Gives each request the next answer: a status, "drop" or "hang"."""
    done = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            answer = answers.pop(0)
            if answer == "hang":
                done.wait()
            elif answer != "drop":
                self.send_response(answer)
                self.end_headers()
                self.wfile.write(json.dumps(METADATA if answer == 200 else {"error": "its words"}).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://user:secret@127.0.0.1:{server.server_port}/v1/models/m"
        finally:
            done.set()
            server.shutdown()


def test_busy_servers_and_dropped_connections_are_tried_again():
    answers = [429, "drop", 503, 200]
    with scripted_server(answers) as url:
        assert not RemoteCounter(url, first_pause_s=0).needs_perspective
    assert not answers


@pytest.mark.parametrize(
    ("answers", "message"),
    [
        ([429] * 3, "429: its words"),
        ([400], "400: its words"),
        ([500], "500: its words"),
        (["drop"] * 3, "No answer"),
        (["hang"], "timed out"),
    ],
)
def test_retries_are_bounded_and_errors_are_passed_on(answers, message):
    timeout_s = 0.3 if "hang" in answers else 60
    answers = [*answers, 200]
    with scripted_server(answers) as url, pytest.raises(CrowdnetError, match=message) as error:
        RemoteCounter(url, timeout_s, retries=2, first_pause_s=0)
    assert answers == [200]
    assert "secret" not in str(error.value)


@pytest.mark.parametrize("url", ["", "ftp://127.0.0.1", "http://127.0.0.1:port"])
def test_an_unusable_address_shows_a_good_one(url):
    with pytest.raises(CrowdnetError, match="looks like http://localhost:8501/v1/models/NAME"):
        RemoteCounter(url)
