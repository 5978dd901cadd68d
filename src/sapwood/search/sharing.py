"""Which constants of a form differ between experiments, and how the form then scores."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy

from sapwood.data import Data
from sapwood.fitting.blocks import Blocks, FormFit
from sapwood.fitting.forms import Form
from sapwood.fitting.templates import fit_form, fit_roughly
from sapwood.formula.domain import singularities
from sapwood.losses.regression import Squared
from sapwood.priors.criterion import EXACT, Code, Criterion, Domain, Evidence, repeats_of
from sapwood.search.enumeration import Curve
from sapwood.search.scaling import probes_of

_MOST_TO_CHECK = 12  # experiments, for poles
_LENGTH_OF_A_SPREAD, _LENGTH_OF_A_CORRELATION = 2.0, 1.0  # nats
_POOLING_LEVEL = 0.25  # the usual one for a test of whether batches may be pooled
_MARGIN = 0.1  # the relative spread within which constants are as good as equal
_ROUGH = 0.25  # of a fit's usual work


class Proposal(NamedTuple):
    """A form to try, with first guesses. A standard curve has its `Curve`, in the form's names."""

    form: Form
    guess: dict[str, float]
    origin: str
    curve: Curve | None = None


class Scored(NamedTuple):
    score: float
    proposal: Proposal
    blocks: Blocks
    fit: FormFit


class Sharing:
    """On rows whose groups are the experiments. The lowest score is the best."""

    def __init__(self, data: Data, criterion: Criterion, rng: np.random.Generator) -> None:
        self._data, self._criterion, self._rng = data, criterion, rng
        self._loss, self._count = (
            Squared().scaled_to(data),
            int(np.max(np.asarray(data.groups))) + 1,
        )
        probes = probes_of(data.names, data.X.min(axis=0), data.X.max(axis=0))
        repeats = dict(zip(data.names, repeats_of(data.X[:4000]), strict=True))
        self._domain = Domain(probes, repeats, float(np.ptp(data.y)) or 1.0)

    def _blocks(self, form: Form, varies: np.ndarray) -> Blocks:
        varying = [name for name, does in zip(form.names, varies, strict=True) if does]
        return Blocks(replace(form, varying=varying), self._data, self._loss)

    def _freedom(self, varies: np.ndarray) -> int:
        return len(self._data.y) - len(varies) - (self._count - 1) * int(varies.sum())

    def fitted(self, proposal: Proposal, varies: np.ndarray, share: float = _ROUGH) -> Scored:
        """From many starts."""
        blocks = self._blocks(proposal.form, varies)
        return self._scored(proposal, blocks, fit_form(blocks, self._rng, proposal.guess, share))

    def loosest(self, proposal: Proposal) -> Scored:
        return self.fitted(proposal, self._most_that_can_vary(proposal.form))

    def rough(self, proposal: Proposal) -> Scored:
        """As `loosest`, from a few steps that only tell the hopeless forms from the others."""
        blocks = self._blocks(proposal.form, self._most_that_can_vary(proposal.form))
        if not blocks.form.varies.all() or not blocks.form.names:
            return self.loosest(proposal)
        return self._scored(proposal, blocks, fit_roughly(blocks, self._rng, proposal.guess))

    def _most_that_can_vary(self, form: Form) -> np.ndarray:
        """All constants, or else as many as the rows allow, linear ones first."""
        varies = np.ones(len(form.names), bool)
        for at in np.argsort(form.is_linear, kind="stable"):
            varies[at] = self._freedom(varies) >= max(self._count / 2, 2)
        return varies

    def _with(self, known: Scored, varies: np.ndarray) -> Scored:
        """From a fit of the same form."""
        blocks, values = self._blocks(known.proposal.form, varies), known.fit.values
        values = np.where(varies, values, np.median(values, axis=0))
        values = np.resize(values, (len(blocks.experiments), len(varies)))
        return self._scored(known.proposal, blocks, blocks.fit(values, 30, 1e-7))

    def best_from(self, best: Scored) -> Scored:
        """One constant at a time becomes shared, or ceases to be, while the score falls."""
        tried = {best.blocks.form.varies.tobytes()}
        while True:
            options = best.blocks.form.varies ^ np.eye(len(best.blocks.form.names), dtype=bool)
            new = [one for one in options if one.tobytes() not in tried and self._freedom(one) > 1]
            tried.update(one.tobytes() for one in new)
            found = min([best, *(self._with(best, one) for one in new)], key=lambda one: one.score)
            if found is best:
                return best
            best = found

    def without_doubtful_sharing(self, best: Scored) -> Scored:
        """Too little evidence of a difference is no evidence of equality.

        A constant stays shared if its separate values are close, or if an F test sees no hint of a
        difference. The form keeps its score.
        """
        score, own = best.score, np.eye(len(best.blocks.form.names), dtype=bool)
        for at in np.flatnonzero(~best.blocks.form.varies):
            varies = best.blocks.form.varies | own[at]
            if (freedom := self._freedom(varies)) < self._count or best.fit.loss < EXACT:
                break
            loose = self._with(best, varies)
            ratio = (best.fit.loss / (loose.fit.loss + EXACT) - 1) * freedom / (self._count - 1)
            values = loose.fit.values[:, at]
            chance = scipy.stats.f.sf(ratio, self._count - 1, freedom)
            is_close = values.std(ddof=1) < _MARGIN * abs(values.mean())
            if not is_close and chance < _POOLING_LEVEL and loose.score < math.inf:
                best = loose
        return best._replace(score=score)

    @np.errstate(all="ignore")
    def _scored(self, proposal: Proposal, blocks: Blocks, fit: FormFit) -> Scored:
        form, n_rows, freedom = blocks.form, len(fit.errors), self._freedom(blocks.form.varies)
        is_own = proposal.origin == "template"
        if freedom < 1 or not fit.loss < np.inf or not (is_own or self._is_defined(blocks, fit)):
            return Scored(math.inf, proposal, blocks, fit)
        typical = form.nodes_with(np.median(fit.values, axis=0).tolist())
        code = self._criterion.of_formula(typical, self._domain, is_standard=bool(proposal.curve))
        # Each experiment can put a corner or a wave where its own noise is.
        code = code._replace(obscurity=code.obscurity * self._count)
        share = fit.loss * (n_rows - len(form.names)) / freedom
        score = self._criterion.score(
            share, len(form.names), Code() if is_own else code, len(typical), Evidence(n_rows)
        )
        variance = max(fit.loss * n_rows / freedom, EXACT)
        score += 2 * _length_of_differences(blocks, fit, variance) / n_rows
        return Scored(float(np.fmin(score, math.inf)), proposal, blocks, fit)

    def _is_defined(self, blocks: Blocks, fit: FormFit) -> bool:
        """Between the rows of each experiment. A dose of 0 is an end, and may be a limit."""
        for rows, values in zip(blocks.experiments[:_MOST_TO_CHECK], fit.values, strict=False):
            ranges = {name: self._data.columns[name][rows] for name in blocks.form.inputs}
            box = {name: (x.min() or 1e-9 * x.max(), x.max()) for name, x in ranges.items()}
            if singularities(blocks.form.nodes_with(values.tolist()), box):
                return False
        return True


def _length_of_differences(blocks: Blocks, fit: FormFit, variance: float) -> float:
    """Each experiment's constants are given within the spread of all, to their own precision.

    So differences that are barely larger than their errors cost little, and gain little.
    """
    if not (varies := blocks.form.varies).any():
        return 0.0
    own = fit.values[:, varies]
    if np.abs(own).max() > 1e100:
        return math.inf
    keeps_sign = np.abs(np.sign(own).sum(axis=0)) == len(own)  # then it varies by factors
    points = np.where(keeps_sign, np.log(np.abs(own)), own)
    spread: Any = np.linalg.qr((points - points.mean(axis=0)) / math.sqrt(len(own) - 1), mode="r")
    slopes = (fit.jacobian[:, varies] * np.where(keeps_sign, own, 1)[blocks.codes]) @ spread.T
    information = blocks.sums(slopes[:, :, None] * slopes[:, None]) / variance
    ratios = np.linalg.eigvalsh(np.nan_to_num(information).clip(-1e200, 1e200))
    length = np.log(ratios.clip(1)).sum() / 2 * (1 - 1 / len(own))
    count = int(varies.sum())
    return float(
        length + _LENGTH_OF_A_SPREAD * count + _LENGTH_OF_A_CORRELATION * math.comb(count, 2)
    )
