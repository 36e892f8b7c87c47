"""Every option and every assignment takes effect, or is refused."""

import inspect
import random
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest
from deap import tools
from matplotlib.figure import Figure

import evospike as es
from evospike.metrics import PerEtypeLPEvaluator, Ranking, WinRate

NETWORK = es.Network(4, 5, 2)
X = np.random.default_rng(0).normal(1, 2, size=(12, 3, 4))
GAUSSIAN = partial(tools.mutGaussian, mu=0, sigma=0.1, indpb=0.5)
POLE = es.TaskEvaluator(es.tasks.CartPole(episodes=2))
RANKS = {"likes": [1, 4], "knows": [2, 2]}


def genome(network=NETWORK):
    return network.population(1, seed=0)[0]


def pruned(network=NETWORK):
    thinned = genome(network)
    thinned["hidden1.weight", :2] = 0
    return thinned


def searched(algorithm, generations=8):
    """The genes after a short search, whose validation never improves."""
    if algorithm.network is None:
        algorithm.start(NETWORK, 0, [pruned()])
    for _ in range(generations):
        algorithm.tell(-np.abs(algorithm.ask().genes).sum(axis=1) - 100 * algorithm.generation)
        algorithm.review(0)
    algorithm.tell(np.arange(len(genes := algorithm.ask().genes)))
    return genes.tolist()


class Rivalry(es.BaseEvaluator):
    def evaluate_single(self, genome):
        return genome[0]

    def evaluate_competitive(self, first, second):
        return {
            "genome1_score": first[0] + 9 * first[1] * second[2],
            "genome2_score": second[0] + 9 * second[1] * first[2],
        }

    def evaluate_team(self, team):
        scores = [member[0] * team[0][1] for member in team]
        return {"team_score": max(scores), "individual_scores": scores}


def evolved(**options):
    usual = {"evaluator": POLE, "network": NETWORK, "algorithm": es.GA(6), "generations": 4}
    run = es.evolve(**usual | {"eval_frequency": 2, "seed": 0, "progress": False} | options)
    return str([run.history.drop(columns="seconds").values.tolist(), run.population.genes.tolist()])


def scheduled(schedule):
    return evolved(evaluator=Rivalry(), schedule=schedule, generations=8, eval_frequency=1)


def stops(rule):
    return [rule.update(score) for score in (9, 1, 2, 3, 3.5, 3.6, 2.5, 3.4, 1, 1, 1)]


def answers(network):
    return genome(network).forward(X[..., : network.inputs]).tolist()


def tracked(tracker):
    scores = [tracker.evaluate(RANKS, RANKS, step)[0] for step in range(5)]
    stopped = [tracker.do_early_stop(score) for score in scores]
    name = tracker.metric_list[0]
    stopped += [tracker.do_early_stop({name: {"likes": v, "knows": 0}}) for v in (5, 9, 7, 6.5)]
    return tracker.best_val_score, stopped, tracker.do_eval(3)


def scored(toolbox):
    random.seed(0)
    return toolbox.evaluate(toolbox.individual())


def drawn(ax):
    shapes = [(c.get_paths()[0].vertices.tolist(), len(c.get_paths())) for c in ax.collections]
    bars = [bar.get_width() for bar in ax.patches]
    return str([ax.get_xlabel(), [line.get_xydata().tolist() for line in ax.lines], shapes, bars])


def plot(function, subject):
    def draw(**options):
        ax = Figure().subplots()
        assert function(subject(), ax=ax, **options) is ax
        return ax

    return draw


@cache
def study():
    tasks = {"pole": POLE.task, "pendulum": es.tasks.Pendulum()}
    conditions = {"a": {"algorithm": es.GA(4), "generations": 2, "eval_frequency": 1}}
    return es.study(conditions, tasks, seeds=3, progress=False)


def front():
    both = es.CustomEvaluator(lambda r: tuple(r.genome[:2]), directions=("max", "min"))
    return es.evolve(both, NETWORK, es.NSGA2(4), generations=1, seed=0, progress=False)


def won(metric):
    game = es.tasks.SlimeVolley()
    player = genome(game.network())
    return es.measure(game, player, [metric], opponent=player).results


def rollout():
    return POLE.rollout(genome())


BREEDING = {"population_size": 10, "sigma": 0.1, "crossover_rate": 0.9}
# For each class or function: how to make it, what to observe, and another value for each option.
OPTIONS = {
    es.Network: (
        partial(es.Network, inputs=4, hidden=5, outputs=2),
        lambda network: (
            answers(network),
            network.interface,
            network.segments,
            network.input_shape,
        ),
        {"inputs": 3, "hidden": (5, 5), "outputs": 3, "neuron": "synaptic", "recurrent": True}
        | {"reset": "subtract", "readout": "spikes", "sparse": True, "direct": True}
        | {"weight_bits": 2, "input_offset": 1, "input_scale": 2, "interface": {"ticks": 2}}
        | {"window": 3, "connections": es.Connection("output", "hidden1"), "input_shape": (1, 4)}
        | {"frozen": "*.bias", "tied": "*.beta"},
    ),
    es.Genome.converted: (
        genome().converted,
        lambda converted: converted.network,
        {"sparse": True, "direct": True, "weight_bits": 3, "frozen": "*.bias", "tied": "*.beta"},
    ),
    es.Network.population: (
        partial(NETWORK.population, size=2, seed=0),
        list,
        {"size": 3, "seed": 1},
    ),
    es.ES: (
        partial(es.ES, population_size=32),
        searched,
        {"population_size": 10, "sigma": 0.1, "learning_rate": 0.1, "weight_decay": 0.5}
        | {"restart_after": 3, "keep_structure": True, "low_rank": True},
    ),
    es.GA: (
        partial(es.GA, population_size=8),
        searched,
        BREEDING
        | {"tournament_size": 1, "elites": 3}
        | {"select": tools.selWorst, "mate": tools.cxOnePoint, "mutate": GAUSSIAN},
    ),
    es.NSGA2: (partial(es.NSGA2, population_size=8), searched, BREEDING),
    es.CMAES: (
        partial(es.CMAES, population_size=8),
        searched,
        {"population_size": 10, "sigma": 0.1},
    ),
    es.RandomSearch: (es.RandomSearch, searched, {"population_size": 10}),
    es.EarlyStop: (
        partial(es.EarlyStop, rounds=2, burnin_rounds=1),
        stops,
        {"rounds": 3, "burnin_rounds": 0, "strategy": "consecutive_increase"}
        | {"min_improvement": 0.5, "higher_is_better": False},
    ),
    es.Target: (partial(es.Target, score=1e9), lambda rule: evolved(stop=rule), {"score": 0}),
    es.StepLimit: (
        partial(es.StepLimit, steps=10**9),
        lambda rule: evolved(stop=rule),
        {"steps": 1},
    ),
    es.TimeLimit: (
        partial(es.TimeLimit, seconds=1e6),
        lambda rule: evolved(stop=rule),
        {"seconds": 0},
    ),
    es.Teams: (
        es.Teams,
        scheduled,
        {"team_size": 3, "members": "roles", "credit": "individual", "rounds": 1},
    ),
    es.Competitive: (
        es.Competitive,
        scheduled,
        {"opponents": "all", "hall_of_fame": 0, "populations": 2},
    ),
    es.TeamVsTeam: (
        es.TeamVsTeam,
        scheduled,
        {"sizes": (1, 2), "cooperation": 0.1, "credit": "individual", "rounds": 1}
        | {"hall_of_fame": 0},
    ),
    es.evolve: (
        evolved,
        str,
        {"network": es.Network(4, 3, 2), "algorithm": es.ES(6), "schedule": es.Teams()}
        | {"generations": 3, "stop": es.Target(0), "eval_frequency": 1, "seed": 1}
        | {"start": POLE.task.adapt(NETWORK).population(3, 0), "callbacks": lambda run: True},
    ),
    es.toolbox: (
        partial(es.toolbox, POLE),
        scored,
        {"network": NETWORK, "draws": 1, "seed": 1},
    ),
    es.simulate: (partial(es.simulate, [genome()], X[0], steps=2), np.shape, {"steps": 3}),
    es.to_nir: (
        partial(es.to_nir, genome()),
        lambda graph: {name: np.max(getattr(node, "tau", 0)) for name, node in graph.nodes.items()},
        {"dt": 1e-3, "target": "snntorch"},
    ),
    es.to_c: (partial(es.to_c, genome()), str, {"task": es.tasks.CartPole(), "name": "pole"}),
    WinRate: (
        WinRate,
        won,
        {"above": -99},
    ),
    Ranking: (Ranking, lambda metric: metric.get_column_labels(), {"metrics": ["mrr"]}),
    PerEtypeLPEvaluator: (
        partial(PerEtypeLPEvaluator, eval_frequency=1, use_early_stop=True),
        tracked,
        {"eval_frequency": 2, "eval_metric_list": ["hit_at_1"], "major_etype": "likes"}
        | {"use_early_stop": False, "early_stop_burnin_rounds": 3, "early_stop_rounds": 1}
        | {"early_stop_strategy": "consecutive_increase"},
    ),
    es.plots.raster: (plot(es.plots.raster, rollout), drawn, {"case": 1}),
    es.plots.membrane: (plot(es.plots.membrane, rollout), drawn, {"case": 1, "neurons": [6]}),
    es.plots.wiring: (plot(es.plots.wiring, genome), drawn, {"most": 3}),
    es.plots.front: (plot(es.plots.front, front), drawn, {"labels": ["a", "b"]}),
    es.plots.study_curves: (
        partial(plot(es.plots.study_curves, study), task="pole"),
        drawn,
        {"task": "pendulum", "x": "steps", "column": "diversity", "confidence": 0.1},
    ),
    es.plots.relations: (
        plot(es.plots.relations, lambda: {"mrr": {"a": 0.5}, "amri": {"a": 0.1}}),
        drawn,
        {"metric": "amri"},
    ),
}
# These change where or how a result is made, and never the result. They have tests of their own.
SAME_RESULT = {"ax", "backend", "folder", "progress", "resume", "save_every", "workers"}
SETTINGS = [kind for kind in OPTIONS if hasattr(kind, "_refuse_unused")]


def name_of(kind):
    return getattr(kind, "__qualname__", None)


@pytest.mark.parametrize("kind", OPTIONS, ids=name_of)
def test_every_option_takes_effect(kind):
    make, observe, others = OPTIONS[kind]
    parameters = inspect.signature(kind).parameters.values()
    assert {p.name for p in parameters if p.default is not p.empty} <= {*others, *SAME_RESULT}
    usual = observe(make())
    assert observe(make()) == usual
    assert [name for name, v in others.items() if observe(make(**{name: v})) == usual] == []


@pytest.mark.parametrize("kind", SETTINGS, ids=name_of)
def test_an_assignment_is_as_good_as_an_argument(kind):
    make, _, others = OPTIONS[kind]
    for name, value in others.items():
        setattr(assigned := make(), name, value)
        assert getattr(assigned, name) == getattr(make(**{name: value}), name)
        with pytest.raises((TypeError, ValueError)):
            setattr(assigned, name, "nonsense")
        with pytest.raises(AttributeError, match=f"no setting '{name}s', only: .*{name}"):
            setattr(assigned, f"{name}s", value)


@pytest.mark.parametrize("kind", [es.ES, es.GA, es.NSGA2, es.CMAES], ids=name_of)
def test_an_assignment_during_a_search_takes_effect_at_once(kind):
    make, _, others = OPTIONS[kind]

    def spread_after(name):
        searched(algorithm := make(), generations=1)
        setattr(algorithm, name, {"sigma": 1e-6, "population_size": 3}[name])
        return algorithm.ask().genes

    searched(untouched := make(), generations=1)
    assert not np.array_equal(spread_after("sigma"), untouched.ask().genes)
    assert len(spread_after("population_size")) == 3
    with pytest.raises(AttributeError, match="between ask and tell"):
        untouched.sigma = others["sigma"]
    assert untouched.sigma == make().sigma


def assign(owner, name, value):
    return lambda: setattr(owner(), name, value)


def write(target, key, value=0):
    return lambda: target().__setitem__(key, value)


def during_a_run(name, settings, setting, value):
    return lambda: evolved(
        **{name: settings}, callbacks=lambda run: setattr(settings, setting, value)
    )


def begun(algorithm):
    searched(algorithm, generations=0)
    return algorithm


@cache
def finished():
    return es.evolve(POLE, NETWORK, es.GA(4), generations=1, seed=0, progress=False)


REFUSED = [
    (lambda: es.GA(sigma=0.1, mutate=GAUSSIAN), "sigma=0.1 would have no effect"),
    (lambda: es.GA(tournament_size=2, select=tools.selBest), "tournament_size=2 would have no"),
    (lambda: es.GA(crossover_rate=0, mate=tools.cxOnePoint), "crossover_rate is 0"),
    (lambda: es.GA(mutate=0.1), "mutate must be a DEAP operator"),
    (lambda: es.ES(keep_structure="no"), "keep_structure must be one of"),
    (lambda: es.ES(keep_structure=True, restart_after=9), "restart_after=9 would have no"),
    (lambda: evolved(algorithm=es.ES(keep_structure=True)), "fresh dense genomes"),
    (lambda: evolved(algorithm=es.ES(restart_after=9), schedule=es.Teams()), "only the Solo"),
    (lambda: evolved(schedule=es.Teams(members="clones", rounds=5)), "rounds=5 would have no"),
    (lambda: evolved(start=NETWORK.population(7), network=None), "7 genomes are too many"),
    (lambda: evolved(progress="no"), "progress must be one of"),
    (lambda: evolved(save_every=0), "need the folder"),
    (lambda: evolved(backend="jax"), "backend must be"),
    (lambda: es.toolbox(POLE, backend="jax"), "backend must be"),
    (lambda: es.EarlyStop(strategy="average_increase", min_improvement=0.1), "only the strategy"),
    (lambda: es.Network(4, (), 2, direct=True), "direct=True needs a hidden layer"),
    (lambda: es.Network(4, (), 2, recurrent=True), "recurrent=True needs a hidden layer"),
    (lambda: genome().converted(neuron="synaptic"), "an option to convert"),
    (lambda: PerEtypeLPEvaluator(1, early_stop_rounds=9), "without use_early_stop=True"),
    (lambda: es.plots.front(front(), "ab"), "labels must name 2"),
    (lambda: es.plots.membrane(rollout(), neurons=[]), "neurons is empty"),
    (assign(lambda: PerEtypeLPEvaluator(1), "early_stop_rounds", 9), "no setting"),
    (assign(lambda: es.GA(mutate=GAUSSIAN), "sigma", 0.1), "would have no effect"),
    (assign(lambda: es.GA().start(replace(NETWORK, sparse=True)), "mutate", GAUSSIAN), "structure"),
    (assign(lambda: begun(es.ES(4)), "keep_structure", True), "during a search"),
    (assign(es.GA, "seed", 1), "takes its seed from evolve"),
    (assign(es.GA, "network", NETWORK), "takes its network from evolve"),
    (assign(es.Solo, "opponents", 3), "no setting"),
    (assign(lambda: NETWORK, "hidden", 9), "cannot assign"),
    (assign(genome, "network", NETWORK), "keeps its network"),
    (assign(genome, "genes", 0), "no setter"),
    (assign(genome, "fitness", 3.0), "set fitness.values"),
    (assign(lambda: NETWORK.population(2), "network", NETWORK), "no setter"),
    (assign(finished, "best", genome()), "no setter"),
    (during_a_run("algorithm", es.GA(4), "sigma", 0.1), "its own copy of this GA"),
    (during_a_run("schedule", es.Teams(), "rounds", 1), "its own copy of this Teams"),
    (during_a_run("stop", es.Target(1e9), "score", 1), "its own copy of this Target"),
    (write(lambda: genome()["output.weight"], 0), "would not reach their source"),
    (write(lambda: genome()["output.weight"][0], 1), "would not reach their source"),
    (write(lambda: genome()[:5], 0), "would not reach their source"),
    (write(lambda: genome()[[1, 2]], 0), "would not reach their source"),
    (lambda: genome()["output.bias"].fill(0), "read-only"),
    (lambda: np.clip(0, 0, 0, out=genome()[:5]), "read-only"),
    (write(lambda: genome().genes, 0), "read-only"),
    (write(lambda: np.asarray(genome()), 0), "read-only"),
    (write(lambda: NETWORK.population(2).genes, 0), "read-only"),
    (write(lambda: NETWORK.bounds[0], 0), "read-only"),
    (write(genome, slice(5), [1.0]), "number is fixed"),
    (write(lambda: finished().best, 0), "change a genome.copy"),
    (write(lambda: finished().front[0], "output.bias"), "change a genome.copy"),
    (write(lambda: finished().population[0], 0), "change a genome.copy"),
    (write(lambda: finished().population, 0, genome()), "change a list"),
    (write(lambda: es.GA(4).start(NETWORK).ask(), 0, genome()), "change a list"),
]


@pytest.mark.parametrize(("request_", "message"), REFUSED, ids=[row[1] for row in REFUSED])
def test_what_could_have_no_effect_is_refused(request_, message):
    with pytest.raises((AttributeError, TypeError, ValueError), match=message):
        request_()


@pytest.mark.parametrize(
    "use",
    [
        evolved,
        lambda **options: scored(es.toolbox(POLE, **options)),
        partial(es.simulate, [genome()], X),
    ],
    ids=["evolve", "toolbox", "simulate"],
)
def test_the_chosen_back_end_runs(use, monkeypatch):
    from evospike.backends.torch.brain import Brain

    calls, advance = [], Brain.advance
    monkeypatch.setattr(Brain, "advance", lambda *given: calls.append(1) or advance(*given))
    use()
    assert not calls
    use(backend="snntorch")
    assert calls


@pytest.mark.parametrize("progress", [False, True])
def test_progress_shows_only_if_asked(progress, capsys):
    evolved(progress=progress)
    assert any(capsys.readouterr()) == progress


def test_a_users_subclass_may_keep_its_own_attributes():
    class Counting(es.GA):
        def _learn(self, genes, scores):
            self.told = getattr(self, "told", 0) + 1
            super()._learn(genes, scores)

    assert begun(Counting(4)).told == 1


def test_writes_through_a_genome_arrive():
    population = NETWORK.population(3, seed=0)
    changed, before = population[1], population[1]["output.weight"]
    population[0] = genome()
    changed["output.weight"] *= 2
    changed["output.weight", 0] = 0
    changed["output.weight", 1, 1] += 1
    changed[:3] *= 0
    expected = 2 * before
    expected[0], expected[1, 1] = 0, expected[1, 1] + 1
    np.testing.assert_array_equal(population[1]["output.weight"], expected)
    assert not population.genes[1, :3].any()


@pytest.mark.parametrize("options", [{}, {"sparse": True}, {"weight_bits": 3}])
def test_keep_structure_keeps_absent_synapses_absent(options):
    start = pruned().converted(**options)
    if "weight_bits" in options:
        start["hidden1.weight", 0] = 0.4  # Rounds to nothing.
    network, algorithm = start.network, es.ES(16, keep_structure=True)
    absent = network.is_weight & (network.expressed(start.genes) == 0)
    genes = network.expressed(np.float32(searched(algorithm.start(network, 0, [start]))))
    assert not genes[:, absent].any()
    assert genes[:, network.is_weight & ~absent].std(axis=0).any()


def test_es_starts_from_the_best_of_many_genomes():
    founders, algorithm = NETWORK.population(5, seed=0), es.ES(8)
    algorithm.tell([g == founders[3] for g in algorithm.start(NETWORK, 0, founders).ask()])
    assert algorithm.champions()[0] == founders[3]


def test_a_given_mutation_also_varies_the_founders():
    first = es.GA(4, mutate=lambda g: (g,)).start(NETWORK, 0, [genome()]).ask()
    assert list(first) == [genome()] * 4


def test_a_task_takes_state_of_ones_own_but_no_setting_that_would_do_nothing():
    task = es.tasks.CartPole()
    task.level = 2
    for name, message in (("max_step", "is it max_steps"), ("velocities", "make a new CartPole")):
        with pytest.raises(AttributeError, match=message):
            setattr(task, name, False)
    assert (task.level, task.velocities) == (2, True)
