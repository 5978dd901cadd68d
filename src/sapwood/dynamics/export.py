"""A system as source text: a function `rates(t, y)` that SciPy's `solve_ivp` takes."""

from sapwood.dynamics.system import Dynamics
from sapwood.formula.export import LANGUAGES, export
from sapwood.formula.printing import latex_definition, to_define, to_latex
from sapwood.model import Result

_PYTHON = '''

STATES = {states!a}
INPUTS = {inputs!a}


def rates(t, y, *inputs):
    """For solve_ivp. `y` holds the STATES. Each of the INPUTS is a number or a function of t."""
    if len(inputs) != len(INPUTS):
        raise ValueError(f"Expected the inputs {{INPUTS}}: give them to solve_ivp as args.")
    values = [one(t) if callable(one) else one for one in inputs]
{time}    return {result}
'''
_RESULTS = {
    "python": "transform([*y, *values])",
    "numpy": "transform(np.column_stack(np.broadcast_arrays(*y, *values))).T.reshape(np.shape(y))",
}
_SYMPY = """
states = [sympy.Symbol(name) for name in {states!a}]
rates = features  # the rate of each of the states
"""
_C = """
// `y` holds the states {states!a}, and `inputs` holds {inputs!a}.
void rates(double t, const double y[], const double inputs[], double dydt[]) {{
    (void)t, (void)inputs;
    const double row[] = {{{row}}};
    transform(row, dydt);
}}
"""


def export_system(result: Result, to: str, table: str = "data") -> str:
    """Write a system of differential equations as source text that needs no Sapwood.

    Parameters
    ----------
    result : Result
        That of a `SymbolicODE`. Its choice is written.
    to : {"python", "numpy", "sympy", "latex", "c", "excel", "sql"}
        The language. In the first two, `rates` can be given to `scipy.integrate.solve_ivp`.
    table : str, default="data"
        For "sql", the table of states and inputs.

    Returns
    -------
    str
        The source, or for "excel" each rate's formula and the cell to paste it into. SQL gives
        the columns `rate_0`, `rate_1`, ...
    """
    if to not in LANGUAGES:
        raise ValueError(f"Cannot export to {to!r}. Choose from: {', '.join(LANGUAGES)}.")
    system = Dynamics.of(result)
    if to == "latex":
        return _latex(system)
    text = export(
        system.model.formulas, to, columns=system.model.schema.variables, features=True, table=table
    )
    text = text.replace("Features, exported", "Differential equations, exported", 1)
    states, inputs = list(system.states), [n for n in system.inputs if n != system.time]
    if to == "excel":
        for at, name in enumerate(states):
            text = text.replace(f"for feature_{at}:\n", f"for the rate of {name!r}:\n")
        return text
    if to == "sql":
        return text.replace(" AS feature_", " AS rate_", len(states))
    if to == "sympy":
        return text + _SYMPY.format(states=states)
    if to == "c":
        row = [f"y[{at}]" for at in range(len(states))]
        row += [f"inputs[{inputs.index(n)}]" if n in inputs else "t" for n in system.inputs]
        return text + _C.format(states=states, inputs=inputs, row=", ".join(row))
    time = ""
    if system.time in system.inputs:
        time = f"    values.insert({system.inputs.index(system.time)}, t)\n"
    return text + _PYTHON.format(states=states, inputs=inputs, time=time, result=_RESULTS[to])


def _latex(system: Dynamics) -> str:
    formulas = system.model.formulas
    lines = [
        rf"\frac{{d {to_latex([name])}}}{{dt}} &= {to_latex(formula.nodes)}"
        for name, formula in zip(system.states, formulas, strict=True)
    ]
    own = to_define([node for formula in formulas for node in formula.nodes])
    lines += [f"&{latex_definition(operator)}" for operator in own]
    return "\\begin{aligned}\n" + " \\\\\n".join(lines) + "\n\\end{aligned}"
