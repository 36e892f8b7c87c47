from itertools import product

import nir
import numpy as np
import pytest
import torch
from sklearn.datasets import load_iris
from snntorch.import_nir import import_from_nir

import evospike as es

X = np.random.default_rng(0).standard_normal((30, 4, 3)) * 3


def traces_of(graph, x):
    """Every node's output, by Euler steps of NIR's equations. Knows nothing of evospike's names."""
    dt, state, last, traces = graph.metadata["dt"], {}, {}, []

    def respond(name, node, current):
        match node:
            case nir.Affine():
                return current @ node.weight.T + node.bias
            case nir.Linear():
                return current @ node.weight.T
            case nir.Scale():
                return current * node.scale
            case nir.Input() | nir.Output():
                return current
            case nir.Flatten():
                return current.reshape(len(current), -1)
            case nir.Conv1d() | nir.Conv2d():
                convolve = torch.conv1d if node.weight.ndim == 3 else torch.conv2d
                tensors = (torch.tensor(t).double() for t in (current, node.weight, node.bias))
                sides = (np.ravel(n).tolist() for n in (node.stride, node.padding))
                return convolve(*tensors, *sides).numpy()
            case nir.Delay():
                past = state[name] = [current, *state.get(name, [])]
                (steps,) = set((node.delay / dt).round().astype(int))
                return past[steps] if steps < len(past) else 0 * current
        synapse, voltage = state.get(name, (0, 0))
        if isinstance(node, nir.CubaLIF):
            current = synapse = synapse + dt / node.tau_syn * (node.w_in * current - synapse)
        tau = node.tau_mem if isinstance(node, nir.CubaLIF) else node.tau
        output = voltage = voltage + dt / tau * (node.v_leak - voltage + node.r * current)
        if not isinstance(node, nir.LI):
            output = 1.0 * (voltage > node.v_threshold)
            voltage = np.where(output, node.v_reset, voltage)
        state[name] = synapse, voltage
        return output

    def value(name, now, waiting=()):
        """An edge that closes a cycle carries the last step's value."""
        if name in waiting:
            return last.get(name, np.zeros((x.shape[1], *graph.nodes[name].output_type["output"])))
        if name not in now:
            current = sum(value(a, now, (*waiting, name)) for a, b in graph.edges if b == name)
            now[name] = respond(name, graph.nodes[name], current)
        return now[name]

    for frame in x:
        value("output", now := {"input": frame})
        traces.append(last := now)
    return {name: np.array([step[name] for step in traces]) for name in graph.nodes}


def test_a_window_is_exported_as_a_shift_register():
    genome = es.Network(3, 7, 2, window=21, input_scale=2).population(1, seed=0)[0]
    output = traces_of(es.to_nir(genome), X)["output"]
    np.testing.assert_allclose(output, genome.forward(X), atol=1e-4)


def test_a_shift_register_that_memory_cannot_hold_is_refused():
    genome = es.Network(500, 2, 2, window=4096).population(1, seed=0)[0]
    with pytest.raises(MemoryError, match="shorter window"):
        es.to_nir(genome)


def through_a_file(genome, folder, **settings):
    nir.write(folder / "brain.nir", es.to_nir(genome, **settings))
    return nir.read(folder / "brain.nir")


@pytest.mark.parametrize(
    ("neuron", "recurrent", "readout", "options"),
    list(
        product(
            ["leaky", "synaptic"],
            [False, True],
            ["membrane", "spikes"],
            [
                {"input_scale": 0.5},
                {"input_offset": [1, 2, 3], "direct": True},
                {"weight_bits": 2},
                {"sparse": True},
            ],
        )
    ),
)
def test_a_file_gives_the_brains_spikes(neuron, recurrent, readout, options, tmp_path):
    network = es.Network(
        3, (7, 5), 2, neuron=neuron, recurrent=recurrent, readout=readout, **options
    )
    genome = network.population(1, seed=1)[0]
    genome["hidden1.threshold"] = np.linspace(0.5, 1.5, 7)
    genome["hidden1.beta"] = [0, 0.3, 0.5, 0.7, 0.9, 0.99, 1]
    traces, brain = traces_of(through_a_file(genome, tmp_path, dt=0.002), X), genome.brain()
    assert traces["hidden1_neurons"].any()
    for step, frame in enumerate(X):
        np.testing.assert_allclose(traces["output"][step], brain.step(frame).detach(), atol=1e-4)
        for name, layer in zip(["hidden1", "hidden2"], brain.state, strict=False):
            np.testing.assert_array_equal(traces[f"{name}_neurons"][step], layer.spikes.detach())


def test_parameters_are_per_neuron_finite_and_in_seconds(tmp_path):
    genome = es.Network(3, 2, 1).population(1, 0)[0]
    genome["hidden1.beta"] = [0.9, 1]
    graph = through_a_file(genome, tmp_path)
    neurons = graph.nodes["hidden1_neurons"]
    assert graph.metadata["dt"] == 1e-4
    assert (neurons.tau[0], neurons.r[0]) == pytest.approx((1e-3, 10))
    assert np.isfinite([neurons.tau, neurons.r, neurons.v_threshold]).all()


def test_a_subtracting_reset_is_refused_with_the_remedy():
    with pytest.raises(ValueError, match='reset="zero"'):
        es.to_nir(es.Network(3, 4, 2, reset="subtract").population(1, 0)[0])


@pytest.mark.parametrize(
    "network",
    [
        es.Network(3, es.Layer(6, delays=4, recurrent=True), 2),
        es.Network(3, (6, 5), 2, connections=es.Connection("hidden2", "hidden1", delays=2)),
        es.Network(3, 6, 2, connections=es.Connection("output", "hidden1", sign=-1)),
        es.Network((1, 3), es.Conv(4, 2, padding=1), 2, input_offset=[1, 0, 2], direct=True),
        es.Network((2, 5, 6), (es.Conv(3, 3, stride=2, padding=1), es.Conv(4, 2), 5), 2),
    ],
    ids=str,
)
def test_delays_feedback_and_convolution_are_exported(network, tmp_path):
    genome = network.population(1, seed=0)[0]
    x = np.random.default_rng(0).standard_normal((20, 4, *(network.input_shape or [3]))) * 3
    output = traces_of(through_a_file(genome, tmp_path), x)["output"]
    assert output.std(axis=1).any()
    np.testing.assert_allclose(output, genome.forward(x), atol=1e-4)


def test_what_nir_lacks_is_refused_by_name():
    skip = es.Connection("hidden2", "hidden1")
    for network, message in {
        es.Network(3, es.Layer(4, plasticity="stdp"), 2): r"no plasticity.*hidden1\.weight",
        es.Network((1, 3), (es.Conv(2, 2), 3), 2, connections=skip): r"hidden1\.from_hidden2",
    }.items():
        with pytest.raises(ValueError, match=message):
            es.to_nir(network.population(1, 0)[0])


def through_snntorch(genome, x, folder):
    """The outputs of the module that snntorch's importer makes of a file."""
    module = import_from_nir(through_a_file(genome, folder, target="snntorch"))
    outputs, state = [], None
    for frame in torch.tensor(x, dtype=torch.float32):
        output, state = module(frame, state)
        outputs.append(output.detach().numpy())
    return np.array(outputs)


def champion(task):
    return es.evolve(es.TaskEvaluator(task), generations=10, seed=0, progress=False).best


def test_snntorch_imports_the_default_champion_of_a_control_task(tmp_path):
    genome = champion(es.tasks.CartPole())
    x = 0.1 * np.random.default_rng(0).standard_normal((100, 4, 4))
    np.testing.assert_allclose(through_snntorch(genome, x, tmp_path), genome.forward(x), atol=1e-4)


@pytest.mark.parametrize("kind", ["table", "series", "spikes"])
def test_snntorch_imports_the_default_champion_of_a_data_set(kind, tmp_path):
    rng, (x, y) = np.random.default_rng(0), load_iris(return_X_y=True)
    if kind == "series":
        x = np.sin(np.arange(30) / (1 + y[:, None]) + rng.uniform(0, 7, (150, 1)))[..., None]
    elif kind == "spikes":
        x = rng.random((150, 20, 6)) < 0.05 + 0.3 * (np.arange(6) % 3 == y[:, None, None])
    genome = champion(task := es.tasks.Classification(x, y))
    frames = np.tile(x, (task.steps, 1, 1)) if kind == "table" else x.swapaxes(0, 1)
    outputs = through_snntorch(genome, frames, tmp_path)
    np.testing.assert_allclose(outputs, genome.forward(frames), atol=1e-4)
    np.testing.assert_array_equal(outputs.mean(0).argmax(1), task.predict(genome, x))


@pytest.mark.parametrize(
    "network",
    [
        es.Network(3, (7, 5), 2, recurrent=True, direct=True, weight_bits=2, readout="spikes"),
        es.Network(3, es.Layer(6, delays=4, recurrent=True), 2, input_scale=2),
        es.Network(3, (6, 5), 2, connections=es.Connection("output", "hidden1", delays=2)),
        es.Network((1, 3), (es.Conv(4, 2), 3), 2, connections=es.Connection("hidden2", "hidden1")),
    ],
    ids=str,
)
def test_snntorch_imports_loops_delays_and_convolution(network, tmp_path):
    genome = network.population(1, seed=0)[0]
    genome["hidden1.threshold"] = np.linspace(0.5, 1.5, len(genome["hidden1.threshold"]))
    expected = genome.brain()(X).detach()
    assert expected.std(1).any()
    np.testing.assert_allclose(through_snntorch(genome, X, tmp_path), expected, atol=1e-4)


def test_the_form_for_norse_is_true_nir_at_norses_step(tmp_path):
    genome = es.Network(3, 7, 2, recurrent=True, input_scale=2).population(1, seed=0)[0]
    graph = through_a_file(genome, tmp_path, target="norse")
    assert graph.metadata["dt"] == 1e-3
    assert not {nir.LI, nir.LIF, nir.Scale} & {*map(type, graph.nodes.values())}
    np.testing.assert_allclose(traces_of(graph, X)["output"], genome.forward(X), atol=1e-4)


@pytest.mark.parametrize("target", [None, "snntorch", "norse"])
def test_low_bit_files_carry_their_width_and_scale(target, tmp_path):
    genome = es.Network(3, 7, 2, weight_bits=3).population(1, seed=0)[0]
    genome["hidden1.threshold"] = np.linspace(0.5, 1.5, 7)
    graph = through_a_file(genome, tmp_path, target=target)
    nodes = [node for name, node in graph.nodes.items() if name.endswith("_synapses")]
    assert (len(nodes), graph.metadata["weight_bits"]) == (2, 3)
    for node, layer in zip(nodes, ["hidden1", "output"], strict=True):
        assert node.metadata["weight_bits"] == 3
        levels = genome[f"{layer}.weight"].round().clip(-3, 3).T
        np.testing.assert_allclose(node.weight / node.metadata["weight_scale"], levels, atol=1e-6)


@pytest.mark.parametrize(
    ("options", "settings", "message"),
    [
        ({}, {"target": "sinabs"}, "'snntorch', 'norse'"),
        ({}, {"target": "snntorch", "dt": 1e-3}, "dt=0.0001"),
        ({"direct": True}, {"target": "norse"}, r"output\.direct a step late"),
        ({"reset": "subtract"}, {"target": "snntorch"}, "subtracting reset"),
        ({"interface": {"input_units": [[0, 9], [0, 0], [1, 1]]}}, {"target": "norse"}, "input 1"),
    ],
)
def test_what_a_target_would_compute_differently_is_refused(options, settings, message):
    with pytest.raises(ValueError, match=message):
        es.to_nir(es.Network(2, 4, 2, **options).population(1, 0)[0], **settings)
