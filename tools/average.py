"""Averages the weights of models, such as two stages of one training. Unrelated runs do not average well.

python tools/average.py runs/fourth runs/fifth --out mean.keras
"""

from pathlib import Path

import click
import numpy as np

from crowdnet_tf.cli.options import new_model_option
from crowdnet_tf.errors import CrowdnetError
from crowdnet_tf.models.files import load_model, save_model


@click.command(help=__doc__)
@click.argument("weights", nargs=-1, required=True)
@new_model_option
def main(weights: tuple[str, ...], out: Path) -> None:
    try:
        first, *others = models = [load_model(name) for name in weights]
    except CrowdnetError as error:
        raise click.UsageError(str(error)) from error
    for name, model in zip(weights[1:], others, strict=True):
        if [w.shape for w in model.weights] != [w.shape for w in first.weights]:
            raise click.UsageError(f"{name} is a different network from {weights[0]}.")
    first.set_weights(
        [np.mean(same, axis=0) for same in zip(*(m.get_weights() for m in models), strict=True)]
    )
    save_model(first, out)


if __name__ == "__main__":
    main()
