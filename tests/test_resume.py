"""A resumed run is the unbroken run, and a folder refuses to become another one."""

import signal
import threading
from dataclasses import dataclass, replace

import numpy as np
import pytest
from small_runs import (
    NETWORK,
    PAIRINGS,
    TESTS,
    Noisy,
    contents,
    evolve,
    outcome,
    python,
    start_python,
)

import evospike as es
from evospike.support.settings import state


@pytest.fixture(scope="module")
def resumed_elsewhere(tmp_path_factory):
    """Each pairing's folder, after 4 generations here and 6 more in a new process."""
    root = tmp_path_factory.mktemp("with spaces")
    for pairing in PAIRINGS:
        evolve(pairing, generations=4, folder=root / pairing)
    script = """from small_runs import *
for pairing in PAIRINGS:
    seen = []
    evolve(pairing, seed=None, folder=pairing, resume=True, callbacks=seen.append)
    assert len(seen) == 6"""
    python("-c", script, cwd=root)
    return root


@pytest.mark.parametrize("pairing", PAIRINGS)
def test_four_generations_then_six_in_a_new_process_equal_ten(resumed_elsewhere, pairing):
    assert outcome(es.load(resumed_elsewhere / pairing)) == outcome(evolve(pairing))


@pytest.mark.parametrize("pairing", PAIRINGS)
def test_a_run_can_end_and_resume_after_every_generation(tmp_path, pairing):
    for generations in range(1, 8):
        resumed = evolve(pairing, generations=generations, folder=tmp_path, resume=True)
    assert outcome(resumed) == outcome(evolve(pairing, generations=7))


@pytest.mark.parametrize(
    "stop",
    [
        es.EarlyStop(rounds=4, min_improvement=0.5),
        es.EarlyStop(rounds=3, burnin_rounds=2, strategy="average_increase"),
        es.EarlyStop(rounds=2, burnin_rounds=2, strategy="consecutive_increase"),
        es.Target(500),
    ],
    ids=repr,
)
def test_stop_rules_carry_over(tmp_path, stop):
    options = {"generations": 200, "eval_frequency": 1, "stop": stop, "seed": 1}
    unbroken = evolve(**options)
    assert 2 < unbroken.generations < 200
    last_but_one = lambda run: run.generations == unbroken.generations - 1  # noqa: E731
    evolve(**options, folder=tmp_path, callbacks=last_but_one)
    assert outcome(evolve(**options, folder=tmp_path, resume=True)) == outcome(unbroken)
    again = evolve(**options, folder=tmp_path, resume=True, callbacks=pytest.fail)
    assert outcome(again) == outcome(unbroken)


def test_a_time_limit_counts_the_time_before_the_resume(tmp_path):
    spent = evolve(folder=tmp_path).history.seconds.iloc[-1]
    options = {"generations": 12, "folder": tmp_path, "resume": True}
    stopped = evolve(**options, stop=es.TimeLimit(spent))
    assert (stopped.generations, stopped.stop_reason) == (10, "time")
    assert evolve(**options).history.seconds.is_monotonic_increasing


def test_asking_for_fewer_generations_loses_none(tmp_path):
    first = evolve(folder=tmp_path)
    assert outcome(evolve(generations=3, folder=tmp_path, resume=True)) == outcome(first)


def test_founders_need_not_be_given_again(tmp_path):
    founder = evolve(seed=9).best
    evolve(start=founder, generations=2, folder=tmp_path)
    assert outcome(evolve(folder=tmp_path, resume=True)) == outcome(evolve(start=founder))


class Novelty(Noisy):
    def __init__(self):
        super().__init__()
        self.calls, self.seen, self.dice, self.level = 0, {"genes": []}, np.random.default_rng(0), 1
        self._fail_at = None

    def _score(self, genome):
        self.calls += 1
        if self.calls == self._fail_at:
            raise self._error
        self.seen["genes"].append(genome[:2])
        distance = np.abs(np.mean(self.seen["genes"], axis=0) - genome[:2]).sum()
        return super()._score(genome) + self.level * float(distance) + self.dice.random()

    def raise_level(self, run):
        self.level += 1


@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
def test_state_resumes_from_the_middle_of_a_generation(tmp_path, error):
    def run(evaluator, **options):
        return evolve(evaluator=evaluator, callbacks=evaluator.raise_level, **options)

    broken, fresh, unbroken = Novelty(), Novelty(), Novelty()
    broken._fail_at, broken._error = 4 * 12 + 9, error
    if error is KeyboardInterrupt:
        assert run(broken, folder=tmp_path, save_every=100).stop_reason == "interrupted"
        assert es.load(tmp_path).stop_reason == "interrupted"
    else:
        with pytest.raises(error) as caught:
            run(broken, folder=tmp_path, save_every=100)
        assert isinstance(caught.value.lineup[0], es.Genome)
    assert es.load(tmp_path).generations == 4
    assert outcome(run(fresh, folder=tmp_path, resume=True)) == outcome(run(unbroken))
    assert (fresh.calls, fresh.level) == (unbroken.calls, 11)


def test_callbacks_and_evaluators_may_hold_locks_and_files(tmp_path):
    for generations in (4, 10):
        with (tmp_path / "log.txt").open("a") as log:
            evaluator, lock = Noisy(), threading.Lock()
            evaluator.log, evaluator.lock = log, lock

            def note(run, log=log, lock=lock):
                with lock:
                    print(run.generations, file=log)

            options = {"evaluator": evaluator, "generations": generations, "callbacks": note}
            run = evolve(**options, folder=tmp_path, resume=True)
    assert outcome(run) == outcome(evolve())
    assert (tmp_path / "log.txt").read_text().split() == [str(n) for n in range(1, 11)]


@dataclass
class Handicap(es.Solo):
    last: np.ndarray = state(0.0)

    def fitness(self, populations, judge, rng):
        self.last = super().fitness(populations, judge, rng)[0] - self.last / 2
        return [self.last]


def test_a_schedule_of_ones_own_resumes_and_loads_without_its_code(tmp_path):
    evolve(schedule=Handicap(), generations=4, folder=tmp_path)
    resumed = evolve(schedule=Handicap(), folder=tmp_path, resume=True)
    assert outcome(resumed) == outcome(evolve(schedule=Handicap()))
    assert es.load(tmp_path).best == resumed.best


@pytest.fixture(scope="module")
def used(tmp_path_factory):
    folder = tmp_path_factory.mktemp("used")
    evolve(folder=folder, generations=2)
    return folder


def with_task(task):
    evaluator = Noisy()
    evaluator.task = task
    return evaluator


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"network": replace(NETWORK, hidden=7)}, "network.hidden was 6 and is now 7"),
        ({"network": replace(NETWORK, reset="subtract")}, "network.reset was 'zero'"),
        ({"evaluator": Noisy(bonus=2.0)}, "evaluator.bonus was 1.0 and is now 2.0"),
        ({"evaluator": Novelty()}, "evaluator was Noisy and is now Novelty"),
        ({"evaluator": with_task(es.tasks.CartPole(episodes=3))}, "task.episodes was 2"),
        ({"schedule": es.Teams()}, "schedule was Solo and is now Teams"),
        ({"backend": "snntorch"}, "backend was 'kernel' and is now 'snntorch'"),
        ({"algorithm": es.ES(12)}, "algorithm was GA and is now ES"),
        ({"algorithm": es.GA(14)}, "algorithm.population_size was 12 and is now 14"),
        ({"seed": 6}, "seed was 5 and is now 6"),
        ({"eval_frequency": 2}, "eval_frequency was 3 and is now 2"),
        ({"start": NETWORK.population(1, 0)}, "start was None"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_change_is_refused_by_name(used, change, named):
    before = contents(used)
    with pytest.raises(ValueError, match=named):
        evolve(folder=used, resume=True, **change)
    assert contents(used) == before


def test_a_used_folder_is_refused_and_untouched(used):
    before = contents(used)
    with pytest.raises(FileExistsError, match="resume=True"):
        evolve(folder=used)
    assert contents(used) == before


def test_a_changed_evaluator_can_be_accepted_but_nothing_else(tmp_path):
    evolve(folder=tmp_path, generations=2)
    options = {"evaluator": Noisy(bonus=2.0), "folder": tmp_path}
    with pytest.raises(ValueError, match="seed was"):
        evolve(**options, resume="changed_evaluator", seed=6)
    assert evolve(**options, resume="changed_evaluator", generations=3).generations == 3
    assert evolve(**options, resume=True).generations == 10


def test_a_run_that_failed_in_its_first_generation_does_not_block_its_folder(tmp_path):
    with pytest.raises(ZeroDivisionError):
        evolve(evaluator=es.CustomEvaluator(lambda _: 1 / 0), folder=tmp_path)
    assert (es.load(tmp_path).generations, es.load(tmp_path).best) == (0, None)
    assert outcome(evolve(folder=tmp_path)) == outcome(es.load(tmp_path))


def test_another_version_of_a_library_gets_a_warning(tmp_path, monkeypatch):
    evolve(folder=tmp_path, generations=2)
    monkeypatch.setattr(np, "__version__", "9.0.0")
    with pytest.warns(RuntimeWarning, match="numpy was .* and is now 9.0.0"):
        evolve(folder=tmp_path, resume=True)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"resume": True}, ValueError, "need the folder"),
        ({"resume": "yes"}, ValueError, "resume must be"),
        ({"folder": True}, TypeError, "folder must be a path"),
        ({"folder": ""}, TypeError, "folder must be a path"),
        ({"folder": __file__}, NotADirectoryError, "is a file"),
    ],
)
def test_bad_arguments(options, error, message):
    with pytest.raises(error, match=message):
        evolve(**options)


HANGS_IN_GENERATION_FIVE = """from small_runs import *
import signal, time
signal.signal(signal.SIGINT, signal.default_int_handler)
score = Noisy._score
def hang(self, genome):
    Noisy._score = score
    print("hanging", flush=True)
    time.sleep(600)
def arm(run):
    if run.generations == 4:
        Noisy._score = hang
print(evolve(folder=".", save_every=3, callbacks=arm).stop_reason)"""


@pytest.mark.parametrize(
    ("sent", "status", "printed", "saved"),
    [
        (signal.SIGINT, 0, "interrupted\n", 4),
        (signal.SIGTERM, 143, "", 4),
        (signal.SIGKILL, -9, "", 3),
    ],
)
def test_a_signal_saves_first_and_frees_the_lock(tmp_path, sent, status, printed, saved):
    with start_python("-c", HANGS_IN_GENERATION_FIVE, cwd=tmp_path) as process:
        try:
            assert process.stdout.readline() == "hanging\n"
            assert (es.load(tmp_path).generations, es.load(tmp_path).stop_reason) == (3, None)
            with pytest.raises(BlockingIOError, match="in use"):
                evolve(folder=tmp_path, resume=True)
        finally:
            process.send_signal(sent)
        assert (process.stdout.read(), process.wait()) == (printed, status)
    assert es.load(tmp_path).generations == saved
    assert outcome(evolve(folder=tmp_path, resume=True)) == outcome(evolve())
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_kills_at_random_moments():
    assert "resumed exactly" in python(TESTS.parent / "experiments" / "sigkill.py", 3)
