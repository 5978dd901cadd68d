"""Islands for a numeric target, some of which look for a law in a transform of it."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from sapwood.formula import Node
from sapwood.kernels.terms.records import LAWLIKE
from sapwood.search.core import archives
from sapwood.search.core.islands import Islands
from sapwood.search.core.state import State
from sapwood.search.core.view import View
from sapwood.search.core.workers import Workers
from sapwood.search.numbers.transforms import power_law, readings

_PLAN = ("safe", "log", "safe", "free", "square", "log", "safe", "inverse")


class LawIslands(Islands):
    """The view "safe" is the target itself, under interval checks."""

    def __init__(self, views: dict[str, View], count: int, rng: np.random.Generator) -> None:
        planned = (_PLAN[island % len(_PLAN)] for island in range(count))
        super().__init__(views, [name if name in views else "safe" for name in planned], rng)
        self._sent: dict[str, np.ndarray] = {}  # by size, the loss that a model must beat to travel

    @property
    def least_loss(self) -> float:
        return min(archives.envelope(best, "loss")["loss"][-1] for best in self.best.values())

    def use_rows(self, n_rows: int) -> None:
        super().use_rows(n_rows)
        self._sent = {}

    def _first_models(self, name: str) -> np.ndarray:
        constant = super()._first_models(name)
        product = power_law(self.views[name]) if name == "log" else None
        return constant if product is None else np.concatenate([constant, product])

    def keep_only_safe(self) -> None:
        if len(self.views) > 1:
            self.views, self.best = {"safe": self.views["safe"]}, {"safe": self.best["safe"]}
            self._homes, self._own = ["safe"] * len(self._homes), []

    def offer_to_all(self, formula: Sequence[Node]) -> None:
        """A formula for the target goes to the views that only rescale it."""
        for name, view in self.views.items():
            if view.only_rescales:
                self.offer(formula, name)

    def advance(self, work: float, seconds: float, workers: Workers) -> None:
        super().advance(work, seconds, workers)
        self._bring_back()

    def _bring_back(self) -> None:
        """Translating a model takes as long as a hundred steps, so only clear advances travel."""
        for name, view in self.views.items():
            sent = self._sent.setdefault(name, np.full(len(self.best[name]), LAWLIKE))
            for model in archives.knees(self.best[name]) if name != "safe" else ():
                if model["loss"] < sent[model["size"]]:
                    sent[model["size"] :] = np.minimum(sent[model["size"] :], 0.7 * model["loss"])
                    with suppress(ArithmeticError, ValueError):  # a constant beyond float64
                        for formula in readings(view, model):
                            self.offer_to_all(formula)

    def state(self) -> State:
        return super().state() | {"sent": {name: s.tolist() for name, s in self._sent.items()}}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._sent = {name: np.array(sent, float) for name, sent in state["sent"].items()}
