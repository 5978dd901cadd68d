"""After a search: the chosen model's own lookups, and the rest of the front in terms of those."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from sapwood.data import Data
from sapwood.data.encodings import Encoding, Lookup
from sapwood.fitting.absorbing import Line, absorbed
from sapwood.fitting.lookups import LookupFit, fit_lookups
from sapwood.fitting.shrinkage import merged, shortest
from sapwood.formula import Formula, Node
from sapwood.formula.algebra import Simplifier
from sapwood.formula.postfix import substitute
from sapwood.formula.writing import Writer
from sapwood.losses import Loss
from sapwood.model import Candidate, Model, Result
from sapwood.model.result import Written
from sapwood.operators import OPERATORS
from sapwood.priors.criterion import EXACT
from sapwood.priors.front import pareto_front
from sapwood.search.options import Options

_ADD, _MUL = OPERATORS["add"], OPERATORS["mul"]
_MOST_ROWS = 200_000
_MOST_ROWS_TO_CHOOSE_AGAIN = 20_000
USERS_OWN = ("start", "refitted start", "template")

Formulas = Sequence[Sequence[Node]]
Allows = Callable[[Sequence[Node]], bool]
Parts = Mapping[str, Sequence[Node]]


class LastFit(Protocol):
    """What a search for numbers, or for classes, gives to the fit of its lookups."""

    loss: Loss

    @property
    def rows(self) -> Data:
        """All of them, as weighted for fitting constants."""

    def allows(self, nodes: Sequence[Node]) -> bool:
        """Whether a formula in the search's own lookups keeps to the user's limits."""

    def rounded(
        self, formulas: Formulas, rows: Data, allows: Allows, refits: bool
    ) -> list[Formula]:
        """Simplified and rounded, on these rows, and perhaps with their constants fitted first."""

    def listed_loss(self, model: Model, rows: Data) -> float:
        """As the front lists it. `rows` are all of `rows`, in the model's encodings."""


class OwnLookups(NamedTuple):
    """The `choice` with its `formulas` in new `encodings`, and the old lookups `in_new` ones."""

    choice: Candidate
    formulas: Formulas
    encodings: dict[str, Encoding]
    in_new: Parts
    in_old: Parts  # maps the old range of each lookup onto the new, for checking constraints


def with_own_lookups(result: Result, last: LastFit, options: Options) -> Result:
    """All members share one set of tables, which is the choice's."""
    if not result.model.schema.fitted or not (own := _best(result, last, options)):
        return result
    used = {name for one in (*result.front, *result.templates) for name in one.model.variables}
    rows = last.rows.only(used).with_encodings(own.encodings)
    schema = result.model.schema.with_encodings(own.encodings)

    def allows(nodes: Sequence[Node]) -> bool:
        return len(nodes) <= options.max_size and last.allows(substitute(nodes, own.in_old))

    def adapted(one: Candidate) -> Candidate | None:
        model = Model(schema, one.model.formulas, one.model.task, one.model.link)
        if not model.variables & own.encodings.keys():
            return replace(one, model=model)
        nodes: Formulas = [substitute(formula.nodes, own.in_new) for formula in model.formulas]
        nodes = own.formulas if one is own.choice else nodes
        formulas = [Formula(tuple(each)) for each in nodes]
        if one.origin not in USERS_OWN:
            formulas = last.rounded(nodes, rows, allows, _has_free_constants(one))
        loss = last.listed_loss(model := model.with_formulas(formulas), rows)
        estimate = one.estimated_loss * (loss + 1e-300) / (one.train_loss + 1e-300)
        is_sound = math.isfinite(loss) and (one.template or all(allows(f.nodes) for f in formulas))
        return (
            replace(one, model=model, train_loss=loss, estimated_loss=estimate)
            if is_sound
            else None
        )

    if (chosen := adapted(own.choice)) is None:
        return result
    others = filter(None, (adapted(one) for one in result.front if one is not own.choice))
    front, choice = pareto_front([chosen, *others], chosen, least=0)
    return replace(
        result,
        front=front,
        choice=choice,
        templates=list(filter(None, map(adapted, result.templates))),
        alternatives=(),
        leaders=[
            Written(Formula(tuple(substitute(one().nodes, own.in_new)), schema.variables))
            for one in result.leaders
        ],
    )


def _has_free_constants(one: Candidate) -> bool:
    """Those of a linear model, and of a model of classes, are shrunk."""
    return one.model.task == "regression" and one.origin != "linear"


def _best(result: Result, last: LastFit, options: Options) -> OwnLookups | None:
    """The choice or a smaller rival, whichever is better once it has its own lookups.

    The search saw each label's effect in an additive model, and the median for a missing value. A
    formula that is right may have seemed wrong for that, and a larger one may have made up for it.
    """
    first, rows = result.chosen, last.rows
    if first.origin in USERS_OWN or not first.model.variables & set(rows.schema.fitted):
        return None
    is_open = options.start is None and rows.groups is None and first.model.task == "regression"
    smaller = [
        one
        for one in result.front[
            : result.choice * (is_open and len(rows.y) <= _MOST_ROWS_TO_CHOOSE_AGAIN)
        ]
        if one.model.variables & set(rows.schema.fitted) and one.origin not in USERS_OWN
    ]
    some = rows.only({name for one in [first, *smaller] for name in one.model.variables})
    some = some.take(np.random.default_rng(0).permutation(len(rows.y))[:_MOST_ROWS])

    def log_loss(one: Candidate) -> float:
        predictions = Formula(one.formula.nodes, some.names)(some.X)
        return math.log(last.loss.mean(some, predictions) + EXACT) * 2 / last.loss.order

    if is_open and (plainer := _without_marks(first)):
        saved = options.criterion.of_nodes(first.size - plainer.size, len(some.y))
        smaller.append(
            replace(plainer, score=first.score + log_loss(plainer) - log_loss(first) - saved)
        )
    found = []
    for one in [first, *smaller]:
        formulas = [formula.nodes for formula in one.model.formulas]
        fit = fit_lookups(formulas, some, last.loss, options.constraints, _has_free_constants(one))
        after = math.log(fit.loss + EXACT) * 2 / last.loss.order
        found.append((one.score + min(after - log_loss(one), 0) if smaller else 0.0, one, fit))
    for _, one, fit in sorted(found, key=lambda each: each[0]):
        own = _plain(one, fit, some, options)
        if all(last.allows(substitute(nodes, own.in_old)) for nodes in own.formulas):
            return own
        if one is first:
            break
    return None


def _without_marks(one: Candidate) -> Candidate | None:
    """A column's lookup, or what stands for its missing numbers, may do its 0/1 variables' work."""
    schema, used = one.model.schema, one.model.variables
    columns = {schema.encodings[name].column for name in used.intersection(schema.fitted)}
    marks = (schema.factors & used).difference(schema.lookups)
    zeros = {name: [0.0] for name in marks if schema.encodings[name].column in columns}
    nodes = Writer()(Simplifier()(substitute(one.formula.nodes, zeros)))
    return replace(one, model=one.model.with_formulas([Formula(tuple(nodes))])) if zeros else None


def _plain(one: Candidate, fit: LookupFit, before: Data, options: Options) -> OwnLookups:
    """With each table rounded, and in the units in which the formula uses it."""
    fitted: dict[str, Any] = {name: fit.rows.schema.encodings[name] for name in fit.errors}
    counts = Counter(node for nodes in fit.formulas for node in nodes)
    once = {n: e for n, e in fitted.items() if isinstance(e, Lookup) and counts[n] == 1}
    positive = {name for name, column in before.columns.items() if column.min() >= 0} - {*fitted}
    write = Writer(before.names, {operator.name for operator in options.operators})
    lines: dict[str, Line] = {}
    formulas = [write(absorbed(Simplifier(positive)(nodes), once, lines)) for nodes in fit.formulas]
    encodings, in_new, in_old = dict[str, Encoding](), {}, {}
    for name, encoding in fitted.items():
        if not isinstance(encoding, Lookup):
            ends = before.schema.ranges[:, before.names.index(name)]
            fill = np.clip(shortest(encoding.fill, 0.1 * fit.errors[name][0]), *ends)
            encodings[name] = replace(encoding, fill=float(fill))
            continue
        scale, shift = lines.get(name, (1.0, 0.0))
        values = tuple(scale * np.array(encoding.values) + shift)
        encoding = replace(encoding, values=values, default=scale * encoding.default + shift)
        encodings[name] = encoding = merged(
            encoding, abs(scale) * fit.errors[name], name in options.constraints.required
        )
        if len({*encoding.values, encoding.default}) == 1:
            formulas = [substitute(nodes, {name: [encoding.default]}) for nodes in formulas]
        old, new = before.columns[name], encoding.at(before.codes_of(name))
        in_new[name] = _line(name, *_regression(new, old))
        ends = np.array([min(encoding.values), max(encoding.values)])[:: 1 if scale > 0 else -1]
        in_old[name] = _line(name, *_regression(np.array([old.min(), old.max()]), ends))
    return OwnLookups(one, formulas, encodings, in_new, in_old)


def _regression(x: np.ndarray, y: np.ndarray) -> Line:
    z = (x - x.mean()) / (np.ptp(x) or 1)  # so that squares stay within float64
    slope = float(np.mean(z * y) / z.var() / np.ptp(x)) if np.ptp(x) else 0.0
    return slope, float(y.mean() - slope * x.mean())


def _line(name: str, scale: float, shift: float) -> list[Node]:
    return [name, scale, _MUL, shift, _ADD]
