"""Python source: for one row with the math module, for a table with NumPy, or for SymPy."""

import math
import re
from importlib import resources

from sapwood.formula.evaluation import POSITION
from sapwood.formula.export.program import Dialect, ExportedModel, Program, block
from sapwood.formula.export.python_cells import encode_cell, encode_column
from sapwood.operators import codegen
from sapwood.operators.codegen import ARITHMETIC, ATOM, PRODUCT, SUM, Language, Rule
from sapwood.operators.expression import PRIMITIVES, SPECIAL

_PI = repr(math.pi)
_IMPORT = re.compile(r"^import \w+\n", re.MULTILINE)
_ONE_ROW = '"""For one row: a mapping, by name, or a sequence, by position."""'

# Python raises where NumPy gives NaN or infinity, even in a branch that is then not used.
_TOTAL = {
    "divide(a, b)": "a/b if b else a*math.copysign(math.inf, b)",
    "square(a)": "a*a",
    "sqrt(a)": "math.sqrt(a) if a >= 0 else math.nan",
    "exp(a)": "math.inf if a > 709.782712893384 else math.exp(a)",
    "expm1(a)": "math.inf if a > 709.782712893384 else math.expm1(a)",
    "log(a)": "math.log(a) if a > 0 else -math.inf if a == 0 else math.nan",
    "log1p(a)": "math.log1p(a) if a > -1 else -math.inf if a == -1 else math.nan",
    "log10(a)": "math.log10(a) if a > 0 else -math.inf if a == 0 else math.nan",
    "sinh(a)": "a*math.inf if abs(a) > 710.4758600739439 else math.sinh(a)",
    "cosh(a)": "math.inf if abs(a) > 710.4758600739439 else math.cosh(a)",
    "gammaln(a)": "math.inf if a > 2.5e305 or a <= 0 and a % 1 == 0 else math.lgamma(a)",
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
_HELPERS["gamma"] = """\
def gamma(a):
    try:
        return math.gamma(a)
    except (OverflowError, ValueError):
        return math.nan if a <= -1 else math.copysign(math.inf, a)
"""

_SCALAR = Dialect(
    Language(
        ARITHMETIC
        | codegen.PYTHON_CONDITIONS
        | codegen.calls(_HELPERS)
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
    return None if any(map(math.isnan, found)) else CLASSES[found.index(max(found))]
'''

_NUMPY_HELPERS = {
    name: "import math\n"
    + "@lambda function: np.vectorize(function, otypes=[float])  # NumPy has none of its own\n"
    + _HELPERS.get(name, f"def {name}(a):\n    return math.{name}(a)\n")
    for name in SPECIAL
}
_NUMPY = Dialect(
    Language(
        codegen.calls(PRIMITIVES, "np.")
        | codegen.calls(SPECIAL)
        | ARITHMETIC
        | codegen.POWERS
        | codegen.logic("&", "|", "~"),
        special_numbers={_PI: "np.pi", "inf": "np.inf", "nan": "np.nan"},
    ),
    read="{name} = X[:, {position}]  # {column}",
    convert="{0} = np.float64({0})",
    helpers=_NUMPY_HELPERS,
)
_NUMPY_CLASSES = '''\
def predict_proba(X):
    """A column of probabilities for each of CLASSES."""
    found = scores(X)
    weights = np.exp(found - found.max(axis=1, keepdims=True))
    return weights/weights.sum(axis=1, keepdims=True)


def predict(X):
    found = scores(X)
    labels, unknown = np.array(CLASSES)[found.argmax(axis=1)], np.isnan(found).any(axis=1)
    return np.where(unknown, None, labels) if unknown.any() else labels
'''


def _module(model: ExportedModel, imports: str, parts: list[str]) -> str:
    """Imports among the parts go to the top."""
    found = {imports, *(line.strip() for part in parts for line in _IMPORT.findall(part))}
    lists = {"COLUMNS": model.columns, "CLASSES": model.classes}
    constants = "".join(f"\n{name} = {list(values)!a}" for name, values in lists.items() if values)
    head = "\n".join([f"# {model.title}", *sorted(found), ""]) + (constants and f"{constants}\n")
    return "\n\n".join([head, *(_IMPORT.sub("", part).lstrip("\n") for part in parts)])


def _by_position(model: ExportedModel, cells: str) -> list[str]:
    """Statements that give names to the `cells` of a row or an array."""
    if not model.columns:
        return [f'    {cells} = {{f"x{{k}}": cell for k, cell in enumerate({cells})}}']
    return [
        f"    if len({cells}) != len(COLUMNS):",
        '        raise ValueError(f"Expected the {len(COLUMNS)} columns {COLUMNS}.")',
        f"    {cells} = dict(zip(COLUMNS, {cells}))",
    ]


def _has_no_names(model: ExportedModel) -> bool:
    """A table with other names than x0, x1, ... then goes by position."""
    return all(map(POSITION.fullmatch, model.columns or ()))


def _row_by_name(model: ExportedModel) -> list[str]:
    others = " or not any(str(key)[1:].isdigit() for key in row.keys())" * _has_no_names(model)
    return [f'if not hasattr(row, "keys"){others}:', *_by_position(model, "row")]


def write_scalar(model: ExportedModel) -> str:
    program = Program(model, _SCALAR, encode_cell)
    lines = [_ONE_ROW, *_row_by_name(model), *program.lines]
    if model.several:
        lines += ["return [", *(f"    {result}," for result in program.results), "]"]
        parts = [f"def {model.several}(row):\n{block(lines)}"]
        parts += [_SCALAR_CLASSES] * bool(model.classes)
    else:
        parts = [f"def predict(row):\n{block([*lines, f'return {program.results[0]}'])}"]
    return _module(model, "import math", [*program.definitions, *parts])


def write_numpy(model: ExportedModel) -> str:
    program = Program(model, _NUMPY, encode_column)
    others = f" or not set({list(model.places)}) <= set(map(str, X.columns))" * _has_no_names(model)
    lines = [
        '"""For each row of a DataFrame, by name, or of a 2-D array, by position."""',
        "n_rows = len(X)",
        f'if not hasattr(X, "columns"){others}:',
        "    X = np.asarray(X).swapaxes(0, 1)",
        *_by_position(model, "X"),
        *program.lines,
    ]
    results = [f"np.full(n_rows, {result})" for result in program.results]
    head = '@np.errstate(all="ignore")\ndef'
    if model.several:
        lines += ["return np.column_stack([", *(f"    {result}," for result in results), "])"]
        parts = [f"{head} {model.several}(X):\n{block(lines)}"]
        parts += [_NUMPY_CLASSES] * bool(model.classes)
    else:
        parts = [f"{head} predict(X):\n{block([*lines, f'return {results[0]}'])}"]
    return _module(model, "import numpy as np", [*program.definitions, *parts])


_SYMPY_HELPERS = {
    name: f"def {name}(*arguments):\n"
    "    # SymPy would take very long to simplify this for large arguments.\n"
    "    are_numbers = all(sympy.S(argument).is_Number for argument in arguments)\n"
    f"    return sympy.{function}(*arguments, evaluate=are_numbers)\n"
    for name, function in codegen.SYMPY_NAMES.items()
}
_SYMPY_HELPERS["gammaln"] = """\
def gammaln(a):
    return sympy.re(sympy.loggamma(sympy.N(a, 17))) if sympy.S(a).is_number else sympy.loggamma(a)
"""
_SYMPY_HELPERS["where"] = (resources.files("sapwood.formula") / "piecewise.py").read_text("utf-8")


def _sympy_number(size: float) -> str:
    """SymPy would print a plain float to 15 digits only."""
    is_short = float(f"{size:.15g}") == size
    return codegen.short_number(size) if is_short else f"sympy.Float('{size!r}')"


_SYMPY = Dialect(
    Language(
        ARITHMETIC
        | codegen.POWERS
        | codegen.logic("&", "|", "~")
        | codegen.calls(codegen.SYMPY_NAMES)
        | {
            "expm1": Rule("sympy.exp({0}) - 1", SUM),
            "log1p": Rule("sympy.log(1 + {0})", ATOM, (PRODUCT,)),
            "log10": Rule("sympy.log({0}, 10)"),
            "gammaln": Rule("gammaln({0})"),
            "where": Rule("Piecewise(({1}, {0}), ({2}, True))"),
        },
        call="sympy.{name}({operands})",
        number=_sympy_number,
        special_numbers={_PI: "sympy.pi", "inf": "sympy.oo", "nan": "sympy.nan"},
    ),
    read="{name} = sympy.Symbol({column})",
    convert="{0} = sympy.S({0})",
    helpers=_SYMPY_HELPERS,
)
_SYMPY_CLASSES = """\
highest = sympy.Max(*scores, evaluate=False)  # the score of the predicted class
weights = [sympy.exp(sympy.UnevaluatedExpr(score - highest)) for score in scores]
probabilities = [weight/sum(weights) for weight in weights]
"""


def _sympy_values(model: ExportedModel, program: Program) -> list[str]:
    """A function that gives each symbol's value, unless the symbols are just the columns."""
    if all(source.kind == "plain" for source in model.sources.values()):
        return []
    lines, definitions = [_ONE_ROW, *_row_by_name(model), "return {"], dict[str, None]()
    for name, identifier in program.variables.items():
        value, *needed = encode_cell(model.sources[name], identifier)
        lines.append(f"    {identifier}: {value},")
        definitions |= dict.fromkeys(needed)
    return [*definitions, f"def values(row):\n{block([*lines, '}'])}"]


def write_sympy(model: ExportedModel) -> str:
    program = Program(model, _SYMPY)
    results = [f"sympy.S({result})" for result in program.results]
    if model.several:
        name, rest = ("scores", _SYMPY_CLASSES) if model.classes else ("features", "")
        lines = [f"{name} = [", *(f"    {result}," for result in results), "]", rest]
    else:
        lines = [f"formula = {results[0]}\n"]
    parts = [*program.definitions, "\n".join(program.lines + lines), *_sympy_values(model, program)]
    return _module(model, "import sympy", parts)
