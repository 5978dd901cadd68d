"""`sapwood predict`. The table goes to stdout or a file, and the summary to stderr."""

from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import click

from sapwood.cli.destinations import output
from sapwood.cli.options import (
    day_first_option,
    member_option,
    pop_reading_options,
    reading_options,
)


@click.command()
@click.argument("model_path", metavar="MODEL")
@click.argument("file")
@click.option(
    "--out", metavar="FILE", help="A .csv, .tsv, .xlsx or .parquet file.  [default: stdout]"
)
@member_option
@day_first_option
@reading_options
def predict(
    model_path: str, file: str, out: str | None, member: int | None, **reading: Any
) -> None:
    """Add the predictions of a saved MODEL to every row of FILE."""
    import pandas as pd

    from sapwood.model import Model
    from sapwood.model.predictions import WARNINGS, Predictor
    from sapwood.tables import TableError
    from sapwood.tables.names import counted, made_unique
    from sapwood.tables.parts import Parts, find_inputs
    from sapwood.tables.writing import write_table

    options = pop_reading_options(reading)
    model = Model.read(model_path, member)
    if model.task == "dynamics":
        raise ValueError(
            f"{model_path} holds differential equations, which predict no row by itself. "
            "Load it in Python and call `simulate`, or use `sapwood export`."
        )
    missing = (*model.schema.missing, *options.missing)
    model = replace(model, schema=replace(model.schema, missing=missing))
    parts = Parts(file, replace(options, missing=missing))
    notes = [f"Read {parts.path.name} ({parts.first.description})."]
    places = find_inputs(model, parts, notes)
    predictor = Predictor(model, options.day_first)
    header = [parts.first.untidy_names.get(name, name) for name in parts.header]
    header += made_unique(parts.header + predictor.header)[len(header) :]

    def with_predictions(cells: pd.DataFrame) -> pd.DataFrame:
        added = predictor(
            len(cells),
            lambda one: parts.numbers(cells, places[one.name], one.unit),
            lambda one: parts.column(cells, places[one.name]),
        )
        return pd.concat([cells.reset_index(drop=True), *added], axis=1, ignore_index=True)

    tables = map(with_predictions, parts)
    if (first := next(tables, None)) is None:
        raise TableError(f"{file} has no rows of data.")
    with output(out, model_path, file) as stream:
        write_table(stream, Path(out or "").suffix, header, chain([first], tables), parts.first)

    counts = predictor.counts
    if model.task == "features":
        notes += [
            f"{name} = {f}" for name, f in zip(predictor.header, model.formulas, strict=False)
        ]
    written = f", and wrote {out}" if out else ""
    notes.append(f"Predicted {counts['predicted']:,} of {counted(counts['all'], 'row')}{written}.")
    notes += [f"{counted(counts[k], 'row')} {words}." for k, words in WARNINGS.items() if counts[k]]
    if model.clips_undefined_rows and counts["undefined"]:
        notes.append("An undefined row gets the answer of the nearest one in the training range.")
    click.echo("\n".join(notes), err=True)
