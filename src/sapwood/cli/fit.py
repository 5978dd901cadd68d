"""`sapwood fit` and its options. Results go to stdout, and messages to stderr."""

import csv
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from sapwood.cli.destinations import check_destinations
from sapwood.cli.options import day_first_option, pairs, pop_reading_options, reading_options

_METHODS = ("symbolic", "gp", "gpll", "bs", "bsr", "bsrt")
_FILE = click.Path(dir_okay=False, path_type=Path)


def _column(name: str, help: str) -> Callable:
    return click.option(name, metavar="COLUMN", help=help)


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
    help="What the search minimises, such as absolute, poisson, gamma, tweedie or quantile.",
)
@click.option("--quantile", type=float, help="For --loss quantile.  [default: 0.5]")
@click.option("--tweedie-power", type=float, help="For --loss tweedie.  [default: 1.5]")
@_column("--weight", "How much each row counts.")
@_column("--exposure", "What the target is in proportion to, such as years at risk.")
@_column("--sigma", "Each row's known error bar, as a standard deviation.")
@_column("--group", "Score on groups, such as patients, that the search never saw.")
@_column("--time", "Score on the latest rows.")
@click.option("--effort", type=float, help="Work, as a multiple of the default.")
@click.option("--time-limit", type=float, metavar="SECONDS", help="For all the searches together.")
@click.option("--max-size", type=int, metavar="NODES", help="The largest formula to return.")
@click.option(
    "--unit", multiple=True, metavar="COLUMN=UNIT", help="For each column and the target."
)
@click.option("--constants-carry-units", is_flag=True, help="Otherwise they are pure numbers.")
@click.option(
    "--formula", metavar="FORMULA", help='Fit this, such as "a*x/(b + x)", with no search.'
)
@click.option("--guess", multiple=True, metavar="NAME=VALUE", help="For a constant of --formula.")
@click.option(
    "--bounds",
    multiple=True,
    metavar="[NAME=]LOW:HIGH",
    help="For the prediction, or a constant of --formula. Either end may be left out.",
)
@_column("--by", "Each of its experiments gets its own constants, in one form.")
@click.option(
    "--shared", multiple=True, metavar="NAME", help="With --formula, the same in them all."
)
@click.option("--start", metavar="FORMULA", help="A formula to improve on.")
@click.option("--template", multiple=True, metavar="FORMULA", help='To fit, such as "a*x/(b + x)".')
@_columns("--require", "The formula must use it.")
@_columns("--rising", "The formula never falls as it grows.")
@_columns("--falling", "The formula never rises as it grows.")
@_columns("--convex", "The formula's slope in it never falls.")
@_columns("--concave", "The formula's slope in it never rises.")
@_columns("--levels-off", "The formula tends to a limit as it grows.")
@click.option("--through", multiple=True, metavar="POINT", help="Such as dose=0,response=0.")
@click.option("--forbid", multiple=True, metavar="OUTER:INNER", help="A nesting, such as exp:exp.")
@click.option("--intervals", is_flag=True, help="Give 95% intervals for the constants.")
@click.option(
    "--stability", type=click.IntRange(min=2), metavar="N", help="Search N resamples too."
)
@_column("--solve", "Find its value, with an interval, for each --for or --measured.")
@click.option("--for", type=float, multiple=True, metavar="VALUE", help="A level of the curve.")
@click.option("--measured", type=float, multiple=True, metavar="VALUE", help="One noisy reading.")
@click.option("--at", multiple=True, metavar="COLUMN=VALUE", help="The other inputs of --solve.")
@click.option(
    "--suggest", type=click.IntRange(1, 10_000), metavar="N", help="Where to measure next."
)
@_columns("--features", "Use only these, as in a,b.")
@_columns("--ignore", "Leave these out, as in a,b.")
@_columns("--categorical", "Its numbers are labels.")
@click.option(
    "--order", multiple=True, metavar="COLUMN=LOW,...,HIGH", help="Its labels have this order."
)
@reading_options
@day_first_option
def fit(file: str, target: str, **options: Any) -> None:
    """Find a formula for one column of FILE, and score it on rows that a search never saw."""
    check_destinations(Path(file), out=options["out"], report=options["report"])
    # A search limits the linear algebra libraries that it finds, but SciPy's may load later.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"

    from sapwood.tables import load_dataset

    if options["formula"] is not None and options["by"] is None:
        options["by"] = _column_of_experiments(options["formula"])
    reading = _pop_reading(options)
    data = load_dataset(file, target, **reading)

    from sapwood.cli.running import Run  # slow, so a file's faults are reported first

    given = {name: v for name, v in options.items() if v not in (None, ()) and v is not False}
    Run(data, given, file, reading).run()


def _column_of_experiments(formula: str) -> str | None:
    from sapwood.fitting.given import column_of_experiments
    from sapwood.formula import Formula

    return column_of_experiments(Formula.parse(formula))


def _pop_reading(options: dict[str, Any]) -> dict[str, Any]:
    """The keywords of `load_dataset` that are not at their defaults."""
    from sapwood.tables import ReadOptions
    from sapwood.tables.roles import ROLES

    reading = {name: options.pop(name) for name in ("features", "ignore", "categorical")}
    orders = pairs("--order", options.pop("order"), "=", "cut=Fair,Good,Ideal", at_first=True)
    reading["order"] = {
        name: next(csv.reader([text], skipinitialspace=True)) for name, text in orders
    }
    reading["roles"] = {role: options[role] for role in ROLES if options.get(role) is not None}
    reading["options"] = pop_reading_options(options)
    changed = {name: value for name, value in reading.items() if value and value != ReadOptions()}
    return {"encode": False} | changed
