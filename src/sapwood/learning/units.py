"""Physical units: what they allow a formula to be."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from typing import Any

import numpy as np

from sapwood.formula import Formula, Node
from sapwood.formula.numbers import as_exact
from sapwood.formula.ones import unweighted_terms, with_ones
from sapwood.formula.postfix import fold
from sapwood.operators import Operator

_BASE_UNITS = {
    "[length]": "m",
    "[mass]": "kg",
    "[time]": "s",
    "[current]": "A",
    "[temperature]": "K",
    "[substance]": "mol",
    "[luminosity]": "cd",
}
_LONGEST_SPELLING = 100
_TOWER = re.compile(r"(\*\*|\^)[\s()+\-\d.]*(\*\*|\^|[⁰¹²³⁴-⁹])|\d[\s)]*(\*\*|\^)[\s(]*\d{3}")


@dataclass(frozen=True)
class Units:
    """The units of the columns and the target, in Pint's spellings, such as "kg*m/s**2".

    Parameters
    ----------
    columns : mapping or sequence of str
        By name, or one for each column in order. "" is dimensionless.
    target : str
    constants_carry_units : bool
        By default constants are pure numbers, which leaves far fewer formulas to search. Set this
        where a constant of nature or of the material is not among the columns.
    """

    columns: Mapping[str, str] | Sequence[str]
    target: str
    constants_carry_units: bool = False


@cache
def _registry() -> Any:
    import pint  # slow to import, and few fits need it

    return pint.UnitRegistry()


def _dimensions(spelling: Any, owner: str) -> dict[str, float]:
    if (
        isinstance(spelling, str)
        and len(spelling) <= _LONGEST_SPELLING
        and not _TOWER.search(spelling)
    ):
        registry = _registry()
        try:
            return dict(registry.parse_units(spelling).dimensionality)
        except Exception:  # Pint's parser lets errors of many kinds through
            pass
    raise ValueError(f"units: cannot read {spelling!r}, given for {owner}, as a unit.")


@dataclass(frozen=True)
class Dimensions:
    """Each column's and the target's exponents of the base dimensions."""

    columns: Mapping[str, np.ndarray]
    target: np.ndarray
    bases: tuple[str, ...]

    @classmethod
    def of(cls, units: Units, names: Sequence[str], excluded: Sequence[str] = ()) -> "Dimensions":
        given = units.columns
        if not isinstance(given, Mapping):
            if isinstance(given, str) or len(given) != len(names):
                raise ValueError(f"units: give one for each of the {len(names)} columns.")
            given = dict(zip(names, given, strict=True))
        if unknown := [name for name in given if name not in names]:
            raise ValueError(f"units: {unknown} are not columns.")
        if missing := [name for name in names if name not in given and name not in excluded]:
            raise ValueError(f'units: none is given for {missing}. Use "" for a pure number.')
        found = {
            name: _dimensions(given[name], repr(name)) for name in names if name not in excluded
        }
        target = _dimensions(units.target, "the target")
        bases = tuple(sorted(set(target).union(*found.values())))

        def vector(exponents: dict[str, float]) -> np.ndarray:
            return np.array([exponents.get(base, 0) for base in bases], dtype=float)

        return cls({name: vector(found[name]) for name in found}, vector(target), bases)

    def _conditions(self, nodes: Sequence[Node], unknown: Sequence[int]) -> np.ndarray:
        """Rows that must be zero: exponents, then multiples of each unknown's dimensions."""
        n_bases, conditions = len(self.bases), []
        identity = np.eye(n_bases + len(unknown))
        pure, own = np.zeros(len(identity)), dict(zip(unknown, identity[n_bases:], strict=True))
        # A leaf is its dimensions and, if it is a number, its value.
        leaves: list[Any] = [
            (np.append(self.columns[node], pure[n_bases:]), None)
            if isinstance(node, str)
            else (own.get(position, pure), node)
            if isinstance(node, float)
            else node
            for position, node in enumerate(nodes)
        ]

        def branch(operator: Operator, arguments: list[Any]) -> tuple[np.ndarray, float | None]:
            (a, _), (b, exponent) = arguments[0], arguments[-1]
            values = [value for _, value in arguments]
            with np.errstate(all="ignore"):
                value = None if None in values else operator.function(*np.array(values))
            powers = {"square": 2, "sqrt": 0.5, "abs": 1, "neg": 1, "pow": exponent}
            if operator.name in ("mul", "div"):
                return (a + b if operator.name == "mul" else a - b), value
            if operator.name in ("add", "sub", "min", "max"):
                conditions.append(a - b)
                return a, value
            if (power := powers.get(operator.name)) is not None:
                conditions.extend([b] * (operator.arity - 1))
                return a * power, value
            # Constants with units can always be read as holding a logarithm's reference value.
            conditions.extend([] if unknown and operator.name == "log" else [a, b])
            return pure, value

        whole, _ = fold(leaves, lambda leaf: leaf, branch)
        return np.array([*conditions, whole - np.append(self.target, pure[n_bases:])])

    def is_consistent(self, nodes: Sequence[Node]) -> bool:
        """With every constant a pure number."""
        is_zero = list(nodes) == [0.0]
        return is_zero or bool(np.all(np.abs(self._conditions(nodes, ())) < 1e-9))

    def of_constants(self, formula: Formula) -> list[tuple[float, str]]:
        """Each constant that needs dimensions, in the order printed, with those in SI base units.

        Unwritten weights of 1 count too.
        """
        nodes, ones = with_ones(formula.nodes, unweighted_terms(formula.nodes))
        numbers = {position: node for position, node in enumerate(nodes) if isinstance(node, float)}

        def solve(positions: list[int]) -> np.ndarray | None:
            known, multiples = np.hsplit(self._conditions(nodes, positions), [len(self.bases)])
            solution = np.linalg.lstsq(multiples, -known)[0]
            return solution if np.allclose(multiples @ solution, -known, atol=1e-6) else None

        # A measured constant is likelier to have units than an unwritten 1, or the 2 of 2*pi.
        needed = list(numbers)
        for position in [*ones, *(p for p in numbers if as_exact(numbers[p]) and p not in ones)]:
            fewer = [other for other in needed if other != position]
            needed = needed if solve(fewer) is None else fewer
        if (solution := solve(needed)) is None:
            raise ValueError("No units for its constants make this formula consistent.")
        spelled = zip(needed, map(self._spelled, solution), strict=True)
        return [(numbers[position], units) for position, units in spelled if units]

    def _spelled(self, exponents: np.ndarray) -> str:
        parts = (
            _BASE_UNITS.get(base, base) + (f"**{exponent:g}" if exponent != 1 else "")
            for base, exponent in zip(self.bases, exponents.round(6), strict=True)
            if exponent
        )
        return "*".join(parts)


def as_fractions(values: np.ndarray) -> list[Fraction]:
    return [Fraction(value).limit_denominator(24) for value in values.tolist()]
