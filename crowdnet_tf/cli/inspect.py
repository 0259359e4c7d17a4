"""`crowdnet inspect`."""

import io
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from crowdnet_tf.cli.options import FOLDER, data_option, dataset_option


@click.command("inspect")
@dataset_option
@data_option
@click.option(
    "--out",
    type=FOLDER,
    help="A folder for pictures of the labels and targets.",
)
@click.option(
    "--pictures",
    type=click.IntRange(min=1),
    default=12,
    show_default=True,
    help="How many to draw, from the smallest crowd to the largest.",
)
def command(dataset: str, data: Path | None, out: Path | None, pictures: int) -> None:
    """Print a data set's statistics and faults, and draw its labels."""
    from PIL import Image

    from crowdnet_tf.data.datasets import open_dataset
    from crowdnet_tf.data.inspection import find_faults, spread_over_sizes, statistics_table
    from crowdnet_tf.inference.label_preview import draw_preview

    with _readers_warnings() as warnings:
        opened = open_dataset(dataset, data)
        samples = opened.samples("all")
    click.echo(statistics_table(opened))
    faults = find_faults(samples)
    found = [*faults.unreadable.values(), *warnings.getvalue().splitlines(), *faults.doubts]
    click.echo("\n- ".join(["\nFaults:", *found]) if found else "\nNo faults found.")
    if out:
        for sample in spread_over_sizes([s for s in samples if s.name not in faults.unreadable], pictures):
            path = out / f"{sample.name}.preview.jpg"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(draw_preview(sample, opened.sigma_px)).save(path, quality=90)
        click.echo(f"Pictures are in {out}", err=True)
    if faults.unreadable:
        raise SystemExit(1)


@contextmanager
def _readers_warnings() -> Iterator[io.StringIO]:
    """Here the readers' warnings are results, unless reading fails."""
    logger, text = logging.getLogger("crowdnet_tf.data"), io.StringIO()
    logger.handlers, logger.propagate = [logging.StreamHandler(text)], False
    try:
        yield text
    except Exception:
        click.echo(text.getvalue(), err=True, nl=False)
        raise
    finally:
        logger.handlers, logger.propagate = [], True
