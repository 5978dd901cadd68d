from xml.etree import ElementTree

import pytest

from sapwood import Formula
from sapwood.report.mathml import to_mathml

SHAPES = {"mfrac": "{{{}}}/{{{}}}", "msup": "{}^{{{}}}", "msqrt": "√{{{}}}", "msub": "{}_{}"}


def flat(element):
    parts = [flat(child) for child in element]
    shape = SHAPES.get(element.tag)
    return shape.format(*parts) if shape else (element.text or "") + "".join(parts)


def terms(text, lettered=()):
    markup = to_mathml("y", Formula.parse(text), lettered)
    return [flat(term) for term in ElementTree.fromstring(f"<p>{markup}</p>")][1:]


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
        ("`<b>&`*2", ["<b>&·2"]),
    ],
)
def test_it_reads_as_the_same_tree_and_breaks_between_terms(text, expected):
    assert terms(text) == expected


def test_constants_can_be_lettered():
    assert terms("2*a**3 + 4", lettered=[0, 5]) == ["c_1·a^{3}", "+c_2"]
