"""`crowdnet bench`."""

import json
import tempfile
from pathlib import Path

import click

from crowdnet_tf.cli.options import weights_option

_LINES = {
    "first_count_s": "From the command to the first count       {:7.1f} s",
    "folder_images_per_s": "A folder of 1024x768 JPEG files           {:7.1f} images a second",
    "video_frames_per_s": "720p video, every frame                   {:7.1f} frames a second",
    "one_image_ms": "One 1024x768 array, from Python           {:7.1f} ms",
}


@click.command("bench")
@weights_option
@click.option(
    "--images",
    type=click.IntRange(10, 10_000),
    default=100,
    show_default=True,
    help="How many photos, and how many frames, to time.",
)
@click.option("--format", "form", type=click.Choice(["table", "json"]), default="table", show_default=True)
def command(weights: str | None, images: int, form: str) -> None:
    """Time counting on this machine. It renders its own scenes; close other programs first."""
    from crowdnet_tf.inference.speed import machine, measure_speed

    weights = weights or "can"
    click.echo(f"Timing {weights} on {images} photos and {images} frames...", err=True)
    with tempfile.TemporaryDirectory() as scratch:
        figures = measure_speed(weights, images, Path(scratch))
    if form == "json":
        click.echo(json.dumps({"weights": weights, "machine": machine(), **figures}))
    else:
        click.echo("\n".join([machine(), *(line.format(figures[key]) for key, line in _LINES.items())]))
