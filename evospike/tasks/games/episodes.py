"""PettingZoo's parallel and turn-based interfaces, behind one."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from evospike.support.checks import Array
from evospike.tasks.environments.loop import Episodes, Turn, last_turn
from evospike.tasks.environments.pool import Opened
from evospike.tasks.environments.spaces import Spaces, as_reward

Views = dict[Any, tuple[Any, Any]]  # The observation and info of each agent that is to act.


class ParallelGame:
    """One episode, in which all agents act at once.

    Attributes:
        views: What those who act next can see. It is empty once the episode is over.
        rewards: Those of the last step, for the agents that got one.
        returns: Each agent's rewards so far. Those of an agent that has left stay.
    """

    def __init__(self, environment: Any, start: Any) -> None:
        self.environment = environment
        self.rewards: dict[Any, float] = {}
        self.returns: dict[Any, float] = defaultdict(float)
        self._left: Views = {}
        self.views = self._first_views(start)

    def step(self, actions: dict[Any, Any]) -> None:
        rewards, self.views = self._step(actions)
        self.rewards = {}
        for agent, reward in rewards:
            if reward is not None or agent in actions:  # An agent that is absent may get None.
                self.rewards[agent] = number = as_reward(reward, agent)
                self.returns[agent] += number

    def mean_return(self, side: Sequence[Any]) -> float:
        return sum(self.returns[agent] for agent in side) / len(side)

    def last_view(self, agent: Any) -> tuple[Any, Any]:
        """The observation and the info that followed its last move."""
        return self.views.get(agent) or self._left.get(agent, (None, None))

    def _first_views(self, start: Any) -> Views:
        return _views(self.environment.agents, *start)

    def _step(self, actions: dict[Any, Any]) -> tuple[Any, Views]:
        seen, rewards, ended, cut, infos = self.environment.step(actions)
        staying = [a for a in self.environment.agents if not (ended.get(a) or cut.get(a))]
        views = _views(staying, seen, infos)
        if views.keys() != actions.keys():
            self._left |= _views([agent for agent in actions if agent not in views], seen, infos)
        return rewards.items(), views


class TurnGame(ParallelGame):
    """One episode, in which agents take turns."""

    def last_view(self, agent: Any) -> tuple[Any, Any]:
        seen = None
        with suppress(Exception):  # It may refuse, in any way, to observe an agent that has left.
            seen = self.environment.observe(agent)
        return seen, self._left.get(agent, (None, self.environment.infos.get(agent)))[1]

    def _first_views(self, start: Any) -> Views:
        return self._next_turn()

    def _step(self, actions: dict[Any, Any]) -> tuple[Any, Views]:
        self.environment.step(*actions.values())
        rewards = list(self.environment.rewards.items())  # Seeing an agent out clears them.
        return rewards, self._next_turn()

    def _next_turn(self) -> Views:
        environment = self.environment
        while environment.agents:
            agent = environment.agent_selection
            if not (environment.terminations[agent] or environment.truncations[agent]):
                return {agent: (environment.observe(agent), environment.infos.get(agent))}
            self._left[agent] = None, environment.infos.get(agent)
            environment.step(None)
        return {}


class GameEpisodes(Episodes):
    """Episodes in which each seat controls one side's agents.

    Args:
        kind: `ParallelGame` or `TurnGame`.
        spaces: Each side's.

    Attributes:
        games: One for each episode.
    """

    def __init__(
        self,
        kind: type[ParallelGame],
        sides: Sequence[Sequence[Any]],
        spaces: Sequence[Spaces],
        opened: Sequence[Opened],
        numbers: Array,
    ) -> None:
        self._sides, self._spaces = sides, spaces
        self.games = [kind(*item) for item in opened]
        self._all = dict(zip(numbers.tolist(), self.games, strict=True))
        self._keep_running(self._all)

    def turns(self) -> list[Turn | None]:
        self._movers: list[Any] = []
        return list(map(self._turn, self._sides, self._spaces))

    def step(self, actions: Sequence[Any]) -> None:
        moves: dict[int, dict[Any, Any]] = {number: {} for number in self._running}
        for spaces, movers, rows in zip(self._spaces, self._movers, actions, strict=True):
            if rows is not None:
                for number, agent, action in zip(*movers, spaces.unflatten(rows), strict=True):
                    moves[number][agent] = action
        for number, game in self._running.items():
            game.step(moves[number])
        self._keep_running(self._running)

    def ends(self) -> list[Turn]:
        return [
            last_turn(
                spaces,
                {
                    number * len(side) + rank: game.last_view(agent)
                    for number, game in self._all.items()
                    for rank, agent in enumerate(side)
                },
            )
            for side, spaces in zip(self._sides, self._spaces, strict=True)
        ]

    def returns(self) -> Array:
        return np.array([list(map(game.mean_return, self._sides)) for game in self.games])

    def _keep_running(self, games: dict[int, ParallelGame]) -> None:
        self._running = {number: game for number, game in games.items() if game.views}
        self.running = np.array(list(self._running), np.int64)

    def _turn(self, side: Sequence[Any], spaces: Spaces) -> Turn | None:
        due = [
            (number, agent, number * len(side) + rank, *game.views[agent])
            for rank, agent in enumerate(side)
            for number, game in self._running.items()
            if agent in game.views
        ]
        if not due:
            self._movers.append(())
            return None
        numbers, agents, slots, seen, infos = zip(*due, strict=True)
        self._movers.append((numbers, agents))
        inputs = spaces.flatten(seen, agents)
        return Turn(np.array(slots), inputs, spaces.legal(seen, infos, agents), seen, infos)


def _views(agents: Sequence[Any], seen: Any, infos: Any) -> Views:
    """A missing observation becomes `None`, which its space then refuses by name."""
    return {agent: (seen.get(agent), infos.get(agent) if infos else None) for agent in agents}
