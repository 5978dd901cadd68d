"""`Problem`: a table in the kernels' layout, and the calls that search and fit on it."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from sapwood.kernels.lanes import WIDTH
from sapwood.kernels.lanewise import aligned_zeros, padded
from sapwood.kernels.loops import compile_loop
from sapwood.kernels.terms import annealing, records
from sapwood.kernels.terms.primitives import Primitive, describe
from sapwood.kernels.threads import Threads
from sapwood.losses import IDENTITY, Loss
from sapwood.priors.conditions import Conditions
from sapwood.priors.criterion import (
    FAINT,
    FLAT,
    LAWLIKE,
    RADIANS_IN_A_BEND,
    SLIGHT,
    STEEP,
    WIDE_RANGE,
    Code,
    Criterion,
)

_SLICE = 2e7  # work between looks at the clock, and for Ctrl-C
_SCRATCH = threading.local()


class Effort(NamedTuple):
    n_candidates: int
    row_evaluations: int


class Probes(NamedTuple):
    points: np.ndarray  # (3, PROBE_ROWS, column)
    conditions: np.ndarray  # float32, as the problem's record describes them


def probes_for(given: Conditions, scaled: Callable[[np.ndarray], np.ndarray]) -> Probes | None:
    """The first conditions, for models of the `scaled` columns. Units may leave some undefined."""
    given = given.take(slice(records.PROBE_ROWS))
    with np.errstate(all="ignore"):
        points, sizes = np.array(list(map(scaled, given.points))), np.abs(given.factors).sum(axis=0)
        factors, least = given.factors / sizes, given.least / sizes - 2e-6
    usable = np.flatnonzero(
        np.isfinite(points).all(axis=(0, 2)) & np.isfinite(factors.sum(0) + least)
    )
    slopes = factors.sum(axis=0)
    table = np.array([*factors, least, np.where(np.abs(slopes) > 0.5, slopes, 0)], np.float32)
    drawn = np.resize(usable, records.PROBE_ROWS)
    return Probes(points[:, drawn], table.take(drawn, axis=1)) if len(usable) else None


class Traits(NamedTuple):
    """For each column."""

    repeats: Any = 1.0  # the number of rows with each value
    charges: Any = 0.0  # in nats for each row
    kinds: Any = records.QUANTITY
    relevance: Any = 1.0


@dataclass(frozen=True)
class Limits:
    """What a model must keep to."""

    max_size: int
    boxes: np.ndarray | None = None  # (box, low or high, column); None for no interval checks
    required: Sequence[int] = ()
    forbidden: Sequence[tuple[int, int]] = ()  # (outer primitive, inner primitive)
    probes: Probes | None = None
    cheap_primitive: int = -1


@dataclass
class Problem:
    """Standardised columns and a target, of which a search sees the first `n_rows`."""

    columns: np.ndarray
    target: np.ndarray
    weights: np.ndarray
    primitives: tuple[Primitive, ...]
    loss: Loss
    limits: Limits
    criterion: Criterion
    given_weights: np.ndarray | None = None  # for a user's loss that takes them
    traits: Traits = Traits()  # noqa: RUF009
    evidence: float = 1.0  # what a row adds to the effective sample size
    _vectors: np.ndarray = field(init=False)
    _boxes: np.ndarray = field(init=False)
    _layers: dict[tuple, tuple] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        n_rows, n_columns = self.columns.shape
        probes = self.limits.probes
        self._probe_start = -(-n_rows // WIDTH) * WIDTH
        n_probes = 0 if probes is None else 3 * records.PROBE_ROWS
        self._vectors = vectors = padded(n_columns + 3, self._probe_start + n_probes, np.float32)
        vectors[:-3, :n_rows], vectors[-2, :n_rows] = self.columns.T, self.target.clip(-1e15, 1e15)
        vectors[-3, :n_rows] = 1 if self.given_weights is None else self.given_weights
        # Float32 cannot square a huge target, and is very slow on tiny weights.
        counts = (self.weights > 1e-30) & (np.abs(self.target) < 1e15)
        vectors[-1, :n_rows] = self.weights * counts / self.loss.unit
        self._span = max(float(np.ptp(vectors[-2])), 4.0)
        vectors[:, n_rows:] = vectors[:, :1]  # padding must be inside every formula's domain
        if probes is not None:
            vectors[:-3, self._probe_start :] = probes.points.reshape(n_probes, n_columns).T
        self._boxes = padded(2 * n_columns, WIDTH, np.float32).reshape(n_columns, 2, WIDTH)
        if self.limits.boxes is not None:
            self._boxes[:] = self.limits.boxes[0].T[:, :, None]
            self._boxes[:, :, : len(self.limits.boxes)] = self.limits.boxes.T
        self.columns = vectors[:-3, :n_rows].T

    @property
    def least_loss(self) -> float:
        """Float32 cannot tell anything below this from an exact fit."""
        return 1e-12 if self.loss.order == 2 else 1e-6

    def empty_archive(self) -> np.ndarray:
        """Room for a model of each size, holding only the constant, which is not yet fitted."""
        archive = np.zeros(self.limits.max_size + 1, records.TREE)
        archive["score"] = np.inf
        archive["length"][1] = archive["size"][1] = 1
        archive["nodes"][1, 0] = (records.INTERCEPT, 1, 0, self.loss.first_intercept(self.target))
        return archive

    def check_archive(self, archive: np.ndarray) -> None:
        if len(archive) != self.limits.max_size + 1 or not archive["length"][1]:
            raise ValueError("an archive has the wrong length")
        self.check_models(archive[(archive["length"] > 0) | (archive["score"] < np.inf)])

    def check_models(self, models: np.ndarray) -> None:
        """Kernels check no index, so models from a file must be well-formed sums of terms."""
        for model in models:
            spans: list[int] = []
            nodes = model["nodes"][: model["length"]].tolist()
            for index, (code, span, column, _) in enumerate(nodes):
                arity = self.primitives[code].arity if 0 <= code < len(self.primitives) else -1
                is_known = 0 <= column < self.columns.shape[1] and 0 <= arity <= len(spans)
                if not is_known or span != 1 + sum(spans.pop() for _ in range(arity)):
                    raise ValueError("a model is malformed")
                if not spans and code != (records.SUM if index else records.INTERCEPT):
                    raise ValueError("a model is no sum of terms")
                spans.append(span)
            n_constants = sum(self.primitives[node[0]].constant > 0 for node in nodes)
            if len(spans) != 1 or n_constants > records.MAX_CONSTANTS:
                raise ValueError("a model is malformed")

    def refit(self, models: np.ndarray, n_rows: int, n_steps: int = 6) -> np.ndarray:
        """The models, fitted and scored on these rows. Those that break a limit score infinity."""
        models, chain = records.copied(models), self._chain(n_rows)
        for index in range(len(models)):
            annealing.refit(chain, models[index : index + 1], n_steps, min(1e-4, 0.05 / n_rows))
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
        archive, chain = records.copied(archive), self._chain(n_rows)
        chain["stream"] = stream
        for goal in np.linspace(0, work, 2 + int(work / _SLICE))[1:]:
            if time.monotonic() > deadline or (cancelled and cancelled.is_set()):
                break
            annealing.anneal(chain, archive, goal)
        return archive, Effort(*(int(chain[name][0]) for name in Effort._fields))

    def _chain(self, n_rows: int) -> np.ndarray:
        if not hasattr(_SCRATCH, "chain"):
            _SCRATCH.chain = aligned_zeros(1, records.CHAIN)
        chain, key = _SCRATCH.chain, (min(n_rows, len(self.target)), self.evidence)
        for counter in ("spent", "steps_left", *Effort._fields):
            chain[counter] = 0
        layer = self._layers.get(key) or self._layers.setdefault(key, self._layer(key[0]))
        records.as_bytes(chain["problem"])[:] = records.as_bytes(layer[0])
        return chain

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_layers": {}}  # they hold this process's addresses

    def _layer(self, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
        """The kernels' record of the problem, and the traits, of which it has only the address."""
        limits, vectors, criterion = self.limits, self._vectors, self.criterion
        problems = records.copied(_problem_for(self.primitives, _plain(self.loss)))
        problem, n_columns = problems[0], len(vectors) - 3
        weights = vectors[-1, :n_rows].astype(np.float64)
        n = self.evidence * n_rows
        traits = np.empty((n_columns, records.N_TRAITS), np.float32)
        traits[:, records.OWN_COST], traits[:, records.KIND] = (
            n * self.traits.charges,
            self.traits.kinds,
        )
        traits[:, records.WAVE_COST] = criterion.wave * (self.traits.repeats - 1)
        shares = np.cumsum(np.broadcast_to(self.traits.relevance, n_columns))
        middles = (np.arange(n_columns) + 0.5) * shares[-1:] / n_columns
        traits[:, records.LIKELY_COLUMN] = shares.searchsorted(middles)
        names = [*(one.name for one in self.primitives), "log"]
        settings = {
            "columns": vectors.ctypes.data,
            "target": vectors[-2].ctypes.data,
            "weights": vectors[-1].ctypes.data,
            "given_weights": vectors[-3].ctypes.data,
            "spread": self.loss.spread,
            "boxes": self._boxes.ctypes.data,
            "column_bytes": vectors.strides[0],
            "n_columns": n_columns,
            "n_rows": n_rows,
            "total_weight": weights.sum() * self.loss.unit,
            "cost_weight": self.loss.order / n,
            # Lighter, or no chain would pass through risky models to good ones.
            "range_cost": criterion.output_range / 3,
            "traits": traits.ctypes.data,
            "has_labels": traits[:, records.KIND].any(),
            "undoes_link": -1 if self.loss.link is IDENTITY else names.index("log"),
            "range_unit": WIDE_RANGE * self._span,
            "bend_cost": criterion.bend,
            "nesting_cost": criterion.total(Code(0, criterion.nesting), n),
            "depth_cost": criterion.total(criterion.depth, n),
            "steep_cost": criterion.total(Code(0, criterion.steep_power), n),
            "pole_cost": criterion.total(Code(0, criterion.pole), n),
            "steep": STEEP,
            "faint": FAINT,
            "radians_in_a_bend": RADIANS_IN_A_BEND,
            "least_loss": self.least_loss,
            "lawlike_loss": LAWLIKE,
            "cheap_primitive": limits.cheap_primitive,
            "max_size": limits.max_size,
            "max_constants": min(records.MAX_CONSTANTS, max(2, n_rows // 2)),
            "checks_bounds": limits.boxes is not None,
            "probe_start": 0 if limits.probes is None else self._probe_start,
            "conditions": 0 if limits.probes is None else limits.probes.conditions.ctypes.data,
            "flat": FLAT,
            "slight": SLIGHT,
            "n_required": len(limits.required),
        }
        for name, value in settings.items():
            problem[name] = value
        problem["required"][: len(limits.required)] = limits.required
        costs = [criterion.of_primitive(one.pattern, n) for one in self.primitives]
        costs[:2] = criterion.of_variable(n_columns), 0
        problem["primitives"]["cost"][: len(costs)] = costs
        for outer, inner in limits.forbidden:
            problem["primitives"]["forbids"][outer] |= 1 << inner
        return problems, traits


def _plain(loss: Loss) -> Loss:
    return loss.replace(centre=0.0, spread=1.0, unit=1.0)


def _loss_loops(loss: Loss) -> dict[str, int]:
    def total(spread: Any, sums: Any, output: Any, target: Any, weights: Any, given: Any) -> Any:
        costs = loss.replace(spread=spread)(target, loss.link.prediction(output), given)
        # A cost may go below 0, by rounding or outside its domain.
        return (np.sum(np.where(output.is_real(), weights, 0.0) * np.abs(costs)),)

    def linearise(
        spread: Any, roots: Any, residual: Any, output: Any, target: Any, weights: Any, given: Any
    ) -> None:
        """Iteratively reweighted least squares: the parabola that touches the loss here."""
        curvature, error = loss.replace(spread=spread).linearise(target, output, given)
        roots[:] = np.sqrt(np.where(output.is_real(), weights * curvature, 0.0))
        residual[:] = roots * error

    return {
        name: compile_loop(f"{name}_of_{loss.key}", body, np.float32).address
        for name, body in (("loss", total), ("linearise", linearise))
    }


@cache
def _problem_for(primitives: tuple[Primitive, ...], loss: Loss) -> np.ndarray:
    """The part of a problem that does not depend on the table."""
    problems = np.zeros(1, records.PROBLEM)
    problem = problems[0]
    describe(primitives, problem["primitives"])
    for name, address in _loss_loops(loss).items():
        problem[name] = address
    for arity in (1, 2):
        draws = [
            i
            for i, primitive in enumerate(primitives)
            if primitive.arity == arity
            for _ in range(primitive.odds)
        ]
        problem["draws"][arity, : len(draws)] = sorted(
            draws, key=lambda i: primitives[i].has_a_corner
        )
        problem["n_draws"][arity] = len(draws)
        problem["n_smooth_draws"][arity] = sum(not primitives[i].has_a_corner for i in draws)
    return problems


def prepare_kernels(primitives: tuple[Primitive, ...], loss: Loss, n_threads: int = 1) -> None:
    """Compile or load all that a search will call, so that its clock does not count that."""
    nothing = aligned_zeros(1, records.CHAIN), np.zeros(0, records.TREE), 0, 0.0
    with Threads(min(n_threads, 2)) as threads:  # LLVM works on the loops while Numba reads Python
        jobs: Any = (
            partial(annealing.refit, *nothing),
            partial(_problem_for, primitives, _plain(loss)),
        )
        threads.map(lambda job: job(), jobs)
    values = np.arange(4.0)
    problem = Problem(values[:, None], values, np.ones(4), primitives, loss, Limits(8), Criterion())
    archive = problem.empty_archive()
    archive[1:2] = problem.refit(archive[1:2], 4)
    problem.explore(archive, 4, np.zeros(1, np.uint64), 1.0, np.inf)
