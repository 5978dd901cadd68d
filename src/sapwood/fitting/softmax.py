"""Multinomial logistic regression with few weights, shrunk by as much as the data asks for."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy

from sapwood.formula import Formula
from sapwood.model.model import class_scores, log_probabilities

_PRECISION_OF_INTERCEPTS = 1e-3
_PRECISIONS = 1e-4, 1e4
_KEPT_SHARE = 0.8  # of the weights, from one model of a path to the next
_SELECTION_BIAS = 0.3  # the weights that survive are those that chance made larger


class Design(NamedTuple):
    """Standardised terms, one to a row, the first of them all ones. Weights count cases."""

    terms: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    n_classes: int
    cases: float = 1.0  # in an average row


@dataclass(frozen=True)
class Softmax:
    """Weight `i` multiplies the term `terms[i]` in the score of the class `classes[i]`."""

    n_classes: int
    classes: np.ndarray
    terms: np.ndarray
    weights: np.ndarray
    precision: float = 1.0  # of the weights' normal prior

    @classmethod
    def of(cls, design: Design, is_used: np.ndarray) -> Softmax:
        """An unfitted model, given a (class, term) mask. One class needs no intercept."""
        totals = np.bincount(design.labels, design.weights, design.n_classes)
        plain = int(is_used.sum(axis=1).argmin())
        is_used = np.column_stack([np.arange(design.n_classes) != plain, is_used])
        classes, terms = np.nonzero(is_used)
        weights = np.where(terms, 0.0, np.log(totals / totals[plain])[classes])
        return cls(design.n_classes, classes, terms, weights)

    def matrix(self, n_terms: int) -> np.ndarray:
        """The weights by (class, term), with the intercepts before the `n_terms` others."""
        weights = np.zeros((self.n_classes, 1 + n_terms))
        weights[self.classes, self.terms] = self.weights
        return weights

    def leanest(self, n_terms: int) -> np.ndarray:
        """Only differences between classes matter, so one can do without a term that all have."""
        weights = self.matrix(n_terms)
        is_shared = weights.all(axis=0)
        plain = np.count_nonzero(weights[:, ~is_shared], axis=1).argmin()
        weights[:, is_shared] -= weights[plain, is_shared]
        return weights

    def scores(self, design: Design) -> np.ndarray:
        return self.matrix(len(design.terms) - 1) @ design.terms

    def only(self, kept: np.ndarray) -> Softmax:
        return replace(
            self, classes=self.classes[kept], terms=self.terms[kept], weights=self.weights[kept]
        )


class SoftmaxFit(NamedTuple):
    model: Softmax
    covariance: np.ndarray
    scores: np.ndarray  # (class, row)


def scores_of(formulas: Sequence[Formula], X: np.ndarray) -> np.ndarray:
    """By (class, row)."""
    return class_scores(np.array([formula(X) for formula in formulas]))


def log_loss(scores: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> float:
    own = log_probabilities(scores)[labels, np.arange(len(labels))]
    return float(-(weights @ own) / weights.sum())


def information(
    slopes: np.ndarray, classes: np.ndarray, probabilities: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Fisher's, for parameters that each move one class's score, at these slopes by row."""
    if (classes == classes[0]).all():
        own = probabilities[classes[0]]
        rooted = slopes * np.sqrt(weights * own * (1 - own))
        return rooted @ rooted.T
    roots = np.sqrt(probabilities)
    rooted = slopes * (roots * np.sqrt(weights))[classes]
    both = rooted * roots[classes]
    total = -(both @ both.T)
    for label in np.unique(classes):
        mine = np.flatnonzero(classes == label)
        part = rooted[mine]
        total[np.ix_(mine, mine)] += part @ part.T
    return total


def fit(model: Softmax, design: Design, bias: float = 0.0, n_steps: int = 12) -> SoftmaxFit:
    """Newton's method, with MacKay's estimate of the prior at each step.

    `bias` is the share by which chance is taken to have swollen the squared weights.
    """
    slopes, is_shrunk = design.terms[model.terms], model.terms > 0
    is_own = design.labels == np.arange(design.n_classes)[:, None]
    scores, total = model.scores(design), design.weights.sum()
    for step_number in range(n_steps):
        prior = np.where(is_shrunk, model.precision, _PRECISION_OF_INTERCEPTS)
        logs = log_probabilities(scores)
        probabilities = np.exp(logs)
        misses = (is_own - probabilities) * design.weights
        gradient = (misses @ design.terms.T)[model.classes, model.terms] - prior * model.weights
        curvature = information(slopes, model.classes, probabilities, design.weights)
        curvature += np.diag(prior + 1e-12 * curvature.diagonal())
        covariance = np.linalg.inv(curvature)
        step = covariance @ gradient
        before = prior @ model.weights**2 / 2 - np.vdot(is_own * design.weights, logs)
        for share in 0.3 ** np.arange(8):
            moved = replace(model, weights=model.weights + share * step)
            scores = moved.scores(design)
            loss = total * log_loss(scores, design.labels, design.weights)
            if loss + prior @ moved.weights**2 / 2 <= before + 1e-9 * total:
                break
        freedom = np.sum((1 - prior * covariance.diagonal())[is_shrunk])
        spread = np.sum(moved.weights[is_shrunk] ** 2)
        wanted = (freedom * (1 + bias) + 1e-9) / (spread + 1e-9)
        change = np.clip(wanted / model.precision, 1 / 4, 4)
        is_done = gradient @ step < 0.05 and abs(np.log(change)) < 0.15
        if is_done or step_number == n_steps - 1:
            break
        model = replace(moved, precision=float(np.clip(model.precision * change, *_PRECISIONS)))
    return SoftmaxFit(moved, covariance, scores)


def left_out_loss(
    fitted: SoftmaxFit, design: Design, groups: np.ndarray | None = None
) -> tuple[float, float]:
    """The log loss if each row, or group, is left out of the fit, by one Newton step.

    The second is how many times as much a group flatters its own fit as independent rows would.
    """
    model, rows = fitted.model, np.arange(len(design.labels))
    others = fitted.scores.copy()
    others[design.labels, rows] = -np.inf
    rivals = log_probabilities(others)
    strongest = others.argmax(axis=0)
    of_rivals = others[strongest, rows] - rivals[strongest, rows]
    margin = fitted.scores[design.labels, rows] - of_rivals
    direction = -np.exp(rivals)
    direction[design.labels, rows] = 1.0
    slopes = design.terms[model.terms] * direction[model.classes]
    # Of a row that stands for many cases, or outweighs the rest, only a part is left out.
    shares = design.weights / design.cases
    left_out = np.minimum(shares, max(shares.sum() / 50, 2 * np.median(shares)))
    variance = left_out * np.einsum("ij,ij->j", fitted.covariance @ slopes, slopes)
    miss = np.exp(-np.logaddexp(0, margin))
    leverage = np.minimum(variance * miss * (1 - miss), 0.95)
    shift, dependence = variance * miss / (1 - leverage), 1.0
    if groups is not None:
        members = scipy.sparse.csr_array((np.ones(len(rows)), (rows, groups)))
        pulls = fitted.covariance @ ((slopes * (shares * miss)) @ members)
        together = np.einsum("ij,ij->j", pulls[:, groups], slopes)
        together /= 1 - np.minimum(leverage @ members / 2, 0.8)[groups]
        dependence = max((shares * miss) @ together / ((shares * miss) @ shift + 1e-300), 1)
        shift = together if dependence > 1 else shift
    return float(np.average(np.logaddexp(0, shift - margin), weights=design.weights)), dependence


def prunings(
    fitted: SoftmaxFit,
    design: Design,
    penalties: np.ndarray,
    offender: Callable[[Softmax], int | None] = lambda model: None,
) -> Iterator[SoftmaxFit]:
    """The model, then with fewer and fewer weights. Dropping a whole term saves its penalty.

    A model with a weight that `offender` finds is passed over, and loses that one.
    """
    at_first = np.count_nonzero(fitted.model.terms)
    while True:
        if (at := offender(fitted.model)) is not None:
            fitted = fit(fitted.model.only(np.arange(len(fitted.model.terms)) != at), design)
            continue
        yield fitted
        if not (count := int(np.count_nonzero(fitted.model.terms))):
            return
        n_kept = int(_KEPT_SHARE ** (1 + count // 250) * count)  # large fits are slow
        bias = _SELECTION_BIAS * (1 - n_kept / at_first)
        fitted = fit(_without_weakest(fitted, penalties, count - n_kept), design, bias, n_steps=4)


def _without_weakest(fitted: SoftmaxFit, penalties: np.ndarray, count: int) -> Softmax:
    """As each weight goes, the others move to make up for it, as a refit would move them."""
    model, covariance = fitted.model, fitted.covariance.copy()
    weights, kept = model.weights.copy(), np.full(len(model.weights), True)
    for _ in range(count):
        n_uses = np.bincount(model.terms, kept)[model.terms]
        worth = weights**2 / np.maximum(covariance.diagonal(), 1e-300)
        worth -= penalties[model.terms] / np.maximum(n_uses, 1) ** 2
        weakest = np.where(kept & (model.terms > 0), worth, np.inf).argmin()
        column = covariance[weakest] / covariance[weakest, weakest]
        weights -= column * weights[weakest]
        covariance -= np.outer(column, covariance[weakest])
        kept[weakest] = False
    return replace(model, weights=weights).only(kept)
