import copy
import gc
import pickle
from dataclasses import replace

import numpy as np
import pytest
import snntorch
import torch

import evospike as es
from evospike.model.stock import MODELS

NETWORK = es.Network(3, (12, 6), 2, neuron="synaptic", recurrent=True, input_offset=[0, 1, 2])
X = torch.rand(10, 4, 3, generator=torch.Generator().manual_seed(0)) * 4


@pytest.fixture
def genome():
    return NETWORK.population(1, seed=0)[0]


def test_a_brain_is_made_of_snntorch_neurons(genome):
    neurons = [type(m) for m in genome.brain().modules() if isinstance(m, snntorch.SpikingNeuron)]
    assert neurons == [snntorch.Synaptic, snntorch.Synaptic, snntorch.Leaky]


def test_stepping_equals_a_whole_pass(genome):
    brain = genome.brain()
    torch.testing.assert_close(torch.stack([brain.step(frame) for frame in X]), brain(X))


def test_building_brains_leaves_global_state_alone(genome):
    own = snntorch.Leaky(0.5)
    instances, rng_state = list(snntorch.SpikingNeuron.instances), torch.get_rng_state()
    small = es.Network(3, 2, 1).population(1, 0)[0]
    for _ in range(2000):
        small.brain()
    copy.deepcopy(genome.brain())(X)
    gc.collect()
    assert snntorch.SpikingNeuron.instances == instances
    assert own in instances
    assert torch.equal(torch.get_rng_state(), rng_state)


def test_resets_and_passes_do_not_disturb_an_episode(genome):
    first, second, expected = genome.brain(), genome.brain(), genome.brain()(X)
    for frame, output in zip(X, expected, strict=True):
        first.step(frame)
        first.reset()
        second(X * 2)
        torch.testing.assert_close(second.step(frame), output)


def test_a_reset_after_saturation_is_rest(genome):
    genome["hidden1.weight"] = 1
    brain = genome.brain()
    brain.step(torch.full((4, 3), 1e4))
    assert brain.state[0].spikes.all()
    brain.reset()
    torch.testing.assert_close(torch.stack([brain.step(frame) for frame in X]), genome.brain()(X))


def test_a_change_of_batch_size_is_not_a_silent_reset(genome):
    brain = genome.brain()
    brain.step(X[0])
    with pytest.raises(ValueError, match="reset"):
        brain.step(X[0, :2])


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda brain: pickle.loads(pickle.dumps(brain))]
)
def test_a_nested_brain_is_copied_in_mid_episode(genome, duplicate):
    wrapper = torch.nn.Sequential(genome.brain())
    expected = wrapper(X)
    wrapper[0].step(X[0])
    twin = duplicate(wrapper)
    torch.testing.assert_close(twin(X), expected)
    torch.testing.assert_close(twin[0].step(X[1]), expected[1])
    torch.testing.assert_close(wrapper[0].step(X[1]), expected[1])


@pytest.mark.parametrize(
    ("neuron", "reset"),
    [*((name, "zero") for name in MODELS), ("leaky", "subtract"), ("synaptic", "subtract")],
)
def test_gradient_training_comes_back_as_a_genome(neuron, reset):
    genome = es.Network(3, 16, 2, neuron=neuron, reset=reset, recurrent=True).population(1, 0)[0]
    brain, losses = genome.brain(), []
    assert es.Genome.from_brain(brain) == genome
    optimiser = torch.optim.Adam(brain.parameters(), 0.05)
    for _ in range(15):
        optimiser.zero_grad()
        losses.append((brain(X).mean(0) - torch.tensor([1, -1])).square().mean())
        losses[-1].backward()
        optimiser.step()
    assert losses[-1] < losses[0] / 2
    trained = es.Genome.from_brain(brain)
    assert (trained["hidden1.weight"] != genome["hidden1.weight"]).any()
    np.testing.assert_allclose(trained.forward(X), brain(X).detach(), atol=1e-5)


def test_a_brain_refuses_nan(genome):
    with pytest.raises(ValueError, match=r"NaN at \(1,\)"):
        genome.brain().step(torch.tensor([0, torch.nan, 0]))


def test_from_brain_follows_a_loaded_scaling_and_refuses_swapped_neurons(genome):
    brain = es.Genome(replace(NETWORK, input_scale=3), genome.genes).brain()
    brain.load_state_dict(genome.brain().state_dict())
    np.testing.assert_array_equal(es.Genome.from_brain(brain).forward(X), genome.forward(X))
    brain.layers[0].neuron = snntorch.Synaptic(0.5, 0.5)
    with pytest.raises(ValueError, match="neurons of hidden1"):
        es.Genome.from_brain(brain)


def test_a_brain_runs_in_double_precision(genome):
    np.testing.assert_allclose(genome.brain().double()(X).detach(), genome.forward(X), atol=1e-5)
