"""Ways of looking at the target.

Most laws are a product, a ratio or a root, which a sum of terms reaches only by luck. The
logarithm, inverse or square of such a target is a sum. Some islands search there, free of interval
checks, and what they find is brought back to compete as a model of the target itself.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sapwood.formula import Formula, Node
from sapwood.formula.algebra import Call, Simplifier, Sum
from sapwood.formula.writing import Writer
from sapwood.kernels.terms.forms import Form
from sapwood.kernels.terms.landscape import Limits
from sapwood.operators import OPERATORS
from sapwood.operators.losses import squared
from sapwood.search.core.view import View

_ADD, _EXP, _LOG = (OPERATORS[name] for name in ("add", "exp", "log"))
_SMALL = 0.1  # of the target's typical size: errors are relative above this, and absolute below
_SIZE_IN_VIEWS = 60
_MOST_POWER_LAW_COLUMNS = 12


class Transform(NamedTuple):
    apply: Callable[[np.ndarray], np.ndarray]
    slope_back: Callable[[np.ndarray], np.ndarray]  # of the target, by its transform
    undo: str
    needs_one_sign: bool = True


_TRANSFORMS = {
    "free": Transform(lambda y: y, np.ones_like, "a", needs_one_sign=False),
    "log": Transform(np.log, lambda y: y, "exp(a)"),
    "square": Transform(np.square, lambda y: 0.5 / np.hypot(y, _SMALL / 3), "sqrt(a)"),
    "inverse": Transform(np.reciprocal, np.square, "1/a"),
}


def readings(view: View, model: np.ndarray) -> Iterator[list[Node]]:
    """The model's formula, also with the exponents of a power law made whole or half."""
    yield view.to_formula(model)
    if view.undo[-1] == _EXP:
        logarithm = Simplifier()(view.transformed(model))
        terms = tuple((p, _rounded_exponent(p, weight)) for p, weight in logarithm.terms)
        rounded = Sum(tuple(term for term in terms if term[1]), logarithm.constant)
        yield view.undone(Writer()(rounded))


def power_law(view: View) -> np.ndarray | None:
    """A sum of the logarithms of all positive columns, as a first model."""
    parts = zip(view.scaling.in_user_units(), view.scaling.low, strict=True)
    logarithms = [[*column, _LOG, _ADD] for column, low in parts if low > 0]
    if len(logarithms) > _MOST_POWER_LAW_COLUMNS:
        return None
    return view.to_model([0.0, *(node for logarithm in logarithms for node in logarithm)])


def _rounded_exponent(product: tuple, weight: float) -> float:
    base, exponent = product[0]
    is_log = len(product) == exponent == 1 and isinstance(base, Call) and base.operator == _LOG
    nearest = float(np.round(2 * weight)) / 2
    return nearest if is_log and abs(weight - nearest) < 0.12 else weight


def transformed_views(base: View, y: np.ndarray, forms: tuple[Form, ...]) -> dict[str, View]:
    """The views that make sense for this target."""
    unit = float(np.copysign(np.abs(y).mean(), np.median(y)))
    ratio, views = y / unit, {}
    for name, transform in _TRANSFORMS.items():
        usable = ratio > 0 if transform.needs_one_sign else np.full(len(y), True)
        if transform.needs_one_sign and (usable.mean() < 0.7 or ratio.min() < -0.5):
            continue
        safe = np.where(usable, ratio, 1.0)
        with np.errstate(all="ignore"):
            target = transform.apply(safe)
            weights = base.landscape.weights * usable * transform.slope_back(safe) ** 2
            weights /= safe**2 + (_SMALL if transform.needs_one_sign else 1.0) ** 2
            weights /= weights.mean()
            centre = float(np.mean(weights * target))
            spread = float(np.sqrt(np.mean(weights * (target - centre) ** 2)))
            standardised = np.clip((target - centre) / spread, -1e12, 1e12)
        if not np.isfinite(standardised).all():
            continue
        limits, own_forms = replace(base.landscape.limits, boxes=None), base.landscape.forms
        if name != "free":
            # A power law is so likely a part of the answer that its factors are all but free.
            cheap = [form.name for form in forms].index("log") if name == "log" else -1
            limits, own_forms = Limits(_SIZE_IN_VIEWS, cheap_form=cheap), forms
        landscape = replace(
            base.landscape,
            target=standardised,
            weights=weights,
            forms=own_forms,
            loss=squared,
            limits=limits,
            own_weights=None,
        )
        undo = Formula.parse(transform.undo).nodes
        views[name] = View(landscape, base.scaling, centre, spread, undo, unit)
    return views
