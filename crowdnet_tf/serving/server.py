"""A small server that speaks TF Serving's REST protocol, for machines without Docker."""

import asyncio
import logging
import re
import signal
import socket
import sys
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from urllib.parse import quote

import uvicorn
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from crowdnet_tf.errors import CrowdnetError
from crowdnet_tf.runtime import images_at_once
from crowdnet_tf.serving.protocol import RequestError, format_response, parse_request
from crowdnet_tf.serving.repository import Repository

logger = logging.getLogger(__name__)

_POLL_S = 1.0
_STALLED_UPLOAD_S = 30.0
_PATH = re.compile(
    r"models(?:/(?P<name>[^/:]+))?(?:/versions/(?P<version>[0-9]{1,18})|/labels/(?P<label>[^/:]+))?"
    r"(?P<action>:predict|/metadata)?"
)


class RestApi:
    """Predict, status and metadata for a repository's models. `max_queue` requests may wait their turn."""

    def __init__(self, repository: Repository, max_queue: int, max_body_bytes: int) -> None:
        self.repository = repository
        self._pool = ThreadPoolExecutor(images_at_once())
        self._free_places = images_at_once() + max_queue
        self._max_body_bytes = max_body_bytes
        routes = [Route("/v1/{path:path}", self._respond, methods=["GET", "POST"])]
        self.app = Starlette(routes=routes, lifespan=self._watch_versions)

    @asynccontextmanager
    async def _watch_versions(self, app: Starlette) -> AsyncIterator[None]:
        async def poll() -> None:
            while True:
                await asyncio.sleep(_POLL_S)
                try:
                    await asyncio.to_thread(self.repository.refresh)
                except OSError as error:
                    logger.warning("Cannot look for new versions: %s", error)

        polling = asyncio.create_task(poll())
        yield
        polling.cancel()

    async def _respond(self, request: Request) -> Response:
        try:
            return await self._dispatch(request)
        except RequestError as error:
            return JSONResponse({"error": str(error).encode(errors="replace").decode()}, error.status)

    async def _dispatch(self, request: Request) -> Response:
        path = _PATH.fullmatch(request.path_params["path"])
        if not path or (path["action"] == ":predict") != (request.method == "POST"):
            raise RequestError(f"Malformed request: {request.method} {request.url.path}")
        if not path["name"]:
            raise RequestError("Missing model name in request.")
        if path["label"]:
            raise RequestError(f"Unrecognized servable version label: {path['label']}")
        name, version = path["name"], int(path["version"]) if path["version"] else None

        if not path["action"]:
            return JSONResponse({"model_version_status": self.repository.status(name, version)})
        number, servable = self.repository.live(name, version)
        if path["action"] == "/metadata":
            spec = {"name": name, "signature_name": "", "version": str(number)}
            signatures = {"signature_def": servable.describe_signatures()}
            return JSONResponse({"model_spec": spec, "metadata": {"signature_def": signatures}})

        def predict(body: bytes) -> bytes:
            call = parse_request(body, servable.inputs_of_signature)
            return format_response(servable.run(call.signature, call.inputs), call.by_row)

        if not self._free_places:
            raise RequestError("The queue is full. Try again shortly.", 429)
        self._free_places -= 1
        try:
            answer = await asyncio.wrap_future(self._pool.submit(predict, await self._read_body(request)))
        finally:
            self._free_places += 1
        return Response(answer, media_type="application/json")

    async def _read_body(self, request: Request) -> bytes:
        # Starlette's own limit answers in plain text, where clients of this protocol expect JSON.
        size = int(request.headers.get("content-length", 0))
        body = bytearray()
        chunks = request.stream()
        try:
            while max(size, len(body)) <= self._max_body_bytes:
                if not (chunk := await asyncio.wait_for(anext(chunks), _STALLED_UPLOAD_S)):
                    return bytes(body)
                body += chunk
        except (TimeoutError, ClientDisconnect) as error:
            raise RequestError("The upload broke off.", 408) from error
        raise RequestError(
            f"The request is larger than {self._max_body_bytes / 1e6:g} MB. "
            "Send fewer images at once, or start the server with a higher --max-body-mb.",
            413,
        )


def serve(api: RestApi, listener: socket.socket) -> None:
    """Runs until SIGTERM or Ctrl-C, and then finishes the requests that it has accepted."""
    listener.listen()
    host, port = listener.getsockname()[:2]
    for name in api.repository.available:
        logger.info(
            "Serving http://%s:%d/v1/models/%s", f"[{host}]" if ":" in host else host, port, quote(name)
        )
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # uvicorn passes the signal on once it has drained
    uvicorn.Server(uvicorn.Config(api.app, log_level="warning")).run([listener])


def reserve_port(host: str, port: int) -> socket.socket:
    """Binds without listening: a port in use is reported at once, and an open port means ready."""
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except OSError as error:
        raise CrowdnetError(
            f"Cannot listen on {host}:{port}: {error}. Choose another --port or --host."
        ) from error
    return listener
