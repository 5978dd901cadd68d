"""The default search for a numeric target."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from sapwood.data import Data
from sapwood.data.outliers import down_weighted, has_a_stray_cell, without_outliers
from sapwood.data.splitting import Partition
from sapwood.fitting.constants import Fit
from sapwood.fitting.finishing import WORKING_ROWS, Finisher, working_rows
from sapwood.fitting.templates import fit_template
from sapwood.formula import Formula, Node
from sapwood.formula.writing import Writer
from sapwood.kernels.terms.tuning import TUNING
from sapwood.losses.noise import Noise
from sapwood.priors.criterion import EXACT, LAWLIKE
from sapwood.search import archives
from sapwood.search.budget import Budget
from sapwood.search.islands import State, Workers
from sapwood.search.loop import EpochSearch, Leader
from sapwood.search.moves.schedule import Schedule, has_all_digits
from sapwood.search.options import Options
from sapwood.search.pi_groups import PiGroups, pi_groups
from sapwood.search.pilots import Pilot, first_pilots, likeliest, refitted_without_worst_rows
from sapwood.search.scaling import column_ranges, promised_box
from sapwood.search.space import SearchSpace
from sapwood.search.subproblem import Subproblem
from sapwood.search.transforms import TransformIslands

Weighted = tuple[Data, Data, np.ndarray]
_ROUNDING = 1e-25  # a loss that is left by float64 alone
_FAR_CLOSER = 1e5  # a ratio of losses
_NODES_OF_A_TERM, _SHORT = 8, 16


class RegressionSearch(EpochSearch[TransformIslands]):
    """`rows` are the training rows, and `sample` is as many of them, shuffled, as it sees.

    If it infers the noise, `pilot` is the likeliest formula so far. The rows are weighted by the
    errors that are to be expected around it, and weighted anew as it improves.
    """

    def __init__(
        self,
        options: Options,
        partition: Partition,
        budget: Budget,
        workers: Workers,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(options, budget, workers)
        self.partition, (rows, validation, _) = partition, partition
        self.strays = rows.take(slice(0), normalise=False)
        if options.infers_noise and (is_stray := has_a_stray_cell(rows)).any():
            self.strays, rows = rows.take(is_stray), rows.take(~is_stray)
        self.rows = rows
        self.exact: list[Fit] = []
        self._checked: set[str] = set()
        self._is_brief = budget.seconds_left < TUNING.least_time_for_transforms
        self._leader = b"", Formula((0.0,))

        n_rows = int(min(len(rows.y), self._most_rows()))
        self.unweighted_sample = sample = rows.take(rng.choice(len(rows.y), n_rows, replace=False))
        self.ranges = ranges = column_ranges([rows.X, validation.X] if validation else [rows.X])
        constraints, self._box = options.constraints, promised_box(rows.names, *ranges)
        self._conditions = constraints.shape.conditions(self._box, sample.X, np.ptp(rows.y) or 1)
        self._check_start()
        units = options.dimensions
        self._pi = pi_groups(units, sample, self._box) if units else PiGroups()
        self.pilot, self.noise = Pilot(Formula((0.0,), rows.names)), Noise()
        plain = sample if options.infers_noise else self.weighted(sample)[0]
        loss = options.loss.scaled_to(plain)
        self.templates = [fit_template(one, plain, loss, rng) for one in options.templates]
        if options.infers_noise:
            given = [Pilot(one.formula, 0, len(one.constants)) for one in self.templates]
            self.pilot, self.noise = likeliest(first_pilots(sample) + given, sample)
        self._schedule = Schedule(options, budget, has_all_digits(sample.y))
        subproblems = self._weigh()
        self.islands = (
            TransformIslands(subproblems, options.n_islands, rng) if subproblems else None
        )

    @property
    def final_rows(self) -> Data:
        """`rows`, and those of any groups that were held out."""
        train, _, whole = self.partition
        if whole is train:
            return self.rows
        return whole.take(~has_a_stray_cell(whole)) if len(self.strays.y) else whole

    def weighted(self, data: Data) -> Weighted:
        """The rows for fitting constants, the same for judging forms, and which are outliers."""
        if not self.options.infers_noise:
            data = down_weighted(data) if self.options.loss.is_robust else data
            return data, data, np.zeros(len(data.y), bool)
        precisions, tails, is_outlier = self.noise.weigh(data, self.pilot.formula(data.X))
        weights = data.weights * precisions
        fitting = weights * ~is_outlier * (tails if self.noise.power == 1 else 1)
        return _with_weights(data, fitting), _with_weights(data, weights * tails), is_outlier

    def _weigh(self, weighted: Weighted | None = None) -> dict[str, Subproblem]:
        """Set all that depends on the weights. There are no subproblems if nothing varies."""
        options, n_rows = self.options, len(self.rows.y)
        self.sample, searched, _ = weighted or self.weighted(self.unweighted_sample)
        self._weights = searched.weights
        self.loss = options.loss.scaled_to(self.sample)
        self.typical_target = self.loss.centre or float(np.median(self.sample.y))
        self.finisher = Finisher(
            data=working_rows(self.sample),
            n_rows=n_rows,
            kish_size=self.rows.effective_size,
            is_whole=n_rows <= WORKING_ROWS,
            loss=self.loss,
            box=self._box,
            writer=Writer(self.rows.names, {operator.name for operator in options.operators}),
            max_size=options.max_size,
            allows=self._allows,
            has_units=options.dimensions is not None,
            conditions=self._conditions,
        )
        if self.loss.is_quadratic and not options.infers_noise:
            searched = without_outliers(searched)
        self.space = space = self._space_of(searched)
        varies = np.ptp(space.sample.y) > 1e-14 * np.abs(space.sample.y).max()
        return self._subproblems(searched) if varies and space.scaling.names else {}

    def _space_of(self, rows: Data) -> SearchSpace:
        return SearchSpace(self.options, self._pi, rows, self.ranges, self._conditions)

    def _subproblems(self, searched: Data) -> dict[str, Subproblem]:
        """One island keeps to even errors, in case the first guess at the noise is wrong."""
        if self.noise.power < 1 and self._is_brief:
            return {"safe": self.space.subproblem()}
        if not self.noise.power:
            subproblems = self.space.subproblems(None)
            return subproblems | (
                {"even": subproblems["safe"]} if self.options.infers_noise else {}
            )
        # A law is near the target itself, however rough the pilot is.
        scales = self.noise.scale(searched.y)
        relative = self.unweighted_sample.weights * (scales.min() / scales) ** 2
        means = self.pilot.formula(searched.X)
        even = searched.weights * self.noise.relative_scales(searched, means) ** 2
        subproblems = self.space.subproblems(_with_weights(searched, relative))
        return subproblems | {"even": self._space_of(_with_weights(searched, even)).subproblem()}

    def _infer_noise(self, islands: TransformIslands) -> None:
        """Weighting the rows anew takes time, so small changes are let be."""
        pilots = [self.pilot]
        for name, subproblem in islands.subproblems.items():
            leader = self.options.criterion.leader(archives.front(islands.best[name]))
            nodes = self._pi.restore(subproblem.to_formula(leader))
            n_constants = sum(
                subproblem.problem.primitives[code].constant > 0
                for code in leader["nodes"]["code"][: leader["length"]]
            )
            pilots.append(
                Pilot(Formula(tuple(nodes), self.rows.names), float(leader["cost"]), n_constants)
            )
        before = self.pilot, self.noise
        self.pilot, self.noise = likeliest(pilots, self.unweighted_sample)
        weighted = self.weighted(self.unweighted_sample)
        changes = np.abs(np.log((weighted[1].weights + 1e-300) / (self._weights + 1e-300)))
        if changes.max() > 2 or changes.mean() > 0.2:
            islands.move_to(self._weigh(weighted))
        else:
            self.pilot, self.noise = before

    def reconsider_outliers(self, formulas: Sequence[Formula]) -> bool:
        """A pilot may have bent to fit a few wrong rows. If so, they are weighted as outliers."""
        sample, islands = self.unweighted_sample, self.islands
        if not (self.options.infers_noise and islands and islands.n_rows) or self.exact:
            return False
        rivals = refitted_without_worst_rows(formulas, self.pilot, working_rows(self.sample))
        if not rivals:
            return False
        pilot, noise = likeliest([self.pilot, *rivals], sample)
        if pilot is self.pilot:
            return False
        self.pilot, self.noise = pilot, noise
        islands.move_to(self._weigh())
        if self.space.has_users_columns:
            islands.offer_to_all(pilot.formula.nodes)
        return True

    def _allows(self, nodes: Sequence[Node]) -> bool:
        dimensions = self.options.dimensions
        return self.options.constraints.allows(nodes, self._conditions) and (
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
            self.options.infers_noise
            and not self.exact
            and (len(self.history) % 2 or not self.history)
        ):
            self._infer_noise(islands)
        self._end_if_exact(islands)
        self._take_proposals(islands)
        # Errors in proportion may be those of a rough fit to a law that spans decades.
        is_lawlike = islands.least_loss < LAWLIKE or self.noise.power == 1
        if self.budget.progress > TUNING.trial_of_laws and not is_lawlike:
            work = max(self.budget.planned, self.budget.total, 1.0)
            islands.keep_only_safe(math.ceil(work / TUNING.least_for_an_island))
        return self._find_leader(islands)

    def _take_proposals(self, islands: TransformIslands) -> None:
        """An exact fit may still be only a series for the law, if it is rough or long."""
        is_rough = bool(self.exact) and self.exact[-1].loss > _ROUNDING
        proposals = self._schedule(self.space, islands, is_ending=is_rough)
        while not any(f.loss < _ROUNDING and len(f.nodes) < _SHORT for f in self.exact[-1:]):
            if (nodes := next(proposals, None)) is None:
                return
            self._keep_if_exact(self._pi.restore(nodes), islands)
            islands.offer_to_all(nodes)

    def is_mere_approximation(self, loss: float) -> bool:
        """Whether the exact fit is far closer, although both would count as exact."""
        return bool(self.exact) and _is_far_closer(self.exact[-1].loss, loss) and loss < 10 * EXACT

    def _starts(self) -> Iterator[Sequence[Node]]:
        yield from self.space.starts()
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
        is_new = not self.exact or _is_better(fit, self.exact[-1])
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
        return self.loss.mean(
            self.sample, Formula(tuple(fit.nodes), self.sample.names)(self.sample.X)
        ) < EXACT ** (self.loss.order / 2)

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

        losses = (
            loss(self.unweighted_sample, islands.n_rows),
            loss(self.partition.validation, 100_000),
        )
        return Leader(formula, formula.size, float(models["size"].mean()), *losses)

    def state(self) -> State:
        return super().state() | {
            "is_brief": self._is_brief,
            "pilot": list(self.pilot),
            "noise": [self.noise.power, self.noise.floor],
            "moves": self._schedule.state(),
            "checked": sorted(self._checked),
            "exact": [Formula(tuple(fit.nodes)) for fit in self.exact],
        }

    def restore(self, state: State) -> None:
        self.pilot, self.noise = Pilot(*state["pilot"]), Noise(*state["noise"])
        self._is_brief = bool(state["is_brief"])
        subproblems = self._weigh()
        self._schedule.restore(state["moves"])
        if self.islands:
            self.islands.subproblems |= subproblems
        super().restore(state)
        self._checked = set(state["checked"])
        self.exact = [self.finisher.fit(formula.nodes) for formula in state["exact"]]


def _with_weights(data: Data, weights: np.ndarray) -> Data:
    return data._replace(weights=weights / weights.mean())


def _is_far_closer(loss: float, other: float) -> bool:
    return other > _FAR_CLOSER * loss + _ROUNDING


def _is_better(fit: Fit, other: Fit) -> bool:
    """Of two exact fits, the smaller, unless the rows have the digits to tell them apart."""
    is_smaller = len(fit.nodes) < len(other.nodes) and not _is_far_closer(other.loss, fit.loss)
    is_no_series = fit.loss < _ROUNDING or len(fit.nodes) <= len(other.nodes) + _NODES_OF_A_TERM
    return is_smaller or (is_no_series and _is_far_closer(fit.loss, other.loss))
