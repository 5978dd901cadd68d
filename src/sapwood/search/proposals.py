"""Forms to try on many experiments: the user's, the small ones, and those that searches find."""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from sapwood.data import Data
from sapwood.fitting.forms import Form
from sapwood.fitting.given import with_names_for_numbers
from sapwood.formula import Formula, Node
from sapwood.formula.algebra import Simplifier
from sapwood.formula.postfix import substitute
from sapwood.formula.writing import Writer
from sapwood.operators import OPERATORS
from sapwood.priors.constraints import ResolvedConstraints
from sapwood.search.enumeration import Curve, best_forms, small_forms, standard_curves
from sapwood.search.loop import NoFormula
from sapwood.search.options import Options
from sapwood.search.run import Follow, search
from sapwood.search.sharing import Proposal

_N_ALONE = 3  # experiments that are searched on their own
_FEWEST_ROWS_ALONE = 5
_SHARE_ALONE, _SHARE_POOLED = 0.15, 0.4  # of the budget
_N_SMALL_FORMS = 6
_LETTERS = "abcdfghk"  # a form with more constants is not tried
_ANY = 0.7654321


def free_names(wanted: Iterable[str], taken: Iterable[str]) -> list[str]:
    names, taken = [], set(taken)
    for name in wanted:
        while name in taken:
            name += "_"
        names.append(name)
        taken.add(name)
    return names


class Proposals:
    """`data` has the experiments as its groups, and a lookup of them as its only lookup."""

    def __init__(
        self, data: Data, options: Options, rng: np.random.Generator, follow: Follow
    ) -> None:
        self._data, self._options, self._rng, self._follow = data, options, rng, follow
        self._taken = [*data.names, *data.schema.columns]
        self._within = [name for name in data.names if name not in data.schema.lookups]
        sizes = np.bincount(np.asarray(data.groups))
        fullest = np.argsort(-sizes + rng.random(len(sizes)))[:_N_ALONE]
        self._alone = [
            data.take(np.asarray(data.groups) == code).only(self._within)
            for code in fullest
            if sizes[code] >= _FEWEST_ROWS_ALONE
        ]

    def __iter__(self) -> Iterator[Proposal]:
        """No form comes twice, and the most promising come first."""
        options, seen = self._options, set()
        for template in options.templates:
            yield Proposal(Form.of(template, self._data.names), {}, "template")
        for one in self._found():
            nodes = one.form.nodes_with([_ANY * 1.1**at for at in range(len(one.form.names))])
            is_allowed = len(nodes) <= options.max_size and options.can_write(nodes)
            if is_allowed and Simplifier()(nodes).terms and tuple(nodes) not in seen:
                seen.add(tuple(nodes))
                yield one

    def _found(self) -> Iterator[Proposal]:
        data, options, within = self._data, self._options, self._within
        yield from self._of_nodes(options.start.nodes, "refitted start") if options.start else ()
        for x in within[:4]:
            yield from self._of_nodes([_ANY, x, OPERATORS["mul"]], "linear")
        effort, curves = options.effort or 1, standard_curves() * (len(within) == 1)
        if effort >= 1:
            yield from (self._of_curve(curve, {}) for curve in curves)
        else:
            yield from self._likeliest(curves, math.ceil(_N_SMALL_FORMS * effort) + 1)
        if len(within) <= 2 and (count := round(_N_SMALL_FORMS * min(effort, 4))):
            yield from self._likeliest(small_forms(len(within)), count)
        searches = [(data, _SHARE_POOLED), *((rows, _SHARE_ALONE) for rows in self._alone)]
        for rows, share in searches:
            for formula in self._searched(rows._replace(groups=None), share):
                parts = {name: [_ANY] for name in data.schema.lookups}
                nodes = substitute(formula.nodes, parts)
                if parts.keys() & formula.variables:
                    nodes = Writer(data.names)(Simplifier()(nodes))
                yield from self._of_nodes(nodes, "search")

    def _likeliest(self, curves: Sequence[Curve], count: int) -> Iterator[Proposal]:
        for rows in [*self._alone, self._data] * bool(curves):
            for curve, nodes, places in best_forms(curves, rows, self._within, count):
                yield self._of_curve(curve, {n: float(str(nodes[at])) for n, at in places.items()})

    def _searched(self, rows: Data, share: float) -> list[Formula]:
        options = self._options
        is_timed = options.effort is None and options.time_limit is not None
        options = replace(
            options,
            constraints=ResolvedConstraints.of(None, rows.schema),
            effort=None if is_timed else (options.effort or 1) * share,
            time_limit=options.time_limit and options.time_limit * share / 2,
            infers_noise=False,
            start=None,
            templates=(),
        )
        with suppress(NoFormula):
            found = search(rows, options, self._rng, follow=self._follow, started=time.monotonic())
            members = [*found.front[: found.choice + 3], *found.alternatives]
            return [one.formula for one in members]
        return []

    def _of_curve(self, curve: Curve, guess: dict[str, float]) -> Proposal:
        plain = Form.of(Formula.parse(curve.text.replace("*1/", "/")), ["x", "z"])
        names = free_names(plain.names, self._taken)
        new = dict(zip(plain.names, names, strict=True)) | dict(
            zip("xz", self._within, strict=False)
        )
        nodes = substitute(plain.formula.nodes, {old: [name] for old, name in new.items()})
        form, guess = (
            Form(Formula(tuple(nodes)), tuple(names)),
            {new[n]: v for n, v in guess.items()},
        )
        if not curve.name:
            return Proposal(form, guess, "enumeration")
        positive = tuple(new[name] for name in curve.positive if name in new)
        named = Curve(str(form.formula), curve.name, curve.meanings.format(**new), positive)
        return Proposal(form, guess, "standard curve", named)

    def _of_nodes(self, nodes: Sequence[Node], origin: str) -> Iterator[Proposal]:
        """Its numbers become constants. Experiments may also differ by a baseline."""
        for whole in (list(nodes), [*nodes, _ANY, OPERATORS["add"]]):
            guess: dict[str, float] = {}
            named = with_names_for_numbers(whole, self._data, guess)
            if 0 < len(guess) <= len(_LETTERS) and _ANY not in named[-2:]:
                names = free_names(_LETTERS[: len(guess)], self._taken)
                form = Form(Formula(tuple(named)), tuple(guess)).renamed(names)
                yield Proposal(form, dict(zip(names, guess.values(), strict=True)), origin)
