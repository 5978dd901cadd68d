"""`sapwood fit`: its options."""

import os
import shlex
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from sapwood.cli.destinations import check_destinations
from sapwood.cli.options import pop_reading_options, reading_options

_METHODS = ("symbolic", "gp", "gpll", "bs", "bsr", "bsrt")
_FILE = click.Path(dir_okay=False, path_type=Path)


def _columns(name: str, help: str) -> Callable:
    return click.option(name, multiple=True, metavar="COLUMN", help=f"{help} Repeatable.")


@click.command()
@click.argument("file")
@click.option("--target", required=True, metavar="COLUMN", help="The column to predict.")
@click.option(
    "--task",
    type=click.Choice(["regression", "classification"], case_sensitive=False),
    help="Predict a number or a class.  [default: a class for text or two values]",
)
@click.option("--out", type=_FILE, metavar="MODEL.json", help="Save the model.")
@click.option("--report", type=_FILE, metavar="PAGE.html", help="Write a page with plots.")
@click.option("--json", is_flag=True, help="Print the result as one JSON object.")
@click.option("--resume", is_flag=True, help="Go on with a stopped run of the same command.")
@click.option(
    "--method",
    type=click.Choice(_METHODS, case_sensitive=False),
    help="The default search, plain GP, layered GP, bootstrap fitness or one of its two random "
    "controls.  [default: symbolic]",
)
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True)
@click.option("--jobs", type=int, default=-1, help="Threads.  [default: all]")
@click.option("--operators", metavar="LIST", help='For example "+ - * / exp".')
@click.option(
    "--loss",
    metavar="NAME",
    help="squared, absolute, relative or huber (symbolic only); for classes, log, or with "
    "classic GP, zero_one or hinge.",
)
@click.option("--effort", type=float, help="Work, as a multiple of the default.")
@click.option("--time-limit", type=float, metavar="SECONDS", help="Search for this long.")
@click.option("--max-size", type=int, metavar="NODES", help="The largest formula to return.")
@click.option(
    "--unit", multiple=True, metavar="COLUMN=UNIT", help="For each column and the target."
)
@click.option("--constants-carry-units", is_flag=True, help="Otherwise they are pure numbers.")
@click.option("--start", metavar="FORMULA", help="A formula to improve on.")
@click.option("--template", multiple=True, metavar="FORMULA", help='To fit, such as "a*x/(b + x)".')
@_columns("--require", "The formula must use it.")
@_columns("--rising", "The formula never falls as it grows.")
@_columns("--falling", "The formula never rises as it grows.")
@click.option("--forbid", multiple=True, metavar="OUTER:INNER", help="A nesting, such as exp:exp.")
@click.option("--intervals", is_flag=True, help="Give 95% intervals for the constants.")
@click.option(
    "--stability", type=click.IntRange(min=2), metavar="N", help="Search N resamples too."
)
@_columns("--features", "Use only these, as in a,b.")
@_columns("--ignore", "Leave these out, as in a,b.")
@reading_options
def fit(file: str, target: str, **options: Any) -> None:
    """Find a formula for one column of FILE, and score it on rows that the search never saw."""
    check_destinations(Path(file), out=options["out"], report=options["report"])

    from sapwood.tables import ReadOptions, load_dataset

    reading = {
        "features": options.pop("features") or None,
        "ignore": options.pop("ignore"),
        "options": pop_reading_options(options),
    }
    data = load_dataset(file, target, **reading)

    from sapwood.cli.fitting import Source, fit_and_report  # so that a file's faults come fast

    reading = {name: value for name, value in reading.items() if value and value != ReadOptions()}
    source = Source(file, reading, _command(click.get_current_context()))
    given = {name: v for name, v in options.items() if v not in (None, ()) and v is not False}
    fit_and_report(data, source, given)


def _command(context: click.Context) -> str:
    """What was typed, less `--resume`."""
    words = ["sapwood", "fit", context.params["file"]]
    for option in context.command.params[1:]:
        name, value = str(option.name), context.params[str(option.name)]
        if name == "resume" or context.get_parameter_source(name) is ParameterSource.DEFAULT:
            continue
        if isinstance(value, bool):
            words.append((option.opts if value else option.secondary_opts)[0])
        else:
            for each in value if option.multiple else [value]:
                words += [option.opts[0], str(each)]
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
