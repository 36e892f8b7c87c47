"""Validates champions, and scores the reigning one again whenever scoring has changed."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from dataclasses import dataclass

import numpy as np

from evospike.evaluators.base import task_of
from evospike.evaluators.context import CaseSeed
from evospike.evaluators.further import MEASURES, VIOLATION, Further, comes_and_goes, per_genome
from evospike.evaluators.opponents import against_random
from evospike.evaluators.schedules import Schedule, Solo, TeamVsTeam
from evospike.evaluators.scorer import Scorer, runs_outside_code
from evospike.evaluators.state.snapshots import EvaluatorState, Snapshot, changed
from evospike.evaluators.survey import survey
from evospike.genomes.genome import Genome
from evospike.genomes.lineups import Lineups
from evospike.genomes.population import Population
from evospike.runs import champion
from evospike.runs.resuming import Scorers
from evospike.runs.run import Run
from evospike.search import Algorithm
from evospike.search.diversity.archiving import Archiving
from evospike.search.stopping import StopRule
from evospike.support.checks import Array
from evospike.support.feasibility import feasible_only
from evospike.support.randomness import generation_stream
from evospike.support.settings import restore, state_of
from evospike.tasks import CompiledTask, Dataset, PettingZoo
from evospike.tasks.environments.task import EnvironmentTask

_RESERVES = 16
_MOST_OUTLASTING = 16  # A champion's episodes may be this many times as long as its samples'.
_REPEATS, _NOISE_MARGIN = 5, 3  # How often noise is measured, and how far a change must exceed it.


@dataclass
class Validator:
    """Compares two scores only if the evaluator gave both in the same state.

    Attributes:
        listeners: They hear how the record moves when it is scored again.
        may_change: Whether any of a user's code runs, and so can change the state.
        has_unseen_changes: Whether scoring may change although the state's snapshots do not.
        scorer: That of the last validation.
        before: The evaluator's state as that began.
        generation: What hooks are told: the one in progress, or else the last.
    """

    run: Run
    state: EvaluatorState
    scorers: Scorers
    listeners: Sequence[StopRule | Algorithm]
    has_callbacks: bool

    def __post_init__(self) -> None:
        self.may_change = self.has_callbacks or runs_outside_code(self.state.evaluator)
        self.has_unseen_changes = self.has_callbacks and not self.state.is_complete
        self.before: Snapshot = {}
        self.generation = 0
        self.scorer = self._new_scorer()
        self._noises: list[float] = []
        self._steps = 0

    def take_steps(self) -> int:
        """The steps of the validations and surveys since the last call.

        Scoring again what has been validated is left out: how often that is needed depends on
        where a run was resumed.
        """
        steps, self._steps = self._steps, 0
        return steps

    def survey(self, genomes: Population) -> Array:
        """The moments of the inputs that they meet. It leaves no trace in the evaluator's state."""
        rng = generation_stream(self.run.seed, "survey", self.run.generations)
        with self._leaving_no_trace():
            moments, steps = survey(task_of(self.state.evaluator), genomes, rng)
        self._steps += steps
        return moments

    def most_steps(self, algorithms: Sequence[Algorithm], training: Scorer) -> float:
        """That a check is likely to take, judging by this generation's training."""
        task, first = self.state.evaluator.task, algorithms[0]
        if not isinstance(task, EnvironmentTask):
            return 0
        length = training.steps / (first.population_size * task.episode_count("training"))
        longest = min(_MOST_OUTLASTING * length, task.max_steps or math.inf)
        return len(first.champions()) * task.episode_count("validation") * longest

    def snapshot(self) -> Snapshot:
        """The evaluator's present state, which only a user's code can change."""
        return self.state.snapshot() if self.may_change or not self.before else self.before

    def validate(self, algorithms: Sequence[Algorithm]) -> float:
        """Shows the schedule the algorithms' champions, and gives the validation score."""
        run, champions = self.run, [algorithm.champions() for algorithm in algorithms]
        # With several objectives, each population's whole front gets its turn.
        count = (min if len(run.signs) == 1 else max)(map(len, champions))
        candidates = [tuple(own[n % len(own)] for own in champions) for n in range(count)]
        score, reserves, run.reserves = self._validate(candidates), run.reserves, []
        if score == -math.inf and reserves:
            return self._choose(reserves)
        return score

    def validate_founders(self, algorithms: Sequence[Algorithm]) -> None:
        """So that a continued run never returns a clearly worse champion than it was given."""
        founders = [Genome(a.network, a.founders[0]) for a in algorithms if a.founders is not None]
        if founders:
            self._validate([founders])

    def reserve(
        self, scored: Sequence[tuple[Population, Array]], further: Sequence[Further]
    ) -> None:
        """Keeps the best of a partly infeasible generation, in case no champion is feasible."""
        if further:
            pairs = zip(scored, further, strict=True)
            scored = [(g, feasible_only(s, own.get(VIOLATION))) for (g, s), own in pairs]
        if len(self.run.signs) == 1 and any(
            s.item(s.argmin()) == -math.inf < s.max() for _, s in scored
        ):
            best = [genomes[int(s.argmax())].copy() for genomes, s in scored]
            self.run.reserves = [best, *self.run.reserves][:_RESERVES]

    def rescore(self, if_quick: bool = False, despite_noise: bool = False) -> None:
        """Scores what the schedule has kept again, and leaves no trace in the evaluator's state."""
        run, schedule = self.run, self.run.schedule
        # An archive may be out of date although the champion is not, or before there is one.
        for listener in self.listeners if despite_noise else ():
            if isinstance(listener, Archiving):
                listener.expire()
        if not schedule.best_team or (if_quick and not schedule.keeps_one_lineup):
            return
        again = self._rescored()
        old, new = schedule.record, again.record
        # A few measurements may underrate the noise, so each seeming change is cause for one more.
        seems_changed = 0 < _NOISE_MARGIN * max(self._noises, default=0) <= abs(new - old)
        if new != old and (len(self._noises) < _REPEATS or seems_changed):
            repeated = self._rescored().record
            self._noises.append(0 if repeated == new else abs(repeated - new))
        if abs(new - old) < _NOISE_MARGIN * max(self._noises, default=0) and not despite_noise:
            return
        restore(schedule, state_of(again))
        if new != old:
            run.rescorings = np.vstack([run.rescorings, (run.generations, old, new)])
            for listener in self.listeners:
                listener.rescore(old, new)

    def renew_archives(self, algorithms: Sequence[Algorithm]) -> None:
        """Scores the elites that are stale as a run ends. Among others, they have no lone score."""
        if isinstance(search := algorithms[0], Archiving) and isinstance(self.run.schedule, Solo):
            self.run.held_archives = [search.renewed(self._behaviour)]

    def _behaviour(self, genomes: Population) -> tuple[Array, Array, Array | None]:
        """On training cases that no genome has met. It leaves no trace in the evaluator's state."""
        run = self.run
        scorer = self.scorers(CaseSeed("training", run.seed, run.generations, self.generation))
        with self._leaving_no_trace():
            scores = scorer.teams(Lineups([genomes]))[0][:, 0]
        if MEASURES not in (further := per_genome(scorer.reports, genomes)):
            comes_and_goes(MEASURES, type(scorer.evaluator).__name__, is_strict=True)
        return scores, further[MEASURES], further.get(VIOLATION)

    def assess(self) -> None:
        """Notes how sure the champion's score on a data set is, or how it meets random play."""
        schedule, task = self.run.schedule, self.state.evaluator.task
        if isinstance(task, Dataset) and len(schedule.best_team) == 1:
            schedule.estimate = tuple(task.estimate(schedule.best_team[0], self.scorer.backend))
        elif isinstance(task, CompiledTask | PettingZoo) and task.rivals and schedule.best_team:
            sides = schedule.sides.tolist() if isinstance(schedule, TeamVsTeam) else [0, 1]
            if len(sides) != task.players:
                return
            with self._leaving_no_trace():
                showing = against_random(task, schedule.best_team, sides, self.scorer.backend)
            schedule.against_random = tuple(showing)

    def _leaving_no_trace(self) -> AbstractContextManager[object]:
        return self.state.restored() if self.may_change else nullcontext()

    def _new_scorer(self) -> Scorer:
        return self.scorers(CaseSeed("validation", self.run.seed, during=self.generation))

    def _rescored(self) -> Schedule:
        again = copy(self.run.schedule)
        with self.state.restored():
            again.rescore(scorer := self._new_scorer())
            if again.peak_team:
                again.peak_score = scorer.feasible_teams([again.peak_team])[0].item(0)
        return again

    def _validate(self, candidates: Sequence[Sequence[Genome]]) -> float:
        now, cases = self.snapshot(), self.scorer.cases
        if self.has_unseen_changes or changed(self.before, now):
            self.rescore()
            cases = []
        elif self.scorer.read_generation:  # Then time alone may change the scores.
            self.rescore()
        self.before, self.scorer = now, self._new_scorer()
        self.scorer.cases = cases
        return self._choose(candidates)

    def _choose(self, candidates: Sequence[Sequence[Genome]]) -> float:
        schedule, counted = self.run.schedule, self.scorer.steps
        if champion.is_sampled(schedule, self.scorer):
            score = champion.choose(schedule, candidates, self.scorer, self._training_scores)
        else:
            score = schedule.validate(candidates, self.scorer)
        self._steps += self.scorer.steps - counted
        return score

    def _training_scores(self, lineups: list[Sequence[Genome]], batches: int) -> Array:
        """On cases that no genome has met yet. It leaves no trace in the evaluator's state."""
        seed, first = self.run.seed, self.run.generations + 1
        seeds = (CaseSeed("training", seed, first + n, self.generation) for n in range(batches))
        scorers = list(map(self.scorers, seeds))
        with self._leaving_no_trace():
            scores = np.sum([scorer.teams(lineups)[0][:, 0] for scorer in scorers], axis=0)
        self._steps += sum(scorer.steps for scorer in scorers)
        return scores
