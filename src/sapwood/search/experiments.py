"""One form for many experiments, whose constants differ unless the data says they are equal."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from sapwood.data import Data
from sapwood.fitting.blocks import Blocks
from sapwood.fitting.estimates import Experiments
from sapwood.fitting.fitted_forms import FittedForm, result_of
from sapwood.fitting.templates import fit_form
from sapwood.formula import Formula
from sapwood.kernels.threads import one_blas_thread
from sapwood.losses.regression import Squared
from sapwood.model import Candidate, Model, Result
from sapwood.priors.front import pareto_front, telling
from sapwood.search.loop import NoFormula
from sapwood.search.options import Options
from sapwood.search.proposals import Proposals, free_names
from sapwood.search.run import Follow
from sapwood.search.sharing import Proposal, Scored, Sharing

_TO_SCREEN = 14, 60  # at most this many experiments, and rows of each
_TO_SHARE = 100, 200
_N_HOPEFUL, _N_FINALISTS = 14, 12


def search_experiments(
    rows: Data,
    usable: Sequence[str],
    experiments: Experiments,
    options: Options,
    rng: np.random.Generator,
    has_sigma: bool,
    follow: Follow,
) -> Result:
    """The groups of `rows` are the experiments, and their weights are the user's own.

    Forms may have the `usable` variables, among which is a lookup of the experiments.
    """
    options.prepare_kernels()
    started, limit = time.monotonic(), options.time_limit or math.inf
    whole = rows.take(slice(None))
    data = whole.only(usable)
    few, many = (_sample(data, *sizes, rng) for sizes in (_TO_SCREEN, _TO_SHARE))
    with one_blas_thread():
        screening, sharing = (Sharing(some, options.criterion, rng) for some in (few, many))
        count = math.ceil(_N_FINALISTS * min(options.effort or 1, 1)) + 1
        proposals = Proposals(many, options, rng, follow)
        rough = _scored(screening.rough, proposals, started + 0.5 * limit)
        hopeful = _finalists(rough, math.ceil(_N_HOPEFUL * (options.effort or 1)) + 4)
        screened = _scored(
            lambda proposal: screening.best_from(screening.loosest(proposal)),
            sorted((one.proposal for one in hopeful), key=lambda one: one.origin != "template"),
            started + 0.7 * limit,
        )
        finalists = [_finished(sharing, one) for one in _finalists(screened, count)]
        finalists += _with_nothing_shared(sharing, finalists)
        front, choice = _front(finalists, data)
        fits = list(_on_all_rows(front, choice, whole, rng))
        return result_of(fits, choice, experiments, rows.weights.mean(), has_sigma)


def _scored(
    score: Callable[[Proposal], Scored], proposals: Iterable[Proposal], deadline: float
) -> list[Scored]:
    """The user's own come first, and are scored whatever the time."""
    found = []
    for proposal in proposals:
        with suppress(*() if proposal.origin == "template" else [ValueError]):  # undefined
            found.append(score(proposal))
        if time.monotonic() > deadline and proposal.origin != "template" and found:
            break
    return found


def _sample(data: Data, most: int, most_rows: int, rng: np.random.Generator) -> Data:
    groups = np.asarray(data.groups)
    codes = np.sort(rng.permutation(groups.max() + 1)[:most])
    rows = [np.sort(rng.permutation(np.flatnonzero(groups == c))[:most_rows]) for c in codes]
    some = data.take(np.concatenate(rows))
    return some._replace(groups=codes.searchsorted(np.asarray(some.groups)))


def _finalists(screened: Sequence[Scored], count: int) -> list[Scored]:
    """The best, the best with few constants, and the user's own."""
    ranked = sorted(screened, key=lambda one: one.score)
    simplest = {len(one.blocks.form.names): rank for rank, one in [*enumerate(ranked)][::-1]}
    kept = {*range(count), *(simplest[n] for n in simplest if n < 4)}
    return [
        one
        for rank, one in enumerate(ranked)
        if one.proposal.origin == "template" or (rank in kept and one.score < math.inf)
    ]


def _guess(one: Scored) -> dict[str, float]:
    return dict(zip(one.blocks.form.names, np.median(one.fit.values, axis=0), strict=True))


def _finished(sharing: Sharing, one: Scored) -> Scored:
    proposal: Proposal = one.proposal._replace(guess=_guess(one))
    try:
        best = sharing.best_from(sharing.fitted(proposal, one.blocks.form.varies, share=0.5))
        return sharing.without_doubtful_sharing(best)
    except ValueError:  # it is undefined on the further rows
        return one._replace(score=math.inf)


def _with_nothing_shared(sharing: Sharing, finalists: Sequence[Scored]) -> list[Scored]:
    """For the front: a standard curve that is larger than the best form may be the field's own."""
    ranked = sorted(finalists, key=lambda one: one.score)
    return [
        sharing.loosest(one.proposal)
        for one in ranked
        if one.proposal.curve and one.score < math.inf
        if one.blocks.form.formula.size > ranked[0].blocks.form.formula.size
    ]


def _front(finalists: Sequence[Scored], data: Data) -> tuple[list[Scored], int]:
    kept = [one for one in finalists if one.score < math.inf or one.proposal.origin == "template"]
    if not kept:
        raise NoFormula("No form within max_size can be fitted to these experiments.")
    candidates = []
    for one in kept:
        form, origin = one.blocks.form, one.proposal.origin
        model = Model(data.schema, (Formula(tuple(form.nodes_with(one.fit.values[0].tolist()))),))
        template = str(form.formula) if origin == "template" else None
        candidates.append(
            Candidate(model, one.fit.loss, origin=origin, template=template, score=one.score)
        )
    chosen = min(candidates, key=lambda one: one.score)
    members = telling(pareto_front(candidates, chosen)[0], chosen)
    behind = dict(zip(map(id, candidates), kept, strict=True))
    return [behind[id(one)] for one in members], list(map(id, members)).index(id(chosen))


def _on_all_rows(
    front: Sequence[Scored], choice: int, data: Data, rng: np.random.Generator
) -> Iterator[FittedForm]:
    """Each lookup needs a name of its own, so outside the choice they end in the row's number."""
    taken, loss = (
        [*data.names, *data.schema.columns, *front[choice].blocks.form.names],
        Squared().scaled_to(data),
    )
    for row, one in enumerate(front):
        blocks, values = Blocks(one.blocks.form, data, loss), one.fit.values
        if len(one.fit.errors) < len(data.y):
            values = fit_form(blocks, rng, _guess(one), share=0.5).values
        values, form = blocks.fit(values).values, blocks.form
        if row != choice:
            names = [
                free_names([f"{n}_{row}"], taken)[0] if n in form.varying else n for n in form.names
            ]
            blocks = replace(blocks, form=form.renamed(names))
        words = _description(one) if row == choice else ""
        yield FittedForm(blocks, values, one.proposal.origin, words)


def _description(one: Scored) -> str:
    curve, typical = one.proposal.curve, _guess(one)
    if not curve or any(typical[name] <= 0 for name in curve.positive):
        return ""
    return f"This is the {curve.name}: {curve.meanings}."
