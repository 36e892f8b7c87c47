"""Environments for the JAX peer, in float32: gymnax's, and evospike's games traced into JAX."""

import operator
from unittest import mock

import gymnax
import jax
import jax.numpy as jnp
import numpy as np

from evospike.model.ops import Symbol
from evospike.tasks.games import spread


def environment_of(task):
    return Gymnax(task) if task.environment_id else Game(task)


class Gymnax:
    """`step_env` skips the automatic reset, which would only cost time."""

    def __init__(self, task):
        self.environment, self.settings = gymnax.make(task.environment_id)
        self.episodes = task.episodes

    def reset(self, key):
        keys = jax.random.split(key, self.episodes)
        return jax.vmap(self.environment.reset_env, (0, None))(keys, self.settings)

    def step(self, key, world, action):
        advance = jax.vmap(self.environment.step_env, (None, 0, 0, None))
        seen, after, reward, done, *_ = advance(key, world, action, self.settings)
        after = jax.tree.map(lambda new, old: new.reshape(old.shape), after, world)
        return seen.reshape(self.episodes, -1), after, reward.reshape(-1), done.reshape(-1)


class Game:
    """JAX has no such games, but their steps have no branches, and so run on its arrays."""

    def __init__(self, task):
        self.task = task

    def reset(self, key):
        states, seen = map(jnp.float32, self.task.cases("training", np.random.default_rng(0)))
        return seen, (list(states.T), list(seen.T))

    def step(self, key, world, action):
        actions = jnp.float32(action).reshape(self.task.episodes, -1).T
        state, seen, action = ([*map(_Traced, part)] for part in (*world, actions))
        reward, zeros = [0.0] * self.task.players, jnp.zeros(self.task.episodes)
        with mock.patch.object(spread, "_softplus", lambda x: _Traced(jax.nn.softplus(x.array))):
            done = self.task.step(state, action, seen, reward)
        state, seen, (reward, done) = (
            [_plain(item) + zeros for item in part] for part in (state, seen, (reward[0], done))
        )
        return jnp.stack(seen, axis=1), (state, seen), reward, done != 0


_OPERATORS = {"+": "add", "-": "sub", "*": "mul", "/": "truediv", "&": "and_", "|": "or_"}
_OPERATORS |= {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne"}


class _Traced(Symbol):
    def __init__(self, array):
        self.array = array

    def apply(self, name, *operands):
        function = getattr(operator, _OPERATORS[name]) if name in _OPERATORS else getattr(jnp, name)
        return _Traced(function(*map(_plain, operands)))


def _plain(item):
    return item.array if isinstance(item, _Traced) else item
