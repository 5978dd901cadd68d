"""A model as text in another language.

Each language has one table of NumPy's primitives. Operators reach it by tracing, so protected and
custom ones are spelled out.
"""

from collections.abc import Callable, Sequence
from typing import Any

from sapwood.formula import Formula
from sapwood.formula.export import c, excel, latex, python, sympy
from sapwood.formula.export.model import Model

_WRITERS: dict[str, Callable[[Model], str]] = {
    "python": python.write_scalar,
    "numpy": python.write_numpy,
    "sympy": sympy.write,
    "latex": latex.write,
    "c": c.write,
    "excel": excel.write,
}
LANGUAGES = tuple(_WRITERS)


def export(
    formulas: Sequence[Formula],
    to: str,
    classes: Sequence[Any] | None = None,
    target: str | None = None,
    columns: Sequence[str] | None = None,
    *,
    features: bool = False,
) -> str:
    """The text of a whole model, in one of `LANGUAGES`.

    Parameters
    ----------
    formulas : sequence of Formula
        One for a number, or for the log-odds of the second of two classes; or a score a class.
    to : str
    classes : sequence or None
        The labels.
    target : str or None
        The name of what is predicted.
    columns : sequence of str or None
        The order of the inputs. By default, that of the formulas' own columns.
    features : bool
        Whether the formulas are features, any number of them, to be computed side by side.
    """
    if to not in LANGUAGES:
        raise ValueError(f"Cannot export to {to!r}. Choose from: {', '.join(LANGUAGES)}.")
    return _WRITERS[to](Model.of(formulas, classes, target, columns, features))
