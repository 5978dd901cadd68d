"""When each model was found.

On a small table, a longer search finds formulas that fit the noise ever better, and they push the
honest ones out of the archive. So early leaders are kept, and each model is later charged for the
candidates that had been tried when it turned up.
"""

import numpy as np

from sapwood.kernels.terms.records import TREE
from sapwood.learning.choice import FEW_CANDIDATES, SIZE_CHARGE
from sapwood.search.core import archives
from sapwood.search.core.state import State

_BETWEEN_MILESTONES = 4  # times as many candidates
_STRICTNESS = np.array([[0.0], [1.0], [3.0]])  # extra weights on a model's cost


class Discoveries:
    def __init__(self, n_rows: int) -> None:
        self._n_rows = n_rows
        self._found_after: dict[str, int] = {}
        self._leaders: dict[str, np.ndarray] = {}
        self._next_milestone = FEW_CANDIDATES / 2

    def note(self, archive: np.ndarray, n_candidates: int) -> None:
        models = archives.envelope(archive)
        for model in models:
            self._found_after.setdefault(archives.structure(model), n_candidates)
        if n_candidates >= self._next_milestone:
            self._next_milestone = _BETWEEN_MILESTONES * n_candidates
            charges = SIZE_CHARGE * models["size"] + _STRICTNESS * models["cost"] / self._n_rows
            for model in models[(models["score"] + charges).argmin(axis=1)]:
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
