"""What version 0.2.0 stored opens whole, and resumes with the settings that it had."""

import json
import shutil
from dataclasses import replace

import pandas as pd
import pytest
from format1 import robot, scripts
from small_runs import TESTS

import evospike as es
from evospike.runs.storage.description import describe, differences

FORMAT_1 = TESTS / "format1"
EXPECTED = json.loads((scripts.FOLDERS / "expected.json").read_text())

pytestmark = pytest.mark.filterwarnings("ignore:.*may differ from an unbroken one")


def test_format_1_still_loads():
    expected = json.loads((FORMAT_1 / "expected.json").read_text())
    run, genome = es.load(FORMAT_1 / "run"), es.Genome.load(FORMAT_1 / "champion.genome")
    assert (run.generations, run.seed, run.stop_reason) == (5, 1, "generations")
    assert run.best_score == genome.fitness.values[0] == expected["best_score"]
    assert list(run.best) == list(genome) == expected["genes"]
    assert run.history["mean"].tolist() == expected["mean"]
    assert run.population.genes.sum(axis=1, dtype=float) == pytest.approx(expected["population"])
    output = genome.forward([[0.5, -1, 0.1, 2]], steps=8).ravel()
    assert output == pytest.approx(expected["output"], abs=1e-5)


def test_format_1_still_resumes(tmp_path):
    folder = shutil.copytree(FORMAT_1 / "run", tmp_path / "run")
    before = es.load(folder)
    stored = json.loads((folder / "run.json").read_text())["settings"]["algorithm"]
    run = es.evolve(
        es.TaskEvaluator(es.tasks.CartPole(episodes=2, validation_episodes=3)),
        before.best.network,
        getattr(es, stored.pop("class"))(**stored),  # As stored, since defaults may change.
        schedule=before.schedule,
        generations=8,
        eval_frequency=2,
        folder=folder,
        resume=True,
        progress=False,
    )
    assert run.history["mean"][:5].equals(before.history["mean"])
    assert es.load(folder).generations == 8


@pytest.mark.parametrize("name", scripts.RUNS)
def test_a_default_run_loads_whole(name):
    run, expected = es.load(scripts.FOLDERS / name), EXPECTED[name]
    assert (run.best_score, sum(run.best)) == (expected["best_score"], expected["best_genes"])
    assert run.history["mean"].tolist() == expected["mean"]
    assert [list(genome.fitness.values) for genome in run.front] == expected["front"]


@pytest.fixture
def other_defaults(monkeypatch):
    """As a later version might have them."""
    for kind in (es.tasks.Control, es.tasks.SlimeVolley):
        monkeypatch.setattr(kind, "episodes", 5)
        monkeypatch.setattr(kind, "validation_episodes", 7)
    monkeypatch.setattr(es.tasks.Control, "ticks", 2)
    small = lambda task: task.adapt(es.Network(task.inputs, 3, task.outputs))  # noqa: E731
    for kind in (es.tasks.Task, es.tasks.Dataset):
        monkeypatch.setattr(kind, "network", small)
        monkeypatch.setattr(kind, "default_eval_frequency", lambda task: 4)
    for name, kind in (("ES", es.CMAES), ("NSGA2", es.GA), ("Competitive", es.Teams)):
        monkeypatch.setattr(f"evospike.runs.setup.{name}", kind)
    for kind in (es.ES, es.GA, es.NSGA2):
        monkeypatch.setitem(kind.__init__.__kwdefaults__, "sigma", 0.01)
        monkeypatch.setattr(kind.__dataclass_fields__["sigma"], "default", 0.01)
    monkeypatch.setitem(es.tasks.Dataset.__init__.__wrapped__.__kwdefaults__, "batch_size", 9)


@pytest.mark.parametrize("name", scripts.RUNS)
def test_a_script_carries_on_with_the_stored_defaults(tmp_path, request, name):
    def resumed(copy):
        arguments, folder = scripts.RUNS[name](), shutil.copytree(scripts.FOLDERS / name, copy)
        es.evolve(**arguments, generations=14, folder=folder, resume=True, progress=False)
        splits = getattr(arguments["evaluator"].task, "splits", {})
        assert {k: v.targets.ravel().tolist() for k, v in splits.items()} == EXPECTED[name][
            "targets"
        ]
        again = scripts.RUNS[name]()  # From the folder in today's format.
        return es.evolve(**again, generations=15, folder=folder, resume=True, progress=False)

    today = resumed(tmp_path / "today")
    assert today.history["mean"][:13].tolist() == EXPECTED[name]["mean"]
    request.getfixturevalue("other_defaults")
    later = resumed(tmp_path / "later")
    assert later.history["mean"].equals(today.history["mean"])
    assert (later.best, later.best_score) == (today.best, today.best_score)


@pytest.mark.usefixtures("other_defaults")
def test_a_study_gives_its_stored_table_and_grows(tmp_path):
    options = {"folder": shutil.copytree(scripts.FOLDERS / "study", tmp_path / "s"), "resume": True}
    results = scripts.study(generations=13, **options).results
    for column in ("reward", "validation"):
        assert results[column].tolist() == pytest.approx(EXPECTED["study"][column], rel=1e-2)
    assert scripts.study(generations=14, **options).results["generations"].tolist() == [14, 14]


def test_an_edited_score_is_refused(tmp_path):
    arguments = scripts.front()
    arguments["evaluator"].fn = lambda r: (r.reward - 10 * r.spike_count, r.spike_count)
    folder = shutil.copytree(scripts.FOLDERS / "front", tmp_path / "run")
    with pytest.raises(ValueError, match="no longer gives the stored scores"):
        es.evolve(**arguments, folder=folder, resume=True)


@pytest.mark.parametrize("options", [{}, {"sep": ";", "decimal": ",", "encoding": "utf-8-sig"}])
def test_a_history_that_was_saved_again_loads(tmp_path, options):
    path = shutil.copytree(scripts.FOLDERS / "table", tmp_path / "run") / "history.csv"
    pd.read_csv(path).to_csv(path, **options)
    assert es.load(path.parent).history["mean"].tolist() == pytest.approx(EXPECTED["table"]["mean"])
    path.unlink()
    with pytest.warns(RuntimeWarning, match="the history is blank"):
        assert es.load(path.parent).best_score == EXPECTED["table"]["best_score"]


@pytest.mark.parametrize("left_out", [(), ("network", "algorithm")])
def test_a_robot_keeps_its_one_tick_and_its_plain_reward(tmp_path, left_out):
    folder = shutil.copytree(robot.FOLDER, tmp_path / "run")
    for generations in (4, 5):
        arguments = {k: v for k, v in robot.arguments().items() if k not in left_out}
        run = es.evolve(**arguments, generations=generations, folder=folder, resume=True)
    task = arguments["evaluator"].task
    assert (run.best.network.interface["ticks"], task.validation_episodes) == (1, 48)
    assert not task.shaped
    assert run.history["mean"][:3].equals(es.load(robot.FOLDER).history["mean"])
    continued = es.evolve(**robot.arguments(), start=run.best, generations=1)
    assert continued.best.network == run.best.network


def test_a_genome_without_actions_mixes_with_those_that_have_them():
    old, task = es.Genome.load(FORMAT_1 / "champion.genome"), es.tasks.CartPole()
    network = task.adapt(old.network)
    assert network != old.network
    assert old.genes.tolist() in es.GA(4).start(network, 0, [old]).ask().genes.tolist()
    options = {"algorithm": es.GA(4), "generations": 1, "seed": 0, "progress": False}
    assert es.evolve(es.TaskEvaluator(task), start=[old, *network.population(1, 0)], **options).best
    with pytest.raises(ValueError, match="another network"):
        es.GA(4).start(replace(network, interface={"ticks": 2}), 0, [old])


def test_a_network_among_the_settings_is_the_one_that_was_described():
    """As in a study's condition, or on an evaluator."""
    (stored,) = json.loads((FORMAT_1 / "run" / "run.json").read_text())["settings"]["network"]
    network = es.tasks.CartPole().adapt(es.Genome.load(FORMAT_1 / "champion.genome").network)
    assert not differences(stored, describe(network))
    assert differences(stored, describe(replace(network, window=2)))
