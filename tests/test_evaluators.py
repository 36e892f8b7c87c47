import copy
import math
import pickle
import random
from functools import partial, wraps
from itertools import permutations
from types import MethodType

import numpy as np
import pytest
import torch

import evospike as es
from evospike.evaluators import BaseEvaluator
from evospike.support.randomness import Tripwire

NETWORK = es.Network(4, 12, 2)
GENOMES = NETWORK.population(3, seed=0)
X = np.random.default_rng(0).random((6, 2, 4))


def evolved(evaluator, **settings):
    settings = {"generations": 12, "seed": 0, "progress": False} | settings
    return es.evolve(evaluator, NETWORK, es.GA(12), **settings)


class TeamAverage(BaseEvaluator):
    """Two hooks and no __init__, on snntorch brains, as in the evaluator guide."""

    def evaluate_competitive(self, genome1, genome2):
        return {"genome1_score": self._score(genome1), "genome2_score": self._score(genome2)}

    def evaluate_team(self, team):
        scores = [self._score(genome) for genome in team]
        return {"team_score": sum(scores) / len(scores), "individual_scores": scores}

    def _score(self, genome):
        return genome.brain()(X[:3]).norm()


class Answering(es.DefaultEvaluator):
    def __init__(self, answer):
        self.answer = answer

    def evaluate_team(self, team):
        return self.answer


@pytest.mark.parametrize(
    "schedule", [es.Solo(), es.Competitive(1), es.Teams(2, rounds=1)], ids=repr
)
def test_a_two_hook_evaluator_drives_evolution(schedule):
    run = evolved(TeamAverage(), schedule=schedule, generations=5)
    assert run.history["mean"].iloc[-1] > 1.2 * run.history["mean"].iloc[0]
    assert run.best_score == pytest.approx(
        TeamAverage().evaluate_team(run.best_team)["team_score"].item()
    )


def test_the_built_in_scores():
    norms = [np.linalg.norm(genome.forward(X)) for genome in GENOMES]
    result = es.DefaultEvaluator(X).evaluate_team(list(GENOMES))
    assert result["individual_scores"] == pytest.approx(norms)
    assert result["team_score"] == pytest.approx(sum(norms))
    match = es.DefaultEvaluator(X).evaluate_competitive(*GENOMES[:2])
    assert [match["genome1_score"], match["genome2_score"]] == pytest.approx(norms[:2])
    total = es.DefaultEvaluator().evaluate_team(GENOMES)["team_score"]
    assert es.CooperativeEvaluator().evaluate_team(GENOMES)["team_score"] == pytest.approx(
        total / 3
    )
    custom = es.CustomEvaluator(lambda rollout: np.linalg.norm(rollout.output))
    assert custom.evaluate_team(GENOMES)["team_score"] == pytest.approx(total / 3)


def test_overriding_a_hook_or_the_score_changes_the_champion():
    class QuietScore(es.DefaultEvaluator):
        def _score(self, genome):
            return -super()._score(genome)

    class QuietHook(es.DefaultEvaluator):
        def evaluate_team(self, team):
            result = super().evaluate_team(team)
            return result | {"team_score": -result["team_score"]}

    loud, *quiet = (evolved(kind()).best for kind in (es.DefaultEvaluator, QuietScore, QuietHook))
    assert quiet[0] == quiet[1]
    assert (
        es.DefaultEvaluator().rollout(quiet[0]).reward
        < es.DefaultEvaluator().rollout(loud).reward / 4
    )


class Counting(es.tasks.CartPole):
    plays = 0

    def play(self, seats, cases):
        self.plays += 1
        return super().play(seats, cases)


def test_a_generation_is_simulated_once():
    task = Counting()
    network, task.plays = task.network(), 0
    evaluator = es.CustomEvaluator(lambda r: r.reward - r.synops - r.spike_count, task)
    es.evolve(evaluator, network, generations=3, progress=False)
    assert task.plays == 3 + 1


def test_a_genome_scores_the_same_in_any_slot_and_alone():
    def everything(rollout):
        traces = rollout.output.sum() + rollout.spikes.sum() + rollout.membrane.sum()
        return rollout.reward + rollout.synops + float(traces)

    class OnTestCases(es.tasks.CartPole):
        def cases(self, phase, rng):
            return super().cases("training", np.random.default_rng(0))

    evaluator = es.CustomEvaluator(everything, OnTestCases(episodes=3))
    genomes = list(NETWORK.population(16, seed=0))
    genomes[7] = copy.copy(genomes[0])
    toolbox = es.toolbox(evaluator, NETWORK)
    batched = [score for (score,) in toolbox.map(toolbox.evaluate, genomes)]
    assert batched[0] == batched[7]
    assert batched == [evaluator.evaluate_team([genome])["team_score"] for genome in genomes]


def test_traces_are_read_only_and_match_the_brain():
    rollout, brain = es.DefaultEvaluator(X).rollout(GENOMES[0]), GENOMES[0].brain()
    for step, frame in enumerate(X):
        np.testing.assert_allclose(rollout.output[step], brain.step(frame).detach(), atol=1e-6)
        np.testing.assert_array_equal(rollout.spikes[step], brain.state[0].spikes.detach())
        membranes = torch.cat([layer.membrane for layer in brain.state], dim=1).detach()
        np.testing.assert_allclose(rollout.membrane[step], membranes, atol=1e-6)
    assert rollout.lengths.tolist() == [6, 6]
    with pytest.raises(ValueError, match="read-only"):
        rollout.output[0] = 0


def test_hooks_share_a_generations_random_numbers_and_see_the_phase():
    draws = {}

    class Noisy(es.DefaultEvaluator):
        def _score(self, genome):
            numbers = (self.rng.random(), random.random(), np.random.rand(), torch.rand(1).item())
            draws.setdefault(self.phase, set()).add(numbers)
            return super()._score(genome)

    evolved(Noisy(), generations=4, eval_frequency=2)
    assert {phase: len(numbers) for phase, numbers in draws.items()} == {
        "training": 4,
        "validation": 1,
    }
    assert Noisy().phase == "test"


@pytest.mark.parametrize("scores", list(permutations([5, math.nan, 1])))
def test_a_nan_score_names_the_evaluator_and_the_genome(scores):
    remaining = iter(scores)
    place = f"CustomEvaluator.evaluate_team on genome {scores.index(math.nan)} in generation 1"
    with pytest.raises(es.HookError, match=f"{place}: team_score is NaN"):
        evolved(es.CustomEvaluator(lambda _: next(remaining)))


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (None, "must return a dict"),
        ({"team_score": 1}, "no 'individual_scores'"),
        ({"team_score": 1, "individual_scores": []}, "0 scores for a team of 1"),
        ({"team_score": 1, "individual_scores": 1}, "must be a list"),
        ({"team_score": "1", "individual_scores": [1]}, "must be a number"),
        ({"team_score": np.ones(2), "individual_scores": [1]}, "must be a number"),
        ({"team_score": (1, 2), "individual_scores": [1]}, "directions"),
        ({"team_score": math.inf, "individual_scores": [1]}, "only the worst score"),
    ],
)
def test_a_bad_answer_names_the_hook(answer, message):
    with pytest.raises(es.HookError, match=f"Answering.evaluate_team on genome 0.*{message}"):
        evolved(Answering(answer))


def test_a_hooks_exception_keeps_its_type_and_gains_the_genome():
    with pytest.raises(
        ZeroDivisionError, match=r"CustomEvaluator\.evaluate_team on genome 0"
    ) as caught:
        evolved(es.CustomEvaluator(lambda rollout: rollout.reward / 0))
    assert caught.value.lineup[0].network == NETWORK


def test_a_hook_cannot_change_a_genome():
    with pytest.raises(ValueError, match=r"genome\.copy"):
        evolved(es.CustomEvaluator(lambda rollout: rollout.genome.__setitem__(0, 1.0)))


def test_an_empty_team_is_refused():
    with pytest.raises(ValueError, match="at least one member"):
        es.CooperativeEvaluator().evaluate_team([])


@pytest.mark.parametrize(
    "evaluator",
    [
        TeamAverage(),
        es.DefaultEvaluator(X),
        es.CooperativeEvaluator(),
        es.TaskEvaluator(es.tasks.CartPole()),
        es.CustomEvaluator(lambda r: (r.reward, r.synops), directions=("max", "min")),
    ],
    ids=lambda evaluator: type(evaluator).__name__,
)
def test_the_checker_accepts_sound_evaluators(evaluator):
    assert es.check_evaluator(evaluator, NETWORK) is None


@pytest.mark.parametrize(
    ("score", "message"),
    [
        (lambda rollout: 1.0, "same scores"),
        (lambda rollout: random.random(), "same scores"),
        (lambda rollout: rollout.reward + np.random.default_rng().random(), "second time"),
    ],
)
def test_the_checker_finds_dummy_and_unrepeatable_scores(score, message):
    with pytest.raises(es.HookError, match=message):
        es.check_evaluator(es.CustomEvaluator(score))


class Parity(es.tasks.Task):
    inputs, outputs = 2, 1

    def cases(self, phase, rng):
        return rng.choice([-1, 1], (32, 2))

    def play(self, seats, cases):
        return -((seats[0].respond(cases, steps=6)[..., 0] - cases.prod(axis=1)) ** 2)


def test_a_users_batched_task_is_learnt():
    assert (
        es.evolve(es.TaskEvaluator(Parity()), generations=50, seed=0, progress=False).best_score
        > -0.05
    )


def test_a_task_must_reward_every_case_of_every_genome():
    class Averaging(Parity):
        def play(self, seats, cases):
            return super().play(seats, cases).mean(axis=1)

    with pytest.raises(
        ValueError, match=r"Averaging\.play must return rewards of shape \(128, cases\)"
    ):
        es.evolve(es.TaskEvaluator(Averaging()), progress=False)


def test_traces_asked_for_out_of_order_are_each_genomes_own(monkeypatch):
    monkeypatch.setattr("evospike.evaluators.batch._TRACE_BYTES", 20_000)

    def score(rollout):
        np.testing.assert_array_equal(rollout.output, rollout.genome.forward(X))
        return float(rollout.spikes.sum())

    evaluator = es.CustomEvaluator(score, es.tasks.Probe(X))
    assert evolved(evaluator, schedule=es.Teams(2), generations=2).best_score > 0


@pytest.mark.parametrize("schedule", [es.Solo(), es.Competitive(), es.Teams(3, members="roles")])
def test_stock_evaluators_score_as_their_hooks_would(schedule):
    class Hooked(es.TaskEvaluator):
        def _score(self, genome):
            assert isinstance(genome, es.Genome)
            return super()._score(genome)

    task, settings = es.tasks.CartPole(episodes=2), {"generations": 3, "seed": 0, "progress": False}
    stock, hooked = (
        es.evolve(kind(task), None, es.ES(9), schedule=schedule, **settings).history
        for kind in (es.TaskEvaluator, Hooked)
    )
    assert stock.drop(columns="seconds").equals(hooked.drop(columns="seconds"))


@pytest.mark.parametrize("on_class", [False, True])
def test_a_patched_hook_of_a_stock_evaluator_is_called(monkeypatch, on_class):
    evaluator = es.DefaultEvaluator()
    monkeypatch.setattr(type(evaluator) if on_class else evaluator, "_score", lambda *_: 7.0)
    run = es.evolve(evaluator, es.Network(2, 3, 1), generations=1, progress=False)
    assert run.history["min"].tolist() == [7]


@pytest.mark.parametrize("name", ["evaluate_team", "evaluate_competitive", "_score", "rollout"])
@pytest.mark.parametrize("way", ["subclass", "instance", "class", "base"])
def test_a_wrapper_of_any_stock_method_is_given_each_genome(monkeypatch, name, way):
    stock, seen = getattr(es.DefaultEvaluator, name), []

    @wraps(stock)
    def wrapper(self, *genomes):
        seen.append(genomes[0][0] if name == "evaluate_team" else genomes[0])
        return stock(self, *genomes)

    evaluator = es.DefaultEvaluator()
    if way == "subclass":
        evaluator = type("Wrapped", (es.DefaultEvaluator,), {name: wrapper})()
    elif way == "instance":
        setattr(evaluator, name, MethodType(wrapper, evaluator))
    else:
        owners = [kind for kind in type(evaluator).__mro__ if name in vars(kind)]
        monkeypatch.setattr(owners[0] if way == "base" else type(evaluator), name, wrapper)
    schedule = es.Competitive(1) if name == "evaluate_competitive" else es.Solo()
    run = evolved(evaluator, generations=1, schedule=schedule)
    assert all(genome in seen for genome in run.population)


def test_a_method_borrowed_from_another_evaluator_plays_that_ones_task():
    borrower, lender = es.DefaultEvaluator(), es.DefaultEvaluator(X)
    borrower._score = lender._score
    assert evolved(borrower).best_score == evolved(lender).best_score


def test_an_infinite_reward_names_its_genome():
    class Boundless(Parity):
        inputs, outputs = 4, 2

        def play(self, seats, cases):
            return np.where(np.arange(len(seats[0])) == 3, math.inf, 0)[:, None]

    with pytest.raises(es.HookError, match="on genome 3 in generation 1: team_score is inf"):
        evolved(es.TaskEvaluator(Boundless()))


def test_true_and_false_count_as_numbers_in_a_team():
    succeeds = es.CustomEvaluator(lambda rollout: np.True_)
    assert succeeds.evaluate_team(es.Network(2, 3, 1).population(2, 0)[:])["team_score"] == 1


def test_a_played_rollout_can_be_copied():
    rollout = es.DefaultEvaluator().rollout(es.Network(2, 3, 1).population(1, 0)[0])
    assert rollout.reward == pickle.loads(pickle.dumps(rollout)).reward


@pytest.mark.parametrize("bits", [np.random.MT19937, np.random.PCG64])
@pytest.mark.parametrize(
    "use",
    [
        random.random,
        lambda: random.gauss(0, 1),
        lambda: random.getrandbits(32 * 624),
        lambda: random.seed(1),
        np.random.randn,
        lambda: np.random.bytes(4 * 624),
        lambda: np.random.seed(1),
        lambda: np.random.set_bit_generator(np.random.MT19937(0)),
        lambda: torch.rand(1),
    ],
)
def test_a_tripwire_notices_any_use_of_a_global_generator(request, bits, use):
    request.addfinalizer(partial(np.random.set_bit_generator, np.random.get_bit_generator()))
    np.random.set_bit_generator(bits(0))
    tripwire, first = Tripwire(7), (random.random(), torch.rand(1))
    assert (tripwire.is_tripped(), tripwire.is_tripped()) == (True, False)
    use()
    assert (tripwire.is_tripped(), tripwire.is_tripped()) == (True, False)
    assert (random.random(), torch.rand(1)) == first
