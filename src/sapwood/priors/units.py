"""Physical units: what they allow a formula to be."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.linalg import matrix_rank

from sapwood.data import Schema
from sapwood.formula import Formula, Node
from sapwood.formula.algebra import Simplifier
from sapwood.formula.numbers import as_exact
from sapwood.formula.ones import unweighted_terms, with_ones
from sapwood.formula.postfix import fold, substitute
from sapwood.formula.writing import Writer
from sapwood.operators import OPERATORS, Operator

_ADD, _SUB = OPERATORS["add"], OPERATORS["sub"]
# Pint would read these as a count of yarn, pascals, degree-coulombs and picohenries.
_EVERYDAY_SPELLINGS = {
    r"\b([Mkcmµu]?N)([cm]?m)((?:\^|\*\*)\d|²)?(?!\w)": r"(\1*\2\3)",
    r"\b(m?Pa)s\b": r"(\1*s)",
    r"(?:\bdeg(?:rees?)?|°)[ _]?([CF])(?:elsius|ahrenheit)?\b": r"deg\1",
    r"^pH$": "",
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

    def readings(self) -> list[str]:
        """Say how each unit is understood.

        Returns
        -------
        list of str
            A sentence for each spelling, other than "".

        Examples
        --------
        >>> Units({"force": "N", "arm": "m"}, target="Nm").readings()[-1]
        'Nm is read as meter * newton.'
        """
        given = self.columns.values() if isinstance(self.columns, Mapping) else self.columns
        sentences = []
        for spelling in dict.fromkeys(filter(None, [*given, self.target])):
            unit = _read(spelling)
            sentence = f"{spelling} is read as {unit.name}."
            if unit.offset:
                sentence += (
                    f" Adding {unit.offset:g} makes it an absolute temperature."
                    f" For a difference, write delta_{unit.name}."
                )
            sentences.append(sentence)
        return sentences


class _Unit(NamedTuple):
    name: str
    dimensions: dict[str, float]
    factors: dict[str, float]  # km/h is {"kilometer": 1, "hour": -1}
    offset: float  # what is added to a value, so that it counts from absolute zero


@cache
def _registry() -> Any:
    import pint  # slow to import, and few fits need it

    return pint.UnitRegistry()


def _read(spelling: Any, owner: str = "") -> _Unit:
    if (
        isinstance(spelling, str)
        and len(spelling) <= _LONGEST_SPELLING
        and not _TOWER.search(spelling)
    ):
        text, quantity = spelling.strip(), _registry().Quantity
        for everyday, meant in _EVERYDAY_SPELLINGS.items():
            text = re.sub(everyday, meant, text)
        try:
            unit = _registry().parse_units(text)
            zero, one, two = (quantity(x, unit).to_root_units().magnitude for x in (0.0, 1.0, 2.0))
        except Exception:  # Pint's parser lets errors of many kinds through
            pass
        else:
            if not np.isclose(two - one, one - zero, atol=0):
                return _Unit(f"{unit}, a logarithm and so a pure number", {}, {}, 0.0)
            factors = {n.removeprefix("delta_"): e for n, e in quantity(1, unit).unit_items()}
            offset = round(zero / (one - zero), 6) if zero else 0.0
            return _Unit(str(unit), dict(unit.dimensionality), factors, offset)
    given = f", given for {owner}," if owner else ""
    raise ValueError(f"units: cannot read {spelling!r}{given} as a unit.")


def _matrix(rows: Sequence[Mapping[str, float]]) -> tuple[list[str], np.ndarray]:
    """All the rows' keys, and the rows' values for them."""
    keys = sorted(set().union(*rows))
    values = [[row.get(key, 0) for key in keys] for row in rows]
    return keys, np.array(values, dtype=float).reshape(len(rows), len(keys))


def _meaning(factor: str) -> dict[str, float]:
    """A unit's dimensions and the logarithm of its size. Both add up in a product."""
    registry = _registry()
    size = np.log(abs(registry.get_root_units(factor, check_nonmult=False)[0]))
    return {**registry.get_dimensionality(factor), "size": size}


@dataclass(frozen=True)
class Dimensions:
    """Each column's and the target's exponents of the base dimensions.

    The offsets, such as 273.15 for degrees Celsius, make temperatures absolute. `units` are
    those of the columns and then the target.
    """

    columns: Mapping[str, np.ndarray]
    target: np.ndarray
    offsets: Mapping[str, float]
    target_offset: float
    units: Sequence[_Unit]

    @classmethod
    def of(cls, units: Units, schema: Schema, excluded: Sequence[str] = ()) -> Dimensions:
        spellings, names = units.columns, schema.variables
        if not isinstance(spellings, Mapping):
            if isinstance(spellings, str) or len(spellings) != len(schema.columns):
                raise ValueError(f"units: give one for each of the {len(schema.columns)} columns.")
            spellings = dict(zip(schema.columns, spellings, strict=True))
        given = {v: u for name, u in spellings.items() for v in schema.variables_of(name, "units")}
        given |= dict.fromkeys(schema.factors, "")
        given |= {one.variables[0]: one.elapsed.unit for one in schema.inputs if one.elapsed}
        if missing := [name for name in names if name not in given and name not in excluded]:
            raise ValueError(f'units: none is given for {missing}. Use "" for a pure number.')
        found = {name: _read(given[name], repr(name)) for name in names if name not in excluded}
        every = [*found.values(), _read(units.target, "the target")]
        _, vectors = _matrix([unit.dimensions for unit in every])
        offsets = {name: unit.offset for name, unit in found.items() if unit.offset}
        columns = dict(zip(found, vectors[:-1], strict=True))
        return cls(columns, vectors[-1], offsets, every[-1].offset, every)

    def _conditions(
        self, nodes: Sequence[Node], unknown: Sequence[int], exponents: np.ndarray
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """Rows that must be zero: exponents, then multiples of each unknown's dimensions.

        `exponents` has a row for each column, and then one for the target. The rows of the
        powers' bases come second: they are best zero too, as in `a*(x/b)**1.7`.
        """
        n_bases, conditions, raised = exponents.shape[1], [], []
        columns = dict(zip(self.columns, exponents[:-1], strict=True))
        identity = np.eye(n_bases + len(unknown))
        pure, own = np.zeros(len(identity)), dict(zip(unknown, identity[n_bases:], strict=True))
        # A leaf is its dimensions and, if it is a number, its value.
        leaves: list[Any] = [
            (np.append(columns[node], pure[n_bases:]), None)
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
                raised.append(a)
                return a * power, value
            # Constants with units can always be read as holding a logarithm's reference value.
            conditions.extend([] if unknown and operator.name == "log" else [a, b])
            return pure, value

        whole, _ = fold(leaves, lambda leaf: leaf, branch)
        return np.array([*conditions, whole - np.append(exponents[-1], pure[n_bases:])]), raised

    def is_consistent(self, nodes: Sequence[Node]) -> bool:
        """With every constant a pure number."""
        if list(nodes) == [0.0]:
            return True
        if self.offsets or self.target_offset:  # in absolute temperatures, the offsets must cancel
            absolute = substitute(nodes, {x: [x, by, _SUB] for x, by in self.offsets.items()})
            try:
                nodes = Writer()(Simplifier()([*absolute, self.target_offset, _ADD]))
            except ArithmeticError, ValueError:
                return False
        exponents = np.array([*self.columns.values(), self.target])
        return bool(np.all(np.abs(self._conditions(nodes, (), exponents)[0]) < 1e-9))

    def of_constants(self, formula: Formula) -> list[tuple[float, str]]:
        """Each constant that needs units, in the order printed, with those in the user's own.

        Unwritten weights of 1 count too.
        """
        nodes, ones = with_ones(formula.nodes, unweighted_terms(formula.nodes))
        numbers = {position: node for position, node in enumerate(nodes) if isinstance(node, float)}

        factors, exponents = _matrix([unit.factors for unit in self.units])
        _, meanings = _matrix([_meaning(factor) for factor in factors])

        def solve(positions: list[int]) -> np.ndarray | None:
            required, wanted = self._conditions(nodes, positions, exponents)
            known, multiples = np.hsplit(np.vstack([required, *wanted]), [len(factors)])
            # The other conditions may hold only because N is kg*m/s**2, so they are just checked.
            rows: list[int] = []
            for row in range(len(known) if positions else 0):
                rows += [row] * int(matrix_rank(multiples[[*rows, row]]) > len(rows))
            solution = np.linalg.lstsq(multiples[rows], -known[rows])[0]
            misfit = (multiples @ solution + known)[: len(required)] @ meanings
            return solution if np.allclose(misfit, 0, atol=1e-6) else None

        # A measured constant is likelier to have units than an unwritten 1, or the 2 of 2*pi.
        needed = list(numbers)
        for position in [*ones, *(p for p in numbers if as_exact(numbers[p]) and p not in ones)]:
            fewer = [other for other in needed if other != position]
            needed = needed if solve(fewer) is None else fewer
        if (solution := solve(needed)) is None:
            raise ValueError("No units for its constants make this formula consistent.")
        return [
            (numbers[position], _spelled(dict(zip(factors, row.round(6).tolist(), strict=True))))
            for position, row in zip(needed, solution, strict=True)
            if not np.allclose(row @ meanings, 0, atol=1e-6)
        ]


def _spelled(exponents: Mapping[str, float]) -> str:
    registry = _registry()
    return f"{registry.Unit(registry.UnitsContainer({k: e for k, e in exponents.items() if e})):~C}"


def as_fractions(values: np.ndarray) -> list[Fraction]:
    return [Fraction(value).limit_denominator(24) for value in values.tolist()]
