"""The compiled games, against the packages whose rules they follow."""

import numba
import numpy as np
import pytest
from layouts import compiled_step
from mpe2 import simple_spread_v4

import evospike as es
from evospike.backends import KernelBrains


@pytest.fixture(scope="module")
def volleyball():
    with np.printoptions():  # The package changes them.
        from slimevolleygym import SlimeVolleyEnv
    return SlimeVolleyEnv()


def serve_from(environment, seed):
    """Makes slimevolleygym draw the serves that `SlimeVolley.reset` draws from this seed."""
    environment.game.np_random = np.random.default_rng(seed)
    return environment.reset()


def chase(observation, rng):
    """Buttons that often reach the ball, so that games hold every kind of bounce."""
    gap = observation[0] - observation[4] - observation[6] / 8 - 0.06
    buttons = np.array([gap > 0.03, gap < -0.03, observation[5] < 0.5])
    return buttons ^ (rng.random(3) < 0.1)


def test_slime_volley_follows_slimevolleygym_step_by_step(volleyball):
    task, rng, net_bounces, winners = es.tasks.SlimeVolley(), np.random.default_rng(0), 0, set()
    for seed in range(12):
        state, seen = task.reset(np.random.default_rng(seed))
        np.testing.assert_allclose(seen[:12], serve_from(volleyball, seed))
        done = False
        while not done:
            right, left, reward = chase(seen[:12], rng), chase(seen[12:], rng), np.zeros(2)
            done = compiled_step(task, state, np.hstack([right, left]).astype(float), seen, reward)
            theirs, point, ended, info = volleyball.step(right, left)
            assert np.abs(seen - np.hstack([theirs, info["otherObs"]])).max() < 1e-9
            assert (*reward, done) == (point, -point, ended)
            # Every bounce magnifies rounding errors, so each step starts from their ball.
            ball = volleyball.game.ball
            state[8:12] = ball.x, ball.y, ball.vx, ball.vy
            net_bounces += abs(ball.x) == pytest.approx(1 + 0.1 / 30)
        winners.add(point)
    assert net_bounces
    assert winners == {-1, 1}


@pytest.mark.parametrize("players", [1, 3, 5])
def test_spread_follows_mpe2_step_by_step(players):
    task, environment = es.tasks.Spread(players), simple_spread_v4.parallel_env(N=players)
    rng, collisions = np.random.default_rng(0), 0
    for seed in range(8):
        state, seen = task.reset(np.random.default_rng(seed))
        theirs, _ = environment.reset(seed=seed)
        for _ in range(task.max_steps):
            np.testing.assert_allclose(seen, np.hstack(list(theirs.values())), atol=1e-5)
            action, reward = rng.integers(5, size=players), np.zeros(players)
            assert not compiled_step(task, state, action.astype(float), seen, reward)
            theirs, rewards, *_ = environment.step(dict(zip(theirs, action, strict=True)))
            np.testing.assert_allclose(reward, list(rewards.values()), atol=1e-7)
            collisions += len(set(rewards.values())) > 1
        assert not environment.agents
    assert collisions or players == 1


class OneVolley(es.tasks.SlimeVolley):
    def cases(self, phase, rng):
        return super().cases("training", np.random.default_rng(5))


def test_policies_earn_their_slime_volley_score_in_slimevolleygym(volleyball):
    task = OneVolley(episodes=1, training_steps=3000, drills=0, possession_cost=0)
    population, scores = task.network().population(8, seed=0), []
    for pair in zip(population[::2], population[1::2], strict=True):
        right, left = map(task.policy, pair)
        seen = serve_from(volleyball, 5)
        other, total, done = volleyball.game.agent_left.getObservation(), 0, False
        while not done:
            seen, point, done, info = volleyball.step(right(seen), left(other))
            other, total = info["otherObs"], total + point
        scores.append(es.TaskEvaluator(task).evaluate_competitive(*pair))
        assert scores[-1] == {"genome1_score": total, "genome2_score": -total}
    assert len({score["genome1_score"] for score in scores}) > 1


def test_compiled_spread_and_pettingzoo_give_a_team_the_same_rewards():
    class Compiled(es.tasks.Spread):
        def cases(self, phase, rng):
            return super().cases("training", np.random.default_rng(7))

    class Outside(es.tasks.PettingZoo):
        def cases(self, phase, rng):
            return [7]

    tasks = Compiled(episodes=1), Outside(simple_spread_v4.parallel_env)
    team = list(tasks[0].network().population(3, seed=0))
    ours, theirs = (es.TaskEvaluator(t).evaluate_team(team)["individual_scores"] for t in tasks)
    assert ours == pytest.approx(theirs)


@pytest.mark.parametrize("game", [es.tasks.SlimeVolley, es.tasks.Spread])
def test_a_line_up_scores_the_same_alone_in_a_batch_and_step_by_step(game):
    task = game(episodes=20, validation_episodes=20)
    population = task.network().population(6, seed=1)
    cases = task.cases("training", np.random.default_rng(0))
    lineups = np.random.default_rng(0).integers(6, size=(5, task.players))

    def play(rows, genes):
        seats = [KernelBrains(population.network, genes(), column) for column in rows.T.copy()]
        return task.play(seats, cases)

    shared = population.genes
    together = play(lineups, lambda: shared)
    assert len(np.unique(together.sum(axis=2))) > 3
    np.testing.assert_array_equal(play(lineups[3:4], lambda: shared), together[3:4])
    # Seats with separate gene matrices cannot share the fused loop.
    np.testing.assert_allclose(play(lineups, shared.copy), together)


def test_only_training_games_are_cut_short():
    task = es.tasks.SlimeVolley(training_steps=50)
    lengths = {}

    def note(rollout):
        lengths[evaluator.phase] = rollout.lengths
        return rollout.reward

    evaluator = es.CustomEvaluator(note, task)
    es.evolve(evaluator, algorithm=es.GA(4), generations=1, seed=0, progress=False)
    assert set(lengths["training"]) == {50}
    assert lengths["validation"].min() > 200


def test_drills_begin_in_mid_rally_and_only_in_training():
    def balls(phase, **options):
        cases = es.tasks.SlimeVolley(**options).cases(phase, np.random.default_rng(0))
        np.testing.assert_allclose(cases.observations[:, 4:8], cases.states[:, 8:12] / 10)
        return cases.observations[:, 4]

    assert np.count_nonzero(balls("training", drills=0.75, episodes=16)) == 12
    assert not balls("training", drills=0).any()
    assert not balls("validation", drills=1).any()


def test_possession_costs_the_player_whose_side_the_ball_is_on():
    task, reward = es.tasks.SlimeVolley(possession_cost=0.25), np.zeros(2)
    state, seen = task.reset(np.random.default_rng(0))
    compiled_step(task, state, np.zeros(6), seen, reward)
    assert not reward.any()  # The serve is not yet in play.
    state[8], state[12] = 10, 0
    compiled_step(task, state, np.zeros(6), seen, reward)
    assert reward.tolist() == [-0.25, 0.25]


def test_rewards_are_shaped_only_in_training():
    def are_whole_points(phase, **options):
        task = es.tasks.SlimeVolley(**options)
        population = task.network().population(2, seed=0)
        seats = [KernelBrains(population.network, population.genes, np.array([n])) for n in (0, 1)]
        rewards = task.play(seats, task.cases(phase, np.random.default_rng(0)))
        assert rewards.any()
        assert not rewards.sum(axis=1).any()
        return (rewards == rewards.round()).all()

    assert not are_whole_points("training")
    assert are_whole_points("validation")
    assert are_whole_points("test")
    assert are_whole_points("training", shaping=False)
    assert are_whole_points("training", possession_cost=0)
    assert not are_whole_points("test", possession_cost=0.001)


@pytest.mark.parametrize("players", [1, 4])
@pytest.mark.parametrize(
    "options",
    [
        {"hidden": ()},
        {"hidden": 3},
        {"hidden": (40, 4), "recurrent": True, "direct": True},
        {"hidden": 40, "window": 2},
        {"hidden": 40, "neuron": "izhikevich"},
        {"hidden": 40, "readout": "spikes"},
        {"hidden": 40, "weight_bits": 2},
    ],
    ids=str,
)
def test_a_game_guides_the_search_of_any_network(players, options):
    task, rng = es.tasks.Spread(players), np.random.default_rng(0)
    network = task.adapt(es.Network(task.inputs, outputs=task.outputs, **options))
    founder = network.fresh_genes(1, rng)[0]
    if fresh := task.guidance(network, None, rng):
        np.testing.assert_array_equal(network.clipped(fresh.start.copy()), fresh.start)
        np.testing.assert_array_equal(task.guidance(network, founder, rng).start, founder)
    assert bool(fresh) != ("readout" in options or "weight_bits" in options)


def test_a_team_learns_to_spread():
    evaluator = es.TaskEvaluator(es.tasks.Spread(validation_episodes=128))
    run = es.evolve(evaluator, generations=60, seed=0, progress=False)
    assert len(run.best_team) == 3
    assert evaluator.evaluate_team(run.best_team)["team_score"] > -21  # Random play earns -27.


class NearestGuess(es.tasks.CompiledTask):
    players, rivals, max_steps = 2, True, 10
    actions = es.tasks.Actions.continuous(-1, 1)

    def reset(self, rng):
        target = rng.uniform(-1, 1)
        return [target], [target, target]

    @staticmethod
    @numba.njit
    def step(state, action, observation, reward):
        reward[0] = abs(action[1] - state[0]) - abs(action[0] - state[0])
        reward[1] = -reward[0]
        return False


def test_a_users_own_compiled_game_is_played_competitively():
    run = es.evolve(es.TaskEvaluator(NearestGuess()), generations=60, seed=0, progress=False)
    assert isinstance(run.schedule, es.Competitive)
    assert run.best_score > 0


@pytest.mark.parametrize(
    ("task", "schedule", "message"),
    [
        (es.tasks.SlimeVolley(), es.Solo(), "use Competitive or Teams"),
        (es.tasks.SlimeVolley(), es.Teams(), "rivals and not a team"),
        (es.tasks.Spread(), es.Competitive(), "games of 2, not of 3"),
        (es.tasks.Spread(), es.Teams(team_size=2), "3 players, but team_size is 2"),
    ],
)
def test_a_schedule_that_does_not_fit_the_game_is_refused(task, schedule, message):
    with pytest.raises(ValueError, match=message):
        es.evolve(es.TaskEvaluator(task), schedule=schedule, progress=False)


def test_a_team_of_the_wrong_size_is_refused():
    task = es.tasks.Spread()
    with pytest.raises(ValueError, match="needs 3 players, not 2"):
        es.TaskEvaluator(task).evaluate_team(list(task.network().population(2, seed=0)))
