"""Running `sapwood fit`, and what it prints. Results go to stdout, and messages to stderr."""

import warnings
from functools import partial
from typing import Any

import click
import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from sapwood.cli.models import build_model
from sapwood.estimators import SymbolicRegressor
from sapwood.learning.layers import shuffled, split_off
from sapwood.tables import Dataset

_HELD_OUT = 0.25
_FEWEST_ROWS_TO_HOLD_OUT = 40

_say = partial(click.echo, err=True)


def fit_and_report(data: Dataset, options: dict[str, Any]) -> None:
    model = build_model(data, options)
    X, y = data.X, data.y.map(_label) if is_classifier(model) else data.y
    rng = np.random.default_rng(options["seed"])
    train = scored = shuffled(len(y), rng, y.to_numpy() if is_classifier(model) else None)
    if len(y) >= _FEWEST_ROWS_TO_HOLD_OUT:
        train, scored = split_off(train, _HELD_OUT)
    for note in data.notes:
        _say(note)
    interrupted = False
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # `notes_` repeats them
        try:
            model.fit(X.iloc[train], y.iloc[train])
        except KeyboardInterrupt:
            if not hasattr(model, "formula_"):
                raise
            interrupted = True
            _say("Interrupted. This is the best formula so far.")

    _print_formula(model, str(y.name))
    _print_score(model, X.iloc[scored], y.iloc[scored], is_held_out=scored is not train)
    if isinstance(model, SymbolicRegressor):
        _print_front(model)
        if not interrupted:
            _print_extras(model, X.iloc[train], y.iloc[train], options)
    if interrupted:
        raise click.exceptions.Exit(130)


def _label(value: Any) -> str:
    return value if isinstance(value, str) else str(value).removesuffix(".0")


def _print_formula(model: Any, target: str) -> None:
    if is_classifier(model):
        low, high = model.classes_
        click.echo(f"{target} is {high} where this is above 0, and otherwise {low}:")
        click.echo(model.formula_)
    else:
        click.echo(f"{target} = {model.formula_}")
    for definition in model.formula_.definitions:
        click.echo(f"  where {definition}")
    for note in getattr(model, "notes_", ()):
        click.echo(note)
    click.echo(f"Size: {model.formula_.size}")


def _print_score(model: Any, X: pd.DataFrame, y: pd.Series, is_held_out: bool) -> None:
    rows = f"{len(y)} held-out rows" if is_held_out else f"the {len(y)} training rows"
    if not is_classifier(model) and (n_undefined := np.sum(~np.isfinite(model.predict(X)))):
        click.echo(f"No score: the formula is undefined on {n_undefined} of {rows}.")
        return
    if not is_classifier(model) and y.nunique() == 1:
        click.echo(f"No score: the target is the same on all of {rows}.")
        return
    click.echo(f"{'Accuracy' if is_classifier(model) else 'R²'} on {rows}: {model.score(X, y):.4f}")
    if not is_held_out:
        click.echo("The table is too small to hold rows out, so expect less on new data.")


def _print_table(title: str, table: pd.DataFrame) -> None:
    """The last column is left ragged, since formulas can be long."""
    cells = table.map(lambda value: f"{value:.4g}" if isinstance(value, float) else str(value))
    rows = [[name.replace("_", " ") for name in table], *cells.to_numpy().tolist()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    click.echo(f"\n{title}")
    for *numbers, last in rows:
        click.echo("  ".join([*map(str.rjust, numbers, widths), last]))


def _print_front(model: SymbolicRegressor) -> None:
    front = model.front_.copy()
    front.insert(0, "", np.where(front.index == model.choice_, ">", " "))
    _print_table(f"The best formula of each size, by {model.loss} error:", front)
    if len(model.templates_):
        _print_table("Templates:", model.templates_.drop(columns=["template", "constants"]))


def _print_extras(
    model: SymbolicRegressor, X: pd.DataFrame, y: pd.Series, options: dict[str, Any]
) -> None:
    if "constants_carry_units" in options:
        _print_table("Dimensions of the constants:", model.units_of_constants())
    if "intervals" in options:
        intervals = model.intervals(X, y)
        title = f"95% intervals for the constants of {intervals.formula}, if that form is right:"
        _print_table(title, intervals.constants().map(lambda value: f"{value:.6g}"))
    if "stability" in options:
        _say(f"Searching {options['stability']} resamples.")
        columns, forms = model.stability(X, y, n_resamples=options["stability"])
        shares = pd.DataFrame({"share": columns, "column": columns.index})
        _print_table("How often each column came back:", shares)
        _print_table("How often each form came back:", forms[["share", "form"]])
