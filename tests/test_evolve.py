import math
import random

import numpy as np
import pytest
import torch

import evospike as es

NETWORK = es.Network(4, 8, 2)


def evolved(evaluator=None, algorithm=None, **settings):
    settings = {"seed": 0, "progress": False} | settings
    return es.evolve(evaluator or es.DefaultEvaluator(), NETWORK, algorithm or es.GA(8), **settings)


class Scripted(es.DefaultEvaluator):
    """Each genome that is validated for the first time gets the next score of a script."""

    def __init__(self, script):
        self.script, self.given = script, {}

    def _score(self, genome):
        if self.phase == "training":
            return super()._score(genome)
        return self.script[self.given.setdefault(genome.genes.tobytes(), len(self.given))]


class AlwaysNew(es.RandomSearch):
    def _champions(self):
        return [self.network.population(1, self.generation).genes[0]]


def test_the_bare_call_ends_by_early_stop():
    run = es.evolve(es.DefaultEvaluator(), NETWORK, es.ES(16), seed=0, progress=False)
    assert run.stop_reason == "early_stop"
    assert run.best_score == es.DefaultEvaluator().rollout(run.best).reward


@pytest.mark.parametrize(
    ("script", "stop", "generations", "reason", "best"),
    [
        ([1, 2, 9, 3, 4, 5, 6], es.EarlyStop(rounds=3), 12, "early_stop", 9),
        ([1] * 9, es.EarlyStop(rounds=3), 8, "early_stop", 1),
        ([1, 2, 9, 3], [es.EarlyStop(rounds=3), es.Target(5)], 6, "target", 9),
        ([4], es.TimeLimit(0), 1, "time", 4),
        (range(99), es.Target(99), 15, "generations", 7),
    ],
)
def test_each_rule_stops_at_its_generation_with_its_reason(script, stop, generations, reason, best):
    run = evolved(Scripted(script), AlwaysNew(4), stop=stop, eval_frequency=2, generations=15)
    assert (run.generations, run.stop_reason, run.best_score) == (generations, reason, best)
    assert run.best.fitness.values == (best,)


def test_history_and_logbook_hold_every_generation():
    run = evolved(generations=5, eval_frequency=3)
    assert run.history.generation.tolist() == run.logbook.select("generation") == [1, 2, 3, 4, 5]
    assert run.history.validation.notna().tolist() == [False, False, True, False, True]
    assert max(genome.fitness.values[0] for genome in run.population) == run.history["max"].iloc[-1]
    assert run.history["max"].is_monotonic_increasing


@pytest.mark.parametrize(
    "algorithm", [es.GA(8), es.ES(8), es.CMAES(8)], ids=lambda a: type(a).__name__
)
def test_a_seed_repeats_a_run_whatever_the_global_generators_hold(algorithm):
    evaluator = es.CustomEvaluator(
        lambda r: r.reward + random.random() * np.random.rand(), es.tasks.CartPole()
    )
    stop = es.EarlyStop(rounds=2)
    first = evolved(evaluator, algorithm, seed=None, generations=6, stop=stop, eval_frequency=2)
    random.seed(1), np.random.seed(2), torch.manual_seed(3)
    second = evolved(
        evaluator, algorithm, seed=first.seed, generations=6, stop=stop, eval_frequency=2
    )
    assert first.history.drop(columns="seconds").equals(second.history.drop(columns="seconds"))
    assert first.best == second.best
    assert (random.random(), np.random.rand()) == (
        random.Random(1).random(),
        np.random.RandomState(2).rand(),
    )
    assert (algorithm.generation, stop.checks) == (0, 0)


def test_a_lucky_genome_is_scored_again_and_loses_its_place():
    lucky = []

    def score(rollout):
        if not lucky:
            lucky.append(rollout.genome)
            return 100
        return 0 if rollout.genome == lucky[0] else 1

    run = evolved(es.CustomEvaluator(score), generations=3)
    assert run.history["max"].tolist() == [100, 1, 1]
    assert run.best != lucky[0]


def test_minus_infinity_is_a_legal_score():
    run = evolved(
        es.CustomEvaluator(lambda r: r.reward if r.genome[0] > 0 else -math.inf), generations=5
    )
    assert run.history["min"][0] == -math.inf
    assert run.best[0] > 0


def test_a_callback_sees_each_generation_and_stops_only_with_true():
    seen = []
    run = evolved(
        callbacks=[
            lambda run: seen.append(run.generations) or "yes",
            lambda run: run.generations == 3,
        ]
    )
    assert (seen, run.stop_reason) == ([1, 2, 3], "callback")
    assert run.best is not None


def test_ctrl_c_keeps_the_run_so_far():
    calls = iter(range(10**6))

    def score(rollout):
        if next(calls) == 8 * 3 + 4:
            raise KeyboardInterrupt
        return rollout.reward

    run, unbroken = evolved(es.CustomEvaluator(score), generations=9), evolved(generations=3)
    assert (run.stop_reason, run.generations) == ("interrupted", 3)
    assert (run.best, list(run.population)) == (unbroken.best, list(unbroken.population))


def test_progress_names_the_schedule_first(capsys):
    evolved(es.CooperativeEvaluator(), generations=2, progress=True)
    shown = capsys.readouterr().err
    assert "Teams(team_size=2" in shown.splitlines()[0]
    assert "2/2" in shown


@pytest.mark.parametrize(
    ("segment", "value", "fault"), [("threshold", 1e6, "silent"), ("weight", 10, "saturated")]
)
def test_a_silent_or_saturated_start_is_reported(segment, value, fault):
    genome = NETWORK.population(1, 0)[0]
    genome[f"hidden1.{segment}"] = value
    with pytest.warns(RuntimeWarning, match=fault):
        run = evolved(start=genome, generations=1)
    assert math.isfinite(run.best_score)


@pytest.mark.parametrize("algorithm", [es.GA(8, sigma=50), es.ES(8, sigma=50)], ids=["GA", "ES"])
def test_a_continued_run_is_never_worse_than_its_start(algorithm):
    evaluator = es.CustomEvaluator(lambda r: -abs(r.reward - 5))
    first = evolved(evaluator, generations=20)
    for start in (first.best, first.population):
        assert (
            evolved(evaluator, algorithm, start=start, generations=3).best_score >= first.best_score
        )


def test_a_start_keeps_its_own_scaling():
    genome = es.Network(4, 8, 2, input_scale=3).population(1, 0)[0]
    run = es.evolve(
        es.TaskEvaluator(es.tasks.CartPole()), start=genome, generations=1, progress=False
    )
    assert run.best.network.input_scale == (3,) * 4


@pytest.mark.parametrize(
    ("arguments", "settings", "message"),
    [
        ((es.tasks.CartPole(),), {}, r"TaskEvaluator\(task\)"),
        ((es.DefaultEvaluator, NETWORK), {}, "an instance"),
        ((es.DefaultEvaluator(),), {}, "suggests no network"),
        ((es.DefaultEvaluator(), es.GA()), {}, "network must be"),
        ((es.DefaultEvaluator(), NETWORK, "GA"), {}, "algorithm must be"),
        ((es.DefaultEvaluator(), es.Network(2, 10**6, 1), es.GA(10**6)), {}, "GiB"),
        ((es.DefaultEvaluator(np.ones((2, 1, 3))), NETWORK), {}, "stimulus has 3 inputs"),
        ((es.DefaultEvaluator(), NETWORK), {"stop": 500}, "stop must be"),
        (
            (es.DefaultEvaluator(), NETWORK),
            {"stop": es.EarlyStop(higher_is_better=False)},
            "maximises",
        ),
        ((es.DefaultEvaluator(), NETWORK), {"generations": 0}, "generations"),
        ((es.DefaultEvaluator(), NETWORK), {"callbacks": [1]}, "callbacks"),
        (
            (es.DefaultEvaluator(), NETWORK),
            {"start": es.Network(4, 9, 2).population(1)},
            "another network",
        ),
        ((es.DefaultEvaluator(), NETWORK, es.GA(2)), {"start": NETWORK.population(3)}, "too many"),
    ],
)
def test_bad_arguments_are_refused(arguments, settings, message):
    with pytest.raises((ValueError, TypeError, MemoryError), match=message):
        es.evolve(*arguments, **settings)
