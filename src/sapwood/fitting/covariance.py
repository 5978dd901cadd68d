"""The classical covariance of a form's constants, and which of them the data leaves open."""

from typing import NamedTuple

import numpy as np

from sapwood.fitting.blocks import Blocks, FormFit
from sapwood.fitting.constants import column_lengths

_LEAST_SINGULAR = 1e-10
_LEAST_PART = 1e-5  # of a direction in which the constants only undo each other


class Covariance(NamedTuple):
    """For weighted errors with a variance of 1.

    Attributes
    ----------
    roots : ndarray of shape (n_experiments, n_constants, n_constants)
        Each times its transpose is one experiment's covariance. The columns of shared constants
        are causes of error that all experiments have in common.
    is_open : ndarray of shape (n_experiments, n_constants)
        Where other values would fit just as well. `roots` leaves those directions out.
    rank : int
        The number of constants that the data does fix.
    """

    roots: np.ndarray
    is_open: np.ndarray
    rank: int


def _inverse_root(jacobian: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Also the directions that change nothing, by (constant, direction), in units of `lengths`."""
    padded = np.vstack([jacobian / lengths, np.zeros((len(lengths),) * 2)])
    _, singular, directions = np.linalg.svd(padded, full_matrices=False)
    is_idle = singular < _LEAST_SINGULAR * singular.max(initial=1)
    root = directions.T / np.where(is_idle, np.inf, singular) / lengths[:, None]
    return root, directions[is_idle].T


def covariance_of(blocks: Blocks, fit: FormFit) -> Covariance:
    own, shared = np.flatnonzero(blocks.form.varies), np.flatnonzero(~blocks.form.varies)
    roots = np.zeros((*fit.values.shape, fit.values.shape[1]))
    is_open, left, n_idle = np.zeros(fit.values.shape, bool), fit.jacobian[:, shared], 0
    # How each experiment's own constants make up for a change in the shared ones.
    shifts = np.empty((len(roots), len(own), len(shared)))
    for at, rows in enumerate(blocks.experiments):
        part = fit.jacobian[np.ix_(rows, own)]
        root, idle = _inverse_root(part, column_lengths(part))
        shifts[at] = -root @ ((part @ root).T @ left[rows])
        left[rows] += part @ shifts[at]
        roots[at][np.ix_(own, own)], n_idle = root, n_idle + idle.shape[1]
        is_open[at, own] = (np.abs(idle) > _LEAST_PART).any(axis=1)
    lengths = column_lengths(fit.jacobian)
    root, idle = _inverse_root(left, lengths[shared])
    roots[:, shared[:, None], shared], roots[:, own[:, None], shared] = root, shifts @ root
    is_open[:, shared] = (np.abs(idle) > _LEAST_PART).any(axis=1)
    followed = lengths[own, None] * shifts @ (idle / lengths[shared, None])
    is_open[:, own] |= (np.abs(followed) > _LEAST_PART).any(axis=2)
    return Covariance(roots, is_open, len(roots) * len(own) + len(shared) - n_idle - idle.shape[1])
