"""Moving a formula's constants as little as its conditions need."""

import numpy as np
import scipy

from sapwood.data import Data
from sapwood.fitting.constants import Fit, linearise, with_values
from sapwood.formula import Formula
from sapwood.formula.evaluation import derivatives
from sapwood.losses import Loss
from sapwood.priors.conditions import Conditions

_MOST_STEPS = 12
_AT_A_TIME = 40  # of the conditions that are most broken


@np.errstate(all="ignore")
def constrained(fit: Fit, conditions: Conditions, data: Data, loss: Loss) -> Fit | None:
    """By sequential quadratic programming. None if no constants nearby meet the conditions."""
    watched = np.empty(0, np.intp)
    for _ in range(_MOST_STEPS):
        slack = conditions.slack(Formula(tuple(fit.nodes), data.names))
        if (slack >= 0).all():
            return fit if np.isfinite(fit.loss) else None
        if not (fit.free and np.isfinite(slack).all() and np.isfinite(fit.loss)):
            return None
        worst = np.argsort(slack)[:_AT_A_TIME]
        watched = np.union1d(watched, worst[slack[worst] < 0])
        some = conditions.take(watched)
        slopes = np.sum(
            [
                factors[:, None]
                * derivatives(fit.nodes, fit.free, data._replace(X=X).columns, len(X))[1]
                for X, factors in zip(some.points, some.factors, strict=True)
            ],
            axis=0,
        )
        step = _least_squares(fit, np.nan_to_num(slopes), conditions.margin - slack[watched])
        if not np.isfinite(fit.values + step).all():
            return None
        fit = linearise(with_values(fit.nodes, fit.free, fit.values + step), fit.free, data, loss)
    return None


def _least_squares(fit: Fit, slopes: np.ndarray, least: np.ndarray) -> np.ndarray:
    """The shortest step, by the fit's curvature, for which `slopes @ step` is at least `least`.

    That is Lawson and Hanson's least-distance problem, whose dual needs only non-negative weights.
    """
    lengths = np.linalg.norm(fit.jacobian, axis=0) + 1e-300
    _, singular, directions = np.linalg.svd(fit.jacobian / lengths, full_matrices=False)
    whitening = (directions / np.maximum(singular, 1e-7)[:, None] / lengths).T
    rows = slopes @ whitening
    sizes = np.linalg.norm(rows, axis=1) + 1e-300
    unit = np.max(least / sizes)
    dual = np.vstack([rows.T, least / unit]) / sizes
    if not np.isfinite(dual).all():
        return np.full(len(lengths), np.nan)
    residual = (
        dual @ scipy.optimize.nnls(dual, np.eye(len(dual))[-1], maxiter=50 * len(least))[0]
        - np.eye(len(dual))[-1]
    )
    return whitening @ (-unit * residual[:-1] / residual[-1])
