"""Classic tree GP, with optional layers and bootstrap fitness."""

import math
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sapwood.data import Data
from sapwood.formula import Formula
from sapwood.gp.bootstrap import Fitness
from sapwood.gp.layers import OverfittingMeasure
from sapwood.gp.leaders import LazyFormula
from sapwood.gp.options import GeneticOptions
from sapwood.gp.rows import for_layers, loss_of_a_constant, suits_float32, uneven_weights
from sapwood.kernels.randomness import new_stream
from sapwood.kernels.threads import Threads
from sapwood.kernels.trees.evaluator import Evaluator
from sapwood.kernels.trees.forest import Forest, Tree
from sapwood.model import Candidate, Generation, Model, Result

_AGREEMENT = 1e-3  # how closely a float32 loss must match the float64 one, relatively
_MOST_CHECKS = 4  # float64 checks in one generation
_MOST_AHEAD = 10  # generations bred in one call


class Champion(NamedTuple):
    """A generation's best tree on the training rows, with its losses in float64."""

    tree: Tree
    train_loss: float
    validation_loss: float
    generation: int


class State(NamedTuple):
    """A run as of its last scoring. All else follows from the rows, the seed and the history."""

    forest: Forest
    champion: Champion
    best: Champion
    n_records: int  # of the history
    layer_start: int  # the layer's first record
    first_generation: int  # from which `n_generations` count
    stream: int
    fitness: Any


class ClassicSearch:
    """One run. Iterate over it for the generations."""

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
        self.state: State | None = None  # replaced in one step, so that Ctrl-C finds it whole
        sampling, loss = options.sampling, options.loss.unscaled(train)
        # Trees with no constants could only approach a target that never varies.
        is_constant = options.loss.task == "regression" and np.ptp(train.y) == 0
        self._constant = train.y[0] if is_constant else None

        # Apart, so that runs with and without layers start from the same population.
        sampling_rng, rng = rng.spawn(2)
        self._needs_finite_validation = sampling is not None and validation is None
        if sampling is not None:
            train, validation = for_layers(train, validation, sampling, options.loss, sampling_rng)
        self._layer_rows = sampling.rows(len(train.y)) if sampling else [len(train.y)]

        def evaluator(rows: Data, dtype: type) -> Evaluator:
            return Evaluator(rows.X, options.operators, dtype, rows.y, loss, uneven_weights(rows))

        self._exact = evaluator(train, np.float64)
        self._fast = evaluator(train, np.float32) if suits_float32(train) else self._exact
        self._validation = evaluator(validation, np.float64) if validation else None
        self._stream = new_stream(rng)
        self._baseline = 0.5 if loss.counts_errors else loss_of_a_constant(loss, train)
        self._fitness = Fitness(
            options.fitness, options.n_replicates, self._baseline, loss.counts_errors, rng
        )
        self._overfitting = OverfittingMeasure()
        self._ahead: list[tuple[Forest, np.ndarray, int]] = []
        self._n_unbroken = 0  # generations since the layer began or a loss was mended

    def restore(self, state: State, history: list[Generation]) -> None:
        """Go on from a state of this same run."""
        self._follow_on(history)
        for record in self.history[state.layer_start :]:
            self._overfitting.update(record.train_loss, record.validation_loss)
        self._stream[0], self._fitness.state = state.stream, state.fitness
        n_rows = self._layer_rows[self.history[-1].layer - 1]
        self._measure(state.forest, n_rows, 0, state.champion)
        self.state = state

    def restart(self, tree: Tree, generation: int, history: list[Generation]) -> None:
        """Begin a new run in the layer that another reached, with its best tree among new ones."""
        self._follow_on(history)
        layer, first = min(history[-1].layer, len(self._layer_rows)), history[-1].generation + 1
        self._begin_layer(self._plant().with_first(tree), first, layer, first, (tree, generation))

    def _follow_on(self, history: list[Generation]) -> None:
        self.history = history
        self._started -= history[-1].seconds

    def _lazy(self, tree: Tree) -> LazyFormula:
        options = self.options
        return LazyFormula(tree, options.operators, self._schema.variables, options.loss.link)

    def result(self, state: State) -> Result:
        loss, names, best = self.options.loss, self._schema.variables, state.best
        formula = self._lazy(best.tree)()
        formula = formula if self._constant is None else Formula((self._constant,), names)
        link = "identity" if loss.task == "regression" else "sign"
        model = Model(self._schema, (formula,), loss.task, link)
        front = [Candidate(model, best.train_loss, best.validation_loss)]
        result = Result.of(front, 0, loss, self.history[: state.n_records])
        return replace(result, best_generation=best.generation)

    def share(self, now: Generation) -> float:
        """How far the run is."""
        first = self.state.first_generation if self.state else 0
        return (now.generation - first) / max(1, self.options.n_generations)

    def __iter__(self) -> Iterator[Generation]:
        options, sampling = self.options, self.options.sampling
        if self.state is None:
            yield self._begin_layer(self._plant(), 0, 1, 0, None)
        while state := self.state:
            now, last = self.history[-1], state.first_generation + options.n_generations
            if sampling and sampling(self.history[state.layer_start :], last):
                if now.layer == len(self._layer_rows):
                    return
                best, first = (state.best.tree, state.best.generation), state.first_generation
                yield self._begin_layer(state.forest, now.generation, now.layer + 1, first, best)
            elif now.generation >= last:
                return
            else:
                yield self._breed(state, now)

    def _plant(self) -> Forest:
        shallowest, deepest = self.options.init_depth
        ramp = np.arange(self.options.population_size) // 2 % (deepest - shallowest + 1)
        return Forest.plant(shallowest + ramp, self.options.rules, self._stream)

    def _begin_layer(
        self,
        forest: Forest,
        generation: int,
        layer: int,
        first_generation: int,
        best_so_far: tuple[Tree, int] | None,
    ) -> Generation:
        self._overfitting, n_rows = OverfittingMeasure(), self._layer_rows[layer - 1]
        best = champion = self._measure(forest, n_rows, generation, None)
        if best_so_far:  # a loss from another layer says nothing about this one
            best = self._better(self._assess(*best_so_far, n_rows), champion)
        return self._record(
            forest, champion, best, generation, layer, len(self.history), first_generation
        )

    def _breed(self, state: State, now: Generation) -> Generation:
        generation, n_rows = now.generation + 1, self._layer_rows[now.layer - 1]
        forest, self._moments = self._offspring(state, now, n_rows)
        champion = self._find_champion(forest, n_rows, generation, state.champion)
        best = self._better(state.best, champion)
        return self._record(
            forest, champion, best, generation, now.layer, state.layer_start, state.first_generation
        )

    def _offspring(self, state: State, now: Generation, n_rows: int) -> tuple[Forest, np.ndarray]:
        """The next forest and its moments. Under plain selection, several are bred at once.

        A new layer or a mended loss makes those void, so their number grows only slowly.
        """
        options, rules = self.options, self.options.rules
        if not self._ahead and options.fitness == "error" and options.n_elites == 1:
            n_left = state.first_generation + options.n_generations - now.generation
            count = min(self._n_unbroken // 2, _MOST_AHEAD, n_left)
            self._ahead = self._fast.run_ahead(
                count, state.forest, self._moments, n_rows, rules, state.stream
            )
        self._n_unbroken += 1
        if self._ahead:
            forest, moments, self._stream[0] = self._ahead.pop(0)
            return forest, moments
        fitness = self._fitness(self._losses, self._moments[1], n_rows)
        forest, origins = state.forest.breed(fitness, options.n_elites, rules, self._stream)
        return forest, self._fast.moments(forest, n_rows, self._threads, (origins, self._moments))

    def _record(
        self,
        forest: Forest,
        champion: Champion,
        best: Champion,
        generation: int,
        layer: int,
        *starts: int,
    ) -> Generation:
        n_rows, earlier = self._layer_rows[layer - 1], self.history[-1] if self.history else None
        is_same = earlier and self.state and self.state.champion is champion
        record = Generation(
            generation=generation,
            layer=layer,
            rows=n_rows,
            train_loss=champion.train_loss,
            validation_loss=champion.validation_loss,
            overfitting=self._overfitting.update(champion.train_loss, champion.validation_loss),
            mean_size=forest.total_size / len(forest.roots),
            best_size=champion.tree.size,
            row_evaluations=(earlier.row_evaluations if earlier else 0)
            + forest.total_size * n_rows,
            seconds=time.perf_counter() - self._started,
            write_formula=earlier.write_formula
            if earlier and is_same
            else self._lazy(champion.tree),
        )
        self.history.append(record)
        layer_start, first_generation = starts
        streams = self._stream.item(), self._fitness.state
        self.state = State(
            forest, champion, best, len(self.history), layer_start, first_generation, *streams
        )
        return record

    def _measure(
        self, forest: Forest, n_rows: int, generation: int, previous: Champion | None
    ) -> Champion:
        self._ahead, self._n_unbroken = [], 0
        self._moments = self._fast.moments(forest, n_rows, self._threads)
        return self._find_champion(forest, n_rows, generation, previous)

    def _find_champion(
        self, forest: Forest, n_rows: int, generation: int, previous: Champion | None
    ) -> Champion:
        """Find the trees' losses, and the best tree, which is checked in float64.

        Evolution will exploit float32's rounding if it can. A leader that owes its place to that
        gets its true loss, for selection too, and the next one is checked.
        """
        self._losses, checked = self._moments[0], []
        for _ in range(_MOST_CHECKS):
            leader = forest.leader(self._losses)
            tree = forest.tree(leader)
            known = previous if previous and previous.tree.equals(tree) else None
            champion = known or self._assess(tree, generation, n_rows)
            checked.append(champion)
            claimed = self._losses.item(leader)
            if champion.train_loss <= claimed + _AGREEMENT * (
                claimed + _AGREEMENT * self._baseline
            ):
                break
            self._losses = np.where(self._losses == claimed, champion.train_loss, self._losses)
            self._ahead, self._n_unbroken = [], 0
        return min(checked, key=lambda candidate: candidate.train_loss)

    def _assess(self, tree: Tree, generation: int, n_rows: int) -> Champion:
        forest = tree.as_forest()
        train_loss = self._exact.moments(forest, n_rows, self._threads).item(0)
        validation_loss = math.nan
        if self._validation:
            validation_loss = self._validation.moments(forest, None, self._threads).item(0)
        return Champion(tree, train_loss, validation_loss, generation)

    def _better(self, best: Champion, rival: Champion) -> Champion:
        is_finite, rounding = math.isfinite(rival.validation_loss), 1e-12 * self._baseline
        # Validation rows that were split off are the user's own training rows.
        if self._needs_finite_validation and is_finite != math.isfinite(best.validation_loss):
            return rival if is_finite else best
        is_smaller = rival.tree.size < best.tree.size
        if rival.train_loss < best.train_loss - rounding:
            return rival
        return rival if is_smaller and rival.train_loss <= best.train_loss + rounding else best
