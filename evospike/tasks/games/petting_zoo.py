"""Any PettingZoo game, parallel or turn-based."""

import re
from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import numpy as np

from evospike.checks import Array, number, one_of, optional_module, whole
from evospike.genome import Genome, checked_genomes
from evospike.randomness import stream
from evospike.simulation import Brains
from evospike.tasks.environments import ENDLESS, OPEN_ENVIRONMENTS, EnvironmentPool
from evospike.tasks.games.dice import Dice
from evospike.tasks.games.roles import MaskedPolicy, Role
from evospike.tasks.games.tables import ParallelTable, TurnTable

_SURVEYED_EPISODES, _SURVEYED_MOVES = 32, 10_000

Tables = dict[tuple[int, int], ParallelTable]  # By line-up and case.


class PettingZoo(EnvironmentPool):
    """Plays a PettingZoo environment, with the brains of all running episodes stepped at once.

    A brain runs only when its agent acts, and never picks an action that is masked out.

    Args:
        factory: Makes a new parallel or turn-based (AEC) environment at each call.
        rivals: Whether two sides compete. By default they do if there are two agents or two kinds
            of name (`"wolf_0"`, `"wolf_1"`, `"sheep_0"`), and a game of random play ends with one
            side above zero and the other below.
        sides: For each player, the agents that copies of its brain control. It earns their mean
            return. By default rivals are split by name, and otherwise each agent is a player.
        random_moves: Each episode draws one player, who makes this share of its moves at random.
            In a game without chance, this shows the players many more positions.
        max_steps: Ends an episode after this many steps or turns.
        **settings: `episodes`, `validation_episodes` and `ticks`, as for every `Control` task.
    """

    episodes, validation_episodes = 2, 24

    def __init__(
        self,
        factory: Callable[[], Any],
        *,
        rivals: bool | None = None,
        sides: Sequence[Sequence[Any]] | None = None,
        random_moves: float = 0.0,
        max_steps: int | None = None,
        **settings: int,
    ) -> None:
        super().__init__(**settings)
        one_of(rivals, "rivals", (None, True, False))
        self.random_moves = number(random_moves, "random_moves", 0, 1)
        self.max_steps = None if max_steps is None else whole(max_steps, "max_steps")
        first, self._table = _opened(factory)
        self._make, self._idle = factory, [first]
        self.name = getattr(first, "metadata", {}).get("name", type(first.unwrapped).__name__)
        agents = list(first.possible_agents)
        self._roles = self._cast(first)
        camps = _camps(agents) if sides is None else _checked_sides(sides, agents)
        outcomes = self._survey(first)
        self.rivals = _are_opposed(camps, outcomes) if rivals is None else bool(rivals)
        if self.rivals and len(camps) != 2:
            raise ValueError(f"rivals need two sides; split {agents} with sides=[[...], [...]]")
        self.sides = camps if self.rivals or sides else [[agent] for agent in agents]
        for side in self.sides:
            if any(self._roles[agent] is not self._roles[side[0]] for agent in side):
                raise ValueError(
                    f"one brain cannot control {side}, whose spaces differ; pass other sides=, or "
                    "rivals=False to make each agent a player"
                )
        self.players, role = len(self.sides), self.roles[0]
        self.inputs, self.outputs, self.actions = role.inputs, role.outputs, role.actions

    @property
    def roles(self) -> list[Role]:
        return [self._roles[side[0]] for side in self.sides]

    @property
    def side_sizes(self) -> list[int]:
        return [len(side) for side in self.sides]

    def scaling(self) -> tuple[Array, Array] | None:
        return self.roles[0].scaling()

    def policy(self, genome: Genome, backend: str = "kernel", *, agent: Any = None) -> MaskedPolicy:
        """A policy for one agent, which must be named if the genome's shape does not tell."""
        if agent is not None:
            one_of(agent, "agent", self._roles)
            return MaskedPolicy(self._roles[agent], genome, backend)
        network = checked_genomes([genome])[0].network
        shape = (network.inputs, network.outputs)
        fitting = {role for role in self.roles if (role.inputs, role.outputs) == shape}
        if len(fitting) > 1:
            raise ValueError(f"this genome fits several roles; pass agent= one of {[*self._roles]}")
        return MaskedPolicy(next(iter(fitting), self.roles[0]), genome, backend)

    def play(self, seats: Sequence[Brains], cases: list[int]) -> Array:
        count = len(seats[0])
        returns = np.empty((count, self.players, len(cases)))
        width = max(1, OPEN_ENVIRONMENTS // count)
        for first in range(0, len(cases), width):
            seeds = cases[first : first + width]
            for brains, side in zip(seats, self.sides, strict=True):
                brains.start(len(seeds) * len(side))
            for top in range(0, count, OPEN_ENVIRONMENTS):
                lineups = range(count)[top : top + OPEN_ENVIRONMENTS]
                for (lineup, case), table in self._play_side_by_side(seats, lineups, seeds).items():
                    returns[lineup, :, first + case] = _side_returns(self.sides, table)
        return returns

    def _play_side_by_side(
        self, seats: Sequence[Brains], lineups: range, seeds: list[int]
    ) -> Tables:
        places = list(product(lineups, range(len(seeds))))
        environments = self._borrow(len(places))
        tables = {
            place: self._table(environment, seeds[place[1]])
            for place, environment in zip(places, environments, strict=True)
        }
        dice = Dice(seeds, self.players, self.random_moves)
        running = tables
        for _ in range(self.max_steps or ENDLESS):
            moves: dict[tuple[int, int], dict[Any, Any]] = {place: {} for place in running}
            for seat, brains in enumerate(seats):
                for place, agent, action in self._decide(brains, seat, running, dice):
                    moves[place][agent] = action
            for place, table in running.items():
                table.step(moves[place])
            running = {place: table for place, table in running.items() if table.views}
            if not running:
                break
        else:
            self._refuse_endless()
        self._idle += environments
        return tables

    def _decide(self, brains: Brains, seat: int, tables: Tables, dice: Dice) -> Any:
        """The place, agent and action of each move that is due from one player."""
        side, role, network = self.sides[seat], self.roles[seat], brains.network
        dice.roll(seat, len(side), role.outputs)
        due = [
            (place, agent, place[0], place[1] * len(side) + rank, table.views[agent])
            for rank, agent in enumerate(side)
            for place, table in tables.items()
            if agent in table.views
        ]
        if not due:
            return ()
        places, agents, lineups, columns, views = zip(*due, strict=True)
        at, shape = (np.array(lineups), np.array(columns)), (len(brains), dice.cases * len(side))
        x, live = np.zeros((*shape, role.inputs), np.float32), np.zeros(shape, bool)
        x[at], live[at] = role.rows(views), True
        outputs = brains.step(x, live, role.ticks_of(network))
        outputs = dice.overrule(outputs, network.readout)[at]
        return zip(places, agents, role.choose(outputs, views, network.readout), strict=True)

    def _cast(self, environment: Any) -> dict[Any, Role]:
        """Each agent's role. Agents with equal spaces share one, and so one input scaling."""
        agents = environment.possible_agents
        spaces = [(environment.observation_space(a), environment.action_space(a)) for a in agents]
        roles: dict[Any, Role] = {}
        for agent, own in zip(agents, spaces, strict=True):
            roles[agent] = roles.get(agents[spaces.index(own)]) or Role(self, agent, *own)
        return roles

    def _survey(self, environment: Any) -> list[ParallelTable]:
        """Plays some episodes at random, and scales each role's inputs by what it saw."""
        rng, tables = stream(0, "exploration"), []
        seen: dict[Role, list[Any]] = {role: [] for role in self._roles.values()}
        for seed in range(_SURVEYED_EPISODES):
            tables.append(table := self._table(environment, seed))
            for _ in range(self.max_steps or ENDLESS):
                if not table.views or sum(map(len, seen.values())) >= _SURVEYED_MOVES:
                    break
                moves = {}
                for agent, view in table.views.items():
                    role = self._roles[agent]
                    seen[role].append(role.rows([view]))
                    outputs = rng.uniform(-1, 1, (1, role.outputs))
                    moves[agent] = role.choose(outputs, [view], "membrane")[0]
                table.step(moves)
        for role, rows in seen.items():
            role.fit_scaling(rows)
        return tables


def _opened(factory: Any) -> tuple[Any, type[ParallelTable]]:
    """A first environment, and the kind of table that plays it."""
    pettingzoo = optional_module("pettingzoo", extra="games")
    if not callable(factory):
        raise TypeError(
            "PettingZoo needs a function that makes environments, such as "
            f"simple_tag_v4.parallel_env, not {factory!r}"
        )
    environment = factory()
    if not isinstance(environment, pettingzoo.ParallelEnv | pettingzoo.AECEnv):
        raise TypeError(
            f"the factory must make a ParallelEnv or an AECEnv, not {type(environment)}"
        )
    if not len(getattr(environment, "possible_agents", ())):
        raise ValueError("the environment must list its possible_agents")
    return environment, TurnTable if isinstance(environment, pettingzoo.AECEnv) else ParallelTable


def _camps(agents: list[Any]) -> list[list[Any]]:
    """The agents by their names without a last number, or each alone if those are all alike."""
    camps: dict[str, list[Any]] = {}
    for agent in agents:
        camps.setdefault(re.sub(r"\d+$", "", str(agent)), []).append(agent)
    return list(camps.values()) if len(camps) > 1 else [[agent] for agent in agents]


def _checked_sides(sides: Sequence[Any], agents: list[Any]) -> list[list[Any]]:
    lists = [[side] if side in agents else list(side) for side in sides]
    named = [agent for side in lists for agent in side]
    if not all(lists) or len(named) != len(agents) or set(named) != set(agents):
        raise ValueError(f"sides must be lists that name each of {agents} once, not {sides!r}")
    return lists


def _side_returns(sides: list[list[Any]], table: ParallelTable) -> list[float]:
    return [sum(table.returns[agent] for agent in side) / len(side) for side in sides]


def _are_opposed(sides: list[list[Any]], tables: list[ParallelTable]) -> bool:
    return len(sides) == 2 and any(np.prod(_side_returns(sides, table)) < 0 for table in tables)
