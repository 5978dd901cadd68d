"""`Loss`: all that the searches, the fits and the reports need to know about a loss."""

import copy
import hashlib
from collections.abc import Sequence
from functools import cache, cached_property, partial
from typing import Any, Self

import numpy as np

from sapwood.data import Data
from sapwood.formula import Formula, Node
from sapwood.formula.evaluation import apply
from sapwood.formula.postfix import substitute
from sapwood.operators.derivatives import partials
from sapwood.operators.expression import Expression
from sapwood.operators.recording import trace

LOSSES: dict[str, type[Loss]] = {}
SAVED_ATTRIBUTES = ("degree", "is_quadratic", "is_symmetric", "is_robust", "counts_errors")


class Link:
    """From a prediction to the sum of terms that a search fits, and back, as formulas in `a`."""

    # Links are compared by identity, which copies and saved ones must keep.
    @cache  # type: ignore[misc]
    def __new__(cls, forward: str, inverse: str) -> Self:
        return super().__new__(cls)

    def __reduce__(self) -> tuple[Any, ...]:
        return Link, tuple(self.texts)

    def __init__(self, forward: str, inverse: str) -> None:
        self.texts = [forward, inverse]
        self.forward, self.inverse = Formula.parse(forward).nodes, Formula.parse(inverse).nodes

    def output(self, prediction: Any) -> Any:
        return apply(self.forward, {"a": prediction})

    def prediction(self, output: Any) -> Any:
        return apply(self.inverse, {"a": output})

    def undone(self, output: Sequence[Node]) -> list[Node]:
        return substitute(self.inverse, {"a": output})


IDENTITY, LOG = Link("a", "a"), Link("log(a)", "exp(a)")


class Loss:
    """The cost of one row's prediction. A formula's loss is the weighted mean over rows.

    A subclass needs only a `name` and a `cost`. The other attributes are optional.

    Attributes
    ----------
    name : str
        What `loss=` and `--loss` call it, and what a model file keeps.
    task : {"regression", "classification"}
        A loss for classes gets -1 or 1 as `y`, and a score as the prediction.
    link : Link
        With `LOG`, a search fits the logarithm of the prediction.
    degree : float or None
        The power of the target's units that the loss has, if it is homogeneous. Units need it.
    parameter : float or None
        What the constructor takes, if anything: a quantile, or Tweedie's power.
    is_quadratic : bool
        Whether it is least squares, which has closed forms and a Gaussian likelihood.
    is_symmetric : bool
        Whether the bootstrap may flip the sign of an error. Otherwise it reweights the rows.
    is_robust : bool
        Whether outliers are down-weighted, so that they cannot hide the differences between fits.
    centre, spread, unit : float
        Set by `scaled_to`. Calls take `(y - centre)/spread`, and give the cost over `unit`.
    order : {1, 2}
        The power of small errors by which it grows. `scaled_to` measures it.
    """

    name: str
    task = "regression"
    link = IDENTITY
    degree: float | None = None
    parameter: float | None = None
    is_quadratic = is_symmetric = is_robust = takes_weights = counts_errors = False
    centre, unit, order = 0.0, 1.0, 1
    spread: Any = 1.0
    # Of the median error. Rounding off a lopsided corner moves the optimum, so this is small.
    smoothing = 0.005

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            LOSSES[cls.name] = cls

    def cost(self, y: Any, prediction: Any) -> Any:
        """Each row's cost in the user's units, written with the NumPy functions that are traced."""
        raise NotImplementedError

    @cached_property
    def expression(self) -> Expression:
        """The cost in primitives, which are all that the kernels and the derivatives know."""
        return trace(self.cost, 2 + self.takes_weights, self.name)

    def __call__(self, target: Any, prediction: Any, weight: Any = 1.0) -> Any:
        arguments = target * self.spread, prediction * self.spread, weight
        return self.expression(*arguments[: 2 + self.takes_weights]) / self.unit

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and other.key == self.key and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(self.key)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(name={self.name!r})"

    def __str__(self) -> str:
        return self.name

    @property
    def key(self) -> str:
        """The name of its compiled loops."""
        return hashlib.sha256(repr([self.expression, self.link.texts]).encode()).hexdigest()[:32]

    @property
    def label(self) -> str:
        """What a reader is told that `as_error` gives."""
        return f"{self.name} loss" if self.name.isidentifier() else "loss"

    def as_error(self, losses: Any) -> Any:
        return np.sqrt(losses) if self.is_quadratic else losses

    def to_data(self) -> Any:
        """Its name if it is built in. Another process has only the steps of any other."""
        if isinstance(self, LOSSES.get(self.name, ())) and self.__module__.startswith("sapwood."):
            is_usual = self.parameter == type(self).parameter
            return self.name if is_usual else {"name": self.name, "parameter": self.parameter}
        data = {
            n: getattr(self, n) for n in SAVED_ATTRIBUTES if getattr(self, n) != getattr(Loss, n)
        }
        data |= {} if self.link is IDENTITY else {"link": self.link.texts}
        return {"name": self.name, "expression": self.expression.to_data()} | data

    def replace(self, **changes: Any) -> Self:
        changed = copy.copy(self)
        vars(changed).update(changes)
        return changed

    def check(self, data: Data) -> None:
        """Raise a ValueError unless it can guide a search for these targets."""
        y, cost = data.y, partial(self, data.y, weight=data.weights_for_loss)
        with np.errstate(all="ignore"):
            least, typical, nudge = cost(y), cost(y.mean()), 1e-3 * np.std(y)
            nearby = np.abs(np.fmin(cost(y + nudge), cost(y - nudge)))
            # For the sign of a class, it may go on falling beyond the target.
            misses = self.task == "regression" and (nearby < least - 1e-9 * typical.mean()).any()
        if not np.isfinite(typical).all():
            row = np.isfinite(typical).argmin()
            fault = f"is {typical[row]} for the target {y[row]:.6g} and a typical prediction"
            fault += ". If it overflows, np.logaddexp may help" * bool(np.isinf(typical[row]))
        elif min(np.nanmin(least, initial=0), typical.min()) < -1e-9 * np.abs(typical).max():
            fault = "is negative on some rows. Subtract its value for a perfect prediction"
        elif np.nansum(least - typical) > 0 or misses:
            fault = "must be lowest where the prediction equals the target, but is not"
        else:
            return
        raise ValueError(f"The loss {self.name} {fault}.")

    def scaled_to(self, data: Data) -> Self:
        """In units of the best constant's loss, since the search judges a fit by that share."""
        spread = data.spread_about(float(np.median(data.y)), robust=True)
        plain = self.replace(spread=spread, unit=1.0)
        unit = plain.mean(data, np.array(plain.best_constant(data))) or 1.0
        if not 1e-30 < unit < 1e30 or not 1e-30 < spread < 1e30:
            raise ValueError(
                f"The loss {self.name} is {unit:.3g} for the best constant. It and the target's "
                "spread must be between 1e-30 and 1e30: rescale the target."
            )
        near, nearer = (plain.costs(data, data.y + spread * error) for error in (1e-3, 1e-4))
        return plain.replace(unit=unit, order=1 + int(np.mean(near > 30 * nearer) > 0.1))

    def unscaled(self, data: Data) -> Loss:
        """The loss for a search that works on these targets as they are, as classic GP does."""
        return self

    def standardise(self, y: np.ndarray) -> np.ndarray:
        return (y - self.centre) / self.spread

    def in_user_units(self, loss: float) -> float:
        return loss * self.unit

    def costs(self, data: Data, predictions: np.ndarray) -> np.ndarray:
        """Each row's weighted cost. One may go below 0, by rounding or outside its domain."""
        with np.errstate(all="ignore"):
            costs = self(
                self.standardise(data.y), self.standardise(predictions), data.weights_for_loss
            )
            return data.weights * np.abs(np.fmin(costs, np.inf))

    def mean(self, data: Data, predictions: np.ndarray) -> float:
        with np.errstate(over="ignore"):
            return float(np.mean(self.costs(data, predictions)))

    def best_constant(self, data: Data) -> float:
        from scipy.optimize import minimize_scalar  # slow to import, and not needed to predict

        data = data.take(slice(None, None, 1 + len(data.y) // 100_000))
        target, given = self.standardise(data.y), data.weights_for_loss
        with np.errstate(all="ignore"):
            best = minimize_scalar(
                lambda guess: np.fmin(np.mean(data.weights * self(target, guess, given)), 1e300),
                bounds=(target.min(), target.max()),
                options={"xatol": 1e-9},
            )
        return self.centre + self.spread * float(best.x)

    def first_intercept(self, target: np.ndarray) -> float:
        """Where a search starts. The loss may be undefined at 0."""
        return self.link.output(target.mean())

    def error_scale(self, values: Any) -> Any:
        """What the errors at these values are proportional to."""
        return 1.0

    def irls_weight(self, target: Any, error: Any, least_error: Any, weight: Any) -> Any:
        """The weight with which a squared error has the loss's slope here."""
        size = np.maximum(np.abs(error), least_error)  # smooths the corner of an absolute error
        step = np.where(error > 0, -size, size)
        ratio = partials(partial(self, weight=weight), target, target + step)[1] / (2 * step)
        return np.where(ratio > 0, ratio, 0.0)

    def linearise(self, target: Any, output: Any, weight: Any) -> tuple[Any, Any]:
        """The IRLS weight and the working residual at a search's output, for the kernels."""
        error = target - self.link.prediction(output)
        curvature = self.irls_weight(target, error, 0.01 * self.error_scale(target), weight)
        if self.link is IDENTITY:
            return curvature, error
        (slope,) = partials(self.link.prediction, output)
        return curvature * slope * slope, error / slope

    def root_weights(self, data: Data, predictions: np.ndarray) -> np.ndarray:
        """Factors for the errors, such that least squares does as the loss would nearby."""
        if self.is_quadratic:
            return np.sqrt(data.weights) / self.spread
        target, error = self.standardise(data.y), (data.y - predictions) / self.spread
        scale = self.error_scale(target)
        if np.max(np.abs(error) / scale) < 1e-9:  # any loss is at its least, with no slope
            return np.sqrt(data.weights) / self.spread
        least = (self.smoothing * np.median(np.abs(error) / scale) + 1e-14) * scale
        with np.errstate(all="ignore"):
            weights = self.irls_weight(target, error, least, data.weights_for_loss)
            return np.sqrt(data.weights * weights) / self.spread


class StandardisedLoss(Loss):
    """A symmetric loss whose `cost` holds for the standardised target as well as for the user's."""

    degree: float
    is_symmetric, smoothing = True, 0.1

    def __call__(self, target: Any, prediction: Any, weight: Any = 1.0) -> Any:
        return self.cost(target, prediction)

    @property
    def key(self) -> str:
        return self.name

    def check(self, data: Data) -> None:
        pass

    def scaled_to(self, data: Data) -> Self:
        centre = float(np.median(data.y))
        return self.replace(centre=centre, spread=data.spread_about(centre, robust=True))

    def in_user_units(self, loss: float) -> float:
        with np.errstate(over="ignore"):
            return float(loss * np.float64(self.spread) ** self.degree)

    def first_intercept(self, target: np.ndarray) -> float:
        return 0.0
