"""A model in LaTeX's maths mode, with its legend."""

import itertools
import textwrap
from collections.abc import Iterator

from sapwood.formula.export.program import ExportedModel
from sapwood.formula.printing import latex_definition, latex_text, to_define, to_latex

_WIDEST_LABELS = 60  # characters, in a row of a lookup's table


def _table(name: str, rows: dict[float, str]) -> Iterator[str]:
    """A line for each value, and more for one that many labels share."""
    for count, (value, labels) in enumerate(rows.items()):
        first, *rest = map(latex_text, textwrap.wrap(labels, _WIDEST_LABELS) or [""])
        yield rf"{name * (not count)} &= {to_latex([value])} \quad {first}"
        yield from (rf"&\qquad {line}" for line in rest)


def _legend(model: ExportedModel) -> Iterator[str]:
    encodings = {name: f.encodings.get(name) for f in model.formulas for name in f.variables}
    for name, encoding in encodings.items():
        if encoding is None or not (lines := encoding.legend(name)):
            continue
        if model.sources[name].labels:
            # Beneath its heading, each line of a lookup's legend is a value and then its labels.
            rows = (line.split(maxsplit=1) for line in lines[1:])
            yield from _table(to_latex([name]), {float(value): labels for value, labels in rows})
        else:
            yield from (f"&{latex_text(line)}" for line in lines)


def _equations(model: ExportedModel, target: str) -> list[str]:
    labels = [latex_text(str(label)) for label in model.classes]
    scores = [to_latex(formula.nodes) for formula in model.formulas]
    # Letters in calligraphy cannot be mistaken for a column's name.
    if model.has_features:
        return [rf"\mathcal{{F}}_{{{k}}} &= {text}" for k, text in enumerate(scores)]
    if not labels:
        return [f"{target} &= {scores[0]}"]
    if len(scores) == 1:
        return [
            rf"\mathcal{{S}} &= {scores[0]}",
            rf"\Pr({target} = {labels[1]}) &= \frac{{1}}{{1 + \exp(-\mathcal{{S}})}}",
        ]
    lines = [rf"\mathcal{{S}}_{{{k}}} &= {s}" for k, s in zip(labels, scores, strict=True)]
    softmax = r"\frac{\exp(\mathcal{S}_k)}{\sum_j \exp(\mathcal{S}_j)}"
    return [*lines, rf"\Pr({target} = k) &= {softmax}"]


def write(model: ExportedModel) -> str:
    target, legend = to_latex(["y" if model.target is None else model.target]), list(_legend(model))
    if not (model.several or legend):
        return ("" if model.target is None else f"{target} = ") + model.formulas[0].latex()
    operators = to_define([node for formula in model.formulas for node in formula.nodes])
    definitions = (f"&{latex_definition(operator)}" for operator in operators)
    lines = itertools.chain(_equations(model, target), definitions, legend)
    return "\\begin{aligned}\n" + " \\\\\n".join(lines) + "\n\\end{aligned}"
