"""What a user knows about the formula's shape."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

from sapwood.data import Schema
from sapwood.formula import Formula, Node
from sapwood.formula.postfix import fold
from sapwood.operators import Operator, find_operators
from sapwood.priors.conditions import Conditions, Shape

Columns = Sequence[str | int] | str | int
MOST_REQUIRED = 32


@dataclass(frozen=True)
class Constraints:
    """Conditions that every member of the front meets. Columns go by name, or position from 0.

    Parameters
    ----------
    required, excluded : columns
        Columns that the formula must use, and must not.
    rising, falling : columns
        The formula never falls, or never rises, as the column grows within the data's box.
    forbidden_nestings : mapping
        For a function, the functions that may not be anywhere inside it: `{"exp": ["exp"]}`.
    bounds : pair of float or None
        The least and the most that the formula may give, in the box and as far again around it.
    convex, concave : columns
        The formula's slope in the column never falls, or never rises, within the box.
    through : sequence of (dict, float)
        Values that the formula must have, whatever the other columns: `[({"dose": 0}, 0)]`.
    levels_off : columns
        The formula tends to a limit as the column grows without end.
    """

    required: Columns = ()
    excluded: Columns = ()
    rising: Columns = ()
    falling: Columns = ()
    forbidden_nestings: Mapping[str, Sequence[str] | str] = field(default_factory=dict)
    bounds: tuple[float | None, float | None] = (None, None)
    convex: Columns = ()
    concave: Columns = ()
    through: Sequence[tuple[Mapping[Any, float], float]] = ()
    levels_off: Columns = ()

    def names(self) -> set[str]:
        """Give the names that a fit must have as variables, whatever they look like.

        Returns
        -------
        set of str
        """
        wanted = [
            *map(
                _listed,
                (
                    self.required,
                    self.rising,
                    self.falling,
                    self.convex,
                    self.concave,
                    self.levels_off,
                ),
            )
        ]
        indicators = (name for name in _listed(self.excluded) if "=" in str(name))
        return {name for part in [*wanted, indicators] for name in part if isinstance(name, str)}


@dataclass(frozen=True)
class ResolvedConstraints:
    """`Constraints`, on a table's variables."""

    names: tuple[str, ...]
    required: tuple[str, ...]
    excluded: tuple[str, ...]
    shape: Shape
    forbidden: frozenset[tuple[str, str]]  # (outer, inner)
    lookups: frozenset[str] = frozenset()

    @classmethod
    def of(
        cls, constraints: Constraints | None, schema: Schema, operators: Sequence[Operator] = ()
    ) -> ResolvedConstraints:
        constraints = constraints or Constraints()
        required = _variables("required", constraints.required, schema)
        excluded = _variables("excluded", constraints.excluded, schema)
        if both := set(required) & set(excluded):
            raise ValueError(f"constraints: {sorted(both)} cannot be required and excluded.")
        if len(required) > MOST_REQUIRED:
            raise ValueError(f"constraints: at most {MOST_REQUIRED} columns can be required.")
        own = {operator.name: operator for operator in operators}
        forbidden = frozenset(
            (_function(own.get(outer, outer)), _function(own.get(inner, inner)))
            for outer, inners in constraints.forbidden_nestings.items()
            for inner in (inners.replace(",", " ").split() if isinstance(inners, str) else inners)
        )
        shape, lookups = _shape(constraints, schema), {*schema.lookups, *schema.missing_marks}
        return cls(schema.variables, required, excluded, shape, forbidden, frozenset(lookups))

    def allows(self, nodes: Sequence[Node], conditions: Conditions | None) -> bool:
        formula = Formula(tuple(nodes), self.names)
        used = set(formula.variables)
        if not used >= set(self.required) or used & set(self.excluded):
            return False
        if self.lookups and not _are_terms_or_factors(nodes, self.lookups):
            return False
        if self.forbidden and self.forbidden & _nestings(nodes):
            return False
        return conditions is None or bool((conditions.slack(formula) >= 0).all())


def _shape(given: Constraints, schema: Schema) -> Shape:
    signs = []
    for up, down in (("rising", "falling"), ("convex", "concave")):
        ups, downs = (_variables(part, getattr(given, part), schema) for part in (up, down))
        if both := set(ups) & set(downs):
            raise ValueError(f"constraints: {sorted(both)} cannot be {up} and {down}.")
        signs.append(dict.fromkeys(ups, 1) | dict.fromkeys(downs, -1))
    try:
        low, high = (
            float(limit if end is None else end)
            for end, limit in zip(given.bounds, (-math.inf, math.inf), strict=True)
        )
    except TypeError, ValueError:
        low = high = math.nan
    if not low < high:
        raise ValueError(
            f"constraints: bounds must be (low, high) with low below high, and None for no bound, "
            f"not {given.bounds!r}."
        )
    through = [_point(one, schema) for one in given.through]
    if outside := [value for _, value in through if not low <= value <= high]:
        raise ValueError(f"constraints: through has the value {outside[0]}, which breaks bounds.")
    levels_off = _variables("levels_off", given.levels_off, schema)
    return Shape(signs[0], signs[1], levels_off, (low, high), through)


def _point(given: Any, schema: Schema) -> tuple[dict[str, float], float]:
    match given:
        case [Mapping() as cells, Real() as value] if cells and all(
            isinstance(number, Real) and math.isfinite(number)
            for number in (value, *cells.values())
        ):
            names = (_variables("through", column, schema)[0] for column in cells)
            return dict(zip(names, map(float, cells.values()), strict=True)), float(value)
    raise ValueError(f"constraints: through takes pairs such as ({{'x': 0}}, 0), not {given!r}.")


def _function(name: str | Operator) -> str:
    (operator,) = find_operators([name])
    if operator.name in ("add", "sub", "mul", "neg", "div"):
        raise ValueError(f"constraints: nestings are between functions, and {name!r} is none.")
    return operator.name


def _listed(given: Columns) -> Iterable[str | int]:
    return given if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _variables(part: str, given: Columns, schema: Schema) -> tuple[str, ...]:
    found: list[str] = []
    for column in _listed(given):
        names = schema.variables_of(column, f"constraints: {part}")
        if part != "excluded" and not names:
            raise ValueError(f"constraints: {column!r} cannot be used in a formula.")
        ordered = (one.variables[0] for one in schema.inputs if one.is_ordered)
        if part in ("rising", "falling") and names[0] in {*schema.lookups} - {*ordered}:
            raise ValueError(
                f"constraints: the labels of {column!r} have no order, which {part} needs. "
                "Make it an ordered Categorical."
            )
        if part in ("convex", "concave", "levels_off") and names[0] in schema.factors:
            raise ValueError(f"constraints: {part} needs a quantity, but {column!r} holds labels.")
        found += names if part == "excluded" else names[:1]
    return tuple(dict.fromkeys(found))


def _are_terms_or_factors(nodes: Sequence[Node], names: Collection[str]) -> bool:
    """A term of an exponential is a factor."""

    def branch(operator: Operator, parts: list[tuple[bool, bool]]) -> tuple[bool, bool]:
        n_linear = {"add": 2, "sub": 2, "mul": 2, "neg": 1, "div": 1, "exp": 1}.get(
            operator.name, 0
        )
        holds = [has for has, _ in parts]
        return any(holds), all(is_sound for _, is_sound in parts) and not any(holds[n_linear:])

    return fold(nodes, lambda leaf: (leaf in names, True), branch)[1]


def _nestings(nodes: Sequence[Node]) -> set[tuple[str, str]]:
    found: set[tuple[str, str]] = set()

    def branch(operator: Operator, arguments: list) -> tuple[set[str], float | None]:
        inside = set().union(*(functions for functions, _ in arguments))
        name = "square" if operator.name == "pow" and arguments[1][1] == 2 else operator.name
        found.update((name, inner) for inner in inside)
        return inside | {name}, None

    fold(nodes, lambda leaf: (set(), leaf if isinstance(leaf, float) else None), branch)
    return found
