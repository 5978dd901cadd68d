"""Islands: independent walks that trade their best models between epochs."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from sapwood.formula import Node
from sapwood.kernels.randomness import new_stream
from sapwood.kernels.terms.landscape import Effort
from sapwood.search.core import archives
from sapwood.search.core.state import State
from sapwood.search.core.view import View
from sapwood.search.core.workers import Workers

_EPOCHS_APART = 5


class Islands:
    """Each island explores one view, its home. `best` holds an archive for each view."""

    def __init__(
        self, views: dict[str, View], homes: Sequence[str], rng: np.random.Generator
    ) -> None:
        self.views, self._homes, self._rng = views, list(homes), rng
        self.best = {name: view.landscape.empty_archive() for name, view in views.items()}
        self.n_rows = self.n_candidates = self.row_evaluations = self._n_epochs = 0
        self._own: list[np.ndarray] = []

    def use_rows(self, n_rows: int) -> None:
        """Start a layer. Scores from another layer say nothing about this one."""
        is_first, self.n_rows = self.n_rows == 0, n_rows
        for name, view in self.views.items():
            old = self.best[name]
            models = self._first_models(name) if is_first else archives.envelope(old, "loss")
            self.best[name] = view.landscape.empty_archive()
            archives.add(self.best[name], view.landscape.refit(models, n_rows, n_steps=4))
        self._own = []

    def _first_models(self, name: str) -> np.ndarray:
        return self.best[name][1:2]

    def offer(self, formula: Sequence[Node], name: str) -> None:
        """Let a formula, in the user's variables, compete in a view and be improved."""
        view = self.views[name]
        if (model := view.from_formula(formula)) is not None:
            fitted = view.landscape.refit(model, self.n_rows, n_steps=12)
            archives.add(self.best[name], fitted)
            if self._own and name in self._homes:
                archives.add(self._own[self._homes.index(name)], fitted)

    def advance(self, work: float, seconds: float, workers: Workers) -> None:
        homes = self._homes
        if not self._own or self._n_epochs % _EPOCHS_APART == 0:
            self._own = [self.best[name].copy() for name in homes]
        self._n_epochs += 1
        # If time runs short, each island gets its turn, and none takes it all.
        share = seconds / -(-len(homes) // workers.count)
        tasks = [
            partial(
                self.views[name].landscape.explore,
                archive,
                self.n_rows,
                new_stream(self._rng),
                work / len(homes),
                share,
            )
            for name, archive in zip(homes, self._own, strict=True)
        ]
        results: list[tuple[np.ndarray, Effort]] = workers.run(tasks)
        self._own = [archive for archive, _ in results]
        for name, (archive, effort) in zip(homes, results, strict=True):
            self.best[name] = archives.merged([self.best[name], archive])
            self.n_candidates += effort.n_candidates
            self.row_evaluations += effort.row_evaluations

    def state(self) -> State:
        return {
            "random": self._rng.bit_generator.state,
            "homes": self._homes,
            "best": {name: archive.copy() for name, archive in self.best.items()},
            "own": [archive.copy() for archive in self._own],
            "rows": self.n_rows,
            "epochs": self._n_epochs,
            "candidates": self.n_candidates,
            "row_evaluations": self.row_evaluations,
        }

    def restore(self, state: State) -> None:
        self._rng.bit_generator.state = state["random"]
        self._homes, self.best, self._own = state["homes"], state["best"], state["own"]
        self.views = {name: self.views[name] for name in self.best}
        self.n_rows, self._n_epochs = int(state["rows"]), int(state["epochs"])
        self.n_candidates, self.row_evaluations = state["candidates"], state["row_evaluations"]
        homes = zip(self._homes, self._own, strict=bool(self._own))
        for name, archive in [*self.best.items(), *homes]:
            self.views[name].landscape.check_archive(archive)
