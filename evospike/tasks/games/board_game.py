"""Small turn-based PettingZoo games, played from a table of their positions."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from evospike.checks import Array
from evospike.randomness import stream
from evospike.simulation import Brains
from evospike.tasks.environments import ENDLESS
from evospike.tasks.games.dice import Dice
from evospike.tasks.games.petting_zoo import PettingZoo
from evospike.tasks.games.tables import ParallelTable, TurnTable

MAX_POSITIONS = 50_000
_OVER, _START, _ILLEGAL = 0, 1, -1  # Positions.
_CHECKED_GAMES = 100
_GAMES_AT_ONCE = 16_384


class BoardGame(PettingZoo):
    """`PettingZoo` with the same rewards at far less cost, for games such as tic-tac-toe.

    It asks the environment once for the result of every legal move in every position. So the game
    must be turn-based with a `Discrete` action, have no chance, and show the whole position to the
    player who is to move. The arguments are those of `PettingZoo`.
    """

    episodes, validation_episodes = 16, 512

    def __init__(self, factory: Callable[[], Any], **options: Any) -> None:
        super().__init__(factory, **options)
        role = self.roles[0]
        if (
            self._table is not TurnTable
            or any(other is not role for other in self.roles)
            or any(len(side) > 1 for side in self.sides)
            or not hasattr(role.spaces.action_space, "start")
            or role.spaces.action_space.shape
        ):
            raise ValueError(
                "BoardGame needs a turn-based game with one agent for each player, all with the "
                "same spaces and a Discrete action; use PettingZoo"
            )
        self._agents = [agent for (agent,) in self.sides]
        self._verify(self._tabulate())

    def play(self, seats: Sequence[Brains], cases: list[int]) -> Array:
        width = max(1, _GAMES_AT_ONCE // len(seats[0]))
        parts = (cases[first : first + width] for first in range(0, len(cases), width))
        return np.concatenate([self._play_from_table(seats, seeds) for seeds in parts], axis=2)

    def _play_from_table(self, seats: Sequence[Brains], seeds: list[int]) -> Array:
        positions = np.full((len(seats[0]), len(seeds)), _START)
        returns = np.zeros((*positions.shape, self.players))
        dice = Dice(seeds, self.players, self.random_moves)
        for brains in seats:
            brains.start(len(seeds))
        for _ in range(self.max_steps or ENDLESS):
            x, movers = self._inputs.take(positions, axis=0), self._movers[positions]
            barred, moves = self._barred.take(positions, axis=0), np.zeros_like(positions)
            for seat, brains in enumerate(seats):
                dice.roll(seat, 1, self.outputs)
                if (live := movers == seat).any():
                    outputs = brains.step(x, live, self.ticks_of(brains.network))
                    outputs = dice.overrule(outputs, brains.network.readout)
                    moves += live * (outputs + barred).argmax(axis=2)
            moves += positions * self.outputs
            returns += self._rewards.take(moves, axis=0)
            positions = self._next.take(moves)
            if not positions.any():
                break
        else:
            self._refuse_endless()
        return returns.transpose(0, 2, 1)

    def _tabulate(self) -> dict[Any, int]:
        """Fills the tables, and gives the number of each position."""
        start = self._replay(())
        numbers: dict[Any, int] = {None: _OVER, self._position(start): _START}
        openings: list[tuple[int, ...]] = [(), ()]  # The moves that lead to each position.
        keys = list(numbers)
        following = [_OVER] * self.outputs
        rewards = [np.zeros(self.players)] * self.outputs
        for number, key in enumerate(keys):  # It grows as positions are found.
            for move, is_legal in enumerate(key[2] if key else ()):
                if not is_legal:
                    following.append(_ILLEGAL)
                    rewards.append(rewards[0])
                    continue
                table = self._replay(openings[number])
                rewards.append(self._make_move(table, move))
                reached = self._position(table)
                if reached not in numbers:
                    numbers[reached] = len(keys)
                    keys.append(reached)
                    openings.append((*openings[number], move))
                following.append(numbers[reached])
            if len(keys) > MAX_POSITIONS:
                raise ValueError(
                    f"{self.name} has over {MAX_POSITIONS:,} positions; use PettingZoo"
                )
        movers, inputs, _ = zip(*keys[1:], strict=True)
        self._movers, self._inputs = (
            np.array((-1, *movers)),
            np.array((inputs[0], *inputs), np.float32),
        )
        self._next, self._rewards = np.reshape(following, (len(keys), -1)), np.array(rewards)
        self._barred = np.where(self._next == _ILLEGAL, -np.inf, 0).astype(np.float32)
        return numbers

    def _verify(self, numbers: dict[Any, int]) -> None:
        """Random games from other seeds must go as the table says."""
        rng = stream(0, "verification")
        for seed in range(1, _CHECKED_GAMES + 1):
            table, position = self._table(self._idle[0], seed), _START
            agrees = numbers.get(self._position(table)) == position
            for _ in range(self.max_steps or ENDLESS):
                if position == _OVER or not agrees:
                    break
                move = int(rng.choice(np.flatnonzero(self._next[position] != _ILLEGAL)))
                expected = self._rewards[position * self.outputs + move]
                position = self._next[position, move]
                agrees = np.allclose(self._make_move(table, move), expected)
                agrees &= numbers.get(self._position(table)) == position
            if not agrees:
                raise ValueError(f"{self.name} has chance or hidden state; use PettingZoo")

    def _replay(self, moves: Sequence[int]) -> ParallelTable:
        table = self._table(self._idle[0], 0)
        for move in moves:
            table.step(dict.fromkeys(table.views, move + self._first_action))
        return table

    def _make_move(self, table: ParallelTable, move: int) -> Array:
        """Each player's reward for it."""
        table.returns.clear()
        table.step(dict.fromkeys(table.views, move + self._first_action))
        return np.array([table.returns[agent] for agent in self._agents])

    @property
    def _first_action(self) -> int:
        return int(self.actions.heads[0][2])

    def _position(self, table: ParallelTable) -> Any:
        """The seat to move, its inputs, and which moves are legal; `None` after the end."""
        for agent, view in table.views.items():
            role = self._roles[agent]
            legal = role.masked(np.zeros((1, role.outputs)), [view])[0] == 0
            return self._agents.index(agent), tuple(role.rows([view])[0].tolist()), tuple(legal)
        return None
