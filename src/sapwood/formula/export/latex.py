"""A model as LaTeX for maths mode."""

from sapwood.formula.export.model import Model
from sapwood.formula.printing import latex_definition, latex_text, to_define, to_latex


def write(model: Model) -> str:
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
