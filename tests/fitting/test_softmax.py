import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax

from sapwood.fitting import softmax


def example(n_classes, n_rows=120):
    rng = np.random.default_rng(n_classes)
    terms = np.vstack([np.ones(n_rows), rng.normal(size=(4, n_rows))])
    truth = rng.normal(size=(n_classes, 5)) * [1, 1, 1, 0, 0]
    labels = (truth @ terms + rng.gumbel(size=(n_classes, n_rows))).argmax(axis=0)
    design = softmax.Design(terms, labels, rng.uniform(0.5, 1.5, n_rows), n_classes)
    is_used = np.ones((n_classes, 4), bool)
    is_used[0] = n_classes > 2
    return design, softmax.fit(softmax.Softmax.of(design, is_used), design, n_steps=30)


def plain_fit(model, design, weights):
    prior = np.where(model.terms, model.precision, 1e-3)
    is_label = np.arange(design.n_classes)[:, None] == design.labels

    def logs(values):
        matrix = np.zeros((design.n_classes, 5))
        matrix[model.classes, model.terms] = values
        return log_softmax(matrix @ design.terms, axis=0)

    def cost_and_slopes(values):
        scores = logs(values)
        slopes = (np.exp(scores) - is_label) * weights @ design.terms.T
        cost = prior @ values**2 / 2 - np.sum(weights * is_label * scores)
        return cost, prior * values + slopes[model.classes, model.terms]

    best = minimize(cost_and_slopes, model.weights, jac=True).x
    return best, np.sum(is_label * logs(best), axis=0)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_weights_and_left_out_loss_match_a_plain_reference(n_classes):
    design, fitted = example(n_classes)
    weights, logs = plain_fit(fitted.model, design, design.weights)
    np.testing.assert_allclose(fitted.model.weights, weights, atol=0.01)
    rows = np.arange(len(logs))
    left_out = [plain_fit(fitted.model, design, design.weights * (rows != i))[1][i] for i in rows]
    gap = np.average(logs - left_out, weights=design.weights)
    found = softmax.left_out_loss(fitted, design)[0] + np.average(logs, weights=design.weights)
    assert found == pytest.approx(gap, rel=0.15)


def test_pruning_drops_idle_terms_first_and_ends_with_the_intercepts():
    design, fitted = example(2, n_rows=2000)
    path = [set(f.model.terms) for f in softmax.prunings(fitted, design, np.zeros(5))]
    assert path[2] == {0, 1, 2} and path[-1] == {0}
