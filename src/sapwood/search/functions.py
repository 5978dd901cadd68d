"""The search for one unknown function of a structure: the default search, on a working target."""

from collections.abc import Sequence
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
from sapwood.priors.criterion import pareto_front
from sapwood.search.budget import Budget
from sapwood.search.candidates import Candidates
from sapwood.search.islands import Workers
from sapwood.search.options import Options
from sapwood.search.regression import RegressionSearch

_ADD, _MUL = OPERATORS["add"], OPERATORS["mul"]
_CANDIDATES = 10

Pool = list[list[Node]]  # formulas for one function, with the likeliest first


def simplest_forms(rows: Data) -> Pool:
    """The best line, and the best constant."""
    loss, line = Squared().scaled_to(rows), list[Node]([0.0])
    for name in rows.names:
        line += [0.0, name, _MUL, _ADD]
    free = [at for at, node in enumerate(line) if isinstance(node, float)]
    return [fit_constants(line, free, rows, loss).nodes, [loss.centre]]


def _constraints(
    structure: Structure, function: str, here: Linearisation, rows: Data, options: Options
) -> ResolvedConstraints:
    """What the user's constraints ask of a function, through columns that only it can use."""
    given, (call, *repeats) = options.constraints, structure.calls_of(function)
    only = [name for name in rows.names if structure.skeleton.count(name) == 1 and not repeats]
    signs = set(np.sign(here.slopes[call]).tolist()) - {0.0}
    trends = {n: given.shape.monotonic.get(n, 0) * sum(signs) for n in only}
    own = Constraints(
        required=[n for n in only if n in given.required and np.ptp(rows.columns[n])],
        rising=[name for name in only if trends[name] > 0],
        falling=[name for name in only if trends[name] < 0],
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
    here: Linearisation,
    rows: Data,
    seeds: Sequence[Sequence[Node]],
    options: Options,
    budget: Budget,
    workers: Workers,
    rng: np.random.Generator,
) -> RegressionSearch:
    """`rows` hold the working target, and `options` are those for the whole structure."""
    own = replace(
        options,
        loss=Squared(),
        max_size=_most_nodes(structure, function, options.max_size),
        constraints=_constraints(structure, function, here, rows, options),
        infers_noise=False,
        seeds=[Model(rows.schema, (Formula(tuple(nodes)),)) for nodes in seeds],
    )
    return RegressionSearch(own, Partition(rows, None, rows), budget, workers, rng)


def pool_of(search: RegressionSearch) -> Pool:
    """Its front, and the likeliest others, since a working target is only nearly right."""
    options, found = search.options, []
    for one in Candidates(search, search.unweighted_sample, _CANDIDATES).all():
        is_sound = np.isfinite(one.score) and options.can_write(one.formula.nodes)
        found += [one] * bool(is_sound and one.size <= options.max_size)
    found.sort(key=lambda one: one.score)
    kept = found[:4] + (pareto_front(found, found[0])[0] if found else [])
    # Constants that are spelled out, as in 2*pi, are numbers again for the joint fit.
    tidied = (search.finisher.tidy(one.formula.nodes) or one.formula.nodes for one in kept)
    return [list(nodes) for nodes in dict.fromkeys(map(tuple, tidied))]
