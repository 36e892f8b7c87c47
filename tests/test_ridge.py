import numpy as np
import pytest
from sklearn.linear_model import RidgeCV

from evospike.tasks.data import ridge


@pytest.mark.parametrize("inputs", [8, 90])
def test_the_linear_model_is_the_ridge_that_predicts_left_out_samples_best(inputs):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, inputs)) + rng.normal(size=(60, 1)) + 3
    y = x[:, :2] - x[:, 2:4] + x.mean(axis=1, keepdims=True) + rng.normal(size=(60, 2)) / 2
    weights, explained = ridge.linear_model(x, y)
    penalties = ridge._PENALTIES * x.var(axis=0).sum()
    theirs = RidgeCV(penalties).fit(x, y / y.std(axis=0))
    np.testing.assert_allclose(weights, theirs.coef_, atol=1e-8)
    assert explained == pytest.approx(1 + theirs.best_score_)


def test_noise_is_told_from_curvature():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 3))
    curved, noisy = x[:, :1] + x[:, 1:2] * x[:, 2:], x[:, :1] + rng.normal(size=(300, 1))
    assert ridge.linear_model(x, curved)[1] < 0.6
    assert ridge.unexplained(x, curved) < 0.1
    assert ridge.unexplained(x, noisy) == pytest.approx(0.5, abs=0.1)


def test_classes_that_a_plane_divides_are_hardly_noisy():
    x = np.random.default_rng(0).normal(size=(300, 3))
    assert ridge.linear_model(x, (x[:, 0] > 0).astype(int))[1] > 0.85


@pytest.mark.parametrize(
    ("x", "targets"),
    [(np.ones((5, 3)), np.arange(5) % 2), (np.eye(5), np.ones((5, 1))), (np.eye(1), np.zeros(1))],
)
def test_data_that_never_change_explain_nothing(x, targets):
    weights, explained = ridge.linear_model(x, targets)
    assert not weights.any()
    assert not explained
    assert ridge.unexplained(x, targets) == 1


def test_curvature_tells_a_bowl_from_a_plane():
    x, noise = np.split(np.random.default_rng(0).normal(size=(300, 5)), [4], axis=1)
    plane = x[:, :1] + 0.3 * noise
    assert ridge.curvature(x, plane) < 0.05
    assert ridge.curvature(x, plane + x[:, 1:2] ** 2) > 0.5
