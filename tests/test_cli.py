import sys

import nir
import pytest

import evospike as es
from evospike.cli import main

QUICK = ["--population", "4", "--generations", "2", "--quiet"]


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_bare_run_is_solved_and_kept(tmp_path, capsys):
    assert main(["run", "cartpole", "--seed", "0"]) == 0
    (folder,) = (tmp_path / "runs").iterdir()
    assert es.load(folder).best_score == 500
    assert "target" in capsys.readouterr().out


def test_run_resume_show_and_export(capsys):
    command = ["run", "CartPole-v1", "--hidden", "5", "3", "--folder", "my run", *QUICK]
    assert main(command) == 0
    assert main(command) == 1
    assert main([*command, "--resume", "--generations", "3"]) == 0
    assert (
        main(["export", "my run", "best.genome"])
        == main(["export", "best.genome", "best.nir"])
        == 0
    )
    assert es.Genome.load("best.genome") == es.load("my run").best
    assert "hidden2_neurons" in nir.read("best.nir").nodes
    assert (
        main(["export", "my run", "best.nir"]),
        main(["export", "my run", "best.nir", "--force"]),
    ) == (1, 0)
    capsys.readouterr()
    assert main(["show", "my run"]) == main(["show", "best.genome"]) == 0
    shown = capsys.readouterr().out
    assert shown.count("Network(4, (5, 3), 2)") == 2
    assert "generations  3 in" in shown


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "cartpol"], "built-in tasks are cartpole"),
        (["run", "cartpole", "--hidden", "0"], "at least 1"),
        (["run", "cartpole", "--resume"], "--folder"),
        (["show", "nothing"], "nothing"),
        (["show", "."], "no run"),
    ],
)
def test_an_error_is_one_line(arguments, message, capsys):
    assert main(arguments) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_a_missing_extra_is_named(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "gymnasium", None)
    assert main(["run", "CartPole-v1"]) == 1
    assert '".[gym]"' in capsys.readouterr().err


def test_bad_usage_exits_with_2():
    with pytest.raises(SystemExit, match="2"):
        main(["run"])
