"""The front for classes: models that trade size for log loss, and the choice among them."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sapwood.data import Data
from sapwood.data.splitting import undersampled
from sapwood.fitting import softmax
from sapwood.fitting.finishing import Finisher, working_rows
from sapwood.formula import Formula, Node
from sapwood.formula.algebra import Simplifier
from sapwood.losses.classification import Log
from sapwood.losses.regression import Squared
from sapwood.model import Candidate, Model, Result
from sapwood.model.model import class_scores, log_probabilities
from sapwood.priors.front import pareto_front
from sapwood.search.classification import ClassSearch
from sapwood.search.joining import JointModel
from sapwood.search.lookups import Allows, Formulas, with_own_lookups
from sapwood.search.loop import NoFormula, nothing_found
from sapwood.search.terms import Terms

_NEVER = -1e6  # the score of a class whose rows have no weight
_BETWEEN_MEMBERS = 1.5  # times the size
_LEAST_CURVATURE = 0.01  # so that rows far from the boundary also have a say in the rounding


def seconds_to_finalise(time_limit: float, rows: Data) -> float:
    n_formulas = int(rows.y.max()) + (rows.y.max() > 1)
    width = min(rows.X.shape[1], 64) + 10
    joining = n_formulas * (0.07 + 7e-7 * min(len(rows.y), 5000) * width)
    return min(0.5 * time_limit, joining + 3e-7 * n_formulas * len(rows.y))


def finalise(search: ClassSearch, rng: np.random.Generator, interrupted: bool) -> Result:
    """An `interrupted` search uses only the working rows."""
    rows, terms, joiner, joints = search.rows, search.terms, search.joiner, search.linear
    for count in (1, 2):
        if leaders := search.leaders(count):
            pool = joiner.pool(leaders, with_columns=True)
            joints = [*joints, *joiner.path(pool.terms, *joiner.fit(pool))]
        if interrupted or search.budget.is_overdue(0.5):
            break
    if interrupted:
        rows = terms.rows
    elif len(rows.y) > len(terms.rows.y):
        n_rows = np.clip(search.budget.planned / 5e4, 5e3, 2e5)
        terms = terms.on(undersampled(rows, n_rows, rng, reweight=True))

    candidates: list[Candidate] = []
    if not joints:
        raise NoFormula("No formula within max_size meets the constraints.")
    for index in _spread_by_size(joints, search.budget.planned / len(rows.y)):
        if candidates and search.budget.is_overdue(1.2):
            break
        formulas = _rounded_joint(search, _refitted(search, joints[index], terms))
        loss = _log_loss(formulas, rows) if formulas else math.inf
        if formulas and math.isfinite(loss) and _keeps_limits(search, formulas):
            joint, change = joints[index], loss - joints[index].train_loss
            estimate, score = joint.estimated_loss + change, joint.score + change
            candidates.append(Candidate(_model(search, formulas), loss, estimate, score=score))
    if not candidates:
        raise NoFormula("No formula within max_size meets the constraints.")
    chosen = min(candidates, key=lambda one: one.score)
    if validation := search.partition.validation:
        candidates, chosen = _choose_by_validation(search, candidates, validation, rng)
    result = Result.of(*pareto_front(candidates, chosen), Log(), search.history)
    note = nothing_found(search.options.max_size, "the classes' shares")
    return replace(result, notes=[] if chosen.model.variables else [note])


def _model(search: ClassSearch, formulas: list[Formula]) -> Model:
    """With a score for the classes that have no rows, too."""
    schema, names = search.rows.schema, search.rows.names
    if search.n_classes < (n_classes := len(np.asarray(schema.classes))):
        scores = [Formula((0.0,), names)] * (len(formulas) == 1) + formulas
        found = dict(zip(search.present.tolist(), scores, strict=True))
        formulas = [found.get(label, Formula((_NEVER,), names)) for label in range(n_classes)]
    return Model(schema, tuple(formulas), "classification", "logit")


def _spread_by_size(joints: Sequence[JointModel], work_a_row: float) -> list[int]:
    """The best joint, and the best in each band of sizes. A long table gets wider bands."""
    ratio = _BETWEEN_MEMBERS if work_a_row > 2e4 else 2 * _BETWEEN_MEMBERS
    scores = [joint.score for joint in joints]
    best = joints[int(np.argmin(scores))]
    bands: dict[int, int] = {}
    for index in np.argsort(scores, kind="stable").tolist():
        is_constant = not joints[index].model.terms.any()
        band = -1000 if is_constant else round(math.log(joints[index].size / best.size, ratio))
        if band <= 0 or joints[index].train_loss < best.train_loss:
            bands.setdefault(band, index)
    return list(bands.values())


def _refitted(search: ClassSearch, joint: JointModel, terms: Terms) -> JointModel:
    """On more rows than it was joined on, if there are any."""
    if terms is search.terms:
        return joint
    used, places = np.unique(joint.model.terms, return_inverse=True)
    kept = [terms.evaluated(joint.terms[term - 1]) for term in used[1:]]
    model = replace(joint.model, terms=places)
    fitted = softmax.fit(model, terms.design(kept, search.n_classes))
    return joint._replace(terms=kept, model=fitted.model)


def _rounded_joint(search: ClassSearch, joint: JointModel) -> list[Formula] | None:
    try:
        exact = list(map(search.writer, joint.expressions()))[int(search.n_classes == 2) :]
    except ArithmeticError, ValueError:  # a constant beyond float64
        return None
    return _rounded(search, exact, working_rows(search.terms.rows), search.allows)


def _rounded(search: ClassSearch, exact: Formulas, rows: Data, allows: Allows) -> list[Formula]:
    """With the digits that matter. Each class's score is rounded as a weighted regression is."""
    formulas = [Formula(tuple(nodes), rows.names) for nodes in exact]
    scores = softmax.scores_of(formulas, rows.X)
    if not np.isfinite(scores).all():
        return formulas
    probabilities = np.exp(log_probabilities(scores))[-len(formulas) :]
    n_cases = search.rows.effective_size * rows.cases
    box = {**search.box, **dict.fromkeys(rows.schema.lookups, (-1e9, 1e9))}  # they may be refitted
    for at, (score, own) in enumerate(zip(scores[-len(formulas) :], probabilities, strict=True)):
        curvature = own * (1 - own) + _LEAST_CURVATURE * own.mean() + 1e-300
        weights = rows.weights * curvature
        finisher = Finisher(
            data=rows._replace(y=score + curvature**-0.5, weights=weights / weights.mean()),
            n_rows=n_cases,
            kish_size=n_cases,
            is_whole=False,
            loss=Squared(),
            box=box,
            writer=search.writer,
            max_size=search.options.max_size,
            allows=allows,
            has_units=False,
        )
        formulas[at] = finisher.rounded(finisher.fit(formulas[at].nodes))
    return formulas


def complete(search: ClassSearch, result: Result) -> Result:
    """What is left to do once a search has run to its end."""
    return with_own_lookups(result, _LastFit(search), search.options)


class _LastFit:
    def __init__(self, search: ClassSearch) -> None:
        self._search, self.rows, self.loss = search, search.partition.whole, search.options.loss

    def allows(self, nodes: Sequence[Node]) -> bool:
        return self._search.allows(nodes)

    def rounded(
        self, formulas: Formulas, rows: Data, allows: Allows, refits: bool
    ) -> list[Formula]:
        some = rows.take(np.random.default_rng(0).permutation(len(rows.y)))
        simple = [self._search.writer(Simplifier()(nodes)) for nodes in formulas]
        return _rounded(self._search, simple, working_rows(some), allows)

    def listed_loss(self, model: Model, rows: Data) -> float:
        return _log_loss([Formula(formula.nodes, rows.names) for formula in model.formulas], rows)


@np.errstate(all="ignore")
def _log_loss(formulas: Sequence[Formula], rows: Data) -> float:
    return softmax.log_loss(softmax.scores_of(formulas, rows.X), rows.y, rows.weights)


def _choose_by_validation(
    search: ClassSearch, candidates: Sequence[Candidate], rows: Data, rng: np.random.Generator
) -> tuple[list[Candidate], Candidate]:
    """Their estimates are those on these rows, and the choice is the smallest as good as any."""
    ranked, costs = sorted(candidates, key=lambda one: one.size), []
    for one in ranked:
        logs = log_probabilities(class_scores(one.model.outputs(rows.X)))
        costs.append(np.nan_to_num(-logs[rows.y, np.arange(len(rows.y))], nan=np.inf))
    ranked = [replace(one, estimated_loss=c.mean()) for one, c in zip(ranked, costs, strict=True)]
    best = int(np.argmin([one.estimated_loss for one in ranked]))
    groups = np.arange(len(rows.y)) if rows.groups is None else rows.groups
    return ranked, ranked[search.options.criterion.smallest_as_good(costs[: best + 1], groups, rng)]


def _keeps_limits(search: ClassSearch, formulas: Sequence[Formula]) -> bool:
    options, used = search.options, {name for one in formulas for name in one.variables}
    return used >= set(options.constraints.required) and all(
        one.size <= options.max_size and search.allows(one.nodes) and options.can_write(one.nodes)
        for one in formulas
    )
