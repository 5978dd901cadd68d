"""The default search's loop: epochs of the islands, over growing layers of rows."""

import math
import time
from collections.abc import Iterator, Sequence

import numpy as np

from sapwood.formula import Formula, Node
from sapwood.formula.writing import Writer
from sapwood.kernels.terms.records import LAWLIKE, PROBE_ROWS
from sapwood.learning import Generation, Layered
from sapwood.learning.choice import SIZE_CHARGE
from sapwood.learning.constants import Fit
from sapwood.learning.objective import Objective, Sample
from sapwood.learning.overfitting import OverfittingMeasure
from sapwood.learning.snapping import EXACT
from sapwood.learning.templates import FittedTemplate, fit_template
from sapwood.search.symbolic import archives
from sapwood.search.symbolic.budget import Budget
from sapwood.search.symbolic.discoveries import Discoveries
from sapwood.search.symbolic.finishing import WORKING_ROWS, Finisher, working_rows
from sapwood.search.symbolic.frame import Frame, dimensionless_frame
from sapwood.search.symbolic.islands import Islands, Workers
from sapwood.search.symbolic.scaling import column_ranges, promised_box
from sapwood.search.symbolic.settings import Settings
from sapwood.search.symbolic.space import Space

_FIRST_LAYER_ROWS = 256
_GROWTH = 3
_TRIAL_OF_LAWS = 0.2  # the share of the budget by which the data must look like a law
_TREND_PAIRS = 30_000


class SymbolicSearch:
    """One run. Iterate over it for the epochs; `islands` holds the best models so far.

    `rows` are the training rows, and `sample` is as many of them, shuffled, as the search sees.
    """

    def __init__(
        self,
        settings: Settings,
        rows: Sample,
        validation: Sample | None,
        budget: Budget,
        workers: Workers,
        rng: np.random.Generator,
    ) -> None:
        self._started = time.perf_counter()
        self.settings, self.rows, self.budget = settings, rows, budget
        self._validation, self._workers = validation, workers
        self.history: list[Generation] = []
        self.exact: list[Fit] = []
        self._checked: set[bytes] = set()
        self._leader = b"", Formula((0.0,))

        n_rows = min(len(rows.y), self._most_rows())
        self.sample = sample = rows.take(rng.choice(len(rows.y), n_rows, replace=False))
        self.objective = Objective.of(settings.loss, rows)
        ranges = column_ranges([rows.X, validation.X] if validation else [rows.X])
        shape, box = settings.shape, promised_box(rows.names, *ranges)
        n_pairs = min(_TREND_PAIRS, 3_000_000 // len(box) + PROBE_ROWS)
        self._pairs = shape.rising_pairs(box, sample.X, n_pairs) if shape.trends else None
        self.finisher = Finisher(
            sample=working_rows(sample),
            evidence=rows.effective_rows,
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
        self.space = space = Space(settings, frame, sample, ranges, self._pairs)
        varies = (
            space.scaling.names and np.ptp(space.sample.y) > 1e-14 * np.abs(space.sample.y).max()
        )
        self.discoveries = Discoveries(len(space.sample.y))
        self.linear = space.linear_models() if varies else []
        self.islands = Islands(space.views(), settings.n_islands, rng) if varies else None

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

    def _most_rows(self) -> int:
        """More rows than this would leave too few steps; they serve the final constants only."""
        if "layers" in self.settings.without:
            return len(self.rows.y)
        return int(min(max(12_000 * math.sqrt(self.budget.planned / 1e9), 2000), 100_000))

    def _layer_rows(self) -> list[int]:
        n_rows = len(self.space.sample.y)
        if "layers" in self.settings.without:
            return [n_rows]
        n_layers = 1 + max(0, math.floor(math.log(n_rows / _FIRST_LAYER_ROWS, _GROWTH) + 0.3))
        return Layered(n_layers, _GROWTH).rows(n_rows)

    def __iter__(self) -> Iterator[Generation]:
        islands, budget, layer_rows = self.islands, self.budget, self._layer_rows()
        layer = 0
        while islands and (work := budget.next_epoch()):
            share = (budget.done + work) / max(budget.total, budget.done + work)
            due = min(1 + int(share * len(layer_rows)), len(layer_rows))
            if due > layer:
                islands.use_rows(layer_rows[due - 1])
                for formula in self._starts() if layer == 0 else ():
                    islands.offer(formula)
                layer, overfitting = due, OverfittingMeasure()
            islands.advance(work, budget.seconds_left, self._workers)
            budget.done += work
            if len(layer_rows) == 1:  # on larger tables, luck gains too little to matter
                self.discoveries.note(islands.best["safe"], islands.n_candidates)
            self._end_if_exact(islands)
            if budget.progress > _TRIAL_OF_LAWS and islands.least_loss > LAWLIKE:
                islands.keep_only_safe()
            self.history.append(self._record(islands, layer, overfitting))
            yield self.history[-1]

    def _starts(self) -> Iterator[Sequence[Node]]:
        yield from self.space.starts(self.linear)
        given = [self.settings.start, *self.settings.seeds, *(t.formula for t in self.templates)]
        yield from (f.nodes for f in given if f is not None and self.space.has_users_columns)

    def _end_if_exact(self, islands: Islands) -> None:
        """Float32 can only suggest an exact fit. After one, a little more work may shrink it."""
        for name, view in islands.views.items():
            models = archives.envelope(islands.best[name])
            for model in models[models["loss"] < 50 * view.landscape.least_loss][:1]:
                if (key := name.encode() + archives.structure(model)) not in self._checked:
                    self._checked.add(key)
                    self._keep_if_exact(self.space.frame.restore(view.to_formula(model)), islands)

    def _keep_if_exact(self, nodes: Sequence[Node], islands: Islands) -> None:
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
                islands.offer(fit.nodes)
            if len(fit.nodes) <= self.settings.max_size + 2:
                self.budget.end_after(800 * len(fit.nodes) ** 4 + 0.1 * self.budget.done)

    def _is_exact(self, fit: Fit) -> bool:
        errors = Formula(tuple(fit.nodes), self.sample.names)(self.sample.X) - self.sample.y
        with np.errstate(all="ignore"):
            return bool(np.mean(np.square(errors / self.objective.spread)) < EXACT)

    def _record(self, islands: Islands, layer: int, overfitting: OverfittingMeasure) -> Generation:
        models = archives.envelope(islands.best["safe"])
        leader = models[(models["score"] + SIZE_CHARGE * models["size"]).argmin()]
        if leader.tobytes() != self._leader[0] or self.exact:
            nodes = self.space.frame.restore(islands.views["safe"].to_formula(leader))
            tidy = self.exact[-1].nodes if self.exact else self.finisher.tidy(nodes)
            formula = Formula(tuple(tidy or [self.objective.centre]), self.rows.names)
            self._leader = leader.tobytes(), formula
        formula = self._leader[1]

        def loss(sample: Sample | None, n_rows: int) -> float:
            if sample is None:
                return math.nan
            sample = sample.take(slice(n_rows))
            return self.objective.in_user_units(self.objective.mean(sample, formula(sample.X)))

        train_loss = loss(self.sample, islands.n_rows)
        validation_loss = loss(self._validation, 100_000)
        return Generation(
            generation=len(self.history),
            layer=layer,
            rows=islands.n_rows,
            train_loss=train_loss,
            validation_loss=validation_loss,
            overfitting=overfitting.update(train_loss, validation_loss),
            mean_size=float(models["size"].mean()),
            best_size=formula.size,
            row_evaluations=islands.row_evaluations,
            seconds=time.perf_counter() - self._started,
            write_formula=lambda: formula,
        )
