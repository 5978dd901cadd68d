"""The default search for a numeric target."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from sapwood.data import Data
from sapwood.data.outliers import down_weighted, without_outliers
from sapwood.data.splitting import Partition
from sapwood.fitting.constants import Fit
from sapwood.fitting.finishing import WORKING_ROWS, Finisher, working_rows
from sapwood.fitting.templates import fit_template
from sapwood.formula import Formula, Node
from sapwood.formula.writing import Writer
from sapwood.kernels.terms.records import PROBE_ROWS, TREE
from sapwood.kernels.terms.tuning import TUNING
from sapwood.priors.criterion import EXACT, FEW_CANDIDATES, LAWLIKE, Criterion
from sapwood.search import archives
from sapwood.search.budget import Budget
from sapwood.search.islands import State, Workers
from sapwood.search.loop import EpochSearch, Leader
from sapwood.search.options import Options
from sapwood.search.pi_groups import PiGroups, pi_groups
from sapwood.search.scaling import column_ranges, promised_box
from sapwood.search.space import SearchSpace
from sapwood.search.transforms import TransformIslands

_RISING_PAIRS = 30_000


class Discoveries:
    """When each model was found.

    On a small table, a longer search finds formulas that fit the noise ever better, and they push
    the honest ones out of the archive. So early leaders are kept, and each model is later penalised
    for the candidates that had been tried when it turned up.
    """

    def __init__(self, criterion: Criterion, n_rows: int) -> None:
        self._criterion, self._n_rows = criterion, n_rows
        self._found_after: dict[str, int] = {}
        self._leaders: dict[str, np.ndarray] = {}
        self._next_milestone = FEW_CANDIDATES / 2

    def note(self, archive: np.ndarray, n_candidates: int) -> None:
        models = archives.front(archive)
        for model in models:
            self._found_after.setdefault(archives.structure(model), n_candidates)
        if n_candidates >= self._next_milestone:
            self._next_milestone = TUNING.between_milestones * n_candidates
            for model in self._criterion.leaders_by_cost(models, self._n_rows):
                self._leaders[archives.structure(model)] = model

    def with_early_leaders(self, models: np.ndarray) -> np.ndarray:
        known = set(map(archives.structure, models))
        early = [m for key, m in self._leaders.items() if key not in known and m["size"] > 1]
        return np.concatenate([models, np.array(early, models.dtype)])

    def found_after(self, model: np.ndarray) -> int | None:
        return self._found_after.get(archives.structure(model))

    def state(self) -> State:
        return {
            "found_after": dict(self._found_after),
            "leaders": np.array(list(self._leaders.values()), TREE),
            "next_milestone": self._next_milestone,
        }

    def restore(self, state: State) -> None:
        self._found_after, self._next_milestone = state["found_after"], state["next_milestone"]
        self._leaders = {archives.structure(model): model for model in state["leaders"]}


class RegressionSearch(EpochSearch[TransformIslands]):
    """`rows` are the training rows, and `sample` is as many of them, shuffled, as it sees."""

    def __init__(
        self,
        options: Options,
        partition: Partition,
        budget: Budget,
        workers: Workers,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(options, budget, workers)
        self.partition, validation = partition, partition.validation
        self.rows = rows = self.as_weighted(partition.train)
        self.exact: list[Fit] = []
        self._checked: set[str] = set()
        self._leader = b"", Formula((0.0,))

        n_rows = int(min(len(rows.y), self._most_rows()))
        self.sample = sample = rows.take(rng.choice(len(rows.y), n_rows, replace=False))
        self.loss = options.loss.scaled_to(rows)
        self.typical_target = self.loss.centre or float(np.median(sample.y))
        ranges = column_ranges([rows.X, validation.X] if validation else [rows.X])
        constraints, box = options.constraints, promised_box(rows.names, *ranges)
        n_pairs = min(_RISING_PAIRS, 3_000_000 // len(box) + PROBE_ROWS)
        self._pairs = (
            constraints.rising_pairs(box, sample.X, n_pairs) if constraints.monotonic else None
        )
        self.finisher = Finisher(
            data=working_rows(sample),
            n_rows=len(rows.y),
            kish_size=rows.effective_size,
            is_whole=len(rows.y) <= WORKING_ROWS,
            loss=self.loss,
            box=box,
            writer=Writer(rows.names, {operator.name for operator in options.operators}),
            max_size=options.max_size,
            allows=self._allows,
            has_units=options.dimensions is not None,
        )
        self._check_start()
        self.templates = [
            fit_template(template, sample, self.loss, rng) for template in options.templates
        ]
        pi = pi_groups(options.dimensions, sample, box) if options.dimensions else PiGroups()
        searched = without_outliers(sample) if self.loss.is_quadratic else sample
        self.space = space = SearchSpace(options, pi, searched, ranges, self._pairs)
        varies = (
            space.scaling.names and np.ptp(space.sample.y) > 1e-14 * np.abs(space.sample.y).max()
        )
        self.discoveries = Discoveries(options.criterion, len(space.sample.y))
        self.linear = space.linear_models() if varies else []
        self.islands = (
            TransformIslands(space.subproblems(), options.n_islands, rng) if varies else None
        )

    def as_weighted(self, data: Data) -> Data:
        """The rows as they count in the search and in the choice."""
        return down_weighted(data) if self.options.loss.is_robust else data

    def _allows(self, nodes: Sequence[Node]) -> bool:
        dimensions = self.options.dimensions
        return self.options.constraints.allows(nodes, self._pairs) and (
            dimensions is None or dimensions.is_consistent(nodes)
        )

    def _check_start(self) -> None:
        if (start := self.options.start) is None:
            return
        if start.size > self.options.max_size:
            raise ValueError(f"start has {start.size} nodes, which is more than max_size.")
        if not self._allows(start.nodes):
            raise ValueError("start breaks the constraints, or does not have the right units.")
        if not np.isfinite(start(self.rows.X)).all():
            raise ValueError("start is undefined on some of the rows.")

    def _begin(self, islands: TransformIslands) -> None:
        for formula in self._starts():
            islands.offer_to_all(formula)

    def _review(self, islands: TransformIslands) -> Leader:
        if (
            len(self._layer_rows(islands)) == 1
        ):  # on larger tables, chance gains too little to matter
            self.discoveries.note(islands.best["safe"], islands.n_candidates)
        self._end_if_exact(islands)
        if self.budget.progress > TUNING.trial_of_laws and islands.least_loss > LAWLIKE:
            islands.keep_only_safe()
        return self._find_leader(islands)

    def _starts(self) -> Iterator[Sequence[Node]]:
        yield from self.space.starts(self.linear)
        seeds = [seed.formulas[0] for seed in self.options.seeds]
        given = [self.options.start, *seeds, *(t.formula for t in self.templates)]
        yield from (f.nodes for f in given if f is not None and self.space.has_users_columns)

    def _end_if_exact(self, islands: TransformIslands) -> None:
        """Float32 can only suggest an exact fit. After one, a little more work may shrink it."""
        for name, subproblem in islands.subproblems.items():
            models = archives.front(islands.best[name])
            for model in models[models["loss"] < 50 * subproblem.problem.least_loss][:1]:
                if (key := name + archives.structure(model)) not in self._checked:
                    self._checked.add(key)
                    self._keep_if_exact(
                        self.space.pi.restore(subproblem.to_formula(model)), islands
                    )

    def _keep_if_exact(self, nodes: Sequence[Node], islands: TransformIslands) -> None:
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
            and self.options.can_write(fit.nodes)
        ):
            self.exact.append(fit)
            if self.space.has_users_columns:
                islands.offer_to_all(fit.nodes)
            if len(fit.nodes) <= self.options.max_size + 2:
                self.budget.end_after(800 * len(fit.nodes) ** 4 + 0.1 * self.budget.done)

    def _is_exact(self, fit: Fit) -> bool:
        errors = Formula(tuple(fit.nodes), self.sample.names)(self.sample.X) - self.sample.y
        with np.errstate(all="ignore"):
            return bool(np.mean(np.square(errors / self.loss.spread)) < EXACT)

    def _find_leader(self, islands: TransformIslands) -> Leader:
        models = archives.front(islands.best["safe"])
        leader = self.options.criterion.leader(models)
        if leader.tobytes() != self._leader[0] or self.exact:
            nodes = self.space.pi.restore(islands.subproblems["safe"].to_formula(leader))
            tidy = self.exact[-1].nodes if self.exact else self.finisher.tidy(nodes)
            formula = Formula(tuple(tidy or [self.typical_target]), self.rows.names)
            self._leader = leader.tobytes(), formula
        formula = self._leader[1]

        def loss(sample: Data | None, n_rows: int) -> float:
            if sample is None:
                return math.nan
            sample = sample.take(slice(n_rows))
            return self.loss.in_user_units(self.loss.mean(sample, formula(sample.X)))

        losses = loss(self.sample, islands.n_rows), loss(self.partition.validation, 100_000)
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
            self.islands.subproblems["safe"].problem.check_models(state["discoveries"]["leaders"])
        self._checked = set(state["checked"])
        self.exact = [self.finisher.fit(formula.nodes) for formula in state["exact"]]
