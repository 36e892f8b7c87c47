from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

import numpy as np
import pytest
from sklearn import metrics as sklearn_metrics

import evospike as es
from evospike import metrics

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 3))
CLASSES = es.tasks.Classification(X, np.where(X[:, 0] > 0, "yes", "no"), test=0.25)


def genome_for(task, seed=0):
    return task.network().population(1, seed)[0]


class Logged(metrics.Metric[None]):
    def __init__(self, label="x", case_row=(1,), row=(2,)):
        self.label, self.case_row, self.row, self.log = label, case_row, row, []

    def get_column_labels(self):
        return [self.label]

    def get_case_column_labels(self):
        return [f"case_{self.label}"]

    def create_context(self, trial):
        self.log.append("context")

    def measure_case(self, case, context):
        self.log.append((case.index, context))
        return self.case_row

    def get_results(self, context):
        self.log.append("results")
        return self.row

    def close(self):
        self.log.append("close")


def test_the_lifecycle_with_a_context_of_none():
    metric = Logged()
    results, cases = es.measure(CLASSES, genome_for(CLASSES), metric)
    assert metric.log == ["context", *((i, None) for i in range(15)), "results", "close"]
    assert results == {"x": 2}
    assert cases.to_dict("list") == {"case": list(range(15)), "case_x": [1] * 15}


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (Logged("y", case_row=(1, 2)), r"Logged.measure_case gave 2 values for the 1 columns"),
        (Logged("y", row=()), r"Logged.get_results gave 0 values for the 1 columns \['y'\]"),
        (Logged("y", row="a"), "must give a list"),
        (Logged("x"), "clash: Logged has 'x', and so does Logged"),
        (Logged("seed"), "so does the table itself"),
        (metrics.Errors, "Errors suits none of the tasks"),
        ("accuracy", "unknown metric 'accuracy'"),
        (lambda: 1 / 0, "division by zero"),
    ],
)
def test_every_metric_is_closed_once_after_a_failure(other, message):
    made, given = Logged(), Logged("z")
    with pytest.raises((ValueError, TypeError, ZeroDivisionError), match=message):
        es.measure(CLASSES, genome_for(CLASSES), [lambda: made, other, given])
    assert made.log.count("close") == given.log.count("close") == 1


def test_a_metric_given_twice_or_beside_a_failing_close_is_closed_once():
    class Stuck(Logged):
        def close(self):
            raise OSError("stuck")

    metric = Logged()
    with pytest.raises(OSError, match="stuck"):
        es.measure(CLASSES, genome_for(CLASSES), [metric, metric, Stuck("y")])
    assert metric.log == ["close"]


def test_dataclass_fields_become_columns():
    class Peak(metrics.DataclassMetric[list]):
        @dataclass
        class CaseResult:
            peak: float

        @dataclass
        class Result:
            highest: float = field(metadata={"label": "highest peak"})

        def measure(self, case, context):
            context.append(case.output.max())
            return self.CaseResult(context[-1]) if case.index else None

        def aggregate(self, context):
            return self.Result(max(context))

    genome = genome_for(CLASSES)
    peaks = genome.forward(CLASSES.splits["test"].samples.frames, CLASSES.steps).max(axis=(0, 2))
    results, cases = es.measure(CLASSES, genome, Peak)
    assert results == {"highest peak": peaks.max()}
    np.testing.assert_array_equal(cases["peak"], [np.nan, *peaks[1:]])


def test_shared_metrics_give_the_same_on_many_threads():
    shared = [metrics.Accuracy(), metrics.Reward(), metrics.Spikes(), metrics.ActivationSparsity()]
    genomes = CLASSES.network().population(16, seed=0)

    def results(genome):
        return es.measure(CLASSES, genome, shared).results

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(results, genomes)) == list(map(results, genomes))


def test_accuracy_agrees_with_scikit_learn_and_gives_silence_nothing():
    genome, test = genome_for(CLASSES), CLASSES.splits["test"]
    labels, predictions = CLASSES.classes[test.targets], CLASSES.predict(genome, test.samples)
    results, cases = es.measure(CLASSES, genome)
    assert results["accuracy"] == sklearn_metrics.accuracy_score(labels, predictions)
    assert (list(cases["label"]), list(cases["prediction"])) == (list(labels), list(predictions))
    genome["output.weight"] = 0
    assert es.measure(CLASSES, genome).results["accuracy"] == 0


@pytest.mark.parametrize("y", [100 * X[:, 0], X[:, :2]])
def test_errors_agree_with_scikit_learn(y):
    task = es.tasks.Regression(X[:40], y[:40], test=(X[40:], y[40:]))
    genome = genome_for(task)
    pair, results = (y[40:], task.predict(genome, X[40:])), es.measure(task, genome).results
    assert results["rmse"] == pytest.approx(sklearn_metrics.mean_squared_error(*pair) ** 0.5)
    assert results["mae"] == pytest.approx(sklearn_metrics.mean_absolute_error(*pair))


@pytest.mark.parametrize("backend", ["kernel", "snntorch"])
def test_costs_of_a_brain_that_can_be_counted_by_hand(backend):
    x = [np.ones((3, 1)), np.full((2, 1), 0.5), np.zeros((4, 1))]
    task = es.tasks.Classification([2 * x[0], 2 * x[1]], [0, 1], validation=0, test=(x, [0, 1, 0]))
    genome = es.Network(1, 2, 2, recurrent=True).population(1, 0)[0]
    genome["hidden1.weight"], genome["hidden1.bias"] = [[4, 0]], 0  # Only neuron 0 fires.
    genome["hidden1.recurrent"] = [[0, -1], [0, 0]]
    results, cases = es.measure(task, genome, backend=backend)
    assert cases["spikes"].tolist() == [3, 2, 0]
    # From the input, to the two outputs, and back in all steps but the first.
    assert cases["effective_acs"].tolist() == [3 + 6 + 2, 4 + 1, 0]
    assert cases["effective_macs"].tolist() == [0, 2, 0]
    assert cases["dense_ops"].tolist() == [30, 20, 40]
    assert results["activation_sparsity"] == 1 - 5 / 18
    assert results["connection_sparsity"] == 0.4
    size = es.measure(task, genome, metrics.Size).results
    assert (size["neurons"], size["synapses"], size["parameters"]) == (4, 6, 18)


def test_counts_of_episodes_agree_with_the_rollout():
    task = es.tasks.CartPole(validation_episodes=8, ticks=2)
    genome = genome_for(task)
    rollout, (results, cases) = es.TaskEvaluator(task).rollout(genome), es.measure(task, genome)
    assert cases["reward"].tolist() == rollout.rewards.tolist()
    assert cases["spikes"].tolist() == rollout.spikes.sum(axis=(0, 2)).tolist()
    operations = results["effective_acs"] + results["effective_macs"]
    assert operations / results["steps"] == pytest.approx(rollout.synops)
    wins = es.measure(task, genome, metrics.WinRate(above=np.median(rollout.rewards))).results
    assert wins["win_rate"] == np.mean(rollout.rewards > np.median(rollout.rewards))


class Louder(es.tasks.Task):
    """Each player earns its own output; the first seat has a head start."""

    inputs, outputs, players = 1, 1, 2

    def __init__(self, rivals):
        self.rivals = rivals

    def cases(self, phase, rng):
        return np.zeros((3, 1))

    def play(self, seats, cases):
        outputs = np.stack([seat.respond(cases, 1)[..., 0] for seat in seats], axis=1)
        return outputs + np.array([[0, 1, 2], [0, 0, 0]])


def constant(output):
    genome = es.Network(1, (), 1).population(1, 0)[0]
    genome["output.bias"] = output
    return genome


def test_matches_are_played_from_both_seats():
    chosen = [metrics.WinRate, metrics.Reward, metrics.Score]
    results, cases = es.measure(Louder(rivals=True), constant(1), chosen, opponent=constant(0))
    assert cases["seat"].tolist() == [0, 0, 0, 1, 1, 1]
    assert cases["won"].tolist() == [True] * 4 + [False] * 2
    assert results == {"win_rate": 4 / 6, "draw_rate": 1 / 6, "reward": 1.5, "score": 1.5}
    with pytest.raises(ValueError, match="needs an opponent"):
        es.measure(Louder(rivals=True), constant(1))


def test_a_team_earns_its_mean_and_pays_its_sum():
    results, _ = es.measure(Louder(rivals=False), [constant(1), constant(4)])
    assert (results["reward"], results["dense_ops"]) == (3, 2)
    assert es.measure(Louder(rivals=False), constant(1)).results["reward"] == 1.5


def test_a_side_pays_for_all_of_its_agents():
    simple_tag = pytest.importorskip("mpe2.simple_tag_v4")
    task = es.tasks.PettingZoo(
        lambda: simple_tag.parallel_env(max_cycles=3), rivals=True, validation_episodes=2
    )
    team = [genome_for(role) for role in task.roles]
    cases = es.measure(task, team, opponent=team).cases
    hunters, prey = (r.spikes for r in es.TaskEvaluator(task).rollouts(team))
    wanted = [hunters[:, :3].sum(), hunters[:, 3:].sum(), prey[:, 0].sum(), prey[:, 1].sum()]
    assert cases["spikes"].tolist() == wanted


def test_low_bit_and_direct_weights_are_counted_as_they_are_used():
    network = CLASSES.adapt(es.Network(3, 16, 2, direct=True, weight_bits=2))
    genome = network.population(1, seed=0)[0]
    results, rollout = (
        es.measure(CLASSES, genome).results,
        es.TaskEvaluator(CLASSES).rollout(genome),
    )
    operations = results["effective_acs"] + results["effective_macs"]
    assert operations / results["steps"] == pytest.approx(rollout.synops)
    assert results["connection_sparsity"] > 0


@pytest.mark.parametrize("shape", [(40, 6), (40, 10, 6)])
@pytest.mark.parametrize("density", [0.05, 0.5])
def test_inputs_of_0_and_1_are_spikes_under_any_scaling(shape, density):
    x = np.random.default_rng(0).random(shape) < density
    task = es.tasks.Classification(x, np.arange(40) % 2, test=0.25)
    genome = task.adapt(es.Network(6, (), 2)).population(1, 0)[0]
    unscaled = es.Genome(replace(genome.network, input_offset=0, input_scale=1), genome.genes)
    scaled, plain = (
        es.measure(task, g, [metrics.SynapticOperations()]).results for g in (genome, unscaled)
    )
    assert scaled == plain
    assert scaled["effective_macs"] == 0 < scaled["effective_acs"] < scaled["dense_ops"]


def test_the_packed_size_stands_beside_the_footprint():
    task = es.tasks.Classification(np.eye(100, 64), np.arange(100) % 10, test=0.2)

    def size(**options):
        genome = es.Network(64, 64, 10, interface=task.interface(), **options).population(1, 0)[0]
        return es.measure(task, genome, [metrics.Size()]).results

    weights, others = 64 * 64 + 64 * 10, 3 * 64 + 2 * 10
    assert size()["packed_bytes"] == 4 * (weights + others)
    small = size(weight_bits=4, input_offset=1, input_scale=2)
    assert small["packed_bytes"] == weights // 2 + 4 * (others + 2 + 2 * 64) == 3736
    assert small["footprint_bytes"] > 4 * weights
