"""Any PettingZoo game, parallel or turn-based."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import cache, partial
from typing import Any, Self

import numpy as np

from evospike.genomes.genome import Genome, checked_genomes
from evospike.model.network import Network
from evospike.support.checks import Array, number, one_of, optional_module
from evospike.support.defaults import notes_defaults
from evospike.support.randomness import seeded_globals, stream
from evospike.tasks.control import Policy
from evospike.tasks.environments.dice import Dice
from evospike.tasks.environments.loop import RandomPlayer, Turn, steps
from evospike.tasks.environments.pool import bare
from evospike.tasks.environments.runner import ENDLESS, Rules, Runner
from evospike.tasks.environments.task import EnvironmentTask, ExploringSeeds
from evospike.tasks.games.episodes import GameEpisodes, ParallelGame, TurnGame
from evospike.tasks.games.game import Game, Pace
from evospike.tasks.games.roles import AgentRole
from evospike.tasks.games.sides import Payments, Sides, are_rivals, checked_sides, sides_by_name
from evospike.tasks.scaling import standardisation

_SURVEYED_EPISODES, _SURVEYED_MOVES = 32, 10_000
# Steps in Python are costly, so generations are small and each moves far.
_PACE = Pace(16, spread=1.5, learning_rate=2, weight_decay=0.002, settling=300)
_EXPLORATION = 0.9
_COMPARED_EPISODES, _COMPARED_STEPS = 8, 200  # In the search for chance.
_FIXED = ("rivals", "sides", "players", "inputs", "outputs", "actions")  # They decide each other.


class PettingZoo(Game, EnvironmentTask):
    """Plays a PettingZoo environment, with the brains of all running episodes stepped at once.

    Each episode goes as it would in a new environment. A brain runs only when its agent acts, and
    never picks an action that is masked out.

    Args:
        factory: Makes a new parallel or turn-based (AEC) environment at each call.
        rivals: Whether two sides compete, or all play as a team. It may be left out where the
            rewards of random play make that plain.
        sides: For each player, the agents that copies of its brain control. It earns their mean
            return. By default rivals are split by name (`"wolf_0"`, `"wolf_1"`; `"sheep_0"`), and
            otherwise each agent is a player.
        random_moves: Each episode draws one player, who makes this share of its moves at random. It
            holds in every phase.
        exploration: The same, for training and validation only. Rivals in a game without chance get
            some by default, unless `random_moves` is given: two brains would otherwise always play
            the same game.
        max_steps: Ends an episode after this many steps or turns, up to ten million, if the game
            has not ended by then.
        **settings: `episodes` (by default 2), `validation_episodes` (24), `ticks` and
            `start_seeds`, which `Control` describes.

    Raises:
        ValueError: If the spaces are not supported, episodes do not repeat from their seed, or
            `rivals` is needed.
        TypeError: If `factory` is not a function that makes such an environment.
    """

    episodes, validation_episodes = 2, 24
    _as_in_format_1 = (("exploration", 0.0),)

    @notes_defaults
    def __init__(
        self,
        factory: Callable[[], Any],
        *,
        rivals: bool | None = None,
        sides: Sequence[Sequence[Any]] | None = None,
        random_moves: float | None = None,
        exploration: float | None = None,
        max_steps: int | None = None,
        **settings: int,
    ) -> None:
        super().__init__(**settings)
        one_of(rivals, "rivals", (None, True, False))
        self.random_moves = 0.0 if random_moves is None else random_moves
        self.exploration = 0.0 if exploration is None else exploration
        self.max_steps = self.max_steps if max_steps is None else max_steps
        first, self._game = _first_environment(factory)
        self.name = getattr(first, "metadata", {}).get("name", type(first.unwrapped).__name__)
        self._make, self._roles = factory, self._roles_in(first)
        first.close()
        agents = list(self._roles)
        teams = sides_by_name(agents) if sides is None else checked_sides(sides, agents)
        wrappers = optional_module("pettingzoo.utils.wrappers", extra="games")
        needless = wrappers.OrderEnforcingWrapper, wrappers.AssertOutOfBoundsWrapper
        self._runner = Runner(self.name, partial(bare, factory, needless), _spaces_of)
        self._runner.try_out(self._rules([[agent] for agent in agents]))
        payments, seen = self._survey("exploration", self.max_steps)
        for role, rows in seen.items():
            role.input_scaling = standardisation(np.concatenate(rows)) if rows else None
        rivals = self._are_rivals(teams, payments) if rivals is None else rivals
        if rivals and len(teams) != 2:
            raise ValueError(f"rivals need two sides; split {agents} with sides=[[...], [...]]")
        self.rivals = bool(rivals)
        self.sides = teams if rivals or sides else [[agent] for agent in agents]
        for side in self.sides:
            if any(self._roles[agent] is not self._roles[side[0]] for agent in side):
                raise ValueError(
                    f"one brain cannot control {side}, whose spaces differ; pass other sides=, or "
                    "rivals=False to make each agent a player"
                )
        self.players, role = len(self.sides), self.roles[0]
        self.inputs, self.outputs, self.actions = role.inputs, role.outputs, role.actions
        if self.rivals and random_moves is None and exploration is None and not self._has_chance():
            self.exploration = _EXPLORATION
        self._factory_inputs = self._read_factory_inputs()

    @property
    def roles(self) -> list[AgentRole]:
        return [self._roles[side[0]] for side in self.sides]

    @property
    def side_sizes(self) -> list[int]:
        return [len(side) for side in self.sides]

    def network(self) -> Network:
        return self.roles[0].network()

    def scaling(self) -> tuple[Array, Array] | None:
        return self.roles[0].scaling()

    def policy(self, genome: Genome, backend: str = "kernel", *, agent: Any = None) -> Policy:
        """Makes a function from one agent's raw observations to its actions.

        Args:
            genome: Who acts. The policy keeps a copy.
            backend: What simulates the brains: `"kernel"`, `"snntorch"`, or `"snntorch:"` and a
                torch device.
            agent: The agent's name. It is needed only if the genome's inputs and outputs fit
                several roles.

        Raises:
            ValueError: If the agent is unknown or needed, or the genome does not fit it.
        """
        if agent is not None:
            one_of(agent, "agent", self._roles)
            return Policy(self._roles[agent], genome, backend)
        network = checked_genomes([genome])[0].network
        shape = (network.inputs, network.outputs)
        fitting = {role for role in self.roles if (role.inputs, role.outputs) == shape}
        if len(fitting) > 1:
            raise ValueError(f"this genome fits several roles; pass agent= one of {[*self._roles]}")
        return Policy(next(iter(fitting), self.roles[0]), genome, backend)

    def resume_with(self, stored: Mapping[str, Any]) -> None:
        """Takes the `stored` settings of a run, except those that say who plays against whom."""
        super().resume_with({name: stored[name] for name in stored if name not in _FIXED})

    def __copy__(self) -> Self:
        twin, roles = super().__copy__(), {role: copy(role) for role in self._roles.values()}
        for role in roles.values():
            role._game = twin
        twin._roles = {agent: roles[role] for agent, role in self._roles.items()}
        return twin

    def _pace(self) -> Pace:
        return _PACE

    def _rules(self, sides: Sides | None = None) -> Rules:
        sides = sides or self.sides
        spaces = [self._roles[side[0]].spaces for side in sides]
        start = partial(GameEpisodes, self._game, sides, spaces)
        return Rules(start, [each.actions for each in spaces], self.max_steps)

    def _dice(self, seeds: list[int]) -> Dice | None:
        share = self.random_moves or (self.exploration if isinstance(seeds, ExploringSeeds) else 0)
        return Dice(seeds, self.players, share) if share else None

    def _has_chance(self) -> bool:
        """Whether the same moves go differently from different seeds."""
        rules = self._rules([[agent] for agent in self._roles]).cut_to(_COMPARED_STEPS)
        player = RandomPlayer(rules.actions, cache(lambda seat, _: stream(seat, "exploration")))
        returns = self._runner.play(rules, list(range(_COMPARED_EPISODES)), player)
        courses = {
            tuple(tuple(player.seen.get((seat, episode), ())) for seat in range(len(rules.actions)))
            for episode in range(_COMPARED_EPISODES)
        }
        return len(courses) > 1 or bool((returns != returns[0]).any())

    def _checked(self, name: str, value: Any) -> Any:
        if name in _FIXED and vars(self).get(name, value) != value:
            raise AttributeError(f"the {name} of {self!r} cannot change; make a new task instead")
        if name in ("random_moves", "exploration"):
            return number(value, name, 0, 1)
        return super()._checked(name, value)

    def _roles_in(self, environment: Any) -> dict[Any, AgentRole]:
        """Each agent's role. Agents with equal spaces share one, and so one input scaling."""
        agents = list(environment.possible_agents)
        spaces = [(environment.observation_space(a), environment.action_space(a)) for a in agents]
        roles: dict[Any, AgentRole] = {}
        for agent, own in zip(agents, spaces, strict=True):
            roles[agent] = roles.get(agents[spaces.index(own)]) or AgentRole(self, agent, *own)
        return roles

    def _are_rivals(self, sides: Sides, payments: Payments) -> bool:
        def judged(first: Payments, max_steps: int | None) -> bool | None:
            return are_rivals(sides, first, lambda: self._survey("other moves", max_steps)[0])

        verdict = judged(payments, self.max_steps)
        if verdict is None and self.max_steps:  # Whole games may show what short ones do not.
            verdict = judged(self._survey("exploration", None)[0], None)
        if verdict is None:
            split = "" if len(sides) == 2 else " with sides=[[...], [...]]"
            raise ValueError(
                f"random play does not show whether {[*self._roles]} compete in {self.name}; pass "
                f"rivals=True{split} if they do, or rivals=False if they play as a team"
            )
        return verdict

    def _survey(
        self, purpose: str, max_steps: int | None
    ) -> tuple[Payments, dict[AgentRole, list[Array]]]:
        """The rewards of some episodes of random play, and the inputs that each role saw."""
        rng, roles, pool = stream(0, purpose), list(self._roles.values()), self._runner.pool
        rules = self._rules([[agent] for agent in self._roles])
        payments: Payments = []
        seen: dict[AgentRole, list[Array]] = {role: [] for role in roles}

        def player(step: int, seat: int, turn: Turn) -> Array:
            seen[role := roles[seat]].append(turn.inputs)
            outputs = rng.uniform(-1, 1, (1, role.outputs))
            return role.actions.decode(outputs, "membrane", turn.legal)

        with seeded_globals(0):
            for seed in range(_SURVEYED_EPISODES):
                opened = pool.open([seed])
                episodes: Any = rules.start(opened, np.arange(1))
                payments.append([])
                for _ in steps(episodes, player, max_steps or ENDLESS):
                    payments[-1].append(episodes.games[0].rewards)
                    if sum(map(len, seen.values())) >= _SURVEYED_MOVES:
                        pool.release(opened)
                        return payments[:-1] or payments, seen  # A part would look like a result.
                pool.release(opened)
        return payments, seen


def _first_environment(factory: Any) -> tuple[Any, type[ParallelGame]]:
    """A first environment, and the kind of game that plays it."""
    pettingzoo = optional_module("pettingzoo", extra="games")
    if not callable(factory):
        raise TypeError(
            "PettingZoo needs a function that makes environments, such as "
            f"simple_tag_v4.parallel_env, not {factory!r}"
        )
    with seeded_globals(0):
        environment = factory()
    if not isinstance(environment, pettingzoo.ParallelEnv | pettingzoo.AECEnv):
        raise TypeError(
            f"the factory must make a ParallelEnv or an AECEnv, not {type(environment)}"
        )
    if not len(getattr(environment, "possible_agents", ())):
        raise ValueError("the environment must list its possible_agents")
    return environment, TurnGame if isinstance(environment, pettingzoo.AECEnv) else ParallelGame


def _spaces_of(environment: Any) -> list[Any]:
    getters = environment.observation_space, environment.action_space
    return [get(agent) for agent in environment.possible_agents for get in getters]
