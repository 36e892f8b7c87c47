import json
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from evospike.metrics import PerEtypeLPEvaluator, ranks_from_scores

REFERENCE = Path(__file__).parents[2] / "shared" / "reference" / "ranking.json"
A, B = ("user", "follows", "user"), ("user", "rates", "item")
ALL_METRICS = ["mrr", "hit_at_2", "amri"]


def score(ranks, sizes=None, metrics=("mrr",)):
    sizes = None if sizes is None else {A: sizes}
    scores = PerEtypeLPEvaluator(1, metrics).compute_score({A: ranks}, candidate_sizes=sizes)
    return [by_etype[A] for by_etype in scores.values()]


def mrr(value):
    return {"mrr": {A: value}}


@pytest.mark.skipif(not REFERENCE.exists(), reason="GraphStorm's vectors are kept outside the repo")
@pytest.mark.parametrize("form", [np.array, torch.tensor])
@pytest.mark.parametrize("number", range(28))
def test_graphstorm_vectors(number, form):
    reference = json.loads(REFERENCE.read_text())
    assert len(reference["cases"]) == 28
    case, tolerance = reference["cases"][number], reference["abs_tolerance"]
    etypes, evaluator = list(map(tuple, case["etypes"])), PerEtypeLPEvaluator(**case["args"])
    terms = len(etypes) if evaluator.major_etype == "ALL" else 1  # We sum; GraphStorm averages.

    def by_etype(lists, plus=0):
        return lists and {etype: form(x) + plus for etype, x in zip(etypes, lists, strict=True)}

    for call in case["calls"]:
        expected, iteration = call["expected"], call["total_iters"]
        assert evaluator.do_eval(iteration, call["epoch_end"]) is expected["do_eval"]
        sizes = {name: by_etype(x, 1) for name, x in call.items() if name.endswith("_sizes")}
        val, test = evaluator.evaluate(
            by_etype(call["val_rankings"]), by_etype(call["test_rankings"]), iteration, **sizes
        )
        for ours, theirs in ((val, expected["val_score"]), (test, expected["test_score"])):
            assert ours.keys() == theirs.keys()
            for name, values in theirs.items():
                wanted = values if values == "N/A" else dict(zip(etypes, values, strict=True))
                assert ours[name] == pytest.approx(wanted, abs=tolerance)
        has_best = any("N/A" not in earlier.values() for earlier, _ in evaluator.history)
        for name, times in (("best_val_score", terms), ("best_test_score", terms)):
            wanted = {k: v * times if has_best else None for k, v in expected[name].items()}
            assert getattr(evaluator, name) == pytest.approx(wanted, abs=tolerance * times)
        assert not has_best or evaluator.best_iter_num == expected["best_iter_num"]
        if call["val_rankings"] is not None:
            assert evaluator.get_val_score_rank(val) == expected["val_score_rank"]
            assert evaluator.do_early_stop(val) is expected["early_stop"]
    assert len(evaluator.history) == len(case["calls"])


def test_the_formulas():
    assert score([1, 2, 4], [5], ALL_METRICS) == pytest.approx([1.75 / 3, 2 / 3, 1 - 8 / 12])
    assert score([1.5, 3], [2, 11], ALL_METRICS) == pytest.approx([0.5, 0.5, 1 - 5 / 11])


def test_amri_is_one_at_best_zero_at_chance_and_minus_one_at_worst():
    assert [score(r, [5], ["amri"]) for r in ([1], [1, 2, 3, 4, 5], [5])] == [[1], [0], [-1]]


@pytest.mark.parametrize(
    "form",
    [
        list,
        pd.Series,
        lambda x: np.array(x, np.uint8),
        lambda x: np.array(x, np.float16),
        lambda x: np.array(x, object),
        lambda x: np.repeat(x, 2)[::2],
        lambda x: np.array(x)[:, None],
        lambda x: torch.tensor(x, dtype=torch.bfloat16, requires_grad=True),
    ],
)
def test_any_form_of_ranks_scores_the_same(form):
    ranks, sizes, metrics = [1, 200, 3] * 50, [250] * 150, [*ALL_METRICS, "hit_at_1000"]
    assert score(form(ranks), form(sizes), metrics) == score(np.array(ranks), 250, metrics)


def test_long_lists_score_as_plain_numpy_does():
    rng = np.random.default_rng(0)
    sizes = rng.integers(2, 100, 150_000)
    ranks = rng.integers(1, sizes + 1)
    plain = [np.mean(1 / ranks), np.mean(ranks <= 2), 1 - 2 * sum(ranks - 1) / sum(sizes - 1)]
    assert score(ranks, sizes, ALL_METRICS) == pytest.approx(plain, abs=1e-12)
    ranks[-1] = 0
    with pytest.raises(ValueError, match="start at 1"):
        score(ranks)


def test_bests_are_sums_kept_for_each_metric_and_the_latest_tie_wins():
    evaluator = PerEtypeLPEvaluator(1, ["mrr", "hit_at_4"])
    assert evaluator.best_val_score == evaluator.best_iter_num == {"mrr": None, "hit_at_4": None}
    evaluator.evaluate({A: [1], B: [2]}, {A: [4], B: [4]}, 1)
    evaluator.evaluate({A: [4], B: [4]}, {A: [1], B: [8]}, 2)
    assert evaluator.best_val_score == {"mrr": 1.5, "hit_at_4": 2}
    assert evaluator.best_test_score == {"mrr": 0.5, "hit_at_4": 1}
    assert evaluator.best_iter_num == {"mrr": 1, "hit_at_4": 2}


def test_the_major_etype_alone_ranks_and_stops():
    evaluator = PerEtypeLPEvaluator(1, None, list(B), use_early_stop=True, early_stop_rounds=1)
    scores = [{"mrr": {A: a, B: b}} for a, b in ((0.9, 0.1), (0.1, 0.2), (1.0, 0.2))]
    assert [evaluator.get_val_score_rank(s) for s in scores] == [1, 1, 2]
    assert [evaluator.do_early_stop(s) for s in scores] == [False, False, True]


def test_it_never_stops_unless_asked_to():
    evaluator = PerEtypeLPEvaluator(1)
    assert not any(evaluator.do_early_stop(mrr(0.5)) for _ in range(10))


def test_do_eval():
    assert [PerEtypeLPEvaluator(3).do_eval(i) for i in (1, 3, 4, 6)] == [False, True, False, True]
    assert [PerEtypeLPEvaluator(0).do_eval(6, end) for end in (False, True)] == [False, True]


def test_validation_without_a_test_moves_the_best():
    evaluator = PerEtypeLPEvaluator(1)
    evaluator.evaluate({A: [2]}, {A: [4]}, 1)
    assert evaluator.evaluate({A: [4]}, None, 2) == (mrr(0.25), {"mrr": "N/A"})
    assert evaluator.best_test_score == {"mrr": 0.25}
    evaluator.evaluate({A: [1]}, None, 3)
    assert (evaluator.best_val_score, evaluator.best_test_score) == ({"mrr": 1}, {"mrr": "N/A"})


def test_not_available_changes_nothing_and_never_stops():
    evaluator = PerEtypeLPEvaluator(1, use_early_stop=True, early_stop_rounds=1)
    missing, _ = evaluator.evaluate(None, {A: [1]}, 1)
    assert evaluator.history == [({"mrr": "N/A"}, mrr(1))]
    assert evaluator.best_test_score == {"mrr": None}
    scores = [missing, mrr(0.5), "N/A", missing, mrr(0.5)]
    assert [evaluator.do_early_stop(s) for s in scores] == [False] * 4 + [True]
    assert [evaluator.get_val_score_rank(s) for s in scores] == ["N/A", 1, "N/A", "N/A", 2]


def test_nan_is_refused_and_blocks_no_stop():
    evaluator = PerEtypeLPEvaluator(1, use_early_stop=True, early_stop_rounds=1)
    evaluator.do_early_stop(mrr(0.5))
    for method in (evaluator.do_early_stop, evaluator.get_val_score_rank):
        with pytest.raises(ValueError, match="NaN"):
            method(mrr(math.nan))
    assert evaluator.do_early_stop(mrr(0.5))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"early_stop_strategy": "average"}, "strategy must be one of"),
        ({"early_stop_rounds": 0}, "rounds must be at least 1"),
        ({"eval_metric_list": ["hit@10"]}, "unknown metric 'hit@10'"),
        ({"eval_metric_list": ["hit_at_0"]}, "unknown metric"),
        ({"eval_metric_list": []}, "at least one metric"),
    ],
)
def test_bad_settings_fail_at_construction(settings, message):
    with pytest.raises(ValueError, match=message):
        PerEtypeLPEvaluator(1, **settings)


@pytest.mark.parametrize(
    ("ranks", "sizes", "message"),
    [
        ([], [5], "are empty"),
        ([1, 0], [5], "start at 1.*rank of 0"),
        ([1, math.nan], [5], "rank of nan"),
        ([1, math.inf], [5], "infinite rank"),
        ([1, 6], [5], "rank of 6 among only 5"),
        ([1, 3], [5, 2], "rank of 3 among only 2"),
        ([1, 2], None, "amri needs candidate sizes"),
        ([1, 2], [5, 5, 5], "2 ranks, but 3 candidate sizes"),
        ([1, 2], [2.5], "whole numbers"),
        ([1, 1], [1], "undefined"),
        ([[1, 2], [3, 4]], [5], "one list"),
    ],
)
def test_bad_ranks_are_refused_by_edge_type(ranks, sizes, message):
    with pytest.raises(ValueError, match=message) as error:
        score(ranks, sizes, ALL_METRICS)
    assert "follows" in str(error.value)


def test_a_refused_evaluation_changes_nothing():
    evaluator = PerEtypeLPEvaluator(1, major_etype=B)
    with pytest.raises(ValueError, match=r"major_etype must be one of .*follows.*not .*rates"):
        evaluator.evaluate({B: [1]}, {A: [1]}, 1)
    with pytest.raises(ValueError, match="rankings are empty"):
        evaluator.evaluate({}, None, 1)
    assert (evaluator.history, evaluator.best_val_score) == ([], {"mrr": None})


def test_large_scores_stay_apart_and_ties_get_the_mid_rank():
    assert ranks_from_scores(torch.tensor([20.0]), torch.tensor([[18.0, 19, 25]])) == [2]
    assert [ranks_from_scores(0, np.zeros(n)) for n in (15, 16)] == [8.5, 9]
    assert ranks_from_scores([1, 3], [2, 3, 4], keep=[True, True, False]).tolist() == [3, 1.5]
    with pytest.raises(ValueError, match="NaN"):
        ranks_from_scores([math.nan], [[1]])
    with pytest.raises(ValueError, match="one more axis"):
        ranks_from_scores([1], [[1, 2], [3, 4]])


@given(st.lists(st.integers(0, 3), min_size=2, max_size=12))
def test_mid_ranks_agree_with_pandas(scores):
    wanted = pd.Series(scores).rank(ascending=False)[0]
    assert ranks_from_scores(scores[0], scores[1:]) == wanted
