"""The test that a champion takes: its cases, its opponent, and what metrics are shown of it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from typing import Any

import numpy as np

from evospike.analysis.metrics.meter import Meter
from evospike.analysis.metrics.trial import Case, Trial
from evospike.backends import backend_named
from evospike.evaluators import Rollout, TaskEvaluator
from evospike.evaluators.batch import Batch
from evospike.evaluators.builtin import _MemberScoring
from evospike.evaluators.context import CaseSeed
from evospike.evaluators.opponents import TEST, Opponent, Players
from evospike.evaluators.scorer import Scorer, signs_of
from evospike.evaluators.state.snapshots import EvaluatorState
from evospike.genomes.genome import Genome, checked_genomes
from evospike.genomes.lineups import Lineup, Lineups
from evospike.runs.storage.description import describe
from evospike.support.checks import Array
from evospike.tasks import Probe, Task

Team = Genome | Iterable[Genome]


class HeldOutTest:
    """A task or an evaluator, checked to have a test that evolution cannot have seen."""

    def __init__(self, given: Any, opponent: Players | None, backend: str) -> None:
        self.evaluator = TaskEvaluator(given) if isinstance(given, Task) else given
        self._sign = signs_of(self.evaluator)[0]
        self.task: Task | None = self.evaluator.task
        self.backend, self._brains = backend, backend_named(backend)
        self._is_warm = False
        task = self.task
        if isinstance(task, Probe) or (task is None and isinstance(given, _MemberScoring)):
            raise ValueError(
                f"{type(given).__name__} shows the same stimulus in every phase, so it has no "
                "test cases; give it a task"
            )
        if task is not None and not task.has_test_cases:
            is_fixed = getattr(task, "start_seeds", None)
            remedy = "leave start_seeds out" if is_fixed else "give it some, as with test=0.2"
            raise ValueError(f"{task!r} has no test cases; {remedy}")
        if task is not None and task.rivals != (opponent is not None):
            raise ValueError(
                f'{task!r} needs an opponent for its test: a genome, "random" or a function'
                if task.rivals
                else f"{task!r} has no rivals, so its test takes no opponent"
            )
        self.opponent = None if opponent is None else Opponent(opponent, task, backend)
        self._given_opponent = opponent
        if self.opponent:
            self._brains = self.opponent.brains

    @cached_property
    def opponent_description(self) -> Any:
        return describe(self._given_opponent)

    @contextmanager
    def leaving_no_trace(self, callbacks: Any = ()) -> Iterator[list[Genome]]:
        """Puts the evaluator's state back after the block, so that no cell passes anything on.

        Callbacks thus reach the very evaluator that is scoring. A global or a closure goes back
        only if the scores of the champions, which the block adds to the list, depend on it.
        """
        state, champions = EvaluatorState(self.evaluator, callbacks), list[Genome]()
        state.refuse_generators()

        def score() -> object:
            scorer = self._scorer(CaseSeed("training"))
            hook = scorer.matches if self.opponent else scorer.teams
            return np.concatenate(hook(self._lineups(champions)), axis=None).tolist()

        try:
            yield champions
        finally:
            state.restore_but_logs(state.initial, score) if champions else state.restore(
                state.initial
            )

    def warm_up(self) -> None:
        """Plays the task once, so that no cell's time includes compiling or loading its kernel."""
        if self.task is not None and not self._is_warm:
            self._is_warm = True
            # The run itself reports a real fault, and in its context.
            with suppress(Exception), EvaluatorState(self.evaluator).restored():
                lineup = [role.network().population(1, seed=0)[0] for role in self.task.roles]
                cases = self.task.cases("training", TEST.stream("warm-up"))
                _ = Batch(self.task, cases, self._brains, Lineups.of([lineup])).outcome

    def play(self, given: Team, **about: Any) -> tuple[Trial, list[Case]]:
        """Plays the test cases. `about` goes to the `Trial`."""
        team, task = _listed(given), self.task
        lineups = self._lineups(team)
        score = cache(lambda: self._score(lineups))
        if task is None:
            return Trial(team, None, None, self.backend, score, **about), []
        drawn = task.cases("test", TEST.stream("cases"))
        cases: list[Case] = []
        for seat, lineup in enumerate(lineups):
            batch = Batch(task, drawn, self._brains, Lineups.of([lineup[: task.players]]))
            cases += self._cases(batch, seat)
        measured = team if task.rivals else list(lineups[0][: task.players])
        return Trial(measured, task, drawn, self.backend, score, **about), cases

    def _scorer(self, case_seed: CaseSeed) -> Scorer:
        scorer = Scorer(self.evaluator, case_seed, self.backend)
        scorer.brains = self._brains
        return scorer

    def _lineups(self, team: list[Genome]) -> list[Lineup]:
        """One line-up, or for a match one with the champion in either seat."""
        if self.opponent:
            return self.opponent.lineups(team)
        players = self.task.players if self.task else 1
        if players > 1 and len(team) not in (1, players):
            raise ValueError(f"{self.task!r} needs 1 genome or {players}, not {len(team)}")
        return [team * players if len(team) == 1 else team]

    def _score(self, lineups: list[Lineup]) -> float:
        scorer = self._scorer(TEST)
        if self.opponent:
            return float(scorer.matches(lineups)[..., 0].diagonal().mean() * self._sign)
        return float(scorer.teams(lineups)[0][0, 0] * self._sign)

    def _cases(self, batch: Batch, seat: int) -> Iterator[Case]:
        task, rollout, rewards = batch.task, Rollout(batch, 0, seat, set()), batch.outcome[1][0]
        ours = [seat] if task.rivals else list(range(task.players))

        # A side's brain runs once for each of its agents, and a case's runs lie side by side.
        copies = task.side_sizes
        total = rewards.shape[1]

        @cache
        def count() -> Array:
            again = Batch(task, batch.cases, lambda *a: Meter(self._brains(*a)), batch.lineups)
            meters: Any = again.outcome[0]
            counts = [meters[member].counts().reshape(total, copies[member], -1) for member in ours]
            return np.concatenate(counts, axis=1).sum(axis=1)

        for index, reward in enumerate(rewards[ours].mean(axis=0).tolist()):
            rival_reward = float(rewards[1 - seat, index]) if task.rivals else None
            yield Case(index, seat, reward, rival_reward, rollout, count, copies[seat])


def _listed(team: Team) -> list[Genome]:
    if not isinstance(team, Iterable):
        raise TypeError(f"expected a genome, such as run.best, or a list of them, not {team!r}")
    return checked_genomes([team] if isinstance(team, Genome) else team)
