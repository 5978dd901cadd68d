"""Ways of looking at the target.

Most laws are a product, a ratio or a root, which a sum of terms reaches only by luck. The
logarithm, inverse or square of such a target is a sum. Some islands search there, free of interval
checks, and what they find is brought back to compete as a model of the target itself.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from sapwood.formula import Formula, Node
from sapwood.formula.algebra import Call, Simplifier, Sum
from sapwood.formula.postfix import substitute
from sapwood.formula.writing import Writer
from sapwood.kernels.terms.coding import Encoder, decode
from sapwood.kernels.terms.forms import Form
from sapwood.kernels.terms.landscape import Landscape, Limits
from sapwood.operators import OPERATORS
from sapwood.operators.losses import squared
from sapwood.search.symbolic.scaling import Scaling

_ADD, _MUL, _LOG = (OPERATORS[name] for name in ("add", "mul", "log"))
_SMALL = 0.1  # of the target's typical size: errors are relative above this, and absolute below
_SIZE_IN_VIEWS = 60
_MOST_POWER_LAW_COLUMNS = 12


class Transform(NamedTuple):
    apply: Callable[[np.ndarray], np.ndarray]
    slope_back: Callable[[np.ndarray], np.ndarray]  # of the target, by its transform
    undo: str
    needs_one_sign: bool = True


TRANSFORMS = {
    "free": Transform(lambda y: y, np.ones_like, "a", needs_one_sign=False),
    "log": Transform(np.log, lambda y: y, "exp(a)"),
    "square": Transform(np.square, lambda y: 0.5 / np.hypot(y, _SMALL / 3), "sqrt(a)"),
    "inverse": Transform(np.reciprocal, np.square, "1/a"),
}


@dataclass(frozen=True)
class View:
    """A landscape, and `undo`, the formula in `a` that turns its outputs into the user's target."""

    landscape: Landscape
    scaling: Scaling
    undo: Sequence[Node]
    redo: Sequence[Node] = ()  # the way there, for the views whose target is not transformed

    @classmethod
    def affine(cls, landscape: Landscape, scaling: Scaling, centre: float, spread: float) -> "View":
        return cls(
            landscape, scaling, _affine(centre, spread), _affine(-centre / spread, 1 / spread)
        )

    def to_formula(self, model: np.ndarray) -> list[Node]:
        """In the user's variables, not yet simplified."""
        inner = decode(model, self.landscape.forms, self.scaling.in_user_units())
        return substitute(self.undo, {"a": inner})

    def to_model(self, output: Sequence[Node]) -> np.ndarray | None:
        """A model from a formula for this view's output, in the user's variables."""
        names = self.scaling.names
        positive = {name for name, low in zip(names, self.scaling.low, strict=True) if low >= 0}
        expression = Simplifier(positive)(self.scaling.standardised(output))
        columns = {name: column for column, name in enumerate(names)}
        return Encoder(self.landscape.forms, columns)(expression)

    def adopt(self, other: "View", models: np.ndarray) -> np.ndarray:
        """Models of another untransformed view, with their weights rescaled for this one."""
        (_, spread, _, centre, _), (_, own_spread, _, own_centre, _) = other.undo, self.undo
        for model in models:
            constants, joint = model["genes"]["constant"], model["length"] - 1
            while joint > 0:
                constants[joint] *= spread / own_spread
                joint -= 1 + model["genes"]["span"][joint - 1]
            constants[0] = (float(constants[0]) * spread + centre - own_centre) / own_spread
        return models

    def readings(self, model: np.ndarray) -> Iterator[list[Node]]:
        """The model's formula, also with the exponents of a power law made whole or half."""
        yield self.to_formula(model)
        if self.undo[-3:-2] == [OPERATORS["exp"]]:
            logarithm = Simplifier()(self.to_formula(model)[:-3])
            terms = tuple((p, _rounded_exponent(p, weight)) for p, weight in logarithm.terms)
            rounded = Sum(tuple(term for term in terms if term[1]), logarithm.constant)
            yield [*Writer()(rounded), *self.undo[-3:]]

    def power_law(self) -> np.ndarray | None:
        """A sum of the logarithms of all positive columns, as a first model."""
        parts = zip(self.scaling.in_user_units(), self.scaling.low, strict=True)
        logarithms = [[*column, _LOG, _ADD] for column, low in parts if low > 0]
        if len(logarithms) > _MOST_POWER_LAW_COLUMNS:
            return None
        return self.to_model([0.0, *(node for logarithm in logarithms for node in logarithm)])


def _rounded_exponent(product: tuple, weight: float) -> float:
    base, exponent = product[0]
    is_log = len(product) == exponent == 1 and isinstance(base, Call) and base.operator == _LOG
    nearest = round(2 * weight) / 2
    return nearest if is_log and abs(weight - nearest) < 0.12 else weight


def _affine(centre: float, spread: float) -> list[Node]:
    return ["a", spread, _MUL, centre, _ADD]


def transformed_views(base: View, y: np.ndarray, forms: tuple[Form, ...]) -> dict[str, View]:
    """The views that make sense for this target."""
    unit = float(np.copysign(np.abs(y).mean(), np.median(y)))
    ratio, views = y / unit, {}
    for name, transform in TRANSFORMS.items():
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
        make = partial(Landscape, base.landscape.columns, standardised, weights, loss=squared)
        limits = replace(base.landscape.limits, boxes=None)
        if name == "free":
            landscape = make(forms=base.landscape.forms, limits=limits)
            views[name] = View.affine(landscape, base.scaling, centre * unit, spread * unit)
        else:
            # A power law is so likely a part of the answer that its factors are all but free.
            cheap = [form.name for form in forms].index("log") if name == "log" else -1
            limits = Limits(
                _SIZE_IN_VIEWS, fits_inner_constants=limits.fits_inner_constants, cheap_form=cheap
            )
            undo = substitute(Formula.parse(transform.undo).nodes, {"a": _affine(centre, spread)})
            views[name] = View(make(forms=forms, limits=limits), base.scaling, [*undo, unit, _MUL])
    return views
