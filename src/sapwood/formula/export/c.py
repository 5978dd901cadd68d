"""C99 source, which needs only math.h."""

from sapwood.formula.export.program import Dialect, ExportedModel, Program, block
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
void predict_proba(const double row[], double out[N_CLASSES]) {
    scores(row, out);
    double highest = out[best(out)], total = 0;
    for (int k = 0; k < N_CLASSES; k++) total += out[k] = exp(out[k] - highest);
    for (int k = 0; k < N_CLASSES; k++) out[k] /= total;
}

// The label, in UTF-8.
const char *predict(const double row[]) {
    double found[N_CLASSES];
    scores(row, found);
    return CLASSES[best(found)];
}
"""


def _string(label: object) -> str:
    characters = (
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\?' else f"\\{byte:03o}"
        for byte in str(label).encode()
    )
    return f'"{"".join(characters)}"'


def write(model: ExportedModel) -> str:
    program = Program(model, _C)
    parts = [f"// {model.title}\n{_HEAD}", *program.definitions]
    lines = program.lines if model.positions else ["(void)row;", *program.lines]
    if not model.several:
        body = block([*lines, f"return {program.results[0]};"])
        return "\n".join([*parts, f"double predict(const double row[]) {{\n{body}}}\n"])
    body = block(lines + [f"out[{k}] = {result};" for k, result in enumerate(program.results)])
    count = "N_FEATURES" if model.has_features else "N_CLASSES"
    head = f"enum {{ {count} = {len(model.scores)} }};\n"
    if labels := ", ".join(map(_string, model.classes)):
        head += f"const char *const CLASSES[N_CLASSES] = {{{labels}}};\n"
    function = f"void {model.several}(const double row[], double out[{count}]) {{\n{body}}}\n"
    return "\n".join([*parts, head, function, *[_CLASSES] * bool(model.classes)])
