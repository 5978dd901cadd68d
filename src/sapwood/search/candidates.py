"""From what a search for a number has found to candidates: finished formulas, each with a score."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from sapwood.data import Data
from sapwood.fitting.constants import Fit, fit_constants, identifiable_constants, linearise
from sapwood.fitting.phases import with_plain_waves
from sapwood.fitting.templates import FittedTemplate, fit_template
from sapwood.formula import Formula, Node
from sapwood.kernels.terms.records import VARIABLE, copied
from sapwood.losses import IDENTITY
from sapwood.model import Candidate, Model
from sapwood.priors.criterion import (
    EXACT,
    LAWLIKE,
    WAVE,
    Code,
    Domain,
    Evidence,
    charges_of,
    kind_of,
    repeats_of,
)
from sapwood.search import archives
from sapwood.search.enumeration import best_forms, shows_its_shape, small_forms, standard_curves
from sapwood.search.lookups import USERS_OWN
from sapwood.search.pi_groups import PiGroups
from sapwood.search.regression import RegressionSearch
from sapwood.search.scaling import probes_of
from sapwood.search.series import as_series, seasonal_forms, with_persistent_errors
from sapwood.search.subproblem import Subproblem

_LINEAR_CANDIDATES = 3
_ENUMERATED = 5
_LATE = 0.6  # the share of the time for finishing after which no candidate is begun
_ROWS_FOR_LEVERAGE = 5000
_NO_WORSE = 1.03  # times the loss, for a wave with a round period
_WORK_TO_ENUMERATE = 3e8
FEW_ROWS = 30  # a small table. With more, enumerated near-copies of the right form only distract


class Candidates:
    """About `count` of the search's models, with constants fitted on `rows`, and their rivals.

    Their losses are those on `judged`, the same rows with less weight in the tails, and are in
    units of the target's spread.
    """

    def __init__(self, search: RegressionSearch, given: Data, count: int) -> None:
        rows, judged, self.is_outlier = search.weighted(given)
        # A constant is the mean, whatever the noise around some other formula.
        self._even = given.take(~self.is_outlier) if search.noise.power else rows
        validation, sample = search.partition.validation, search.sample
        self.validation = validation and search.weighted(validation)[1]
        self.search, self.rows, self.judged, self._count = search, rows, judged, count
        self._has_tails = not np.allclose(rows.weights, judged.weights, 0.1)
        self._criterion, loss = search.options.criterion, search.loss
        repeats = dict(zip(rows.names, repeats_of(sample.X[:4000]), strict=True))
        span = float(np.ptp(sample.y[sample.weights > 0])) or 1.0
        indicators = {*rows.schema.factors} - {*rows.schema.lookups}
        counts = np.unique(sample.y, return_counts=True)[1]
        charges = charges_of(rows.schema, len(rows.y), len(counts))
        self._domain = Domain(
            probes_of(rows.names, *search.ranges), repeats, span, charges, indicators, len(rows.y)
        )
        self._of_constant = loss.mean(judged, np.array(loss.best_constant(judged))) or 1.0
        self.series = as_series(judged) if loss.is_quadratic else None
        self._evidence = Evidence(len(rows.y))
        if len(counts) < len(search.sample.y) == len(rows.y):
            ties = math.lgamma(counts.sum() + 1) - sum(map(math.lgamma, counts + 1))
            self._evidence = Evidence(len(rows.y), len(counts), float(ties))

    def all(self) -> list[Candidate]:
        search = self.search
        found = [*self._given(), *self._constants(), *self._exact()]
        has_rivals = search.islands and not search.exact and search.loss.link is IDENTITY
        if has_rivals and search.finisher.is_whole:  # on larger tables, shrinkage adds nothing
            found += self._shrunk_linear()
        if search.islands and search.islands.n_rows:
            searched = self._searched(search.islands.subproblems, search.islands.best)
            found += (
                one
                for one in searched
                if one.model.variables and not search.is_mere_approximation(one.train_loss)
            )
        if has_rivals and not search.budget.is_overdue(_LATE):
            leader = min(found, key=lambda one: one.score, default=None)
            found += self._enumerated(leader.formula.variables if leader else ())
            if found and self.series:
                plain = list(self._seasonal(self.series))
                if self.validation:
                    return plain + found
                return with_persistent_errors(found, plain, self.series)
        return found

    def _seasonal(self, series: Data) -> Iterator[Candidate]:
        search = self.search
        if search.budget.planned > _WORK_TO_ENUMERATE and search.space.has_users_columns:
            for nodes in filter(search.options.can_write, seasonal_forms(series)):
                if (fit := search.finisher.polish(nodes)) and search.finisher.allows(fit.nodes):
                    yield self._candidate(self._refined(fit))

    def _candidate(
        self,
        fit: Fit,
        origin: str = "search",
        formula: Formula | None = None,
        code: Code | None = None,
    ) -> Candidate:
        """A `formula` is the user's own text, or is rounded already."""
        finisher, loss, criterion = self.search.finisher, self.search.loss, self._criterion
        if formula or not math.isfinite(fit.loss):
            formula = formula or Formula(tuple(fit.nodes), self.rows.names)
        elif origin in ("linear", "constant", "standard curve"):  # snapping would undo these
            formula = finisher.rounded(fit)
        else:
            formula = finisher.rounded(finisher.snap(fit, in_user_units=True))
        # As it was before units had a say, so that the choice is the same in any units.
        n_fitted, size = len(fit.free), len(fit.nodes) + formula.size / 100
        if code is None:
            length, obscurity = criterion.of_formula(fit.nodes, self._domain)
            code = Code(length, max(obscurity - criterion.of_angles(formula.nodes), 0))
            code = code.plus(self._of_depth(fit.nodes))
        if origin not in (*USERS_OWN, "structure"):
            code = code.plus(self._of_leverage(fit))
        train_loss, n_rows = (
            loss.mean(self.judged, formula(self.rows.X)),
            finisher.effective_size(fit),
        )
        share = min(self._judged_loss(formula, train_loss) / self._of_constant, 1e100) ** (
            2 / loss.order
        )
        evidence = self._evidence._replace(n_rows=n_rows)
        score = criterion.score(share, n_fitted, code, size, evidence)
        estimate = train_loss * criterion.optimism(n_fitted, code, n_rows) ** (loss.order / 2)
        if self.validation and (given := self.search.partition.validation):
            estimate, judged = (
                loss.mean(some, formula(given.X)) for some in (given, self.validation)
            )
            share = min(judged / self._of_constant, 1e100) ** (2 / loss.order)
            score = criterion.score(share, 0, code._replace(length=0), size, Evidence(1e9))
        model, conditions = (
            Model(self.rows.schema, (formula,)),
            finisher.singularities(formula.nodes),
        )
        return Candidate(model, train_loss, estimate, conditions, origin, score=score)

    def _of_depth(self, nodes: Sequence[Node]) -> Code:
        """Small tables have their standard curves, and pay more for all structure as it is."""
        has_link = self.search.loss.link is not IDENTITY
        return self._criterion.of_depth(nodes, has_link) if len(self.rows.y) > FEW_ROWS else Code()

    def _of_leverage(self, fit: Fit) -> Code:
        """On a small table, the end points of any good curve have high leverage."""
        if len(self.rows.y) <= FEW_ROWS or not fit.free or not EXACT < fit.loss < math.inf:
            return Code()
        if not self.search.finisher.is_whole:
            rows = self.search.sample.take(slice(_ROWS_FOR_LEVERAGE))
            fit = linearise(fit.nodes, fit.free, rows, self.search.loss)
        return self._criterion.of_leverage(fit.leverages(), np.nan_to_num(fit.errors))

    def _judged_loss(self, formula: Formula, plain: float) -> float:
        """A formula gives the mean, tails and all. That is no fault on rows without their tails."""
        if not (self._has_tails and 0 < plain < math.inf):
            return plain
        values, y = map(self.search.loss.standardise, (formula(self.rows.X), self.rows.y))
        # What a line would gain on all rows is a fault of the formula's own.
        gains = [_gain_of_a_line(values, y, rows.weights) for rows in (self.judged, self.rows)]
        return plain - np.clip(gains[0] - gains[1], 0, 0.9 * plain)

    def _enumerated(self, used: Sequence[str]) -> Iterator[Candidate]:
        """In the table's columns if there are one or two, or else in those of the best formula."""
        search, finisher, names = self.search, self.search.finisher, self.search.space.scaling.names
        variables = names if len(names) == 1 or (len(names) == 2 and len(used) != 1) else used
        variables = [name for name in variables if name not in self.rows.schema.factors]
        if not search.space.has_users_columns or not 0 < len(variables) <= 2:
            return
        is_small = len(self.rows.y) <= FEW_ROWS and search.budget.planned > _WORK_TO_ENUMERATE
        for curves in (
            standard_curves() * (len(variables) == 1),
            small_forms(len(variables)) * is_small,
        ):
            for curve, nodes, places in best_forms(curves, finisher.data, variables, _ENUMERATED):
                fit = fit_constants(nodes, sorted(places.values()), finisher.data, search.loss)
                if not finisher.is_whole:
                    fit = fit_constants(fit.nodes, fit.free, search.sample, search.loss, n_steps=4)
                    fit = linearise(fit.nodes, fit.free, finisher.data, search.loss)
                fit = finisher.constrained(fit)
                constants = {name: f"{fit.nodes[at]:.4g}" for name, at in places.items()}
                if (polished := finisher.polish(fit.nodes)) is None:
                    continue
                if not (
                    curve.name
                    and shows_its_shape(fit.nodes, places, finisher.data.columns[variables[0]])
                ):
                    yield self._candidate(finisher.refine(polished), "enumeration")
                    continue
                code = self._criterion.of_formula(fit.nodes, self._domain, is_standard=True)
                words = curve.meanings.format(x=variables[0], **constants)
                one = self._candidate(polished, "standard curve", code=code)
                yield replace(one, description=f"This is the {curve.name}: {words}.")

    def _as_it_is(self, formula: Formula) -> Fit:
        data, loss = self.search.finisher.data, self.search.loss
        free = identifiable_constants(formula.nodes, data, loss)
        return linearise(formula.nodes, free, data, loss)

    def _exact(self) -> Iterator[Candidate]:
        for fit in self.search.exact[-1:]:
            yield self._candidate(self._refined(fit) if _has_waves(fit) else fit)

    def _given(self) -> Iterator[Candidate]:
        """The user's own forms were not searched for, so only their constants need describing."""
        search, options, free = self.search, self.search.options, Code()
        for fitted in search.templates:
            if search.noise.power or self.is_outlier.any():
                rng = np.random.default_rng(0)  # it was first fitted under even weights
                fitted = fit_template(fitted.template, search.sample, search.loss, rng)
            one = self._candidate(self._as_it_is(fitted.formula), "template", fitted.formula, free)
            yield as_template(one, fitted)
        if options.start is not None:
            start = self._as_it_is(options.start)
            yield self._candidate(start, "start", options.start, free)
            refitted = fit_constants(start.nodes, start.free, search.sample, search.loss)
            if (fit := search.finisher.polish(refitted.nodes)) is not None:
                yield self._candidate(fit, "refitted start", code=free)
        for seed in options.seeds if not search.space.has_users_columns else ():  # see `_starts`
            yield self._candidate(self._as_it_is(seed.formulas[0]), formula=seed.formulas[0])

    def _constants(self) -> Iterator[Candidate]:
        """With units, this is the best multiple of a product that has the target's units."""
        finisher, pi, y = self.search.finisher, self.search.space.pi, self.rows.y
        loss, constraints = self.search.options.loss, self.search.options.constraints
        if y.min() == y.max() and (pi.factor is None or not y[0]):
            yield self._candidate(
                finisher.fit([float(y[0])]), "constant", Formula((float(y[0]),), self.rows.names)
            )
            return
        # A search on π groups cannot see these constraints, so other products stand by.
        others = pi.other_factors if constraints.required or finisher.conditions else ()
        for simple in (pi.only(()), *(PiGroups(factor, {}, (), pi.offset) for factor in others)):
            data = simple.apply(self.rows if pi.factor else self._even, loss.degree)
            best = loss.scaled_to(data).best_constant(data)
            if (fit := finisher.polish(simple.restore([best]))) is not None:
                yield self._candidate(fit, "search" if pi.factor else "constant")

    def _searched(
        self, subproblems: dict[str, Subproblem], best: dict[str, np.ndarray]
    ) -> Iterator[Candidate]:
        search, criterion = self.search, self.search.options.criterion
        safe, count = archives.front(best["safe"]), self._count
        if search.exact:  # nothing larger can be better
            safe, count = safe[safe["size"] < len(search.exact[-1].nodes) + 4], count // 2
        found = {
            "safe": archives.most_telling(
                safe[safe["size"] > 1], count, int(criterion.leader(safe)["size"])
            )
        }
        if "free" in subproblems and not search.exact:
            unchecked = criterion.knees(archives.front(best["free"]))[:4]
            found["free"] = unchecked[unchecked["loss"] < LAWLIKE]
        for name, models in found.items():
            for nodes in self._in_time(
                self._on_all_rows(subproblems[name], criterion.ranked(models))
            ):
                if (fit := search.finisher.polish(search.space.pi.restore(nodes))) is not None:
                    yield self._candidate(self._refined(fit))

    def _in_time[Item](self, items: Iterable[Item], late: float = _LATE) -> Iterator[Item]:
        """The first, and the others until this share of the time for finishing is gone."""
        for item in items:
            yield item
            if self.search.budget.is_overdue(late):
                return

    def _refined(self, fit: Fit) -> Fit:
        """With plain waves. But a law keeps its phase, which may be round, unless it needs none."""
        finisher, forms = self.search.finisher, [fit]
        for times in ({}, finisher.box) if _has_waves(fit) else ():
            plain = finisher.polish(with_plain_waves(fit.nodes, finisher.writer.operators, times))
            if plain and plain.loss < _NO_WORSE * fit.loss + EXACT and finisher.allows(plain.nodes):
                forms.append(plain)
        if fit.loss > EXACT:
            return finisher.refine(forms[-1])
        return min(map(finisher.refine, forms[:2]), key=lambda one: len(one.nodes))

    def _on_all_rows(
        self, subproblem: Subproblem, originals: np.ndarray
    ) -> Iterator[Sequence[Node]]:
        """Each model's formula, with its constants refitted."""
        if not len(originals):
            return
        space, models, n_rows = self.search.space, copied(originals), len(self.rows.y)
        nodes = models["nodes"]
        is_live = np.arange(nodes.shape[1]) < models["length"][:, None]
        is_variable = is_live & (nodes["code"] == VARIABLE)
        required = [subproblem.scaling.names.index(name) for name in space.required]
        used = np.union1d(nodes["column"][is_variable], required).astype(np.intp)
        nodes["column"][is_variable] = used.searchsorted(nodes["column"][is_variable])

        final = space.narrowed(self.rows, used, subproblem.problem.limits.boxes is not None)
        n_steps = 25 if n_rows <= len(self.search.sample.y) else 2
        refitted = final.problem.refit(final.adopt(subproblem, models), n_rows, n_steps)
        yield from map(final.to_formula, refitted[refitted["score"] < np.inf])

    def _shrunk_linear(self) -> Iterator[Candidate]:
        """Shrunk weights are described by how much worse they do on rows that are left out."""
        finisher, space, criterion = self.search.finisher, self.search.space, self._criterion
        n_rows, ranked = finisher.kish_size, []
        for model in space.linear_models:
            n_used = int(np.count_nonzero(model.weights))
            held_out = n_rows / 2 * math.log((model.left_out_loss + 1e-300) / (model.loss + 1e-300))
            held_out += n_rows * space.scaling.traits.charges @ (model.weights != 0)
            code = criterion.of_shrunk(held_out, n_used, len(model.weights))
            score = criterion.score(model.loss, n_used + 1, code, 4 * n_used, Evidence(n_rows))
            ranked.append((score, model, code))
        for _, model, code in self._in_time(
            sorted(ranked, key=lambda one: one[0])[:_LINEAR_CANDIDATES], _LATE / 4
        ):
            nodes = space.pi.restore(space.linear_formula(model.weights, model.intercept))
            if (tidy := finisher.tidy(nodes)) is not None:
                yield self._candidate(finisher.fit(tidy), "linear", code=code)


def _has_waves(fit: Fit) -> bool:
    return any(kind_of(node) & WAVE for node in fit.nodes)


def _gain_of_a_line(values: np.ndarray, y: np.ndarray, weights: np.ndarray) -> float:
    """The fall in mean squared error if the values may shift, and shrink to a fifth."""
    before = np.mean(weights * (y - values) ** 2)
    values, y = values - np.mean(weights * values), y - np.mean(weights * y)
    slope = np.clip((weights * values) @ y / (weights @ values**2 + 1e-300), 0.2, 1)
    return float(np.nan_to_num(before - np.mean(weights * (y - slope * values) ** 2)))


def as_template(one: Candidate, fitted: FittedTemplate) -> Candidate:
    model = one.model.with_formulas([fitted.formula])
    return replace(one, model=model, template=str(fitted.template), constants=fitted.constants)
