"""A result in words and tables, which the command and the report share."""

import textwrap
from itertools import chain

import numpy as np
import pandas as pd

from sapwood.assessment.measures import rounded
from sapwood.fitting.estimates import Estimates
from sapwood.fitting.fitted_forms import estimates_in
from sapwood.fitting.intervals import Intervals
from sapwood.model import Candidate, Result
from sapwood.tables.names import counted

_MOST_LINES = 15  # of one lookup
_EXTREMES = 5
_WIDTH = 100


def legends(result: Result, row: int) -> list[list[str]]:
    """Each variable's part of `Model.legend`. The choice's experiments get a table instead."""
    model, found = result.front[row].model, estimates_in(result)
    used = model.variables - {*(found[row].lookups() if found and row == result.choice else ())}
    return [one.legend(name) for name, one in model.schema.encodings.items() if name in used]


def short_legend(result: Result) -> list[str]:
    """The choice's, in which a long lookup keeps only its lowest and highest values."""
    shown, whole = [], legends(result, result.choice)
    for lines in whole:
        if len(lines) > _MOST_LINES:
            rows = sorted(lines[1:-1], key=lambda line: float(line.split()[0]))
            between = f"  ... {len(rows) - 2 * _EXTREMES:,} more values in between"
            lines = [lines[0], *rows[:_EXTREMES], between, *rows[-_EXTREMES:], lines[-1]]
        shown += lines[:1] + [
            textwrap.wrap(line, _WIDTH, max_lines=1, placeholder=" ...")[0] for line in lines[1:]
        ]
    return shown + ["--report and --json give every label."] * (shown != list(chain(*whole)))


def remarks(result: Result, row: int) -> list[str]:
    """What a reader of one member of the front must know besides its formulas."""
    one = result.front[row]
    definitions = dict.fromkeys(line for f in one.model.formulas for line in f.definitions)
    undefined = [f"It is undefined where {condition}." for condition in one.undefined_where]
    rivals = [f"The data cannot tell it from {other.model}." for other in result.alternatives]
    notes = [*rivals, result.noise_in_words, *result.notes] if row == result.choice else undefined
    statistics = map(_statistics, estimates_in(result)[row : row + 1])
    sentences = filter(None, [one.description, *statistics, *notes])
    return [*(f"where {line}" for line in definitions), *sentences]


def _statistics(found: Estimates) -> str:
    measure = "Chi-square" if found.has_sigma else "The sum of squared errors"
    aicc = f", and AICc is {found.aicc:.2f}" * bool(np.isfinite(found.aicc))
    freedom = f"{counted(found.freedom, 'degree')} of freedom"
    return f"{measure} is {rounded(found.chi_square, 7)} on {freedom}{aicc}."


def errors_of(result: Result, one: Candidate) -> list[str]:
    """On training rows, and as expected on new ones."""
    return [rounded(result.loss.as_error(loss), 4) for loss in (one.train_loss, one.estimated_loss)]


def front_table(result: Result) -> list[list[str]]:
    """The header, and a row for each member, after the number that `--member` takes."""
    return [["member", "size", "training", "expected", "formula"]] + [
        [str(number), str(one.size), *errors_of(result, one), str(one.model)]
        for number, one in enumerate(result.front)
    ]


def constants_table(constants: pd.DataFrame) -> list[list[str]]:
    """The header and rows for `Intervals.constants()`, with the digits that tell its ends apart."""
    labels = ["class"] * ("class" in constants and constants["class"].nunique() > 1)
    rows = [[*labels, "value", "low", "high", "standard error"]]
    for row in constants.to_dict("records"):
        ratio = abs(row["value"]) / max(row["high"] - row["low"], 1e-300)
        digits = int(np.clip(np.nan_to_num(np.log10(ratio + 1)) + 3, 3, 10))
        figures = {"value": max(digits, 7), "low": digits, "high": digits, "standard_error": 2}
        cells = (rounded(row[key], n) for key, n in figures.items())
        rows.append([*(str(row[name]) for name in labels), *cells])
    return rows


def named_table(intervals: Intervals) -> list[list[str]]:
    """As `constants_table`, after each one's name. One that experiments share comes once."""
    constants, names = intervals.constants(), pd.Series(intervals.names)
    if constants.index.nlevels > 1:
        is_shared = ~_varies(constants)
        names = names.mask(is_shared, constants.index.get_level_values(0).to_series().to_numpy())
    rows = constants_table(constants[~names.duplicated().to_numpy()])
    return [[name, *row[-4:]] for name, row in zip(["", *names.unique()], rows, strict=True)]


def _varies(constants: pd.DataFrame) -> np.ndarray:
    return constants["value"].groupby(level=0).transform("nunique").to_numpy() > 1


def named_tables(intervals: Intervals) -> list[list[list[str]]]:
    """The constants that have one value, and then the others with a row for each experiment."""
    constants, (header, *rows) = intervals.constants(), named_table(intervals)
    header = ["constant", "value", "95% from", "to", header[-1]]
    if constants.index.nlevels == 1:
        return [[header, *rows]] * bool(rows)
    shared = [row for row in rows if row[0] in constants.index.get_level_values(0)]
    own = {
        name: one.droplevel(0).apply(_with_error, axis=1)
        for name, one in constants[_varies(constants)].groupby(level=0, sort=False)
    }
    tables = [[["shared", *header[1:]], *shared]] * bool(shared)
    return tables + ([as_rows(pd.DataFrame(own).reset_index())] if own else [])


def _with_error(constant: pd.Series) -> str:
    value, error = constant["value"], constant["standard_error"]
    digits = np.clip(np.nan_to_num(np.log10(abs(value) / max(error, 1e-300) + 1)) + 2, 3, 10)
    return f"{rounded(value, int(digits))} ± {rounded(error, 2)}"


def as_rows(table: pd.DataFrame) -> list[list[str]]:
    """The header and the rows, as text."""

    def text(cell: object) -> str:
        if pd.isna(cell):
            return "none"
        return rounded(cell, 6) if isinstance(cell, float) else str(cell).removesuffix(" 00:00:00")

    return [list(map(str, table)), *table.astype(object).map(text).to_numpy().tolist()]
