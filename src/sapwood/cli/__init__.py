"""The `sapwood` command. Commands import what they need when they run, so that --help is quick."""

import atexit
import gc
import io
import sys
from typing import Any

import click

from sapwood.cli.dynamics import dynamics
from sapwood.cli.export import export
from sapwood.cli.fit import fit
from sapwood.cli.predict import predict
from sapwood.cli.study import reproduce, study

_OBJECTS_BETWEEN_COLLECTIONS = 50_000


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        """A user's mistake gives one line, not a traceback."""
        try:
            return super().invoke(context)
        except click.UsageError as error:
            # With no context, it leaves out the lines on usage.
            raise click.UsageError(" ".join(error.format_message().split())) from error
        except BrokenPipeError:
            raise
        except (ValueError, OSError, ImportError) as error:
            message = " ".join(str(error).splitlines())
            if isinstance(error, OSError) and error.filename:
                message = f"{error.filename}: {error.strerror}."
            raise click.ClickException(message) from error


@click.group(cls=_Commands, commands=[fit, dynamics, predict, export, study, reproduce])
@click.version_option(package_name="sapwood")
def main() -> None:
    """Turn a table of data into a small formula that holds on new data."""
    # Imports and compiling make many objects and little garbage, and none needs collecting at exit.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a console may lack some characters
        sys.stdout.reconfigure(errors="backslashreplace")
