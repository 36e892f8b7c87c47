"""Device mismatch and input noise: their sizes, and that every route gives a case the same."""

from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from bad_environments import TugOfWar, Walk
from graphs import networks, population
from hypothesis import given, settings
from hypothesis import strategies as st
from layouts import LAYOUTS, brains_of, in_layout
from small_runs import outcome
from test_structures import close, inputs_for, layouts_of, linear

import evospike as es
from evospike.backends.kernel.devices import Devices
from evospike.backends.recorder import Recorder

BOTH = es.Imperfections(mismatch=0.3, input_noise=0.05)


def imperfect(genomes, backend="kernel", imperfections=BOTH, seed=0):
    return imperfections.applied(brains_of(genomes, backend), seed)


@settings(max_examples=4)
@given(network=networks(), held=st.booleans(), seed=st.integers(0, 999))
def test_a_sample_meets_the_same_on_every_route(network, held, seed):
    genomes, x = population(network, 3, seed), inputs_for(network, (5,) if held else (6, 5), seed)
    expected = (reference := imperfect(genomes, "snntorch")).forward(x, 6)
    for layout in layouts_of(network):
        with in_layout(layout):
            close(whole := (brains := imperfect(genomes)).forward(x, 6), expected)
        np.testing.assert_array_equal(brains.activity(), reference.activity())
    alone = imperfect(genomes[1:2])
    parts = [alone.forward(x[..., part, :], 6) for part in (slice(2), slice(2, 5))]
    np.testing.assert_array_equal(np.concatenate(parts, axis=2), whole[1:2])
    np.testing.assert_array_equal(Recorder(imperfect(genomes), True).forward(x, 6), whole)
    close(imperfect(genomes).respond(x, 6), whole.mean(axis=1))


@pytest.mark.parametrize("task", [es.tasks.CartPole(ticks=2), es.tasks.Spread(2)], ids=repr)
def test_the_compiled_loop_plays_as_stepping_does(task):
    network = replace(task.adapt(es.Network(task.inputs, 6, task.outputs)), weight_bits=3)
    genomes, cases = network.population(21, 0), task.cases("training", np.random.default_rng(0))

    def seats(imperfections=BOTH):
        return [imperfect(genomes, "kernel", imperfections, seat) for seat in range(task.players)]

    expected = task.play(watched := [Recorder(seat, False) for seat in seats()], cases)
    for layout in LAYOUTS:
        with in_layout(layout):
            np.testing.assert_array_equal(task.play(fused := seats(), cases), expected)
        np.testing.assert_array_equal(fused[-1].synops(), watched[-1].synops())
    for only in (es.Imperfections(mismatch=0.3), es.Imperfections(input_noise=0.05)):
        assert (task.play(seats(only), cases) != expected).any()


def test_each_gene_has_its_own_factor_of_the_stated_spread():
    network = es.Network(3, es.Layer(20, delays=4), 2)
    genes = np.array(network.population(1, 0).genes)
    network.segments["hidden1.beta"].of(genes)[:] = 0.9
    network.segments["hidden1.weight"].of(genes)[:, 0] = 0
    (varied,) = Devices.drawn(network, 0.3, 1, range(4000)).genes(genes, np.zeros(1, int))

    def both(name):
        return (network.segments[name].of(each).reshape(len(each), -1) for each in (varied, genes))

    for name, origin in (("output.weight", 0), ("hidden1.threshold", 0), ("hidden1.beta", 1)):
        factors = np.divide(*(each - origin for each in both(name)))
        assert factors.min() > 0
        np.testing.assert_allclose(factors.mean(axis=0), 1, atol=0.025)
        np.testing.assert_allclose(factors.std(axis=0), 0.3, atol=0.025)
        assert abs(np.corrcoef(factors.T) - np.eye(factors.shape[1])).max() < 0.08
    assert np.equal(*both("hidden1.weight_delay")).all()
    assert not network.segments["hidden1.weight"].of(varied)[:, 0].any()


def test_noise_is_normal_and_new_for_each_step_case_and_input():
    genome = linear(3, 3)
    genome["output.weight"] = np.eye(3)
    brain = imperfect([genome], imperfections=es.Imperfections(input_noise=[0.5, 2, 0]))
    (noise,) = brain.forward(np.ones((200, 200, 3))) - 1
    np.testing.assert_allclose(noise.std(axis=(0, 1)), [0.5, 2, 0], rtol=0.02)
    unit = noise[..., :2] / [0.5, 2]
    assert abs(unit.mean()) < 0.015
    assert (abs(unit) > 1.96).mean() == pytest.approx(0.05, abs=0.005)
    assert all(abs((unit * np.roll(unit, 1, axis)).mean()) < 0.02 for axis in range(3))


def test_a_run_draws_from_its_seed_and_is_the_same_on_workers():
    task = es.with_imperfections(es.tasks.Gym("CartPole-v1"), mismatch=0.3, input_noise=0.05)
    task.validation_episodes = 3
    options = {"algorithm": es.GA(6), "generations": 3, "seed": 0, "progress": False}
    run = es.evolve(es.TaskEvaluator(task), **options)
    assert outcome(es.evolve(es.TaskEvaluator(task), workers=2, **options)) == outcome(run)
    rewards = es.TaskEvaluator(task).rollout(run.best).rewards
    assert [*es.measure(task, run.best, [es.metrics.Reward()]).cases.iloc[:, -1]] == [*rewards]
    task.imperfections = None
    assert outcome(es.evolve(es.TaskEvaluator(task), **options)) != outcome(run)


def test_each_generation_has_other_devices_and_the_plain_task_none():
    probe = es.tasks.Probe(np.ones((8, 2, 4)))
    scores = {}
    for task in (probe, es.with_imperfections(probe, mismatch=0.3)):
        genome, seen = es.Network(4, 6, 2).population(1, 0)[0], scores.setdefault(len(scores), [])

        class Watching(es.TaskEvaluator):
            def _score(self, _, genome=genome, seen=seen):
                seen.append((self.rollout(genome).reward, self.phase))
                return 0

        es.evolve(Watching(task), genome.network, es.GA(4), generations=3, progress=False)
    assert [len({r for r, phase in own if phase == "training"}) for own in scores.values()] == [
        1,
        3,
    ]


def test_a_data_set_is_validated_with_them_and_predicts_without():
    x = np.random.default_rng(0).normal(size=(400, 2))
    clean = es.tasks.Classification(x, x[:, 0] > 0, validation=0.5)
    best = es.evolve(es.TaskEvaluator(clean), generations=40, seed=0, progress=False).best
    noisy = es.with_imperfections(clean, input_noise=[3, 0])
    assert noisy.estimate(best).score < 0.75 < 0.9 < clean.estimate(best).score
    assert es.TaskEvaluator(noisy).rollout(best).reward < 0.75
    np.testing.assert_array_equal(noisy.predict(best, x), clean.predict(best, x))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mismatch": 30}, "mismatch must be from 0 to 1"),
        ({"input_noise": -1}, "at least 0"),
        ({"input_noise": np.nan}, "input_noise"),
        ({"input_noise": [1, 2]}, "2 values, but there are 4 inputs"),
    ],
)
def test_bad_sizes_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        es.with_imperfections(es.tasks.CartPole(), **options)


def test_every_metric_sees_the_brain_that_earned_the_reward():
    def measured(task, metric):
        noisy = es.with_imperfections(task, input_noise=2)
        genome = task.network().population(1, 0)[0]
        return es.measure(noisy, genome, [es.metrics.Reward(), metric]).cases

    x = np.random.default_rng(0).normal(size=(100, 2))
    rows = measured(es.tasks.Classification(x, x[:, 0] > 0, test=0.5), es.metrics.Accuracy())
    assert [*rows.reward] == [*rows.correct] == [*(rows.label == rows.prediction)]
    rows = measured(es.tasks.Regression(x, x[:, 0], test=0.5), es.metrics.Errors())
    assert np.corrcoef(rows.reward, rows.rmse**2)[0, 1] == pytest.approx(-1)
    triples = [(f"e{n}", f"r{gap}", f"e{(n + gap) % 20}") for n in range(20) for gap in (1, 2, 3)]
    rows = measured(es.tasks.LinkPrediction(triples, test=0.2), es.metrics.Ranking())
    np.testing.assert_allclose(rows.reward, 1 / rows["rank"])


def test_a_callback_may_change_them_in_a_saved_run(tmp_path):
    def evolve(**options):
        task = es.tasks.CartPole(episodes=2, validation_episodes=3)

        def worsen(run):
            task.imperfections = es.Imperfections(0.1 * run.generations, [0.1, 0, 0, 0])

        options |= {"callbacks": worsen, "seed": 0, "progress": False}
        return es.evolve(es.TaskEvaluator(task), es.Network(4, 6, 2), es.GA(6), **options)

    evolve(generations=2, folder=tmp_path)
    resumed = evolve(generations=4, folder=tmp_path, resume=True)
    assert outcome(resumed) == outcome(evolve(generations=4))


def test_the_copy_has_its_own_environments_and_roles():
    def paying(pay):
        return gymnasium.wrappers.TransformReward(Walk(), lambda _: pay)

    ideal = es.tasks.Gym(paying, pay=1, validation_episodes=2)
    noisy = es.with_imperfections(ideal, input_noise=0.1)
    genome = ideal.network().population(1, 0)[0]
    before = es.TaskEvaluator(ideal).rollout(genome).reward
    noisy.arguments["pay"] = 100
    assert es.TaskEvaluator(noisy).rollout(genome).reward == 100 * before
    noisy.arguments["pay"] = 1
    assert es.TaskEvaluator(ideal).rollout(genome).reward == before
    game = es.tasks.PettingZoo(TugOfWar, rivals=True)
    (noisy := es.with_imperfections(game, input_noise=0.1)).ticks = 2
    assert [task.network().interface["ticks"] for task in (game, noisy)] == [1, 2]


def test_showing_the_last_reward_keeps_the_starts_and_the_noise():
    for task in (es.tasks.CartPole(start_seeds=[3, 4]), es.tasks.Gym(Walk, start_seeds=[3, 4])):
        noise = (0.1,) * task.inputs
        showing = es.with_last_reward(es.with_imperfections(task, input_noise=noise))
        assert (showing.start_seeds, showing.has_test_cases) == ((3, 4), False)
        assert showing.imperfections.input_noise == (*noise, 0)
