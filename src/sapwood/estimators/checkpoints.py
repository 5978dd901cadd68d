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


def _fingerprints(samples: Sequence[Sample | None], settings: Settings) -> dict[str, str]:
    """Of the rows and limits that models were found on, and of what they were scored by."""
    shape, units = settings.shape, settings.dimensions
    limits = [
        settings.max_size,
        shape.required,
        shape.excluded,
        shape.trends,
        sorted(shape.forbidden),
    ]
    aim = [
        settings.loss.__name__,
        list(map(str, [settings.start, *settings.templates])),
        units and [vector.tolist() for vector in (units.target, *units.columns.values())],
    ]
    rows = list(filter(None, samples))
    return {
        "data": _digest(
            [[form.name for form in settings.forms], limits],
            [array for sample in rows for array in (sample.X, sample.y, sample.weights)],
        ),
        "aim": _digest(
            [aim, [operator.fingerprint for operator in settings.operators], rows[0].cases],
            [sample.own_weights for sample in rows if sample.own_weights is not None],
        ),
    }


def _digest(data: Any, arrays: Sequence[np.ndarray]) -> str:
    digest = hashlib.sha256(json.dumps(data).encode())
    for array in arrays:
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
        return _fingerprints(self._samples, search.settings) | {
            "seed": self._seed,
            "planned_work": search.budget.planned,
            "earlier_front": [str(formula) for formula in search.settings.seeds],
            "search": to_data(self._state),
        }

    def restore(self, progress: Progress, columns: Sequence[str]) -> None:
        search = self._search
        now = _fingerprints(self._samples, search.settings)
        if progress["data"] != now["data"] or progress.get("aim", now["aim"]) != now["aim"]:
            raise ValueError(
                "the rows, weights, operators, loss, max_size or prior knowledge differ from the "
                "stopped search's"
            )
        if progress["search"] is not None:
            search.restore(from_data(progress["search"], columns, search.settings.operators))
            self._state = search.state()
