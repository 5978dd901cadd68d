"""C99 source, which needs only the standard library."""

from string import Template

from sapwood.formula.export import c_cells
from sapwood.formula.export.program import Dialect, ExportedModel, Program, block, identifiers
from sapwood.formula.export.sources import Source
from sapwood.operators import codegen
from sapwood.operators.codegen import COMPARISON, LOOSEST, SUM, Language, Rule

# fmin and fmax would hide a NaN.
_HELPERS = {
    "square": "static double square(double a) { return a*a; }\n",
    "minimum": "static double minimum(double a, double b) { return a < b || isnan(a) ? a : b; }\n",
    "maximum": "static double maximum(double a, double b) { return a > b || isnan(a) ? a : b; }\n",
}
_C = Dialect(
    Language(
        codegen.ARITHMETIC
        | codegen.logic("&&", "||", "!")
        | codegen.calls(_HELPERS)
        | {
            "absolute": Rule("fabs({0})"),
            "gamma": Rule("tgamma({0})"),
            "where": Rule("{0} ? {1} : {2}", LOOSEST, (COMPARISON, SUM, SUM)),
        },
        special_numbers={"inf": "HUGE_VAL", "nan": "NAN"},
    ),
    # A quoted name ends in a quote, so no backslash or trigraph in it can join the next line.
    read="const double {name} = row[{position}];  // {column}",
    assign="const double {name} = {value};",
    function="static double {name}({parameters}) {{\n{body}    return {result};\n}}\n",
    parameter="double {}",
    helpers=_HELPERS,
)
_HEAD = """\
#include <math.h>

// Fused multiply-adds round differently, and can make a*a - a*a negative.
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("fp-contract=off")
#elif defined(_MSC_VER) && !defined(__clang__)
#pragma fp_contract(off)
#else
#pragma STDC FP_CONTRACT OFF
#endif
"""
_CLASSES = """\
static int best(const double found[N_CLASSES]) {
    int leader = 0;
    for (int k = 1; k < N_CLASSES; k++)
        if (found[k] > found[leader]) leader = k;
    return leader;
}

// The probability of each of CLASSES.
void predict_proba(${parameters}double out[N_CLASSES]) {
    scores(${arguments}out);
    double highest = out[best(out)], total = 0;
    for (int k = 0; k < N_CLASSES; k++) total += out[k] = exp(out[k] - highest);
    for (int k = 0; k < N_CLASSES; k++) out[k] /= total;
}

// The label, in UTF-8, or a null pointer if a score is undefined.
const char *predict(${inputs}) {
    double found[N_CLASSES];
    scores(${arguments}found);
    for (int k = 0; k < N_CLASSES; k++)
        if (isnan(found[k])) return 0;
    return CLASSES[best(found)];
}
"""


def _parameters(model: ExportedModel) -> tuple[dict[str, str], dict[str, str]]:
    """The declaration of each parameter, by its name; and what holds each column's cell."""
    if model.is_numeric:
        cells = {column: f"row[{place}]" for column, place in model.places.items()}
        return {"row": "const double row[]"}, cells
    cells = identifiers(model.places, "in_")
    numbers = {source.column for source in model.sources.values() if source.is_number}
    types = {name: "double " if c in numbers else "const char *" for c, name in cells.items()}
    return {name: kind + name for name, kind in types.items()}, cells


def write(model: ExportedModel) -> str:
    parameters, cells = _parameters(model)
    labels = [text for s in model.sources.values() if s.kind == "label" for text in s.spellings()]
    longest = max((len(text.encode()) for text in labels), default=0)

    def encode(source: Source, name: str) -> list[str]:
        if source.kind == "plain" and model.is_numeric:
            return []
        return c_cells.encode(source, name, cells[source.column], _literal, longest)

    program, inputs = Program(model, _C, encode), ", ".join(parameters.values()) or "void"
    parts = [f"// {model.title}\n{_HEAD}", *program.definitions]
    lines = ["(void)row;"] * (model.is_numeric and not cells) + program.lines
    encoded = {source.column for source in model.sources.values() if source.kind != "plain"}
    legend = "".join(
        f"// {cell} is {column!a}\n" for column, cell in cells.items() if column in encoded
    )
    if not model.several:
        body = block([*lines, f"return {program.results[0]};"])
        return "\n".join([*parts, f"{legend}double predict({inputs}) {{\n{body}}}\n"])
    body = block(lines + [f"out[{k}] = {result};" for k, result in enumerate(program.results)])
    count = "N_FEATURES" if model.has_features else "N_CLASSES"
    head = f"enum {{ {count} = {len(model.scores)} }};\n"
    if classes := ", ".join(map(c_cells.string, model.classes)):
        head += f"const char *const CLASSES[N_CLASSES] = {{{classes}}};\n"
    places = {
        "inputs": inputs,
        "parameters": "".join(f"{declaration}, " for declaration in parameters.values()),
        "arguments": "".join(f"{name}, " for name in parameters),
    }
    function = f"void {model.several}({places['parameters']}double out[{count}]) {{\n{body}}}\n"
    rest = [Template(_CLASSES).substitute(places)] * bool(model.classes)
    return "\n".join([*parts, head, legend + function, *rest])


def _literal(value: float) -> str:
    return _C.language.literal(value).text
