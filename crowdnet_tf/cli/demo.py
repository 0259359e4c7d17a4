"""`crowdnet demo`."""

from pathlib import Path

import click

from crowdnet_tf.cli.options import FOLDER


@click.command("demo")
@click.option(
    "--out",
    type=FOLDER,
    default="crowdnet-demo",
    show_default=True,
    help="A new folder, or that of an earlier demo.",
)
@click.option("--steps", type=click.IntRange(min=1), default=150, show_default=True, help="Training steps.")
def command(out: Path, steps: int) -> None:
    """Train, evaluate, export and count on rendered crowds. Needs no data and no network."""
    from crowdnet_tf.demo import run_demo

    for line in run_demo(out, steps):
        click.echo(line)
