"""The default search for classes."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sapwood.formula import Formula
from sapwood.formula.writing import Writer
from sapwood.kernels.terms.landscape import Landscape, Limits
from sapwood.learning.objective import Sample
from sapwood.learning.softmax import log_probabilities
from sapwood.search.classes.drafts import MOST_WEIGHTS, Drafter
from sapwood.search.classes.pairs import Pair, homes_for, reweighted, thinned
from sapwood.search.classes.terms import Terms
from sapwood.search.core import archives
from sapwood.search.core.budget import Budget
from sapwood.search.core.epochs import EpochSearch, Leader
from sapwood.search.core.islands import Islands
from sapwood.search.core.scaling import Scaling, column_ranges, promised_box
from sapwood.search.core.settings import Settings
from sapwood.search.core.state import State
from sapwood.search.core.view import View
from sapwood.search.core.workers import Workers

_WORKING_ROWS = 5000  # for comparing models of all classes
_ROWS_OF_A_RARE_CLASS = 40  # in the first layer
_FIRST_MILESTONE = 10_000  # candidates tried on each pair
_BETWEEN_MILESTONES = 4  # times as many
_LARGEST_FOUND = 100  # nodes in the model of one pair

# For each level: an extra weight on a model's cost, and a charge for each of its nodes.
LENIENT, MIDDLING, STRICT = range(3)
_STRICTNESS = np.array([[0.0, 0.0], [0.5, 0.0005], [1.2, 0.0012]])


class Finds(NamedTuple):
    """For each pair of classes, its best model at each level of strictness."""

    n_candidates: int  # tried on each pair by then
    leaders: dict[str, np.ndarray]


class ClassSearch(EpochSearch[Islands]):
    """`rows.y` numbers the classes from 0, and each has some rows."""

    def __init__(
        self,
        settings: Settings,
        rows: Sample,
        budget: Budget,
        workers: Workers,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(settings, budget, workers)
        self.rows, self.n_classes = rows, int(rows.y.max()) + 1
        self.sample, _ = thinned(rows, self._most_rows(), rng)
        ranges = column_ranges([rows.X])
        self.box = promised_box(rows.names, *ranges)
        self.scaling = Scaling.of(self.sample, *ranges, settings.shape.excluded, ())
        self.writer = Writer(rows.names, {operator.name for operator in settings.operators})

        n_weights = max(MOST_WEIGHTS, 5 * self.n_classes)
        working = reweighted(rows, _WORKING_ROWS * (MOST_WEIGHTS / n_weights) ** 2, rng)
        self.terms = Terms(working, self.scaling, settings.forms, self.writer)
        self.drafter = drafter = Drafter(self.terms, self.n_classes, settings.max_size)
        fitted, design = drafter.fit(drafter.columns)
        self.linear = list(drafter.path(drafter.columns.terms, fitted, design, tried=0))
        self.milestones: list[Finds] = []
        self._leader: Leader | None = None
        self._next_review = 0

        pairs = homes_for(
            np.exp(log_probabilities(fitted.scores)), working.weights, settings.n_islands
        )
        self.pairs = {f"{first} {second}": (first, second) for first, second in pairs}
        self.islands = None
        if self.terms.columns:
            columns = self.scaling.apply(self.sample.X)
            self._views = {name: self._view(columns, pair) for name, pair in self.pairs.items()}
            self.islands = Islands(self._views, [f"{a} {b}" for a, b in pairs], rng)

    def _view(self, columns: np.ndarray, pair: Pair) -> View:
        settings, mine = self.settings, np.isin(self.sample.y, pair)
        is_second, weights = self.sample.y[mine] == pair[1], self.sample.weights[mine]
        # Half a case of doubt in each class keeps the weights finite if the classes are separable.
        counts = np.bincount(is_second)[is_second.astype(np.intp)]
        doubt = 0.5 / (counts + 1)
        limits = Limits(
            min(settings.largest_model, _LARGEST_FOUND),
            self.scaling.boxes(),
            (),
            settings.forbidden_forms,
        )
        landscape = Landscape(
            columns[mine],
            np.where(is_second, 1 - doubt, doubt),
            weights / weights.mean(),
            settings.forms,
            settings.loss,
            limits,
        )
        return View(landscape, self.scaling)

    def _fewest_rows(self) -> float:
        counts = np.bincount(self.sample.y)
        of_pairs = counts[np.array(list(self.pairs.values()))]
        imbalance = (of_pairs.sum(axis=1) / of_pairs.min(axis=1)).max()
        return max(super()._fewest_rows(), _ROWS_OF_A_RARE_CLASS * imbalance)

    def _begin(self, islands: Islands) -> None:
        for draft in [d for d in self.linear if d.size > 1][-4 if self.n_classes > 2 else 0 :]:
            scores = draft.expressions()
            for name, (first, second) in self.pairs.items():
                islands.offer(self.writer(scores[second] + scores[first].times(-1)), name)

    def finds(self) -> Finds | None:
        """As they are now, or None before the first epoch."""
        return self._finds(self.islands) if self.islands and self.islands.n_rows else None

    def _finds(self, islands: Islands) -> Finds:
        leaders = {}
        for name, view in islands.views.items():
            models = archives.envelope(islands.best[name])
            n_rows = min(islands.n_rows, len(view.landscape.target))
            # Beside a rare class, there is little loss to gain, and a node has to earn less.
            sizes = models["size"] * min(models["loss"][0] - 1, 1.0)
            charges = _STRICTNESS @ np.array([models["cost"] / (2 * n_rows), sizes])
            leaders[name] = models[(models["score"] + charges).argmin(axis=1)]
        return Finds(islands.n_candidates // len(leaders), leaders)

    def models(
        self, milestones: Sequence[Finds], levels: Sequence[int]
    ) -> Iterator[tuple[Pair, np.ndarray]]:
        for level in levels:
            for finds in milestones:
                yield from ((self.pairs[name], m[level]) for name, m in finds.leaders.items())

    def _review(self, islands: Islands) -> Leader:
        """Joining the classes takes as long as an early epoch, so it waits for twice the work."""
        if self._leader is None or islands.n_candidates >= self._next_review:
            self._next_review = 2 * islands.n_candidates
            finds = self._finds(islands)
            self._leader = self._join(finds)
            due = [_BETWEEN_MILESTONES * earlier.n_candidates for earlier in self.milestones]
            if finds.n_candidates >= max(due, default=_FIRST_MILESTONE):
                self.milestones.append(finds)
        return self._leader

    def _join(self, finds: Finds) -> Leader:
        """Of several classes' formulas, progress shows the longest."""
        choice = self.drafter.choice(self.models([finds], [MIDDLING]), with_columns=False)
        draft = self.drafter.draft(choice.terms, *self.drafter.fit(choice))
        longest = max(map(self.writer, draft.expressions()[::-1]), key=len)
        mean_size = float(np.mean([models["size"] for models in finds.leaders.values()]))
        return Leader(
            Formula(tuple(longest), self.rows.names), draft.size, mean_size, draft.train_loss
        )

    def state(self) -> State:
        return super().state() | {
            "milestones": [finds._asdict() for finds in self.milestones],
            "next_review": self._next_review,
        }

    def restore(self, state: State) -> None:
        super().restore(state)
        self.milestones = [Finds(**finds) for finds in state["milestones"]]
        for finds in self.milestones:
            for name, models in finds.leaders.items():
                self._views[name].landscape.check_models(models)
        self._next_review, last = state["next_review"], self.history[-1]
        self._leader = Leader(last.formula, last.best_size, last.mean_size, last.train_loss)
