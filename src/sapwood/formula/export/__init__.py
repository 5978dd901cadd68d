"""A model as text in another language.

Each language has one table of NumPy's primitives. Operators reach it by tracing, so protected and
custom ones are spelled out.
"""

from collections.abc import Callable, Sequence
from typing import Any

from sapwood.formula import Formula
from sapwood.formula.export import c, excel, python
from sapwood.formula.export.program import ExportedModel
from sapwood.formula.printing import latex_definition, latex_text, to_define, to_latex


def _write_latex(model: ExportedModel) -> str:
    target = to_latex(["y" if model.target is None else model.target])
    if not model.several:
        return ("" if model.target is None else f"{target} = ") + model.formulas[0].latex()
    labels = [latex_text(str(label)) for label in model.classes]
    scores = [to_latex(formula.nodes) for formula in model.formulas]
    # Letters in calligraphy cannot be mistaken for a column's name.
    if model.has_features:
        lines = [rf"\mathcal{{F}}_{{{k}}} &= {text}" for k, text in enumerate(scores)]
    elif len(scores) == 1:
        lines = [
            rf"\mathcal{{S}} &= {scores[0]}",
            rf"\Pr({target} = {labels[1]}) &= \frac{{1}}{{1 + \exp(-\mathcal{{S}})}}",
        ]
    else:
        lines = [rf"\mathcal{{S}}_{{{k}}} &= {s}" for k, s in zip(labels, scores, strict=True)]
        softmax = r"\frac{\exp(\mathcal{S}_k)}{\sum_j \exp(\mathcal{S}_j)}"
        lines.append(rf"\Pr({target} = k) &= {softmax}")
    for operator in to_define([node for formula in model.formulas for node in formula.nodes]):
        lines.append(f"&{latex_definition(operator)}")
    return "\\begin{aligned}\n" + " \\\\\n".join(lines) + "\n\\end{aligned}"


_WRITERS: dict[str, Callable[[ExportedModel], str]] = {
    "python": python.write_scalar,
    "numpy": python.write_numpy,
    "sympy": python.write_sympy,
    "latex": _write_latex,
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
    """Write a whole model as source text that needs no Sapwood.

    Parameters
    ----------
    formulas : sequence of Formula
        One for a number, or for the log-odds of the second of two classes; or a score a class.
    to : {"python", "numpy", "sympy", "latex", "c", "excel"}
        The language.
    classes : sequence, optional
        The labels.
    target : str, optional
        The name of what is predicted.
    columns : sequence of str, optional
        The order of the inputs. By default, that of the formulas' own columns.
    features : bool, default=False
        Whether the formulas are features, any number of them, to be computed side by side.

    Returns
    -------
    str
        The source, or for "excel" the formulas and the cells to paste them into.
    """
    if to not in LANGUAGES:
        raise ValueError(f"Cannot export to {to!r}. Choose from: {', '.join(LANGUAGES)}.")
    return _WRITERS[to](ExportedModel(formulas, classes, target, columns, features))
