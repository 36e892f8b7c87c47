import errno
import sys

import nir
import pytest

import evospike as es
from evospike.cli import main
from evospike.runs.loop import Loop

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


def test_runs_of_one_second_get_folders_of_their_own(tmp_path, monkeypatch):
    monkeypatch.setattr("time.strftime", lambda _: "noon")
    assert [main(["run", "pendulum", *QUICK]) for _ in range(2)] == [0, 0]
    assert len(list(tmp_path.glob("runs/*/best.genome"))) == 2


def test_resuming_needs_no_option_again(monkeypatch):
    def interrupt(loop, advance=Loop._advance):
        if loop.run.generations == 2:
            raise KeyboardInterrupt
        advance(loop)

    options = ["--hidden", "3", "--algorithm", "ga", "--population", "6", "--generations", "4"]
    with monkeypatch.context() as patch:
        patch.setattr(Loop, "_advance", interrupt)
        assert main(["run", "pendulum", "--folder", "a", *options]) == 130
    assert main(["run", "--folder", "a", "--resume"]) == 0
    run = es.load("a")
    assert (run.generations, len(run.population), run.best.network.hidden) == (4, 6, (3,))
    assert main(["run", "pendulum", "--folder", "a", "--resume", "--generations", "5"]) == 0
    assert main(["run", "--folder", "a", "--resume", "--population", "8"]) == 1
    assert es.load("a").generations == 5


@pytest.mark.filterwarnings("ignore:Could not save")
def test_a_full_disk_is_an_error(monkeypatch, capsys):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("evospike.support.files.write", full)
    assert main(["run", "pendulum", *QUICK]) == 1
    shown = capsys.readouterr()
    assert "could not be saved" in shown.err
    assert not shown.out


def test_export_writes_the_format_that_the_name_says(tmp_path):
    es.Network(2, 3, 1).population(1, 0)[0].save("a.genome")
    assert (main(["export", "a.genome", "a.NIR"]), main(["export", "a.genome", "a.h"])) == (0, 1)
    assert "hidden1_neurons" in nir.read("a.NIR").nodes
    assert not (tmp_path / "a.h").exists()
    assert main(["export", "a.genome", "b.nir", "--target", "norse"]) == 0
    assert nir.read("b.nir").metadata["dt"] == 1e-3
    assert main(["export", "a.genome", "a.c", "--target", "norse"]) == 1


def test_a_folder_or_a_genome_alone_gives_a_c_file_with_the_tasks_actions(tmp_path):
    assert main(["run", "pendulum", "--folder", "run", *QUICK]) == 0
    assert main(["export", "run", "champion.c", "--name", "swing"]) == 0
    expected = es.to_c(es.load("run").best.pruned(), es.tasks.Pendulum(), name="swing")
    assert (tmp_path / "champion.c").read_text() == expected
    assert "float swing_act(" in expected
    assert main(["export", "run/best.genome", "bare.c", "--name", "swing"]) == 0
    assert (tmp_path / "bare.c").read_text() == expected


def test_a_run_at_home_resumes_even_with_a_damaged_command_file(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    run = ["run", "--folder=~/run", "--quiet", "--resume", "--generations"]
    assert main([*run, "1", "pendulum", "--population", "4"]) == main([*run, "2"]) == 0
    (tmp_path / "run" / "command.json").write_text("{")
    assert main([*run, "3", "pendulum"]) == main(["show", "~/run"]) == 0
    assert es.load(tmp_path / "run").generations == 3
