"""Whatever changes on an evaluator gives one run: unbroken, resumed, on workers and in a study."""

import collections
import dataclasses
import enum
import fractions
import itertools
import random
import sys
import tempfile
import threading
import types
import warnings
from functools import cached_property, partial

import bad_environments
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from small_runs import NETWORK, outcome

import evospike as es

pytestmark = pytest.mark.filterwarnings("ignore:Hooks change")

Entry = collections.namedtuple("Entry", "gene")
LEVELS = {"price": 0.0}


@dataclasses.dataclass
class Tally:
    total: float = 0.0


class Stage(enum.Enum):
    EASY, HARD = 1, 2


def pole():
    return es.tasks.CartPole(episodes=2, validation_episodes=3)


class Stateful(es.TaskEvaluator):
    """Adds `bonus(self, gene)`, which may keep state in `memory`, to the reward."""

    def __init__(self, memory, bonus, task=None):
        super().__init__(task or pole())
        self.memory, self.bonus = memory, bonus

    def _score(self, genome):
        return super()._score(genome) + float(self.bonus(self, float(genome[0])))


def assign(name, value):
    return lambda self, gene: setattr(self, name, value(self, gene)) or getattr(self, name)


def count_visit(self, gene):
    self.memory[round(3 * gene) % 8] += 1
    return self.memory[round(3 * gene) % 8] * gene


def first_visit(self, gene):
    is_new = round(gene, 1) not in self.memory
    self.memory.add(round(gene, 1))
    return 5 * is_new


def add_up(self, gene):
    self.memory.total += gene
    return self.memory.total


def add_row(self, gene):
    self.memory = pd.concat([self.memory, pd.DataFrame({"gene": [gene]})], ignore_index=True)
    return self.memory["gene"].mean()


def in_a_closure(task):
    seen = []
    return es.CustomEvaluator(lambda r: seen.append(r.reward) or r.reward - np.mean(seen), task)


def on_the_class(task):
    class Shared(Stateful):
        seen = []  # noqa: RUF012

    return Shared(None, lambda self, gene: self.seen.append(gene) or sum(self.seen), task)


def appending(make):
    return lambda self, gene: self.memory.append(make(gene)) or len(self.memory) * gene


BY_HOOKS = {
    "list": (list, appending(float)),
    "long list": (lambda: [np.float32(0)] * 2040, appending(np.float32)),
    "deque": (partial(collections.deque, maxlen=50), appending(np.array)),
    "named tuples": (list, appending(lambda gene: Entry(gene))),
    "dataclasses": (list, appending(lambda gene: Tally(gene))),
    "set": (set, first_visit),
    "counter": (collections.Counter, count_visit),
    "default dict": (partial(collections.defaultdict, int), count_visit),
    "array": (partial(np.zeros, 8), count_visit),
    "tensor": (partial(torch.zeros, 8), count_visit),
    "table": (partial(pd.DataFrame, {"gene": [0.0]}), add_row),
    "object": (Tally, add_up),
    "namespace": (partial(types.SimpleNamespace, total=0), add_up),
    "generator": (partial(np.random.default_rng, 0), lambda self, _: self.memory.random()),
    "Python's generator": (partial(random.Random, 0), lambda self, _: self.memory.random()),
    "torch's generator": (torch.Generator, lambda self, _: torch.rand(1, generator=self.memory)),
    "iterator": (itertools.count, lambda self, gene: next(self.memory) * gene),
    "number": (float, assign("memory", lambda self, gene: 0.9 * self.memory + gene)),
    "new and private": (int, assign("_sum", lambda self, x: getattr(self, "_sum", 0) + x)),
    "late effect": (
        int,
        lambda self, x: assign("memory", lambda *_: self.memory + 1)(self, x) > 30,
    ),
    "record": (float, assign("memory", lambda self, gene: max(self.memory, gene))),
}
CACHES = {
    "memo": (dict, lambda self, gene: self.memory.setdefault(gene, 2 * gene)),
    "scratch": (float, assign("memory", lambda self, gene: gene)),
    "lazy": (int, lambda self, gene: vars(self).setdefault("_table", np.arange(3.0))[1]),
    "connection": (int, lambda self, gene: not vars(self).setdefault("_lock", threading.Lock())),
    "brain": (int, lambda self, _: not assign("_b", lambda *_: torch.nn.Linear(1, 1))(self, 0)),
}


def stateful(kind, task=None):
    if kind in ("closure", "class attribute"):
        return (in_a_closure if kind == "closure" else on_the_class)(task or pole())
    memory, bonus = (BY_HOOKS | CACHES)[kind]
    return Stateful(memory(), bonus, task)


def longer(evaluator, run):
    evaluator.task.max_steps = 2 + run.generations


def dearer(evaluator, run):
    evaluator.bonus = evaluator.stages[run.generations // 2 % 2]


def when_good(evaluator, run):
    """It reads the validation, which a run that ends here has, and a longer one has not."""
    evaluator.task.episodes += not np.isnan(run.last("validation"))


def by_stage(evaluator, run):
    evaluator.memory = Stage.HARD if run.generations > 3 else Stage.EASY


def anew(evaluator, run):
    evaluator.task = es.tasks.CartPole(episodes=2, validation_episodes=run.generations)


def once_at_an_end(evaluator, run):
    if run.generations == 4 and run.last("max"):
        evaluator.task.max_steps = 5


def by_global(_, run):
    LEVELS["price"] = float(run.generations)


def by_module(evaluator, run):
    with torch.no_grad():
        evaluator.memory.weight += 1


def staged():
    evaluator = Stateful(None, lambda self, gene: gene)
    evaluator.stages = [evaluator.bonus, lambda self, gene: -9 * gene]
    return evaluator


def priced():
    LEVELS["price"] = 0.0
    return es.CustomEvaluator(lambda r: r.reward - LEVELS["price"] * r.spike_count, pole())


def with_module():
    torch.nn.init.zeros_((module := torch.nn.Linear(1, 1, bias=False)).weight)
    return Stateful(module, lambda self, gene: self.memory.weight.item() * gene)


class Widening(es.tasks.CartPole):
    reach = 0.05

    def reset(self, rng):
        state = rng.uniform(-self.reach, self.reach, 4)
        return state, state


def widen(evaluator, run):
    evaluator.task.reach += 0.02


BY_CALLBACKS = {
    "task": (lambda: es.TaskEvaluator(pole()), longer),
    "new task": (lambda: es.TaskEvaluator(pole()), anew),
    "cases": (lambda: es.TaskEvaluator(Widening(episodes=2, validation_episodes=3)), widen),
    "function": (staged, dearer),
    "gated": (lambda: es.TaskEvaluator(pole()), when_good),
    "member": (
        lambda: Stateful(Stage.EASY, lambda s, x: 9 * x * (s.memory is Stage.HARD)),
        by_stage,
    ),
    "global": (priced, by_global),
    "module": (with_module, by_module),
    "beside a hook's": (partial(stateful, "list"), longer),
}


def evolve(evaluator, change=None, network=NETWORK, **options):
    callbacks = [partial(change, evaluator)] if change else []
    options = {"generations": 7, "eval_frequency": 3, "seed": 2, "progress": False} | options
    return es.evolve(evaluator, network, es.GA(6), callbacks=callbacks, **options)


def three_ways(make, folder, change=None, pauses=(1, 4, 6), **options):
    """The outcomes of a run that is unbroken, resumed with new objects, and on two workers."""
    yield lambda: outcome(evolve(make(), change, **options))

    def resumed():
        for generations in (*pauses, 7):
            own = {"generations": generations, "folder": folder, "resume": True}
            run = evolve(make(), change, **options | own)
        return outcome(run)

    yield resumed
    yield lambda: outcome(evolve(make(), change, workers=2, **options))


@pytest.mark.parametrize("kind", [*BY_HOOKS, "closure", "class attribute"])
def test_what_hooks_change_is_carried(tmp_path, kind):
    unbroken, resumed, on_workers = three_ways(partial(stateful, kind), tmp_path)
    with pytest.warns(RuntimeWarning, match="(memory|seen|_sum).* take turns"):
        assert unbroken() == resumed() == on_workers()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", CACHES)
def test_a_cache_keeps_working_side_by_side(tmp_path, kind):
    unbroken, resumed, on_workers = three_ways(partial(stateful, kind), tmp_path)
    assert unbroken() == resumed() == on_workers()


@pytest.mark.parametrize("kind", BY_CALLBACKS)
def test_what_callbacks_change_is_carried(tmp_path, kind):
    make, change = BY_CALLBACKS[kind]
    unbroken, resumed, on_workers = three_ways(make, tmp_path, change)
    assert unbroken() == resumed() == on_workers() != outcome(evolve(make()))


@settings(max_examples=15, phases=[Phase.generate])
@given(
    kind=st.sampled_from([*BY_HOOKS, *CACHES, "closure"]),
    fault=st.sampled_from(bad_environments.REPEATABLE + bad_environments.UNREPEATABLE),
    schedule=st.sampled_from([es.Solo(), es.Competitive(1), es.Teams(rounds=1)]),
    change=st.sampled_from([None, longer, when_good]),
    pause=st.integers(1, 6),
    seed=st.integers(0, 99),
)
def test_bad_company_gives_one_history_or_one_refusal(kind, fault, schedule, change, pause, seed):
    def make():
        walk = partial(bad_environments.Walk, fault)
        return stateful(kind, es.tasks.Gym(walk, validation_episodes=2))

    def result(way):
        try:
            return way()
        except ValueError as error:
            assert "Walk" in str(error)  # noqa: PT017
            return "refused"

    with tempfile.TemporaryDirectory() as folder:
        options = {"network": es.Network(2, 4, 3), "schedule": schedule, "seed": seed}
        first, *others = map(result, three_ways(make, folder, change, [pause], **options))
    assert others == [first, first]
    assert first != "refused" or fault in bad_environments.UNREPEATABLE


class Curriculum:
    def __init__(self, task):
        self.task, self.level, self.log = task, 0, []

    def __call__(self, run):
        self.level += 1
        self.task.max_steps = 2 + self.level
        self.log.append(self.level)
        self.last_run = run

    def highest(self):
        return max(self.log)


def with_an_object():
    return es.TaskEvaluator(task := pole()), Curriculum(task)


def with_a_late_effect():
    age = 0

    def grow(run):
        nonlocal age
        age += 1

    return es.CustomEvaluator(lambda r: r.reward - (age > 4) * r.spike_count, pole()), grow


def with_stages():
    tasks = [es.tasks.CartPole(episodes=n, validation_episodes=n) for n in range(1, 10)]
    evaluator = es.TaskEvaluator(tasks.pop(0))
    return evaluator, lambda run: setattr(evaluator, "task", tasks.pop(0))


def with_an_optimiser():
    price = torch.nn.Parameter(torch.zeros(1))
    optimiser = torch.optim.SGD([price], 0.1, momentum=0.9)

    def train(run):
        price.grad = -torch.ones(1)
        optimiser.step()

    return es.CustomEvaluator(lambda r: r.reward - price.item() * r.spike_count, pole()), train


def with_a_list_that_begins_empty():
    task, means = pole(), []

    def shorten(run):
        means.append(run.last("mean"))
        task.max_steps = 12 - len(means)

    return es.TaskEvaluator(task), shorten


def with_bound_arguments():
    def shorten(task, visits, lengths, log, run, cuts=iter(range(9))):  # noqa: B008
        visits["all"] += 1
        task.max_steps = next(lengths) - visits["all"] - next(cuts)
        log.append(run)

    arguments = (task := pole(), collections.Counter(), itertools.count(30, -2), [])
    return es.TaskEvaluator(task), partial(shorten, *arguments)


def with_iterators():
    task, stages = pole(), zip(itertools.cycle([1, 2]), [9, 8, 7, 6, 5, 4, 3], strict=False)
    return es.TaskEvaluator(task), lambda run: setattr(task, "max_steps", sum(next(stages)))


def with_new_attributes():
    class Shorten:
        steps = 12

        def step(self, run):
            self.calls = getattr(self, "calls", 0) + 1
            self.steps = task.max_steps = self.steps - self.calls % 2

    return es.TaskEvaluator(task := pole()), Shorten().step


def with_a_constructor():
    wind = 0.0

    class Windy(bad_environments.Walk):
        def __init__(self):
            super().__init__()
            self.line.wind = wind

    def blow(run):
        nonlocal wind
        wind += 0.1

    return es.TaskEvaluator(es.tasks.Gym(Windy, validation_episodes=2)), blow


@pytest.mark.parametrize(
    "make",
    [
        with_an_object,
        with_a_late_effect,
        with_stages,
        with_an_optimiser,
        with_a_list_that_begins_empty,
        with_bound_arguments,
        with_iterators,
        with_new_attributes,
        with_a_constructor,
    ],
)
def test_what_a_callback_steers_by_is_carried(tmp_path, make):
    def run(**own):
        evaluator, callback = make()
        return es.evolve(evaluator, callbacks=callback, seed=0, **options | own)

    options = {"algorithm": es.GA(6), "generations": 7, "eval_frequency": 3, "progress": False}
    unbroken = run()
    run(generations=3, folder=tmp_path)
    assert outcome(unbroken) == outcome(run(folder=tmp_path, resume=True))
    assert outcome(unbroken) == outcome(run(workers=2))
    evaluator, callback = make()
    study = es.study({"a": {}, "b": {}}, evaluator, seeds=1, callbacks=callback, **options)
    assert study.results["validation"].tolist() == [unbroken.best_score] * 2


def test_a_generator_of_stages_is_refused_where_it_would_have_to_go_back(tmp_path):
    evaluator, stages = es.TaskEvaluator(pole()), (steps for steps in range(5, 50))
    options = {"callbacks": lambda run: setattr(evaluator.task, "max_steps", next(stages))}
    options |= {"generations": 2, "progress": False}
    es.evolve(evaluator, folder=tmp_path, **options)
    with pytest.raises(TypeError, match="stages is a generator"):
        es.evolve(evaluator, folder=tmp_path, resume=True, **options)
    with pytest.warns(RuntimeWarning, match="stages is a generator"):
        es.study(es.GA(6), evaluator, seeds=1, **options)


def test_a_resume_names_a_callbacks_variable_that_no_file_could_hold(tmp_path):
    evaluator, shares = es.TaskEvaluator(pole()), []

    def shorten(run):
        shares.append(fractions.Fraction(1, 2))
        evaluator.task.max_steps = 20 - int(sum(shares))

    options = {"callbacks": shorten, "folder": tmp_path, "resume": True, "progress": False}
    es.evolve(evaluator, generations=2, **options)
    with pytest.warns(RuntimeWarning, match="No file could hold callback.shares"):
        es.evolve(evaluator, generations=3, **options)


def test_a_module_that_a_hook_imports_passes_nothing_between_cells(tmp_path, monkeypatch):
    def novelty(rollout):
        from late_package import archive

        archive.seen.append(rollout.reward)
        return rollout.reward - len(archive.seen)

    (tmp_path / "late_package").mkdir()
    (tmp_path / "late_package" / "__init__.py").touch()
    (tmp_path / "late_package" / "archive.py").write_text("seen = []")
    monkeypatch.syspath_prepend(tmp_path)
    evaluator, twins = es.CustomEvaluator(novelty, pole()), {"a": es.GA(6), "b": es.GA(6)}
    study = es.study(twins, evaluator, seeds=1, generations=2, progress=False)
    assert study.results["validation"].nunique() == 1
    del sys.modules["late_package"]
    assert sys.modules.pop("late_package.archive").seen == []


def test_a_stage_is_not_skipped_by_ctrl_c_in_an_earlier_callback(tmp_path):
    def plot(run):
        if run.generations == 3:
            raise KeyboardInterrupt

    def run(*others, **options):
        task = pole()

        def shorten(run):
            if run.generations == 3:
                task.max_steps = 5

        options |= {"callbacks": [*others, shorten], "generations": 6, "progress": False}
        return es.evolve(es.TaskEvaluator(task), NETWORK, es.GA(6), seed=0, **options)

    assert run(plot, folder=tmp_path).stop_reason == "interrupted"
    assert outcome(run(folder=tmp_path, resume=True)) == outcome(run())


def test_a_study_leaves_logs_and_the_counters_of_onlookers_alone():
    (evaluator, curriculum), calls = with_an_object(), [0]

    def count(run):
        calls[0] += 1

    for _ in range(2):
        options = {"callbacks": [curriculum, count], "generations": 2, "progress": False}
        es.study(es.GA(6), evaluator, seeds=2, **options)
    assert (curriculum.level, curriculum.log, calls) == (0, [1, 2] * 4, [8])
    assert curriculum.last_run.generations == 2


def set_cell(table, value):
    table.loc[0, "price"] = value


@pytest.mark.parametrize(
    ("inner", "write", "read"),
    [
        (partial(dict, price=0), lambda x, value: x.update(price=value), lambda x: x["price"]),
        (partial(np.zeros, 1), np.ndarray.fill, np.sum),
        (partial(pd.DataFrame, {"price": [0.0]}), set_cell, lambda x: x["price"].sum()),
    ],
)
@pytest.mark.parametrize("holder", [lambda x: {"costs": [x]}, lambda x: partial(dict, costs=(x,))])
def test_a_part_of_the_state_stays_the_object_that_others_hold(
    tmp_path, inner, write, read, holder
):
    def bonus(self, gene):
        settings = self.memory() if callable(self.memory) else self.memory
        return gene * read(settings["costs"][0])

    def make():
        evaluator = Stateful(holder(part := inner()), bonus)
        parts[evaluator] = part
        return evaluator

    def change(evaluator, run):
        write(parts[evaluator], 9.0 * run.generations)

    parts = {}
    unbroken, resumed, on_workers = three_ways(make, tmp_path, change, pauses=[4])
    assert unbroken() == resumed() == on_workers() != outcome(evolve(make()))


def test_a_setting_that_an_environment_reads_is_carried(tmp_path):
    def make():
        wind = [0.0]

        class Windy(bad_environments.Walk):
            def step(self, action):
                return super().step(action + wind[0])

        evaluator = es.TaskEvaluator(es.tasks.Gym(Windy, validation_episodes=2))
        winds[evaluator] = wind
        return evaluator

    def blow(evaluator, run):
        winds[evaluator][0] += 0.1

    winds, network = {}, es.Network(2, 4, 3)
    unbroken, resumed, on_workers = three_ways(make, tmp_path, blow, network=network)
    assert unbroken() == resumed() == on_workers() != outcome(evolve(make(), network=network))


def test_a_counter_that_is_named_a_cache_lets_workers_work_side_by_side():
    evaluator = Stateful(0, lambda s, x: 0 * assign("memory", lambda *_: s.memory + 1)(s, x))
    evaluator.cache_attributes = ("memory",)
    with warnings.catch_warnings(action="error"):
        assert outcome(evolve(evaluator, workers=2)) == outcome(evolve(es.TaskEvaluator(pole())))


def test_the_caller_sees_the_state_that_hooks_left_on_workers():
    serial, shared = stateful("list"), stateful("list")
    seen = shared.memory
    evolve(serial), evolve(shared, workers=2)
    assert seen == serial.memory != []


def test_a_module_global_that_the_script_has_set_reaches_the_workers():
    evaluator = priced()
    evaluator.fn, LEVELS["price"] = priced_at_module_level, 7.0
    assert outcome(evolve(evaluator, workers=2)) == outcome(evolve(evaluator))


def priced_at_module_level(rollout):
    return rollout.reward - LEVELS["price"] * rollout.spike_count


def test_state_that_no_file_can_hold_is_refused_by_name(tmp_path):
    evaluator = Stateful([], appending(fractions.Fraction))
    with pytest.raises(TypeError, match=r"Stateful\.memory has changed.*Fraction cannot be saved"):
        evolve(evaluator, folder=tmp_path)


def test_what_passed_for_a_cache_is_refused_once_it_changes_a_score(tmp_path):
    def bonus(self, gene):
        return self.memory.append(fractions.Fraction(gene)) or len(self.memory) > 30

    with pytest.raises(TypeError, match=r"Stateful\.memory has changed"):
        evolve(Stateful([], bonus), folder=tmp_path, generations=9, save_every=1)


@pytest.mark.parametrize(
    ("make", "change"),
    [
        (staged, dearer),
        (lambda: es.TaskEvaluator(pole()), once_at_an_end),
        (lambda: Stateful([], lambda s, x: not s.memory.append(fractions.Fraction(x))), None),
    ],
)
def test_the_same_objects_resume_as_in_a_notebook(tmp_path, make, change):
    evaluator = make()
    for generations in (2, 3, 4, 6, 7):
        run = evolve(evaluator, change, generations=generations, folder=tmp_path, resume=True)
    assert outcome(run) == outcome(evolve(make(), change))


def test_state_that_cannot_travel_is_refused_by_name():
    with pytest.raises(es.HookError, match=r"Stateful\.memory, which cannot be sent"):
        evolve(Stateful([], appending(lambda _: threading.Lock())), workers=2)


def test_a_data_set_that_changes_in_place_is_refused_by_name():
    evaluator = Stateful(np.zeros(2**21), lambda self, gene: self.memory.fill(gene) or gene)
    with pytest.raises(ValueError, match=r"Stateful\.memory cannot be carried.*8 MiB"):
        evolve(evaluator)


@pytest.mark.parametrize(
    "memory", [partial(np.zeros, (2**20, 2)), lambda: [[0] for _ in range(3000)]]
)
@pytest.mark.parametrize("way", ["folder", "workers"])
def test_one_changing_cell_of_a_large_table_is_refused_by_name(tmp_path, memory, way):
    evaluator = Stateful(memory(), lambda self, x: self.memory[5].__setitem__(0, x) or x)
    with pytest.raises(ValueError, match=r"Stateful\.memory cannot be carried"):
        evolve(evaluator, **{way: tmp_path if way == "folder" else 2})


@pytest.mark.parametrize("kind", ["list", "object", "closure", "class attribute"])
@pytest.mark.parametrize("workers", [None, 2])
def test_each_cell_of_a_study_begins_from_the_callers_state(kind, workers):
    evaluator, twins = stateful(kind), {"a": es.GA(6), "b": es.GA(6)}
    options = {"generations": 3, "progress": False, "network": NETWORK}
    study = es.study(twins, evaluator, seeds=1, workers=workers, **options)
    first, second = study.results[["score", "validation"]].to_numpy().tolist()
    assert first == second
    assert outcome(evolve(evaluator)) == outcome(evolve(stateful(kind)))


def test_a_studys_callback_reaches_each_cell_and_leaves_the_task_as_it_was():
    evaluator, log = es.TaskEvaluator(pole()), []
    evaluator.note = lambda: log.append(evaluator.task.max_steps)

    def shorten(run):
        evaluator.task.max_steps //= 5
        evaluator.note()

    study = es.study(es.GA(6), evaluator, seeds=2, generations=3, callbacks=shorten, progress=False)
    assert study.results["validation"].tolist() == [4, 4]
    assert (evaluator.task.max_steps, log) == (500, [100, 20, 4] * 2)


def test_the_checker_passes_state_and_leaves_it_unchanged():
    evaluator = stateful("list")
    es.check_evaluator(evaluator)
    assert evaluator.memory == []
    calls = []
    with pytest.raises(es.HookError, match="must depend on the genome"):
        es.check_evaluator(es.CustomEvaluator(lambda _: calls.append(0) or len(calls)))


def test_a_cached_property_that_changes_is_state(tmp_path):
    class Lazy(Stateful):
        @cached_property
        def seen(self):
            return []

    make = partial(Lazy, None, lambda self, gene: self.seen.append(gene) or sum(self.seen))
    unbroken, resumed, on_workers = three_ways(make, tmp_path)
    assert unbroken() == resumed() == on_workers()


def test_finding_the_scaling_leaves_no_trace_in_a_tasks_state():
    class Drifting(Widening):
        def cases(self, phase, rng):
            self.reach += 0.01
            return super().cases(phase, rng)

    options = {"generations": 3, "progress": False}
    study = es.study(es.GA(6), Drifting(episodes=2), seeds=1, **options)
    run = es.evolve(es.TaskEvaluator(Drifting(episodes=2)), None, es.GA(6), seed=0, **options)
    assert outcome(run) == outcome(*study.runs.values())
