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
