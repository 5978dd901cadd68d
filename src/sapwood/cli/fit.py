"""`sapwood fit`: its options."""

from collections.abc import Callable
from typing import Any

import click

_METHODS = ("symbolic", "gp", "gpll", "bs", "bsr", "bsrt")


def _columns(name: str, help: str) -> Callable:
    return click.option(name, multiple=True, metavar="COLUMN", help=f"{help} Repeatable.")


@click.command()
@click.argument("file")
@click.option("--target", required=True, metavar="COLUMN", help="The column to predict.")
@click.option(
    "--method",
    type=click.Choice(_METHODS, case_sensitive=False),
    help="The default search, plain GP, layered GP, bootstrap fitness or one of its two random "
    "controls.  [default: symbolic; bs for classes]",
)
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True)
@click.option("--jobs", type=int, default=-1, help="Threads.  [default: all]")
@click.option("--operators", metavar="LIST", help='For example "+ - * / exp".')
@click.option(
    "--loss",
    metavar="NAME",
    help="squared, absolute, relative or huber (symbolic only); for classes, zero_one, hinge, log.",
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
@_columns("--features", "Use only these.")
@_columns("--ignore", "Leave these out.")
@click.option("--missing", multiple=True, metavar="TEXT", help="A value that marks a gap.")
@click.option("--separator", help="The character between cells.")
@click.option("--decimal", help="The decimal mark.")
@click.option("--header/--no-header", default=None, help="Whether a row names the columns.")
@click.option("--encoding", help="The text encoding, such as cp1252.")
@click.option("--sheet", help="The sheet of a workbook.")
def fit(file: str, target: str, **options: Any) -> None:
    """Find a formula for one column of FILE, and score it on rows that the search never saw."""
    from sapwood.tables import ReadOptions, load_dataset

    reading = ("missing", "separator", "decimal", "header", "encoding", "sheet")
    data = load_dataset(
        file,
        target,
        features=options.pop("features") or None,
        ignore=options.pop("ignore"),
        options=ReadOptions(**{name: options.pop(name) for name in reading}),
    )

    from sapwood.cli.fitting import fit_and_report  # after the file, so that its faults come fast

    given = {name: value for name, value in options.items() if value not in (None, ())}
    fit_and_report(data, {name: value for name, value in given.items() if value is not False})
