import numpy as np
import pytest
from bs4 import BeautifulSoup

from sapwood import Formula
from sapwood.operators import OPERATORS
from sapwood.report.mathml import LINES, to_mathml

SHAPES = {"mfrac": "{{{}}}/{{{}}}", "msup": "{}^{{{}}}", "msqrt": "√{{{}}}", "msub": "{}_{}"}
SOURCE = {"mfrac": "(({})/({}))", "msup": "(({})**({}))", "msqrt": "sqrt({})", "msub": "{}_{}"}


def flat(element, shapes=SHAPES):
    parts = [flat(child, shapes) for child in element.find_all(recursive=False)]
    if element.name == "msqrt":
        parts = ["".join(parts)]
    shape = shapes.get(element.name)
    return shape.format(*parts) if shape else "".join(parts) or element.text


def typeset(formula, constants=(), layout="narrow"):
    soup = BeautifulSoup(to_mathml([("y", formula)], constants), "html.parser")
    return soup.select(f".{layout} .equation")


def terms(text, constants=()):
    (equation,) = typeset(Formula.parse(text), constants)
    return [flat(piece) for piece in equation.select("math")][1:]


def random_tree(rng, depth, names):
    if depth == 0 or rng.random() < 0.1:
        return [str(rng.choice(names)) if rng.random() < 0.7 else round(rng.normal(), 3)]
    operator = OPERATORS[
        rng.choice(["add", "sub", "mul", "div", "div", "neg", "sin", "max", "square"])
    ]
    return [n for _ in range(operator.arity) for n in random_tree(rng, depth - 1, names)] + [
        operator
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a - (b + c) + 2*d", ["a", "−(b+c)", "+2·d"]),
        ("(a + b)*(-2*c)", ["(a+b)·(−2·c)"]),
        ("(a - b)/(c*d)", ["{a−b}/{c·d}"]),
        ("(a/b)**(c + 1)", ["({a}/{b})^{c+1}"]),
        ("(-2)**a - -b", ["(−2)^{a}", "−(−b)"]),
        ("square(1.5e-07)*sqrt(pi)", ["(1.5×10^{−7})^{2}·√{π}"]),
        ("max(abs(a), log(b))", ["max(|a|,ln(b))"]),
        (
            "sin(temperature + pressure/2 - humidity)",
            ["sin(temperature", "+{pressure}/{2}", "−humidity)"],
        ),
        ("2*effect[<b> of c]", ["2·effect[<b> of c]"]),
        ("`<b>&`*2", ["<b>&·2"]),
    ],
)
def test_it_reads_as_the_same_tree_and_breaks_between_terms(text, expected):
    assert terms(text) == expected


def test_constants_can_go_by_name():
    assert terms("2*a**3 + 4", [{0: "c1", 5: "Km"}]) == ["c_1·a^{3}", "+Km"]


def test_a_long_part_gets_a_letter_that_is_no_columns_name():
    formula = Formula.parse("u/(temperature + pressure + humidity + altitude)")
    assert list(map(flat, typeset(formula))) == [
        "y={u}/{v}",
        "v=temperature+pressure+humidity+altitude",
    ]
    assert len(typeset(formula, layout="wide")) == 1


@pytest.mark.parametrize("layout", LINES)
@pytest.mark.parametrize("seed", range(12))
def test_the_named_parts_add_up_to_the_formula(layout, seed):
    rng, names = np.random.default_rng(seed), ["a", "superplasticizer", "long_name_" * 8]
    formula = Formula(tuple(random_tree(rng, 8, names)), names)
    X = rng.uniform(1, 2, (5, 3))
    signs = str.maketrans("−·", "-*")
    lines = dict(flat(e, SOURCE).translate(signs).split("=") for e in typeset(formula, (), layout))

    def value(name):
        if name in names:
            return X[:, names.index(name)]
        variables = Formula.parse(lines[name]).variables
        table = np.transpose([*map(value, variables), np.zeros(5)])
        return Formula.parse(lines[name], [*variables, "unused"])(table)

    assert value("y") == pytest.approx(formula(X), rel=1e-6, nan_ok=True)
