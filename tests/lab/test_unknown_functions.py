"""Templates with unknown functions."""

import pytest

from sapwood.fitting.structure import read_structure


def test_a_template_without_unknown_functions_has_no_structure():
    assert read_structure("a*exp(-b*x) + `f(x)`") is None


@pytest.mark.parametrize("name", ["expp", "Sin", "ln", "sigmoid", "arctan", "log2"])
def test_a_misspelt_function_is_no_unknown_one(name):
    with pytest.raises(ValueError, match=f"unknown function '{name}'"):
        read_structure(f"f(x) + {name}(z)")
