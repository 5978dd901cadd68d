"""An estimator's parameters for classic GP: checked, and resolved for one table."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from sapwood._util.checks import check_choice, check_integer, check_number
from sapwood.data import Data
from sapwood.gp.bootstrap import FITNESS_KINDS
from sapwood.gp.layers import Layered
from sapwood.kernels.trees.graph import MAX_DEPTH
from sapwood.kernels.trees.variation import Rules
from sapwood.losses import Loss, find_loss
from sapwood.operators import PROTECTED, Operator, find_operators

_MOST_INITIAL_NODES = 150_000_000


@dataclass(frozen=True)
class GeneticOptions:
    operators: tuple[Operator, ...]
    loss: Loss
    rules: Rules
    population_size: int
    n_generations: int
    n_elites: int
    init_depth: tuple[int, int]
    fitness: str
    n_replicates: int
    sampling: Layered | None


def check_settings(settings: Any, task: str) -> None:
    """`settings` has the parameters of `GeneticRegressor` as its attributes."""
    check_integer("population_size", settings.population_size, 2, 1_000_000)
    check_integer("n_generations", settings.n_generations, 0)
    check_integer("tournament_size", settings.tournament_size, 1, 1000)
    check_integer("n_elites", settings.n_elites, 0, settings.population_size - 1)
    check_number("crossover_probability", settings.crossover_probability, 0, 1)
    check_number("mutation_probability", settings.mutation_probability, 0, 1)
    if settings.crossover_probability + settings.mutation_probability > 1 + 1e-9:
        raise ValueError("crossover_probability and mutation_probability add up to over 1.")
    check_integer("max_depth", settings.max_depth, 1, MAX_DEPTH)
    low, high = _pair("init_depth", settings.init_depth)
    check_integer("The low end of init_depth", low, 0, 15)
    check_integer("The high end of init_depth", high, low, 15)
    if settings.population_size * 2 ** (min(high, settings.max_depth) + 1) > _MOST_INITIAL_NODES:
        raise ValueError("The first population is too large: lower init_depth.")
    if settings.constants is not None:
        low, high = _pair("constants", settings.constants)
        check_number("The low end of constants", low, -1e30, 1e30)
        check_number("The high end of constants", high, low, 1e30)
    find_operators(settings.operators)
    find_loss(settings.loss, task)
    check_choice("fitness", settings.fitness, FITNESS_KINDS)
    check_integer("n_replicates", settings.n_replicates, 2, 100_000)
    if not isinstance(settings.sampling, Layered | None):
        raise ValueError(f"sampling must be Layered(...) or None, not {settings.sampling!r}.")


def _pair(name: str, value: Any) -> tuple[Any, Any]:
    if not isinstance(value, tuple | list | np.ndarray) or len(value) != 2:
        raise ValueError(f"{name} must be a pair (low, high), not {value!r}.")
    return value[0], value[1]


def resolve(settings: Any, task: str, train: Data) -> GeneticOptions:
    operators = tuple(
        dict.fromkeys(PROTECTED.get(op.name, op) for op in find_operators(settings.operators))
    )
    # A constant column would serve as a number, and mislead on rows where it differs.
    variables = np.flatnonzero(train.X.min(axis=0) < train.X.max(axis=0))
    low, high = map(float, (-1, 1) if settings.constants is None else settings.constants)
    span = high - low or abs(high) or 1
    rules = Rules(
        arities=np.array([operator.arity for operator in operators], np.int64),
        variables=variables.astype(np.int64),
        has_constants=settings.constants is not None or not len(variables),
        constant_low=low,
        constant_high=high,
        constant_scale=10.0 ** max(0, 4 - math.floor(math.log10(max(span, 1e-290)))),
        max_depth=int(settings.max_depth),
        tournament_size=int(settings.tournament_size),
        crossover_probability=float(settings.crossover_probability),
        mutation_probability=float(settings.mutation_probability),
    )
    shallowest, deepest = (int(min(depth, settings.max_depth)) for depth in settings.init_depth)
    return GeneticOptions(
        operators=operators,
        loss=find_loss(settings.loss, task),
        rules=rules,
        population_size=int(settings.population_size),
        n_generations=int(settings.n_generations),
        n_elites=int(settings.n_elites),
        init_depth=(shallowest, deepest),
        fitness=settings.fitness,
        n_replicates=settings.n_replicates,
        sampling=settings.sampling,
    )
