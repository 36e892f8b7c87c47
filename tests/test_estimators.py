import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import evospike as es

X, Y = load_iris(return_X_y=True, as_frame=True)
NAMES = Y.map(dict(enumerate(["setosa", "versicolor", "virginica"])))


def waves(count=60):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=count)
    return [np.sin(np.arange(rng.integers(12, 16)) / (1 + 3 * k))[:, None] for k in y], y


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", [es.SpikingClassifier, es.SpikingRegressor])
def test_scikit_learns_checks_pass(kind):
    check_estimator(kind(16, algorithm=es.ES(32), generations=20))


def test_an_estimator_gives_what_evolve_gives():
    model = es.SpikingClassifier(generations=10, random_state=3).fit(X, NAMES)
    task = es.tasks.Classification(X, NAMES)
    run = es.evolve(es.TaskEvaluator(task), generations=10, seed=3, progress=False)
    np.testing.assert_array_equal(model.genome_.genes, run.best.genes)
    np.testing.assert_array_equal(model.predict(X), task.predict(run.best, X))
    np.testing.assert_array_equal(model.predict_proba(X), task.predict_proba(run.best, X))
    assert (model.validation_score_, model.n_iter_) == (run.best_score, 10)
    assert model.genome_.network.interface["form"][2] == [*X.columns] == [*model.feature_names_in_]


def test_a_grid_search_over_a_pipeline_comes_back_from_a_pickle():
    pipeline = make_pipeline(StandardScaler(), es.SpikingClassifier(generations=20, random_state=0))
    search = GridSearchCV(pipeline, {"spikingclassifier__hidden": [8, 16]}, cv=2).fit(X, NAMES)
    assert search.best_score_ > 0.8
    assert search.best_estimator_[-1].genome_.network.hidden == (*search.best_params_.values(),)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))


def test_a_pickle_holds_no_samples():
    x = np.random.default_rng(0).random((5000, 4))
    assert len(pickle.dumps(es.SpikingRegressor(generations=1).fit(x, x[:, 0]))) < x.nbytes / 10


def test_sequences_of_any_lengths_are_learnt():
    x, y = waves()
    classifier = es.SpikingClassifier(generations=20, random_state=0)
    assert cross_val_score(classifier, x, y, cv=2).min() > 0.9
    regular = np.array([sample[:12] for sample in x])
    regressor = es.SpikingRegressor(generations=30, random_state=0).fit(regular, 100 + y)
    assert regressor.n_features_in_ == 1
    assert regressor.score(x, 100 + y) > 0.5
    with pytest.raises(ValueError, match=r"\(samples, steps, 1\)"):
        regressor.predict(np.zeros((2, 12, 3)))


def test_options_change_the_tasks_own_network():
    options = {"weight_bits": 4}
    model = es.SpikingClassifier(8, neuron="synaptic", network_options=options, generations=1)
    network = model.fit(*waves()).genome_.network
    assert (network.hidden, network.neuron, network.weight_bits) == ((8,), "synaptic", 4)
    assert network.window > 1
    assert network.input_scale


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"answer": "each"}, "one target a sample"),
        ({"hidden": 4, "network_options": {"hidden": 5}}, "hidden is given twice"),
        ({"random_state": -1}, "random_state"),
    ],
)
def test_bad_parameters_are_refused_by_name(options, message):
    with pytest.raises(ValueError, match=message):
        es.SpikingRegressor(**options).fit(X, Y)


def test_targets_in_another_order_pair_by_position_as_in_scikit_learn():
    model = es.SpikingRegressor(generations=2, random_state=0)
    expected = model.fit(X, Y.to_numpy()).predict(X)
    relabelled = pd.Series(Y.to_numpy(), index=Y.index[::-1])
    np.testing.assert_array_equal(model.fit(X, relabelled).predict(X), expected)


def test_ctrl_c_ends_more_than_one_fit(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(es.tasks.Regression, "play", interrupt)
    with pytest.raises(KeyboardInterrupt):
        es.SpikingRegressor().fit(X, Y)


def test_scikit_learn_is_needed_only_by_the_estimators():
    code = (
        "import sys; sys.modules['sklearn'] = None\n"
        "from evospike import *\n"
        "print('imported')\n"
        "from evospike import SpikingClassifier"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stdout == "imported\n"
    assert ".[sklearn]" in result.stderr
