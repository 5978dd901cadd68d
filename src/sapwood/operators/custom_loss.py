"""Users' own losses."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sapwood.operators.expression import Expression
from sapwood.operators.recording import count_arguments, expression_from_data, trace


@dataclass(frozen=True)
class CustomLoss:
    """Each row's cost, recorded from a user's function. Make one with `sapwood.loss`."""

    name: str
    expression: Expression = field(repr=False)

    @property
    def __name__(self) -> str:
        """Names its compiled loops, as a built-in loss's name does."""
        return self.expression.fingerprint

    @property
    def takes_weights(self) -> bool:
        return self.expression.n_arguments == 3

    def __call__(self, target: Any, prediction: Any, weight: Any = 1.0) -> Any:
        return self.expression(*(target, prediction, weight)[: self.expression.n_arguments])

    def __str__(self) -> str:
        return self.name

    def to_data(self) -> dict[str, Any]:
        return {"name": self.name, "expression": self.expression.to_data()}


def takes_weights(loss: Callable[..., Any]) -> bool:
    return isinstance(loss, CustomLoss) and loss.takes_weights


def loss(function: Callable[..., Any]) -> CustomLoss:
    """Make a loss of a NumPy function `(y, prediction)` or `(y, prediction, weight)`.

    It returns one cost for each row, and is lowest for a perfect prediction. Also a decorator.
    """
    if isinstance(function, CustomLoss):
        return function
    if not callable(function):
        raise ValueError(f"A loss is made from a function, not from {function!r}.")
    name, n_arguments = getattr(function, "__name__", "loss"), count_arguments(function)
    if n_arguments not in (2, 3):
        raise ValueError(
            f"A loss takes (y, prediction) or (y, prediction, weight), but {name} takes "
            f"{n_arguments} argument(s). Give any others default values."
        )
    try:
        with np.errstate(all="ignore"):
            is_one_number = np.ndim(function(*np.linspace(1, [2] * n_arguments, 4).T)) == 0
    except Exception:  # tracing says what is wrong
        is_one_number = False
    if is_one_number:
        raise ValueError(
            f"{name} returns one number, but a loss returns one cost for each row. "
            "Leave out the sum or the mean: Sapwood takes the mean."
        )
    return _checked(CustomLoss(name, trace(function, n_arguments, name)))


def loss_from_data(data: Any) -> CustomLoss:
    """The way back from `CustomLoss.to_data`. No code is run."""
    match data:
        case {"name": str(name), "expression": steps}:
            return _checked(CustomLoss(name, expression_from_data(steps)))
    raise ValueError("A saved loss has a name and an expression.")


def _checked(custom: CustomLoss) -> CustomLoss:
    expression = custom.expression
    if expression.n_arguments not in (2, 3) or not (expression.uses(0) and expression.uses(1)):
        raise ValueError(f"{custom.name} must depend on both the target and the prediction.")
    return custom


def find_loss(given: Any, known: Mapping[str, Callable[..., Any]]) -> Callable[..., Any]:
    if callable(given):
        return loss(given)
    if not isinstance(given, str) or given not in known:
        names = ", ".join(map(repr, known))
        raise ValueError(f"loss must be one of {names}, or a function, not {given!r}.")
    return known[given]


def check_on_rows(
    custom: Any, perfect: np.ndarray, guess: Any, weights: Any = 1.0, must_hit: bool = True
) -> None:
    """Raise a ValueError unless a user's loss can guide a search for these targets.

    Without `must_hit`, as for the sign of a class, it may go on falling beyond the target.
    """
    if not isinstance(custom, CustomLoss):
        return
    with np.errstate(all="ignore"):
        least, typical = custom(perfect, perfect, weights), custom(perfect, guess, weights)
        nudge = 1e-3 * np.std(perfect)
        nearby = np.fmin(*[custom(perfect, perfect + step, weights) for step in (nudge, -nudge)])
        is_lower_nearby = must_hit and (np.abs(nearby) < least - 1e-9 * np.mean(typical)).any()
    if not np.isfinite(typical).all():
        row = np.isfinite(typical).argmin()
        fault = f"is {typical[row]} for the target {perfect[row]:.6g} and a typical prediction"
        fault += ". If it overflows, np.logaddexp may help" * bool(np.isinf(typical[row]))
    elif min(np.nanmin(least, initial=0), typical.min()) < -1e-9 * np.abs(typical).max():
        fault = "is negative on some rows. Subtract its value for a perfect prediction"
    elif np.nansum(least - typical) > 0 or is_lower_nearby:
        fault = "must be lowest where the prediction equals the target, but is not"
    else:
        return
    raise ValueError(f"The loss {custom.name} {fault}.")
