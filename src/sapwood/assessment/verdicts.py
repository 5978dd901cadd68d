"""Whether a formula is better than its baselines, and by more than chance."""

import math
from typing import Any

import numpy as np

from sapwood.assessment.measures import Score, model_names

_LEAST_GAIN = 0.01
_SIGNIFICANCE = 0.05
_MOST_PAIRS = 128
_N_PERMUTATIONS = 2000
_EXACT = 1e-12


def verdict(scores: dict[str, Score], groups: np.ndarray) -> list[str]:
    """Any reason to doubt the formula. Rows of one group are not independent."""
    own = scores["formula"]
    if n_undefined := np.sum(~np.isfinite(own.costs)):
        what = "loss" if math.isfinite(own.measures.get("r2", math.nan)) else "prediction"
        return [f"There is no score: the {what} is undefined on {n_undefined} of the rows."]
    for key in ("constant", "linear"):
        rival, name = scores[key].costs, model_names(own.measures)[key]
        name += ", by log loss" * ("log_loss" in own.measures)
        if not _is_lower(own.costs, rival):
            return [f"The formula is no better than {name}."]
        if not _is_clear(own.costs, rival, groups):
            return [f"The formula is not clearly better than {name}: the difference may be chance."]
    return []


def _is_lower(costs: np.ndarray, rival: Any) -> bool:
    return costs.mean() < (1 - _LEAST_GAIN) * rival.mean() - _EXACT


def _is_clear(costs: np.ndarray, rival: Any, groups: np.ndarray) -> bool:
    """A paired permutation test, which swaps the two models' costs on whole groups of rows.

    Unlike a t-test, it does not count a gain against the formula for being large on a few rows.
    """
    if np.isinf(rival).any():  # its prediction is outside the loss's domain
        return True
    gains = np.bincount(groups, rival - costs)
    gains = gains[gains != 0]
    # Sums of independent groups are still independent, and they keep a long table's test quick.
    gains = np.bincount(np.arange(len(gains)) % _MOST_PAIRS, gains, minlength=2)
    if 2 ** len(gains) <= _N_PERMUTATIONS:
        is_swapped = np.arange(2 ** len(gains))[:, None] >> np.arange(len(gains)) & 1
    else:
        is_swapped = np.random.default_rng(0).integers(0, 2, (_N_PERMUTATIONS, len(gains)), bool)
        is_swapped[0] = 0  # what was observed counts too
    return bool(np.mean(np.einsum("ij,j", is_swapped, gains) <= 0) <= _SIGNIFICANCE)
