"""The default search for a numeric target."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from sapwood.formula import Formula, Node
from sapwood.formula.writing import Writer
from sapwood.kernels.terms.records import LAWLIKE, PROBE_ROWS
from sapwood.learning.choice import SIZE_CHARGE
from sapwood.learning.constants import Fit
from sapwood.learning.objective import Objective, Sample
from sapwood.learning.snapping import EXACT
from sapwood.learning.templates import FittedTemplate, fit_template
from sapwood.learning.wild_rows import tempered, worth_searching
from sapwood.search.core import archives
from sapwood.search.core.budget import Budget
from sapwood.search.core.epochs import EpochSearch, Leader
from sapwood.search.core.finishing import WORKING_ROWS, Finisher, working_rows
from sapwood.search.core.scaling import column_ranges, promised_box
from sapwood.search.core.settings import Settings
from sapwood.search.core.state import State
from sapwood.search.core.workers import Workers
from sapwood.search.numbers.discoveries import Discoveries
from sapwood.search.numbers.frame import Frame, dimensionless_frame
from sapwood.search.numbers.law_islands import LawIslands
from sapwood.search.numbers.space import Space

_TRIAL_OF_LAWS = 0.2  # the share of the budget by which the data must look like a law
_TREND_PAIRS = 30_000


class SymbolicSearch(EpochSearch[LawIslands]):
    """`rows` are the training rows, and `sample` is as many of them, shuffled, as it sees."""

    def __init__(
        self,
        settings: Settings,
        rows: Sample,
        validation: Sample | None,
        budget: Budget,
        workers: Workers,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(settings, budget, workers)
        self.given_rows, self._validation = rows, validation
        self.rows = rows = tempered(rows, settings.loss)
        self.exact: list[Fit] = []
        self._checked: set[str] = set()
        self._leader = b"", Formula((0.0,))

        n_rows = int(min(len(rows.y), self._most_rows()))
        self.sample = sample = rows.take(rng.choice(len(rows.y), n_rows, replace=False))
        self.objective = Objective.of(settings.loss, rows)
        self.typical_target = self.objective.centre or float(np.median(sample.y))
        ranges = column_ranges([rows.X, validation.X] if validation else [rows.X])
        shape, box = settings.shape, promised_box(rows.names, *ranges)
        n_pairs = min(_TREND_PAIRS, 3_000_000 // len(box) + PROBE_ROWS)
        self._pairs = shape.rising_pairs(box, sample.X, n_pairs) if shape.trends else None
        self.finisher = Finisher(
            sample=working_rows(sample),
            n_rows=len(rows.y),
            effective_rows=rows.effective_rows,
            is_whole=len(rows.y) <= WORKING_ROWS,
            objective=self.objective,
            box=box,
            writer=Writer(rows.names, {operator.name for operator in settings.operators}),
            max_size=settings.max_size,
            allows=self._allows,
            has_units=settings.dimensions is not None,
        )
        self._check_start()
        self.templates: list[FittedTemplate] = [
            fit_template(template, sample, self.objective, rng) for template in settings.templates
        ]
        frame = (
            dimensionless_frame(settings.dimensions, sample, box)
            if settings.dimensions
            else Frame()
        )
        searched = worth_searching(sample, settings.loss)
        self.space = space = Space(settings, frame, searched, ranges, self._pairs)
        varies = (
            space.scaling.names and np.ptp(space.sample.y) > 1e-14 * np.abs(space.sample.y).max()
        )
        self.discoveries = Discoveries(len(space.sample.y))
        self.linear = space.linear_models() if varies else []
        self.islands = LawIslands(space.views(), settings.n_islands, rng) if varies else None

    def _allows(self, nodes: Sequence[Node]) -> bool:
        dimensions = self.settings.dimensions
        return self.settings.shape.allows(nodes, self._pairs) and (
            dimensions is None or dimensions.is_consistent(nodes)
        )

    def _check_start(self) -> None:
        if (start := self.settings.start) is None:
            return
        if start.size > self.settings.max_size:
            raise ValueError(f"start has {start.size} nodes, which is more than max_size.")
        if not self._allows(start.nodes):
            raise ValueError("start breaks the constraints, or does not have the right units.")
        if not np.isfinite(start(self.rows.X)).all():
            raise ValueError("start is undefined on some of the rows.")

    def _begin(self, islands: LawIslands) -> None:
        for formula in self._starts():
            islands.offer_to_all(formula)

    def _review(self, islands: LawIslands) -> Leader:
        if len(self._layer_rows(islands)) == 1:  # on larger tables, luck gains too little to matter
            self.discoveries.note(islands.best["safe"], islands.n_candidates)
        self._end_if_exact(islands)
        if self.budget.progress > _TRIAL_OF_LAWS and islands.least_loss > LAWLIKE:
            islands.keep_only_safe()
        return self._find_leader(islands)

    def _starts(self) -> Iterator[Sequence[Node]]:
        yield from self.space.starts(self.linear)
        given = [self.settings.start, *self.settings.seeds, *(t.formula for t in self.templates)]
        yield from (f.nodes for f in given if f is not None and self.space.has_users_columns)

    def _end_if_exact(self, islands: LawIslands) -> None:
        """Float32 can only suggest an exact fit. After one, a little more work may shrink it."""
        for name, view in islands.views.items():
            models = archives.envelope(islands.best[name])
            for model in models[models["loss"] < 50 * view.landscape.least_loss][:1]:
                if (key := name + archives.structure(model)) not in self._checked:
                    self._checked.add(key)
                    self._keep_if_exact(self.space.frame.restore(view.to_formula(model)), islands)

    def _keep_if_exact(self, nodes: Sequence[Node], islands: LawIslands) -> None:
        fit = self.finisher.polish(nodes)
        if fit is None or np.mean(fit.errors**2) > 1e-6 or not self._is_exact(fit):
            return
        fit = self.finisher.refine(fit)
        is_telling = len(self.sample.y) >= 2 * len(fit.free) + 2
        is_new = all(len(fit.nodes) < len(other.nodes) for other in self.exact)
        if (
            is_telling
            and is_new
            and self._is_exact(fit)
            and self._allows(fit.nodes)
            and self.settings.can_write(fit.nodes)
        ):
            self.exact.append(fit)
            if self.space.has_users_columns:
                islands.offer_to_all(fit.nodes)
            if len(fit.nodes) <= self.settings.max_size + 2:
                self.budget.end_after(800 * len(fit.nodes) ** 4 + 0.1 * self.budget.done)

    def _is_exact(self, fit: Fit) -> bool:
        errors = Formula(tuple(fit.nodes), self.sample.names)(self.sample.X) - self.sample.y
        with np.errstate(all="ignore"):
            return bool(np.mean(np.square(errors / self.objective.spread)) < EXACT)

    def _find_leader(self, islands: LawIslands) -> Leader:
        models = archives.envelope(islands.best["safe"])
        leader = models[(models["score"] + SIZE_CHARGE * models["size"]).argmin()]
        if leader.tobytes() != self._leader[0] or self.exact:
            nodes = self.space.frame.restore(islands.views["safe"].to_formula(leader))
            tidy = self.exact[-1].nodes if self.exact else self.finisher.tidy(nodes)
            formula = Formula(tuple(tidy or [self.typical_target]), self.rows.names)
            self._leader = leader.tobytes(), formula
        formula = self._leader[1]

        def loss(sample: Sample | None, n_rows: int) -> float:
            if sample is None:
                return math.nan
            sample = sample.take(slice(n_rows))
            return self.objective.in_user_units(self.objective.mean(sample, formula(sample.X)))

        losses = loss(self.sample, islands.n_rows), loss(self._validation, 100_000)
        return Leader(formula, formula.size, float(models["size"].mean()), *losses)

    def state(self) -> State:
        return super().state() | {
            "discoveries": self.discoveries.state(),
            "checked": sorted(self._checked),
            "exact": [Formula(tuple(fit.nodes)) for fit in self.exact],
        }

    def restore(self, state: State) -> None:
        super().restore(state)
        self.discoveries.restore(state["discoveries"])
        if self.islands:
            self.islands.views["safe"].landscape.check_models(state["discoveries"]["leaders"])
        self._checked = set(state["checked"])
        self.exact = [self.finisher.fit(formula.nodes) for formula in state["exact"]]
