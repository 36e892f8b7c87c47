"""The defaults for environments with many analog inputs."""

from functools import cache, partial

import gymnasium
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from small_runs import outcome

import evospike as es
from evospike.search.shaping import by_best_pairs
from evospike.search.standardising import Statistics

INPUTS, STEPS = 8, 12


class Runner(gymnasium.Env):
    """Gains speed by matching its push to the ground ahead, and is paid a bonus for standing.

    Args:
        drift: How far the last sensor's reading moves off zero once it runs.
        pay: For each unit of speed. It is all penalties where this is 0.
    """

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (INPUTS,))
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self, drift=0.0, pay=1.0, bonus=2.0):
        self.drift, self.pay, self.bonus = drift, pay, bonus

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left, self.pace = STEPS, 0.0
        return self._look(), {}

    def step(self, action):
        self.left -= 1
        gain = float(action[0] * (self.ground[0] - self.ground[1]))
        self.pace = max(0.0, self.pace + 0.2 * (gain - self.pace) - 0.1)
        reward = self.bonus + self.pay * gain - 0.01 * float(action[0]) ** 2
        return self._look(), reward, False, not self.left, {"reward_survive": self.bonus}

    def _look(self):
        self.ground = self.np_random.normal(size=INPUTS)
        return self.ground + self.drift * self.pace * np.eye(INPUTS)[-1]


def evolve(task=None, network=None, **options):
    options = {"generations": 6, "seed": 0, "progress": False} | options
    return es.evolve(es.TaskEvaluator(task or es.tasks.Gym(Runner)), network, **options)


def brief():
    return es.tasks.Gym(Runner, validation_episodes=6)


def rewards(task, genome, phase):
    cases = task.cases(phase, np.random.default_rng(0))
    del cases[1:]
    brains = es.backends.KernelBrains(genome.network, genome.genes[None], np.arange(1))
    return task.play([brains], cases).item()


@pytest.mark.parametrize(
    ("neuron", "hidden"),
    [("leaky", 64), ("leaky", (48, 32)), ("synaptic", 32), ("adaptive", 64), ("izhikevich", 64)],
)
def test_few_episodes_teach_any_stack_of_neurons(neuron, hidden):
    run = evolve(network=es.Network(INPUTS, hidden, 1, neuron=neuron), generations=40)
    best_possible = STEPS * 2 / np.pi**0.5
    assert len(run.population) < 32
    assert run.best_score - 2 * STEPS > 0.5 * best_possible


def test_the_default_brain_starts_out_nearly_linear_and_has_no_path_round_its_neurons():
    genome = evolve(generations=1).population[0]
    x = np.random.default_rng(0).normal(size=(200, INPUTS))
    ticks = genome.network.interface["ticks"]
    outputs = np.asarray(genome.forward(x, steps=4 * ticks))[ticks:].mean(axis=0)
    _, residual, *_ = np.linalg.lstsq(np.c_[x, np.ones(200)], outputs)
    assert residual < 0.1 * len(x) * outputs.var()
    assert not genome.network.direct


def test_networks_that_remember_keep_one_tick_and_given_ticks_stay():
    task = es.tasks.Gym(Runner)
    others = {
        "recurrent": True,
        "window": 4,
        "sparse": True,
        "weight_bits": 4,
        "frozen": "output.*",
    }
    for name, value in others.items():
        assert task.adapt(es.Network(INPUTS, 8, 1, **{name: value})).interface["ticks"] == 1
    for layer in (es.Layer(8, delays=3), es.Layer(8, plasticity="hebbian")):
        assert task.adapt(es.Network(INPUTS, layer, 1)).interface["ticks"] == 1
    assert task.network().interface["ticks"] > 1
    assert es.tasks.Gym(Runner, ticks=1).network().interface["ticks"] == 1
    assert type("Brief", (es.tasks.Gym,), {"ticks": 4})(Runner).network().interface["ticks"] == 4
    assert es.tasks.Gym("CartPole-v1").network().interface["ticks"] == 1


def test_the_search_follows_inputs_that_drift_and_the_champion_carries_their_statistics(tmp_path):
    task = es.tasks.Gym(partial(Runner, drift=300))
    run = evolve(task, generations=50)
    assert run.best_score - 2 * STEPS > 0.8 * STEPS * 2 / np.pi**0.5
    run.best.save(tmp_path / "champion.npz")
    policy = es.tasks.Gym(partial(Runner, drift=300)).policy(
        es.Genome.load(tmp_path / "champion.npz")
    )
    rollout, environment = es.TaskEvaluator(task).rollout(run.best), Runner(drift=300)
    seen, total = environment.reset(seed=rollout.cases[0])[0], 0
    for _ in range(STEPS):
        seen, reward, *_ = environment.step(policy(seen))
        total += reward
    assert total == rollout.rewards[0]


@cache
def guided():
    task = es.tasks.Gym(Runner)
    return task.network(), task.guidance(task.network(), None, np.random.default_rng(0)).sources


@given(seed=st.integers(0, 99), steps=st.integers(0, 5000), spread=st.floats(0, 20))
def test_standardised_points_and_genes_give_the_same_currents(seed, steps, spread):
    rng, (network, sources) = np.random.default_rng(seed), guided()
    x = rng.normal(size=INPUTS) + spread * rng.normal(size=(steps, INPUTS))
    moments = np.array([(x**power).sum(axis=0) for power in range(3)])
    statistics, points = Statistics(moments, moments), 0.1 * network.fresh_genes(2, rng)
    points = network.clipped(points)
    genes = statistics.genes(network, sources, points.copy())
    assert statistics.points(network, sources, genes.copy()) == pytest.approx(points, abs=1e-4)
    if steps > 4000 and spread > 1:
        before, after = (network.layers[0].of(each[0]) for each in (points, genes))
        wanted = (x - x.mean(axis=0)) / x.std(axis=0) @ before["weight"] + before["bias"]
        assert x @ after["weight"] + after["bias"] == pytest.approx(wanted, abs=0.03)


@pytest.mark.parametrize("gives_network", [False, True])
def test_a_resumed_run_is_exact(tmp_path, gives_network):
    network, task = es.Network(INPUTS, 16, 1) if gives_network else None, brief()
    whole = outcome(evolve(task, network, generations=25))
    evolve(task, network, generations=17, folder=tmp_path)
    assert outcome(evolve(brief(), generations=25, folder=tmp_path, resume=True)) == whole


def test_a_run_on_workers_is_exact():
    assert outcome(evolve(brief(), generations=11, workers=2)) == outcome(
        evolve(brief(), generations=11)
    )


def test_a_continued_run_goes_on_from_its_champion():
    task = es.tasks.Gym(partial(Runner, drift=3))
    first = evolve(task, generations=30)
    second = evolve(task, start=first.best, generations=4)
    assert second.history["mean"].mean() > first.history["mean"][-10:].mean() - 4
    assert second.best_score >= first.best_score


def test_validation_takes_at_most_a_tenth_of_the_steps_unless_a_frequency_is_given():
    def share(run):
        checks = run.history.validation.count()
        return checks, checks * 24 * STEPS / run.steps

    checks, spent = share(evolve(es.tasks.Gym(Runner, max_steps=STEPS), generations=70))
    assert checks > 2
    assert spent <= 0.1
    assert share(evolve(generations=20, eval_frequency=5))[0] == 4


def test_standing_still_earns_nothing_in_training_alone():
    task = es.tasks.Gym(Runner)
    idle = task.network().population(1, 0)[0]
    idle["output.weight"] = idle["output.bias"] = 0
    assert rewards(task, idle, "training") == 0
    assert rewards(task, idle, "validation") == rewards(task, idle, "test") == 2 * STEPS
    assert rewards(es.tasks.Gym(Runner, shaped=False), idle, "training") == 2 * STEPS
    assert rewards(es.tasks.Gym(Runner, pay=0), idle, "training") == 2 * STEPS


def test_a_robot_that_outruns_its_bonus_trains_on_the_plain_reward():
    champion = evolve(generations=30).best
    shaped, plain = (es.tasks.Gym(Runner, pay=20, shaped=flag) for flag in (True, False))
    assert rewards(shaped, champion, "training") == pytest.approx(
        rewards(plain, champion, "training")
    )
    assert rewards(plain, champion, "training") > 4 * STEPS


@pytest.mark.parametrize(
    ("name", "is_shaped"),
    [("Hopper", True), ("Ant", True), ("InvertedDoublePendulum", False), ("Swimmer", False)],
)
def test_a_robots_bonus_is_cut_only_where_it_is_not_the_goal(name, is_shaped):
    shaped, plain = (es.tasks.Gym(f"{name}-v5", max_steps=60, shaped=s) for s in (True, False))
    idle = shaped.network().population(1, 0)[0]
    idle["output.weight"] = idle["output.bias"] = 0
    assert (rewards(shaped, idle, "training") < rewards(plain, idle, "training") - 9) == is_shaped


def test_the_step_follows_the_best_pairs_and_shuns_infeasible_genomes():
    leads, variance = by_best_pairs(np.array([9.0, 5, 0, -1000, 6, 8, 1, 2]))
    assert (leads.tolist(), variance) == ([2, 0, -1, 0], np.var([9, 5, 6, 8]))
    leads, variance = by_best_pairs(np.array([1, -np.inf, -np.inf, -np.inf]))
    assert (np.sign(leads).tolist(), np.isfinite(variance)) == ([1, 0], True)


def test_the_search_does_not_depend_on_the_units_of_the_score():
    runs = [
        es.evolve(es.CustomEvaluator(score, brief()), generations=8, seed=0, progress=False)
        for score in (lambda rollout: rollout.reward, lambda rollout: 1024 * rollout.reward)
    ]
    assert runs[0].best == runs[1].best


def test_a_replay_follows_the_robot(tmp_path, monkeypatch):
    cameras = set()

    def render(self):
        cameras.add(self.model.camera(self.mujoco_renderer.camera_id).name)
        return np.zeros((8, 8, 3), np.uint8)

    monkeypatch.setattr("gymnasium.envs.mujoco.MujocoEnv.render", render)
    task = es.tasks.Gym("Hopper-v5", max_steps=5)
    es.plots.replay(task, task.network().population(1, seed=0)[0], tmp_path / "gait.gif")
    assert cameras == {"track"}


def test_a_robot_may_play_in_its_own_way():
    class Direct(es.tasks.Gym):
        def scaling(self):
            return None

        def play(self, seats, cases):
            return seats[0].respond(np.ones((1, self.inputs)), steps=8)[..., 0]

    run = es.evolve(es.TaskEvaluator(Direct(Runner)), generations=3, seed=0, progress=False)
    assert run.history["max"].iloc[-1] > 0
