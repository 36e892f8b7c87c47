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


def test_minus_infinity_and_other_units_are_drawn():
    assert drawn(es.plots.fitness, evolved(es.CustomEvaluator(lambda _: -np.inf))).lines
    run = evolved(schedule=es.Competitive(1), algorithm=es.GA(6))
    assert drawn(es.plots.fitness, run).figure.axes[1].get_ylabel() == "rating"
    np.testing.assert_array_equal(
        drawn(es.plots.cross_play, run).images[0].get_array(), run.schedule.cross_play
    )
    assert list(drawn(es.plots.ratings, run).lines[0].get_ydata()) == run.schedule.ratings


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
