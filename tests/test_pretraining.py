import numpy as np
import pytest
import torch

import evospike as es
from evospike.backends import backend_named
from evospike.backends.torch.learner import Learner
from evospike.tasks import Classification, Regression

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 4))
Y = (X[:, 0] * X[:, 1] > 0).astype(int)
SEQUENCES = [RNG.normal(size=(3 + row % 4, 2)) for row in range(30)]
STEP_TARGETS = [np.where(x > 1, np.nan, x.cumsum(axis=0)) for x in SEQUENCES]
FIRSTS = np.array([x[0] for x in SEQUENCES])


class Tiring(es.Neuron):
    genes = {"beta": es.Gene(0, 1, start=(0.5, 0.9)), "rho": es.Gene(0.4, 0.6, start=0.5)}  # noqa: RUF012
    state = {"membrane": 0.0, "fatigue": 0.0}  # noqa: RUF012

    def step(self, genes, state, current):
        membrane = genes.beta * state.membrane + current
        spike = es.ops.fire(membrane - 1 - state.fatigue)
        fatigue = genes.rho * state.fatigue + 0.1 * spike
        return spike, {"membrane": membrane * (1 - spike), "fatigue": fatigue}


def trained(task, network=None, **options):
    return es.pretrain(task, network, **{"epochs": 30, "seed": 0, "progress": False} | options)


@pytest.mark.parametrize(
    "task",
    [
        Classification(X, Y, class_weight={1: 3}, encoder="rate"),
        Classification(X + 1e9, X > 0.5, class_weight="balanced"),
        Classification(SEQUENCES, FIRSTS[:, 0] > 0, answer="max"),
        Classification(SEQUENCES, [x[:, 0] > 0 for x in SEQUENCES]),
        Regression(SEQUENCES, FIRSTS, answer="last"),
        Regression(SEQUENCES, FIRSTS, encoder="delta"),
        Regression(SEQUENCES, STEP_TARGETS, steps=2),
    ],
)
@pytest.mark.parametrize("window", [1, 3])
def test_the_loss_is_the_training_reward(task, window):
    task.batch_size = 400
    network = task.adapt(es.Network(task.inputs, 8, task.outputs, recurrent=True, window=window))
    genes, cases = network.population(1, 0).genes, task.cases("training", RNG)
    reward = task.play([backend_named("kernel")(network, genes, np.array([0]))], cases).mean()
    loss = task.loss(Learner(network, genes[0], True, 0), cases).item()
    assert isinstance(task, Regression) - loss == pytest.approx(reward, rel=1e-4)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weight_bits": 2},
        {"sparse": True},
        {"sparse": True, "weight_bits": 4},
        {"neuron": Tiring()},
    ],
)
def test_each_kind_of_network_learns(options):
    task, network = Classification(X, Y, validation=0.25), es.Network(4, 32, 2, **options)
    genome = trained(task, network)
    assert genome.network == task.adapt(network)
    assert 0.8 < genome.fitness.values[0] == es.TaskEvaluator(task).rollout(genome).reward
    if network.sparse:
        assert genome.live_synapses <= 100  # Half of the room.
    elif network.weight_bits:
        levels = np.array(genome["hidden1.weight"])
        assert np.mean(abs(levels - np.rint(levels)) > 0.05) > 0.5


def test_a_genome_is_trained_further_and_keeps_its_synapses():
    task = Classification(X, Y)
    first = trained(task, es.Network(4, 32, 2, sparse=True), epochs=2, density=0.3)
    second, is_weight = trained(task, first, epochs=15), first.network.is_weight
    assert np.count_nonzero(first.genes[is_weight]) == 60
    np.testing.assert_array_equal(second.genes[is_weight] != 0, first.genes[is_weight] != 0)
    assert second.fitness > first.fitness


def test_evolution_continues_from_it():
    task = Classification(X, Y, validation=0.25)
    genome = trained(task)
    run = es.evolve(es.TaskEvaluator(task), start=genome, generations=2, seed=0, progress=False)
    assert run.best_score > genome.fitness.values[0] - 0.05


def test_a_seed_decides_and_torch_is_left_alone():
    task, before = Regression(X, X[:, 0]), (torch.get_rng_state(), torch.get_num_threads())
    with torch.no_grad():
        first = trained(task, epochs=2)
    assert first == trained(task, epochs=2)
    for other in ({"seed": 1}, {"batch_size": 50}, {"learning_rate": 0.01}, {"epochs": 1}):
        assert first != trained(task, **{"epochs": 2} | other)
    assert torch.equal(torch.get_rng_state(), before[0])
    assert torch.get_num_threads() == before[1]


def test_seconds_end_it_and_progress_is_shown(capsys):
    trained(Classification(X, Y), epochs=10**9, seconds=0.01, progress=True)
    shown = capsys.readouterr().err
    assert all(part in shown for part in ("Gradients train", "update", "40 validation samples"))


def test_an_interrupt_returns_what_has_been_learnt(monkeypatch):
    learn, rates = Learner.learn, []

    def interrupted(self, loss, rate):
        if len(rates) == 10:
            raise KeyboardInterrupt
        rates.append(learn(self, loss, rate))

    monkeypatch.setattr(Learner, "learn", interrupted)
    assert trained(Regression(X, X[:, 0]), epochs=1000).fitness.values[0] > 0.2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"task": es.tasks.CartPole()}, "need a target for each sample"),
        ({"network": es.Network(3, 4, 2)}, "4 inputs"),
        ({"density": 0.5}, "not sparse"),
        ({"epochs": 0}, "epochs must be at least 1"),
        ({"seconds": -1}, "seconds must be from"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        trained(**{"task": Classification(X, Y)} | arguments)


def test_a_gradient_that_is_not_finite_is_refused():
    class Rooted(Tiring):
        def step(self, genes, state, current):
            return super().step(genes, state, es.ops.sqrt(es.ops.abs(0 * current)))

    with pytest.raises(ValueError, match="is not finite"):
        trained(Classification(X, Y), es.Network(4, 8, 2, neuron=Rooted()))
