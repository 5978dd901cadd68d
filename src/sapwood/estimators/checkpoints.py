"""What lets a stopped search go on as if unbroken."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from sapwood.learning import Generation
from sapwood.learning.objective import Sample
from sapwood.search.core.epochs import EpochSearch
from sapwood.search.core.settings import Settings
from sapwood.search.core.state import State, from_data, to_data

Progress = dict[str, Any]  # JSON data


def fingerprint(samples: Sequence[Sample | None], settings: Settings) -> str:
    shape = settings.shape
    limits = [
        settings.max_size,
        shape.required,
        shape.excluded,
        shape.trends,
        sorted(shape.forbidden),
    ]
    digest = hashlib.sha256(json.dumps([[form.name for form in settings.forms], limits]).encode())
    for sample in filter(None, samples):
        for array in (sample.X, sample.y, sample.weights):
            for start in range(0, len(array), 65_536):
                digest.update(np.ascontiguousarray(array[start : start + 65_536], "<f8").data)
    return digest.hexdigest()


class Resumable:
    """Runs a search, and holds its state as of the last whole epoch."""

    def __init__(
        self, search: EpochSearch, samples: Sequence[Sample | None], seed: dict[str, Any]
    ) -> None:
        self._search, self._samples, self._seed = search, samples, seed
        self._state: State | None = None
        self.is_finished = False

    def __iter__(self) -> Iterator[Generation]:
        for generation in self._search:
            self._state = self._search.state()
            yield generation
        self.is_finished = True

    def progress(self) -> Progress:
        search = self._search
        return {
            "data": fingerprint(self._samples, search.settings),
            "seed": self._seed,
            "planned_work": search.budget.planned,
            "earlier_front": [str(formula) for formula in search.settings.seeds],
            "search": to_data(self._state),
        }

    def restore(self, progress: Progress, columns: Sequence[str]) -> None:
        search = self._search
        if progress["data"] != fingerprint(self._samples, search.settings):
            raise ValueError(
                "the rows, operators, max_size or constraints differ from the stopped search's"
            )
        if progress["search"] is not None:
            search.restore(from_data(progress["search"], columns, search.settings.operators))
            self._state = search.state()
