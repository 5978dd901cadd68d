"""Running `sapwood predict`. The table goes to stdout or a file, and the summary to stderr."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import click
import numpy as np
import pandas as pd

from sapwood.cli.destinations import output
from sapwood.models.inputs import Input
from sapwood.models.model import Model
from sapwood.models.predictions import WARNINGS, Predictor
from sapwood.tables import ReadOptions, TableError
from sapwood.tables.matching import find_inputs
from sapwood.tables.names import counted, made_unique
from sapwood.tables.parts import Parts
from sapwood.tables.writing import write_table


def predict_file(
    model_path: str, file: str, out: str | None, member: int | None, options: ReadOptions
) -> None:
    model = Model.read(model_path, member)
    missing = (*model.schema.missing, *options.missing)
    model = replace(model, schema=replace(model.schema, missing=missing))
    parts = Parts(file, replace(options, missing=missing))
    notes = [f"Read {parts.path.name} ({parts.first.description})."]
    places = find_inputs(model, parts, notes)
    predictor = Predictor(model)
    header = parts.header + made_unique(parts.header + predictor.header)[len(parts.header) :]

    tables = _with_predictions(parts, places, predictor)
    if (first := next(tables, None)) is None:
        raise TableError(f"{file} has no rows of data.")
    with output(out, model_path, file) as stream:
        source = parts.first
        suffix = Path(out or "").suffix
        write_table(
            stream, suffix, header, chain([first], tables), source.separator, source.decimal
        )

    counts = predictor.counts
    if model.task == "features":
        notes += [
            f"{name} = {f}" for name, f in zip(predictor.header, model.formulas, strict=False)
        ]
    written = f", and wrote {out}" if out else ""
    notes.append(f"Predicted {counts['predicted']:,} of {counted(counts['all'], 'row')}{written}.")
    notes += [f"{counted(counts[k], 'row')} {words}." for k, words in WARNINGS.items() if counts[k]]
    if predictor.uses_nearest and counts["undefined"]:
        notes.append("An undefined row gets the answer of the nearest one in the training range.")
    click.echo("\n".join(notes), err=True)


def _with_predictions(
    parts: Parts, places: dict[str, int], predictor: Predictor
) -> Iterator[pd.DataFrame]:
    def numbers(one: Input) -> tuple[np.ndarray, np.ndarray]:
        found = parts.numbers(cells, places[one.name])
        unit = parts.units.get(places[one.name], one.unit)
        if unit and one.unit and unit != one.unit:
            raise TableError(f"{one.name!r} is in {unit}, but the model was fitted on {one.unit}.")
        return found

    def texts(one: Input) -> pd.Series:
        return parts.column(cells, places[one.name])

    for cells in parts:
        added = predictor(len(cells), numbers, texts)
        yield pd.concat([cells.reset_index(drop=True), *added], axis=1, ignore_index=True)
