"""Genomes that are scored together."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal, TypeVar, get_args

import numpy as np

from evospike.evaluators.schedules.schedule import Schedule, mean_credit, shuffled_seats
from evospike.evaluators.scorer import Scorer
from evospike.genomes.genome import Genome
from evospike.genomes.lineups import Lineup, Lineups, extended
from evospike.support.checks import Array, one_of, whole
from evospike.support.feasibility import feasible_only
from evospike.support.settings import state

Members = Literal["mixed", "clones", "roles"]
Credit = Literal["team", "individual", "marginal"]
Item = TypeVar("Item")

MAX_TEAM_SIZE = MAX_ROUNDS = 1000


@dataclass
class Teams(Schedule):
    """Scores teams through `evaluate_team`. A genome's fitness is the mean of its credits.

    Args:
        team_size: The members of a team, up to 1,000. By default it is the task's players, or 2 for
            a single-player task.
        members: `"mixed"` draws teams from one population. `"clones"` fills a team with one genome.
            `"roles"` evolves a population for each seat.
        credit: `"team"` gives each member the team's score, and `"individual"` its own.
            `"marginal"` gives it what the team loses when a brain whose output is always zero takes
            its seat.
        rounds: How many teams each genome joins in a generation. Clones form just one.

    Raises:
        ValueError: If a setting is unknown or out of range. `evolve` raises it if the teams do not
            fit the game or the population.
    """

    team_size: int | None = None
    _: KW_ONLY
    members: Members = "mixed"
    credit: Credit = "team"
    rounds: int = 3

    leaders: list[Genome] = state([])

    def __post_init__(self) -> None:
        if self.team_size is not None:
            self.team_size = whole(self.team_size, "team_size", maximum=MAX_TEAM_SIZE)
        self.rounds = whole(self.rounds, "rounds", maximum=MAX_ROUNDS)
        one_of(self.members, "members", get_args(Members))
        one_of(self.credit, "credit", get_args(Credit))

    def prepare(self, players: int, population_size: int) -> int:
        if self.members == "clones" and self.rounds != 1:
            self._refuse_unused("rounds", "each genome forms just one team of clones")
        self.team_size = self.team_size or max(players, 2)
        if players not in (1, self.team_size):
            raise ValueError(f"the game has {players} players, but team_size is {self.team_size}")
        if self.members == "mixed" and population_size < self.team_size:
            raise ValueError(f"{population_size} genomes are too few for teams of {self.team_size}")
        return self.team_size if self.members == "roles" else 1

    def fitness(
        self, populations: Sequence[Sequence[Genome]], scorer: Scorer, rng: np.random.Generator
    ) -> list[Array]:
        seats = self._fill(populations)
        rows = self._draw([len(own) for own in seats], rng)
        teams = Lineups(seats, rows)
        team_scores, credits = scorer.teams(teams)
        if self.members != "clones":
            violations = None if scorer.violations is None else scorer.violations.max(axis=1)
            best = feasible_only(team_scores, violations)[:, 0].argmax()
            self.leaders = [genome.copy() for genome in teams[best]]
        if self.credit == "team":
            credits = np.broadcast_to(team_scores[:, None], credits.shape)
        elif self.credit == "marginal":
            credits = _contributions(teams, team_scores, scorer)
        if self.members == "roles":
            return [mean_credit(rows[:, n], credits[:, n], len(own)) for n, own in enumerate(seats)]
        return [mean_credit(rows, credits, len(seats[0]))]

    def validate(self, candidates: Sequence[Lineup], scorer: Scorer) -> float:
        """Validates the champions beside the last generation's best team, and keeps the best."""
        teams = [self._fill(candidate) for candidate in candidates]
        return self._keep_best(teams + [self.leaders] * bool(self.leaders), scorer)

    def _validate_again(self, champion: Lineup, scorer: Scorer) -> None:
        self._keep_best([champion], scorer)

    def _fill(self, per_population: Sequence[Item]) -> list[Item]:
        """One item for each seat."""
        return list(per_population) * ((self.team_size or 1) // len(per_population))

    def _draw(self, sizes: list[int], rng: np.random.Generator) -> Array:
        """Each team's members, as rows of their populations: (teams, seats)."""
        size, seats = sizes[0], len(sizes)
        if self.members == "clones":
            return np.arange(size).repeat(seats).reshape(size, seats)
        if self.members == "roles":
            return shuffled_seats(np.array(sizes), self.rounds, rng)
        # Where the size does not divide, the first drawn also fill up the last team.
        shape = (-(-size // seats), seats)
        return np.concatenate([np.resize(rng.permutation(size), shape) for _ in range(self.rounds)])


def _contributions(teams: Lineups, scores: Array, scorer: Scorer) -> Array:
    seats = list(teams.seats)
    for pool, sharers in teams.pools():
        network = pool[0].network
        with_idle = extended(pool, [Genome(network, np.clip(0, *network.bounds))])
        for seat in sharers:
            seats[seat] = with_idle
    idle = [len(pool) for pool in teams.seats]
    gaps = np.where(np.eye(len(seats), dtype=bool), idle, teams.rows[:, None])
    without = scorer.teams(Lineups(seats, gaps.reshape(-1, len(seats))))[0]
    without = without.reshape(len(teams), len(seats), -1)
    if np.isinf(without).any():
        raise ValueError('credit="marginal" needs a finite score for a team with an idle member')
    return scores[:, None] - without
