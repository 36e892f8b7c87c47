"""What a metric is shown: a trial, and each of its test cases."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from evospike.analysis.metrics.meter import Activity
from evospike.evaluators import Rollout
from evospike.genomes.genome import Genome
from evospike.runs.run import Run
from evospike.support.checks import Array, Floats
from evospike.tasks import Task


@dataclass(frozen=True)
class Trial:
    """One champion under test.

    Attributes:
        team: The champion, or in a game the line-up.
        task: `None` if the evaluator has none; then there are no cases.
        cases: The test cases as the task drew them.
        backend: What simulates the brains.
        score: Calls the evaluator's own hook in the test phase.
        key: In a study, the condition's name, the task's name and the seed.
        run: In a study, the run that evolved the team.
    """

    team: list[Genome]
    task: Task | None
    cases: Any = field(repr=False)
    backend: str
    score: Callable[[], float] = field(repr=False)
    key: tuple[str, str, int] | None = None
    run: Run | None = None

    @property
    def genome(self) -> Genome:
        """The first member of the team."""
        return self.team[0]


@dataclass(frozen=True)
class Case:
    """One episode, sample or match. Steps, traces and activity are computed on demand.

    Attributes:
        index: Its place among the task's test cases.
        seat: Where the champion sat. Each match is played once from either seat.
        reward: The champion's, or the mean of a team's.
        rival_reward: The opponent's, in a match.
        rollout: The result of the brain in `seat`, on all cases. Where that brain plays several
            agents, the steps and the traces below are those of the first.
    """

    index: int
    seat: int
    reward: float
    rival_reward: float | None
    rollout: Rollout = field(repr=False)
    _count: Callable[[], Array] = field(repr=False)
    _agents: int = field(repr=False)

    @property
    def steps(self) -> int:
        """How many steps the brain ran."""
        return int(self.rollout.lengths[self._column])

    @property
    def output(self) -> Floats:
        """The brain's output at each of its steps, of shape (steps, outputs)."""
        return self.rollout.output[: self.steps, self._column]

    @property
    def spikes(self) -> Floats:
        """The spikes at each step, of shape (steps, spiking neurons)."""
        return self.rollout.spikes[: self.steps, self._column]

    @property
    def membrane(self) -> Floats:
        """The membranes at each step, of shape (steps, neurons)."""
        return self.rollout.membrane[: self.steps, self._column]

    @property
    def activity(self) -> Activity:
        """Counts over the whole case, and over all agents of a team or a side.

        They are `spikes`, `activations` (the spikes that there could have been), and the
        `effective_acs`, `effective_macs` and `dense_ops` of `SynapticOperations`.
        """
        return Activity(*self._count()[self._column // self._agents].tolist())

    @property
    def _column(self) -> int:
        runs, cases = len(self.rollout.lengths), len(self.rollout.rewards)
        if runs != cases * self._agents:
            raise ValueError(
                f"the task ran the brain {runs} times for {cases} cases, so steps and spikes "
                "cannot be told by case; choose other metrics, such as Reward"
            )
        return self.index * self._agents
