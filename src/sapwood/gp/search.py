"""Classic tree GP, with optional layers and bootstrap fitness."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from sapwood.data import Data
from sapwood.data.splitting import shuffled, split_off
from sapwood.formula import Formula
from sapwood.gp.bootstrap import Fitness
from sapwood.gp.layers import Layered, OverfittingMeasure
from sapwood.kernels.randomness import new_stream
from sapwood.kernels.threads import Threads
from sapwood.kernels.trees.forest import Evaluator, Forest
from sapwood.kernels.trees.variation import Rules
from sapwood.losses import Link, Loss
from sapwood.model import Candidate, Generation, Model, Result
from sapwood.operators import Operator

_MOST_COPIES = 5  # the mean of whole weights, up to which their rows are written out
_AGREEMENT = 1e-3  # how closely a float32 loss must match the float64 one, relatively
_MOST_CHECKS = 4  # float64 checks in one generation


@dataclass(frozen=True)
class GeneticOptions:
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


@dataclass(frozen=True, eq=False)
class LazyFormula:
    """A generation's best tree, which is written out only if it is asked for."""

    tree: Forest
    operators: tuple[Operator, ...]
    columns: tuple[str, ...]
    link: Link

    def __call__(self) -> Formula:
        nodes = self.link.undone(self.tree.formula(self.operators, self.columns).nodes)
        return Formula(tuple(nodes), self.columns)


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
        options: GeneticOptions,
        train: Data,
        validation: Data | None,
        rng: np.random.Generator,
        threads: Threads,
    ) -> None:
        self._started = time.perf_counter()
        self.options, self._threads, self._schema = options, threads, train.schema
        self.history: list[Generation] = []
        self.best: Champion | None = None
        is_regression, loss = options.loss.task == "regression", options.loss.unscaled(train)
        # Trees with no constants could only approach a target that never varies.
        self._constant = train.y[0] if is_regression and np.ptp(train.y) == 0 else None

        # Apart, so that runs with and without layers start from the same population.
        sampling_rng, rng = rng.spawn(2)
        self._needs_finite_validation = options.sampling is not None and validation is None
        if options.sampling is not None:
            train = _sorted_if_repeated(train)
            order = shuffled(len(train.y), sampling_rng, None if is_regression else train.y)
            if validation is None:
                order, held_out = split_off(order, options.sampling.validation_fraction)
                validation = train.take(held_out, normalise=False)
            train = train.take(order, normalise=False)

        def evaluator(rows: Data, dtype: type) -> Evaluator:
            return Evaluator(rows.X, options.operators, dtype, rows.y, loss, _weights(rows))

        self._exact = evaluator(train, np.float64)
        self._fast = evaluator(train, np.float32) if _suits_float32(train) else self._exact
        self._validation = evaluator(validation, np.float64) if validation else None
        self._stream = new_stream(rng)
        self._baseline = 0.5 if loss.counts_errors else _loss_of_a_constant(loss, train)
        self._fitness = Fitness(
            options.fitness, options.n_replicates, self._baseline, loss.counts_errors, rng
        )

    def _lazy(self, tree: Forest) -> LazyFormula:
        options = self.options
        return LazyFormula(tree, options.operators, self._schema.variables, options.loss.link)

    def result(self, best: Champion) -> Result:
        loss, names = self.options.loss, self._schema.variables
        formula = self._lazy(best.tree)()
        formula = formula if self._constant is None else Formula((self._constant,), names)
        link = "identity" if loss.task == "regression" else "sign"
        model = Model(self._schema, (formula,), loss.task, link)
        front = [Candidate(model, best.train_loss, best.validation_loss)]
        return replace(Result.of(front, 0, loss, self.history), best_generation=best.generation)

    def __iter__(self) -> Iterator[Generation]:
        options, sampling = self.options, self.options.sampling
        shallowest, deepest = options.init_depth
        ramp = np.arange(options.population_size) // 2 % (deepest - shallowest + 1)
        forest = Forest.plant(shallowest + ramp, options.rules, self._stream)
        generation = row_evaluations = 0
        leader = None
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
                if not leader or leader.tree is not champion.tree:
                    leader = self._lazy(champion.tree)
                total_size = int(forest.sizes.sum())
                row_evaluations += total_size * n_rows
                record = Generation(
                    generation=generation,
                    layer=layer_number,
                    rows=n_rows,
                    train_loss=champion.train_loss,
                    validation_loss=champion.validation_loss,
                    overfitting=overfitting.update(champion.train_loss, champion.validation_loss),
                    mean_size=total_size / options.population_size,
                    best_size=champion.size,
                    row_evaluations=row_evaluations,
                    seconds=time.perf_counter() - self._started,
                    write_formula=leader,
                )
                layer.append(record)
                self.history.append(record)
                yield record

                if sampling and sampling(layer, options.n_generations):
                    break
                if generation == options.n_generations:
                    return
                fitness = self._fitness(losses, mean_squares, n_rows)
                forest = forest.breed(fitness, options.n_elites, options.rules, self._stream)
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
            if champion.train_loss <= claimed + _AGREEMENT * (
                claimed + _AGREEMENT * self._baseline
            ):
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
        best, rounding = self.best, 1e-12 * self._baseline
        if best and self._needs_finite_validation:  # those rows are the user's own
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


def _suits_float32(rows: Data) -> bool:
    """Whether float32 has the range for every column, and the digits for how it varies."""
    vectors = [rows.y, rows.weights]
    low = np.append(rows.X.min(axis=0), [vector.min() for vector in vectors])
    high = np.append(rows.X.max(axis=0), [vector.max() for vector in vectors])
    size = np.maximum(-low, high)
    in_range = (size == 0) | ((size > 1e-12) & (size < 1e12))
    return bool(np.all(in_range & ((low == high) | (high - low > 1e-3 * size))))


def _loss_of_a_constant(loss: Loss, rows: Data) -> float:
    y, weights = rows.y, _weights(rows)
    given: tuple[Any, ...] = ()
    if weights is not None and loss.takes_weights:
        given, weights = (weights,), None
    if weights is None:
        median = np.median(y)
    else:
        order = y.argsort()
        median = y[order[np.cumsum(weights[order]).searchsorted(weights.sum() / 2)]]
    with np.errstate(all="ignore"):
        costs = (loss(y, constant, *given) for constant in (np.average(y, 0, weights), median))
        return float(np.fmin(*(np.average(cost, 0, weights) for cost in costs)))


def _weights(rows: Data) -> np.ndarray | None:
    """None runs the faster loops."""
    return None if (rows.weights == 1).all() else rows.weights


def with_weights(rows: Data, weights: np.ndarray, loss: Loss) -> Data:
    """Small whole weights become copies, so that layers and replicates count them too."""
    kept = np.flatnonzero(weights)
    if len(kept) < 2:
        raise ValueError("sample_weight must be above 0 for at least two rows.")
    if weights[kept].mean() <= _MOST_COPIES and not (weights % 1).any() and not loss.takes_weights:
        return rows.take(np.repeat(kept, weights[kept].astype(np.intp)))
    return rows._replace(weights=weights).take(kept, normalise=False)


def _sorted_if_repeated(rows: Data) -> Data:
    """Repeated rows must get the layers that whole weights get, in whichever order those came."""
    alike = np.flatnonzero(rows.y[1:] == rows.y[:-1])
    for column in rows.X.T:
        alike = alike[column[alike] == column[alike + 1]]
    return rows.take(np.lexsort((rows.y, *rows.X.T)), normalise=False) if len(alike) else rows


def staged_outputs(leaders: Sequence[Callable[[], Formula]], X: np.ndarray) -> Iterator[np.ndarray]:
    """Each leader's values. The kernels evaluate a tree faster than it can be written out."""
    evaluator = None
    for leader, generations in groupby(leaders):
        if isinstance(leader, LazyFormula):
            evaluator = evaluator or Evaluator(X, leader.operators, np.float64)
            outputs = leader.link.prediction(evaluator.outputs(leader.tree)[0])
        else:
            outputs = leader()(X)
        yield from (outputs for _ in generations)
