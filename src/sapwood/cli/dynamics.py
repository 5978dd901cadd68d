"""`sapwood dynamics`. Results go to stdout, and messages to stderr."""

from __future__ import annotations

import json
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sapwood.cli.destinations import check_destinations
from sapwood.cli.options import pop_reading_options, reading_options

if TYPE_CHECKING:
    import pandas as pd

    from sapwood.estimators import SymbolicODE
    from sapwood.tables import Table

_FILE = click.Path(dir_okay=False, path_type=Path)
_CONSTRAINTS = {
    "require": "required",
    "exclude": "excluded",
    "rising": "rising",
    "falling": "falling",
}


def _repeatable(name: str, form: str, help: str) -> Callable:
    return click.option(name, multiple=True, metavar=form, help=f"{help} Repeatable.")


@click.command()
@click.argument("file")
@click.option("--time", required=True, metavar="COLUMN", help="The column of times or dates.")
@click.option("--by", metavar="COLUMN", help="The column that tells trajectories apart.")
@_repeatable("--input", "COLUMN", "It drives the system, and has no rate of its own.")
@_repeatable("--states", "COLUMN", "Use only these as states, as in a,b.")
@_repeatable("--ignore", "COLUMN", "Leave these out, as in a,b.")
@click.option(
    "--order",
    type=click.IntRange(1, 2),
    help="With 2, the states are positions.  [default: 2 for a lone state that turns back]",
)
@click.option("--out", type=_FILE, metavar="MODEL.json", help="Save the model.")
@click.option("--report", type=_FILE, metavar="PAGE.html", help="Write a page with plots.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON object.")
@click.option("--intervals", is_flag=True, help="Give 95% intervals for the constants.")
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True)
@click.option("--jobs", type=int, default=-1, help="Threads.  [default: all]")
@click.option("--operators", metavar="LIST", help='For example "+ - * / exp".')
@click.option("--effort", type=float, help="Work, as a multiple of the default.")
@click.option("--time-limit", type=float, metavar="SECONDS", help="For the whole system.")
@click.option("--max-size", type=int, metavar="NODES", help="The largest rate to return.")
@_repeatable("--unit", "COLUMN=UNIT", "For the time, each state and each input.")
@click.option("--constants-carry-units", is_flag=True, help="Otherwise they are pure numbers.")
@_repeatable("--require", "STATE:COLUMN", "The state's rate must use the column.")
@_repeatable("--exclude", "STATE:COLUMN", "The state's rate must not use the column.")
@_repeatable("--rising", "STATE:COLUMN", "The state's rate never falls as the column grows.")
@_repeatable("--falling", "STATE:COLUMN", "The state's rate never rises as the column grows.")
@reading_options
def dynamics(file: str, **options: Any) -> None:
    """Find the differential equations that the trajectories in FILE follow."""
    check_destinations(Path(file), out=options["out"], report=options["report"])

    from sapwood.tables import read_table

    table = read_table(file, pop_reading_options(options))
    frame, roles, notes = _columns(table, options)
    model = _estimator(list(frame.columns), roles["time"], options)
    for note in notes:
        click.echo(note, err=True)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # `notes_` repeats them
        try:
            model.fit(frame, **roles)
        except ValueError as error:
            raise ValueError(str(error).replace("`by`", "--by")) from error
    tables = _tables(model, options)
    click.echo(
        _as_json(model, tables, notes) if options["as_json"] else "\n".join(_as_text(model, tables))
    )
    if options["out"]:
        model.save(options["out"])
        click.echo(f"Saved the model as {options['out']}.", err=True)
    if options["report"]:
        from sapwood.report.dynamics_report import write_dynamics_report

        write_dynamics_report(model, frame, options["report"], notes=notes)
        click.echo(f"Wrote the report to {options['report']}.", err=True)


def _columns(
    table: Table, options: dict[str, Any]
) -> tuple[pd.DataFrame, dict[str, Any], list[str]]:
    """The columns in use, the arguments of `fit` that name them, and what to say of them."""
    from sapwood.tables.names import find_columns, find_name, listed

    frame, names, notes = table.frame, list(table.frame.columns), list(table.notes)
    time = find_name(options["time"], names, "column", "--time")
    by = options["by"] and find_name(options["by"], names, "column", "--by")
    inputs, asked, ignored = (
        find_columns(options[name], names, f"--{name}") for name in ("input", "states", "ignore")
    )
    states = [
        name for name in dict.fromkeys(asked or names) if name not in (time, by, *inputs, *ignored)
    ]
    if not asked and (others := [name for name in states if _is_no_state(table, name)]):
        states = [name for name in states if name not in others]
        notes.append(f"Left out {listed(others)}: a state is a number that changes.")
    used = list(dict.fromkeys([time, *[by] * bool(by), *states, *inputs]))
    for name in used:
        if name in table.problems and name != by:
            raise ValueError(table.problems[name])
    notes += [f"The states are {listed(states)}."] * bool(states)
    return frame[used], {"time": time, "by": by, "inputs": inputs}, notes


def _is_no_state(table: Table, name: str) -> bool:
    cells = table.frame[name]
    return name not in table.problems and (cells.dtype.kind != "f" or cells.nunique() < 2)


def _pairs(options: dict[str, Any], name: str, sign: str) -> Iterator[tuple[str, str]]:
    for text in options[name]:
        first, found, second = text.rpartition(sign)
        if not found:
            raise ValueError(f"--{name} takes two parts with {sign!r} between them, not {text!r}.")
        yield first.strip(), second.strip()


def _estimator(columns: list[str], time: str, options: dict[str, Any]) -> SymbolicODE:
    from sapwood import Constraints, SymbolicODE, Units
    from sapwood.tables.names import find_name

    def column(name: str, option: str) -> str:
        known = [*columns, *(f"{one}_dot" for one in columns if options["order"] != 1)]
        return find_name(name, known if name.endswith("_dot") else columns, "column", f"--{option}")

    names = ("order", "operators", "effort", "time_limit", "max_size")
    settings = {name: options[name] for name in names if options[name] is not None}
    if options["unit"] or options["constants_carry_units"]:
        units = {column(name, "unit"): unit for name, unit in _pairs(options, "unit", "=")}
        if time not in units:
            raise ValueError(f"--unit: give the time's too, as in --unit {time}=s.")
        settings["units"] = Units(units, units.pop(time), options["constants_carry_units"])
    parts: dict[str, dict[str, Any]] = defaultdict(lambda: defaultdict(list))
    for option, part in _CONSTRAINTS.items():
        for state, name in _pairs(options, option, ":"):
            parts[column(state, option)][part].append(column(name, option))
    constraints = {state: Constraints(**own) for state, own in parts.items()} or None
    model = SymbolicODE(
        **settings,
        constraints=constraints,
        verbose=True,
        n_jobs=options["jobs"],
        random_state=options["seed"],
    )
    model.check_parameters()
    return model


def _tables(model: SymbolicODE, options: dict[str, Any]) -> dict[str, tuple[str, pd.DataFrame]]:
    """By their keys in the JSON, each with its heading in the text."""
    where = model.result_.details["held_out"]["in_words"]
    held_out = model.held_out_.rename_axis("state").reset_index()
    tables = {"held_out": (f"Forecast of {where}, by a system found without it:", held_out)}
    if options["intervals"]:
        tables["intervals"] = "Constants, with 95% intervals:", model.intervals().constants()
    if options["constants_carry_units"]:
        tables["units_of_constants"] = "Units of the constants:", model.units_of_constants()
    return tables


def _as_text(model: SymbolicODE, tables: dict[str, tuple[str, pd.DataFrame]]) -> Iterator[str]:
    yield str(model.formulas_)
    if clock := model.result_.details["clock"]:
        yield f"t is in {clock['unit']} from {clock['origin']}."
    yield from (f"\n{note}" for note in model.notes_)
    for heading, table in tables.values():
        if len(table):
            yield f"\n{heading}\n{table.to_string(index=False, float_format='{:.4g}'.format)}"
    yield "\nThe front, where a loss is a share of the variance:"
    yield "member  size      loss  held out  rates"
    for at, row in enumerate(model.front_.itertuples()):
        member, rates = f"{'*' * (at == model.choice_)}{at}", "; ".join(map(str, row.formulas))
        yield f"{member:>6}{row.size:6}{row.train_loss:10.3g}{row.estimated_loss:10.3g}  {rates}"
    for rates in model.alternatives_.formulas:
        yield f"\nThe data cannot tell this system from the choice:\n{rates}"


def _as_json(
    model: SymbolicODE, tables: dict[str, tuple[str, pd.DataFrame]], notes: list[str]
) -> str:
    def texts(rates: Any) -> dict[str, str]:
        return {name: str(formula) for name, formula in rates.items()}

    systems = {"front": model.front_, "alternatives": model.alternatives_}
    frames = {
        key: one.assign(formulas=list(map(texts, one.formulas))) for key, one in systems.items()
    }
    frames |= {"starts": model.starts_} | {key: table for key, (_, table) in tables.items()}
    # By way of pandas, which writes null for what is not finite.
    rows = {
        key: json.loads(one.to_json(orient="records", double_precision=15))
        for key, one in frames.items()
    }
    head = {"formulas": texts(model.formulas_), "choice": model.choice_}
    return json.dumps(head | rows | {"notes": [*notes, *model.notes_]}, indent=2)
