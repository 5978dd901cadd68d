"""What `sapwood fit` is asked about its model: solving for an input, and where to measure next."""

import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import pandas as pd

from sapwood.assessment.recipes import call, keywords
from sapwood.assessment.rows import Rows
from sapwood.cli.knowledge import assignments, column_in_use, number
from sapwood.tables import Dataset
from sapwood.tables.names import listed


class Question(NamedTuple):
    """A call of an estimator's `method`, whose table has a `key` in JSON and a `title` in text."""

    key: str
    title: str
    method: str
    arguments: tuple[Any, ...]
    options: dict[str, Any]

    def answer(self, model: Any, rows: Rows) -> pd.DataFrame:
        if self.method == "solve":
            known = {self.arguments[0], *self.options.get("at", ())}
            inputs = {one.name for one in model.result_.model.inputs if not one.labels}
            if self.arguments[0] in inputs and (others := sorted(inputs - known)):
                raise ValueError(f"The formula also uses {listed(others)}. Give values with --at.")
        # Named constants have classical intervals, which need no rows.
        given = {} if hasattr(model, "constants_") else {"X": rows.X, "y": rows.y} | rows.amounts
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # the table shows it
            return getattr(model, self.method)(*self.arguments, **given, **self.options)

    def headings(self, rows: Rows) -> dict[str, str]:
        """The user's own names, which people read more easily than those in JSON."""
        names = {"target": str(rows.target.name), "value": self.arguments[0]}
        return names if self.method == "solve" else {}

    def python(self, model: Any, rows: Rows) -> str:
        given = "" if hasattr(model, "constants_") else keywords(["X", "y", *rows.amounts])
        text = call(f"model.{self.method}", *self.arguments, **self.options)
        return f"{self.key} = {text.removesuffix(')').rstrip().removesuffix(',')}{given})"


def questions(data: Dataset, options: dict[str, Any]) -> Iterator[Question]:
    """They are checked before the fit, as far as they can be."""
    if "solve" in options:
        column = column_in_use(data, options["solve"], "--solve")
        if data.X[column].dtype != float:
            raise ValueError(f"--solve takes a column of numbers, which {column!r} is not.")
        if not options.keys() & {"for", "measured"}:
            raise ValueError("--solve needs the target's value, with --for or --measured.")
        at = {"at": _other_inputs(data, options)} if "at" in options else {}
        if "for" in options:
            title = f"The {column} at which the curve reaches each value, with its 95% interval:"
            yield Question("solutions", title, "solve", (column, list(options["for"])), at)
        if "measured" in options:
            title = f"The {column} behind each measurement, with its 95% interval:"
            arguments = column, list(options["measured"])
            yield Question("calibration", title, "solve", arguments, at | {"observed": True})
    if "suggest" in options:
        title = "Where to measure next. The spread is how far the plausible curves differ there:"
        yield Question("suggestions", title, "suggest", (options["suggest"],), {})


def _other_inputs(data: Dataset, options: dict[str, Any]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, text in assignments("--at", options["at"], "temperature=20"):
        column = data.X[column_in_use(data, name, "--at")]
        found[column.name] = number("--at", text) if column.dtype == float else text
    return found
