"""The generational loop."""

import math
import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from evospike.algorithms import Algorithm
from evospike.checks import Array, whole
from evospike.evaluators import BaseEvaluator
from evospike.evaluators.referee import Referee, signs_of
from evospike.evaluators.session import Occasion
from evospike.evolution import setup
from evospike.evolution.progress import progress_bar
from evospike.evolution.run import COLUMNS, Run, StopReason
from evospike.genome import Genome
from evospike.network import Network
from evospike.randomness import resolve_seed, stream
from evospike.schedules import Schedule
from evospike.simulation import backend_named
from evospike.stopping import EarlyStop, StopRule, Target, TimeLimit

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
    backend: str = "kernel",
    callbacks: Callback | Iterable[Callback] = (),
    progress: bool = True,
) -> Run:
    """Evolves genomes until a stop rule ends the run. Ctrl-C returns the run so far.

    No argument is changed, so each can be used again.

    Args:
        evaluator: Scores the genomes.
        network: By default the task's suggestion. With several populations, it may be a list.
        algorithm: By default `ES()`.
        schedule: By default it follows the task's players; otherwise it is `Teams()` for a
            `CooperativeEvaluator` and `Solo()` for the rest.
        generations: The most to run.
        stop: A rule or several. `EarlyStop()` is added if nothing else is sure to end the run.
        eval_frequency: The generations between validations. The last is validated too.
        seed: Decides the whole run. Without one, see `run.seed`.
        start: A genome or a population to continue from; or a list, of one for each population.
        backend: `"kernel"`, `"snntorch"`, or `"snntorch:"` and a torch device.
        callbacks: Each is called with the run after every generation. `True` stops the run.
        progress: Whether to show a progress bar.
    """
    signs, seed = tuple(signs_of(evaluator).tolist()), resolve_seed(seed)
    generations = None if generations is None else whole(generations, "generations")
    callbacks = [callbacks] if callable(callbacks) else list(callbacks)
    if not all(map(callable, callbacks)):
        raise TypeError(f"callbacks must be functions of the run, not {callbacks!r}")
    backend_named(backend)
    schedule = setup.chosen_schedule(evaluator, schedule)
    evolution = Evolution(
        evaluator,
        setup.started_algorithms(evaluator, network, algorithm, schedule, start, seed),
        setup.chosen_stops(stop, generations),
        generations,
        whole(eval_frequency, "eval_frequency"),
        backend,
        Run(seed, schedule, signs),
    )
    with progress_bar(evolution.run, evolution.describe(), generations, progress) as show:
        evolution.finish([*callbacks, show])
    return evolution.run


@dataclass
class Evolution:
    """A run in progress."""

    evaluator: BaseEvaluator
    algorithms: list[Algorithm]
    stops: list[StopRule]
    generations: int | None
    eval_frequency: int
    backend: str
    run: Run
    began: float = field(default_factory=time.perf_counter)

    def __post_init__(self) -> None:
        self._validator = Referee(
            self.evaluator, Occasion("validation", self.run.seed), self.backend
        )

    def describe(self) -> str:
        algorithm, network = self.algorithms[0], self.algorithms[0].network
        shape = "-".join(map(str, (network.inputs, *network.hidden, network.outputs)))
        return (
            f"{type(algorithm).__name__} evolves {algorithm.population_size} brains of {shape} for "
            f"{type(self.evaluator.task or self.evaluator).__name__}, under "
            f"{self.run.schedule!r}, with seed {self.run.seed}"
        )

    def finish(self, callbacks: Sequence[Callback]) -> None:
        run = self.run
        try:
            self._validate_founders()
            while run.stop_reason is None:
                reason = self._advance()
                answers = [callback(run) for callback in callbacks]
                if any(isinstance(answer, bool | np.bool_) and answer for answer in answers):
                    reason = reason or "callback"
                run.stop_reason = reason
        except KeyboardInterrupt:
            if not run.generations:
                raise
            run.stop_reason = "interrupted"
        self._validate_last()

    def _advance(self) -> StopReason | None:
        """Runs one generation, and gives the reason to stop after it, if any."""
        run, generation = self.run, self.run.generations
        populations = [algorithm.ask() for algorithm in self.algorithms]
        referee = Referee(self.evaluator, Occasion("training", run.seed, generation), self.backend)
        fitness = run.schedule.fitness(
            populations, referee, stream(run.seed, "schedule", generation)
        )
        for algorithm, scores in zip(self.algorithms, fitness, strict=True):
            algorithm.tell(scores)
        is_check = (generation + 1) % self.eval_frequency == 0
        validation = self._validate() if is_check else math.nan
        scores, seconds = fitness[0][:, 0] * run.signs[0], time.perf_counter() - self.began
        record = (scores.max(), scores.mean(), scores.min(), validation * run.signs[0])
        run.add(
            list(zip(populations, fitness, strict=True)),
            (*record, self._firing_rate(referee.firing_rates), seconds),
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
        cell = COLUMNS.index("validation") - len(COLUMNS)
        try:
            if math.isnan(self.run.records[cell]):
                self.run.records[cell] = self._validate() * self.run.signs[0]
        except KeyboardInterrupt:
            self.run.stop_reason = "interrupted"

    def _reason_to_stop(self, validation: float, seconds: float) -> StopReason | None:
        reasons: list[tuple[StopReason, bool]] = []
        for rule in self.stops:
            if isinstance(rule, TimeLimit):
                reasons.append(("time", seconds >= rule.seconds))
            elif isinstance(rule, Target):
                reasons.insert(0, ("target", validation >= rule.score * self.run.signs[0]))
            elif isinstance(rule, EarlyStop) and not math.isnan(validation):
                reasons.append(("early_stop", rule.update(validation)))
        reasons.append(("generations", self.run.generations == self.generations))
        return next((reason for reason, holds in reasons if holds), None)

    def _firing_rate(self, rates: list[Array]) -> float:
        """The generation's mean. Warns if the first generation is silent or saturated."""
        rate = float(np.concatenate(rates).mean()) if rates else math.nan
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
