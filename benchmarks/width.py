"""Every feature on a small and a large job, through the command line, Python and REST. Linux only.

python -m benchmarks.width [FEATURE...] [--through cli|python|rest]
"""

import re
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import Any

import click

from benchmarks.serving_load import serving
from benchmarks.width_jobs import FEATURES, Count, Inputs, Job
from crowdnet_tf import Counter, Failure, load, load_model
from crowdnet_tf.inference.speed import CROWDNET
from crowdnet_tf.markdown import markdown_table
from crowdnet_tf.serving.client import RemoteCounter
from crowdnet_tf.serving.export import export_model

Cost = tuple[float, int]  # seconds, and the peak resident MB of the process that holds the model


def peak_mb(process: int | str) -> int:
    """From /proc, because a child's `ru_maxrss` starts at its parent's."""
    peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text())
    return int(peak[1]) // 1024 if peak else 0


def cost_of_call(work: Callable[[], object], process: int | str = "self") -> Cost:
    Path(f"/proc/{process}/clear_refs").write_text("5")  # restarts the peak from the present size
    start_s = time.perf_counter()
    work()
    return time.perf_counter() - start_s, peak_mb(process)


class Ways:
    """Runs a job each way; None where that way does not offer it. Only a command's cost has start-up."""

    def __init__(self, inputs: Inputs, stack: ExitStack) -> None:
        self._inputs, self._stack = inputs, stack
        self._local, self._remote = cache(self._load), cache(self._serve)

    def cli(self, job: Job) -> Cost | None:
        if not (arguments := job.arguments(self._inputs)):
            return None
        start_s, peak = time.perf_counter(), 0
        with subprocess.Popen([*CROWDNET, *arguments], stdout=subprocess.DEVNULL) as process:
            while process.poll() is None:
                peak = max(peak, peak_mb(process.pid))
                time.sleep(0.02)
        if process.returncode:
            raise click.ClickException(f"crowdnet {arguments[0]} failed.")
        return time.perf_counter() - start_s, peak

    def python(self, job: Job) -> Cost | None:
        if isinstance(job, Count):
            return cost_of_call(partial(self._count, job, self._local(job.weights)))
        return cost_of_call(job.call)

    def rest(self, job: Job) -> Cost | None:
        if not isinstance(job, Count):
            return None
        counter, server = self._remote(job.weights)
        return cost_of_call(partial(self._count, job, counter), server)

    def _count(self, job: Count, counter: Counter) -> None:
        for outcome in counter.stream(
            job.source, job.scene, out=self._inputs.new_path() if job.draws else None
        ):
            if isinstance(outcome, Failure):
                raise click.ClickException(str(outcome))

    def _load(self, weights: str) -> Counter:
        return self._warmed(load(weights))

    def _serve(self, weights: str) -> tuple[Counter, int]:
        root = self._inputs.new_path()
        export_model(load_model(weights), root / "can")
        server, port = self._stack.enter_context(serving(root))
        return self._warmed(RemoteCounter(f"http://127.0.0.1:{port}")), server

    def _warmed(self, counter: Counter) -> Counter:
        counter(self._inputs.picture, self._inputs.scene(1))
        return counter


@click.command()
@click.argument("names", metavar=f"[{'|'.join(FEATURES)}]...", nargs=-1, type=click.Choice(list(FEATURES)))
@click.option("--through", multiple=True, type=click.Choice(["cli", "python", "rest"]), help="[default: all]")
@click.option("--weights", default="can", show_default=True)
@click.option("--shrink", type=click.IntRange(1, 100), default=1, help="Divide sizes, to try the run out.")
def main(names: tuple[str, ...], through: tuple[str, ...], **options: Any) -> None:
    """Print each job's time and peak memory as Markdown."""
    through, rows = through or ("cli", "python", "rest"), []
    with ExitStack() as stack:
        inputs = Inputs(Path(stack.enter_context(tempfile.TemporaryDirectory())), **options)
        ways = Ways(inputs, stack)
        for name in names or FEATURES:
            for label, job in FEATURES[name](inputs).items():
                costs = [getattr(ways, way)(job) for way in through]
                rows.append([label, *("{:.2f} s, {} MB".format(*cost) if cost else "" for cost in costs)])
                click.echo(" | ".join(rows[-1]), err=True)
    click.echo(markdown_table(["Job", *through], rows))


if __name__ == "__main__":
    main()
