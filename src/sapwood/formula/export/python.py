"""Python source: for one row with the math module, or for a table with NumPy."""

import math

from sapwood.formula.evaluation import POSITION
from sapwood.formula.export.model import Model
from sapwood.formula.export.program import Dialect, Program, block
from sapwood.operators import spelling
from sapwood.operators.spelling import ARITHMETIC, Language, Rule
from sapwood.operators.tracing import PRIMITIVES

_PI = repr(math.pi)

# Python raises where NumPy gives NaN or infinity, even in a branch that is then not used.
_TOTAL = {
    "divide(a, b)": "a/b if b else a*math.copysign(math.inf, b)",
    "square(a)": "a*a",
    "sqrt(a)": "math.sqrt(a) if a >= 0 else math.nan",
    "exp(a)": "math.inf if a > 709.782712893384 else math.exp(a)",
    "expm1(a)": "math.inf if a > 709.782712893384 else math.expm1(a)",
    "log(a)": "math.log(a) if a > 0 else -math.inf if a == 0 else math.nan",
    "log1p(a)": "math.log1p(a) if a > -1 else -math.inf if a == -1 else math.nan",
    "sin(a)": "math.sin(a) if math.isfinite(a) else math.nan",
    "cos(a)": "math.cos(a) if math.isfinite(a) else math.nan",
    "tan(a)": "math.tan(a) if math.isfinite(a) else math.nan",
    "arcsin(a)": "math.asin(a) if abs(a) <= 1 else math.nan",
    "arccos(a)": "math.acos(a) if abs(a) <= 1 else math.nan",
    "floor(a)": "a // 1 if math.isfinite(a) else a",
    "minimum(a, b)": "a if a < b or math.isnan(a) else b",
    "maximum(a, b)": "a if a > b or math.isnan(a) else b",
}
_HELPERS = {
    head.partition("(")[0]: f"def {head}:\n    return {value}\n" for head, value in _TOTAL.items()
}
_HELPERS["power"] = """\
def power(a, b):
    try:
        return math.pow(a, b)
    except (OverflowError, ValueError):
        if a < 0 and b % 1:
            return math.nan
        return math.copysign(math.inf, a) if b % 2 == 1 else math.inf
"""

_SCALAR = Dialect(
    Language(
        ARITHMETIC
        | spelling.PYTHON_CONDITIONS
        | spelling.calls(_HELPERS)
        | {"absolute": Rule("abs({0})")},
        call="math.{name}({operands})",
        special_numbers={_PI: "math.pi", "inf": "math.inf", "nan": "math.nan"},
    ),
    read="{name} = float(row[{position}])  # {column}",
    helpers=_HELPERS,
)
_SCALAR_CLASSES = '''\
def predict_proba(row):
    """The probability of each of CLASSES."""
    found = scores(row)
    weights = [math.exp(score - max(found)) for score in found]
    return [weight/sum(weights) for weight in weights]


def predict(row):
    found = scores(row)
    return CLASSES[found.index(max(found))]
'''

_NUMPY = Dialect(
    Language(
        spelling.calls(PRIMITIVES, "np.")
        | ARITHMETIC
        | spelling.POWERS
        | spelling.logic("&", "|", "~"),
        special_numbers={_PI: "np.pi", "inf": "np.inf", "nan": "np.nan"},
    ),
    read="{name} = X[:, {position}]  # {column}",
    convert="{0} = np.float64({0})",
)
_NUMPY_CLASSES = '''\
def predict_proba(X):
    """A column of probabilities for each of CLASSES."""
    found = scores(X)
    weights = np.exp(found - found.max(axis=1, keepdims=True))
    return weights/weights.sum(axis=1, keepdims=True)


def predict(X):
    return np.array(CLASSES)[scores(X).argmax(axis=1)]
'''


def module(model: Model, imports: str, parts: list[str]) -> str:
    lists = {"COLUMNS": model.columns, "CLASSES": model.classes}
    constants = "".join(f"\n{name} = {list(values)!a}" for name, values in lists.items() if values)
    head = f"# {model.title}\n{imports}\n" + (constants and f"{constants}\n")
    return "\n\n".join([head, *parts])


def _check_width(model: Model, width: str) -> list[str]:
    message = 'f"Expected the {len(COLUMNS)} columns {COLUMNS}."'
    lines = [f"if {width} != len(COLUMNS):", f"    raise ValueError({message})"]
    return lines if model.columns else []


def write_scalar(model: Model) -> str:
    program = Program(model, _SCALAR)
    lines = ['"""For one row of numbers."""', *_check_width(model, "len(row)"), *program.lines]
    if model.several:
        lines += ["return [", *(f"    {result}," for result in program.results), "]"]
        parts = [f"def {model.several}(row):\n{block(lines)}"]
        parts += [_SCALAR_CLASSES] * bool(model.classes)
    else:
        parts = [f"def predict(row):\n{block([*lines, f'return {program.results[0]}'])}"]
    return module(model, "import math", [*program.definitions, *parts])


def write_numpy(model: Model) -> str:
    program = Program(model, _NUMPY)
    names, is_frame = "COLUMNS", 'hasattr(X, "columns")'
    if not model.columns:
        names = f'[f"x{{k}}" for k in range({1 + max(model.positions.values(), default=0)})]'
    if all(map(POSITION.fullmatch, model.columns or ())):  # other names then go by position
        is_frame += f" and set({names}) <= set(map(str, X.columns))"
    lines = [
        '"""For each row of a 2-D array or a DataFrame."""',
        f"X = np.asarray(X[{names}] if {is_frame} else X, dtype=np.float64)",
        *_check_width(model, "X.shape[1]"),
        *program.lines,
    ]
    results = [f"np.full(len(X), {result})" for result in program.results]
    head = '@np.errstate(all="ignore")\ndef'
    if model.several:
        lines += ["return np.column_stack([", *(f"    {result}," for result in results), "])"]
        parts = [f"{head} {model.several}(X):\n{block(lines)}"]
        parts += [_NUMPY_CLASSES] * bool(model.classes)
    else:
        parts = [f"{head} predict(X):\n{block([*lines, f'return {results[0]}'])}"]
    return module(model, "import numpy as np", [*program.definitions, *parts])
