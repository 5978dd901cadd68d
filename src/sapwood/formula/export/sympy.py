"""Python source that builds the model as SymPy expressions."""

import math
from importlib import resources

from sapwood.formula.export.model import Model
from sapwood.formula.export.program import Dialect, Program
from sapwood.formula.export.python import module
from sapwood.operators import spelling
from sapwood.operators.spelling import ATOM, PRODUCT, SUM, Language, Rule
from sapwood.operators.tracing import COMPARISONS

_LAZY = dict(zip(COMPARISONS, ("Lt", "Le", "Gt", "Ge", "Eq", "Ne"), strict=True))
_LAZY |= {"absolute": "Abs", "minimum": "Min", "maximum": "Max"}
_HELPERS = {
    name: f"def {name}(*arguments):\n"
    "    # SymPy would take very long to simplify this for large arguments.\n"
    "    are_numbers = all(sympy.S(argument).is_Number for argument in arguments)\n"
    f"    return sympy.{function}(*arguments, evaluate=are_numbers)\n"
    for name, function in _LAZY.items()
}
_HELPERS["where"] = (resources.files("sapwood.formula") / "piecewise.py").read_text("utf-8")


def _number(size: float) -> str:
    """SymPy would print a plain float to 15 digits only."""
    is_short = float(f"{size:.15g}") == size
    return spelling.short_number(size) if is_short else f"sympy.Float('{size!r}')"


_SYMPY = Dialect(
    Language(
        spelling.ARITHMETIC
        | spelling.POWERS
        | spelling.logic("&", "|", "~")
        | spelling.calls(_LAZY)
        | {
            "expm1": Rule("sympy.exp({0}) - 1", SUM),
            "log1p": Rule("sympy.log(1 + {0})", ATOM, (PRODUCT,)),
            "where": Rule("Piecewise(({1}, {0}), ({2}, True))"),
        },
        call="sympy.{name}({operands})",
        number=_number,
        special_numbers={repr(math.pi): "sympy.pi", "inf": "sympy.oo", "nan": "sympy.nan"},
    ),
    read="{name} = sympy.Symbol({column})",
    convert="{0} = sympy.S({0})",
    helpers=_HELPERS,
)
_CLASSES = """\
highest = sympy.Max(*scores, evaluate=False)  # the score of the predicted class
weights = [sympy.exp(sympy.UnevaluatedExpr(score - highest)) for score in scores]
probabilities = [weight/sum(weights) for weight in weights]
"""


def write(model: Model) -> str:
    program = Program(model, _SYMPY)
    results = [f"sympy.S({result})" for result in program.results]
    if model.several:
        name, rest = ("scores", _CLASSES) if model.classes else ("features", "")
        lines = [f"{name} = [", *(f"    {result}," for result in results), "]", rest]
    else:
        lines = [f"formula = {results[0]}\n"]
    return module(model, "import sympy", [*program.definitions, "\n".join(program.lines + lines)])
