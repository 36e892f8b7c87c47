"""What a run gives back."""

import math
from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from deap import tools

from evospike.evaluators.further import MEASURES, Further
from evospike.evaluators.opponents import Showing
from evospike.evaluators.schedules import Schedule
from evospike.evaluators.schedules.contest import Contest
from evospike.genomes.genome import Fitness, Genome
from evospike.genomes.population import Population
from evospike.runs.past import Past, champions_of, with_check
from evospike.search.diversity.archive import Archive
from evospike.search.stopping import StopReason
from evospike.support.checks import Array, one_of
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
        stop_reason: Why the run ended: `"generations"`, `"target"`, `"early_stop"`, `"time"`,
            `"steps"`, `"callback"` or `"interrupted"`. It is `None` while the run goes on.
        signs: 1 for each objective that is maximised, and -1 for each that is minimised.
    """

    seed: int
    _schedule: Schedule
    signs: tuple[float, ...]  # 1 for each objective that is maximised, and -1 for the others.
    stop_reason: StopReason | None = None
    records: "array[float]" = field(default_factory=lambda: array("d"))  # Rows of COLUMNS.
    later_columns: "dict[str, array[float]]" = field(default_factory=dict)  # They only grow.
    held_archives: Sequence[Archive | None] = ()  # A checkpoint has them as the algorithms' state.
    scored: Sequence[tuple[Population, Array]] = state(())  # The last generation, with its scores.
    further: Sequence[Further] = state(())  # Its further keys, if there are any.
    checks: Past = state([])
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
        """The number of generations that were completed."""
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
        return self._with_fitness(self.schedule.best_team, self.schedule.best_scores)

    def _with_fitness(self, members: Sequence[Genome], scores: Sequence[float]) -> list[Genome]:
        team = [genome._twin() for genome in members]
        for genome in team:
            genome.fitness = Fitness(np.multiply(scores, self.signs).tolist(), self.signs)
        return team

    @property
    def best(self) -> Genome | None:
        """The read-only champion, who leads `best_team`; `None` before the first check."""
        return next(iter(self.best_team), None)

    @property
    def best_score(self) -> float | None:
        """The validation score of `best_team` on the first objective; `None` before any check."""
        return self.schedule.best_scores[0] * self.signs[0] if self.schedule.best_team else None

    @property
    def best_violation(self) -> float:
        """The champion's violation in validation. It is above 0 only if none was feasible."""
        return self.schedule.best_violation

    @property
    def past_teams(self) -> dict[int, list[Genome]]:
        """By generation, `best_team` as it was after each check.

        Beside the present one, at most 64 are kept, in at most 8 MiB. They are evenly spaced.
        """
        teams = {
            generation: self._with_fitness(team, scores)
            for generation, team, scores in champions_of(self.checks, self.schedule.best_team)
        }
        if self.generations and not math.isnan(self.last("validation")):
            teams[self.generations] = self.best_team
        return teams

    @property
    def past(self) -> dict[int, Genome]:
        """By generation, `best` as it was: the first member of each of `past_teams`."""
        return {generation: team[0] for generation, team in self.past_teams.items() if team}

    @property
    def archives(self) -> list[Archive | None]:
        """Each population's archive, or `None` where its algorithm keeps none."""
        self.was_read = True
        sign, held = self.signs[0], self.held_archives or [None] * len(self.scored)
        return [own if own is None or sign > 0 else replace(own, sign=sign) for own in held]

    @property
    def archive(self) -> Archive | None:
        """The elites of `MAPElites` or `NoveltySearch`, or `None` under any other algorithm.

        With several populations, it is the first of `archives` that there is.
        """
        return next((own for own in self.archives if own is not None), None)

    @property
    def estimate(self) -> Estimate | None:
        """The champion's validation score by the task's measure, with a 95% interval.

        It is `None` except after a run on a data set has ended.
        """
        return Estimate(*self.schedule.estimate) if self.schedule.estimate else None

    @property
    def against_random(self) -> Showing | None:
        """The champion's wins, draws, losses and mean reward against random play.

        It is `None` except after a run between rivals has ended.
        """
        return Showing(*self.schedule.against_random) if self.schedule.against_random else None

    @property
    def front(self) -> list[Genome]:
        """The validated Pareto front, best first by the first objective; with one, just `best`.

        Each genome's `fitness` holds its validation values.
        """
        return [team[0] for team in self.front_teams]

    @property
    def front_teams(self) -> list[list[Genome]]:
        """The line-ups that the members of `front` lead. None of a front is infeasible."""
        schedule = self.schedule
        if schedule.front:
            return list(map(self._with_fitness, schedule.front_teams, schedule.front_scores))
        is_empty = not schedule.best_team or (len(self.signs) > 1 and self.best_violation)
        return [] if is_empty else [self.best_team]

    @property
    def validates_by_front(self) -> bool:
        """Whether the history's `validation` is a hypervolume."""
        return len(self.signs) > 1 and not isinstance(self._schedule, Contest)

    @property
    def validation_sign(self) -> float:
        """-1 if the history's `validation` is a score to minimise. A hypervolume never is."""
        return 1.0 if self.validates_by_front else self.signs[0]

    @cached_property
    def populations(self) -> list[Population]:
        """Each population's last generation, with its training scores as fitness."""
        return [
            genomes.with_fitness(scores * self.signs, self.signs) for genomes, scores in self.scored
        ]

    @property
    def population(self) -> Population:
        """The last generation of the first population, with its training scores as fitness."""
        return self.populations[0]

    @property
    def scores(self) -> "pd.DataFrame":
        """A table with a row for each genome of the last generation.

        `population` counts from 1, and `genome` is the row in it. The training `score` is followed
        by any `objective_2` and so on, the hooks' further keys, and `measure_1` and so on.
        """
        import pandas as pd

        tables = []
        for number, (genomes, scores) in enumerate(self.scored):
            first, *others = (scores * self.signs).T
            further = dict(self.further[number]) if self.further else {}
            measures = further.pop(MEASURES, np.empty((0, 0))).T
            columns = {"population": number + 1, "genome": range(len(genomes)), "score": first}
            columns |= {f"objective_{n}": own for n, own in enumerate(others, start=2)} | further
            columns |= {f"measure_{n}": own for n, own in enumerate(measures, start=1)}
            tables.append(pd.DataFrame(columns))
        blank = ["population", "genome", "score"]
        return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=blank)

    @property
    def history(self) -> "pd.DataFrame":
        """A table with a row for each generation.

        `max`, `mean` and `min` are training scores, where the mean leaves out infinite ones.
        `validation` is NaN between checks,
        `firing_rate` is the share of steps on which a neuron fired, and `seconds` is wall time.
        `steps` is `Run.steps` after the generation, or NaN where a stored run lacks it.
        `diversity` is the mean gap between two genomes' genes, in units of `mutation_scale`.
        The means of the hooks' further keys follow, and then `population2_mean` and the like.
        With an `archive`, `elites` is its size and `elite_mean` its mean score.
        """
        import pandas as pd

        table = pd.DataFrame({name: self.column(name) for name in self.columns})
        table.insert(0, "generation", np.arange(1, len(table) + 1))
        return table if table["steps"].hasnans else table.astype({"steps": np.int64})

    @property
    def logbook(self) -> tools.Logbook:
        """`history` as DEAP's logbook."""
        logbook = tools.Logbook()
        logbook.header = ["generation", *self.columns]
        rows = zip(*(self.column(name).tolist() for name in self.columns), strict=True)
        for generation, row in enumerate(rows, start=1):
            logbook.record(generation=generation, **dict(zip(self.columns, row, strict=True)))
        return logbook

    @property
    def columns(self) -> list[str]:
        """The names of the history's columns after `generation`."""
        return [*COLUMNS, *self.later_columns]

    @property
    def latest(self) -> dict[str, float]:
        """The history's last row without its NaN, for a callback to log. It needs no DataFrame."""
        cells = {name: self.last(name) for name in self.columns} if self.generations else {}
        return {name: value for name, value in cells.items() if not math.isnan(value)}

    def add(
        self,
        scored: Sequence[tuple[Population, Array]],
        record: Sequence[float],
        cells: Mapping[str, float] = {},
        further: Sequence[Further] = (),
    ) -> None:
        """Records a completed generation. The loop of `evolve` calls it.

        Args:
            scored: Each population, with its scores.
            record: The generation's value for each of the history's standard columns.
            cells: Its values for any other columns, by name.
            further: For each population, the hooks' further keys.
        """
        generations, columns = self.generations, self.later_columns
        for name in cells:
            if name not in columns:
                columns[name] = array("d", [math.nan]) * generations
        for name, column in columns.items():
            column.append(cells.get(name, math.nan))
        self.scored, self.further = scored, further
        vars(self).pop("populations", None)
        self.records.extend(record)

    def add_to_past(self) -> None:
        """Records the champions of the last generation's check. The loop of `evolve` calls it."""
        team, scores = self._schedule.best_team, self._schedule.best_scores
        self.checks = with_check(self.checks, self.generations, team, scores)

    def column(self, name: str) -> Array:
        """Gives one column of the history, as an array of shape (generations,).

        Args:
            name: One of `columns`.

        Raises:
            ValueError: If there is no such column.
        """
        one_of(name, "a column of the history", self.columns)
        self.was_read = True
        if name in self.later_columns:
            return np.array(self.later_columns[name][: self.generations])
        return np.array(self.records[COLUMNS.index(name) :: len(COLUMNS)])

    def best_so_far(self) -> Array:
        """Gives the best validation score after each generation, under the scoring of that time.

        Returns:
            An array of shape (generations,), which is NaN before the first check.
        """
        sign, records = (
            self.validation_sign,
            {int(n): new for n, _, new in self.rescorings.tolist()},
        )
        best, curve = records.get(0, math.nan), []
        for generation, score in enumerate(self.column("validation") * sign, start=1):
            curve.append(best := records.get(generation, np.fmax(best, score)))
        return sign * np.array(curve)

    def last(self, column: str) -> float:
        """Gives the last generation's value in one column of the history.

        Args:
            column: One of `columns`.

        Raises:
            ValueError: If there is no such column.
        """
        self.was_read = True
        if column in self.later_columns:
            return self.later_columns[column][self.generations - 1]
        if column not in COLUMNS:
            one_of(column, "a column of the history", self.columns)
        return self.records[COLUMNS.index(column) - len(COLUMNS)]

    def close_with(self, validation: float, steps: float) -> None:
        """Puts the closing `validation` score and the final `steps` in the history's last row.

        The loop of `evolve` calls it. It works on a copy, since a checkpoint's records must lack
        them.
        """
        self.records = self.records[:]
        self.records[COLUMNS.index("validation") - len(COLUMNS)] = validation
        self.records[COLUMNS.index("steps") - len(COLUMNS)] = steps

    def summary(self) -> dict[str, object]:
        """Gives the rows that a notebook and `evospike show` show, by their labels."""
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
        if self.best_violation:
            rows["violation"] = f"{self.best_violation:.6g}"
        if self.steps:
            uncounted = np.isnan(self.column("steps")).sum()
            since = f" since generation {uncounted:,}" if uncounted else ""
            rows["steps"] = f"{self.steps:,}{since}"
        if estimate := self.estimate:
            rows |= {"champion": str(estimate), "verdict": estimate.verdict()}
        if showing := self.against_random:
            rows["against random play"] = str(showing)
        if (archive := self.archive) is not None:
            rows["archive"] = str(archive)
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
