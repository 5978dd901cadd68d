"""From formulas for each of a structure's functions to formulas for the whole."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sapwood.data import Data
from sapwood.fitting.joint import Joint
from sapwood.fitting.structure import Parts
from sapwood.model import Candidate
from sapwood.priors.criterion import Code, Domain, repeats_of
from sapwood.search.candidates import Candidates
from sapwood.search.functions import Pool
from sapwood.search.scaling import column_ranges, probes_of
from sapwood.search.selection import form

if TYPE_CHECKING:
    from sapwood.search.structure import StructureSearch

_BEST = 4
_OTHERS = 7


class Solution(NamedTuple):
    joint: Joint
    candidate: Candidate


class Judge(Candidates):
    """The user gave the structure, so only the functions need describing, and each only once."""

    search: StructureSearch

    def __init__(self, search: StructureSearch, given: Data, parts: Parts) -> None:
        super().__init__(search, given, 0)
        structure, self._domains = search.structure, {}
        here = structure.around(parts, search.finisher.data)
        for function, names in structure.parameters.items():
            X = np.vstack([here.arguments[call] for call in structure.calls_of(function)])
            probes = probes_of(names, *column_ranges([X]))
            repeats = dict(zip(names, repeats_of(X), strict=True))
            self._domains[function] = Domain(probes, repeats, math.inf)

    def __call__(self, joint: Joint, parts: Parts | None = None) -> Solution:
        """`parts` are the same, but rounded."""
        criterion, parts, code = self.search.options.criterion, parts or joint.parts, np.zeros(2)
        for function, domain in self._domains.items():
            length, obscurity = criterion.of_formula(joint.parts[function], domain)
            code += length, max(obscurity - criterion.of_angles(parts[function]), 0)
        formula = self.search.structure.formula(parts, self.rows.names)
        return Solution(
            joint, self._candidate(joint.fit, "structure", formula, Code(*code.tolist()))
        )


def _tried(
    search: StructureSearch, judge: Judge, pools: Mapping[str, Pool], parts: Parts
) -> list[Solution]:
    """Change one function at a time, from the likeliest formulas and from the smallest."""
    finisher, tried = search.joint_finisher, dict[tuple[int, ...], tuple[float, Solution]]()

    least = len(pools) + len(search.structure.constants)
    most_constants = max(least, len(judge.rows.y) - 2)  # or it could fit any rows

    def score(places: tuple[int, ...]) -> float:
        if places not in tried:
            bodies = {name: pools[name][at] for name, at in zip(pools, places, strict=True)}
            one = judge(finisher.fit(parts | bodies, 10))
            # Snapping may bring it within max_size, but it should not lead the way.
            excess: float = max(one.candidate.size - search.options.max_size, 0)
            if len(one.joint.fit.free) > most_constants:
                excess = math.inf
            tried[places] = float(np.fmin(one.candidate.score + 100 * excess, math.inf)), one
        return tried[places][0]

    smallest = tuple(int(np.argmin(list(map(len, pool)))) for pool in pools.values())
    for best in ((0,) * len(pools), smallest):
        for turn, pool in enumerate(pools.values()):
            others = [(*best[:turn], at, *best[turn + 1 :]) for at in range(len(pool))]
            best = min(others[: 1 if search.budget.is_overdue(0.3) else None], key=score)
    return [one for value, one in sorted(tried.values(), key=lambda t: t[0]) if value < math.inf]


def _telling(ranked: Sequence[Solution]) -> list[Solution]:
    """The best few, and some along the front of size and loss."""
    front: list[Solution] = []
    for one in sorted(ranked, key=lambda one: (one.candidate.size, one.joint.fit.loss)):
        front += [one] * (not front or one.joint.fit.loss < 0.97 * front[-1].joint.fit.loss)
    places = np.unique(np.linspace(0, len(front) - 1, min(_OTHERS, len(front))).round()).astype(int)
    return list({id(one): one for one in [*ranked[:_BEST], *(front[at] for at in places)]}.values())


def combined(
    search: StructureSearch, pools: Mapping[str, Pool], parts: Parts, earlier: Sequence[Solution]
) -> list[Solution]:
    """Those that keep to the limits, with the best first. `parts` has the named constants."""
    finisher, judge = search.joint_finisher, Judge(search, search.unweighted_sample, parts)
    found = [judge(finisher.fit(one.joint.parts)) for one in earlier]  # the weights may be new
    for one in _telling(_tried(search, judge, pools, parts)):
        if found and search.budget.is_overdue(0.6):
            break
        joint = finisher.finished(one.joint)
        if finisher.allows(joint.parts) and math.isfinite(joint.fit.loss):
            found.append(judge(joint))
    forms: dict[tuple, Solution] = {}
    for one in sorted(found, key=lambda one: one.candidate.score):
        forms.setdefault(form(one.candidate), one)
    return _telling(list(forms.values()))
