"""Transforms of the target, and the islands that search them.

Most laws are a product, a ratio or a root, which a sum of terms reaches only by chance. The
logarithm, inverse or square of such a target is a sum. Some islands search there, free of interval
checks, and what they find is brought back to compete as a model of the target itself.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from sapwood.data import Data
from sapwood.formula import Node
from sapwood.formula.algebra import Call, Simplifier, Sum
from sapwood.formula.evaluation import apply
from sapwood.formula.writing import Writer
from sapwood.kernels.terms.primitives import Primitive
from sapwood.kernels.terms.problem import Limits
from sapwood.kernels.terms.records import copied
from sapwood.kernels.terms.tuning import TUNING
from sapwood.losses import IDENTITY, LOG, Link
from sapwood.losses.regression import Squared
from sapwood.operators import OPERATORS
from sapwood.priors.criterion import LAWLIKE, Code
from sapwood.search import archives
from sapwood.search.islands import Islands, State, Workers
from sapwood.search.pilots import separable_factor
from sapwood.search.subproblem import Subproblem

_ADD, _LOG = OPERATORS["add"], OPERATORS["log"]
_SMALL = 0.1  # of the target's typical size: errors are relative above this, and absolute below
_MOST_POWER_LAW_COLUMNS = 12
_PLAN = ("safe", "log", "even", "free", "square", "log", "quotient", "inverse")

# Each with the slope of the target by its transform.
_TRANSFORMS: dict[str, tuple[Link, Callable[[np.ndarray, float], Any]]] = {
    "free": (IDENTITY, lambda y, small: 1.0),
    "quotient": (IDENTITY, lambda y, small: 1.0),
    "log": (LOG, lambda y, small: y),
    "square": (Link("square(a)", "sqrt(a)"), lambda y, small: 0.5 / np.hypot(y, small / 3)),
    "inverse": (Link("1/a", "1/a"), lambda y, small: y**2),
}


def readings(subproblem: Subproblem, model: np.ndarray) -> Iterator[list[Node]]:
    """The model's formula, also with the exponents of a power law made whole or half."""
    yield subproblem.to_formula(model)
    if subproblem.link is LOG:
        logarithm = Simplifier()(subproblem.transformed(model))
        terms = tuple((p, _rounded_exponent(p, weight)) for p, weight in logarithm.terms)
        rounded = Sum(tuple(term for term in terms if term[1]), logarithm.constant)
        yield subproblem.undone(Writer()(rounded))


def power_law(subproblem: Subproblem) -> np.ndarray | None:
    """A sum of the logarithms of the columns' sizes, as a first model."""
    parts = zip(subproblem.scaling.in_user_units(), subproblem.problem.columns.T, strict=True)
    logarithms = [
        [*column, *[OPERATORS["square"]] * bool(values.min() < 0), _LOG, _ADD]
        for column, values in parts
        if values.all() and (values.min() > 0 or subproblem.factor)
    ]
    if len(logarithms) > _MOST_POWER_LAW_COLUMNS:
        return None
    return subproblem.to_model([0.0, *(node for logarithm in logarithms for node in logarithm)])


def _rounded_exponent(product: tuple, weight: float) -> float:
    base, exponent = product[0]
    is_log = len(product) == exponent == 1 and isinstance(base, Call) and base.operator == _LOG
    nearest = float(np.round(2 * weight)) / 2
    return nearest if is_log and abs(weight - nearest) < 0.12 else weight


def transformed_subproblems(
    base: Subproblem, data: Data, primitives: tuple[Primitive, ...], is_even: bool
) -> dict[str, Subproblem]:
    """The subproblems that make sense for this target. Even weights are made partly relative."""
    subproblems, relative = {}, data.y / np.abs(data.y).mean()
    # A law's functions need no more than evidence to earn their place.
    for_laws = replace(base.problem.criterion, rows_for_obscurity=np.inf, depth=Code())
    factor = separable_factor(data, base.scaling.names, signs_only=is_even)
    for name, (link, slope) in _TRANSFORMS.items():
        # The inverse passes smoothly through a pole, but only relative errors let it near 0.
        needs_one_sign = link is not IDENTITY and (is_even or name != "inverse")
        own_factor = () if name == "free" else factor
        if name == "quotient" and (is_even or not factor):
            continue
        with np.errstate(all="ignore"):
            product = apply(own_factor or [1.0], data.columns)
            y = np.nan_to_num(data.y / product, posinf=0, neginf=0)
            unit = float(np.copysign(np.abs(y).mean(), np.median(y)))
            usable = y / unit > 0 if needs_one_sign else (y != 0) | (link is IDENTITY)
            if usable.mean() < 0.7 or (np.abs(relative[~usable]) > 0.5).any():
                continue
            ratio = np.where(usable, y / unit, 1.0)
            target = link.output(ratio)
            weights = data.weights * usable * (product * slope(ratio, _SMALL * is_even)) ** 2
            weights /= (relative**2 + (_SMALL if needs_one_sign else 1.0) ** 2) ** is_even
            if not is_even and link is not LOG and target.min() < 0:  # or rows near 0 would be all
                weights /= 1 + (np.median(np.abs(target)) / 2 / target) ** 2
            weights /= weights.mean()
            centre = float(np.mean(weights * target))
            spread = float(np.sqrt(np.mean(weights * (target - centre) ** 2)))
            standardised = (target - centre) / spread
        if not np.isfinite(standardised).all():
            continue
        limits, own = replace(base.problem.limits, boxes=None), base.problem.primitives
        if name != "free":
            # A power law is so likely a part of the answer that its factors are all but free.
            cheap = [one.name for one in primitives].index("log") if name == "log" else -1
            limits, own = Limits(TUNING.size_in_transforms, cheap_primitive=cheap), primitives
        problem = replace(
            base.problem,
            target=standardised,
            weights=weights,
            primitives=own,
            loss=Squared(),
            limits=limits,
            criterion=for_laws,
            given_weights=None,
        )
        subproblems[name] = Subproblem(
            problem, base.scaling, centre, spread, link, unit, own_factor
        )
    return subproblems


class TransformIslands(Islands):
    """The subproblem "safe" is the target itself, under interval checks, and "free" without."""

    def __init__(
        self, subproblems: dict[str, Subproblem], count: int, rng: np.random.Generator
    ) -> None:
        planned = (_PLAN[island % len(_PLAN)] for island in range(count))
        super().__init__(
            subproblems, [name if name in subproblems else "safe" for name in planned], rng
        )
        self._sent: dict[str, np.ndarray] = {}  # by size, the loss that a model must beat to travel

    @property
    def least_loss(self) -> float:
        return min(archives.front(best, "loss")["loss"][-1] for best in self.best.values())

    def use_rows(self, n_rows: int) -> None:
        super().use_rows(n_rows)
        self._sent = {}

    def _first_models(self, name: str) -> np.ndarray:
        constant = super()._first_models(name)
        product = power_law(self.subproblems[name]) if name == "log" else None
        return constant if product is None else np.concatenate([constant, product])

    def move_to(self, subproblems: dict[str, Subproblem]) -> None:
        """Go on with the same models, on rows that are weighted anew."""
        for name, old in self.subproblems.items():
            if new := subproblems.get(name):
                is_found = self.best[name]["score"] < np.inf
                self.best[name][is_found] = new.adopt(old, self.best[name][is_found])
                self.subproblems[name] = new
        self.use_rows(self.n_rows)

    def keep_only_safe(self, most_islands: int) -> None:
        if len(self.subproblems) > 1 or len(self._homes) > most_islands:
            if self.subproblems.get("even") is self.subproblems["safe"]:
                self.best["safe"] = archives.merged([self.best["safe"], self.best["even"]])
            self.subproblems, self.best = (
                {"safe": self.subproblems["safe"]},
                {"safe": self.best["safe"]},
            )
            self._homes, self._own = ["safe"] * min(len(self._homes), most_islands), []

    def offer_to_all(self, formula: Sequence[Node]) -> None:
        """A formula for the target goes to the subproblems that do not transform it."""
        safe = self.subproblems["safe"]
        if (model := safe.from_formula(formula)) is None:
            return
        for name, subproblem in self.subproblems.items():
            if name in ("safe", "free", "even"):
                self._admit(subproblem.adopt(safe, copied(model)), name)

    def advance(self, work: float, seconds: float, workers: Workers) -> None:
        super().advance(work, seconds, workers)
        self._bring_back()

    def _bring_back(self) -> None:
        """Translating a model takes as long as a hundred steps, so only clear advances travel."""
        for name, subproblem in self.subproblems.items():
            sent = self._sent.setdefault(name, np.full(len(self.best[name]), LAWLIKE))
            models = archives.front(self.best[name])
            for model in subproblem.problem.criterion.knees(models) if name != "safe" else ():
                if model["loss"] < sent[model["size"]]:
                    sent[model["size"] :] = np.minimum(sent[model["size"] :], 0.7 * model["loss"])
                    with suppress(ArithmeticError, ValueError):  # a constant beyond float64
                        for formula in readings(subproblem, model):
                            self.offer_to_all(formula)

    def state(self) -> State:
        return super().state() | {"sent": {name: s.tolist() for name, s in self._sent.items()}}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._sent = {name: np.array(sent, float) for name, sent in state["sent"].items()}
