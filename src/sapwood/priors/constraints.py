"""What a user knows about the formula's shape."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from sapwood.data import Schema
from sapwood.formula import Formula, Node
from sapwood.formula.domain import Box
from sapwood.formula.postfix import fold
from sapwood.operators import Operator, find_operators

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
    """

    required: Columns = ()
    excluded: Columns = ()
    rising: Columns = ()
    falling: Columns = ()
    forbidden_nestings: Mapping[str, Sequence[str] | str] = field(default_factory=dict)

    def names(self) -> set[str]:
        """Give the names that a fit must have as variables, whatever they look like.

        Returns
        -------
        set of str
        """
        wanted = [*map(_listed, (self.required, self.rising, self.falling))]
        indicators = (name for name in _listed(self.excluded) if "=" in str(name))
        return {name for part in [*wanted, indicators] for name in part if isinstance(name, str)}


@dataclass(frozen=True)
class ResolvedConstraints:
    """`Constraints`, on a table's variables."""

    names: tuple[str, ...]
    required: tuple[str, ...]
    excluded: tuple[str, ...]
    monotonic: Mapping[str, int]  # 1 for rising, -1 for falling
    forbidden: frozenset[tuple[str, str]]  # (outer, inner)
    lookups: frozenset[str] = frozenset()

    @classmethod
    def of(
        cls, constraints: Constraints | None, schema: Schema, operators: Sequence[Operator] = ()
    ) -> "ResolvedConstraints":
        constraints = constraints or Constraints()
        required, excluded, rising, falling = (
            _variables(part, getattr(constraints, part), schema)
            for part in ("required", "excluded", "rising", "falling")
        )
        if both := set(required) & set(excluded):
            raise ValueError(f"constraints: {sorted(both)} cannot be required and excluded.")
        if both := set(rising) & set(falling):
            raise ValueError(f"constraints: {sorted(both)} cannot be rising and falling.")
        if len(required) > MOST_REQUIRED:
            raise ValueError(f"constraints: at most {MOST_REQUIRED} columns can be required.")
        own = {operator.name: operator for operator in operators}
        forbidden = frozenset(
            (_function(own.get(outer, outer)), _function(own.get(inner, inner)))
            for outer, inners in constraints.forbidden_nestings.items()
            for inner in (inners.replace(",", " ").split() if isinstance(inners, str) else inners)
        )
        monotonic = dict.fromkeys(rising, 1) | dict.fromkeys(falling, -1)
        return cls(
            schema.variables, required, excluded, monotonic, forbidden, frozenset(schema.lookups)
        )

    def rising_pairs(self, box: Box, rows: np.ndarray) -> np.ndarray | None:
        """Pairs of points in the box, a step apart in a direction in which the formula rises."""
        if not self.monotonic:
            return None
        rng, n_pairs = np.random.default_rng(0), min(30_000, 3_000_000 // len(self.names) + 1000)
        low, high = np.array([box[name] for name in self.names]).T
        # Monotonicity fails first at faces and corners, and matters most near the data.
        before = np.clip(rng.uniform(-0.2, 1.2, (n_pairs, len(low))), 0, 1) * (high - low) + low
        before[::3] = rows[rng.integers(len(rows), size=len(before[::3]))]
        pairs = np.array([before, before])
        for turn, (name, sign) in enumerate(self.monotonic.items()):
            column = self.names.index(name)
            mine = np.flatnonzero(np.arange(n_pairs) // 3 % len(self.monotonic) == turn)
            step = (high - low)[column] * 10 ** rng.uniform(-2.5, -1, len(mine))
            start = np.minimum(before[mine, column], high[column] - step)
            pairs[:, mine, column] = np.array([start, start + step])[::sign]
        return pairs

    def allows(self, nodes: Sequence[Node], pairs: np.ndarray | None) -> bool:
        formula = Formula(tuple(nodes), self.names)
        used = set(formula.variables)
        if not used >= set(self.required) or used & set(self.excluded):
            return False
        if self.lookups and not _are_terms_or_factors(nodes, self.lookups):
            return False
        if self.forbidden and self.forbidden & _nestings(nodes):
            return False
        if pairs is None:
            return True
        before, after = formula(pairs[0]), formula(pairs[1])
        return bool((after >= before - 1e-12 * np.abs(before)).all())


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
