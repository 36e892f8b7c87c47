import copy

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import evospike as es
from evospike.model.window import MAX_WINDOW, bin_edges, binned

X = np.float32(np.random.default_rng(0).normal(size=(45, 3, 2)))


def genome_with(window, **options):
    network = es.Network(2, 9, 3, window=window, input_offset=0.5, input_scale=2, **options)
    return network.population(1, seed=0)[0]


@given(st.integers(1, MAX_WINDOW))
def test_the_bins_cover_the_window_without_gaps(window):
    edges = bin_edges(window)
    assert (edges[0], edges[-1], len(edges) - 1) == (0, window, min(window, 16))
    assert np.diff(edges).min() >= 1


def test_a_bin_is_the_mean_of_its_stretch():
    edges, ramp = bin_edges(64), np.arange(1, 101, dtype=np.float32)
    means = binned(ramp.reshape(-1, 1, 1), edges)[:, 0]
    np.testing.assert_allclose(means[-1], 100 - (edges[:-1] + edges[1:] - 1) / 2, rtol=1e-6)
    assert means[1].tolist() == [2, 1] + [0] * 14


@settings(max_examples=8)
@given(st.integers(2, 70), st.booleans())
def test_every_way_to_run_a_window_agrees(window, direct):
    genome = genome_with(window, direct=direct)
    expected, brain, stepper = genome.forward(X), genome.brain(), genome.stepper()
    np.testing.assert_array_equal([stepper(frame) for frame in X], expected)
    with torch.no_grad():
        np.testing.assert_allclose(brain(X), expected, atol=1e-4)
        np.testing.assert_allclose(torch.stack([brain.step(x) for x in X]), expected, atol=1e-4)
        np.testing.assert_allclose(brain(X[0], 9), genome.forward(X[0], 9), atol=1e-4)
    np.testing.assert_allclose(es.simulate([genome], X, backend="snntorch")[0], expected, atol=1e-4)


def test_a_reset_empties_the_window_and_a_copy_keeps_it():
    brain = genome_with(5).brain()
    first = brain.step(torch.tensor(X[0], requires_grad=True))
    assert copy.deepcopy(brain).step(X[1]).equal(brain.step(X[1]))
    brain.reset()
    assert brain.step(X[0]).equal(first)


def test_a_windowed_genome_is_saved_pruned_and_measured(tmp_path):
    x, y = X.swapaxes(0, 1), [0, 1, 2]
    task = es.tasks.Classification(x, y, validation=0, test=(-x, y))
    genome = task.network().population(1, seed=0)[0]
    genome.save(tmp_path / "genome")
    assert es.Genome.load(tmp_path / "genome") == genome
    assert genome.network.window == 45
    np.testing.assert_allclose(genome.pruned().forward(X), genome.forward(X), atol=1e-5)
    rollout = es.TaskEvaluator(task).rollout(genome)
    counted = es.measure(task, genome, [es.metrics.SynapticOperations()]).results
    operations = counted["effective_acs"] + counted["effective_macs"]
    assert operations == pytest.approx(45 * rollout.synops)
    assert rollout.spikes.sum() / 3 == pytest.approx(45 * rollout.spike_count)


def test_a_policy_with_a_window_earns_its_score():
    task = es.tasks.CartPole(velocities=False, validation_episodes=1, ticks=2)
    genome = task.adapt(es.Network(2, 8, 2, window=4)).population(1, seed=3)[0]
    rollout, policy = es.TaskEvaluator(task).rollout(genome), task.policy(genome)
    (state,), (seen,) = (np.array(part) for part in rollout.cases)
    steps = 1
    while not task.step(state, np.array([policy(seen)], float), seen, np.zeros(1)):
        steps += 1
    assert steps == rollout.reward


@pytest.mark.parametrize("window", [0, MAX_WINDOW + 1, 2.5])
def test_a_bad_window_is_refused(window):
    with pytest.raises((TypeError, ValueError), match="window must be"):
        es.Network(2, 9, 3, window=window)
