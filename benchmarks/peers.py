"""The peers, each at the settings that docs/benchmarks.md gives."""

import operator
import random

import numpy as np
from sklearn.ensemble import RandomForestRegressor


def operon_for_speed(seed, symbols):
    """Operon as plain GP, with the settings of the GPLL paper."""
    from pyoperon.sklearn import SymbolicRegressor

    return SymbolicRegressor(
        allowed_symbols=symbols,
        population_size=500,
        generations=150,
        tournament_size=3,
        crossover_probability=0.9,
        mutation_probability=0.05,
        max_depth=15,
        max_length=150,
        initialization_max_length=30,
        objectives=["mae"],
        reinserter="replace-worst",
        epsilon=0,
        n_threads=1,
        random_state=seed,
    )


def estimate_noise(seed, X, y):
    """The standard deviation of a forest's out-of-bag residuals."""
    forest = RandomForestRegressor(50, oob_score=True, random_state=seed).fit(X[:20000], y[:20000])
    return np.std(y[:20000] - forest.oob_prediction_)


def operon_for_accuracy(seed, seconds, noise):
    """Operon at its strongest. Its choice of a model needs the noise."""
    from pyoperon.sklearn import SymbolicRegressor

    return SymbolicRegressor(
        allowed_symbols="add,sub,mul,div,sin,cos,exp,log,sqrt,square,constant,variable",
        objectives=["r2", "length"],
        optimizer_iterations=5,
        population_size=1000,
        max_length=30,
        generations=10**6,
        max_evaluations=10**12,
        max_time=seconds,
        n_threads=1,
        random_state=seed,
        uncertainty=[float(noise)],
    )


def gplearn_for_speed(seed, names):
    from gplearn.functions import make_function
    from gplearn.genetic import SymbolicRegressor

    exp = make_function(
        function=lambda a: np.exp(np.minimum(a, 80)), name="exp", arity=1, wrap=False
    )
    return SymbolicRegressor(
        population_size=500,
        generations=151,
        tournament_size=3,
        function_set=[exp if name == "exp" else name for name in names],
        const_range=None,
        p_crossover=0.9,
        p_subtree_mutation=0.05,
        p_hoist_mutation=0,
        p_point_mutation=0,
        stopping_criteria=-1,
        low_memory=True,
        random_state=seed,
    )


def deap_node_count(seed, names, X, y):
    """Run DEAP's usual GP, on whole NumPy columns. Returns the nodes of all individuals scored."""
    from deap import algorithms, base, creator, gp, tools

    from sapwood.operators import OPERATORS, PROTECTED

    random.seed(seed)
    primitives = gp.PrimitiveSet("main", X.shape[1])
    for name in names:
        primitive = PROTECTED.get(name, OPERATORS[name])
        primitives.addPrimitive(primitive.function, primitive.arity, name=name)
    creator.create("Fitness", base.Fitness, weights=(-1.0,))
    creator.create("Individual", gp.PrimitiveTree, fitness=creator.Fitness)
    columns = np.ascontiguousarray(X.T)

    def evaluate(individual):
        return (np.fmin(np.abs(gp.compile(individual, primitives)(*columns) - y).mean(), 1e300),)

    def branch(pset, type_):
        return gp.genGrow(pset, 0, 4)

    toolbox = base.Toolbox()
    toolbox.register("evaluate", evaluate)
    toolbox.register("select", tools.selTournament, tournsize=3)
    toolbox.register("mate", gp.cxOnePointLeafBiased, termpb=0.1)
    toolbox.register("mutate", gp.mutUniform, expr=branch, pset=primitives)
    for variation in ("mate", "mutate"):
        toolbox.decorate(variation, gp.staticLimit(operator.attrgetter("height"), 15))
    sizes = tools.Statistics(len)
    sizes.register("nodes", sum)
    population = [creator.Individual(gp.genHalfAndHalf(primitives, 2, 6)) for _ in range(500)]
    with np.errstate(all="ignore"):
        _, log = algorithms.eaSimple(population, toolbox, 0.9, 0.05, 150, sizes, verbose=False)
    return sum(log.select("nodes"))


def gplearn_classifier(seed):
    """At its defaults. Its functions expect standardised columns."""
    from gplearn.genetic import SymbolicClassifier

    return SymbolicClassifier(random_state=seed)


def gplearn_transformer(seed):
    from gplearn.genetic import SymbolicTransformer

    return SymbolicTransformer(random_state=seed)
