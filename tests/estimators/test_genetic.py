import _thread
import copy
import pickle
import threading

import numpy as np
import pandas as pd
import pytest
import sympy
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks
from strategies import AWKWARD_NAMES

from sapwood import Formula, GeneticClassifier, GeneticRegressor, Layered
from sapwood.estimators import METHODS


def quick(kind=GeneticRegressor, **settings):
    return kind(**{"population_size": 200, "n_generations": 30, "random_state": 0} | settings)


@parametrize_with_checks([GeneticRegressor(n_generations=60), GeneticClassifier(n_generations=20)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_finds_a_simple_law(rng):
    X = rng.uniform(-1, 1, (100, 2))
    model = GeneticRegressor(random_state=0).fit(X, X[:, 0] * X[:, 1] + np.sin(X[:, 0]))
    assert model.formula_([[5, 7]]) == pytest.approx(35 + np.sin(5))
    assert model.formula_.size == 6


@pytest.mark.parametrize("method", [*METHODS.values(), {"sampling": Layered(), "fitness": "bs"}])
def test_every_method_learns_both_tasks(method, table):
    X, y = table
    assert quick(**method).fit(X, y).score(X, y) > 0.9
    labels = np.where(y > np.median(y), "high", "low")
    assert quick(GeneticClassifier, **method).fit(X, labels).score(X, labels) > 0.85


@pytest.mark.parametrize("loss", ["hinge", "log"])
def test_other_losses_for_classes(loss, table):
    X, y = table
    assert GeneticClassifier(loss=loss, random_state=0).fit(X, y > 9).score(X, y > 9) > 0.85


def test_history_is_in_float64_and_adds_up(table):
    X, y = table
    model = quick(sampling=None).fit(X[:70], y[:70], X[70:], y[70:])
    history = model.history_
    assert " ".join(history) == (
        "generation layer rows train_loss validation_loss overfitting mean_size best_size "
        "row_evaluations seconds"
    )
    assert history.generation.tolist() == list(range(31))
    np.testing.assert_allclose(history.row_evaluations, (history.mean_size * 200 * 70).cumsum())
    errors = np.abs(np.array(list(model.staged_predict(X))) - y)
    np.testing.assert_allclose(history.train_loss, errors[:, :70].mean(axis=1), rtol=1e-9)
    np.testing.assert_allclose(history.validation_loss, errors[:, 70:].mean(axis=1), rtol=1e-9)


def test_the_result_is_the_best_of_the_run(table):
    X, y = table
    wild = {"crossover_probability": 0, "mutation_probability": 1, "tournament_size": 1}
    model = quick(sampling=None, n_elites=0, **wild).fit(X, y)
    losses = model.history_.train_loss
    assert np.abs(model.predict(X) - y).mean() == pytest.approx(losses.min(), rel=1e-12)
    assert model.best_generation_ == losses.idxmin() < 30


def test_layers_rescore_cost_less_and_reach_all_rows(table):
    history = quick(sampling=Layered(patience=1000)).fit(*table).history_
    spans = history.groupby(["layer", "rows"]).generation.agg(["min", "max"])
    assert spans.reset_index().to_numpy().tolist() == [
        [1, 19, 0, 10],
        [2, 38, 10, 20],
        [3, 75, 20, 30],
    ]
    assert (history.groupby("layer").overfitting.first() == 0).all()
    cost = history.row_evaluations.diff()[1:]
    np.testing.assert_allclose(cost, (history.mean_size * 200 * history.rows)[1:])


def test_the_papers_schedule_can_end_early(table):
    model = quick(sampling=Layered(patience=1000, reach_last_layer=False)).fit(*table)
    assert set(model.history_.layer) == {1}


def test_layers_end_by_algorithm_1(rng):
    X, y = rng.normal(size=(80, 3)), rng.normal(size=80)
    sampling = Layered(patience=3, reach_last_layer=False)
    history = quick(sampling=sampling, n_generations=500).fit(X, y).history_
    assert history.layer.max() == 3
    for _, layer in history.groupby("layer"):
        ends = (layer.overfitting > 0).rolling(3).sum() == 3
        assert ends.tolist() == [False] * (len(layer) - 1) + [True]


def test_a_users_own_stopping_rule(table):
    sampling = Layered(stop=lambda layer, patience: len(layer) == patience, patience=4)
    assert quick(sampling=sampling).fit(*table).history_.layer.tolist() == sorted([1, 2, 3] * 4)


def test_paired_runs_share_the_first_population(table):
    runs = [quick(**method).fit(*table).history_ for method in METHODS.values()]
    assert len({history.mean_size[0] for history in runs}) == 1


def test_bootstrap_fitness_keeps_trees_smaller(rng):
    X = rng.normal(size=(150, 4))
    y = X[:, 0] + rng.normal(size=150) > 0

    def size(fitness):
        runs = (GeneticClassifier(fitness=fitness, random_state=s).fit(X, y) for s in range(5))
        return np.mean([run.formula_.size for run in runs])

    assert size("bs") < size("error")


def test_a_callback_sees_each_generation_and_can_stop(table):
    seen = []
    model = quick(sampling=None, callback=lambda g: seen.append(g) or g.generation == 4).fit(*table)
    assert len(model.history_) == len(seen) == 5
    assert seen[-1].formula == model.formula_


def test_ctrl_c_keeps_the_best_and_still_interrupts(table):
    def interrupt(generation):
        if generation.generation == 3:
            raise KeyboardInterrupt

    model = quick(callback=interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(*table)
    assert model.predict(table[0]).shape == (100,)


def test_verbose_writes_to_stderr(table, capsys):
    quick(verbose=True).fit(*table)
    out, err = capsys.readouterr()
    assert out == "" and "generation" in err


def test_same_seed_same_formula_on_any_threads_and_after_copying(rng):
    X = rng.normal(size=(20_000, 2))
    one, two = (quick(n_jobs=n, sampling=None).fit(X, np.abs(X[:, 0] - 1)) for n in (1, 2))
    assert one.formula_ == two.formula_ == copy.deepcopy(one).formula_
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(one)).predict(X), one.predict(X))


def test_grid_search_over_layers_in_worker_processes(table):
    search = GridSearchCV(quick(), {"sampling__patience": [2, 5]}, cv=2, n_jobs=2).fit(*table)
    assert search.best_estimator_.sampling.patience in (2, 5)
    assert GeneticRegressor().sampling.patience == 9


def test_columns_keep_their_names(rng):
    frame = pd.DataFrame(rng.uniform(1, 2, (60, len(AWKWARD_NAMES))), columns=AWKWARD_NAMES)
    model = quick(operators="+ *").fit(frame, frame["a b"] * frame["pi"])
    assert set(model.formula_.variables) == {"a b", "pi"}
    np.testing.assert_array_equal(Formula.parse(str(model.formula_))(frame), model.predict(frame))


@pytest.mark.parametrize("scale", [1e-30, 1e60])
def test_data_beyond_float32(scale, table):
    X = table[0] * scale
    assert quick(operators="+ - *").fit(X, X[:, 0] + X[:, 1]).history_.train_loss.iloc[-1] == 0


@pytest.mark.parametrize(
    "settings", [{"operators": ["sin", "sqrt"]}, {"max_depth": 1}, {"n_generations": 0}]
)
def test_narrow_searches_work(settings, table):
    model = quick(**settings).fit(table[0][:, :1], table[1])
    assert np.isfinite(model.predict(table[0][:, :1])).all()
    assert model.history_.layer.iloc[-1] == 3
    assert model.formula_.size <= 2 ** (model.max_depth + 1) - 1


@pytest.mark.parametrize(
    "bad",
    [
        {"population_size": 1},
        {"n_generations": -1},
        {"n_elites": 200},
        {"mutation_probability": 0.5},
        {"init_depth": (4, 2)},
        {"constants": 5},
        {"operators": []},
        {"loss": "zero_one"},
        {"fitness": "best"},
        {"n_replicates": 1},
        {"sampling": "layered"},
        {"n_jobs": 0},
        {"callback": 3},
        {"random_state": -1},
    ],
    ids=str,
)
def test_bad_parameters_are_named(bad, table):
    with pytest.raises(ValueError, match=next(iter(bad))):
        quick(**bad).fit(*table)


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (quick(), ([[1], [np.inf]], [1, 2]), "infinity"),
        (quick(), ([[1], [2]], [1, np.inf]), "infinity"),
        (quick(), ([[1]], [1]), "1 sample"),
        (quick(), ([[1], [2]], ["a", "b"]), "needs numbers"),
        (quick(), ([[1], [2]], [1, 2], None, [1]), "both X_val and y_val"),
        (quick(), ([[1], [2]], [1, 2], [[1, 2]], [1]), "2 features"),
        (quick(loss="relative"), ([[1], [2]], [0, 2]), "zeros"),
        (quick(operators="+ sine"), ([[1], [2]], [1, 2]), "Unknown operator 'sine'"),
        (quick(GeneticClassifier), ([[1], [2]], [1, 1]), "one class"),
        (quick(GeneticClassifier), ([[1], [2], [3]], [1, 2, 3]), "3 classes"),
        (quick(GeneticClassifier), ([[1], [2]], [1, 2], [[1]], [3]), "not in the training data"),
    ],
)
def test_bad_data_is_explained(model, arguments, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*arguments)


def test_ctrl_c_at_any_moment_is_a_keyboard_interrupt(table):
    for delay in np.linspace(0, 0.004, 25):
        timer = threading.Timer(delay, _thread.interrupt_main)

        def arm(generation, timer=timer):
            if generation.generation == 0:
                timer.start()

        with pytest.raises(KeyboardInterrupt):
            quick(n_generations=10**6, sampling=None, callback=arm).fit(*table)


def test_evolved_trees_export_to_sympy(table, rng):
    X, y = table[0] - 1, rng.normal(size=100)
    for seed in range(6):
        model = quick(operators="+ - * / log", sampling=None, random_state=seed).fit(X, y)
        with np.errstate(all="ignore"):
            exported = sympy.lambdify(sympy.symbols("x:3"), model.formula_.sympy())(*X.T)
        np.testing.assert_allclose(exported, model.predict(X), rtol=1e-6, atol=1e-6)


def test_a_constant_target_gives_that_constant(table):
    assert str(quick().fit(table[0], np.full(100, 3.7)).formula_) == "3.7"


def test_labels_may_be_fractions():
    X, y = np.arange(-10.0, 10)[:, None], np.repeat([0.5, 1.5], 10)
    assert GeneticClassifier(n_generations=3, random_state=0).fit(X, y).score(X, y) > 0.9


@pytest.mark.parametrize("sampling", [None, Layered(patience=4)])
@pytest.mark.parametrize("agreement", [1e-3, 1e-8], ids=["usual", "losses are often mended"])
def test_breeding_ahead_changes_no_run(sampling, agreement, monkeypatch):
    X = np.random.default_rng(0).uniform(-3, 3, (80, 2))
    model = GeneticRegressor(population_size=60, n_generations=60, sampling=sampling)
    model.set_params(random_state=0)
    monkeypatch.setattr("sapwood.gp.search._AGREEMENT", agreement)
    ahead = model.fit(X, X[:, 0] ** 4 - X[:, 1]).history_.drop(columns="seconds")
    monkeypatch.setattr("sapwood.gp.search._MOST_AHEAD", 0)
    assert model.fit(X, X[:, 0] ** 4 - X[:, 1]).history_.drop(columns="seconds").equals(ahead)
