"""What a run gives back."""

import math
from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from deap import tools

from evospike.evaluators.opponents import Showing
from evospike.evaluators.schedules import Schedule, Solo
from evospike.genomes.genome import Fitness, Genome
from evospike.genomes.population import Population
from evospike.search.stopping import StopReason
from evospike.support.checks import Array
from evospike.support.display import as_html
from evospike.support.settings import state
from evospike.tasks.data.estimates import Estimate

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = ("max", "mean", "min", "validation", "firing_rate", "seconds", "steps")


@dataclass(eq=False, repr=False)
class Run:
    """The result of `evolve`. Callbacks see it while it grows. Scores are in the hook's units.

    Attributes:
        seed: Give it to `evolve` to repeat the run.
        stop_reason: Why the run ended, or `None` while it goes on.
    """

    seed: int
    _schedule: Schedule
    signs: tuple[float, ...]  # 1 for each objective that is maximised, and -1 for the others.
    stop_reason: StopReason | None = None
    records: "array[float]" = field(default_factory=lambda: array("d"))  # Rows of COLUMNS.
    scored: Sequence[tuple[Population, Array]] = state(())  # The last generation, with its scores.
    # For each change of scoring: the generations before it, and the record before and after.
    rescorings: Array = state(np.zeros((0, 3)))
    # Since the last check, the best of each generation in which some genomes scored minus infinity.
    reserves: list[list[Genome]] = state([])
    validation_steps: int = state(0)  # Those of all checks.

    was_read = False  # Whether anybody has looked at scores since this was cleared.

    @property
    def schedule(self) -> Schedule:
        """The run's own copy of the schedule, with its state."""
        self.was_read = True
        return self._schedule

    @property
    def generations(self) -> int:
        """How many were completed."""
        return len(self.records) // len(COLUMNS)

    @property
    def steps(self) -> int:
        """The steps of environments, or the samples, so far, with those of validation.

        A run that was stored without them counts from where it was resumed.
        """
        steps = self.last("steps") if self.records else 0
        return 0 if math.isnan(steps) else int(steps)

    @property
    def best_team(self) -> list[Genome]:
        """The line-up that validation has chosen, in role order; empty before the first check."""
        team = [genome._twin() for genome in self.schedule.best_team]
        for genome in team:
            genome.fitness = Fitness(
                np.multiply(self.schedule.best_scores, self.signs).tolist(), self.signs
            )
        return team

    @property
    def best(self) -> Genome | None:
        """The champion: the first member of `best_team`."""
        return next(iter(self.best_team), None)

    @property
    def best_score(self) -> float | None:
        """The validation score of `best_team`."""
        return self.schedule.best_scores[0] * self.signs[0] if self.schedule.best_team else None

    @property
    def estimate(self) -> Estimate | None:
        """Once a run on a data set has ended: how well its champion does by the task's measure."""
        return Estimate(*self.schedule.estimate) if self.schedule.estimate else None

    @property
    def against_random(self) -> Showing | None:
        """Once a run between rivals has ended: how its champion does against random play."""
        return Showing(*self.schedule.against_random) if self.schedule.against_random else None

    @property
    def front(self) -> list[Genome]:
        """The validated Pareto front, best first by the first objective; with one, just `best`.

        Each genome's `fitness` holds its validation values.
        """
        if len(self.signs) == 1 or not isinstance(self.schedule, Solo):
            return self.best_team[:1]
        front = [genome._twin() for genome in self.schedule.front]
        for row, genome in enumerate(front):
            genome.fitness = Fitness(
                (self.schedule.front_scores[row] * self.signs).tolist(), self.signs
            )
        return front

    @property
    def validation_sign(self) -> float:
        """-1 if the history's `validation` is a score to minimise. A hypervolume never is."""
        return self.signs[0] if len(self.signs) == 1 else 1.0

    @cached_property
    def populations(self) -> list[Population]:
        """Each population's last generation, with its training scores as fitness."""
        return [
            genomes.with_fitness(scores * self.signs, self.signs) for genomes, scores in self.scored
        ]

    @property
    def population(self) -> Population:
        """The first of `populations`."""
        return self.populations[0]

    @property
    def history(self) -> "pd.DataFrame":
        """A row for each generation.

        `max`, `mean` and `min` are training scores, where the mean leaves out infinite ones.
        `validation` is NaN between checks,
        `firing_rate` is the share of steps on which a neuron fired, and `seconds` is wall time.
        `steps` is `Run.steps` after the generation, or NaN where a stored run lacks it.
        """
        import pandas as pd

        table = pd.DataFrame(self._rows(), columns=COLUMNS)
        table.insert(0, "generation", np.arange(1, len(table) + 1))
        return table if table["steps"].hasnans else table.astype({"steps": np.int64})

    @property
    def logbook(self) -> tools.Logbook:
        """`history` as DEAP's logbook."""
        logbook = tools.Logbook()
        logbook.header = ["generation", *COLUMNS]
        for generation, row in enumerate(self._rows().tolist(), start=1):
            logbook.record(generation=generation, **dict(zip(COLUMNS, row, strict=True)))
        return logbook

    def add(self, scored: Sequence[tuple[Population, Array]], record: Sequence[float]) -> None:
        """Books a completed generation."""
        self.scored = scored
        vars(self).pop("populations", None)
        self.records.extend(record)

    def column(self, name: str) -> Array:
        """A column of the history."""
        return self._rows()[:, COLUMNS.index(name)]

    def best_so_far(self) -> Array:
        """After each generation, the highest validation score under the scoring of that time."""
        sign, records = (
            self.validation_sign,
            {int(n): new for n, _, new in self.rescorings.tolist()},
        )
        best, curve = records.get(0, math.nan), []
        for generation, score in enumerate(self.column("validation") * sign, start=1):
            curve.append(best := records.get(generation, np.fmax(best, score)))
        return sign * np.array(curve)

    def last(self, column: str) -> float:
        """A cell of the history's last row."""
        self.was_read = True
        return self.records[COLUMNS.index(column) - len(COLUMNS)]

    def close_with(self, validation: float, steps: float) -> None:
        """Books the closing validation in a copy: the records that a checkpoint holds lack it."""
        self.records = self.records[:]
        self.records[COLUMNS.index("validation") - len(COLUMNS)] = validation
        self.records[COLUMNS.index("steps") - len(COLUMNS)] = steps

    def _rows(self) -> Array:
        self.was_read = True
        return np.array(self.records).reshape(-1, len(COLUMNS))

    def summary(self) -> dict[str, object]:
        """What a notebook and `evospike show` show."""
        seconds = self.last("seconds") if self.generations else 0
        rows: dict[str, object] = {
            "best score": "none yet" if self.best_score is None else f"{self.best_score:.6g}",
            "generations": f"{self.generations:,} in {seconds:,.1f} s",
            "stop reason": self.stop_reason or "not stopped",
            "schedule": self.schedule,
            "seed": self.seed,
        }
        if self.best_score is not None and math.isinf(self.best_score):
            rows["best score"] = f"{self.best_score}: no validated genome was feasible"
        if self.steps:
            uncounted = np.isnan(self.column("steps")).sum()
            since = f" since generation {uncounted:,}" if uncounted else ""
            rows["steps"] = f"{self.steps:,}{since}"
        if estimate := self.estimate:
            rows |= {"champion": str(estimate), "verdict": estimate.verdict()}
        if showing := self.against_random:
            rows["against random play"] = str(showing)
        if self.schedule.best_team:
            rows["network"] = self.schedule.best_team[0].network
        return rows | ({"front": f"{len(self.front)} genomes"} if len(self.signs) > 1 else {})

    def _repr_html_(self) -> str:
        return as_html("Run", self.summary())

    def __repr__(self) -> str:
        best = "None" if self.best_score is None else f"{self.best_score:.6g}"
        return (
            f"Run(best_score={best}, generations={self.generations}, "
            f"stop_reason={self.stop_reason!r}, seed={self.seed})"
        )
