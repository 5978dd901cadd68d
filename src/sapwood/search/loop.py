"""The default search's loop, for numbers and classes alike: epochs over growing layers of rows."""

import math
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sapwood.formula import Formula
from sapwood.gp.layers import Layered, OverfittingMeasure
from sapwood.kernels.terms.tuning import TUNING
from sapwood.model.result import Generation, Written
from sapwood.search.budget import Budget
from sapwood.search.islands import Islands, State, Workers
from sapwood.search.options import Options


class NoFormula(ValueError):
    """Nothing that was found so far keeps to the user's limits."""


def nothing_found(max_size: int, baseline: str) -> str:
    within = f" of up to {max_size} nodes" * (max_size < 10)
    return f"Nothing was found: no formula{within} predicts better than {baseline}."


class Leader(NamedTuple):
    """What the history says of an epoch."""

    formula: Formula
    size: int
    mean_size: float
    train_loss: float
    validation_loss: float = math.nan


class EpochSearch[SomeIslands: Islands]:
    """One run. Iterate over it for the epochs; `islands` holds the best models so far."""

    islands: SomeIslands | None  # None if there is nothing to search for

    def __init__(self, options: Options, budget: Budget, workers: Workers) -> None:
        self._started = time.perf_counter()
        self.options, self.budget, self._workers = options, budget, workers
        self.history: list[Generation] = []
        self._overfitting = OverfittingMeasure()

    def _begin(self, islands: SomeIslands) -> None:
        """Give the islands their first models."""
        raise NotImplementedError

    def _review(self, islands: SomeIslands) -> Leader:
        """Take note of what an epoch found."""
        raise NotImplementedError

    def _most_rows(self) -> float:
        """More rows than this would leave too few steps; they serve the final constants only."""
        n_rows = TUNING.rows_at_one_second * math.sqrt(self.budget.planned / 1e9)
        return int(min(max(n_rows, 2000), 100_000))

    def _fewest_rows(self) -> float:
        """About as many as the first layer should have."""
        return TUNING.first_layer_rows

    def _layer_rows(self, islands: SomeIslands) -> list[int]:
        n_rows = max(len(subproblem.problem.target) for subproblem in islands.subproblems.values())
        growth = TUNING.layer_growth
        n_layers = 1 + max(0, math.floor(math.log(n_rows / self._fewest_rows(), growth) + 0.3))
        return Layered(n_layers, growth).rows(n_rows)

    def __iter__(self) -> Iterator[Generation]:
        if (islands := self.islands) is None:
            return
        budget, layer_rows = self.budget, self._layer_rows(islands)
        layer = self.history[-1].layer if islands.n_rows else 0
        while work := budget.next_epoch():
            share = (budget.done + work) / max(budget.total, budget.done + work)
            due = min(1 + int(share * len(layer_rows)), len(layer_rows))
            if due > layer:
                islands.use_rows(layer_rows[due - 1])
                if layer == 0:
                    self._begin(islands)
                layer, self._overfitting = due, OverfittingMeasure()
            islands.advance(work, budget.seconds_left, self._workers)
            budget.done += work
            self.history.append(self._record(islands, layer, self._review(islands)))
            yield self.history[-1]

    def _record(self, islands: Islands, layer: int, leader: Leader) -> Generation:
        return Generation(
            generation=len(self.history),
            layer=layer,
            rows=islands.n_rows,
            train_loss=leader.train_loss,
            validation_loss=leader.validation_loss,
            overfitting=self._overfitting.update(leader.train_loss, leader.validation_loss),
            mean_size=leader.mean_size,
            best_size=leader.size,
            row_evaluations=islands.row_evaluations,
            seconds=time.perf_counter() - self._started,
            write_formula=Written(leader.formula),
        )

    def state(self) -> State:
        """All that the epochs so far have changed. The rest follows from the data and the seed."""
        return {"budget": self.budget.state(), "islands": self.islands and self.islands.state()}

    def restore(self, state: State) -> None:
        """The way back from `state`, after `follow_on`."""
        self.budget.restore(state["budget"])
        if self.islands:
            self.islands.restore(state["islands"])
        for epoch in self.history:
            if epoch.layer == self.history[-1].layer:
                self._overfitting.update(epoch.train_loss, epoch.validation_loss)

    def follow_on(self, history: Sequence[Generation]) -> None:
        self.history = list(history)
        self._started -= history[-1].seconds if history else 0
