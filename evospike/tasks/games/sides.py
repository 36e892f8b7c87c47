"""Who plays with whom, and whether random play shows them to be rivals or a team."""

import re
from collections.abc import Callable, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from evospike.support.checks import Array

Sides = list[list[Any]]
Payments = list[list[dict[Any, float]]]  # The rewards at each step of each episode.

_TOGETHER = 0.4  # The correlation from which two agents' rewards rise and fall together.


def sides_by_name(agents: list[Any]) -> Sides:
    """The agents by their names without a last number, or each alone if those are all alike."""
    sides: dict[str, list[Any]] = {}
    for agent in agents:
        sides.setdefault(re.sub(r"\d+$", "", str(agent)), []).append(agent)
    return list(sides.values()) if len(sides) > 1 else [[agent] for agent in agents]


def checked_sides(sides: Sequence[Any], agents: list[Any]) -> Sides:
    lists = [[side] if side in agents else list(side) for side in sides]
    named = [agent for side in lists for agent in side]
    if not all(lists) or len(named) != len(agents) or set(named) != set(agents):
        raise ValueError(f"sides must be lists that name each of {agents} once, not {sides!r}")
    return lists


def are_rivals(sides: Sides, payments: Payments, play_again: Callable[[], Payments]) -> bool | None:
    """Whether the sides compete, or `None` if their rewards do not make it plain.

    Args:
        payments: From random play.
        play_again: Plays the same seeds with other random moves.
    """
    if len(sides) == 1:
        return False
    agents = [agent for side in sides for agent in side]
    returns = np.array([[_return(episode, side) for side in sides] for episode in payments])
    if _share_one_reward(agents, payments):
        return False
    if len(sides) == 2:
        correlation, has_loser = _correlation(*returns.T), (returns.prod(axis=1) < 0).any()
        if correlation < -0.9 or (has_loser and correlation < _TOGETHER):
            return True
    steps = [step.values() for episode in payments for step in episode if step]
    if any(min(step) < 0 < max(step) for step in steps):
        return None
    return False if _gain_together(agents, payments, play_again()) else None


def _return(episode: list[dict[Any, float]], side: list[Any]) -> float:
    return sum(step.get(agent, 0) for step in episode for agent in side) / len(side)


def _share_one_reward(agents: list[Any], payments: Payments) -> bool:
    """Whether all are paid alike at each step, and for more than the passing of time.

    Rivals too may all get nothing, or a fixed sum a step, until one wins; and random play may never
    get that far.
    """
    steps = [step for episode in payments for step in episode]
    if any(len(set(step.values())) > 1 for step in steps):
        return False
    amounts = {amount for step in steps if len(step) > 1 for amount in step.values()}
    returns = [{_return(episode, [agent]) for agent in agents} for episode in payments]
    if all(len(each) == 1 for each in returns):
        return len(amounts - {0}) > 1 or len(set.union(*returns)) > 1
    return len(amounts - {0}) > 1 and all(each == returns[0] for each in returns)


def _gain_together(agents: list[Any], first: Payments, second: Payments) -> bool:
    """Whether moves that help one agent help all. Luck, which rivals share too, cancels out."""
    gains = np.array(
        [
            [one.get(agent, 0) - other.get(agent, 0) for agent in agents]
            for episodes in zip(first, second, strict=False)
            for one, other in zip(*episodes, strict=False)
        ]
    ).reshape(-1, len(agents))
    return all(_correlation(*pair) >= _TOGETHER for pair in combinations(gains.T, 2))


def _correlation(first: Array, second: Array) -> float:
    """Zero if either does not vary."""
    if not all(
        len(x) and np.isfinite(x).all() and not np.allclose(x, x[0], atol=0)
        for x in (first, second)
    ):
        return 0.0
    return float(np.corrcoef(first, second)[0, 1])
