"""A result in words and tables, which the command and the report share."""

import textwrap

import numpy as np
import pandas as pd

from sapwood.assessment.measures import rounded
from sapwood.model import Candidate, Model, Result

_MOST_LINES = 15  # of one lookup
_EXTREMES = 5
_WIDTH = 100


def short_legend(model: Model) -> list[str]:
    """As `Model.legend`, but a long lookup keeps only its lowest and highest values."""
    shown, used = [], model.variables
    for name, encoding in model.schema.encodings.items():
        lines = encoding.legend(name) if name in used else []
        if len(lines) > _MOST_LINES:
            rows = sorted(lines[1:-1], key=lambda line: float(line.split()[0]))
            between = f"  ... {len(rows) - 2 * _EXTREMES:,} more values in between"
            lines = [lines[0], *rows[:_EXTREMES], between, *rows[-_EXTREMES:], lines[-1]]
        shown += lines[:1] + [
            textwrap.wrap(line, _WIDTH, max_lines=1, placeholder=" ...")[0] for line in lines[1:]
        ]
    return shown + ["--report and --json give every label."] * (shown != model.legend)


def remarks(result: Result, row: int) -> list[str]:
    """What a reader of one member of the front must know besides its formulas."""
    one = result.front[row]
    definitions = dict.fromkeys(line for f in one.model.formulas for line in f.definitions)
    undefined = [f"It is undefined where {condition}." for condition in one.undefined_where]
    rivals = [f"The data cannot tell it from {other.model}." for other in result.alternatives]
    notes = [*rivals, result.noise_in_words, *result.notes] if row == result.choice else undefined
    return [*(f"where {line}" for line in definitions), *filter(None, [one.description, *notes])]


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
