"""Load on `crowdnet serve`: many clients, some bad requests, and a new version midway.

python benchmarks/serving_load.py data/ShanghaiTech/part_B/test_data/images
"""

import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from threading import Event

import click
import numpy as np

from crowdnet_tf.data.images import is_image_file
from crowdnet_tf.serving.protocol import to_b64

CROWDNET = [sys.executable, "-m", "crowdnet_tf"]
MODEL = "/v1/models/load"
BAD_SHARE = 0.1
TOLERANCE = 0.02


@dataclass(frozen=True)
class Call:
    """One request. `expected` is None for a bad one, and `status` is 0 where no answer came."""

    start_s: float
    latency_s: float
    status: int
    count: float | None
    expected: float | None


def request_body(file: bytes) -> bytes:
    return json.dumps({"instances": [to_b64(file)]}).encode()


def count_locally(images: list[Path], weights: str) -> tuple[list[float], float]:
    """The command's counts, and its images a second once it has started up."""
    command = [*CROWDNET, "count", *map(str, images), "--weights", weights, "--format", "json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | {"PYTHONUNBUFFERED": "1"}) as run:
        rows = [(json.loads(line)["count"], time.perf_counter()) for line in run.stdout or ()]
    counts, times_s = zip(*rows, strict=True)
    warm_s = times_s[len(times_s) // 10 :]
    return list(counts), (len(warm_s) - 1) / (warm_s[-1] - warm_s[0])


@contextmanager
def serving(root: Path) -> Iterator[tuple[int, int]]:
    """The server's process id and port."""
    with subprocess.Popen(
        [*CROWDNET, "serve", root, "--port", "0"], stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            ports = (re.search(r"Serving http://.*:(\d+)/", line) for line in server.stderr or ())
            yield server.pid, int(next(filter(None, ports))[1])
        finally:
            server.terminate()


def client(
    port: int, good: list[tuple[bytes, float]], bad: list[bytes], seed: int, stop: Event
) -> list[Call]:
    # The standard library's client takes the least from the cores that it shares with the server.
    connection, rng, calls = HTTPConnection("127.0.0.1", port, timeout=60), random.Random(seed), []
    while not stop.is_set():
        start_s = time.perf_counter()
        body, expected = (rng.choice(bad), None) if rng.random() < BAD_SHARE else rng.choice(good)
        try:
            connection.request("POST", f"{MODEL}:predict", body)
            response = connection.getresponse()
            status, (count,) = response.status, json.load(response).get("predictions", [None])
        except (OSError, HTTPException, ValueError):
            connection.close()
            status, count = 0, None
        calls.append(Call(start_s, time.perf_counter() - start_s, status, count, expected))
    return calls


def resident_mb(pid: int) -> int:
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(pid)])) // 1024


def live_version(port: int) -> int:
    connection = HTTPConnection("127.0.0.1", port, timeout=60)
    connection.request("GET", f"{MODEL}/metadata")
    return int(json.load(connection.getresponse())["model_spec"]["version"])


def watch(pid: int, port: int, export: list[str], seconds: float) -> list[int]:
    """The server's memory after each tenth of the run, which goes on until the new version has had load."""
    memory_mb = []

    def wait_a_tenth() -> None:
        time.sleep(seconds / 10)
        memory_mb.append(resident_mb(pid))

    for _ in range(5):
        wait_a_tenth()
    with subprocess.Popen(export, stdout=subprocess.DEVNULL) as exporting:
        while len(memory_mb) < 9 or live_version(port) == 1:
            if exporting.poll() or len(memory_mb) * seconds / 10 > seconds + 300:
                raise click.ClickException("The new version never went live.")
            wait_a_tenth()
    wait_a_tenth()
    return memory_mb


def summarise(calls: list[Call], start_s: float, seconds: float) -> dict[str, float]:
    """The steady rate is that of the first half, before the export competes for the cores."""
    good = [call for call in calls if call.expected is not None]
    errors = [
        abs(call.count / call.expected - 1) for call in good if call.count is not None and call.expected
    ]
    done_s = np.array([call.start_s + call.latency_s - start_s for call in good if call.status == 200])
    p50_s, p99_s = np.percentile([call.latency_s for call in good], [50, 99])
    return {
        "seconds": done_s.max(),
        "good_requests": len(good),
        "good_failed": sum(call.status != 200 for call in good),
        "wrong_counts": sum(not error <= TOLERANCE for error in errors),
        "largest_count_difference": max(errors),
        "bad_requests": len(calls) - len(good),
        "bad_not_400": sum(call.status != 400 for call in calls if call.expected is None),
        "p50_ms": 1000 * p50_s,
        "p99_ms": 1000 * p99_s,
        "steady_images_per_s": int((done_s <= seconds / 2).sum()) / (seconds / 2),
        "overall_images_per_s": len(done_s) / done_s.max(),
    }


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--weights", default="can", show_default=True)
@click.option("--clients", default=16, show_default=True)
@click.option("--seconds", default=60.0, show_default=True)
@click.option("--images", "limit", default=300, show_default=True, help="Use this many images of FOLDER.")
def main(folder: Path, weights: str, clients: int, seconds: float, limit: int) -> None:
    """Print the figures as JSON. Exit with 1 if a request got a wrong answer, or none."""
    images = sorted(filter(is_image_file, folder.iterdir()))[:limit]
    counts, local_rate = count_locally(images, weights)
    good = [(request_body(path.read_bytes()), count) for path, count in zip(images, counts, strict=True)]
    file = images[0].read_bytes()
    bad = [request_body(file[: len(file) // 2]), request_body(b"text"), good[0][0][:-9], b"{}"]

    with tempfile.TemporaryDirectory() as root:
        export = [*CROWDNET, "export", "--weights", weights, "--out", f"{root}/load"]
        subprocess.run(export, check=True, stdout=subprocess.DEVNULL)
        with serving(Path(root)) as (pid, port), ThreadPoolExecutor(clients) as pool:
            live_version(port)
            start_s, stop = time.perf_counter(), Event()
            runs = [pool.submit(client, port, good, bad, seed, stop) for seed in range(clients)]
            try:
                memory_mb = watch(pid, port, export, seconds)
            finally:
                stop.set()
            figures = summarise([call for run in runs for call in run.result()], start_s, seconds)

    figures["local_images_per_s"] = local_rate
    figures["steady_share_of_local"] = figures["steady_images_per_s"] / local_rate
    rounded = {name: round(value, 3) for name, value in figures.items()}
    click.echo(json.dumps(rounded | {"memory_mb": memory_mb}))
    sys.exit(int(any(figures[name] for name in ("good_failed", "wrong_counts", "bad_not_400"))))


if __name__ == "__main__":
    main()
