"""From what a search for a number has found to candidates: finished formulas, each with a score."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sapwood.data import Data
from sapwood.fitting.constants import Fit, fit_constants, identifiable_constants, linearise
from sapwood.fitting.templates import FittedTemplate
from sapwood.formula import Formula, Node
from sapwood.kernels.terms.records import VARIABLE
from sapwood.losses import IDENTITY
from sapwood.model import Candidate, Model
from sapwood.priors.criterion import LAWLIKE, Structure
from sapwood.search import archives
from sapwood.search.pi_groups import PiGroups
from sapwood.search.regression import RegressionSearch
from sapwood.search.subproblem import Subproblem

_LINEAR_CANDIDATES = 3
_NOT_SEARCHED = Structure()


@dataclass
class Candidates:
    """About `count` of the search's models, with constants fitted on `rows`, and their rivals.

    Their losses are still in units of the target's spread.
    """

    search: RegressionSearch
    rows: Data
    validation: Data | None  # weighted as it counts in the choice
    count: int

    def __iter__(self) -> Iterator[Candidate]:
        search = self.search
        yield from self._given()
        yield from self._constants()
        for fit in search.exact[-1:]:
            yield self._candidate(fit, Structure(len(fit.nodes)))
        if search.islands and search.islands.n_rows:
            yield from self._searched(search.islands.subproblems, search.islands.best)
        # On larger tables, shrinkage adds nothing.
        if search.finisher.is_whole and not search.exact and search.loss.link is IDENTITY:
            yield from self._shrunk_linear()

    def _candidate(
        self,
        fit: Fit,
        structure: Structure,
        origin: str = "search",
        is_final: bool = False,
        left_out_ratio: float | None = None,
    ) -> Candidate:
        """A final formula is the user's own text, or is rounded already."""
        search, rows = self.search, self.rows
        finisher, loss, criterion = search.finisher, search.loss, search.options.criterion
        if is_final or not math.isfinite(fit.loss):
            formula = Formula(tuple(fit.nodes), rows.names)
        elif origin in ("linear", "constant"):  # snapping would undo the shrinkage, or make it 0
            formula = finisher.rounded(fit)
        else:
            formula = finisher.rounded(finisher.snap(fit, in_user_units=True))
        train_loss = loss.mean(rows, formula(rows.X))
        if self.validation and (given := search.partition.validation):
            predictions = formula(given.X)
            estimate, judged = (loss.mean(some, predictions) for some in (given, self.validation))
        else:
            n, tried = finisher.effective_size(fit), search.islands and search.islands.n_candidates
            # On a handful of rows, structure fits noise as well as constants do.
            n_constants = max(len(fit.free), len(fit.nodes) / 3)
            optimism = min(criterion.optimism(structure, tried or 0, n, n_constants), 100)
            factor = (left_out_ratio or self._left_out_ratio(fit, n)) * math.exp(optimism)
            estimate = judged = train_loss * factor ** criterion.likelihood_power(loss)
        # The size from before units had a say, so that the choice is the same in any units.
        score = criterion.score(loss, judged, len(fit.nodes) + formula.size / 100)
        model, conditions = Model(rows.schema, (formula,)), finisher.singularities(formula.nodes)
        return Candidate(model, train_loss, estimate, conditions, origin, score=score)

    def _left_out_ratio(self, fit: Fit, n: float) -> float:
        if self.search.finisher.is_whole and fit.free and 0 < np.sum(fit.errors**2) < math.inf:
            return self.search.options.criterion.leave_one_out_ratio(fit.errors, fit.leverages())
        return 1 / (1 - min(len(fit.free) / n, 0.9)) ** 2

    def _as_it_is(self, formula: Formula) -> Fit:
        data, loss = self.search.finisher.data, self.search.loss
        free = identifiable_constants(formula.nodes, data, loss)
        return linearise(formula.nodes, free, data, loss)

    def _given(self) -> Iterator[Candidate]:
        search, options = self.search, self.search.options
        for fitted in search.templates:
            one = self._candidate(self._as_it_is(fitted.formula), _NOT_SEARCHED, "template", True)
            yield as_template(one, fitted)
        if options.start is not None:
            start = self._as_it_is(options.start)
            yield self._candidate(start, _NOT_SEARCHED, "start", is_final=True)
            refitted = fit_constants(start.nodes, start.free, search.sample, search.loss)
            if (fit := search.finisher.polish(refitted.nodes)) is not None:
                yield self._candidate(fit, _NOT_SEARCHED, "refitted start")
        for seed in options.seeds if not search.space.has_users_columns else ():  # see `_starts`
            fit = self._as_it_is(seed.formulas[0])
            yield self._candidate(fit, Structure(2 * seed.size), is_final=True)

    def _constants(self) -> Iterator[Candidate]:
        """With units, this is the best multiple of a product that has the target's units."""
        finisher, pi, y = self.search.finisher, self.search.space.pi, self.rows.y
        loss, constraints = self.search.options.loss, self.search.options.constraints
        if y.min() == y.max() and (pi.factor is None or not y[0]):
            yield self._candidate(finisher.fit([float(y[0])]), _NOT_SEARCHED, "constant", True)
            return
        # A search on π groups cannot see these constraints, so other products stand by.
        others = pi.other_factors if constraints.required or constraints.monotonic else ()
        for simple in (pi.only(()), *(PiGroups(factor, {}, (), pi.offset) for factor in others)):
            data = simple.apply(self.rows, loss.degree)
            best = loss.scaled_to(data).best_constant(data)
            if (fit := finisher.polish(simple.restore([best]))) is not None:
                yield self._candidate(fit, _NOT_SEARCHED, "search" if pi.factor else "constant")

    def _searched(
        self, subproblems: dict[str, Subproblem], best: dict[str, np.ndarray]
    ) -> Iterator[Candidate]:
        search, criterion = self.search, self.search.options.criterion
        safe, count = archives.front(best["safe"]), self.count
        if search.exact:  # nothing larger can be better
            safe, count = safe[safe["size"] < len(search.exact[-1].nodes) + 4], count // 2
        found = {"safe": archives.most_telling(safe[safe["size"] > 1], count)}
        if not search.exact:
            found["safe"] = search.discoveries.with_early_leaders(found["safe"])
        if "free" in subproblems and not search.exact:
            unchecked = criterion.knees(archives.front(best["free"]))[:4]
            found["free"] = unchecked[unchecked["loss"] < LAWLIKE]
        for name, models in found.items():
            for nodes, model, original in self._on_all_rows(subproblems[name], models):
                if (fit := search.finisher.polish(search.space.pi.restore(nodes))) is not None:
                    refined = search.finisher.refine(fit)
                    # The original's cost counts all the columns that were on offer.
                    saved = criterion.constant_cost * (len(fit.free) - len(refined.free))
                    structure = Structure(
                        max(original["cost"] - saved, 0),
                        float(model["output_range"]),
                        float(model["roughness"]),
                        found_after=search.discoveries.found_after(original),
                    )
                    yield self._candidate(refined, structure)

    def _on_all_rows(
        self, subproblem: Subproblem, originals: np.ndarray
    ) -> Iterator[tuple[Sequence[Node], np.ndarray, np.ndarray]]:
        """Each model's formula, the refitted model, and the model as it was given."""
        if not len(originals):
            return
        space, models, n_rows = self.search.space, originals.copy(), len(self.rows.y)
        nodes = models["nodes"]
        is_live = np.arange(nodes.shape[1]) < models["length"][:, None]
        is_variable = is_live & (nodes["code"] == VARIABLE)
        required = [subproblem.scaling.names.index(name) for name in space.required]
        used = np.union1d(nodes["column"][is_variable], required).astype(np.intp)
        nodes["column"][is_variable] = used.searchsorted(nodes["column"][is_variable])

        final = space.narrowed(self.rows, used, subproblem.problem.limits.boxes is not None)
        n_steps = 25 if n_rows <= len(self.search.sample.y) else 2
        refitted = final.problem.refit(final.adopt(subproblem, models), n_rows, n_steps)
        for before, after in zip(originals, refitted, strict=True):
            if after["score"] < np.inf:
                yield final.to_formula(after), after, before

    def _shrunk_linear(self) -> Iterator[Candidate]:
        finisher, space = self.search.finisher, self.search.space
        criterion, ranked = self.search.options.criterion, []
        for model in self.search.linear:
            n_used = int(np.count_nonzero(model.weights))
            structure = criterion.linear_structure(n_used, len(model.weights))
            optimism = criterion.optimism(structure, 0, finisher.kish_size, 0)
            ranked.append((math.log(model.left_out_loss + 1e-300) + optimism, model, structure))
        for _, model, structure in sorted(ranked, key=lambda one: one[0])[:_LINEAR_CANDIDATES]:
            nodes = space.pi.restore(space.linear_formula(model.weights, model.intercept))
            if (tidy := finisher.tidy(nodes)) is not None:
                ratio = model.left_out_loss / model.loss if model.loss else 1.0
                yield self._candidate(finisher.fit(tidy), structure, "linear", False, ratio)


def as_template(one: Candidate, fitted: FittedTemplate) -> Candidate:
    model = one.model.with_formulas([fitted.formula])
    return replace(one, model=model, template=str(fitted.template), constants=fitted.constants)
