"""The count of steps, held to what environments and data sets really saw."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from format1 import scripts
from pettingzoo.classic import tictactoe_v3

import evospike as es
from evospike.evaluators.context import CaseSeed
from evospike.evaluators.scorer import Scorer

POLE = {"episodes": 2, "validation_episodes": 3}


def evolve(evaluator, **options):
    options = {"algorithm": es.GA(6), "generations": 5, "eval_frequency": 2} | options
    return es.evolve(evaluator, **options, seed=0, progress=False)


def scored(evaluator, lineups, backend="kernel"):
    scorer = Scorer(evaluator, CaseSeed("training"), backend)
    scores = scorer.matches(lineups) if evaluator.task.rivals else scorer.teams(lineups)[0]
    return scorer.steps, scores


def alone(task, count=4):
    return [[genome] for genome in task.network().population(count, seed=0)]


@pytest.mark.parametrize("backend", ["kernel", "snntorch"])
@pytest.mark.parametrize("kind", [es.tasks.CartPole, lambda **s: es.tasks.Gym("CartPole-v1", **s)])
def test_a_pole_takes_as_many_steps_as_it_earns_whatever_its_ticks(kind, backend):
    task = kind(episodes=2, ticks=3)
    steps, scores = scored(es.TaskEvaluator(task), alone(task), backend)
    assert steps == 2 * scores.sum()


def test_a_step_of_a_game_is_a_move_of_all_at_once_or_one_turn():
    spread = es.tasks.Spread(episodes=2)
    team = list(spread.network().population(spread.players, seed=0))
    assert scored(es.TaskEvaluator(spread), [team])[0] == 2 * spread.max_steps
    game = es.tasks.PettingZoo(tictactoe_v3.env, episodes=2, max_steps=3)
    pair = list(game.network().population(2, seed=0))
    assert scored(es.TaskEvaluator(game), [pair, pair[::-1]])[0] == 2 * 2 * 3


class Twice(es.tasks.Task):
    inputs = outputs = 2

    def cases(self, phase, rng):
        return rng.random((5, 2))

    def play(self, seats, cases):
        (brains,) = seats
        brains.start(3)
        brains.step(np.ones((len(brains), 3, 2)), np.tile([1, 0, 1], (len(brains), 1)), ticks=4)
        return brains.respond(cases, steps=6)[..., 0]


def test_a_task_of_ones_own_counts_its_samples_and_live_cases_once_even_if_traced():
    class Tracing(es.TaskEvaluator):
        def _score(self, genome):
            return self.rollout(genome).spikes.sum() + self.rollout(genome).reward

    for kind in (es.TaskEvaluator, Tracing):
        assert scored(kind(Twice()), alone(Twice()))[0] == 4 * (2 + 5)


def test_the_history_adds_up_training_and_validation_and_the_limit_stops_it(tmp_path):
    task = es.tasks.Pendulum(**POLE)
    options = {"algorithm": es.RandomSearch(6), "generations": None, "folder": tmp_path}
    run = evolve(es.TaskEvaluator(task), stop=es.StepLimit(3 * 6 * 2 * 200), **options)
    first, second, third = np.diff(run.history["steps"], prepend=0)
    assert (run.stop_reason, first) == ("steps", 6 * 2 * 200)
    assert min(second, third) > first
    assert (second - first) % (3 * 200) == (third - first) % (3 * 200) == 0
    assert es.load(tmp_path).steps == run.steps
    assert es.plots.fitness(run, x="steps").lines[0].get_xdata()[-1] == run.steps


def test_a_step_of_a_data_set_is_a_sample():
    x = np.random.default_rng(0).random((100, 3))
    task = es.tasks.Classification(x, x[:, 0] > 0.5, batch_size=16)
    assert scored(es.TaskEvaluator(task), alone(task))[0] == 4 * 16


def test_a_step_of_link_prediction_is_a_triple():
    triples = [(f"n{i}", f"plus {k}", f"n{(i + k) % 20}") for i in range(20) for k in (1, 2, 3)]
    task = es.tasks.LinkPrediction(triples, batch_size=8)
    assert scored(es.TaskEvaluator(task), alone(task))[0] == 4 * 8


class Choosy(es.TaskEvaluator):
    """Reads only some genomes' rollouts, and for those also that of a genome from outside."""

    def __init__(self):
        super().__init__(es.tasks.Pendulum(**POLE))
        self.reference = self.task.network().population(1, seed=1)[0]

    def _score(self, genome):
        rollout = self.rollout(genome)
        return rollout.reward - self.rollout(self.reference).reward if genome[0] > 0 else 0.0


def test_only_the_rollouts_that_hooks_read_count_also_those_of_other_genomes():
    lineups = alone((evaluator := Choosy()).task, 8)
    readers = sum(genome[0] > 0 for (genome,) in lineups)
    assert 0 < readers < 8
    assert scored(evaluator, lineups)[0] == readers * 2 * 2 * 200


@pytest.mark.parametrize("make", [Choosy, lambda: es.TaskEvaluator(es.tasks.CartPole(**POLE))])
def test_workers_and_a_resume_count_the_same_in_teams(make, tmp_path):
    whole = evolve(make(), schedule=es.Teams()).history["steps"]
    with ThreadPoolExecutor(3) as workers:
        assert evolve(make(), schedule=es.Teams(), workers=workers).history["steps"].equals(whole)
    evolve(make(), schedule=es.Teams(), generations=3, folder=tmp_path)
    resumed = evolve(make(), schedule=es.Teams(), folder=tmp_path, resume=True)
    assert resumed.history["steps"].equals(whole)


@pytest.mark.filterwarnings("ignore:.*may differ from an unbroken one")
def test_a_run_stored_without_steps_counts_from_where_it_is_resumed(tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "format1/defaults/control", tmp_path / "run")
    options = {"folder": folder, "resume": True, "progress": False}
    run = es.evolve(**scripts.control(), **options, stop=es.StepLimit(1))
    assert run.history["steps"].isna().tolist() == [True] * 13 + [False]
    assert es.load(folder).summary()["steps"] == f"{run.steps:,} since generation 13"
    with pytest.raises(ValueError, match="stored without its steps"):
        es.plots.fitness(run, x="steps")


def test_a_limit_that_nothing_would_reach_is_refused():
    evaluator = es.CustomEvaluator(lambda rollout: float(rollout.genome[0]))
    with pytest.raises(ValueError, match="hooks have read none"):
        evolve(evaluator, network=es.Network(2, 3, 2), stop=es.StepLimit(10))


def test_a_study_has_each_cells_steps_and_draws_its_curves_over_them():
    options = {"seeds": 2, "stop": es.StepLimit(2e3), "eval_frequency": 1, "progress": False}
    study = es.study(es.GA(6), es.tasks.CartPole(**POLE), **options)
    steps = [run.steps for run in study.runs.values()]
    assert study.results["evolution_steps"].tolist() == steps
    x, y = es.plots.study_curves(study, x="steps").lines[0].get_data()
    assert (x[-1], y[-1]) == (max(steps), pytest.approx(study.results["validation"].mean()))


def test_gym_hands_its_other_arguments_to_every_environment(tmp_path, monkeypatch):
    def evaluator(**arguments):
        return es.TaskEvaluator(es.tasks.Gym("Pendulum-v1", max_steps=5, **POLE, **arguments))

    factory = es.tasks.Gym(lambda: gymnasium.make("Pendulum-v1", g=2.0), max_steps=5, **POLE)
    wanted = evolve(es.TaskEvaluator(factory)).best_score
    with ThreadPoolExecutor(2) as workers:
        run = evolve(evaluator(g=2.0), workers=workers, folder=tmp_path / "run")
    assert run.best_score == wanted != evolve(evaluator()).best_score
    with pytest.raises(ValueError, match=r"arguments\.g was 2\.0 and is now 3\.0"):
        evolve(evaluator(g=3.0), folder=tmp_path / "run", resume=True)
    with pytest.raises(TypeError, match="episode"):
        evaluator(episode=2)
    task, made, make = evaluator(g=2.0).task, [], gymnasium.make
    monkeypatch.setattr(gymnasium, "make", lambda *a, **k: made.append(make(*a, **k)) or made[-1])
    es.plots.replay(task, run.best, tmp_path / "swing.gif")
    assert made[-1].unwrapped.g == 2.0
