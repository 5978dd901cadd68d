"""Models of all classes, made of the columns and of the terms that the search found.

A model starts with every column beside the found terms, all shrunk together, and is then pruned.
On small tables, the found terms alone would be far too sure of themselves.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
import scipy

from sapwood.fitting import softmax
from sapwood.fitting.softmax import Design, Softmax, SoftmaxFit
from sapwood.formula.algebra import Sum
from sapwood.priors.conditions import Conditions
from sapwood.priors.criterion import Code
from sapwood.search.options import Options
from sapwood.search.terms import Term, Terms, expressions

Pair = tuple[int, int]

MOST_WEIGHTS = 240  # in one fit, unless there are very many classes
_FEWEST_COLUMNS = 4  # for each class
_SAME_TERM = 0.9999  # correlation


class JointModel(NamedTuple):
    terms: Sequence[Term]
    model: Softmax
    sizes: np.ndarray  # of each formula, about
    train_loss: float
    estimated_loss: float = math.inf
    score: float = math.inf

    @property
    def size(self) -> int:
        return int(self.sizes.sum())

    def expressions(self) -> list[Sum]:
        """Each class's score. Of two classes, the first has 0."""
        return expressions(self.model.leanest(len(self.terms)), self.terms)


class Pool(NamedTuple):
    """Terms, and a (class, term) mask of the weights to start with."""

    terms: list[Term]
    is_used: np.ndarray


class Joiner:
    def __init__(
        self, terms: Terms, n_classes: int, options: Options, trends: Conditions | None
    ) -> None:
        self._terms, self._n_classes, self._options = terms, n_classes, options
        self._trends, self._required = trends, set(options.constraints.required)
        self.columns = self._likeliest_columns()

    def _likeliest_columns(self) -> Pool:
        """As many as can be fitted at once, by their weights in a least-squares fit."""
        columns, n_classes = self._terms.columns, self._n_classes
        design = self._terms.design(columns, n_classes)
        Z, share = design.terms[1:], design.weights / design.weights.sum()
        is_own = (design.labels == np.arange(n_classes)[:, None])[int(n_classes == 2) :]
        correlations = (is_own * share) @ Z.T
        likeliest = np.argsort(-np.abs(correlations).max(axis=0), kind="stable")[:256]
        gram = (Z[likeliest] * share) @ Z[likeliest].T + 0.1 * np.eye(len(likeliest))
        slopes = np.linalg.solve(gram, correlations[:, likeliest].T).T
        most = np.clip(MOST_WEIGHTS // len(is_own), _FEWEST_COLUMNS, 64)
        is_used = np.zeros((n_classes, len(columns)), bool)
        for mask, row in zip(is_used[-len(is_own) :], slopes, strict=True):
            mask[likeliest[np.argsort(-np.abs(row), kind="stable")[:most]]] = True
        is_used[-1] |= np.array([bool(self._required & {*c.variables}) for c in columns], bool)
        needed = np.flatnonzero(is_used.any(axis=0))
        return Pool([columns[index] for index in needed], is_used[:, needed])

    def pool(self, models: Iterable[tuple[Pair, np.ndarray]], with_columns: bool) -> Pool:
        """The distinct terms of some models. If there is room, every class may use each."""
        terms = list(self.columns.terms) if with_columns else []
        masks = list(self.columns.is_used.T.copy()) if with_columns else []
        share = self._terms.rows.weights / self._terms.rows.weights.sum()
        for pair, model in models:
            for term in self._terms.of_model(model):
                weighted = share * term.values
                likeness = (abs(weighted @ other.values) for other in terms)
                place = next((i for i, r in enumerate(likeness) if r > _SAME_TERM), len(terms))
                if place == len(terms):
                    terms.append(term)
                    masks.append(np.zeros(self._n_classes, bool))
                masks[place][list(pair)] = True
        is_used = np.array(masks, bool).reshape(len(terms), self._n_classes).T
        is_used |= with_columns and is_used.size <= MOST_WEIGHTS
        is_used[0] &= self._n_classes > 2
        return Pool(terms, is_used)

    def fit(self, pool: Pool) -> tuple[SoftmaxFit, Design]:
        design = self._terms.design(pool.terms, self._n_classes)
        return softmax.fit(Softmax.of(design, pool.is_used), design), design

    def joint(self, terms: Sequence[Term], fitted: SoftmaxFit, design: Design) -> JointModel:
        """With no estimate as yet."""
        is_used = fitted.model.leanest(len(terms))[int(self._n_classes == 2) :, 1:] != 0
        sizes = 1 + is_used @ np.array([term.size for term in terms], int)
        loss = softmax.log_loss(fitted.scores, design.labels, design.weights)
        return JointModel(terms, fitted.model, sizes, loss)

    def _offender(self, terms: Sequence[Term]) -> Callable[[Softmax], int | None]:
        """What finds the weight that most goes against a trend, if a model of two classes does."""
        if self._trends is None:
            return lambda model: None
        points, factors = self._trends.points[:2], self._trends.factors[:2]
        there = [self._terms.on(self._terms.rows._replace(X=X)) for X in points]
        changes = (
            t.trust * (factors * [at.evaluated(t).values for at in there]).sum(0) for t in terms
        )
        rises = np.array([np.zeros(factors.shape[1]), *changes])

        def offender(model: Softmax) -> int | None:
            parts = model.weights[:, None] * rises[model.terms]
            falls = parts.sum(axis=0) < -1e-12
            return int(parts[:, falls].sum(axis=1).argmin()) if falls.any() else None

        return offender

    def path(
        self, terms: Sequence[Term], first: SoftmaxFit, design: Design
    ) -> Iterator[JointModel]:
        """A fit with fewer and fewer weights, from when it is within the limit on size."""
        criterion, n_rows = self._options.criterion, design.weights.sum()
        rarest = np.bincount(design.labels, design.weights).min() / n_rows
        entropy = (self._n_classes - 1) * (
            scipy.special.entr(rarest) + scipy.special.entr(1 - rarest)
        )
        n_columns, n_in_table = len(self.columns.terms), len(self._terms.columns)
        codes = np.reshape([term.code for term in terms[n_columns:]], (-1, 2))
        charges = (self._terms.charge(term.variables) * 2 for term in terms)
        lengths = np.array([0.0, *(criterion.total(term.code, n_rows) for term in terms)])
        lengths[1:] += list(charges)
        lengths[1 : 1 + n_columns] -= [
            1e9 * (t.variables[0] in self._required) for t in terms[:n_columns]
        ]
        for fitted in softmax.prunings(first, design, lengths, self._offender(terms)):
            is_kept = np.asarray(fitted.model.leanest(len(terms))[:, 1:].any(axis=0))
            used = {name for term in compress(terms, is_kept) for name in term.variables}
            joint = self.joint(terms, fitted, design)
            if joint.sizes.max() <= self._options.max_size and used >= self._required:
                found, n_used = Code(*is_kept[n_columns:] @ codes), int(is_kept[:n_columns].sum())
                code = criterion.of_classes(found, n_used, n_in_table, n_rows)
                left_out, dependence = softmax.left_out_loss(
                    fitted, design, self._terms.rows.groups
                )
                code = code._replace(length=dependence * code.length + self._terms.charge(used))
                yield joint._replace(
                    estimated_loss=left_out + code.length / n_rows,
                    score=criterion.score_of_classes(left_out, code, joint.size, n_rows, entropy),
                )
