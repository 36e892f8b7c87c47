"""PettingZoo's parallel and turn-based interfaces, behind one."""

from collections import defaultdict
from typing import Any

Views = dict[Any, tuple[Any, Any]]  # The observation and info of each agent that is to act.


class ParallelTable:
    """One episode, in which all agents act at once.

    Attributes:
        views: What those who act next can see. It is empty once the episode is over.
        returns: Each agent's rewards so far. Those of an agent that has left stay.
    """

    def __init__(self, environment: Any, seed: int) -> None:
        self.environment = environment
        self.returns: dict[Any, float] = defaultdict(float)
        self.views = self._reset(seed)

    def step(self, actions: dict[Any, Any]) -> None:
        rewards, self.views = self._step(actions)
        for agent, reward in rewards:
            self.returns[agent] += float(reward)

    def _reset(self, seed: int) -> Views:
        seen, infos = self.environment.reset(seed=seed)
        return {agent: (seen[agent], infos.get(agent)) for agent in self.environment.agents}

    def _step(self, actions: dict[Any, Any]) -> tuple[Any, Views]:
        seen, rewards, ended, cut, infos = self.environment.step(actions)
        staying = (a for a in self.environment.agents if not (ended.get(a) or cut.get(a)))
        return rewards.items(), {agent: (seen[agent], infos.get(agent)) for agent in staying}


class TurnTable(ParallelTable):
    """One episode, in which agents take turns."""

    def _reset(self, seed: int) -> Views:
        self.environment.reset(seed=seed)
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
            environment.step(None)
        return {}
