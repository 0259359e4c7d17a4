"""Times the PyTorch baselines. It runs in an interpreter of its own, which has torch and NumPy.

python -m benchmarks.torch_jobs JOB '{"argument": value}'   # prints the job's result as JSON
"""

import json
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.torch_networks import KerasTwin, PublishedCan


def _median_s(work: Callable[[], object], seconds: float) -> float:
    """As the product's `median_s`, which this interpreter cannot import."""
    ticks_s = [time.perf_counter()]
    while len(ticks_s) < 5 or ticks_s[-1] - ticks_s[1] < seconds:
        work()
        ticks_s.append(time.perf_counter())
    return median(np.diff(ticks_s[1:]))


def _pixels(images: str) -> list[Tensor]:
    """Views [1, 3, height, width] of uint8 images, which are channels-last as they lie."""
    return [torch.from_numpy(image)[None].permute(0, 3, 1, 2) for image in np.load(images)]


def _tuned(network: nn.Module, dtype: str) -> Callable[[Tensor], float]:
    network.to(getattr(torch, dtype), memory_format=torch.channels_last)

    @torch.inference_mode()
    def count(image: Tensor) -> float:
        return float(network(image.to(getattr(torch, dtype), memory_format=torch.channels_last)).sum())

    return count


def published(images: str, seconds: float) -> float:
    """Seconds an image: eager, float32, and one quarter of the image at a time, as the authors test."""
    network, image = PublishedCan().eval(), _pixels(images)[0]

    @torch.no_grad()
    def count() -> float:
        quarters = [quarter for half in image.chunk(2, 2) for quarter in half.chunk(2, 3)]
        return sum(float(network(quarter.contiguous().float()).sum()) for quarter in quarters)

    return _median_s(count, seconds)


def published_tuned(images: str, dtype: str, seconds: float) -> float:
    network = PublishedCan().eval()
    network.fold_norms()
    return _median_s(partial(_tuned(network, dtype), _pixels(images)[0]), seconds)


def twin(graph: str, images: str, dtype: str, seconds: float) -> dict[str, Any]:
    """Our network's counts, and its seconds an image: all cores on one image, or an image on each."""
    count, pixels, cores = _tuned(KerasTwin(Path(graph)), dtype), _pixels(images), torch.get_num_threads()
    counts = [count(image) for image in pixels]
    together_s = _median_s(lambda: [count(image) for image in pixels], seconds)
    torch.set_num_threads(1)
    with ThreadPoolExecutor(cores) as pool:
        apart_s = _median_s(lambda: list(pool.map(count, pixels)), seconds)
    return {"counts": counts, "image_s": min(together_s, apart_s) / len(pixels)}


def twin_in_float32(graph: str, images: str) -> dict[str, float]:
    """The first image's count, and the floating-point operations of its convolutions."""
    with FlopCounterMode(display=False) as operations, torch.no_grad():
        count = float(KerasTwin(Path(graph))(_pixels(images)[0].float()).sum())
    return {"count": count, "flop": operations.get_total_flops()}


def training_step(batch_size: int, crop_px: int, seconds: float) -> float:
    network = PublishedCan()
    optimizer = torch.optim.Adam(network.parameters(), 1e-4)
    crops = 255 * torch.rand(batch_size, 3, crop_px, crop_px)

    def step() -> None:
        optimizer.zero_grad()
        (network(crops) - 0.02).square().sum().backward()
        optimizer.step()

    return _median_s(step, seconds)


def matmul(side: int, dtype: str, seconds: float) -> float:
    matrix = torch.rand(side, side).to(getattr(torch, dtype))
    return _median_s(lambda: matrix @ matrix, seconds)


def version() -> str:
    return torch.__version__


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](**json.loads(sys.argv[2]))))
