"""`Prior`: which systems are allowed, and the description length of each."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache

import numpy as np

from sapwood.dynamics.collocation import Rate, System
from sapwood.dynamics.grid import Grid
from sapwood.dynamics.terms import ONE, Term, terms_of
from sapwood.formula import Formula, Node
from sapwood.formula.algebra import Simplifier
from sapwood.formula.domain import singularities
from sapwood.formula.evaluation import apply
from sapwood.formula.writing import Writer
from sapwood.priors.criterion import LAWLIKE, Code, Domain
from sapwood.search.options import Options
from sapwood.search.scaling import probes_of, promised_box

_CHOOSING_A_TERM = 1.0  # from so many that one may fit by chance
_NAMING_A_TERM = 1.0
_GOING_NEGATIVE = 3.0  # a rate that would take an amount below 0
_BEYOND_MASS_ACTION = 1.0  # there are many more such terms, so they fit by chance more often
_MOST_ROWS = 500  # more do not make a term harder to read


class Prior:
    """`options` are those for each state whose rate is to be found. Lengths are in nats."""

    def __init__(self, grid: Grid, options: Mapping[int, Options]) -> None:
        self.options, first = options, next(iter(options.values()))
        self._criterion, self._n_rows = first.criterion, min(grid.n_rows, _MOST_ROWS)
        self.writer = Writer(grid.names, frozenset(one.name for one in first.operators))
        points = np.hstack([grid.smooth, grid.drives])
        ranges = points.min(axis=0), points.max(axis=0)
        self.box = promised_box(grid.names, *ranges)
        repeats = dict.fromkeys(grid.names, 1.0)
        self._domain = Domain(probes_of(grid.names, *ranges), repeats, np.inf)
        self._conditions = {
            state: one.constraints.shape.conditions(
                self.box, points, np.ptp(grid.slopes[:, state]) or 1
            )
            for state, one in options.items()
        }
        self._constant = self._criterion.worth_of_a_constant(LAWLIKE / 4, self._n_rows) ** 2 / 2
        self._emptied = {at: _emptied(grid, at) for at in options if _is_an_amount(grid, at)}
        self._structure = cache(self._length_of_structure)

    def terms(self, rate: Rate) -> dict[Term, float]:
        return terms_of(rate, self.writer)

    def written(self, rate: Sequence[Node]) -> list[Node]:
        return self.writer(Simplifier()(rate))

    def usable(self, state: int, rates: Iterable[Sequence[Node]]) -> list[Term]:
        """The terms of these rates that this state's rate may have."""
        options = self.options[state]
        constraints, dimensions = options.constraints, options.dimensions
        terms = (term for rate in rates for term in self.terms(tuple(rate)))
        return [
            term
            for term in dict.fromkeys(terms)
            if options.can_write(term.nodes)
            and not set(constraints.excluded).intersection(term.nodes)
            and (dimensions is None or dimensions.is_consistent(term.nodes))
        ]

    def allows(self, state: int, rate: Sequence[Node]) -> bool:
        options = self.options[state]
        try:
            rate = Formula(tuple(self.written(rate))).nodes
        except ArithmeticError, ValueError:  # a constant is beyond float64
            return False
        return (
            len(rate) <= options.max_size
            and options.can_write(rate)
            and options.constraints.allows(rate, self._conditions[state])
            and (options.dimensions is None or options.dimensions.is_consistent(rate))
        )

    def allows_all(self, system: System) -> bool:
        return all(self.allows(at, system.rates[at]) for at in self.options)

    def _length_of_structure(self, term: Term) -> float:
        if term == ONE:
            return 0.0
        criterion = self._criterion
        length, obscurity = criterion.of_formula(term.nodes, self._domain)
        code = Code(length, max(obscurity - criterion.of_angles(term.nodes), 0))
        size = len(term.nodes) * self._n_rows / criterion.rows_for_a_node
        has_pole = bool(singularities(term.nodes, self.box))
        length = criterion.total(code, self._n_rows) + size + criterion.pole * has_pole
        length += _BEYOND_MASS_ACTION * (not term.is_monomial)
        return length * (1 + criterion.few_rows / self._n_rows)

    def of_term(self, term: Term, elsewhere: Iterable[Term] = ()) -> float:
        """A term that another rate has too, as a flow from one state to another, is only named."""
        structure = self._structure(term)
        if term in elsewhere:
            structure = min(structure, _NAMING_A_TERM)
        return _CHOOSING_A_TERM + structure + self._constant * (1 + len(term.free))

    def of_system(self, system: System) -> float:
        total, seen = 0.0, list[Term]()
        for terms in (self.terms(system.rates[state]) for state in self.options):
            total += sum(self.of_term(term, seen) for term in terms)
            seen += terms
        with np.errstate(all="ignore"):
            for state, (columns, least) in self._emptied.items():
                total += _GOING_NEGATIVE * bool(np.any(apply(system.rates[state], columns) < least))
        return total

    def form(self, system: System) -> tuple:
        """The same for systems that differ only in their constants."""
        return tuple(frozenset(term.form for term in self.terms(rate)) for rate in system.rates)


def _is_an_amount(grid: Grid, state: int) -> bool:
    """Such as a population or a concentration: it comes near to 0, and never goes below."""
    values = grid.measured[grid.is_measured[:, state], state]
    return bool(len(values)) and 0 <= values.min() < 0.2 * values.max()


def _emptied(grid: Grid, state: int) -> tuple[dict[str, np.ndarray], float]:
    """The variables with this state at 0, and the least rate there that counts as not negative."""
    points = np.hstack([grid.smooth, grid.drives])
    points[:, state] = 1e-9 * grid.spans[state]
    least = -1e-3 * np.abs(grid.slopes[:, state]).max()
    return dict(zip(grid.names, points.T, strict=True)), least
