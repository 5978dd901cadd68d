"""The Python side of the default search's kernels: a table, and walks and fits on it."""

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np

from sapwood.kernels.lanes import WIDTH
from sapwood.kernels.lanewise import aligned_zeros, padded
from sapwood.kernels.terms import fitting, records, walking
from sapwood.kernels.terms.forms import Form, describe
from sapwood.kernels.terms.objective import objective_loops
from sapwood.operators import Loss
from sapwood.operators.losses import ScaledLoss, degree, squared

_SLICE = 2e7  # work between looks at the clock, and for Ctrl-C
_SCRATCH = threading.local()


class Effort(NamedTuple):
    n_candidates: int
    row_evaluations: int


@dataclass(frozen=True)
class Limits:
    """What a model must keep to."""

    max_size: int
    boxes: np.ndarray | None = None  # (box, low or high, column); None for no interval checks
    required: Sequence[int] = ()
    forbidden: Sequence[tuple[int, int]] = ()  # (outer form, inner form)
    rising_pairs: np.ndarray | None = None  # (before or after, PROBE_ROWS, column)
    cheap_form: int = -1


@dataclass
class Landscape:
    """Standardised columns and a target, of which a search sees the first `n_rows`."""

    columns: np.ndarray
    target: np.ndarray
    weights: np.ndarray
    forms: tuple[Form, ...]
    loss: Loss
    limits: Limits
    own_weights: np.ndarray | None = None  # for a user's loss that takes them
    evidence_factor: float = 1.0  # makes up for weights that may be precisions, and cost no rows
    _vectors: np.ndarray = field(init=False)
    _boxes: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        n_rows, n_columns = self.columns.shape
        probes = self.limits.rising_pairs
        self._probe_start = -(-n_rows // WIDTH) * WIDTH
        n_probes = 0 if probes is None else 2 * records.PROBE_ROWS
        self._vectors = vectors = padded(n_columns + 3, self._probe_start + n_probes, np.float32)
        vectors[:-3, :n_rows], vectors[-2, :n_rows] = self.columns.T, self.target
        vectors[-3, :n_rows] = 1 if self.own_weights is None else self.own_weights
        vectors[-1, :n_rows] = self.weights / self._scaled.unit
        vectors[:, n_rows:] = vectors[:, :1]  # padding must be inside every formula's domain
        if probes is not None:
            vectors[:-3, self._probe_start :] = probes.reshape(n_probes, n_columns).T
        self._boxes = padded(2 * n_columns, WIDTH, np.float32).reshape(n_columns, 2, WIDTH)
        if self.limits.boxes is not None:
            self._boxes[:] = self.limits.boxes[0].T[:, :, None]
            self._boxes[:, :, : len(self.limits.boxes)] = self.limits.boxes.T
        self.columns = vectors[:-3, :n_rows].T

    @property
    def _scaled(self) -> ScaledLoss:
        return self.loss if isinstance(self.loss, ScaledLoss) else ScaledLoss(self.loss, 1.0)

    @property
    def least_loss(self) -> float:
        """Float32 cannot tell anything below this from an exact fit."""
        return 1e-12 if degree(self.loss) == 2 else 1e-6

    def empty_archive(self) -> np.ndarray:
        """Room for a model of each size, holding only the constant, which is not yet fitted."""
        archive = np.zeros(self.limits.max_size + 1, records.TREE)
        archive["score"] = np.inf
        archive["length"][1] = archive["size"][1] = 1
        # Only for a user's loss is the target not centred, and such a loss may be undefined at 0.
        level = self.target.mean() if isinstance(self.loss, ScaledLoss) else 0.0
        archive["genes"][1, 0] = (records.INTERCEPT, 1, 0, level)
        return archive

    def check_archive(self, archive: np.ndarray) -> None:
        if len(archive) != self.limits.max_size + 1 or not archive["length"][1]:
            raise ValueError("an archive has the wrong length")
        self.check_models(archive[(archive["length"] > 0) | (archive["score"] < np.inf)])

    def check_models(self, models: np.ndarray) -> None:
        """Kernels check no index, so models from a file must be well-formed sums of terms."""
        for model in models:
            spans: list[int] = []
            genes = model["genes"][: model["length"]].tolist()
            for index, (code, span, column, _) in enumerate(genes):
                arity = self.forms[code].arity if 0 <= code < len(self.forms) else -1
                is_known = 0 <= column < self.columns.shape[1] and 0 <= arity <= len(spans)
                if not is_known or span != 1 + sum(spans.pop() for _ in range(arity)):
                    raise ValueError("a model is malformed")
                if not spans and code != (records.SUM if index else records.INTERCEPT):
                    raise ValueError("a model is no sum of terms")
                spans.append(span)
            n_constants = sum(self.forms[gene[0]].constant > 0 for gene in genes)
            if len(spans) != 1 or n_constants > records.MAX_CONSTANTS:
                raise ValueError("a model is malformed")

    def refit(self, models: np.ndarray, n_rows: int, n_steps: int = 6) -> np.ndarray:
        """The models, fitted and scored on these rows. Those that break a limit score infinity."""
        models, walker = models.copy(), self._walker(n_rows)
        for index in range(len(models)):
            fitting.refit(walker, models[index : index + 1], n_steps, min(1e-4, 0.05 / n_rows))
        return models

    def explore(
        self,
        archive: np.ndarray,
        n_rows: int,
        stream: np.ndarray,
        work: float,
        seconds: float,
        cancelled: threading.Event | None = None,
    ) -> tuple[np.ndarray, Effort]:
        """The archive after some work. It depends only on the arguments, unless time runs out."""
        deadline = time.monotonic() + seconds
        archive, walker = archive.copy(), self._walker(n_rows)
        walker["stream"] = stream
        for goal in np.linspace(0, work, 2 + int(work / _SLICE))[1:]:
            if time.monotonic() > deadline or (cancelled and cancelled.is_set()):
                break
            walking.walk(walker, archive, goal)
        return archive, Effort(*(int(walker[name][0]) for name in Effort._fields))

    def _walker(self, n_rows: int) -> np.ndarray:
        if not hasattr(_SCRATCH, "walker"):
            _SCRATCH.walker = aligned_zeros(1, records.WALKER)
        walker, limits, vectors = _SCRATCH.walker, self.limits, self._vectors
        for counter in ("spent", "steps_left", *Effort._fields):
            walker[counter] = 0
        walker["problem"] = _problem_for(self.forms, self._scaled.custom)
        problem, n_columns = walker["problem"][0], len(vectors) - 3
        n_rows = min(n_rows, len(self.target))
        weights = vectors[-1, :n_rows].astype(np.float64)
        evidence = min(self.evidence_factor * weights.sum() ** 2 / np.square(weights).sum(), n_rows)
        settings = {
            "columns": vectors.ctypes.data,
            "target": vectors[-2].ctypes.data,
            "weights": vectors[-1].ctypes.data,
            "own_weights": vectors[-3].ctypes.data,
            "spread": self._scaled.spread,
            "boxes": self._boxes.ctypes.data,
            "column_bytes": vectors.strides[0],
            "n_columns": n_columns,
            "n_rows": n_rows,
            "total_weight": weights.sum() * self._scaled.unit,
            "cost_weight": (1 if self.loss is squared else 0.5) / evidence,
            "least_loss": self.least_loss,
            "cheap_form": limits.cheap_form,
            "max_size": limits.max_size,
            "max_constants": min(records.MAX_CONSTANTS, max(2, n_rows // 2)),
            "checks_bounds": limits.boxes is not None,
            "probe_start": 0 if limits.rising_pairs is None else self._probe_start,
            "n_required": len(limits.required),
        }
        for name, value in settings.items():
            problem[name] = value
        problem["required"][: len(limits.required)] = limits.required
        problem["forms"]["cost"][records.VARIABLE] = 1 + np.log(n_columns)
        for outer, inner in limits.forbidden:
            problem["forms"]["forbids"][outer] |= 1 << inner
        return walker


@cache
def _problem_for(forms: tuple[Form, ...], loss: Loss) -> np.ndarray:
    """The part of a problem that does not depend on the table."""
    problems = np.zeros(1, records.PROBLEM)
    problem = problems[0]
    describe(forms, problem["forms"])
    for name, address in objective_loops(loss).items():
        problem[name] = address
    for arity in (1, 2):
        draws = [i for i, form in enumerate(forms) if form.arity == arity for _ in range(form.odds)]
        problem["draws"][arity, : len(draws)] = sorted(draws, key=lambda i: forms[i].has_a_corner)
        problem["n_draws"][arity] = len(draws)
        problem["n_smooth_draws"][arity] = sum(not forms[i].has_a_corner for i in draws)
    return problems


def prepare_kernels(forms: tuple[Form, ...], loss: Loss) -> None:
    """Compile or load all that a search will call, so that its clock does not count that."""
    values = np.arange(4.0)
    landscape = Landscape(values[:, None], values, np.ones(4), forms, loss, Limits(8))
    archive = landscape.empty_archive()
    archive[1:2] = landscape.refit(archive[1:2], 4)
    landscape.explore(archive, 4, np.zeros(1, np.uint64), 1.0, np.inf)
