"""Users' own losses, and finding a loss from what a user gave."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sapwood.losses.base import LOSSES, SAVED_ATTRIBUTES, Link, Loss
from sapwood.operators.expression import Expression
from sapwood.operators.recording import count_arguments, expression_from_data, trace


class CustomLoss(Loss):
    """Each row's cost, recorded from a user's function. Make one with `sapwood.loss`."""

    def __init__(self, name: str, expression: Expression) -> None:
        if expression.n_arguments not in (2, 3) or not (expression.uses(0) and expression.uses(1)):
            raise ValueError(f"{name} must depend on both the target and the prediction.")
        self.name, self.expression = name, expression
        self.takes_weights = expression.n_arguments == 3


def loss(function: Callable[..., Any]) -> Loss:
    """Make a loss of a NumPy function. It also works as a decorator.

    Parameters
    ----------
    function : callable
        A function of `(y, prediction)` or `(y, prediction, weight)`. It returns one cost for each
        row, and is lowest for a perfect prediction.

    Returns
    -------
    Loss
        What an estimator takes as `loss`. It can be called as the function can.
    """
    if isinstance(function, Loss):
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
    return CustomLoss(name, trace(function, n_arguments, name))


def loss_from_data(data: Any) -> Loss:
    """The way back from `Loss.to_data`. No code is run."""
    match data:
        case str(name):
            return LOSSES[name]()
        case {"name": str(name), "parameter": float(parameter)}:
            return LOSSES[name](parameter)  # type: ignore[call-arg]
        case {"name": str(name), "expression": steps}:
            saved: dict[str, Any] = {n: data[n] for n in SAVED_ATTRIBUTES if n in data}
            saved |= {"link": Link(*data["link"])} if "link" in data else {}
            return CustomLoss(name, expression_from_data(steps)).replace(**saved)
    raise ValueError("A saved loss has a name and an expression.")


def find_loss(given: Any, task: str = "regression", **parameters: float) -> Loss:
    """`parameters` are by the name of the loss that takes each."""
    if callable(given):
        return loss(given).replace(task=task)
    if given == "auto" and task == "regression":  # the default search then weighs the rows
        given = "squared"
    known = [name for name, kind in LOSSES.items() if kind.task == task]
    if not isinstance(given, str) or given not in known:
        names = ", ".join(map(repr, known))
        raise ValueError(f"loss must be one of {names}, or a function, not {given!r}.")
    return LOSSES[given](*[parameters[given]] if given in parameters else ())
