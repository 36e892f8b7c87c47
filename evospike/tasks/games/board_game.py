"""Small turn-based PettingZoo games, played from a table of their positions."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from evospike.support.checks import Array
from evospike.support.randomness import Tripwire, seeded_globals
from evospike.tasks.environments.loop import BrainPlayer, Episodes, Player, Turn, play_out
from evospike.tasks.environments.runner import ENDLESS, random_player
from evospike.tasks.environments.task import TrainingSeeds
from evospike.tasks.games.episodes import TurnGame
from evospike.tasks.games.game import Pace
from evospike.tasks.games.petting_zoo import PettingZoo

MAX_POSITIONS = 50_000
_OVER, _START = 0, 1  # Positions.
_CHECKED_GAMES = 100
_CAUTION = 4  # In training, a loss counts so many times.
_PACE = Pace(128, spread=1, learning_rate=1, weight_decay=0.002, settling=10_000)


class Table(NamedTuple):
    """A whole game, with a row for each position."""

    first_action: int  # That of move 0.
    movers: Array  # The seat to move; -1 after the end.
    inputs: Array
    legal: Array  # (positions, moves)
    following: Array  # (positions, moves): the position that each move leads to.
    rewards: Array  # (positions, moves, seats)


class BoardGame(PettingZoo):
    """`PettingZoo` with the same rewards at far less cost, for games such as tic-tac-toe.

    It asks the environment once for the result of every legal move in every position. So the game
    must be turn-based with a `Discrete` action, have no chance, and show the whole position to the
    player who is to move.

    With `exploration`, a negative return counts four times in training. Against moves that are
    mostly random, racing for a win would otherwise pay about as well as defending.

    Args:
        factory: Makes a new turn-based (AEC) environment at each call.
        **options: The other arguments of `PettingZoo`. By default there are 16 `episodes` and 512
            `validation_episodes`.

    Raises:
        ValueError: If the game is not of that kind, or has over 50,000 positions.
    """

    episodes, validation_episodes = 16, 512
    _episodes_at_once = 16_384
    _is_costly = False

    def __init__(self, factory: Callable[[], Any], **options: Any) -> None:
        super().__init__(factory, **options)
        role = self.roles[0]
        if (
            self._game is not TurnGame
            or any(other is not role for other in self.roles)
            or any(len(side) > 1 for side in self.sides)
            or not hasattr(role.spaces.action_space, "start")
            or role.spaces.action_space.shape
        ):
            raise ValueError(
                "BoardGame needs a turn-based game with one agent for each player, all with the "
                "same spaces and a Discrete action; use PettingZoo"
            )
        self._lookup = self._tabulate()
        self._verify()
        self._factory_inputs = self._read_factory_inputs()

    def _pace(self) -> Pace:
        return _PACE

    def _returns(self, seeds: list[int], player: Player) -> Array:
        if isinstance(player, BrainPlayer) and player.needs_observations:
            returns = super()._returns(seeds, player)  # The table holds only a brain's inputs.
        else:
            returns = self._looked_up(len(seeds), player)
        is_cautious = self.exploration and isinstance(seeds, TrainingSeeds)
        return np.minimum(returns, _CAUTION * returns) if is_cautious else returns

    def _looked_up(self, games: int, player: Player) -> Array:
        limit = self.max_steps or ENDLESS
        if limit > self._verified_steps:
            self._verify()
        episodes = play_out(TableEpisodes(self._lookup, games), player, limit)
        self._runner.check_ended(episodes, self.max_steps)
        return episodes.returns()

    def _forget_environments(self) -> None:
        super()._forget_environments()
        self._lookup, self._verified_steps = self._tabulate(), 0

    def _verify(self) -> None:
        """Random games from other seeds must go as the table says, however long they may last."""
        rules = self._rules()
        real, tabled = random_player(rules), random_player(rules)
        wanted = self._runner.play(rules, list(range(1, _CHECKED_GAMES + 1)), real)
        # A wrong table may go round in circles, so it gets just more moves than any game took.
        longest = self.players * max(map(len, real.seen.values()), default=0)
        limit = min(longest + 1, rules.limit)
        found = play_out(TableEpisodes(self._lookup, _CHECKED_GAMES), tabled, limit).returns()
        if real.seen != tabled.seen or not np.allclose(found, wanted):
            self._refuse()
        self._verified_steps = rules.limit

    def _refuse(self) -> NoReturn:
        raise ValueError(f"{self.name} has chance or hidden state; use PettingZoo")

    @seeded_globals(0)
    def _tabulate(self) -> Table:
        self._runner.pool.refresh()
        start, _ = self._after(())
        positions: list[Any] = [(-1, start[1], (False,) * self.outputs), start]
        numbers = {None: _OVER, start: _START}
        openings: list[tuple[int, ...]] = [(), ()]  # The moves that lead to each position.
        following, rewards = [], []
        for number, (_, _, legal) in enumerate(positions):  # It grows as positions are found.
            following.append(np.full(self.outputs, _OVER))
            rewards.append(np.zeros((self.outputs, self.players)))
            for move in np.flatnonzero(legal).tolist():
                reached, rewards[number][move] = self._after((*openings[number], move))
                if reached not in numbers:
                    numbers[reached] = len(positions)
                    positions.append(reached)
                    openings.append((*openings[number], move))
                following[number][move] = numbers[reached]
            if len(positions) > MAX_POSITIONS:
                raise ValueError(
                    f"{self.name} has over {MAX_POSITIONS:,} positions; use PettingZoo"
                )
        movers, inputs, legal = zip(*positions, strict=True)
        columns = map(np.array, (movers, np.array(inputs, np.float32), legal, following, rewards))
        return Table(self._first_action, *columns)

    def _after(self, moves: Sequence[int]) -> tuple[Any, list[float]]:
        """The position after these moves, and each seat's reward for the last.

        A position is the seat to move, its inputs, and which moves are legal; `None` after the end.
        """
        pool, spaces = self._runner.pool, self.roles[0].spaces
        opened = pool.open([0])
        game, tripwire, position = TurnGame(*opened[0]), Tripwire(), None
        for move in moves:
            if not game.views:
                self._refuse()
            game.step(dict.fromkeys(game.views, move + self._first_action))
        if tripwire.is_tripped():
            self._refuse()
        for agent, (seen, info) in game.views.items():
            inputs, legal = spaces.flatten([seen], [agent]), spaces.legal([seen], [info], [agent])
            flags = [True] * self.outputs if legal is None else legal[0].tolist()
            position = self.sides.index([agent]), tuple(inputs[0].tolist()), tuple(flags)
        pool.release(opened)
        return position, [game.rewards.get(agent, 0.0) for (agent,) in self.sides]

    @property
    def _first_action(self) -> int:
        return int(self.roles[0].spaces.action_space.start)


class TableEpisodes(Episodes):
    """`count` games that are looked up, all at once."""

    def __init__(self, table: Table, count: int) -> None:
        self._table, self.running = table, np.arange(count)
        self._positions = np.full(count, _START)
        self._returns = np.zeros((count, table.rewards.shape[2]))

    def turns(self) -> list[Turn | None]:
        table, movers = self._table, self._table.movers.take(self._positions)
        self._turns: list[Turn | None] = []
        for seat in range(self._returns.shape[1]):
            games = np.flatnonzero(movers == seat)
            at = self._positions.take(games)
            turn = Turn(games, table.inputs.take(at, 0), table.legal.take(at, 0))
            self._turns.append(turn if len(games) else None)
        return self._turns

    def step(self, actions: Sequence[Any]) -> None:
        table, (_, width, seats) = self._table, self._table.rewards.shape
        cells = self._positions * width  # A game that is over makes move 0, which changes nothing.
        for turn, rows in zip(self._turns, actions, strict=True):
            if turn:
                cells[turn.slots] += rows[:, 0].astype(np.int64) - table.first_action
        self._returns += table.rewards.reshape(-1, seats).take(cells, 0)
        self._positions = table.following.take(cells)
        self.running = np.flatnonzero(self._positions)

    def returns(self) -> Array:
        return self._returns
