"""Two teams of distinct genomes that are scored against each other."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal

import numpy as np

from evospike.evaluators.schedules.contest import MAX_MATCHES, Contest, Pools
from evospike.evaluators.schedules.schedule import mean_credit, shuffled_seats
from evospike.evaluators.schedules.teams import MAX_ROUNDS
from evospike.evaluators.scorer import Scorer
from evospike.genomes.lineups import Lineups
from evospike.support.checks import Array, number, one_of, whole
from evospike.tasks.games.game import HALL_SIZE

MAX_SIDE = 32  # Every member meets every rival in a call of a hook.


@dataclass
class TeamVsTeam(Contest):
    """Evolves a population for each seat of two teams, and scores each match through both hooks.

    `evaluate_competitive` is called on every pair of rivals, and `evaluate_team` on each team. In
    both, a genome's rollout is its result in that one match. Champions are rated as under
    `Competitive`, where a team scores the mean of what its members get.

    Args:
        sizes: The sizes of the two teams, up to 32 each. The first has the game's first players. By
            default each has half of them, or 2 for a single-player task.
        cooperation: The share of a member's fitness that comes from `evaluate_team`. The rest is
            its mean score against its rivals.
        credit: `"team"` takes that share from the `team_score`, and `"individual"` from the
            member's own entry of `individual_scores`.
        rounds: How many matches each genome plays among the present generation.
        hall_of_fame: How many past title holders each team meets as well, against forgetting.

    Raises:
        ValueError: If a setting is out of range. `evolve` raises it if the teams do not add up to
            the game's players.
    """

    sizes: Sequence[int] | None = None
    _: KW_ONLY
    cooperation: float = 0.5
    credit: Literal["team", "individual"] = "team"
    rounds: int = 2
    hall_of_fame: int = 1

    def __post_init__(self) -> None:
        if self.sizes is not None:
            if np.shape(self.sizes) != (2,):
                raise ValueError(f"sizes must be a pair, such as (2, 2), not {self.sizes!r}")
            self.sizes = tuple(whole(size, "a team's size", 1, MAX_SIDE) for size in self.sizes)
        self.cooperation = number(self.cooperation, "cooperation", 0, 1)
        self.rounds = whole(self.rounds, "rounds", maximum=MAX_ROUNDS)
        self.hall_of_fame = whole(self.hall_of_fame, "hall_of_fame", 0, HALL_SIZE)
        one_of(self.credit, "credit", ("team", "individual"))

    def prepare(self, players: int, population_size: int) -> int:
        if not self.cooperation:
            self._refuse_unused("credit", "cooperation is 0")
        if self.sizes is None and players % 2 and players > 1:
            raise ValueError(f"{players} players make no equal teams; say sizes=({players - 1}, 1)")
        self.sizes = self.sizes or (players // 2 or 2,) * 2
        if players not in (1, sum(self.sizes)):
            raise ValueError(f"the game has {players} players, but sizes is {self.sizes}")
        matches = population_size * (self.rounds + 2 * self.hall_of_fame)
        whole(matches, "a generation's matches, by population_size and rounds,", 1, MAX_MATCHES)
        return sum(self.sizes)

    @property
    def sides(self) -> Array:
        """The team of each seat, as 0 or 1."""
        return np.repeat([0, 1], self.sizes or (0, 0))

    def fitness(self, populations: Pools, scorer: Scorer, rng: np.random.Generator) -> list[Array]:
        sizes = np.array([len(own) for own in populations])
        pools = self._with_veterans(populations, self.hall_of_fame, rng)
        tables = [shuffled_seats(sizes, self.rounds, rng)]
        for veteran in range(len(pools[0]) - sizes[0]):
            drawn = shuffled_seats(sizes, 1, rng)
            tables += [np.where(self.sides == side, drawn, sizes + veteran) for side in range(2)]
        rows = np.concatenate(tables)
        credits, counts = self._credits(Lineups(pools, rows), scorer), rows < sizes
        scorer.credit(populations, rows, counts)
        return [
            mean_credit(rows[own, seat], credits[own, seat], sizes[seat])
            for seat, own in enumerate(counts.T)
        ]

    def _meet(self, pools: Pools, rows: Array, scorer: Scorer) -> tuple[Array, Array]:
        def by_side(values: Array) -> Array:
            return np.stack([values[:, self.sides == side].mean(axis=1) for side in range(2)], 1)

        table = Lineups(pools, rows[:, self.sides])
        credits, violations = self._credits(table, scorer), scorer.violations
        return by_side(credits), np.zeros(rows.shape) if violations is None else by_side(violations)

    def _credits(self, table: Lineups, scorer: Scorer) -> Array:
        """(matches, seats, objectives)."""
        against, team, individual = scorer.team_matches(table, int((self.sides == 0).sum()))
        together = team[:, self.sides] if self.credit == "team" else individual
        shares = ((1 - self.cooperation, against), (self.cooperation, together))
        return np.sum([share * scores for share, scores in shares if share], axis=0)
