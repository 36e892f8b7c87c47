"""Connections, delays, plasticity and convolution: what they mean, on every back end."""

# ruff: noqa: RUF012

import copy
import pickle
from dataclasses import replace

import numba
import numpy as np
import pytest
import torch
from graphs import Oja, networks, population
from hypothesis import given, settings
from hypothesis import strategies as st
from layouts import LAYOUTS, brains_of, in_layout
from matplotlib.figure import Figure

import evospike as es
from evospike.analysis.metrics.meter import Activity, Meter
from evospike.backends.kernel.links import needs_one_lane
from evospike.backends.kernel.periodic import is_periodic
from evospike.backends.recorder import Recorder

seeds = st.integers(0, 2**16)
BACKENDS = ["kernel", "snntorch"]


def layouts_of(network):
    return ["neurons"] if any(map(needs_one_lane, network.links)) else LAYOUTS


def inputs_for(network, shape, seed):
    rng, shape = np.random.default_rng(seed), (*shape, network.inputs)
    return np.where(rng.random(shape) < rng.choice([0.2, 1]), rng.integers(-2, 4, shape) / 4, 0.25)


def close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-3)


def linear(inputs, outputs, **options):
    """A genome of one connection, whose output is its current."""
    connection = es.Connection("input", "output", **options)
    network = es.Network(inputs, (), outputs, connections=connection)
    return es.Genome(network, network.clipped(np.zeros(network.gene_count, np.float32)))


def outputs_of(genome, x):
    """Of one sample, from the kernel, once the brain has agreed."""
    x = np.reshape(x, (len(x), 1, -1))
    close(genome.brain()(x).detach(), output := genome.forward(x))
    return output[:, 0]


@settings(max_examples=30)
@given(network=networks(), batch=st.sampled_from([1, 5, 19]), held=st.booleans(), seed=seeds)
def test_the_kernel_does_what_the_brain_does(network, batch, held, seed):
    genomes, steps = population(network, 3, seed), 9
    x = inputs_for(network, (batch,) if held else (steps, batch), seed)
    lengths = np.random.default_rng(seed).integers(1, steps + 1, batch)
    reference, results = brains_of(genomes, "snntorch"), []
    expected = reference.forward(x, steps, lengths)
    for layout in layouts_of(network):
        with in_layout(layout):
            results.append((brains := brains_of(genomes, "kernel")).forward(x, steps, lengths))
        close(results[-1], expected)
        np.testing.assert_array_equal(results[-1], results[0])
        np.testing.assert_array_equal(brains.activity(), reference.activity())
        np.testing.assert_array_equal(brains.synops(), reference.synops())
    whole, brain, stepper = genomes[1].forward(x, steps), genomes[1].brain(), genomes[1].stepper()
    close(brain(x, steps).detach(), whole)
    close(brains_of(genomes, "kernel").respond(x, steps)[1], whole.mean(axis=0))
    for step, frame in enumerate(np.broadcast_to(x, (steps, batch, network.inputs))):
        np.testing.assert_array_equal(stepper(frame), whole[step])
        close(brain.step(frame).detach(), whole[step])
        if step == 4:
            brain, stepper = copy.deepcopy(brain), pickle.loads(pickle.dumps(stepper))
    close(es.Genome.from_brain(brain).forward(x, steps), whole)
    close(genomes[1].pruned().forward(x, steps), whole)


def test_a_graph_with_every_stage_does_what_the_brain_does():
    """It also runs with bounds checks, in `test_backends.py`."""
    hidden = es.Conv(3, 3, stride=2, padding=1), es.Layer(17, recurrent=True, delays=3)
    connections = [
        es.Connection("hidden2", "hidden2", plasticity=es.STDP(gate=1), sign=-1),
        es.Connection("output", "hidden1"),
    ]
    network = es.Network((2, 5, 5), hidden, 2, connections=connections)
    test_the_kernel_does_what_the_brain_does.hypothesis.inner_test(network, 5, False, 0)


@settings(max_examples=10)
@given(network=networks(), seed=seeds)
def test_a_case_that_pauses_keeps_its_memory(network, seed):
    genomes, x = population(network, 2, seed), inputs_for(network, (6, 2, 3), seed)
    ours, theirs = (brains_of(genomes, backend) for backend in BACKENDS)
    ours.start(3), theirs.start(3)
    for frame, live in zip(x, np.random.default_rng(seed).random((6, 2, 3)) < 0.7, strict=True):
        close(ours.step(frame, live, ticks=2), theirs.step(frame, live, ticks=2))
    np.testing.assert_array_equal(ours.neurons()[0], theirs.neurons()[0])


@settings(max_examples=15)
@given(network=networks(), seed=seeds)
def test_a_file_and_a_pickle_hold_the_whole_network(network, seed, tmp_path_factory):
    genome, path = network.population(1, seed)[0], tmp_path_factory.mktemp("graph") / "a.genome"
    genome.save(path)
    for other in (es.Genome.load(path), pickle.loads(pickle.dumps(genome))):
        assert other == genome
        assert hash(other.network) == hash(network)


@pytest.mark.parametrize("ticks", [1, 3])
@pytest.mark.parametrize(
    "network",
    [
        es.Network(4, es.Layer(6, recurrent=True, plasticity=es.Hebbian(gate=2)), 2),
        es.Network(4, es.Layer(6, recurrent=True, delays=5), 2),
        es.Network(4, es.Layer(3, delays=2, plasticity="stdp"), 2),
        es.Network((1, 4), es.Conv(3, 2), 2),
        es.Network(4, (5, 3), 2, connections=es.Connection("output", "hidden1", sign=-1)),
    ],
    ids=str,
)
def test_the_compiled_loop_plays_as_stepping_does(network, ticks):
    """More genomes than lanes, so that memory is used again by other genomes and episodes."""
    task = es.tasks.CartPole(episodes=19, ticks=ticks)
    task.max_steps, network = 40, replace(network, interface={"ticks": ticks})
    network = es.Network(**network.settings() | {"outputs": task.outputs})
    genomes, cases = network.population(40, 0), task.cases("training", np.random.default_rng(0))
    expected = task.play([Recorder(brains_of(genomes, "kernel"), False)], cases)
    assert expected.std() > 0
    for layout in layouts_of(network):
        with in_layout(layout):
            np.testing.assert_array_equal(
                task.play([brains_of(genomes, "kernel")], cases), expected
            )


def test_each_synapse_has_its_own_whole_delay():
    genome = linear(2, 2, delays=200)
    genome["output.weight"] = [[1, 2], [4, 8]]
    genome["output.weight_delay"] = [[0.4, 200], [63.5, 7]]
    x, expected = np.zeros((2, 650, 2))
    for start in (3, 390, 401):  # Several turns of the ring.
        x[start] = [1, 0.5]
        for delay, neuron, current in ((0, 0, 1), (200, 1, 2), (64, 0, 2), (7, 1, 4)):
            expected[start + delay, neuron] += current
    np.testing.assert_array_equal(outputs_of(genome, x), expected)


def test_what_points_back_arrives_a_step_after_its_delay():
    back = es.Connection("output", "hidden1", delays=4)
    network = es.Network(1, 1, 1, readout="spikes", connections=[back])
    genome = es.Genome(network, network.clipped(np.zeros(network.gene_count, np.float32)))
    genome["hidden1.weight"] = genome["output.weight"] = genome["hidden1.from_output"] = 2
    genome["hidden1.from_output_delay"] = 2
    assert outputs_of(genome, np.eye(8)[0]).ravel().tolist() == [1, 0, 0, 1, 0, 0, 1, 0]


def test_a_connection_takes_what_it_leaves_out_from_its_target():
    layer = es.Layer(3, recurrent=True, delays=4, plasticity="stdp")
    own = es.Connection("input", "hidden1", delays=0, plasticity=False)
    network = es.Network(2, (layer, 2), 1, connections=[own, es.Connection("hidden2", "hidden1")])
    has_both = [bool(link.delays and link.rule) for link in network.layers[0].links]
    assert has_both == [False, True, True]
    assert not is_periodic(es.Network(2, es.Layer(3, delays=1), 1), 8)
    alike = es.Network(2, 3, 1, connections=[es.Connection("input", "output")])
    assert alike.segments == es.Network(2, 3, 1, direct=True).segments


def test_the_hebbian_rule_follows_its_formula_and_forgets_at_a_reset():
    genome = linear(1, 1, plasticity="hebbian")
    for name, value in {"": 1, "_rate": 0.5, "_a": 0.5, "_b": 0.25, "_c": -1, "_d": 1}.items():
        genome[f"output.weight{name}"] = value
    weight, expected = 1, []
    for pre in (x := [2, 0, -1, 3]):
        expected.append(post := weight * pre)
        weight += 0.5 * (0.5 * pre * post + 0.25 * pre - post + 1)
    stepper = genome.stepper()
    for _ in range(2):
        stepper.reset()
        assert [stepper([pre])[0] for pre in x] == expected == outputs_of(genome, x)[:, 0].tolist()


@pytest.mark.parametrize(("order", "change"), [((0, 1), 0.25 * 0.5), ((1, 0), -0.125 * 0.5)])
def test_stdp_strengthens_what_comes_before_a_spike(order, change):
    """Input 1 makes the neuron fire."""
    network = es.Network(2, es.Layer(1, plasticity="stdp"), 1)
    genome = network.population(1, 0)[0]
    genome["hidden1.weight"], genome["hidden1.bias"] = [[0.25], [4]], 0
    for name, value in {"potentiation": 0.25, "depression": 0.125, "decay": 0.5}.items():
        genome[f"hidden1.weight_{name}"] = value
    brain = genome.brain()
    for source in order:
        brain.step(np.eye(2)[source])
    assert brain.state[0].links["weight"]["weight"][0, 0] == 0.25 + change


def test_a_gate_credits_the_steps_before_it():
    genome = linear(2, 1, plasticity=es.Hebbian(gate=-1))
    genome["output.weight_rate"], genome["output.weight_memory"] = 1, 0.5
    genome["output.weight_b", 0] = 1
    assert outputs_of(genome, [[1, 0], [0, 0], [0, 0], [1, 0]])[-1] == 0
    assert outputs_of(genome, [[1, 0], [0, 0], [0, -3], [1, 0]])[-1] == -1.5


def test_learning_keeps_to_bounds_masks_and_signs():
    genome = linear(3, 1, plasticity="hebbian", mask=[[1], [1], [0]], sign=[1, -1, 0])
    genome["output.weight_rate"] = genome["output.weight_d"] = 1
    assert outputs_of(genome, [*np.zeros((40, 3)), *np.eye(3)])[-3:, 0].tolist() == [32, 0, 0]


class Runaway(es.Plasticity):
    state = {"size": 2.0}

    def step(self, genes, state, weight, pre, post, gate):
        return weight + state.size * pre, {"size": state.size * state.size}


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_rule_that_diverges_is_named(backend):
    genomes = es.Network(2, es.Layer(3, plasticity=Runaway()), 1).population(2, 0)
    with pytest.raises(ValueError, match=r"hidden1.*Runaway diverged.*ops\.clip"):
        es.simulate(genomes, np.zeros((12, 1, 2)), backend=backend)


@pytest.mark.parametrize(
    ("shape", "conv"),
    [((2, 11), es.Conv(3, 4, stride=3, padding=2)), ((2, 7, 9), es.Conv(5, (2, 3), stride=(1, 2)))],
)
def test_a_conv_is_torchs_and_takes_shaped_or_flat_inputs(shape, conv):
    genome = es.Network(shape, conv, 2).population(1, 0)[0]
    x = torch.tensor(np.random.default_rng(0).normal(size=(6, *shape)), dtype=torch.float32)
    patches, bias = genome.network.links[0].patches, torch.tensor(genome["hidden1.bias"])
    filters = torch.tensor(genome["hidden1.weight"]).T.reshape(-1, 2, *patches.kernel)
    convolve = getattr(torch, f"conv{len(shape) - 1}d")
    expected = convolve(x, filters, bias, patches.stride, patches.padding) > 1
    brains = brains_of([genome], "kernel")
    brains.start(6), brains.step(x.flatten(1)[None])
    np.testing.assert_array_equal(brains.neurons()[0][0], expected.movedim(1, -1).flatten(1))
    flat = genome.forward(x.flatten(1), 3)
    for shaped in (genome.forward(x, 3), genome.brain()(x.expand(3, *x.shape)).detach()):
        close(shaped, flat)
    close(genome.stepper()(x[0].tolist()), flat[0, 0])
    close(genome.brain().step(x).detach(), flat[0])


def connected(*names, **options):
    return lambda: es.Network(3, (4, 5), 2, connections=[es.Connection(*names, **options)])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (connected("hidden2", "hidden1", delays=0), "loop without a delay.*leave delays out"),
        (connected("hidden3", "output"), "source must be one of 'input', 'hidden1'.*'hidden3'"),
        (connected("hidden1", "input"), "target must be one of 'hidden1'"),
        (connected(0, 1), "by name"),
        (connected("input", "hidden1", mask=np.ones((4, 3))), r"\(3, 4\); transpose"),
        (connected("input", "hidden1", mask=[1, 0, 1]), r"\(sources, neurons\)"),
        (connected("input", "hidden1", mask=np.full((3, 4), 0.5)), "only True and False"),
        (connected("input", "hidden1", sign=[1, -1]), "each of its 3 sources"),
        (connected("input", "hidden1", sign=[True, False, True]), "1 or -1"),
        (connected("input", "hidden1", plasticity=es.STDP(gate=3)), "input 3, but there are 3"),
        (lambda: es.Network(3, 4, 2, connections=[es.Connection("input", "output")] * 2), "two"),
        (lambda: es.Network(3, 4, 2, connections=[("input", "output")]), "list of Connection"),
        (lambda: es.Network(3, 4, 2, frozen="hidden2.*"), r"matches no segment.*hidden1\.bias"),
        (lambda: es.Network(3, 4, 2, tied=["*.beta", "beta"]), "tied='beta' matches no"),
        (lambda: es.Network(3, 4, 2, frozen=["hidden*", "output*"]), "nothing could evolve"),
        (lambda: es.Layer(3, delays=1025), "at most 1,024"),
        (lambda: es.Layer(3, delays=True), "whole number"),
        (lambda: es.Layer(3, plasticity="oja"), "'hebbian', 'stdp', or a Plasticity"),
        (lambda: es.Layer(3, plasticity=es.STDP), "with brackets"),
        (lambda: es.Network(3, es.Layer(3, plasticity="stdp"), 2, sparse=True), "mask"),
        (lambda: es.Network((1, 4, 9), es.Conv(2, 5), 2), "larger than its input.*padding"),
        (lambda: es.Network(9, es.Conv(2, 3), 2), "given as a shape"),
        (lambda: es.Network((1, 9), (4, es.Conv(2, 3)), 2), "must follow another Conv"),
        (lambda: es.Network((1, 9), es.Conv(2, (3, 3)), 2), "one size or 1"),
        (lambda: es.Network((1, 2, 3, 4), 3, 2), r"\(channels, height, width\)"),
        (lambda: es.Network((1, 9), 3, 2, window=4), "no shape"),
    ],
)
def test_a_bad_structure_is_refused_with_the_remedy(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


def test_metrics_count_the_synapses_that_spikes_and_inputs_cross():
    """Three inputs under a kernel of 2 reach 2, 4 and 2 synapses, and all 4 neurons always fire."""
    learning = es.Connection("hidden1", "output", plasticity="stdp", mask=[[1], [1], [0], [1]])
    back = es.Connection("output", "output")
    genome = es.Network((1, 3), es.Conv(2, 2), 1, connections=[learning, back]).population(1, 0)[0]
    genome["hidden1.bias"], genome["output.bias"], genome["output.weight"] = 30, 1, 0
    evaluator = es.DefaultEvaluator(np.tile([0.5, 0.5, 0], (5, 1, 1)))
    assert evaluator.rollout(genome).synops == 6 + 3
    meter = Meter(brains_of([genome], "kernel"))
    meter.forward(evaluator.task.stimulus)
    counts = Activity(*meter.counts()[0])
    assert counts[2:] == (5 * 3, 5 * 6 + 4, 5 * (8 + 4 + 1))
    assert (genome.live_synapses, genome.live_neurons) == (6 + 3 + 1, 3)


@settings(max_examples=4)
@given(network=networks())
def test_any_graph_is_measured_and_drawn(network):
    genome = network.population(1, 0)[0]
    size = es.metrics.Size().aggregate([genome])
    assert 0 < size.parameters <= network.gene_count
    ax = es.plots.wiring(genome, most=30, ax=Figure().subplots())
    assert len(ax.collections[0].get_paths()) == min(30, genome.live_synapses)


class Counting(es.tasks.CompiledTask):
    actions, max_steps = es.tasks.Actions.discrete(2), 5

    def reset(self, rng):
        return [0], [0]

    @staticmethod
    @numba.njit
    def step(state, action, observation, reward):
        state[0] += 1
        observation[-1], reward[0] = state[0], 10 * state[0]
        return False


@pytest.mark.parametrize(
    "make", [es.tasks.Pendulum, Counting, lambda: es.tasks.Gym("Pendulum-v1", max_steps=9)]
)
def test_a_task_can_show_its_last_reward(make):
    """A brain that only hears the reward gives it back a step later."""
    plain = make()
    task = es.with_last_reward(plain)
    assert task.inputs == plain.inputs + 1
    genome = linear(task.inputs, task.outputs)
    genome["output.weight", -1] = 2.0**-20
    rollout = es.TaskEvaluator(task).rollout(genome)
    shown = rollout.output[:, :, 0] * 2**20
    assert not shown[0].any()
    idle = es.TaskEvaluator(plain).rollout(linear(plain.inputs, plain.outputs)).reward
    assert rollout.reward == pytest.approx(idle, rel=0.01)
    task.max_steps = len(shown) - 1
    shorter = es.TaskEvaluator(task).rollout(genome).reward
    assert shown.sum(axis=0).mean() == pytest.approx(shorter, rel=1e-4)
    with pytest.raises(TypeError, match="one player"):
        es.with_last_reward(es.tasks.Spread())


def test_workers_give_the_same_run():
    task = es.with_last_reward(es.tasks.MountainCarContinuous(episodes=2, validation_episodes=2))
    layer = es.Layer(4, delays=2, plasticity=Oja(gate=-1))
    network = es.Network(
        3, layer, 1, connections=es.Connection("input", "hidden1", sign=[1, -1, 0])
    )
    evaluator = es.CustomEvaluator(lambda rollout: rollout.output.sum(), task)
    runs = [
        es.evolve(evaluator, network, es.GA(8), generations=3, seed=0, workers=n, progress=False)
        for n in (None, 2)
    ]
    assert runs[0].best == runs[1].best


def bars(count, rng):
    """Noisy images of a bar, anywhere, that lies or stands."""
    x, y = 0.2 * rng.normal(size=(count, 1, 6, 6)), rng.integers(2, size=count)
    for image, stands, place in zip(x[:, 0], y, rng.integers(6, size=count), strict=True):
        (image.T if stands else image)[place] += 1
    return x, y


def test_a_convolution_learns_by_evolution_and_by_gradients():
    rng, network = np.random.default_rng(0), es.Network((1, 6, 6), es.Conv(4, 3), 2)
    task = es.tasks.Classification(*bars(400, rng), test=bars(200, rng))
    evaluator, quiet = es.TaskEvaluator(task), {"seed": 0, "progress": False}
    evolved = es.evolve(evaluator, network, generations=60, **quiet).best
    for genome in (evolved, es.pretrain(task, network, epochs=30, **quiet)):
        assert evaluator.rollout(genome).reward > 0.85


def test_delays_evolve_to_bridge_a_gap():
    x = np.float32(np.random.default_rng(0).random((64, 40, 1)) < 0.3)
    task = es.tasks.Regression(x, np.pad(x, ((0, 0), (11, 0), (0, 0)))[:, :40], answer="each")
    network = linear(1, 1, delays=16).network
    run = es.evolve(
        es.TaskEvaluator(task), network, es.GA(), generations=10, seed=0, progress=False
    )
    assert round(run.best["output.weight_delay", 0, 0]) == 11


@pytest.mark.filterwarnings("ignore:The result is no")
@settings(max_examples=8)
@given(network=networks(), is_table=st.booleans())
def test_any_graph_takes_a_data_sets_guidance_and_gradients(network, is_table):
    x = inputs_for(network, (12,) if is_table else (12, 4), 0)
    task = es.tasks.Regression(x, np.random.default_rng(0).normal(size=(12, network.outputs)))
    quiet = {"seed": 0, "progress": False}
    start = es.pretrain(task, network, epochs=2, **quiet)
    for given_ in ({"network": network}, {"start": start}):
        run = es.evolve(
            es.TaskEvaluator(task), algorithm=es.ES(4), generations=2, **given_, **quiet
        )
        network.check_genes(run.population.genes, 2)
    frozen = network.is_frozen
    np.testing.assert_array_equal(run.best.genes[frozen], start.genes[frozen])
