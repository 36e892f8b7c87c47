"""Neurons that users write, the stock ones, and layers with their own options."""

import copy
import json
import math
import pickle
import subprocess
import sys
from dataclasses import replace
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest
import snntorch
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from layouts import LAYOUTS, brains_of, in_layout

import evospike as es
from evospike import ops
from evospike.model.stock import MODELS
from evospike.support import files as archive

X = np.random.default_rng(0).normal(size=(30, 5, 4)).astype(np.float32)


class Tiring(es.Neuron):
    genes = {"beta": es.Gene(0, 1, start=(0.8, 0.95)), "rho": es.Gene(0, 1, start=0.98)}
    state = {"membrane": 0.0, "fatigue": 0.0}

    def step(self, genes, state, current):
        membrane = genes.beta * state.membrane + current
        spike = ops.fire(membrane - 1 - state.fatigue)
        fatigue = genes.rho * state.fatigue + 0.1 * spike
        return spike, {"membrane": membrane * (1 - spike), "fatigue": fatigue}


def model(step, genes=None, state=None):
    """A neuron named Odd, whose step is a function of (genes, state, current)."""
    parts = {"genes": genes or {}, "state": {"v": 0.0} if state is None else state}
    return type("Odd", (es.Neuron,), parts | {"step": staticmethod(step)})()


def genome_of(neuron, hidden=19, **options):
    return es.Network(4, hidden, 2, neuron=neuron, **options).population(1, seed=0)[0]


def test_a_users_neuron_does_what_its_step_does_on_numpy():
    genome = genome_of(Tiring())
    assert 0.8 <= genome["hidden1.beta"].min() < genome["hidden1.beta"].max() <= 0.95
    assert (genome["hidden1.rho"] == np.float32(0.98)).all()
    genes = SimpleNamespace(beta=genome["hidden1.beta"], rho=genome["hidden1.rho"])
    state, spikes = Tiring.state, []
    for current in X @ genome["hidden1.weight"] + genome["hidden1.bias"]:
        spike, state = Tiring().step(genes, SimpleNamespace(**state), current)
        spikes.append(spike)
    assert 0.02 < np.mean(spikes) < 0.5
    np.testing.assert_array_equal(es.DefaultEvaluator(X).rollout(genome).spikes, spikes)


EXACT = [
    *(lambda a, b: a + b, lambda a, b: a - b, lambda a, b: a * b, lambda a, b: a / (1 + b**2)),
    *(ops.minimum, ops.maximum, lambda a, b: abs(a) - b, lambda a, b: -ops.floor(a) * b),
    *(lambda a, b: ops.where(a > b, a, 0.25), lambda a, b: ops.where(a, b, -1)),
    *(lambda a, b: (a <= b) * 0.5, lambda a, b: (a >= 0) & (b < 1), lambda a, b: ~(a == b) | b),
    lambda a, b: ops.fire(a) - (b != 0),
]


@st.composite
def neurons(draw):
    """Models whose operations round alike everywhere, and whose state is kept in range."""
    picks, rests = st.integers(0, 99), draw(st.lists(st.sampled_from([0, 1, -0.3]), max_size=4))
    recipe = draw(st.lists(st.tuples(st.sampled_from(EXACT), picks, picks), min_size=2, max_size=9))
    genes = {f"g{n}": es.Gene(-1, 1) for n in range(draw(st.integers(0, 3)))}
    state = {f"v{n}": rest for n, rest in enumerate(rests)}

    def step(own, before, current):
        terms = [current, *(own[name] for name in genes), *(before[name] for name in state)]
        for function, a, b in recipe:
            terms.append(function(terms[a % len(terms)], terms[b % len(terms)]))
        kept = [ops.minimum(ops.maximum(0.5 * (t + current), -2), 2) for t in terms[::-1]]
        return ops.fire(current + 0.25 * kept[0]), dict(zip(state, kept, strict=False))

    return model(step, genes, state)


@settings(max_examples=15)
@given(neuron=neurons(), size=st.sampled_from([3, 16, 21]), recurrent=st.booleans())
def test_any_model_gives_the_brains_spikes_in_every_layout(neuron, size, recurrent):
    network = es.Network(4, size, 3, neuron=neuron, recurrent=recurrent, readout="spikes")
    genomes = es.Population(network, np.round(network.population(3, 0).genes * 64) / 64)
    x, reference = np.round(X[:8] * 4) / 4, brains_of(genomes, "snntorch")
    expected = reference.forward(x)
    np.testing.assert_array_equal(genomes[0].brain()(x).detach(), expected[0])
    for layout in LAYOUTS:
        with in_layout(layout):
            brains = brains_of(genomes, "kernel")
            np.testing.assert_array_equal(brains.forward(x), expected)
        np.testing.assert_array_equal(brains.activity(), reference.activity())


@pytest.mark.parametrize("name", ["exp", "tanh", "sqrt"])
def test_the_kernels_functions_are_accurate_over_their_whole_range(name):
    function = getattr(ops, name)
    genome = es.Network(1, 1, 1, neuron=model(lambda g, s, x: (x > 0, {"v": function(x)})))
    genome = genome.population(1, 0)[0]
    genome["hidden1.weight"], genome["hidden1.bias"] = 1, 0
    x = np.geomspace(1e-30, 1e30, 3000, dtype=np.float32)
    x = np.concatenate([x, np.linspace(0, 110, 3000, dtype=np.float32)])
    x = x if name == "sqrt" else np.concatenate([x, -x])
    with np.errstate(over="ignore"):
        expected = np.float32(function(np.float64(x)))
    for backend in ("kernel", "snntorch"):
        brains = brains_of([genome], backend)
        brains.start(len(x))
        brains.step(x[None, :, None])
        np.testing.assert_allclose(brains.neurons()[1][0, :, 0], expected, rtol=6e-7, atol=1e-44)


@pytest.mark.parametrize("neuron", [*MODELS, Tiring()])
def test_every_model_evolves_and_prunes(neuron):
    task = es.tasks.CartPole(episodes=4, validation_episodes=8)
    settings = {"generations": 25, "seed": 0, "progress": False}
    run = es.evolve(es.TaskEvaluator(task), es.Network(4, 24, 2, neuron=neuron), **settings)
    assert run.best_score > 5 * run.history["mean"][0]
    sparse = run.best.converted(sparse=True)
    sparse["output.weight"] = sparse["output.weight"] * (np.arange(24) % 2)[:, None]
    assert sparse.pruned().network.hidden[0] <= 12
    np.testing.assert_allclose(sparse.pruned().forward(X), sparse.forward(X), atol=1e-5)


def test_izhikevich_neurons_adapt_and_are_not_excited_by_inhibition():
    genome = es.Network(1, 1, 1, neuron="izhikevich").population(1, 0)[0]
    for name, gene in {"weight": 1, "bias": 0, "a": 0.02, "b": 0.2, "c": -65, "d": 8}.items():
        genome[f"hidden1.{name}"] = gene  # His regular-spiking cell.
    stimulus = np.broadcast_to(np.array([0.5, 0, -30])[:, None], (400, 3, 1))
    driven, *silent = es.DefaultEvaluator(stimulus).rollout(genome).spikes[:, :, 0].T
    gaps = np.diff(np.flatnonzero(driven))
    assert gaps[0] < gaps[1] == pytest.approx(45, abs=4)
    assert not np.any(silent)


def test_a_brain_trains_a_users_neuron_by_surrogate_gradients():
    genome, instances = genome_of(Tiring(), recurrent=True), len(snntorch.SpikingNeuron.instances)
    brain, losses = genome.brain(), []
    assert isinstance(brain.layers[0].neuron, snntorch.SpikingNeuron)
    assert len(snntorch.SpikingNeuron.instances) == instances
    assert es.Genome.from_brain(brain) == genome
    optimiser = torch.optim.Adam(brain.parameters(), 0.03)
    for _ in range(12):
        optimiser.zero_grad()
        losses.append((brain(X).mean(0) - torch.tensor([1, -1])).square().mean())
        losses[-1].backward()
        optimiser.step()
    trained = es.Genome.from_brain(brain)
    assert losses[-1] < losses[0] / 2
    for name in ("hidden1.rho", "hidden1.beta", "hidden1.weight"):
        assert (trained[name] != genome[name]).any()
    np.testing.assert_allclose(trained.forward(X), brain(X).detach(), atol=1e-4)
    brain.step(X[0])
    twin = pickle.loads(pickle.dumps(copy.deepcopy(brain)))
    assert twin.state[0].fatigue.equal(brain.state[0].fatigue)
    assert twin.step(X[1]).equal(brain.step(X[1]))


def test_genes_may_have_the_names_of_a_modules_attributes():
    genes = {name: es.Gene(0, 1) for name in ("threshold", "training", "fire", "equations")}
    genome = genome_of(
        model(lambda g, s, x: (x * g.fire > g.threshold * g.training, {}), genes, {})
    )
    assert es.Genome.from_brain(genome.brain()) == genome
    np.testing.assert_allclose(genome.brain()(X).detach(), genome.forward(X), atol=1e-5)


def test_each_layer_has_its_own_neuron_and_recurrence():
    hidden = (es.Layer(9, neuron=Tiring(), recurrent=False), 7, es.Layer(5, neuron="izhikevich"))
    genome = genome_of("synaptic", hidden, recurrent=True, reset="subtract")
    network = genome.network
    assert [
        name for name in network.segments if name.endswith(("recurrent", "rho", "alpha", ".a"))
    ] == [*("hidden1.rho", "hidden2.recurrent", "hidden2.alpha", "hidden3.recurrent", "hidden3.a")]
    assert "(Layer(9, neuron=Tiring(), recurrent=False), 7, " in repr(network)
    assert es.Network(**json.loads(json.dumps(network.settings()))) == network
    assert pickle.loads(pickle.dumps(network)) == replace(network) == network
    assert es.Network(4, es.Layer(9), 2) == es.Network(4, 9, 2)
    for twin, layout in product((genome.brain()(X).detach(), genome.pruned().forward(X)), LAYOUTS):
        with in_layout(layout):
            np.testing.assert_allclose(twin, genome.forward(X), atol=1e-5)
    with pytest.raises(ValueError, match="no node for the Tiring neurons of hidden1"):
        es.to_nir(genome_of("leaky", hidden))


def test_a_file_opens_where_the_class_does_not_exist(tmp_path):
    genome = genome_of(Tiring())
    genome.save(tmp_path / "tiring.genome")
    code = "import sys, evospike as es; genome = es.Genome.load(sys.argv[1])"
    code += "; print(genome.forward([[1, 2, 3, 4]], 9).tolist())"
    printed = subprocess.check_output([sys.executable, "-c", code, tmp_path / "tiring.genome"])
    assert json.loads(printed) == genome.forward([[1, 2, 3, 4]], 9).tolist()


def test_a_run_resumes_only_with_the_same_equations(tmp_path):
    def evolve(leak, generations, **options):
        neuron = model(lambda g, s, x: (s.v > 1, {"v": leak * s.v + x}))
        network = es.Network(4, es.Layer(6, neuron=neuron), 2)
        options |= {"generations": generations, "seed": 0, "progress": False}
        return es.evolve(es.DefaultEvaluator(X), network, es.GA(8), **options)

    evolve(0.5, 2, folder=tmp_path)
    with pytest.raises(ValueError, match=r"was 0\.5 and is now 0\.6"):
        evolve(0.6, 4, folder=tmp_path, resume=True)
    assert evolve(0.5, 4, folder=tmp_path, resume=True).best == evolve(0.5, 4).best
    assert es.load(tmp_path).best == evolve(0.5, 4).best


def test_numpy_numbers_and_a_models_attributes_are_constants():
    class Scaled(Tiring):
        def __init__(self, gain):
            self.gain = gain

        def step(self, genes, state, current):
            return super().step(genes, state, self.gain * current)

    first, *same, other = (genome_of(Scaled(n)) for n in (2, np.float32(2), np.array(2.0), 3))
    assert same == [first, first]
    assert not np.array_equal(first.forward(X), other.forward(X))


def assigning(genes, state, current):
    state.v += current


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (lambda g, s, x: (1 if x > 1 else 0, {"v": x}), "branches in Python"),
        (lambda g, s, x: (x > 1, {"v": max(x, 0)}), "branches in Python"),
        (lambda g, s, x: (0 < x < 1, {"v": x}), "branches in Python"),
        (lambda g, s, x: (x > 1, {"v": np.exp(x)}), "NumPy's exp"),
        (lambda g, s, x: (x > 1, {"v": np.where(x > 1, 0, x)}), "NumPy"),
        (lambda g, s, x: (x > 1, {"v": np.clip(x, 0, 1)}), "NumPy"),
        (lambda g, s, x: (x > 1, {"v": math.exp(x)}), "calls math"),
        (lambda g, s, x: (x > 1, {"v": torch.exp(x)}), "torch's exp"),
        (lambda g, s, x: (x > 1, {"v": x.clamp(0, 1)}), r"no \.clamp"),
        (lambda g, s, x: (x > 1, {"v": x**0.3}), "whole number"),
        (lambda g, s, x: (x > 1, {"v": x * np.ones(3)}), "must be a number"),
        (lambda g, s, x: (x > 1, {"v": x * math.nan}), "NaN"),
        (lambda g, s, x: (x > 1, {}), "omits the state variable 'v'"),
        (lambda g, s, x: (x > 1, {"v": x, "w": x}), "returns 'w'"),
        (lambda g, s, x: (x > g.theta, {"v": x}), r"reads genes\.theta"),
        (lambda g, s, x: x > 1, "the spike, and a dict"),
        (lambda g, s, x: (ops.tanh(x), {"v": x}), "other than 0 or 1"),
        (lambda g, s, x: (s.v, {"v": x}), "other than 0 or 1"),
        (lambda g, s, x: (sum(x * n for n in range(10**9)) > 1, {"v": x}), "at most 1,000"),
        (lambda g, s, x: (x > np.random.default_rng().normal(), {"v": x}), "random numbers"),
        (assigning, r"assigns to state\.v"),
    ],
)
def test_a_bad_step_is_refused_with_the_model_and_the_cause(step, cause):
    with pytest.raises(ValueError, match=f"model Odd cannot be used: .*{cause}"):
        es.Network(4, 3, 2, neuron=model(step))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: es.Gene(1, 0), "below its high"),
        (lambda: es.Gene(0, math.inf), "high must be from"),
        (lambda: es.Gene(0, 1, start=(0.5, 2)), "start must be from"),
        (lambda: genome_of(Tiring), "instance"),
        (lambda: genome_of("lif"), "'izhikevich', or a Neuron"),
        (lambda: genome_of(Tiring(), reset="subtract"), "its own reset"),
        (lambda: genome_of(model(None, {"beta": 0.9})), "must be a Gene"),
        (
            lambda: genome_of(model(lambda g, s, x: (x > 0, {}), {"bias": es.Gene(0, 1)}, {})),
            "taken",
        ),
    ],
)
def test_a_bad_declaration_is_refused(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"operations": [["__import__", "os"]]}, "no operation '__import__'"),
        ({"operations": [["+", "current"]]}, "of 1 operands"),
        ({"operations": [["+", "#0", 1]]}, "'#0' is used"),
        ({"operations": [["+", "current", [["+", 1, 1]]]]}, "must be a number"),
        ({"operations": [["+", "current", 10**400]]}, "too large"),
        ({"operations": [["abs", "current"]] * 100_000}, "at most 1,000 operations"),
        ({"operations": [["exp", "current"]] * 101}, "count as 10"),
        ({"state": [[f"v{n}", 0] for n in range(100)]}, "at most 64"),
        ({"state": [["a) ; b", 0], ["fatigue", 0]]}, "no name"),
        ({"genes": [["beta", {"low": 1, "high": 0}]]}, "below its high"),
        ({"updates": []}, "one next value"),
        ({"output": "#0"}, "other than 0 or 1"),
        ({"operations": None}, "NoneType"),
    ],
)
def test_a_file_with_bad_equations_is_refused(change, cause, tmp_path):
    genome_of(Tiring()).save(path := tmp_path / "bad.genome")
    header, arrays = archive.read(path, "genome")
    header["network"]["neuron"] |= change
    archive.write(path, "genome", header, arrays)
    with pytest.raises(ValueError, match=f"damaged.*model Tiring.*{cause}"):
        es.Genome.load(path)


def test_dynamics_that_overflow_name_the_model_everywhere():
    runaway = model(lambda g, s, x: (s.v > 0, {"v": ops.exp(s.v + 2) - s.v + x}))
    genome = genome_of("leaky", (5, es.Layer(3, neuron=runaway)))
    stepper, brain = genome.stepper(), genome.brain()
    for run in (
        lambda: genome.forward(X),
        lambda: es.simulate([genome] * 16, X),
        lambda: es.simulate([genome], X, backend="snntorch"),
        lambda: brain(X),
        lambda: [brain.step(x) for x in X],
        lambda: [stepper(x) for x in X],
        lambda: es.TaskEvaluator(es.tasks.CartPole()).rollout(genome).reward,
    ):
        with pytest.raises(ValueError, match="hidden2's Odd neurons became NaN"):
            run()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_padding_neither_fires_nor_overflows(layout):
    """The rest of a vector has genes of zero, with which this model would do both."""
    neuron = model(lambda g, s, x: (g.a < 1, {"v": x / g.a}), {"a": es.Gene(1, 2)})
    genome = genome_of(neuron, 3, recurrent=True)
    with in_layout(layout):
        assert not genome.forward(X).any()
