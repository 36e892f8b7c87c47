"""The class that every evaluator extends."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from evospike.evaluators.columns import columnwise
from evospike.evaluators.context import CaseSeed, HookContext, current
from evospike.evaluators.rollout import Rollout
from evospike.genomes.genome import Genome
from evospike.genomes.lineups import Lineup
from evospike.tasks import Phase, Probe, Task

_PROBE = Probe()
_OUTSIDE_RUNS = CaseSeed().stream("hooks")


class _Generation:
    """Unlike a property, it gives way to an evaluator's own attribute of that name."""

    def __get__(self, evaluator: object, owner: object = None) -> int:
        context = current.get()
        if context is None:
            return 0
        context.generation_readers.add(context.number)
        return context.case_seed.present_generation


class BaseEvaluator(ABC):
    """Scores genomes through two hooks. Higher is better, and minus infinity is the worst.

    A subclass writes `evaluate_team` and `evaluate_competitive`, and the run's schedule decides
    which is called on whom. `check_evaluator` tests both.

    Attributes:
        task: What `rollout` plays. With `None` it shows the genome a fixed probe.
        directions: `"max"` or `"min"` for each objective, if scores are tuples.
        cache_attributes: Names of attributes that never change a score. Any other data that changes
            during a run is saved with it, and sent to and from its workers.
        generation: In a hook, the generation that is being scored or validated, from 1 as in the
            history. It is 0 before the first, and outside a run.
    """

    task: Task | None = None
    directions: Sequence[str] | None = None
    cache_attributes: Sequence[str] = ()
    generation = _Generation()

    @abstractmethod
    def evaluate_competitive(self, genome1: Genome, genome2: Genome) -> Mapping[str, Any]:
        """Scores a match. `Competitive` and `TeamVsTeam` call it.

        Args:
            genome1: The genome in the first seat.
            genome2: Its rival, in the second.

        Returns:
            A dict with `"genome1_score"` and `"genome2_score"`, and any further keys. A score is a
            number, or with `directions` a tuple of them.
        """

    @abstractmethod
    def evaluate_team(self, team: list[Genome]) -> Mapping[str, Any]:
        """Scores a team. `Solo`, `Teams` and `TeamVsTeam` call it.

        Args:
            team: The members, in the order of their seats. Under `Solo` there is just one.

        Returns:
            A dict with `"team_score"`, a list of `"individual_scores"` with one for each member,
            and any further keys. A score is a number, or with `directions` a tuple of them.
        """

    @columnwise()
    def rollout(self, genome: Genome, task: Task | None = None) -> Rollout:
        """Gives a genome's result on the task; in a game, its result in the line-up being scored.

        Within a run, the first request simulates the whole generation at once. Outside one, the
        genome plays fixed cases: those of a test, or of validation if the task has no test.

        Args:
            genome: Usually one that the hook was given. Any other is simulated on its own.
            task: A task to play in place of `self.task`, with the same inputs and outputs.

        Raises:
            ValueError: In a game, if the genome is not in the line-up being scored. `rollouts`
                plays any line-up.
        """
        task = self.task or _PROBE if task is None else checked_task(task)
        return (current.get() or HookContext.outside_runs(task)).rollout(task, genome)

    def rollouts(self, lineup: Lineup, task: Task | None = None) -> list[Rollout]:
        """Gives a `Rollout` for each member of a line-up, in order.

        Args:
            lineup: The genomes. In a game they play together, one in each seat; otherwise each
                plays alone.
            task: A task to play in place of `self.task`, with the same inputs and outputs.
        """
        task = task_of(self) if task is None else checked_task(task)
        return (current.get() or HookContext.outside_runs(task)).rollouts(task, lineup)

    @property
    def phase(self) -> Phase:
        """`"training"` or `"validation"`; outside a run, `"test"` if the task has test cases."""
        return context_of(self).case_seed.phase

    @property
    def rng(self) -> np.random.Generator:
        """Random numbers that are the same for every line-up of a generation."""
        context = current.get()
        if context is None:
            return _OUTSIDE_RUNS
        if context.rng is None:
            context.rng = context.case_seed.stream("hooks")
        return context.rng

    @rng.setter
    def rng(self, _: Any) -> None:
        raise AttributeError("an evaluator's rng is provided by the run; give yours another name")


def checked_task(task: Any) -> Task:
    if not isinstance(task, Task):
        raise TypeError(f"a task must be an instance such as tasks.CartPole(), not {task!r}")
    return task


def task_of(evaluator: BaseEvaluator) -> Task:
    """Its task, or else the probe."""
    return evaluator.task or _PROBE


def context_of(evaluator: BaseEvaluator) -> HookContext:
    return current.get() or HookContext.outside_runs(task_of(evaluator))
