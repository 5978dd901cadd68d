"""From a model that the search found to a formula that a person would write."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from sapwood.data import Data
from sapwood.fitting.constants import Fit, fit_constants, inexact_constants, linearise
from sapwood.fitting.constrained import constrained
from sapwood.fitting.conventions import Conventions
from sapwood.fitting.snapping import Snap, noise_level, roundings, snaps, zero_within
from sapwood.formula import Formula, Node
from sapwood.formula.algebra import Simplifier, Sum
from sapwood.formula.domain import Box, singularities
from sapwood.formula.evaluation import apply
from sapwood.formula.numbers import ABSOLUTE_ZEROS
from sapwood.formula.ones import without_ones
from sapwood.formula.postfix import substitute
from sapwood.formula.writing import Writer
from sapwood.losses import Loss
from sapwood.losses.regression import Squared
from sapwood.operators import OPERATORS, Operator
from sapwood.priors.conditions import Conditions
from sapwood.priors.criterion import EXACT, LAWLIKE

_ADD, _SUB = OPERATORS["add"], OPERATORS["sub"]
WORKING_ROWS = 1000  # enough to tell how a formula depends on its constants
_BEYOND_FLOAT32 = 1e-7  # a loss that the kernels' fit cannot be trusted to have minimised
_CHI_SQUARE_FOR_A_SNAP = 9.0
_Parts = dict[str, list[Node]]  # subtrees that simplification takes for variables
_Write = Callable[[Sum, _Parts], list[Node]]


def working_rows(shuffled: Data) -> Data:
    """The first rows, and any far beyond them, or a rare case's constant would seem to be idle."""
    X, first = shuffled.X, shuffled.X[:WORKING_ROWS]
    if len(X) == len(first):
        return shuffled
    is_rare = np.ptp(X, axis=0) > 2 * np.ptp(first, axis=0)
    extremes = np.append(X[:, is_rare].argmin(axis=0), X[:, is_rare].argmax(axis=0))
    return shuffled.take(np.union1d(np.arange(WORKING_ROWS), extremes))


@dataclass(frozen=True)
class Finisher:
    """`data` comes from `working_rows`. `n_rows` and Kish's size count all the rows."""

    data: Data
    n_rows: float
    kish_size: float
    loss: Loss
    box: Box
    writer: Writer
    max_size: int
    allows: Callable[[Sequence[Node]], bool]
    is_whole: bool
    has_units: bool
    conditions: Conditions | None = None

    @cached_property
    def _positive(self) -> set[str]:
        return {name for name, (low, _) in self.box.items() if low >= 0}

    def effective_size(self, fit: Fit) -> float:
        """Uneven weights are worth fewer rows, unless they even out the errors, as 1/σ² does."""
        if self.kish_size >= self.n_rows or fit.loss < EXACT:
            return self.n_rows
        with np.errstate(all="ignore"):
            # Errors must not seem even because the heavy rows were fitted one by one.
            errors = fit.errors / (1 - np.minimum(fit.leverages() if fit.free else 0, 0.9))
            evenness = 3 * np.mean(errors**2) ** 2 / np.mean(errors**4)  # 1 if they are normal
        return float(np.fmax(self.kish_size, np.minimum(evenness, 1) * self.n_rows))

    def tidy(
        self, nodes: Sequence[Node], shape: str = "keep", write: _Write | None = None
    ) -> list[Node] | None:
        """Simplified, or None if a constant is beyond float64 in the user's units."""

        def simplify(nodes: Sequence[Node], parts: _Parts) -> list[Node]:
            expression = Simplifier(self._positive, shape)(nodes)
            plain = replace(self.writer, gathers=True)
            written = write(expression, parts) if write else plain(expression)
            return list(Formula(tuple(substitute(written, parts))).nodes)

        try:
            return _with_offsets_whole(simplify, nodes, self.allows)
        except ArithmeticError, ValueError:
            return None

    def refine(self, fit: Fit) -> Fit:
        """What can be done to a formula that is the same in any units."""
        fit = self.snap(fit, in_user_units=False)
        limit = LAWLIKE if len(fit.nodes) < 40 else EXACT
        may_shrink = self.has_units or len(fit.nodes) < 16 or fit.loss < limit
        for _ in range(3 if may_shrink else 0):
            simplest = min([fit, *self._reshaped(fit)], key=lambda f: len(f.nodes) + len(f.free))
            if simplest is fit:
                break
            fit = simplest
        return fit

    def _reshaped(self, fit: Fit) -> Iterator[Fit]:
        """Over a common denominator, or multiplied out. Either may reveal a constant to be 0."""
        for shape in ("factor", "expand"):
            nodes = self.tidy(fit.nodes, shape=shape)
            if nodes and nodes != fit.nodes and len(nodes) <= len(fit.nodes) + 4:
                other = self.fit(nodes)
                if other.loss <= 1.001 * fit.loss + 1e-24 and self._keeps_limits(other, fit):
                    yield self.snap(other, in_user_units=False)

    def fit(self, nodes: Sequence[Node]) -> Fit:
        return linearise(nodes, inexact_constants(nodes), self.data, self.loss)

    def polish(self, nodes: Sequence[Node]) -> Fit | None:
        """Simplified, and with constants in float64 where that makes a difference."""
        for shape in ("keep", "expand"):  # x*(1 + y/x) is undefined where x + y is not
            tidied = self.tidy(nodes, shape=shape)
            if tidied and np.isfinite((fit := self.fit(tidied)).loss):
                break
        else:
            return None
        n_steps = 6 if self.loss.is_quadratic else 20
        if fit.loss < _BEYOND_FLOAT32 or (self.is_whole and not self.loss.is_quadratic):
            better = fit_constants(fit.nodes, fit.free, self.data, self.loss, n_steps)
            gain_is_real = self.is_whole or better.loss < 0.9 * fit.loss
            if gain_is_real and self._keeps_limits(better, fit):
                fit = better
        return self.constrained(fit)

    def constrained(self, fit: Fit) -> Fit:
        """Within the conditions, if its constants can bring it there."""
        return (self.conditions and constrained(fit, self.conditions, self.data, self.loss)) or fit

    def snap(self, fit: Fit, in_user_units: bool) -> Fit:
        """Make constants exact, and simplify again, for as long as the data allows."""
        refused: set[int] = set()
        is_short = len(fit.nodes) < 40
        for _ in range(16 if fit.loss < EXACT else 5 if fit.loss < LAWLIKE and is_short else 1):
            steps = list(snaps(fit, self.effective_size(fit), in_user_units, refused))
            if not steps:
                break
            counts = dict.fromkeys((len(steps), (len(steps) + 1) // 2, 1))
            snapped = next(filter(None, (self._try(fit, steps[:count]) for count in counts)), None)
            if snapped is None:
                refused.add(steps[0].position)
            else:
                fit, refused = snapped, set()
        return fit

    def _try(self, fit: Fit, steps: list[Snap]) -> Fit | None:
        """Refit what is left free, to do as the unsnapped formula did on all rows."""
        fixed = {step.position for step in steps}
        free = [position for position in fit.free if position not in fixed]
        surrogate, loss = self._surrogate(fit)
        trial = fit_constants(steps[-1].nodes, free, surrogate, loss, n_steps=8, tolerance=3e-3)
        n_rows = self.effective_size(fit)
        allowed = (
            max(_CHI_SQUARE_FOR_A_SNAP, zero_within(fit, n_rows) ** 2)
            * len(steps)
            * noise_level(fit)
            / n_rows
        )
        if not trial.loss <= allowed or (tidied := self.tidy(trial.nodes)) is None:
            return None
        snapped = self.fit(tidied)
        is_sound = np.isfinite(snapped.loss) and len(snapped.nodes) <= len(fit.nodes)
        return snapped if is_sound and self._keeps_limits(snapped, fit) else None

    def _surrogate(self, fit: Fit) -> tuple[Data, Loss]:
        """Rows on which the loss is the weighted squared distance from a fit's predictions."""
        predictions = Formula(tuple(fit.nodes), self.data.names)(self.data.X)
        spread = self.loss.spread
        weights = np.square(self.loss.root_weights(self.data, predictions) * spread)
        rows = self.data._replace(y=predictions, weights=weights)
        return rows, Squared().replace(centre=self.loss.centre, spread=spread)

    def _keeps_limits(self, changed: Fit, original: Fit) -> bool:
        if not self.allows(changed.nodes) and self.allows(original.nodes):
            return False
        return changed.loss < _BEYOND_FLOAT32 or not self._gains_poles(changed.nodes, original)

    def singularities(self, nodes: Sequence[Node]) -> list[str]:
        return singularities(nodes, self.box)

    def _conventional(self, fit: Fit) -> Fit:
        """As far as the limits allow. Reference values are not among the free constants."""
        writer, columns = replace(self.writer, spells=True, gathers=True), self.data.columns
        references: set[float] = set()

        def write(rewrites: bool, expression: Sum, parts: _Parts) -> list[Node]:
            return Conventions(
                writer, lambda nodes: apply(substitute(nodes, parts), columns), references
            )(expression, rewrites)

        for rewrites in (True, False):
            nodes = self.tidy(fit.nodes, write=partial(write, rewrites))
            if nodes == fit.nodes:
                break
            if nodes and len(nodes) <= self.max_size and self.allows(nodes):
                free = [at for at in inexact_constants(nodes) if nodes[at] not in references]
                new = linearise(nodes, free, self.data, self.loss)
                # Interval arithmetic may see a pole that is not there once a variable is repeated.
                repeats = _n_variables(nodes) > _n_variables(fit.nodes)
                if np.isfinite(new.loss) and not (repeats and self._gains_poles(nodes, fit)):
                    return new
        return fit

    def _gains_poles(self, nodes: Sequence[Node], original: Fit) -> bool:
        return bool(self.singularities(nodes)) and not self.singularities(original.nodes)

    def rounded(self, fit: Fit) -> Formula:
        """In its conventional form, with exact numbers spelled out and the others rounded."""
        fit = self._conventional(fit)
        surrogate, loss = self._surrogate(fit)
        noise = noise_level(fit)
        for nodes in roundings(fit, self.effective_size(fit)):
            formula = Formula(tuple(nodes), self.data.names)
            harm = loss.mean(surrogate, formula(self.data.X)) / noise
            short = fit._replace(nodes=nodes)
            if harm < (5e-4 if fit.loss > EXACT else 0.05) and self._keeps_limits(short, fit):
                return Formula(tuple(without_ones(nodes)), self.data.names)
        return Formula(tuple(fit.nodes), self.data.names)


def _n_variables(nodes: Sequence[Node]) -> int:
    return sum(isinstance(node, str) for node in nodes)


def _with_offsets_whole(
    simplify: Callable[[Sequence[Node], _Parts], list[Node]],
    nodes: Sequence[Node],
    allows: Callable[[Sequence[Node]], bool],
) -> list[Node]:
    """Simplify around each `T + 273.15`, and a last `- 273.15`, unless the offsets cancel."""
    ending = list(nodes[-2:]) if nodes[-1] == _SUB and nodes[-2] in ABSOLUTE_ZEROS else []
    hidden: list[Node] = []
    parts: _Parts = {}
    for node in nodes[: len(nodes) - len(ending)]:
        hidden.append(node)
        match hidden[-3:]:
            case [str(name), float(number), Operator(name="add" | "sub")]:
                if (offset := number if node == _ADD else -number) in ABSOLUTE_ZEROS:
                    hidden[-3:] = [key := f"{name}\0{offset}"]
                    parts[key] = [name, offset, _ADD]
    plain = simplify(nodes, {})
    if not (parts or ending):
        return plain
    whole = [*simplify(hidden, parts), *ending]
    cancels = len(plain) < len(whole) and len(inexact_constants(plain)) <= len(
        inexact_constants(whole)
    )
    return plain if cancels and allows(plain) else whole
