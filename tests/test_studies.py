import csv
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import evospike as es
from evospike import metrics

X = np.random.default_rng(0).normal(size=(80, 3))
TASKS = {
    "sign": es.tasks.Classification(X, X[:, 0] > 0, test=0.25),
    "sum": es.tasks.Regression(X, X.sum(axis=1), test=0.25),
}
CONDITIONS = {"GA": es.GA(16), "random": es.RandomSearch(16)}
TIMES = ["evolution_seconds", "test_seconds"]


def small(conditions=CONDITIONS, tasks=TASKS, **settings):
    return es.study(conditions, tasks, **{"seeds": 2, "generations": 3, **settings}, progress=False)


def assert_same(first, second):
    pd.testing.assert_frame_equal(*(x.results.drop(columns=TIMES) for x in (first, second)))
    pd.testing.assert_frame_equal(first.cases, second.cases)


@pytest.fixture(scope="module")
def plain():
    return small()


def test_each_cell_is_a_run_of_evolve_and_a_test_of_its_champion(plain):
    results = plain.results.set_index(["condition", "task", "seed"])
    assert list(results.index) == [(c, t, s) for c in CONDITIONS for t in TASKS for s in (0, 1)]
    evaluator = es.TaskEvaluator(TASKS["sum"])
    run = es.evolve(evaluator, None, es.GA(16), generations=3, seed=1, progress=False)
    row = results.loc["GA", "sum", 1]
    assert plain.runs["GA", "sum", 1].best == run.best
    assert row["reward"] == pytest.approx(evaluator.rollout(run.best).reward)
    assert (row["validation"], row["generations"]) == (run.best_score, 3)
    assert np.isnan(row["accuracy"])
    assert (results[TIMES] > 0).all(axis=None)
    by_cell = plain.cases.groupby(["condition", "task", "seed"])["reward"].mean()
    assert by_cell.to_dict() == pytest.approx(results["reward"].to_dict())


def test_all_cells_meet_the_same_test_cases_which_evolution_never_saw():
    drawn = {"training": set(), "validation": set(), "test": set()}

    class Noted(es.tasks.Task):
        inputs = outputs = 1

        def cases(self, phase, rng):
            x = rng.random((4, 1))
            drawn[phase].update(x.ravel())
            return x

        def play(self, seats, cases):
            return seats[0].respond(cases, 8)[..., 0]

    assert not small(tasks=Noted()).failures
    assert len(drawn["test"]) == 4
    assert drawn["test"].isdisjoint(drawn["training"] | drawn["validation"])


def test_conditions_may_set_the_network_the_evaluator_and_the_length():
    frugal = {
        "evaluator": lambda task: es.CustomEvaluator(lambda r: r.reward - 10, task),
        "network": lambda task: es.Network(task.inputs, 5, task.outputs),
        "generations": 1,
    }
    found = small({"plain": {}, "frugal": frugal}, seeds=[7], algorithm=es.GA(8))
    results = found.results
    assert results["generations"].tolist() == [3, 3, 1, 1]
    assert (results["reward"] - results["score"]).tolist() == pytest.approx([0, 0, 10, 10])
    assert found.runs["frugal", "sum", 7].best.network.hidden == (5,)


class Counting(es.BaseEvaluator):
    state_attributes = ("calls",)

    def __init__(self):
        self.calls = []

    def evaluate_team(self, team):
        self.calls.append(self.phase)
        score = -1 if self.phase == "test" else len(self.calls)
        return {"team_score": score, "individual_scores": [score]}

    def evaluate_competitive(self, genome1, genome2):
        raise NotImplementedError


def test_an_evaluator_without_a_task_is_tested_by_its_hook_and_passes_no_state_on():
    evaluator = Counting()
    found = small(es.GA(8), evaluator, network=es.Network(1, 1, 1))
    assert found.results["score"].tolist() == [-1, -1]
    assert found.results["validation"].nunique() == 1
    assert evaluator.calls == []
    assert found.cases.empty


def test_a_failed_cell_is_reported_and_loses_no_other(plain):
    def fail_once(run):
        if run.seed == 1:
            raise RuntimeError("boom")

    conditions = {**CONDITIONS, "GA": {"algorithm": es.GA(16), "callbacks": fail_once}}
    with pytest.warns(RuntimeWarning, match="'GA', 's.*', 1.* failed.*boom"):
        found = small(conditions)
    failed = found.results["error"].notna()
    assert found.results["error"][failed].tolist() == ["RuntimeError: boom"] * 2
    assert "fail_once" in found.failures["GA", "sum", 1]
    assert found.results["reward"][~failed].equals(plain.results["reward"][~failed])
    summary = found.summary().query("metric == 'reward'")
    assert summary[["seeds", "failed"]].values.tolist() == [[1, 1], [1, 1], [2, 0], [2, 0]]
    assert found.table("reward").loc["GA", "sum"].endswith("(1 failed)")


class Fragile(metrics.MeanMetric):
    """Owns something that cannot be pickled, and fails on one seed."""

    @dataclass
    class CaseResult:
        one: int

    def __init__(self):
        self.lock, self.closed = threading.Lock(), 0

    def create_context(self, trial):
        if trial.key[2] == 1:
            raise KeyError("no")
        return []

    def measure(self, case, context):
        return self.CaseResult(1)

    def close(self):
        self.closed += 1


def test_a_failed_metric_loses_only_its_own_columns_and_is_closed_once():
    metric = Fragile()
    with ThreadPoolExecutor(2) as threads, pytest.warns(RuntimeWarning, match="Fragile raised"):
        found = small(metrics=[metric, metrics.Reward], workers=threads)
    assert found.results["one"].isna().tolist() == [False, True] * 4
    assert found.results["reward"].notna().all()
    assert (metric.closed, len(found.runs)) == (1, 8)


def test_a_study_whose_cells_all_fail_says_why(tmp_path):
    with pytest.warns(RuntimeWarning, match="needs a network with 3 inputs"):
        found = small(network=es.Network(1, 1, 1))
    found.to_csv(tmp_path)
    assert pd.read_csv(tmp_path / "results.csv")["error"].notna().all()
    with pytest.raises(ValueError, match=r"no cell has results.*3 inputs"):
        found.table("reward")


def test_the_summary_is_a_bootstrap_over_seeds():
    found = small(es.GA(4), TASKS["sum"], seeds=12, generations=1, metrics=metrics.Reward)
    summary, rewards = found.summary(0.8).set_index("metric"), found.results["reward"].to_numpy()
    interval = stats.bootstrap(
        (rewards,), np.mean, confidence_level=0.8, method="percentile", rng=1
    )
    mean, low, high = summary.loc["reward", ["mean", "low", "high"]]
    assert mean == pytest.approx(rewards.mean())
    assert (low, high) == pytest.approx(interval.confidence_interval, abs=(high - low) / 20)
    assert summary.loc["generations", ["low", "high"]].tolist() == [1, 1]
    assert found.table("reward", 0.8, 2).values.tolist() == [
        [f"{mean:.2f} [{low:.2f}, {high:.2f}]"]
    ]


def test_names_stay_text_in_csv_and_are_safe_as_folders(tmp_path):
    risky = ["=1+1", "-x", "@a", " =b", "007", "1.10", "NA", "True", "'q", "../up", ""]
    names = [*risky, 'a,"b"\nc', "é", "ga", "GA"]
    found = small(dict.fromkeys(names, es.GA(4)), TASKS["sum"], seeds=1, folder=tmp_path / "runs")
    assert [path.name for path in tmp_path.iterdir()] == ["runs"]
    assert len(list(tmp_path.glob("runs/*/seed-0"))) == len(names)
    found.to_csv(tmp_path / "my tables")
    for file in ("results", "cases", "summary"):
        read = pd.read_csv(tmp_path / "my tables" / f"{file}.csv")
        assert read["condition"].str.removeprefix("'").unique().tolist() == names
    with (tmp_path / "my tables" / "results.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert [row["condition"] for row in rows[: len(risky)]] == [f"'{name}" for name in risky]
    assert [float(row["reward"]) for row in rows] == found.results["reward"].tolist()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tasks": es.tasks.Regression(X, X[:, 0])}, "has no test cases"),
        ({"tasks": es.DefaultEvaluator()}, "has no test cases"),
        ({"tasks": es.tasks.CartPole}, "must be an instance"),
        ({"conditions": [es.GA(), es.GA(8)]}, "different names"),
        ({"conditions": {"GA": es.GA}}, "must be an algorithm"),
        ({"conditions": {"GA": {"seed": 1}}}, "a setting must be one of"),
        ({"generation": 5}, "not 'generation'"),
        ({"seeds": [1, 1]}, "different seeds"),
        ({"stop": 5}, "stop must be"),
        ({"opponents": {"other": None}}, "a key of opponents"),
        ({"resume": True}, "needs the folder"),
    ],
)
def test_bad_arguments_are_refused_before_any_evolution(settings, message):
    metric, seen = Fragile(), []
    with pytest.raises((ValueError, TypeError), match=message):
        small(**settings, metrics=metric, callbacks=seen.append)
    assert (metric.closed, seen) == (1, [])


def test_an_interrupted_study_resumes_exactly_and_skips_finished_cells(plain, tmp_path):
    seen = []

    def interrupt(run):
        seen.append(run.generations)
        if len(seen) == 3 * 3 + 2:
            raise KeyboardInterrupt

    cut = small(folder=tmp_path, callbacks=interrupt)
    assert (len(cut.runs), cut.results["error"].tolist().count("interrupted")) == (3, 5)
    assert_same(small(folder=tmp_path, resume=True, callbacks=interrupt), plain)
    assert seen == [1, 2, 3] * 8


def test_a_resumed_study_may_grow(plain, tmp_path):
    small({"GA": es.GA(16)}, seeds=1, generations=2, folder=tmp_path, metrics=metrics.Reward)
    assert_same(small(folder=tmp_path, resume=True), plain)


def test_a_cell_that_its_callback_ended_is_finished(tmp_path):
    for _ in range(2):
        found = small(es.GA(4), seeds=1, folder=tmp_path, resume=True, callbacks=lambda run: True)
        assert found.results["generations"].tolist() == [1, 1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"resume": False}, "already holds a study"),
        ({"conditions": {"GA": es.GA(8)}}, "'GA' on 'sum', algorithm.population_size was 4 and is"),
        ({"tasks": {"sum": es.tasks.Regression(X, X[:, 0], test=0.25)}}, "evaluator.task.splits"),
        ({"generations": 2}, "generations was 3 and is now 2"),
        ({"stop": es.Target(1)}, "stop was unset"),
    ],
)
def test_a_changed_study_is_refused_and_its_folder_untouched(change, message, tmp_path):
    def contents():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    settings = {"conditions": es.GA(4), "seeds": 1, "folder": tmp_path, "resume": True}
    small(**settings)
    before = contents()
    with pytest.raises((ValueError, FileExistsError), match=message):
        small(**settings | change)
    assert contents() == before


def test_workers_give_the_same_tables_even_beside_a_cell_that_kills_them(
    plain, tmp_path, monkeypatch
):
    def deadly(task):
        return es.CustomEvaluator(lambda _: os._exit(1), task)

    assert_same(small(workers=2, folder=tmp_path), plain)
    monkeypatch.setattr("evospike.runs.workers.pool._ATTEMPTS", 1)  # Each starts new workers.
    conditions = {"deadly": {"evaluator": deadly}, **CONDITIONS}
    with pytest.warns(RuntimeWarning, match="a worker died"):
        found = small(conditions, {"sum": TASKS["sum"]}, seeds=1, workers=2)
    assert list(found.failures) == [("deadly", "sum", 0)]
    assert found.runs["GA", "sum", 0].best == plain.runs["GA", "sum", 0].best


def test_random_search_keeps_its_leader_and_draws_the_rest_afresh():
    search = es.RandomSearch(4).start(es.Network(2, 3, 1), seed=0)
    first = search.ask()
    search.tell([0, 1, 3, 2])
    second = search.ask()
    assert second[0] == search.champions()[0] == first[2]
    assert not np.isin(second.genes[1:, 0], first.genes[:, 0]).any()


def test_any_column_of_the_history_reaches_the_tables():
    found = small(es.GA(4))
    rates = [found.runs["GA", "sum", seed].last("firing_rate") for seed in (0, 1)]
    assert found.results["final_firing_rate"].tolist()[2:] == rates
    assert found.table("firing_rate").loc["GA", "sum"].startswith(f"{np.mean(rates):.3f} [")


def test_names_are_escaped_in_latex():
    names = {"[a]_b & 5%\n--x": es.GA(4), r"*\x{$#~^<>|}": es.GA(4)}
    negative = es.CustomEvaluator(lambda rollout: -1.5, TASKS["sum"])
    assert small(names, {"x_1": negative}, seeds=1).to_latex("score", digits=1).splitlines() == [
        r"\begin{tabular}{lr}",
        r"\toprule",
        r" & x\_1 \\",
        r"\midrule",
        r"{[}a]\_b \& 5\% -{}-x & $-$1.5 \\",
        r"{*}\textbackslash{}x\{\$\#\textasciitilde{}\textasciicircum{}\textless{}\textgreater{}"
        r"\textbar{}\} & $-$1.5 \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]
