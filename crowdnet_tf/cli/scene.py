"""`crowdnet scene`."""

import logging
from pathlib import Path

import click

from crowdnet_tf.cli.options import EXISTING_FILE
from crowdnet_tf.errors import CrowdnetError

logger = logging.getLogger(__name__)

_MARK = "crowdnet scene"


@click.command("scene")
@click.argument("footage", metavar="IMAGE_OR_VIDEO", type=EXISTING_FILE)
@click.option("--scene", "scene_file", required=True, type=EXISTING_FILE, help="The scene file to check.")
@click.option(
    "--out",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The picture to write, .png or .jpg. It replaces only an earlier picture of this command.",
)
def command(footage: Path, scene_file: Path, out: Path) -> None:
    """Draw a scene file over a frame, with a one-metre grid, to check it."""
    from PIL import ExifTags, Image

    from crowdnet_tf.data.images import read_image
    from crowdnet_tf.geometry.scene import Scene
    from crowdnet_tf.inference.frames import Failure
    from crowdnet_tf.inference.scene_drawing import describe_zone, draw_scene
    from crowdnet_tf.inference.sources import find_sources

    if out.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise CrowdnetError(f"--out {out} must end in .png or .jpg.")
    if out.exists():
        with Image.open(out) as earlier:
            if out.samefile(footage) or earlier.getexif().get(ExifTags.Base.Software) != _MARK:
                raise CrowdnetError(f"{out} would be overwritten. Give another --out.")
    scene = Scene.load(scene_file)
    (source,) = find_sources(footage)
    if source.kind == "video":
        from crowdnet_tf.inference.recordings import read_recording

        first = next(read_recording(source))
        if isinstance(first, Failure):
            raise CrowdnetError(first.error)
        image_rgb = first.pixels()
    else:
        image_rgb = read_image(footage)

    picture = Image.fromarray(draw_scene(image_rgb, scene))
    exif = picture.getexif()
    exif[ExifTags.Base.Software] = _MARK
    out.parent.mkdir(parents=True, exist_ok=True)
    picture.save(out, exif=exif, quality=92, compress_level=1)
    view = scene.view(image_rgb.shape)
    for name in view.zones:
        click.echo(describe_zone(name, view))
    for note in view.notes:
        logger.warning("Note: %s.", note)
    logger.info("Wrote %s", out)
