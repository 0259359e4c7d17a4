"""Counting on a server, TF Serving or `crowdnet serve`. Needs no TensorFlow."""

import io
import json
import random
import time
from pathlib import Path
from typing import Any

import cv2
import httpx
import numpy as np

from crowdnet_tf.errors import CrowdnetError
from crowdnet_tf.geometry.scene import Scene
from crowdnet_tf.inference.counter import Counter
from crowdnet_tf.serving.protocol import from_b64, to_b64, to_npy

_TRY_AGAIN_STATUSES = (429, 503)
_DROPPED = (httpx.NetworkError, httpx.RemoteProtocolError, httpx.ConnectTimeout)
_SENT_AS_THEY_ARE = (b"\xff\xd8\xff", b"\x89PNG")


class RemoteCounter(Counter):
    """A counter whose model runs on a server.

    Args:
        url: `http://HOST:8501/v1/models/NAME[/versions/N]`. A bare host means the model `can`.
        timeout_s: How long to wait for an answer.
        retries: How often to try again after a 429, a 503 or a dropped connection. The pauses double from
            `first_pause_s`.

    Example:
        counter = RemoteCounter("http://localhost:8501/v1/models/can")
        print(counter("photo.jpg").count)
    """

    workers = 4

    def __init__(self, url: str, timeout_s: float = 60, retries: int = 5, first_pause_s: float = 0.2) -> None:
        address = _model_url(url)
        self.url = str(address.copy_with(userinfo=b""))  # messages never show a password
        self._retries, self._first_pause_s = retries, first_pause_s
        self._http = httpx.Client(
            auth=(address.username, address.password) if address.userinfo else None,
            timeout=httpx.Timeout(timeout_s, connect=min(timeout_s, 5)),
            # Pictures for this machine never go by way of a proxy that the environment names.
            trust_env=address.host not in ("localhost", "127.0.0.1", "::1"),
        )
        try:
            signatures = self._request("GET", "/metadata")["metadata"]["signature_def"]["signature_def"]
            self.needs_perspective = "perspective_bytes" in signatures["density"]["inputs"]
        except (KeyError, TypeError) as error:
            raise CrowdnetError(f"{self.url} is not a model that `crowdnet export` wrote.") from error
        if "scene" in signatures:
            blank = dict.fromkeys(signatures["scene"]["inputs"], "")
            answer = self._request("POST", ":predict", {"signature_name": "scene", "instances": [blank]})
            self.scene = Scene(json.loads(answer["predictions"][0]), f"The scene of {self.url}")

    def density(self, image_rgb: np.ndarray, perspective: np.ndarray | None = None) -> np.ndarray:
        _, png = cv2.imencode(".png", cv2.cvtColor(image_rgb, cv2.COLOR_RGB2BGR))
        return self._density_of_encoded(png.tobytes(), perspective)

    def file_density(
        self, path: Path, image_rgb: np.ndarray, perspective: np.ndarray | None = None
    ) -> np.ndarray:
        data = path.read_bytes()
        if data.startswith(_SENT_AS_THEY_ARE):
            return self._density_of_encoded(data, perspective)
        return self.density(image_rgb, perspective)

    def _density_of_encoded(self, data: bytes, perspective: np.ndarray | None) -> np.ndarray:
        instance = {"image_bytes": to_b64(data)}
        if perspective is not None:
            instance["perspective_bytes"] = to_b64(to_npy(np.asarray(perspective, np.float32)))
        answer = self._request("POST", ":predict", {"signature_name": "density", "instances": [instance]})
        (outputs,) = answer["predictions"]
        # `Result` applies the ROI itself, so it takes the map of the whole frame.
        return np.load(io.BytesIO(from_b64(outputs.get("frame_density_bytes", outputs["density_bytes"]))))

    def _request(self, method: str, suffix: str, body: dict[str, Any] | None = None) -> Any:
        for attempt in range(self._retries + 1):
            if attempt:
                time.sleep(self._first_pause_s * 2 ** (attempt - 1) * random.uniform(0.5, 1))
            try:
                response = self._http.request(method, self.url + suffix, json=body)
            except httpx.HTTPError as error:
                problem = f"No answer from {self.url} ({error}). Check the address, and that the server runs."
                if isinstance(error, _DROPPED):
                    continue
                break
            try:
                answer = response.json()
            except ValueError:
                answer = None
            if response.is_success and answer is not None:
                return answer
            text = answer.get("error") if isinstance(answer, dict) else None
            problem = f"{self.url} answered {response.status_code}: {text or response.text[:200]}"
            if response.status_code not in _TRY_AGAIN_STATUSES:
                break
        raise CrowdnetError(problem)


def _model_url(text: str) -> httpx.URL:
    text = text.rstrip("/").removesuffix(":predict")
    expected = "A server's address looks like http://localhost:8501/v1/models/NAME."
    try:
        url = httpx.URL(text if "://" in text else f"http://{text}")
    except httpx.InvalidURL as error:
        raise CrowdnetError(expected) from error
    if url.scheme not in ("http", "https") or not url.host or url.query:
        raise CrowdnetError(expected)
    return url.copy_with(path="/v1/models/can") if url.path == "/" else url
