"""Brains under `torch.export`, `torch.jit.trace` and `torch.compile`, without inductor."""

import io

import pytest
import torch

import evospike as es

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit:DeprecationWarning", "ignore:The .grad")

LEARNER = es.Layer(5, neuron="adaptive", delays=2, plasticity=es.STDP(gate=0))
UNITS = {"input_units": [[0.5, 0, 0], [0, 0, 0], [2, 1, 1]]}
PLAIN = es.Network(3, 8, 2, input_offset=0.2)
WINDOWED = es.Network(3, 6, 2, neuron="synaptic", reset="subtract", recurrent=True, window=5)
MIXED = es.Network((1, 3), (es.Conv(3, 2), LEARNER), 2, readout="spikes", interface=UNITS)
X = 3 * torch.randn(40, 5, 3, generator=torch.Generator().manual_seed(0))


def brain_of(network):
    return network.population(1, seed=0)[0].brain()


def traced(module, arguments):
    """By way of a file, which can hold no Python."""
    torch.jit.save(torch.jit.trace(module, arguments), file := io.BytesIO())
    return torch.jit.load(io.BytesIO(file.getvalue()))


def exported(module, arguments):
    return torch.export.export(module, arguments).module()


def compiled(module, _):
    return torch.compile(module, backend="eager", fullgraph=True)


@pytest.mark.filterwarnings("error::torch.jit.TracerWarning")
@pytest.mark.parametrize(
    ("record", "network"),
    [(traced, MIXED), (traced, WINDOWED), (exported, MIXED), (compiled, WINDOWED)],
)
def test_a_recorded_cell_gives_the_eager_spikes_over_many_steps(record, network):
    brain = brain_of(network)
    cell = record(brain.cell(), (X[-1], state := brain.cell().rest(5)))
    counts = 0
    for frame in X:
        output, state = cell(frame, state)
        torch.testing.assert_close(output, brain.step(frame))
        assert torch.equal(state[0], brain.state[0].spikes)
        counts += state[0].mean()
    assert 0 < counts < len(X)


@pytest.mark.parametrize("record", [traced, exported, compiled])
def test_a_recorded_sequence_has_the_eager_outputs_and_gradients(record):
    brain, x = brain_of(PLAIN), X[:4]
    recorded = record(brain, (X[-4:],))
    results = []
    for module in (brain, recorded):
        output, weight = module(x), dict(module.named_parameters())
        weight = next(value for name, value in weight.items() if name.endswith("0.synapses.weight"))
        results.append((output, *torch.autograd.grad(output.square().sum(), weight)))
    torch.testing.assert_close(*results)


def test_a_compiled_step_keeps_its_state():
    brain = brain_of(PLAIN)
    step = compiled(brain.step, None)
    torch.testing.assert_close(torch.stack([step(frame) for frame in X]), brain(X))


@pytest.mark.parametrize("record", [traced, exported])
def test_a_step_is_not_frozen_at_its_state(record):
    class Stepping(torch.nn.Module):
        def forward(self, x):
            return self.brain.step(x)

    module = Stepping()
    module.brain = brain_of(PLAIN)
    with pytest.raises(RuntimeError, match=r"brain\.cell\(\)"):
        record(module, (X[0],))


def test_a_cell_takes_single_inputs_and_refuses_another_brains_state():
    brain = brain_of(WINDOWED)
    cell, state = brain.cell(), brain.cell().rest()
    for frame in X[:8, 0]:
        output, state = cell(frame, state)
        torch.testing.assert_close(output, brain.step(frame))
    with pytest.raises(ValueError, match=r"cell\.rest"):
        cell(X[0], brain_of(PLAIN).cell().rest(5))
