"""The `crowdnet` command. Each module holds one `command` and imports heavy libraries inside it."""

import logging
from collections.abc import Sequence
from importlib import import_module

import click

from crowdnet_tf import __version__
from crowdnet_tf.errors import CrowdnetError

COMMANDS = ("demo", "count", "scene", "draft", "train", "evaluate", "inspect", "export", "serve", "bench")


class _Refusal(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"{__name__}.{cmd_name}").command if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when the reader of a pipe goes away
        except (CrowdnetError, OSError) as error:
            raise _Refusal(str(error)) from error
        except KeyboardInterrupt:
            ctx.exit(130)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def crowdnet() -> None:
    """Count people in photos and video; train, evaluate and serve the models that do it."""


def main(args: Sequence[str] | None = None) -> None:
    messages = logging.getLogger("crowdnet_tf")
    messages.setLevel(logging.INFO)
    messages.handlers = [logging.StreamHandler()]
    messages.propagate = False
    crowdnet(args, prog_name="crowdnet")
