"""The default search for classes.

The log-odds between two classes do not depend on the others. So the terms that a model of all
classes needs can be found on two at a time, by islands that never wait for each other.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sapwood.data.splitting import Partition, undersampled
from sapwood.formula import Formula, Node
from sapwood.formula.writing import Writer
from sapwood.kernels.terms.problem import Limits, Problem, probes_for
from sapwood.kernels.terms.tuning import TUNING
from sapwood.model.model import log_probabilities
from sapwood.operators import OPERATORS
from sapwood.search import archives
from sapwood.search.budget import Budget
from sapwood.search.islands import Islands, State, Workers
from sapwood.search.joining import MOST_WEIGHTS, Joiner, Pair
from sapwood.search.loop import EpochSearch, Leader
from sapwood.search.options import Options
from sapwood.search.scaling import Scaling, column_ranges, promised_box
from sapwood.search.subproblem import Subproblem
from sapwood.search.terms import Terms

_WORKING_ROWS = 5000  # for comparing models of all classes
_MOST_ISLANDS = 64
_LARGEST_FOUND = 100  # nodes in the model of one pair


class ClassSearch(EpochSearch[Islands]):
    """`present` lists the classes that have any rows, and `rows.y` are positions in that."""

    def __init__(
        self,
        options: Options,
        partition: Partition,
        budget: Budget,
        workers: Workers,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(options, budget, workers)
        self.partition, constraints = partition, options.constraints
        self.present, labels = np.unique(partition.train.y, return_inverse=True)
        self.rows = rows = partition.train._replace(y=labels)
        self.n_classes = len(self.present)
        self.sample = undersampled(rows, self._most_rows(), rng, reweight=False)
        ranges = column_ranges([rows.X])
        self.box = promised_box(rows.names, *ranges)
        kept = {*constraints.required, *constraints.shape.variables}
        self.scaling = Scaling.of(self.sample, *ranges, constraints.excluded, kept)
        self._required = self.scaling.places_of(constraints.required)
        self._trends = constraints.shape.conditions(self.box, self.sample.X)
        self.writer = Writer(rows.names, {operator.name for operator in options.operators})

        n_weights = max(MOST_WEIGHTS, 5 * self.n_classes)
        n_working = _WORKING_ROWS * (MOST_WEIGHTS / n_weights) ** 2
        working = undersampled(rows, n_working, rng, reweight=True)
        self.terms = Terms(
            working, self.scaling, options, self.writer, round(working.weights.sum())
        )
        self.joiner = joiner = Joiner(self.terms, self.n_classes, options, self._trends)
        fitted, design = joiner.fit(joiner.columns)
        self.linear = list(joiner.path(joiner.columns.terms, fitted, design))
        self._leader: Leader | None = None
        self._next_review = 0

        pairs = _homes_for(
            np.exp(log_probabilities(fitted.scores)), working.weights, options.n_islands
        )
        self.pairs = {f"{first} {second}": (first, second) for first, second in pairs}
        self.islands = None
        if self.terms.columns:
            columns = self.scaling.apply(self.sample.X)
            subproblems = {name: self._subproblem(columns, p) for name, p in self.pairs.items()}
            self.islands = Islands(subproblems, [f"{a} {b}" for a, b in pairs], rng)

    def allows(self, nodes: Sequence[Node]) -> bool:
        """For one class's score. A required column may be in another's."""
        return replace(self.options.constraints, required=()).allows(nodes, self._trends)

    def _subproblem(self, columns: np.ndarray, pair: Pair) -> Subproblem:
        options, mine = self.options, np.isin(self.sample.y, pair)
        is_second, weights = self.sample.y[mine] == pair[1], self.sample.weights[mine]
        # Half a case of doubt in each class keeps the weights finite if the classes are separable.
        counts = np.bincount(is_second)[is_second.astype(np.intp)]
        doubt = 0.5 / (counts + 1)
        limits = Limits(
            min(options.largest_model, _LARGEST_FOUND),
            self.scaling.boxes(),
            self._required,
            options.forbidden_primitives,
            self._trends and probes_for(self._trends, self.scaling.apply),
        )
        problem = Problem(
            columns[mine],
            np.where(is_second, 1 - doubt, doubt),
            weights / weights.mean(),
            options.primitives,
            options.loss,
            limits,
            options.criterion,
            traits=self.scaling.traits,
            evidence=weights.mean() ** 2 / np.mean(weights**2),
        )
        return Subproblem(problem, self.scaling)

    def _fewest_rows(self) -> float:
        counts = np.bincount(self.sample.y)
        of_pairs = counts[np.array(list(self.pairs.values()))]
        imbalance = (of_pairs.sum(axis=1) / of_pairs.min(axis=1)).max()
        return max(super()._fewest_rows(), TUNING.rows_of_a_rare_class * imbalance)

    def _begin(self, islands: Islands) -> None:
        for joint in [d for d in self.linear if d.size > 1][-4 if self.n_classes > 2 else 0 :]:
            scores = joint.expressions()
            for name, (first, second) in self.pairs.items():
                islands.offer(self.writer(scores[second] + scores[first].times(-1)), name)
        for seed in self.options.seeds:
            nodes = [(0.0,)] * (len(seed.formulas) == 1) + [f.nodes for f in seed.formulas]
            for name, pair in self.pairs.items():
                first, second = self.present[list(pair)]
                islands.offer([*nodes[second], *nodes[first], OPERATORS["sub"]], name)

    def leaders(self, count: int = 1) -> list[tuple[Pair, np.ndarray]]:
        """The leading models of each pair of classes. There are none before the first epoch."""
        best = self.islands.best if self.islands and self.islands.n_rows else {}
        leaders = {
            name: self.options.criterion.leaders_of_classes(archives.front(best[name]))
            for name in best
        }
        return [(self.pairs[name], leaders[name][at]) for at in range(count) for name in best]

    def _review(self, islands: Islands) -> Leader:
        """Joining the classes takes as long as an early epoch, so it waits for twice the work."""
        if self._leader is None or islands.n_candidates >= self._next_review:
            self._next_review = 2 * islands.n_candidates
            self._leader = self._join()
        return self._leader

    def _join(self) -> Leader:
        """Of several classes' formulas, progress shows the longest."""
        leaders = self.leaders()
        pool = self.joiner.pool(leaders, with_columns=False)
        joint = self.joiner.joint(pool.terms, *self.joiner.fit(pool))
        longest = max(map(self.writer, joint.expressions()[::-1]), key=len)
        mean_size = float(np.mean([model["size"] for _, model in leaders]))
        return Leader(
            Formula(tuple(longest), self.rows.names), joint.size, mean_size, joint.train_loss
        )

    def state(self) -> State:
        return super().state() | {"next_review": self._next_review}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._next_review, last = state["next_review"], self.history[-1]
        self._leader = Leader(last.formula, last.best_size, last.mean_size, last.train_loss)


def _homes_for(probabilities: np.ndarray, weights: np.ndarray, n_islands: int) -> list[Pair]:
    """A pair for each island. More go to classes that a linear model confuses."""
    n_classes = len(probabilities)
    confusion = np.sqrt((probabilities * weights) @ probabilities.T) + 1e-9
    claims, counts = np.triu(confusion, 1), np.zeros_like(confusion)
    homes = []
    for _ in range(max(n_islands, min(2 * n_classes - 2, _MOST_ISLANDS) * (n_classes > 2))):
        first, second = np.unravel_index((claims / (2 * counts + 1)).argmax(), claims.shape)
        counts[first, second] += 1
        homes.append((int(first), int(second)))
    return homes
