import json
import math
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import evospike as es

VECTORS = Path(__file__).parents[2] / "shared" / "reference" / "early_stop.json"
STRATEGIES = ["patience", "average_increase", "consecutive_increase"]


def first_stop(scores, **settings):
    """The number of the check that stops, if any."""
    rule = es.EarlyStop(**settings)
    return next((check for check, score in enumerate(scores, 1) if rule.update(score)), None)


@pytest.mark.skipif(not VECTORS.exists(), reason="GraphStorm's vectors are not beside the checkout")
def test_graphstorm_vectors():
    cases = json.loads(VECTORS.read_text())["cases"]
    assert len(cases) == 100
    for case in cases:
        names = ("strategy", "rounds", "burnin_rounds", "higher_is_better")
        rule = es.EarlyStop(**{name: case[name] for name in names})
        assert [rule.update(score) for score in case["scores"]] == case["stop"], case["id"]


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_flat_curve_stops_as_soon_as_it_may(strategy):
    assert first_stop([0.7] * 9, strategy=strategy, rounds=3, burnin_rounds=2) == 6


def test_the_window_strategies_differ_on_a_dip():
    scores = [1, 2, 3, 1.5, 1.4]
    assert first_stop(scores, strategy="average_increase", rounds=3) == 4
    assert first_stop(scores, strategy="consecutive_increase", rounds=3) == 5


def test_patience_counts_from_a_lucky_spike():
    assert first_stop([1, 2, 9, 3, 4, 5, 6], rounds=3) == 6
    assert first_stop([1, 2, 9, 3, 4, 10, 6], rounds=3) is None


def test_small_gains_count_once_they_add_up():
    assert first_stop([100, 100.4, 100.8, 101.2, 101.3], rounds=3, min_improvement=0.01) is None
    assert first_stop([-100, -99.9, -99.8, -99.7], rounds=3, min_improvement=0.01) == 4


def test_any_score_improves_on_minus_infinity():
    assert first_stop([-math.inf, -math.inf, -5, -5], rounds=2) is None
    assert first_stop([-math.inf] * 3, rounds=2) == 3


@given(st.lists(st.integers(-5, 5), max_size=20), st.sampled_from(STRATEGIES), st.integers(1, 4))
def test_a_loss_stops_where_its_negation_does(scores, strategy, rounds):
    as_loss = first_stop(
        [-s for s in scores], strategy=strategy, rounds=rounds, higher_is_better=False
    )
    assert as_loss == first_stop(scores, strategy=strategy, rounds=rounds)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: es.EarlyStop(rounds=0), "rounds"),
        (lambda: es.EarlyStop(strategy="soon"), "strategy"),
        (lambda: es.EarlyStop().update(math.nan), "NaN"),
        (lambda: es.Target("high"), "target"),
        (lambda: es.TimeLimit(-1), "seconds"),
    ],
)
def test_bad_settings_are_refused(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()
