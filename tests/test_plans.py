"""Plans, the options of `evospike run`, and CSV files."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import evospike as es
from evospike.cli import main, naming
from evospike.cli.naming import Place
from evospike.cli.plans import read_plan
from evospike.cli.tasks import built_in, read_task

QUICK = ["--population", "4", "--generations", "1", "--quiet", "--folder", "run"]
X = np.random.default_rng(0).normal(size=(40, 3)).round(4)
TABLE = pd.DataFrame(X, columns=["a", "b b", "é"]).assign(Kind=np.where(X[:, 0] > 0, "up", "down"))
CLEAN = TABLE.to_csv(index=False, lineterminator="\n")
HEADER = CLEAN.splitlines()[0]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])


@pytest.fixture
def plan(tmp_path):
    def written(text):
        (folder := tmp_path / "paper").mkdir(exist_ok=True)
        (folder / "t.csv").write_text(CLEAN, "utf-8")
        (folder / "plan.toml").write_text(text, "utf-8-sig")
        return folder / "plan.toml"

    return written


def test_a_plan_gives_what_the_same_call_of_study_gives(plan, capsys):
    path = plan("""
        seeds = [3, 1]
        generations = 2
        metrics = ["reward", "Size"]
        stop = [{ kind = "step-limit", steps = 100_000 }]
        tasks.table = { file = "t.csv", target = "kind", test = 0.25 }
        conditions.GA = { kind = "GA", population_size = 4 }
        [conditions.narrow]
        algorithm = { population_size = 4, restart_after = "none" }
        network = { hidden = 5 }
    """)
    assert main(["study", str(path), "--check"]) == 0
    assert "4 cells" in capsys.readouterr().out
    assert not (path.parent / "runs").exists()
    assert main(["study", str(path), "--quiet"]) == 0
    narrow = {"algorithm": es.ES(4, restart_after=None), "network": es.Network(3, 5, 2)}
    task = es.tasks.Classification(TABLE.drop(columns="Kind"), TABLE["Kind"], test=0.25)
    options = {"seeds": [3, 1], "generations": 2, "metrics": [es.metrics.Reward, es.metrics.Size]}
    expected = es.study({"GA": es.GA(4), "narrow": narrow}, {"table": task}, **options)
    found = es.load(folder := path.parent / "runs" / "plan")
    columns = [name for name in expected.results if not name.endswith("seconds")]
    pd.testing.assert_frame_equal(found.results[columns], expected.results[columns])
    capsys.readouterr()
    assert main(["show", str(folder), "--metric", "validation", "--latex"]) == 0
    assert capsys.readouterr().out == expected.to_latex("validation")
    assert main(["export", str(folder), "a.genome"]) == 1
    assert main(["study", str(path), "--set", "conditions.GA.sigma=0.1"]) == 1
    assert main(["study", str(path), "--set", "seeds=[0]", "--quiet"]) == 0
    assert pd.read_csv(folder / "tables" / "results.csv")["seed"].tolist() == [0, 1, 3] * 2


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("generation = 5", "key 'generation'; the nearest is 'generations'"),
        ("seed = 5", "'seed'; the nearest is 'seeds'"),
        (
            "conditions.a.netwrk = {}",
            "a: unknown key 'netwrk'; the nearest is 'network'",
        ),
        ("conditions.a.seeds = 2", "above its first [table]"),
        ("conditions.a = { knd = 'GA' }", "'knd'; the nearest is 'kind'"),
        ("network.recurent = true", "network: unknown key 'recurent'; the nearest is 'recurrent'"),
        (
            "network.hidden = [4, { sise = 4 }]",
            "[1]: unknown key 'sise'; the nearest is 'size'",
        ),
        ("network.hidden = { size = 4, plasticity = { kind = 'STDP', gat = 1 } }", "is 'gate'"),
        ("algorithm = { kind = 'GA', population = 4 }", "nearest is 'population_size'"),
        ("algorithm = { kidn = 'GA' }", "'kidn'; the nearest is 'kind'"),
        ("algorithm = 'CMEAS'", "unknown kind 'CMEAS'; the nearest is 'CMAES'"),
        ("stop = [{ kind = 'EarlyStop', round = 4 }]", "stop[0]: unknown key 'round'; the nearest"),
        ("stop = 'Target'", "Target needs the key 'score'"),
        ("schedule = { kind = 'Teams', Rounds = 4 }", "'Rounds'; the nearest is 'rounds'"),
        ("metrics = ['rewad']", "the nearest is 'Reward'"),
        ("opponents.own_ = 'random'", "the nearest is 'own'"),
        ("callbacks = { pyton = 'a:b' }", "the nearest is 'python'"),
        ("callbacks = 'os:getcwd'", "name code as"),
        ("tasks.b = { kind = 'cartpole', episode = 4 }", "tasks.b: unknown key 'episode'; the n"),
        ("tasks.b = { file = 't.csv', targt = 'Kind' }", "the nearest is 'target'"),
        ("tasks.b = { fiel = 't.csv' }", "the nearest is 'file'"),
        ("tasks.b = 'acrobat'", "the nearest is 'Acrobot'"),
        ("[tasks.b]\nfile = 't.csv'\nseeds = 5", "above its first [table]"),
        ("tasks.generations = 5", "above its first [table]"),
        ("seeds = ", "not valid TOML"),
    ],
)
def test_a_mistake_is_named_before_any_code_is_imported(line, message, plan, capsys):
    path = plan(f"tasks.own.python = 'noisy:task'\n{line}")
    (path.parent / "noisy.py").write_text("raise SystemExit('imported')")
    assert main(["study", str(path)]) == 1
    assert message in capsys.readouterr().err
    assert not (path.parent / "runs").exists()


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ("kind = 'CartPole-v1', episods = 2", "the nearest is 'episodes'"),
        ("kind = 'Pendulum-v1', rendermode = 1", "the nearest is 'render_mode'"),
        ("kind = 'mpe2.simple_tag_v4', num_god = 1", "the nearest is 'num_good'"),
        ("kind = 'classic/tictactoe-v3', rival = true", "the nearest is 'rivals'"),
        ("kind = 'cartpole', episodes = 0", "at least 1, not 0 (in tasks.a)"),
    ],
)
def test_an_environments_keys_and_bad_values_are_checked_too(task, message, plan, capsys):
    assert main(["study", str(plan(f"tasks.a = {{ {task} }}"))]) == 1
    assert message in capsys.readouterr().err


def test_only_the_code_that_a_plan_names_is_imported(plan):
    path = plan("""
        tasks = ["cartpole"]
        evaluator = { kind = "CustomEvaluator", fn = { python = "plan_hooks:frugal", cost = 2 } }
    """)
    (path.parent / "plan_hooks.py").write_text("def frugal(rollout, cost): return rollout - cost")
    (path.parent / "colorsys.py").write_text("raise SystemExit('imported')")
    arguments = read_plan(path)
    assert arguments["evaluator"](arguments["tasks"]["cartpole"]).fn(5) == 3
    assert sys.path[-1] == str(path.parent)


def test_whatever_the_package_exports_can_be_named(plan, monkeypatch):
    @dataclass
    class NewSearch(es.RandomSearch):
        reach: float = 1

    monkeypatch.setattr(es, "NewSearch", NewSearch, raising=False)
    monkeypatch.setattr(es, "__all__", [*es.__all__, "NewSearch"])
    path = plan("tasks = 'pendulum'\nalgorithm = { kind = 'new-search', reach = 2 }")
    assert read_plan(path)["algorithm"] == NewSearch(reach=2)
    assert {"cartpole", "mountain-car-continuous", "slime-volley"} < set(built_in())
    assert all(read_task(name, Place(path.parent)) for name in built_in())


def test_run_takes_any_option_and_remembers_it(tmp_path, monkeypatch):
    (tmp_path / "t.csv").write_text(GERMAN, "utf-8")
    lines = ["task.decimal=,", "algorithm=ga", "algorithm.sigma=0.25", "network.readout=spikes"]
    options = [word for line in lines for word in ("--set", line)]
    assert main(["run", "t.csv", "--target", "Kind", *QUICK, *options]) == 0
    monkeypatch.chdir(tmp_path / "run")
    assert main(["run", "--folder", ".", "--resume", "--generations", "2", "--quiet"]) == 0
    run = es.load(".")
    assert (run.generations, run.best.network.readout) == (2, "spikes")
    algorithm = json.loads((tmp_path / "run/run.json").read_text())["settings"]["algorithm"]
    assert [algorithm[key] for key in ("class", "sigma", "population_size")] == ["GA", 0.25, 4]


def test_run_plays_a_pettingzoo_game_with_a_network_for_each_role():
    lines = ["rivals=true", "max_cycles=2", "validation_episodes=1", "num_obstacles=0"]
    options = [word for line in lines for word in ("--set", f"task.{line}")]
    assert main(["run", "mpe2.simple_tag_v4", "--hidden", "3", *QUICK, *options]) == 0
    assert [genome.network.sizes for genome in es.load("run").best_team] == [(12, 3, 5), (10, 3, 5)]


def read_csv(tmp_path, content, **options):
    (tmp_path / "t.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return naming.built(read_task({"file": "t.csv", "target": "Kind"} | options, Place(tmp_path)))


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CLEAN, {}),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), {}),
        (CLEAN.replace(",", ";"), {}),
        (CLEAN.replace(",", "\t"), {}),
        (CLEAN.replace(",", " , "), {}),
        ("\n,,,\n" + CLEAN.replace("\n", ",\n\n,,,,\n"), {}),
        (CLEAN.replace("Kind", "KIND").replace("-", "\N{MINUS SIGN}"), {}),
        (TABLE.to_csv(index=False, quoting=1), {}),
        (GERMAN, {"decimal": ","}),
        ('My "table\n\n' + CLEAN, {"skiprows": 1}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
        (TABLE.to_csv(), {"drop": [""]}),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "",
)
def test_a_csv_as_people_save_it_gives_the_clean_table(content, options, tmp_path):
    found = read_csv(tmp_path, content, **options)
    expected = es.tasks.Classification(TABLE.drop(columns="Kind"), TABLE["Kind"])
    assert found.classes.tolist() == ["down", "up"]
    for phase, (samples, targets) in expected.splits.items():
        assert found.splits[phase].samples.columns == samples.columns
        assert np.array_equal(found.splits[phase].samples.frames, samples.frames)
        assert np.array_equal(found.splits[phase].targets, targets)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (GERMAN, "line 2 has '0,1257' in the column 'a'.*decimal"),
        (CLEAN.replace(".", ","), "Expected 4 fields in line 2, saw 7"),
        ("Kind of things\n\n" + CLEAN, "skiprows = 2"),
        (CLEAN.replace("Kind", "Kinds"), "nearest is 'Kinds'"),
        (CLEAN.replace("b b", "a"), "two columns are named 'a'"),
        (CLEAN.encode("cp1252"), "not utf-8"),
        (TABLE.to_csv(), "column 1 has no name"),
        (CLEAN + "\n1,,3,up", "line 43 has nothing in the column 'b b'"),
        (CLEAN + "1,2,x,up", "'x' in the column 'é'.*drop"),
        (CLEAN + "1,2,3,Up", "another case"),
        (CLEAN + "1,2,3,NA\n" * 2, "seems to be missing"),
        (CLEAN + "1,2,3,Total", "no other row"),
        (CLEAN + '1,2,3,"up\n1,2,3,up"', "quote"),
        ("a;Kind\n1;1,5\n2;2,5\n", "'1,5' in the column 'Kind'.*decimal"),
        ("a;Kind\n1.250;0\n980;1\n", "'1.250'.*thousands"),
        ("a,Kind\n" + "".join(f"{i},{i}\n" for i in range(20)), "classes or amounts"),
        (HEADER, "no rows"),
        ("\n", "empty"),
    ],
    ids=lambda value: value if len(value) < 40 else "",
)
def test_a_csv_that_could_be_misread_is_refused_with_the_cause(content, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        read_csv(tmp_path, content)


def test_the_target_decides_the_kind_of_task_unless_that_is_given(tmp_path):
    assert isinstance(read_csv(tmp_path, CLEAN, target="a", drop="kind"), es.tasks.Regression)
    numbered = CLEAN.replace("up", "1").replace("down", "0")
    assert read_csv(tmp_path, numbered).classes.tolist() == [0, 1]
    assert isinstance(read_csv(tmp_path, numbered, kind="regression"), es.tasks.Regression)
    cased = read_csv(tmp_path, CLEAN.replace("down", "UP"), exact_labels=True)
    assert cased.classes.tolist() == ["UP", "up"]


def test_the_manuals_plan_is_sound(plan, capsys):
    manual = (Path(__file__).parents[1] / "docs" / "command.md").read_text()
    assert main(["study", str(plan(manual.split("```toml")[1].split("```")[0])), "--check"]) == 0
    assert "30 cells" in capsys.readouterr().out
