"""Options that several commands share."""

from pathlib import Path

import click

EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)

dataset_option = click.option(
    "--dataset",
    required=True,
    metavar="NAME|FOLDER",
    help="A folder of your own labelled images, or a public set: "
    "sha_a, sha_b, shanghaitech, mall, ucf_cc_50, ucf_qnrf, worldexpo, venice, jhu, nwpu.",
)
data_option = click.option(
    "--data",
    type=FOLDER,
    help="The folder that holds the public sets.  [default: $CROWDNET_DATA, else ./data]",
)
weights_option = click.option(
    "--weights",
    metavar="NAME|RUN|FILE",
    help="A shipped model (can, ecan, pgcnet), a run's folder or a .keras file.  [default: can]",
)


def _new_model_file(context: click.Context, parameter: click.Parameter, out: Path) -> Path:
    if out.suffix != ".keras" or out.exists() or not out.parent.is_dir():
        raise click.UsageError(f"{out} must be a new .keras file in a folder that exists.")
    return out


new_model_option = click.option(
    "--out",
    required=True,
    type=click.Path(path_type=Path),
    callback=_new_model_file,
    help="A new .keras file.",
)
