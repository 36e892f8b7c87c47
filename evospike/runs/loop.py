"""The generational loop."""

import math
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from evospike.evaluators.context import CaseSeed
from evospike.evaluators.further import (
    MEASURES,
    VIOLATION,
    Further,
    check_lengths,
    comes_and_goes,
    per_genome,
)
from evospike.evaluators.schedules import Solo
from evospike.evaluators.scorer import Scorer
from evospike.evaluators.state.snapshots import EvaluatorState, Snapshot, changed, of_evaluator
from evospike.genomes.population import Population
from evospike.runs.resuming import Scorers
from evospike.runs.run import Run
from evospike.runs.saver import Saver
from evospike.runs.statistics import Statistics, summary
from evospike.runs.storage.checkpoint import Unfinished
from evospike.runs.validation import Validator
from evospike.search import Algorithm
from evospike.search.diversity.archiving import Archiving
from evospike.search.stopping import Progress, StepLimit, StopReason, StopRule
from evospike.support.randomness import generation_stream

Callback = Callable[[Run], object]

_SATURATED = 0.95  # A firing rate.
_UNUSED = np.random.default_rng(0)


@dataclass
class Loop:
    """A run in progress."""

    run: Run
    algorithms: list[Algorithm]
    stops: list[StopRule]
    generations: int | None
    eval_frequency: int
    validation_share: float | None
    callbacks: Sequence[Callback]
    state: EvaluatorState
    scorers: Scorers
    saver: Saver | None

    def __post_init__(self) -> None:
        listeners: list[StopRule | Algorithm] = [*self.stops, *self.algorithms]
        self.validator = Validator(
            self.run, self.state, self.scorers, listeners, bool(self.callbacks)
        )
        self._callbacks_change_state = self.state.is_steered
        self._statistics = Statistics(self.run.signs[0])
        self._has_archive = any(isinstance(each, Archiving) for each in self.algorithms)
        self._further: list[Further] | None = None  # Of the last generation in this process.

    def finish(self, show: Callback, unfinished: Unfinished = None) -> None:
        """Runs to the end, from the start or after what was `unfinished` of the last generation."""
        run, saver = self.run, self.saver
        self._began = time.perf_counter() - np.nan_to_num(
            run.last("seconds") if run.generations else 0
        )
        try:
            if not run.generations:
                self.validator.validate_founders(self.algorithms)
                if saver:
                    saver.amend(self.state.snapshot(), None)
            elif unfinished == "callbacks":
                run.stop_reason = self._end_generation()
            else:
                if unfinished:
                    self.validator.rescore(if_quick=True)
                run.stop_reason = self.reason_to_stop()
            while run.stop_reason is None:
                self._advance()
                reason = self._end_generation()
                show(run)
                run.stop_reason = reason
        except KeyboardInterrupt:
            if not run.generations:
                raise
            run.stop_reason, self.validator.generation = "interrupted", run.generations
            if saver:
                saver.end()  # First, because the validation may take long.
        try:
            self._close()
            if self.callbacks:
                self.validator.rescore()
            if self._has_archive:
                self._book_archives()
                self.validator.renew_archives(self.algorithms)
            self.validator.assess()
        except KeyboardInterrupt:  # A second Ctrl-C skips the validation, and still keeps the run.
            run.stop_reason = "interrupted"
        if saver:
            saver.end()

    def replay_stop_rules(self) -> None:
        """Shows the rules a resumed run's history. So they need no saving, and may have changed."""
        run = self.run
        scores = (run.column("validation") * run.validation_sign).tolist()
        checks = [(n, (score,)) for n, score in enumerate(scores, start=1) if not math.isnan(score)]
        moves = [(n + 0.5, (old, new)) for n, old, new in run.rescorings.tolist()]
        for when, event in sorted([*checks, *moves], key=lambda entry: entry[0]):
            if len(event) == 1:
                row = {name: own[int(when) - 1] for name, own in run.later_columns.items()}
                self._update_stop_rules(event[0], row)
            else:
                for rule in self.stops:
                    rule.rescore(*event)

    def _update_stop_rules(self, validation: float, cells: Mapping[str, float]) -> None:
        for rule in self.stops:
            if self._has_archive:
                rule.note_archive(cells["elites"], cells["elite_mean"] * self.run.signs[0])
            rule.update(validation)

    def _book_archives(self) -> dict[str, float]:
        """Shows the run the algorithms' archives, and gives the history's cells for the first."""
        held = [each.archive if isinstance(each, Archiving) else None for each in self.algorithms]
        self.run.held_archives, first = held, next(own for own in held if own is not None)
        return {"elites": len(first), "elite_mean": first.mean_score * self.run.signs[0]}

    def reason_to_stop(self) -> StopReason | None:
        run, reason = self.run, None
        if self.stops:
            best = math.nan if run.best_score is None else run.best_score
            progress = Progress(run.last("seconds"), best, run.signs[0], run.steps)
            reason = next((rule.reason for rule in self.stops if rule.is_met(progress)), None)
        return reason or (
            "generations" if run.generations >= (self.generations or math.inf) else None
        )

    def _advance(self) -> None:
        """Breeds, scores and books one generation, and validates if that is due."""
        run, generation = self.run, self.run.generations
        self.validator.generation = generation + 1
        populations = [algorithm.ask() for algorithm in self.algorithms]
        scorer = self.scorers(CaseSeed("training", run.seed, generation))
        is_drawing = type(run.schedule) is not Solo  # A new generator is slow to make.
        rng = generation_stream(run.seed, "schedule", generation) if is_drawing else _UNUSED
        fitness = run.schedule.fitness(populations, scorer, rng)
        if self.saver:
            self.saver.keep_replay(scorer, self.saver.snapshot)
        further = self._further_of(populations, scorer)
        for algorithm, own in zip(self.algorithms, further, strict=False):
            algorithm.note(own.get(MEASURES), own.get(VIOLATION))
        for algorithm, scores in zip(self.algorithms, fitness, strict=True):
            if scorer.steps:  # Else the hooks do not play the task.
                algorithm.watch(self.validator.survey)
            algorithm.tell(scores)
        scored = list(zip(populations, fitness, strict=True))
        self.validator.reserve(scored, further)
        is_due = (generation + 1) % self.eval_frequency == 0 and self._can_afford_check(scorer)
        archived = self._book_archives() if self._has_archive else {}
        validation = self._check(archived) if is_due else math.nan
        rate, seconds = scorer.firing_rate(), time.perf_counter() - self._began
        if not generation:
            _warn_of_firing(rate)
        training = summary(fitness[0][:, 0] * run.signs[0])
        steps = run.steps + scorer.steps + self.validator.take_steps()
        if not steps and any(isinstance(rule, StepLimit) for rule in self.stops):
            raise ValueError(
                "StepLimit counts the steps of rollouts, but the hooks have read none; score "
                "genomes through self.rollout(genome), or stop by generations= or a TimeLimit"
            )
        record = (*training, validation * run.validation_sign, rate, seconds, steps)
        run.add(scored, record, self._statistics.cells(scored, further) | archived, further)
        if is_due:
            run.add_to_past()

    def _further_of(self, populations: list[Population], scorer: Scorer) -> list[Further]:
        """Each population's further keys, or nothing if there are none. They must not change."""
        further = [per_genome(scorer.reports, own) for own in populations] if scorer.reports else []
        before, self._further = self._further, further
        if before is not None and (before or further):
            evaluator = type(scorer.evaluator).__name__
            for old, new in zip_longest(before, further, fillvalue=Further()):
                for name in sorted(old.keys() ^ new.keys()):
                    comes_and_goes(name, evaluator, scorer.is_strict)
                if MEASURES in new:
                    check_lengths({old[MEASURES].shape[1], new[MEASURES].shape[1]}, evaluator)
        return further

    def _can_afford_check(self, training: Scorer) -> bool:
        """Whether this check and a closing one would keep validation within its share."""
        if self.validation_share is None or not training.steps:
            return True
        run, room = self.run, 2 * self.validator.most_steps(self.algorithms, training)
        steps = run.steps + training.steps + room
        return run.validation_steps + room <= self.validation_share * steps

    def _validate(self) -> float:
        validation = self.validator.validate(self.algorithms)
        if self.saver:
            self.saver.keep_replay(self.validator.scorer, self.validator.before)
        return validation

    def _check(self, archived: Mapping[str, float]) -> float:
        validation = self._validate()
        self.run.validation_steps += self.validator.scorer.steps
        if isinstance(self.run.schedule, Solo):  # Among others, a restart would hurt them.
            self.algorithms[0].review(validation)
        self._update_stop_rules(validation, archived)
        return validation

    def _close(self) -> bool:
        """Validates the last generation, unless that has been done, and says whether it did."""
        run = self.run
        if not math.isnan(run.last("validation")):
            return False
        validation = self._validate() * run.validation_sign
        run.close_with(validation, run.last("steps") + self.validator.take_steps())
        return True

    def _end_generation(self) -> StopReason | None:
        """Saves the generation and calls the callbacks. Gives the reason to stop, if any."""
        run, saver, reason = self.run, self.saver, self.reason_to_stop()
        if not saver and not self.callbacks:
            return reason
        whole = before = self.validator.snapshot()
        if saver:
            saver.note(whole, "callbacks" if self._callbacks_change_state else None)
            if not self._callbacks_change_state:
                saver.save_if_due()
        if not self.callbacks:
            return reason
        if is_closed := reason is not None and self._close():
            before = self.state.snapshot()
        run.was_read = False
        try:
            answers = [callback(run) for callback in self.callbacks]
        finally:
            after = self.state.snapshot()
            self._callbacks_change_state |= bool(names := changed(before, after))
            if saver and names:
                saver.amend(whole, "callbacks")
        if not is_closed:
            if of_evaluator(names):
                self.validator.rescore(if_quick=True)
            reason = self.reason_to_stop()
        if saver and self._callbacks_change_state:
            self._note_callbacks(saver, whole, before, after, is_closed)
        is_stopped = any(isinstance(answer, bool | np.bool_) and answer for answer in answers)
        return reason or ("callback" if is_stopped else None)

    def _note_callbacks(
        self, saver: Saver, whole: Snapshot, before: Snapshot, after: Snapshot, is_closed: bool
    ) -> None:
        """A longer run has no closing validation here, so nothing that follows from it is saved."""
        if not is_closed:
            saver.note(after, None)
        elif not changed(before, after):
            saver.amend(whole, None)
        elif not self.run.was_read and not changed(whole, before):
            saver.amend(after, "rescoring")
        saver.save_if_due()


def _warn_of_firing(rate: float) -> None:
    if rate == 0 or rate > _SATURATED:
        silent, saturated = (
            "silent: no neuron fires",
            "saturated: neurons fire on nearly every step",
        )
        warnings.warn(
            f"The population is {saturated if rate else silent}, so brains can hardly differ. "
            "Check the size of the inputs (Network(input_scale=...)), and the weights and "
            "thresholds of start=.",
            RuntimeWarning,
            stacklevel=5,
        )
