from pathlib import Path

import click

from crowdnet_tf.cli.options import EXISTING_FILE, FOLDER, weights_option
from crowdnet_tf.cli.start_up import import_tensorflow


@click.command()
@weights_option
@click.option(
    "--scene",
    type=EXISTING_FILE,
    help="A scene file. Its ROI, zones and perspective become part of the model.",
)
@click.option(
    "--out",
    required=True,
    type=FOLDER,
    help="The model's folder, such as saved_models/can. Each export adds a version.",
)
def command(weights: str | None, scene: Path | None, out: Path) -> None:
    """Write a SavedModel for TF Serving that takes encoded images."""
    from crowdnet_tf.geometry.scene import Scene
    from crowdnet_tf.serving import deployment

    deployment.check_model_folder(out)
    camera = Scene.load(scene) if scene else None

    import_tensorflow()
    from crowdnet_tf.models.files import load_model
    from crowdnet_tf.serving.export import export_model, input_names

    version_folder = export_model(load_model(weights), out, camera)
    click.echo(f"Exported {version_folder}")
    click.echo(f"\nServe it with TF Serving:\n  {deployment.docker_line(out)}")
    click.echo(f"or without Docker:\n  {deployment.serve_line(out)}")
    click.echo(f"Then count a photo:\n  {deployment.curl_line(out, input_names(version_folder))}")
