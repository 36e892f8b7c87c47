"""`evolve`: checks its arguments, takes up a stored run if there is one, and runs the loop."""

import math
import warnings
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any, Literal

from evospike.backends import backend_named
from evospike.evaluators import BaseEvaluator
from evospike.evaluators import schedules as stock_schedules
from evospike.evaluators.base import task_of
from evospike.evaluators.schedules import Schedule
from evospike.evaluators.scorer import Scorer, signs_of
from evospike.evaluators.state.snapshots import EvaluatorState
from evospike.model.network import Network
from evospike.runs import resuming, setup
from evospike.runs.loop import Callback, Loop
from evospike.runs.progress import progress_bar
from evospike.runs.resuming import Scorers, StoredEvaluator
from evospike.runs.run import Run
from evospike.runs.saver import Saver
from evospike.runs.storage.checkpoint import Checkpoint
from evospike.runs.storage.description import as_stored, describe
from evospike.runs.storage.folder import Folder, ended, restored_run, versions
from evospike.runs.workers import Workers
from evospike.runs.workers.cores import all_cores
from evospike.runs.workers.scoring import RemoteScoring
from evospike.search import Algorithm
from evospike.search.stopping import StopRule
from evospike.support.checks import one_of, whole
from evospike.support.files import PathLike, blamed
from evospike.support.randomness import resolve_seed
from evospike.support.settings import accepting_unused, lent, restore

Resume = bool | Literal["changed_evaluator"]

_BRIEF_GENERATIONS, _BRIEF_SECONDS = 30, 5  # A shorter run is not expected to have learnt.


def evolve(
    evaluator: BaseEvaluator,
    network: Network | Sequence[Network] | None = None,
    algorithm: Algorithm | Sequence[Algorithm | None] | None = None,
    *,
    schedule: Schedule | None = None,
    generations: int | None = None,
    stop: StopRule | Iterable[StopRule] | None = None,
    eval_frequency: int | None = None,
    seed: int | None = None,
    start: setup.Start | None = None,
    folder: PathLike | None = None,
    resume: Resume = False,
    save_every: int | None = None,
    workers: Workers | None = None,
    backend: str = "kernel",
    callbacks: Callback | Iterable[Callback] = (),
    progress: bool = True,
) -> Run:
    """Evolves genomes until a stop rule ends the run. Ctrl-C returns the run so far.

    Only your own hooks and callbacks change an argument, so each can be used again. Whatever they
    change on the evaluator is saved with the run, and brought back when that resumes.

    Args:
        evaluator: Scores the genomes.
        network: The shape of the brains. By default it is the task's suggestion. With several
            populations, it may be a list.
        algorithm: The search. By default it is `ES()`; `GA()` for a sparse network; or `NSGA2()`
            for several objectives. With several populations, it may be a list.
        schedule: Who is scored with or against whom. By default it follows the task's players;
            otherwise it is `Teams()` for a `CooperativeEvaluator` and `Solo()` for the rest.
        generations: The most generations to run. A resumed run counts the stored ones too.
        stop: A stop rule or several. `EarlyStop()` is added if nothing else is sure to end the run.
        eval_frequency: The generations between validations, by default 10, or more on a large data
            set, or where checks would take over a tenth of a robot's steps. The last is validated
            too.
        seed: Decides the whole run. Without one, a seed is drawn and kept as `run.seed`.
        start: A genome or a population to continue from; or a list, of one for each population.
        folder: Keeps the run, for `load` and `resume`. One that holds a run already is refused.
        resume: Continues the folder's run, or starts it if there is none. Settings that are left
            out are the stored ones. Changed settings and scores are refused, unless this is
            `"changed_evaluator"` and only the evaluator differs.
        save_every: The generations between checkpoints. By default they come as often as about 1%
            of the time allows.
        workers: A number of local processes (-1 for one a core), a Dask `Client` or an `Executor`.
            By default the hooks run in this process, and the episodes of `Gym` and `PettingZoo`
            move to all cores once that pays. The result is the same.
        backend: What simulates the brains: `"kernel"`, `"snntorch"`, or `"snntorch:"` and a torch
            device.
        callbacks: A function or several. Each is called with the run after every generation, and
            stops it by returning `True`.
        progress: Whether to show a progress bar.

    Returns:
        The run, with its champion, last population and history.

    Raises:
        HookError: If a hook's result breaks its contract. A hook's own errors pass through.
        FileExistsError: If `folder` holds a run, and `resume` is false.
        ValueError: If the arguments do not fit each other, or the folder's run cannot be resumed
            with them.
        WorkerError: If workers keep dying.
    """
    signs = tuple(signs_of(evaluator).tolist())
    one_of(resume, "resume", (False, True, "changed_evaluator"))
    one_of(progress, "progress", (False, True))
    if folder is None and (resume or save_every is not None):
        raise ValueError("resume and save_every need the folder= that keeps the run")
    generations = None if generations is None else whole(generations, "generations")
    save_every = None if save_every is None else whole(save_every, "save_every")
    callbacks = [callbacks] if callable(callbacks) else list(callbacks)
    if not all(map(callable, callbacks)):
        raise TypeError(f"callbacks must be functions of the run, not {callbacks!r}")
    backend_named(backend)
    stops, given = setup.chosen_stops(stop, generations), (algorithm, schedule, stop)

    files = None if folder is None else Folder(folder)
    checkpoint, stored = _contents(files, resume) if files else (None, {})
    task, share = task_of(evaluator), stored.get("validation_share")
    if eval_frequency is None:
        eval_frequency = stored.get("eval_frequency", task.default_eval_frequency())
        share = share if checkpoint else task.validation_share()
    eval_frequency = whole(eval_frequency, "eval_frequency")
    seed = resolve_seed(stored.get("seed") if seed is None else seed)
    with accepting_unused(checkpoint is not None):
        if files and checkpoint:
            resuming.check_directions(files.path, checkpoint.description, evaluator)
            resuming.take_stored_defaults(evaluator, checkpoint)
            algorithm = resuming.stored_algorithms(algorithm, checkpoint)
            schedule = as_stored(schedule, stored["schedule"], stock_schedules)
        run = Run(seed, setup.chosen_schedule(evaluator, schedule), signs)
        networks = checkpoint.networks if checkpoint else []
        state = EvaluatorState(evaluator, callbacks, is_carried=bool(files) or workers is not None)
        with state.restored():  # A task may play some episodes to find its scaling.
            algorithms = setup.started_algorithms(
                evaluator, network, algorithm, run.schedule, start, seed, networks
            )

    scorers: Scorers = partial(Scorer, evaluator, backend=backend)
    if workers is not None:
        scorers = RemoteScoring(workers, state, backend).scorer
    saver = None
    if files:
        description = _description(run, evaluator, algorithms, backend, eval_frequency)
        if checkpoint:
            resuming.check_settings(files.path, checkpoint, description["settings"])
            resuming.check_networks(files.path, networks, algorithms, network)
        description["settings"]["validation_share"] = share
        saver = Saver(files, description, run, algorithms, state, scorers, save_every)
    loop = Loop(
        run, algorithms, stops, generations, eval_frequency, share, callbacks, state, scorers, saver
    )
    if saver and checkpoint and _resume(loop, saver, checkpoint, resume):
        return run
    with (
        lent(*given),
        all_cores(task, loop.validator.may_change),
        saver.saving() if saver else nullcontext(),
        progress_bar(run, _title(evaluator, algorithms, run), generations, progress) as show,
    ):
        loop.finish(show, checkpoint.unfinished if checkpoint else None)
    _warn_of_failure(run)
    return run


def _warn_of_failure(run: Run) -> None:
    if run.best_score is not None and math.isinf(run.best_score):
        message = f"No genome was feasible in validation: the best score is {run.best_score}."
        if run.best_violation:
            message += f" The champion came closest, with a violation of {run.best_violation:.6g}."
        warnings.warn(message, RuntimeWarning, stacklevel=3)
    elif (estimate := run.estimate) and estimate.is_trivial:
        is_brief = run.generations < _BRIEF_GENERATIONS and run.last("seconds") < _BRIEF_SECONDS
        # A front is headed by the first objective, which may be size or cost.
        if not is_brief and (
            len(run.signs) == 1 or math.isclose(estimate.score, run.best_score or 0)
        ):
            warnings.warn(estimate.complaint(), RuntimeWarning, stacklevel=3)


def _contents(files: Folder, resume: Resume) -> tuple[Checkpoint | None, dict[str, Any]]:
    """The checkpoint to resume from, and the stored settings. Refuses any other used folder."""
    if files.is_used() and not resume:
        raise FileExistsError(
            f"{files.path} already holds a run; pass resume=True to continue it, or choose "
            "another folder"
        )
    if checkpoint := files.newest():
        return checkpoint, checkpoint.description["settings"]
    begun = files.description()  # By a run that did not get as far as saving.
    return None, {"seed": begun["seed"]} if begun and resume else {}


def _description(
    run: Run, evaluator: BaseEvaluator, algorithms: list[Algorithm], backend: str, frequency: int
) -> dict[str, Any]:
    are_alike = all(describe(each) == describe(algorithms[0]) for each in algorithms[1:])
    settings = {
        "evaluator": evaluator,
        "network": [algorithm.network for algorithm in algorithms],
        "algorithm": algorithms[0] if are_alike else algorithms,
        "schedule": run.schedule,
        "seed": run.seed,
        "start": [algorithm.founders for algorithm in algorithms],
        "backend": backend,
        "eval_frequency": frequency,
    }
    about = {"seed": run.seed, "signs": run.signs, "versions": versions()}
    return about | {"settings": {name: describe(value) for name, value in settings.items()}}


def _resume(loop: Loop, saver: Saver, checkpoint: Checkpoint, resume: Resume) -> bool:
    """Brings everything to the checkpoint, and says whether the run is over as it was stored."""
    folder, is_same = saver.folder.path, resume != "changed_evaluator"
    stored = StoredEvaluator(folder, checkpoint, loop.state, loop.scorers)
    if is_same:
        stored.check()
    resuming.warn_of_versions(checkpoint.description)
    with blamed(folder, "checkpoint"):
        restored_run(loop.run, checkpoint)
        for algorithm, saved in zip(loop.algorithms, checkpoint.parts["algorithms"], strict=True):
            restore(algorithm, saved)
    stored.restore()
    loop.validator.generation = loop.run.generations
    loop.replay_stop_rules()
    if not stored.is_exact:
        loop.validator.rescore(despite_noise=True)
    saver.resume(stored, is_same)
    reason, ending = loop.reason_to_stop(), checkpoint.ending or {}
    is_over = stored.is_exact and not checkpoint.unfinished and ending.get("stop_reason") == reason
    return bool(reason and is_over and ended(loop.run, checkpoint))


def _title(evaluator: BaseEvaluator, algorithms: list[Algorithm], run: Run) -> str:
    searches = dict.fromkeys(
        f"{type(each).__name__} evolves {each.population_size} brains of "
        + "-".join(map(str, each.network.sizes))
        for each in algorithms
    )
    return (
        f"{' and '.join(searches)} for "
        f"{evaluator.task or type(evaluator).__name__}, under {run.schedule!r}, "
        f"with seed {run.seed}"
        + (f", resumed after generation {run.generations}" if run.generations else "")
    )
