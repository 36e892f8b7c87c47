"""Whether delays, plasticity, convolution and evolving under mismatch pay, each beside a control
that gets the same time.

Every figure is a test score. The outside data lie in one folder, as `gauntlet_data.py` describes;
`braille` also needs a clone of github.com/neuromorphs/NIR there (BSD 3-clause licence).
"""

import argparse
import sys
import warnings
from pathlib import Path

import numba
import numpy as np
from gauntlet_data import fashion_mnist, from_scikit_learn, spoken_digits, yin_yang
from sklearn.datasets import load_digits

import evospike as es


def evolved(task, network, seed, seconds, start=None):
    evaluator, stop = es.TaskEvaluator(task), es.TimeLimit(seconds)
    run = es.evolve(evaluator, network, start=start, stop=stop, seed=seed, progress=False)
    return evaluator.rollout(run.best).reward


def race(title, task, networks, options, seconds, train=evolved):
    for name, network in networks.items():
        scores = [train(task, network, seed, seconds * options.time) for seed in options.seeds]
        print(f"{title}, {name}:", *(f"{score:.1%}" for score in scores), flush=True)


def cues(samples, gap, rng):
    """Two cues of 10 steps, `gap` steps apart, each on 4 of 16 noisy inputs; and their XOR."""
    first, second = rng.integers(2, size=(2, samples))
    chance, rows = np.full((samples, gap + 20, 4, 4), 0.02), np.arange(samples)
    chance[rows, :10, first] = chance[rows, -10:, 2 + second] = 0.5
    return np.float32(rng.random(chance.shape) < chance).reshape(samples, -1, 16), first ^ second


def xor(options):
    for gap in (50, 200):
        rng = np.random.default_rng(0)
        task = es.tasks.Classification(*cues(2000, gap, rng), test=cues(1000, gap, rng))
        networks = {
            "delays": es.Network(16, es.Layer(32, delays=gap + 20), 2),
            "control": task.network(),
        }
        race(f"XOR at a gap of {gap}", task, networks, options, 60)


def digits(options):
    x, y, *test = spoken_digits(options.data)
    task = es.tasks.Classification(x, y, test=tuple(test))
    networks = {
        "32 neurons with delays": es.Network(40, es.Layer(32, delays=16), 10),
        "32 adaptive neurons": es.Network(40, 32, 10, neuron="adaptive"),
        "control of 64": es.Network(40, 64, 10),
        "the default, with a window": task.network(),
    }
    race("spoken digits", task, networks, options, 60)


class Bandit(es.tasks.CompiledTask):
    """Each step shows one of 4 cues, for which one of 2 arms pays. Which one is drawn for each
    life, and is reversed at an unknown step. A player who always knew it would earn 1."""

    actions, max_steps = es.tasks.Actions.discrete(2), 200

    def reset(self, rng):
        """The state is the step, the step of the reversal, each cue's arm and each step's cue."""
        shown = rng.integers(4, size=201)
        return np.r_[0, rng.integers(50, 150), rng.integers(2, size=4), shown], np.eye(4)[shown[0]]

    @staticmethod
    @numba.njit
    def step(state, action, observation, reward):
        now, cue = int(state[0]), int(state[6 + int(state[0])])
        reward[0] = ((action[0] == state[2 + cue]) == (now < state[1])) / 200
        observation[cue] = 0
        observation[int(state[7 + now])] = 1
        state[0] += 1
        return False


def bandit(options):
    learning = es.Connection("hidden1", "output", plasticity=es.Hebbian(gate=-1))
    networks = {
        "plastic": es.Network(5, 16, 2, connections=learning),
        "control": es.Network(5, 16, 2),
    }
    race("bandit", es.with_last_reward(Bandit()), networks, options, 60)


def fashion(options):
    def pretrained(task, network, seed, seconds):
        start = es.pretrain(task, network, seconds=0.8 * seconds, seed=seed, progress=False)
        return evolved(task, None, seed, 0.2 * seconds, start)

    x, y, *test = fashion_mnist(options.data)
    task = es.tasks.Classification(x, y, test=tuple(test))
    hidden = es.Conv(16, 5, stride=2, padding=2), es.Conv(32, 3, stride=2, padding=1), 128
    networks = {"Conv": es.Network((1, 28, 28), hidden, 10), "control": es.Network(784, 256, 10)}
    race("Fashion-MNIST", task, networks, options, 300, pretrained)


def mismatch(options):
    """Each champion's score on an ideal device, and on many with a mismatch of 30%."""

    def tested_often(x, y, *test):
        return es.tasks.Classification(x, y, test=tuple(np.repeat(part, 20, 0) for part in test))

    tasks = {
        "Pendulum": es.tasks.Pendulum(),
        "Yin-Yang": tested_often(*yin_yang(options.data)),
        "digits": tested_often(*from_scikit_learn(load_digits, True)),
    }
    for title, task in tasks.items():
        ideal, faulty = map(es.TaskEvaluator, (task, es.with_imperfections(task, mismatch=0.3)))
        for name, evaluator in {"evolved under mismatch": faulty, "control": ideal}.items():
            scores, stop = [], es.TimeLimit(15 * options.time)
            for seed in options.seeds:
                best = es.evolve(evaluator, stop=stop, seed=seed, progress=False).best
                scores.append(
                    f"{ideal.rollout(best).reward:.4g} to {faulty.rollout(best).reward:.4g}"
                )
            print(f"{title}, {name}:", ", ".join(scores), flush=True)


def braille(options):
    """The paper's network on random spikes, against the tests' own stepper of NIR files.

    It then evolves to keep its output rates with fewer spikes.
    """
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    import nir
    from test_export import traces_of

    path = options.data / "NIR/paper/03_rnn/braille_noDelay_bias_zero.nir"
    genome, graph = es.from_nir(path), nir.read(path)
    x = np.float32(np.random.default_rng(0).random((256, 600, 12)) < np.linspace(0.01, 0.1, 12))
    graph.metadata, output = {"dt": 1e-4}, genome.forward(x)
    agreement = (traces_of(graph, x)["output"] == output).mean()
    print(f"Braille, {genome.network}: {agreement:.4%} of its outputs agree with the stepper's")

    def thrift(rollout):
        change = np.square(rollout.output.mean(axis=0) - rates).mean() / rates.var()
        return -rollout.spike_count / spikes - change

    evaluator = es.CustomEvaluator(thrift, es.tasks.Probe(x[:, :16]))
    spikes, rates = evaluator.rollout(genome).spike_count, output[:, :16].mean(axis=0)
    for seed in options.seeds:
        settings = {"stop": es.TimeLimit(20 * options.time), "seed": seed, "progress": False}
        run = es.evolve(evaluator, algorithm=es.ES(32, sigma=0.1), start=genome, **settings)
        print(f"  evolved, its score on 16 of the samples goes from -1 to {run.best_score:.3f}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (xor, digits, bandit, fashion, mismatch, braille)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=parts, help=", ".join(parts))
    parser.add_argument("--data", type=Path, default=Path("data"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--time", type=float, default=1, help="multiplies each row's seconds")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "The result is no")
    for name in options.parts:
        parts[name](options)
