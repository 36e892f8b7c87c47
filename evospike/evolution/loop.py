"""The generational loop."""

import math
import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import filterfalse

import numpy as np

from evospike.algorithms import Algorithm
from evospike.archive import PathLike
from evospike.checks import one_of, whole
from evospike.evaluators import BaseEvaluator
from evospike.evaluators.referee import Referee, signs_of
from evospike.evaluators.session import Occasion
from evospike.evolution import setup
from evospike.evolution.keeper import Keeper, Resume, stored_seed
from evospike.evolution.progress import progress_bar
from evospike.genome import Genome
from evospike.network import Network
from evospike.randomness import resolve_seed, stream
from evospike.runs.folder import Folder
from evospike.runs.run import Run, StopReason
from evospike.schedules import Schedule, Solo
from evospike.simulation import backend_named
from evospike.state import lent
from evospike.stopping import EarlyStop, StopRule, Target, TimeLimit
from evospike.workers import Workers
from evospike.workers.scoring import Panel

Callback = Callable[[Run], object]

_SATURATED = 0.95  # A firing rate.


def evolve(
    evaluator: BaseEvaluator,
    network: Network | Sequence[Network] | None = None,
    algorithm: Algorithm | None = None,
    *,
    schedule: Schedule | None = None,
    generations: int | None = None,
    stop: StopRule | Iterable[StopRule] | None = None,
    eval_frequency: int = 10,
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

    No argument is changed, so each can be used again.

    Args:
        evaluator: Scores the genomes.
        network: By default the task's suggestion. With several populations, it may be a list.
        algorithm: By default `ES()`; `GA()` for a sparse network; `NSGA2()` for several objectives.
        schedule: By default it follows the task's players; otherwise it is `Teams()` for a
            `CooperativeEvaluator` and `Solo()` for the rest.
        generations: The most to run.
        stop: A rule or several. `EarlyStop()` is added if nothing else is sure to end the run.
        eval_frequency: The generations between validations. The last is validated too.
        seed: Decides the whole run. Without one, see `run.seed`.
        start: A genome or a population to continue from; or a list, of one for each population.
        folder: Keeps the run, for `load` and `resume`. One that holds a run already is refused.
        resume: Continues the folder's run, or starts it if there is none. Changed settings are
            refused, unless this is `"changed_evaluator"` and only the evaluator differs.
        save_every: The generations between checkpoints. By default they come as often as about
            1% of the time allows.
        workers: A number of local processes (-1 for one a core), a Dask `Client` or an
            `Executor`. By default the hooks run in this process. The result is the same.
        backend: `"kernel"`, `"snntorch"`, or `"snntorch:"` and a torch device.
        callbacks: Each is called with the run after every generation. `True` stops the run.
        progress: Whether to show a progress bar.
    """
    signs, eval_frequency = signs_of(evaluator).tolist(), whole(eval_frequency, "eval_frequency")
    one_of(resume, "resume", (False, True, "changed_evaluator"))
    one_of(progress, "progress", (False, True))
    if folder is None and (resume or save_every is not None):
        raise ValueError("resume and save_every need the folder= that keeps the run")
    files = None if folder is None else Folder(folder)
    stored = stored_seed(files, resume) if files else None
    seed = resolve_seed(stored if seed is None else seed)
    generations = None if generations is None else whole(generations, "generations")
    callbacks = [callbacks] if callable(callbacks) else list(callbacks)
    if not all(map(callable, callbacks)):
        raise TypeError(f"callbacks must be functions of the run, not {callbacks!r}")
    backend_named(backend)
    run = Run(seed, setup.chosen_schedule(evaluator, schedule), tuple(signs))
    algorithms = setup.started_algorithms(evaluator, network, algorithm, run.schedule, start, seed)
    stops = setup.chosen_stops(stop, generations)
    referees: Callable[[Occasion], Referee] = partial(Referee, evaluator, backend=backend)
    if workers is not None:
        referees = Panel(workers, evaluator, [a.network for a in algorithms], backend).referee
    keeper = Keeper(files, run, evaluator, algorithms, save_every) if files else None
    evolution = Evolution(
        evaluator, algorithms, stops, generations, eval_frequency, referees, run, keeper
    )
    fixed = {"backend": backend, "eval_frequency": eval_frequency}
    with (
        lent(algorithm, schedule, stop),
        keeper.keeping(resume, fixed) if keeper else nullcontext(),
        progress_bar(run, evolution.describe(), generations, progress) as show,
    ):
        evolution.finish([*callbacks, show])
    return run


@dataclass
class Evolution:
    """A run in progress."""

    evaluator: BaseEvaluator
    algorithms: list[Algorithm]
    stops: list[StopRule]
    generations: int | None
    eval_frequency: int
    referees: Callable[[Occasion], Referee]
    run: Run
    keeper: Keeper | None

    def __post_init__(self) -> None:
        self._validator = self.referees(Occasion("validation", self.run.seed))

    def describe(self) -> str:
        algorithm, network = self.algorithms[0], self.algorithms[0].network
        shape = "-".join(map(str, (network.inputs, *network.hidden, network.outputs)))
        return (
            f"{type(algorithm).__name__} evolves {algorithm.population_size} brains of {shape} for "
            f"{type(self.evaluator.task or self.evaluator).__name__}, under "
            f"{self.run.schedule!r}, with seed {self.run.seed}"
            + (f", resumed after generation {self.run.generations}" if self.run.generations else "")
        )

    def finish(self, callbacks: Sequence[Callback]) -> None:
        run, keeper = self.run, self.keeper
        self._began = time.perf_counter() - (run.last("seconds") if run.generations else 0)
        try:
            if run.generations:
                run.stop_reason = self._replay_stop_rules()
            else:
                self._validate_founders()
            while run.stop_reason is None:
                reason = self._advance()
                with keeper.around_callbacks() if keeper else nullcontext():
                    answers = [callback(run) for callback in callbacks]
                if any(isinstance(answer, bool | np.bool_) and answer for answer in answers):
                    reason = reason or "callback"
                run.stop_reason = reason
        except KeyboardInterrupt:
            if not run.generations:
                raise
            run.stop_reason = "interrupted"
            if keeper:
                keeper.end()  # First, because the validation may take long.
        self._validate_last()
        if keeper:
            keeper.end()

    def _advance(self) -> StopReason | None:
        """Runs one generation, and gives the reason to stop after it, if any."""
        run, generation = self.run, self.run.generations
        populations = [algorithm.ask() for algorithm in self.algorithms]
        referee = self.referees(Occasion("training", run.seed, generation))
        fitness = run.schedule.fitness(
            populations, referee, stream(run.seed, "schedule", generation)
        )
        for algorithm, scores in zip(self.algorithms, fitness, strict=True):
            algorithm.tell(scores)
        is_check = (generation + 1) % self.eval_frequency == 0
        validation = self._validate() if is_check else math.nan
        if is_check and isinstance(run.schedule, Solo):  # Among others, a restart would hurt them.
            self.algorithms[0].review(validation)
        scores, seconds = fitness[0][:, 0] * run.signs[0], time.perf_counter() - self._began
        record = (scores.max(), scores.mean(), scores.min(), validation * run.validation_sign)
        run.add(
            list(zip(populations, fitness, strict=True)),
            (*record, self._watched(referee.firing_rate()), seconds),
        )
        return self._reason_to_stop(validation, seconds)

    def _validate(self) -> float:
        candidates = zip(*(algorithm.champions() for algorithm in self.algorithms), strict=False)
        self._validator.firing_rates.clear()
        return self.run.schedule.validate(list(candidates), self._validator)

    def _validate_founders(self) -> None:
        """So that a continued run never returns a worse champion than it was given."""
        founders = [
            Genome(a.network, a.founders[0]) for a in self.algorithms if a.founders is not None
        ]
        if founders:
            self.run.schedule.validate([founders], self._validator)

    def _validate_last(self) -> None:
        """A second Ctrl-C skips this, and still keeps the run."""
        try:
            if math.isnan(self.run.last("validation")):
                self.run.close_with(self._validate() * self.run.validation_sign)
        except KeyboardInterrupt:
            self.run.stop_reason = "interrupted"

    def _replay_stop_rules(self) -> StopReason | None:
        """Shows the rules a resumed run's history. So they need no saving, and may have changed."""
        *earlier, last = (self.run.column("validation") * self.run.validation_sign).tolist()
        for validation in filterfalse(math.isnan, earlier):
            self._reason_to_stop(validation, 0)
        return self._reason_to_stop(last, self.run.last("seconds"))

    def _reason_to_stop(self, validation: float, seconds: float) -> StopReason | None:
        reasons: list[tuple[StopReason, bool]] = []
        for rule in self.stops:
            if isinstance(rule, TimeLimit):
                reasons.append(("time", seconds >= rule.seconds))
            elif isinstance(rule, Target):
                best = self.run.schedule.best_scores or (math.nan,)
                reasons.insert(0, ("target", best[0] >= rule.score * self.run.signs[0]))
            elif isinstance(rule, EarlyStop) and not math.isnan(validation):
                reasons.append(("early_stop", rule.update(validation)))
        reasons.append(("generations", self.run.generations >= (self.generations or math.inf)))
        return next((reason for reason, holds in reasons if holds), None)

    def _watched(self, rate: float) -> float:
        """A generation's firing rate. Warns if the first generation is silent or saturated."""
        if not self.run.generations and (rate == 0 or rate > _SATURATED):
            fault = (
                "silent: no neuron fires"
                if rate == 0
                else "saturated: neurons fire on nearly every step"
            )
            warnings.warn(
                f"The population is {fault}, so brains can hardly differ. Check the size of the "
                "inputs (Network(input_scale=...)), and the weights and thresholds of start=.",
                RuntimeWarning,
                stacklevel=5,
            )
        return rate
