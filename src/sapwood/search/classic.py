"""Classic tree GP, with optional layers and bootstrap fitness."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sapwood.formula import Formula
from sapwood.kernels.randomness import new_stream
from sapwood.kernels.threads import Threads
from sapwood.kernels.trees.forest import Evaluator, Forest
from sapwood.kernels.trees.variation import Rules
from sapwood.learning import Generation, Layered
from sapwood.learning.bootstrap import Fitness
from sapwood.learning.overfitting import OverfittingMeasure
from sapwood.operators import Loss, Operator
from sapwood.operators.custom_loss import takes_weights
from sapwood.operators.losses import zero_one

_AGREEMENT = 1e-3  # how closely a float32 loss must match the float64 one, relatively
_MOST_CHECKS = 4  # float64 checks in one generation


@dataclass(frozen=True)
class Settings:
    operators: tuple[Operator, ...]
    loss: Loss
    rules: Rules
    population_size: int
    n_generations: int
    n_elites: int
    init_depth: tuple[int, int]
    fitness: str
    n_replicates: int
    sampling: Layered | None
    needs_finite_validation: bool = False  # for rows split off from the user's own


class WeightedRows(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None = None  # None runs the faster loops

    def take(self, indices: np.ndarray) -> "WeightedRows":
        weights = None if self.weights is None else self.weights[indices]
        return WeightedRows(self.X[indices], self.y[indices], weights)


class Champion(NamedTuple):
    """A generation's best tree on the training rows, with its losses in float64."""

    tree: Forest
    train_loss: float
    validation_loss: float
    size: int
    generation: int


class ClassicSearch:
    """One run. Iterate over it for the generations; `best` is the best of the run so far."""

    def __init__(
        self,
        settings: Settings,
        train: WeightedRows,
        validation: WeightedRows | None,
        columns: Sequence[str],
        rng: np.random.Generator,
        threads: Threads,
    ) -> None:
        self._started = time.perf_counter()
        self.settings, self._columns, self._threads = settings, columns, threads
        self.history: list[Generation] = []
        self.champions: list[Forest] = []  # one for each row of the history
        self.best: Champion | None = None

        def evaluator(rows: WeightedRows, dtype: type) -> Evaluator:
            return Evaluator(rows.X, settings.operators, dtype, rows.y, settings.loss, rows.weights)

        self._exact = evaluator(train, np.float64)
        self._fast = evaluator(train, np.float32) if _suits_float32(train) else self._exact
        self._validation = evaluator(validation, np.float64) if validation else None
        self._stream = new_stream(rng)
        counts_errors = settings.loss is zero_one
        self._chance = 0.5 if counts_errors else _loss_of_a_constant(settings.loss, train)
        self._fitness = Fitness(
            settings.fitness, settings.n_replicates, self._chance, counts_errors, rng
        )

    def formula(self, tree: Forest) -> Formula:
        return tree.formula(self.settings.operators, self._columns)

    def __iter__(self) -> Iterator[Generation]:
        settings, sampling = self.settings, self.settings.sampling
        shallowest, deepest = settings.init_depth
        ramp = np.arange(settings.population_size) // 2 % (deepest - shallowest + 1)
        forest = Forest.plant(shallowest + ramp, settings.rules, self._stream)
        generation = row_evaluations = 0
        layer_rows = sampling.rows(self._exact.n_rows) if sampling else [self._exact.n_rows]

        for layer_number, n_rows in enumerate(layer_rows, start=1):
            layer: list[Generation] = []
            overfitting = OverfittingMeasure()
            champion = None
            if self.best:  # a loss from another layer says nothing about this one
                self.best = self._assess(self.best.tree, n_rows, self.best.generation)
            while True:
                losses, mean_squares = self._fast.moments(forest, n_rows, self._threads)
                champion = self._find_champion(forest, losses, n_rows, generation, champion)
                self._keep_if_best(champion)
                total_size = int(forest.sizes.sum())
                row_evaluations += total_size * n_rows
                record = Generation(
                    generation=generation,
                    layer=layer_number,
                    rows=n_rows,
                    train_loss=champion.train_loss,
                    validation_loss=champion.validation_loss,
                    overfitting=overfitting.update(champion.train_loss, champion.validation_loss),
                    mean_size=total_size / settings.population_size,
                    best_size=champion.size,
                    row_evaluations=row_evaluations,
                    seconds=time.perf_counter() - self._started,
                    write_formula=partial(self.formula, champion.tree),
                )
                layer.append(record)
                self.history.append(record)
                self.champions.append(champion.tree)
                yield record

                if sampling and sampling(layer, settings.n_generations):
                    break
                if generation == settings.n_generations:
                    return
                fitness = self._fitness(losses, mean_squares, n_rows)
                forest = forest.breed(fitness, settings.n_elites, settings.rules, self._stream)
                generation += 1

    def _find_champion(
        self,
        forest: Forest,
        losses: np.ndarray,
        n_rows: int,
        generation: int,
        previous: Champion | None,
    ) -> Champion:
        """The best tree, checked in float64.

        Evolution will exploit float32's rounding if it can. A leader that owes its place to that
        gets its true loss, in `losses` too, and the next one is checked.
        """
        checked = []
        for _ in range(_MOST_CHECKS):
            leader = forest.leaders(losses, 1)[0]
            tree = forest.tree(leader)
            known = previous if previous and previous.tree.equals(tree) else None
            champion = known or self._assess(tree, n_rows, generation)
            checked.append(champion)
            claimed = losses[leader]
            if champion.train_loss <= claimed + _AGREEMENT * (claimed + _AGREEMENT * self._chance):
                break
            losses[losses == claimed] = champion.train_loss
        return min(checked, key=lambda candidate: candidate.train_loss)

    def _assess(self, tree: Forest, n_rows: int, generation: int) -> Champion:
        train_loss = float(self._exact.moments(tree, n_rows, self._threads)[0][0])
        validation_loss = math.nan
        if self._validation:
            validation_loss = float(self._validation.moments(tree, None, self._threads)[0][0])
        return Champion(tree, train_loss, validation_loss, int(tree.sizes[0]), generation)

    def _keep_if_best(self, champion: Champion) -> None:
        best, rounding = self.best, 1e-12 * self._chance
        if best and self.settings.needs_finite_validation:
            is_finite = math.isfinite(champion.validation_loss)
            if is_finite != math.isfinite(best.validation_loss):
                self.best = champion if is_finite else best
                return
        if (
            best is None
            or champion.train_loss < best.train_loss - rounding
            or (champion.train_loss <= best.train_loss + rounding and champion.size < best.size)
        ):
            self.best = champion


def _suits_float32(rows: WeightedRows) -> bool:
    """Whether float32 has the range for every column, and the digits for how it varies."""
    vectors = [rows.y] if rows.weights is None else [rows.y, rows.weights]
    low = np.append(rows.X.min(axis=0), [vector.min() for vector in vectors])
    high = np.append(rows.X.max(axis=0), [vector.max() for vector in vectors])
    size = np.maximum(-low, high)
    in_range = (size == 0) | ((size > 1e-12) & (size < 1e12))
    return bool(np.all(in_range & ((low == high) | (high - low > 1e-3 * size))))


def _loss_of_a_constant(loss: Loss, rows: WeightedRows) -> float:
    _, y, weights = rows
    given: tuple[Any, ...] = ()
    if weights is not None and takes_weights(loss):
        given, weights = (weights,), None
    if weights is None:
        median = np.median(y)
    else:
        order = y.argsort()
        median = y[order[np.cumsum(weights[order]).searchsorted(weights.sum() / 2)]]
    with np.errstate(all="ignore"):
        costs = (loss(y, constant, *given) for constant in (np.average(y, 0, weights), median))
        return float(np.fmin(*(np.average(cost, 0, weights) for cost in costs)))
