"""The search for one unknown function of a structure: the default search, on a working target."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from sapwood.data import Data
from sapwood.data.splitting import Partition
from sapwood.fitting.constants import fit_constants
from sapwood.fitting.structure import Linearisation, Structure
from sapwood.formula import Formula, Node
from sapwood.losses.regression import Squared
from sapwood.model import Model
from sapwood.operators import OPERATORS
from sapwood.priors.constraints import Constraints, ResolvedConstraints
from sapwood.priors.front import pareto_front
from sapwood.search.budget import Budget
from sapwood.search.candidates import Candidates
from sapwood.search.islands import Workers
from sapwood.search.options import Options
from sapwood.search.regression import RegressionSearch

_ADD, _MUL = OPERATORS["add"], OPERATORS["mul"]
_CANDIDATES = 10

Pool = list[list[Node]]  # formulas for one function, with the likeliest first


def simplest_forms(rows: Data) -> Pool:
    """The best line, constant, and multiple of each argument."""
    loss, line = Squared().scaled_to(rows), list[Node]([0.0])
    multiples: Pool = [[0.0, name, _MUL] for name in rows.names]
    for nodes in multiples:
        line += [*nodes, _ADD]
    forms: Pool = [line, [0.0], *multiples]
    return [
        fit_constants(nodes, [at for at, n in enumerate(nodes) if n == 0], rows, loss).nodes
        for nodes in forms
    ]


def own_constraints(
    structure: Structure,
    function: str,
    here: Linearisation,
    rows: Data,
    given: ResolvedConstraints,
    is_strict: bool,
) -> ResolvedConstraints:
    """What the user's constraints ask of a function, through columns that only it can use.

    With `is_strict`, it has the whole's curvature and plateaus too, which may be more than needed.
    """
    shape, (call, *repeats) = given.shape, structure.calls_of(function)
    only = [name for name in rows.names if structure.skeleton.count(name) == 1 and not repeats]
    sign = sum(set(np.sign(here.slopes[call]).tolist()))  # 0 if the slope has both

    def having(signs: Mapping[str, int], wanted: int) -> list[str]:
        return [name for name in only if signs.get(name, 0) * sign == wanted]

    own = Constraints(
        required=[name for name in only if name in given.required and np.ptp(rows.columns[name])],
        rising=having(shape.monotonic, 1),
        falling=having(shape.monotonic, -1),
        convex=having(shape.curvature, 1) * is_strict,
        concave=having(shape.curvature, -1) * is_strict,
        levels_off=[name for name in only if name in shape.levels_off and is_strict],
    )
    return replace(ResolvedConstraints.of(own, rows.schema), forbidden=given.forbidden)


def _most_nodes(structure: Structure, function: str, max_size: int) -> int:
    """If every other function is a constant."""
    parts: dict[str, list[Node]] = {name: [1.0] for name in structure.parameters}
    least = len(structure.filled(parts))
    n_places = len(structure.filled(parts | {function: [1.0, OPERATORS["neg"]]})) - least
    return 1 + (max_size - least) // n_places


def function_search(
    structure: Structure,
    function: str,
    rows: Data,
    seeds: Sequence[Sequence[Node]],
    options: Options,
    budget: Budget,
    workers: Workers,
    rng: np.random.Generator,
) -> RegressionSearch:
    """`rows` hold the working target, and `options` the function's own constraints."""
    own = replace(
        options,
        loss=Squared(),
        max_size=_most_nodes(structure, function, options.max_size),
        infers_noise=False,
        seeds=[Model(rows.schema, (Formula(tuple(nodes)),)) for nodes in seeds],
    )
    return RegressionSearch(own, Partition(rows, None, rows), budget, workers, rng)


def pool_of(search: RegressionSearch) -> Pool:
    """Its front, the likeliest others, since a working target is only nearly right, and lines."""
    options, found = search.options, []
    for one in Candidates(search, search.unweighted_sample, _CANDIDATES).all():
        is_sound = np.isfinite(one.score) and options.can_write(one.formula.nodes)
        found += [one] * bool(is_sound and one.size <= options.max_size)
    found.sort(key=lambda one: one.score)
    kept = found[:4] + (pareto_front(found, found[0])[0] if found else [])
    # Constants that are spelled out, as in 2*pi, are numbers again for the joint fit.
    tidied = (search.finisher.tidy(one.formula.nodes) or one.formula.nodes for one in kept)
    return [*map(list, dict.fromkeys(map(tuple, tidied))), *simplest_forms(search.sample)]
