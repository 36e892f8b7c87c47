from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

import evospike as es

NETWORK = es.Network(4, (6, 5), 2, recurrent=True, direct=True)
NASTY = "<b>$\\frac{$"


def evolved(evaluator=None, **settings):
    settings = {"generations": 6, "eval_frequency": 2, "seed": 0, "progress": False} | settings
    return es.evolve(evaluator or es.DefaultEvaluator(), NETWORK, **settings)


def drawn(plot, *arguments, **options):
    ax = Figure().subplots()
    assert plot(*arguments, **options, ax=ax) is ax
    assert ax.get_xlabel()
    assert ax.get_ylabel()
    ax.figure.draw_without_rendering()
    return ax


def test_the_fitness_curve_shows_the_history_and_the_stop():
    run = evolved()
    mean, validation, stop = drawn(es.plots.fitness, run).lines
    np.testing.assert_array_equal(mean.get_ydata(), run.history["mean"])
    np.testing.assert_array_equal(validation.get_ydata(), run.history.validation.dropna())
    assert (stop.get_xdata()[0], stop.get_label()) == (6, "stop: generations")


def test_labelled_runs_and_other_columns_are_overlaid():
    runs = {NASTY: evolved(), "_random": evolved(algorithm=es.RandomSearch(6))}
    for column in (None, "diversity"):
        ax = drawn(es.plots.fitness, runs, column=column)
        wanted = [run.history[column or "validation"].dropna().tolist() for run in runs.values()]
        assert [line.get_ydata().tolist() for line in ax.lines] == wanted
        assert ax.get_legend().get_texts()[1].get_text() == "_random"
    assert len(drawn(es.plots.fitness, [*runs.values()], x="steps").lines) == 2
    with pytest.raises(ValueError, match=r"column of the history must be one of .*'diversity'"):
        es.plots.fitness(runs, column="divers")
    with pytest.raises(TypeError, match="a dict or a list of runs"):
        es.plots.fitness({})


def test_minus_infinity_and_other_units_are_drawn():
    assert drawn(es.plots.fitness, evolved(es.CustomEvaluator(lambda _: -np.inf))).lines
    run = evolved(schedule=es.Competitive(1), algorithm=es.GA(6))
    assert drawn(es.plots.fitness, run).figure.axes[1].get_ylabel() == "rating"
    np.testing.assert_array_equal(
        drawn(es.plots.cross_play, run).images[0].get_array(), run.schedule.cross_play
    )
    checks, held = drawn(es.plots.ratings, run).lines
    assert list(checks.get_ydata()) == run.history.validation.dropna().tolist()
    assert held.get_ydata()[-1] == run.schedule.ratings[-1]


def test_a_raster_has_every_spike_and_traces_end_with_their_episode():
    rollout = es.TaskEvaluator(es.tasks.CartPole()).rollout(NETWORK.population(1, 0)[0])
    marks = np.concatenate([line.get_xydata() for line in drawn(es.plots.raster, rollout, 3).lines])
    assert sorted(marks.tolist()) == np.argwhere(rollout.spikes[:, 3]).tolist() != []
    trace = drawn(es.plots.membrane, rollout, 3, [12]).lines[0].get_ydata()
    np.testing.assert_array_equal(trace, rollout.membrane[: rollout.lengths[3], 3, 12])
    with pytest.raises(ValueError, match="13 neurons"):
        es.plots.membrane(rollout, neurons=[13])


def test_the_wiring_has_each_live_synapse_up_to_a_limit():
    genome = NETWORK.population(1, 0)[0]
    assert len(drawn(es.plots.wiring, genome).collections[0].get_segments()) == genome.live_synapses
    assert len(drawn(es.plots.wiring, genome, most=9).collections[0].get_segments()) == 9


def test_a_front_shows_its_validation_values():
    run = evolved(es.CustomEvaluator(lambda r: (r.reward, r.synops), directions=("max", "min")))
    points = drawn(es.plots.front, run, [NASTY, "operations"]).lines[0].get_xydata()
    assert [tuple(point[::-1]) for point in points] == [
        genome.fitness.values for genome in run.front
    ]
    with pytest.raises(ValueError, match="2 or 3 objectives"):
        es.plots.front(evolved())


def test_users_names_stay_text_in_figures_and_tables():
    task = es.tasks.Classification([[0], [1]] * 10, [NASTY, "b"] * 10, test=0.2)
    study = es.study(
        {NASTY: es.GA(4), "_low": es.ES(4)}, {NASTY: task}, seeds=2, generations=3, progress=False
    )
    ax = drawn(es.plots.study_curves, study)
    assert len(ax.get_legend().texts) == 2
    assert ax.lines[0].get_ydata()[-1] == study.results.validation[:2].mean()
    bars = drawn(es.plots.relations, {"mrr": {("a", NASTY, "b"): 0.5, "c": 0.25}}).patches
    assert [bar.get_width() for bar in bars] == [0.25, 0.5]
    run = next(iter(study.runs.values()))
    for shown in (study, run.best, run.best.network):
        assert "&lt;b&gt;$" in shown._repr_html_()
        assert "<b>$" not in shown._repr_html_()
    assert "stop reason" in run._repr_html_()


def test_a_replay_is_an_animated_gif(tmp_path):
    task = es.tasks.Pendulum()
    genome = task.network().population(1, 0)[0]
    with Image.open(es.plots.replay(task, genome, tmp_path / "my swing.gif", max_steps=5)) as gif:
        assert (gif.format, gif.n_frames) == ("GIF", 5)
    with pytest.raises(ValueError, match="rgb_array"):
        es.plots.replay(task, genome, tmp_path / "x.gif", environment=gymnasium.make("Pendulum-v1"))


def within_budget(rollout):
    return rollout.reward if rollout.genome[0] > 0 else -np.inf


def labelled(ax, label):
    (line,) = (line for a in ax.figure.axes for line in a.lines if line.get_label() == label)
    return line


@pytest.mark.parametrize("generations", [6, 900])
@pytest.mark.parametrize("sign", [1, -1])
def test_infinite_scores_leave_the_finite_ones_in_view(generations, sign):
    run = es.Run(0, es.Solo(), (sign,))
    for n in range(generations):  # In every other generation, no genome has a finite score.
        best, mean, worst = sign * np.array([3, 2, -np.inf] if n % 2 else [-np.inf] * 3)
        run.add([], (max(best, worst), mean, min(best, worst), best, 0.1, 0, 0))
    ax = drawn(es.plots.fitness, run)
    means = labelled(ax, "training mean").get_ydata()
    assert list(means[~np.isnan(means)]) == [2 * sign] * min(generations // 2, 400)
    assert {2 * sign, 3 * sign} == {y for p in ax.collections[0].get_paths() for _, y in p.vertices}
    marks = labelled(ax, f"validation score at {-sign * np.inf}")
    assert list(marks.get_xdata()) == list(range(1, generations, 2))
    assert len(labelled(ax, f"some genomes at {-sign * np.inf}").get_xdata())


def test_the_best_score_is_drawn_where_the_mean_is_infinite():
    run = es.Run(0, es.Solo(), (1,))
    run.add([], (7, -np.inf, -np.inf, 7, 0.1, 0, 0))
    assert list(labelled(drawn(es.plots.fitness, run), "training best").get_ydata()) == [7]


def test_infinite_standings_are_marked():
    both = es.CustomEvaluator(lambda r: (within_budget(r), r.genome[0]), directions=("max", "min"))
    run = evolved(both)
    assert [g.fitness.values[1] for g in run.front if g.fitness.values[0] == -np.inf] == list(
        labelled(drawn(es.plots.front, run), "at -inf").get_xdata()
    )
    run = evolved(schedule=es.Competitive(1), algorithm=es.GA(6))
    run.schedule.cross_play = np.array([[-np.inf, 1], [5, 3]])
    run.close_with(-np.inf, run.steps)
    ax = drawn(es.plots.cross_play, run)
    assert ax.images[0].get_clim() == (1, 5)
    assert labelled(ax, "infinite").get_xydata().tolist() == [[0, 0]]
    assert list(labelled(drawn(es.plots.ratings, run), "at -inf").get_xdata()) == [6]


def test_a_seed_without_a_finite_score_does_not_blank_its_condition():
    runs = {("a", "task", seed): es.Run(seed, es.Solo(), (1,)) for seed in range(3)}
    for run, score in zip(runs.values(), (1, -np.inf, 3), strict=True):
        run.add([], (0, 0, 0, score, 0.1, 0, 0))
    ax = drawn(es.plots.study_curves, SimpleNamespace(runs=runs))
    assert ax.get_legend().texts[0].get_text() == "a (finite in 2 of 3 seeds)"
    assert list(ax.lines[-1].get_ydata()) == [2]


def test_a_study_draws_a_column_for_the_conditions_that_have_it():
    runs = {(name, "task", 0): es.Run(0, es.Solo(), (1,)) for name in ("plain", "own")}
    for run, cells in zip(runs.values(), ({}, {"gap": 2}), strict=True):
        run.add([], (0, 0, 0, 1, 0.1, 0, 0), cells)
    ax = es.plots.study_curves(study := SimpleNamespace(runs=runs), column="gap")
    assert [text.get_text() for text in ax.get_legend().texts] == ["own"]
    with pytest.raises(ValueError, match="'gap', not 'gaps'"):
        es.plots.study_curves(study, column="gaps")
