"""A model as text in another language.

Each language has one table of NumPy's primitives. Operators reach it by tracing, so protected and
custom ones are spelled out.
"""

from collections.abc import Callable, Sequence
from typing import Any

from sapwood.formula import Formula
from sapwood.formula.export import c, excel, latex, python, sql
from sapwood.formula.export.program import ExportedModel

_WRITERS: dict[str, Callable[[ExportedModel], str]] = {
    "python": python.write_scalar,
    "numpy": python.write_numpy,
    "sympy": python.write_sympy,
    "latex": latex.write,
    "c": c.write,
    "excel": excel.write,
}
LANGUAGES = (*_WRITERS, "sql")


def export(
    formulas: Sequence[Formula],
    to: str,
    classes: Sequence[Any] | None = None,
    target: str | None = None,
    columns: Sequence[str] | None = None,
    *,
    features: bool = False,
    table: str = "data",
) -> str:
    """Write a whole model as source text that needs no Sapwood.

    Parameters
    ----------
    formulas : sequence of Formula
        One for a number, or for the log-odds of the second of two classes; or a score a class.
    to : {"python", "numpy", "sympy", "latex", "c", "excel", "sql"}
        The language.
    classes : sequence, optional
        The labels.
    target : str, optional
        The name of what is predicted.
    columns : sequence of str, optional
        The order of the inputs. By default, that of the table that the model was fitted on.
    features : bool, default=False
        Whether the formulas are features, any number of them, to be computed side by side.
    table : str, default="data"
        For "sql", the table to select from. A full stop separates it from its schema.

    Returns
    -------
    str
        The source, or for "excel" the formulas and the cells to paste them into.
    """
    if to not in LANGUAGES:
        raise ValueError(f"Cannot export to {to!r}. Choose from: {', '.join(LANGUAGES)}.")
    model = ExportedModel(formulas, classes, target, columns, features)
    return sql.write(model, table) if to == "sql" else _WRITERS[to](model)
