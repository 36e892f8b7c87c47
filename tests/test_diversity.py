"""MAPElites, NoveltySearch and their archive."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from small_runs import NETWORK, outcome

import evospike as es
from evospike.tasks import near_linear

RANGES = [(-1, 1), (-1, 1)]
both = pytest.mark.parametrize(
    "search",
    [es.MAPElites(RANGES, 4, population_size=48), es.NoveltySearch(48, capacity=30)],
    ids=lambda search: type(search).__name__,
)


def worth(genes):
    return -np.abs(np.float64(genes[..., 2:5])).sum(axis=-1)


def behaviour(genes):
    return np.sin(np.float64(genes[..., :2]))


def described(rollout):
    return {"score": worth(rollout.genome.genes), "measures": behaviour(rollout.genome.genes)}


def evolve(function, search, network=NETWORK, directions=None, **options):
    evaluator = es.CustomEvaluator(function, directions=directions)
    usual = {"generations": 12, "seed": 0, "progress": False}
    return es.evolve(evaluator, network, search, **usual | options)


def genes_of(archive):
    return np.array([genome.genes for genome in archive])


@settings(max_examples=20)
@given(st.lists(st.tuples(*[st.integers(-6, 6)] * 3), min_size=8, max_size=8))
def test_each_cell_holds_its_best_and_strays_count_for_the_edge(rows):
    search = es.MAPElites([(-4, 4), (0, 3)], (2, 3), population_size=8).start(NETWORK, 0)
    search.ask()
    search.tell([row[0] for row in rows], [row[1:] for row in rows])
    best = {}
    for score, x, y in sorted(rows):
        best[int(x >= 0), min(max(y, 0), 2)] = score
    table = search.archive.table
    assert dict(zip(zip(table.cell_1, table.cell_2, strict=True), table.score, strict=True)) == best
    assert search.archive.coverage == len(best) / 6


def test_without_noise_the_archive_is_that_of_pyribs_and_one_elite_is_scored_again():
    from ribs.archives import GridArchive

    search = es.MAPElites(RANGES, (9, 7), population_size=32).start(NETWORK, 0)
    theirs, seen = GridArchive(solution_dim=NETWORK.gene_count, dims=(9, 7), ranges=RANGES), set()
    for _ in range(30):
        genes = search.ask().genes
        seen |= {row.tobytes() for row in genes}
        search.tell(worth(genes), behaviour(genes))
        theirs.add(genes, worth(genes), behaviour(genes))
    ours, theirs = search.archive.to_ribs().data(), theirs.data()
    for name in ("index", "solution", "objective", "measures"):
        wanted = theirs[name][theirs["index"].argsort()]
        np.testing.assert_array_equal(ours[name][ours["index"].argsort()], wanted)
    assert len(seen) == 30 * 32 - 29


def test_noise_does_not_fill_the_archive_with_lucky_elites():
    def searched(keeps_first_scores):
        search, rng = es.MAPElites(RANGES, 4, population_size=48).start(NETWORK, 0), np.random
        rng.seed(0)
        first = {}
        for _ in range(250):
            genes = search.ask().genes
            scores = worth(genes) + rng.normal(0, 1, len(genes)) + rng.normal(0, 0.5)
            if keeps_first_scores:
                scores = list(map(first.setdefault, map(bytes, genes), scores))
            search.tell(scores, behaviour(genes))
        true = worth(genes_of(search.archive))
        return len(true), true.mean(), search.archive.mean_score - true.mean()

    (size, quality, flattery), (_, lucky_quality, lucky_flattery) = map(searched, (False, True))
    assert size == 16
    assert abs(flattery) < 0.4 < 2 < lucky_flattery
    assert quality > lucky_quality


@both
def test_noisy_measures_do_not_pass_for_diversity(search):
    search, rng = search.start(NETWORK, 0), np.random.default_rng(0)
    for _ in range(150):
        genes = search.ask().genes
        search.tell(worth(genes), 0.25 + rng.normal(0, 0.3, (len(genes), 2)))
    assert np.median(abs(search.archive.measures - 0.25)) < 0.25
    assert isinstance(search, es.NoveltySearch) or len(search.archive) < 10


@both
def test_the_archive_gives_genomes_a_table_and_a_figure(search):
    run = evolve(described, search, generations=40)
    archive, table = run.archive, run.archive.table
    assert len(archive) == len(table) == run.history.elites.iloc[-1] > 10
    assert [genome.fitness.values[0] for genome in archive] == table.score.tolist()
    assert table.score.tolist() == sorted(worth(genes_of(archive)), reverse=True)
    assert (table[["measure_1", "measure_2"]] == behaviour(genes_of(archive))).all(axis=None)
    assert run.best == archive[0] == archive[-len(archive)] == archive[:1][0]
    assert run.best_score == run.history["max"].max()
    assert archive.nearest(archive.measures[7]) == archive[7]
    archive[0][0] = 99
    assert run.best == archive[0]
    drawn = es.plots.archive(run, ["x", "y"]).collections[0].get_array()
    assert sorted(drawn.compressed()) == sorted(table.score)
    assert len(es.plots.archive(archive, measures=2).lines[0].get_xdata()) == len(archive)


@both
def test_a_score_may_be_minimised(search):
    def loss(rollout):
        return described(rollout) | {"score": (-worth(rollout.genome.genes),)}

    run, plain = evolve(loss, search, directions=["min"]), evolve(described, search)
    assert list(run.archive) == list(plain.archive)
    assert (run.archive.scores == -plain.archive.scores).all()
    assert run.latest["elite_mean"] == run.archive.mean_score > 0


def test_novelty_goes_where_the_score_does_not_lead():
    def deceived(rollout):
        place = float(rollout.genome[0])
        return {"score": 1.0 if place > 6 else -abs(place), "measures": place}

    searches = es.NoveltySearch(32), es.NoveltySearch(32, score_weight=1), es.GA(32)
    runs = [evolve(deceived, search, generations=60) for search in searches]
    assert [run.best_score == 1 for run in runs] == [True, False, False]


@both
@pytest.mark.parametrize("when", [10, 25, 30])
def test_a_changed_evaluator_leaves_no_stale_score(search, when, tmp_path):
    def changing(**options):
        stage = [0]

        def staged(rollout):
            genes = rollout.genome.genes
            return {"score": worth(genes) - stage[0], "measures": behaviour(genes + stage[0])}

        def advance(run):
            stage[0] = int(run.generations >= when)

        return evolve(staged, search, callbacks=advance, **options)

    run = changing(generations=30)
    assert run.archive.scores.tolist() == pytest.approx(worth(genes_of(run.archive)) - 1)
    np.testing.assert_allclose(run.archive.measures, behaviour(genes_of(run.archive) + 1))
    assert outcome(changing(generations=30, folder=tmp_path)) == outcome(es.load(tmp_path))
    resumed = changing(generations=34, folder=tmp_path, resume=True)
    assert outcome(resumed) == outcome(changing(generations=34))


@both
def test_a_change_that_spares_the_champion_is_noticed(search, tmp_path):
    best = evolve(described, search, folder=tmp_path).best_score

    def steeper(rollout):
        return described(rollout) | {"score": best + 2 * (worth(rollout.genome.genes) - best)}

    archive = evolve(steeper, None, folder=tmp_path, resume="changed_evaluator").archive
    assert archive.scores == pytest.approx(best + 2 * (worth(genes_of(archive)) - best))


@both
def test_a_change_that_nobody_announces_is_noticed_and_then_costs_nothing(search):
    search = search.start(NETWORK, 0)
    for generation in range(40):
        genes = search.ask().genes
        search.tell(worth(genes) - 5 * (generation > 10), behaviour(genes))
    assert search.archive.scores == pytest.approx(worth(genes_of(search.archive)) - 5)
    assert (search.is_noisy, len(search.replayed)) == (False, 1)


@both
def test_only_feasible_genomes_are_elites(search):
    def limited(rollout):
        score = -np.inf if rollout.genome[6] > 0.3 else rollout.genome[5]
        return described(rollout) | {"score": score, "violation": rollout.genome[5] + 2}

    run = evolve(limited, search, generations=40)
    assert run.history.elites[0] == 0 < len(run.archive)
    assert (genes_of(run.archive)[:, 5:7] <= [-2, 0.3]).all()


@both
def test_frozen_and_tied_genes_hold(search):
    network = es.Network(4, 6, 2, frozen="output.*", tied="hidden1.beta")
    archive = evolve(described, search, network).archive
    assert len({genome["output.weight"].tobytes() for genome in archive}) == 1
    assert {len(set(genome["hidden1.beta"])) for genome in archive} == {1}
    assert len({genome["hidden1.beta"][0] for genome in archive}) > 1


def test_patience_lasts_while_the_archive_grows_and_across_a_resume(tmp_path):
    def flat(rollout):
        return described(rollout) | {"score": 0.0}

    search = es.MAPElites(RANGES, 7, population_size=16)
    options = {"stop": es.EarlyStop(rounds=5), "eval_frequency": 1, "generations": None}
    run = evolve(flat, search, **options)
    assert run.generations == run.history.elites.argmax() + 1 + 5 > 12
    evolve(flat, search, **options | {"generations": run.generations - 2}, folder=tmp_path)
    assert outcome(evolve(flat, None, **options, folder=tmp_path, resume=True)) == outcome(run)
    with pytest.raises(ValueError, match=r"cells\[0\] was 7 and is now 8"):
        evolve(flat, es.MAPElites(RANGES, 8), **options, folder=tmp_path, resume=True)


@both
@pytest.mark.parametrize(
    ("measures", "message"),
    [
        (lambda _: None, "needs each genome's behaviour"),
        (lambda _: [0, np.nan], "finite numbers"),
        (lambda _: np.array([0, np.inf]), "finite numbers"),
        (lambda _: np.zeros((2, 2)), "flat list"),
        (lambda _: np.zeros(0), "one or more"),
        (lambda genome: [0.0] * (1 + (genome[0] > 0)), "one length"),
    ],
)
def test_bad_measures_are_refused(search, measures, message):
    with pytest.raises(ValueError, match=message):
        evolve(lambda r: {"score": 0.0, "measures": measures(r.genome)}, search)


def test_measures_must_fit_the_ranges():
    with pytest.raises(ValueError, match="ranges for 3 measures, but each genome has 2"):
        evolve(described, es.MAPElites([(0, 1)] * 3))
    with pytest.warns(RuntimeWarning, match="Measure 2 .* outside its range of 5 to 6") as caught:
        evolve(described, es.MAPElites([(-1, 1), (5, 6)], population_size=16), generations=25)
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "needs a .low, high."),
        *[
            ((bad,), "ranges must be")
            for bad in (64, [], [(1, 0)], [(0, np.inf)], "ab", [(0, 1, 2)])
        ],
        ((RANGES, [3]), "one for each of 2"),
        ((RANGES, 0), "cells must be at least 1"),
        ((RANGES, 2500), "6,250,000 in all"),
    ],
)
def test_bad_grids_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        es.MAPElites(*arguments).start(NETWORK)


def test_grids_come_in_any_usual_form():
    assert es.MAPElites((0, 1), 5) == es.MAPElites(np.array([[0, 1]]), np.array([5]))


def test_other_algorithms_have_no_archive():
    run = evolve(described, es.GA(8), generations=1)
    assert run.archive is None
    with pytest.raises(ValueError, match="needs a run of MAPElites or NoveltySearch"):
        es.plots.archive(run)


def test_start_seeds_fix_the_episodes():
    import gymnasium

    rng, task = np.random.default_rng(0), es.tasks.CartPole(start_seeds=[3, 4])
    first, second = task.cases("training", rng), task.cases("validation", rng)
    assert first.states.tolist() == second.states.tolist() != first.states[::-1].tolist()
    with pytest.raises(ValueError, match="no test cases; leave start_seeds out"):
        es.measure(task, NETWORK.population(1, seed=0)[0])
    drilled = es.tasks.SlimeVolley(start_seeds=[3, 4])
    np.testing.assert_equal(*(drilled.cases("training", rng).states for _ in range(2)))
    real = es.TaskEvaluator(es.tasks.Gym("CartPole-v1", start_seeds=52))
    seen = real.rollout(NETWORK.population(1, seed=0)[0]).observations
    assert seen[0].tolist() == [gymnasium.make("CartPole-v1").reset(seed=52)[0].tolist()]
    for bad in ({"start_seeds": []}, {"start_seeds": -1}, {"start_seeds": 1, "episodes": 2}):
        with pytest.raises(ValueError, match=r"start.seed"):
            es.tasks.CartPole(**bad)


def test_a_resumed_run_keeps_its_start_seeds(tmp_path):
    options = {"network": NETWORK, "folder": tmp_path, "resume": True, "progress": False}
    es.evolve(es.TaskEvaluator(es.tasks.CartPole(start_seeds=3)), generations=1, **options)
    es.evolve(es.TaskEvaluator(task := es.tasks.CartPole()), generations=2, **options)
    assert task.start_seeds == (3,)
    with pytest.raises(ValueError, match="start_seeds was 3 and is now 4"):
        es.evolve(es.TaskEvaluator(es.tasks.CartPole(start_seeds=4)), generations=3, **options)


def test_an_algorithm_in_the_place_of_the_network_is_told_where_to_go():
    with pytest.raises(TypeError, match="pass that as algorithm="):
        es.evolve(es.CustomEvaluator(described), es.NoveltySearch())


@both
@pytest.mark.parametrize("task", ["robot", "sparse"])
def test_a_robots_start_and_a_sparse_structure_are_searched_from(search, task):
    network = es.Network(4, 6, 2, sparse=task == "sparse")
    guidance = near_linear.guidance(network, 32, False, np.random.default_rng(0))
    search = search.start(network, 0)
    search.follow(lambda: guidance)
    for _ in range(8):
        genes = search.ask().genes
        search.tell(worth(genes), behaviour(genes))
    betas = {genome["hidden1.beta"].tobytes() for genome in search.archive}
    synapses = {np.count_nonzero(genome["hidden1.weight"]) for genome in search.archive}
    assert (len(betas) == 1, synapses == {24}) == (task == "robot",) * 2
