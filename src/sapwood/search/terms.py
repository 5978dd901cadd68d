"""The terms that the formulas of all classes draw on."""

import copy
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from sapwood.data import Data
from sapwood.fitting.softmax import Design
from sapwood.formula import Formula, Node
from sapwood.formula.algebra import Simplifier, Sum
from sapwood.formula.numbers import as_exact
from sapwood.formula.writing import Writer
from sapwood.kernels.terms.coding import decode
from sapwood.kernels.terms.records import FLIP, INTERCEPT, SHIFT, SUM, TREE
from sapwood.priors.criterion import Code, Domain, charges_of
from sapwood.search.options import Options
from sapwood.search.scaling import Scaling, probes_of


class Term(NamedTuple):
    """`values` are `(expression - centre)/spread` on the working rows."""

    expression: Sum
    size: int  # with its weight, its times and its plus
    code: Code
    trust: float  # the factor on its values in a design, where all weights have the same prior
    centre: float
    spread: float
    values: np.ndarray
    variables: tuple[str, ...]


class Terms:
    """Takes the kernels' models apart. Each term is simplified and evaluated once."""

    def __init__(
        self, rows: Data, scaling: Scaling, options: Options, writer: Writer, n_rows: int
    ) -> None:
        self.rows, self._primitives, self._writer = rows, options.primitives, writer
        self._criterion = options.criterion
        self._columns = scaling.in_user_units()
        lowest, highest = scaling.origin + np.array([scaling.low, scaling.high]) * scaling.scale
        repeats = dict(zip(scaling.names, scaling.traits.repeats, strict=True))
        self._charges = charges_of(rows.schema, n_rows)
        indicators = {*rows.schema.factors} - {*rows.schema.lookups}
        # Log-odds may have any range.
        self._domain = Domain(
            probes_of(scaling.names, lowest, highest), repeats, math.inf, {}, indicators
        )
        positive = {name for name, low in zip(scaling.names, lowest, strict=True) if low >= 0}
        self._simplify = Simplifier(positive)
        self._known: dict[bytes, Term | None] = {}
        self.columns = [term for name in scaling.names if (term := self._term([name]))]

    def of_model(self, model: np.ndarray) -> list[Term]:
        parts = _summands(model["nodes"][: model["length"]])
        # Squashing the only term moves no boundary, and hides where it lies.
        while len(parts) == 1 and self._primitives[parts[0]["code"][-1]].name == "tanh":
            parts = _summands(parts[0][:-1])
        for part in parts:
            if part.tobytes() not in self._known:
                self._known[part.tobytes()] = self._from_tree(part)
        return [term for part in parts if (term := self._known[part.tobytes()])]

    def _from_tree(self, nodes: np.ndarray) -> Term | None:
        tree = np.zeros((), TREE)
        tree["length"], tree["nodes"][: len(nodes)] = len(nodes), nodes
        return self._term(decode(tree, self._primitives, self._columns))

    def _term(self, nodes: Sequence[Node]) -> Term | None:
        """None if it is constant, or beyond float64 in the user's units."""
        try:
            simple = self._simplify(nodes)
            expression = Sum(simple.terms).times(1 / simple.terms[0][1])
            written = tuple(self._writer(expression))
            values = (formula := Formula(written, self.rows.names))(self.rows.X)
        except ArithmeticError, LookupError, ValueError:
            return None
        with np.errstate(all="ignore"):
            largest, weights = np.abs(values).max(), self.rows.weights
            centre = np.average(values / largest, weights=weights)
            spread = np.sqrt(np.average((values / largest - centre) ** 2, weights=weights))
        if not (spread > 1e-13 and 1e-250 < largest < 1e250):
            return None
        size = len(self._writer(expression.times(1.2345))) + 1
        standardised = (values / largest - centre) / spread
        centre, spread = float(centre * largest), float(spread * largest)
        code = self._criterion.of_formula(written, self._domain)
        length, obscurity = code.plus(self._criterion.of_depth(written))
        n_fitted = sum(isinstance(node, float) and not as_exact(node) for node in written)
        code = Code(length + self._criterion.constant * n_fitted, obscurity)
        # The longer a term's description, the smaller the prior variance of its weight.
        trust = math.sqrt(self._criterion.of_variable(len(self._columns)) / sum(code))
        return Term(expression, size, code, trust, centre, spread, standardised, formula.variables)

    def charge(self, variables: Iterable[str]) -> float:
        """For the lookups among them. Leaving a row out of a fit does not undo what those know."""
        return sum(self._charges.get(name, 0.0) for name in sorted(variables))

    def on(self, rows: Data) -> Terms:
        """For `evaluated` and `design` on other rows."""
        other = copy.copy(self)
        other.rows = rows
        return other

    def evaluated(self, term: Term) -> Term:
        values = Formula(tuple(self._writer(term.expression)), self.rows.names)(self.rows.X)
        return term._replace(values=(values - term.centre) / term.spread)

    def design(self, terms: Sequence[Term], n_classes: int) -> Design:
        values = np.array([np.ones(len(self.rows.y)), *(t.values * t.trust for t in terms)])
        return Design(
            values, self.rows.y, self.rows.weights * self.rows.cases, n_classes, self.rows.cases
        )


def _summands(nodes: np.ndarray) -> list[np.ndarray]:
    """The subtrees that a tree adds up, without its weights and constants."""
    code = nodes["code"][-1]
    if code == SUM:
        last = len(nodes) - 1 - nodes["span"][-2]
        return [*_summands(nodes[last:-1]), *_summands(nodes[:last])]
    if code in (SHIFT, FLIP):
        return _summands(nodes[:-1])
    return [] if code == INTERCEPT else [nodes]


def expressions(weights: np.ndarray, terms: Sequence[Term]) -> list[Sum]:
    """Each class's score in the user's columns, from weights by (class, term)."""
    scores = []
    for intercept, *row in weights.tolist():
        score = Sum((), intercept)
        for weight, term in zip(row, terms, strict=True):
            if weight:
                centred = term.expression + Sum((), -term.centre)
                score += centred.times(weight * term.trust / term.spread)
        scores.append(score)
    # Only differences between classes matter, so the plainest needs no constant.
    level = min(scores, key=lambda score: (len(score.terms), abs(score.constant))).constant
    constants = (score.constant - level for score in scores)
    return [Sum(s.terms, c * (abs(c) > 1e-3)) for s, c in zip(scores, constants, strict=True)]
