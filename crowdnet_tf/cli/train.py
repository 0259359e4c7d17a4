"""`crowdnet train`"""

from pathlib import Path
from typing import Any

import click

from crowdnet_tf.cli.options import EXISTING_FILE, FOLDER, data_option, dataset_option
from crowdnet_tf.cli.start_up import import_tensorflow
from crowdnet_tf.training.names import ARCHITECTURES, RECIPES


@click.command("train")
@click.option("--model", required=True, type=click.Choice(ARCHITECTURES, case_sensitive=False))
@dataset_option
@data_option
@click.option(
    "--backbone",
    type=click.Choice(("vgg16", "mobilenetv4", "resnet101"), case_sensitive=False),
    help="mobilenetv4 is the one to train on a CPU.  [default: that of --weights, else vgg16]",
)
@click.option(
    "--recipe", type=click.Choice(RECIPES, case_sensitive=False), default="practical", show_default=True
)
@click.option("--weights", metavar="NAME|RUN|FILE", help="Start from this model, and not from ImageNet.")
@click.option("--steps", type=click.IntRange(min=1), help="Train for this many steps.")
@click.option("--minutes", type=click.FloatRange(min=0, min_open=True), help="Train for this long.")
@click.option("--seed", type=click.IntRange(0, 2**32 - 1))
@click.option(
    "--penet",
    type=click.Choice(("frozen", "joint")),
    help="Give pgcnet a PENet, so that it needs no map: the paper's Ours A or Ours B.",
)
@click.option("--perspective", metavar="SOURCE", help="auto, own, pacnn, fitted or a scene file.")
@click.option(
    "--config",
    type=EXISTING_FILE,
    help="A TOML file that overrides the recipe's settings.",
)
@click.option(
    "--out",
    type=FOLDER,
    help="The run's folder.  [default: runs/MODEL-BACKBONE-DATASET]",
)
def command(
    model: str,
    dataset: str,
    data: Path | None,
    backbone: str | None,
    recipe: str,
    weights: str | None,
    config: Path | None,
    out: Path | None,
    **options: Any,
) -> None:
    """Train or fine-tune a model. After an interruption, the same command resumes."""
    if options["steps"] and options["minutes"]:
        raise click.UsageError("Give --steps or --minutes, not both.")
    from crowdnet_tf.data.datasets import open_dataset
    from crowdnet_tf.training.recipes import read_settings

    settings = read_settings(config) if config else {}
    settings |= {key: value for key, value in options.items() if value is not None}
    if options["steps"]:
        settings["minutes"] = None
    opened = open_dataset(dataset, data)
    opened.fold(1).samples("train")  # a missing set is reported before TensorFlow loads

    import_tensorflow()
    from crowdnet_tf.training.run import train

    metrics = train(
        model, opened, out, data=data, backbone=backbone, recipe=recipe, weights=weights, **settings
    )
    for run in metrics.get("folds", [metrics]):
        if "run" in run:  # of several workers, the chief reports
            click.echo(_report(run))


def _report(metrics: dict[str, Any]) -> str:
    best = metrics["best"]
    images = f"{best['images']} {'held-out' if metrics['held_out'] else 'training'} images"
    if not best["step"]:
        return (
            f"MAE on {images}: {best['mae']:.2f} before, {metrics['history'][-1]['mae']:.2f} at the end. "
            f"No checkpoint had a lower regional error than the start, so {metrics['run']} keeps the start."
        )
    before = f"{metrics['before']['mae']:.2f} before, " if "before" in metrics else ""
    after = f"{best['mae']:.2f} after {best['step']} steps"
    return f"MAE on {images}: {before}{after}. Use --weights {metrics['run']}"
