"""Gymnasium's spaces, masks and rewards, as a brain's inputs and actions."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from itertools import repeat
from operator import add
from typing import Any

import numpy as np

from evospike.backends import Actions
from evospike.support.checks import Array, Floats, as_array

MAX_INPUTS = 4096
MASK = "action_mask"
_MOST_CHANNELS = 4
_USUAL = {np.ndarray, float, int, np.float64}  # NumPy reads these without any help.
_MISFITS = (TypeError, ValueError, LookupError, OverflowError)

Reader = Callable[[Sequence[Any]], Array]  # From some values of a space to a row for each.


class Spaces:
    """Translates between one kind of agent's spaces and rows of numbers.

    Methods take a batch, and with it the name of each item's agent, which only errors show.

    Args:
        hide_mask: Keeps a mask in a `Dict` observation from the brain, unless it is all there is.
    """

    def __init__(self, observation_space: Any, action_space: Any, hide_mask: bool = False) -> None:
        from gymnasium import spaces

        self.observation_space, self.action_space = observation_space, action_space
        is_dict = isinstance(observation_space, spaces.Dict)
        self._has_mask_in_observation = is_dict and MASK in observation_space.spaces
        self._has_mask_in_info = False  # Until one is seen.
        shown = observation_space
        if hide_mask and self._has_mask_in_observation and len(shown) > 1:
            shown = spaces.Dict([item for item in shown.items() if item[0] != MASK])
        self._read = _reader(shown)
        self.inputs = int(spaces.flatdim(shown))
        _check_size(self.inputs)
        self.image_shape = _image_shape(shown)
        self.is_analog = np.issubdtype(spaces.flatten_space(shown).dtype, np.floating)
        self.actions = _actions(action_space)
        self._is_choice = isinstance(action_space, spaces.Discrete | spaces.MultiDiscrete)
        self._is_one_choice = self._is_choice and action_space.shape == ()

    def flatten(self, observations: Sequence[Any], agents: Sequence[Any]) -> Floats:
        """(observations, inputs), as `gymnasium.spaces.flatten` does, but colours come first."""
        try:
            return self._read(observations)
        except _MISFITS as error:
            if len(observations) == 1:
                raise ValueError(
                    f"an observation of {agents[0]!r} does not fit {self.observation_space}: "
                    f"{_shown(observations[0])} ({error})"
                ) from error
        # One at a time finds the misfit, and also reads values that only differ in their form.
        pairs = zip(observations, agents, strict=False)
        return np.concatenate([self.flatten([seen], [agent]) for seen, agent in pairs])

    def legal(
        self, observations: Sequence[Any], infos: Sequence[Any], agents: Sequence[Any]
    ) -> Array | None:
        """(observations, outputs): which choices the masks allow. `None` if there is no mask."""
        if self._has_mask_in_observation:
            masks = [seen.get(MASK) for seen in observations]
        elif _any_has_mask(infos):
            masks = [info.get(MASK) if hasattr(info, "get") else None for info in infos]
            if all(mask is None for mask in masks):
                return None
            self._has_mask_in_info = True
        else:
            return None
        if self._is_choice:
            try:
                return _as_flags(masks, self.actions.outputs)
            except _MISFITS:
                pass
        return np.array(list(map(self._flags, masks, agents)))

    def has_seen_mask_in_info(self) -> bool:
        return self._has_mask_in_info

    def unflatten(self, actions: Array) -> Any:
        """An action as the environment takes it, for each row of decoded `actions`."""
        if self._is_one_choice:
            return actions[:, 0].astype(np.int64).tolist()
        return actions.astype(self.action_space.dtype).reshape(-1, *self.action_space.shape)

    def _flags(self, mask: Any, agent: Any) -> Array:
        if mask is None:
            return np.ones(self.actions.outputs, bool)
        if not self._is_choice:
            raise ValueError(
                f"{agent!r} has an {MASK}, which needs a Discrete or MultiDiscrete action space, "
                f"not {self.action_space}; if it is only meant to be seen, give it another name"
            )
        try:
            return _as_flags([_joined(mask)], self.actions.outputs)[0]
        except _MISFITS as error:
            raise ValueError(
                f"an {MASK} of {agent!r} needs a flag for each of {self.actions.outputs} choices "
                f"in {self.action_space}, which is 1 if it is legal and else 0, not {_shown(mask)}"
            ) from error


def as_reward(reward: Any, agent: Any) -> float:
    """One number of any type, or an array, a tensor or a list that holds just one."""
    if isinstance(reward, float | int):
        return float(reward)
    try:
        if not isinstance(reward, str | bytes):
            return float(as_array(reward, "a reward").item())
    except _MISFITS:
        pass
    raise ValueError(f"a reward of {agent!r} must be one number, not {_shown(reward)}")


def as_rewards(rewards: Sequence[Any], agent: Any) -> Array:
    """`as_reward` for each."""
    try:
        return _numbers(rewards, 1).ravel()
    except _MISFITS:
        return np.array([as_reward(reward, agent) for reward in rewards])


def _shown(value: Any) -> str:
    return f"{value!r:.300}"


def _joined(mask: Any) -> Array:
    """The mask of a `MultiDiscrete` space is a tuple of masks, or of such tuples."""
    if isinstance(mask, tuple | list):
        return np.concatenate([_joined(part) for part in mask])
    return as_array(mask, MASK).ravel()


def _any_has_mask(infos: Sequence[Any]) -> bool:
    """False only if none has one. It is quick where all are dicts."""
    try:
        return any(map(dict.__contains__, infos, repeat(MASK)))
    except TypeError:
        return True


def _as_flags(masks: Sequence[Any], size: int) -> Array:
    numbers = _numbers(masks, size).reshape(len(masks), size)
    if not numbers.min() >= 0:  # In a mask that is added to logits, 0 is the legal value.
        raise ValueError("it is negative")
    return numbers != 0


def _check_size(inputs: int) -> None:
    if inputs > MAX_INPUTS:
        raise ValueError(
            f"an observation flattens to {inputs:,} numbers, and the limit is {MAX_INPUTS:,}; wrap "
            "the environment so that it gives fewer features, or a smaller image"
        )


def _reader(space: Any) -> Reader:
    from gymnasium import spaces

    if isinstance(space, spaces.Dict):
        return partial(_read_parts, {key: _reader(part) for key, part in space.items()}, False)
    if isinstance(space, spaces.Tuple):
        return partial(_read_parts, dict(enumerate(map(_reader, space))), True)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()
        _check_size(sum(counts))
        starts = np.ravel(space.start).tolist()
        options = [start + np.arange(n) for start, n in zip(starts, counts, strict=True)]
        return partial(_read_choices, np.arange(len(counts)).repeat(counts), np.hstack(options))
    if not isinstance(space, spaces.Box | spaces.MultiBinary):
        raise ValueError(
            f"the observation space {space} is not supported; use Box, Discrete, MultiDiscrete, "
            "MultiBinary, or a Dict or Tuple of them"
        )
    if _image_shape(space) and _has_channels_last(space.shape):
        return partial(_read_channels_last, space.shape)
    return partial(_read_box if isinstance(space, spaces.Box) else _read_bits, space.shape)


def _image_shape(space: Any) -> tuple[int, int, int] | None:
    """(channels, height, width) for a `Box` of bytes, where stacked frames count as channels."""
    shape: tuple[int, ...] = space.shape or ()
    if space.dtype != np.uint8 or len(shape) < 2 or not np.all(getattr(space, "high", 0) == 255):
        return None
    height, width = shape[-3:-1] if _has_channels_last(shape) else shape[-2:]
    return math.prod(shape) // (height * width), height, width


def _has_channels_last(shape: tuple[int, ...]) -> bool:
    return len(shape) > 2 and shape[-1] <= _MOST_CHANNELS


def _numbers(values: Sequence[Any], size: int) -> Array:
    array = np.array(values) if type(values[0]) in _USUAL else as_array(values, "it")
    if array.dtype.kind not in "biuf":
        if array.dtype.kind != "O" or any(isinstance(x, str | Mapping | None) for x in array.flat):
            raise TypeError("it must hold numbers")
        array = array.astype(np.float64)
    if array.size != len(values) * size:
        raise ValueError(f"its size must be {size}")
    return array


def _read_box(shape: tuple[int, ...], values: Sequence[Any]) -> Array:
    """Values beyond the bounds are fine: the brain can read them, and many environments stray."""
    array = _numbers(values, math.prod(shape))
    is_grid = array.ndim > 2 and len(shape) > 1
    if is_grid and array[0].squeeze().shape != tuple(n for n in shape if n > 1):
        raise ValueError(f"its shape must be {shape}")
    rows = array.reshape(len(values), -1).astype(np.float32, copy=False)
    if np.count_nonzero(np.isfinite(rows)) < rows.size:
        raise ValueError("the observation holds NaN, or a value that is infinite in float32")
    return rows


def _read_channels_last(shape: tuple[int, ...], values: Sequence[Any]) -> Array:
    images = _read_box(shape, values).reshape(-1, *shape)
    return np.moveaxis(images, -1, -3).reshape(len(values), -1)


def _read_bits(shape: tuple[int, ...], values: Sequence[Any]) -> Array:
    rows = _read_box(shape, values)
    if (rows != (rows != 0)).any():
        raise ValueError("it must hold only 0 and 1")
    return rows


def _read_choices(parts: Array, options: Array, values: Sequence[Any]) -> Array:
    """One-hot: an input is 1 where its part of the value equals its option."""
    choices = _numbers(values, parts[-1] + 1).reshape(len(values), -1)
    rows = choices.take(parts, axis=1) == options
    if np.count_nonzero(rows) < choices.size:
        raise ValueError("it is none of the space's values")
    return rows.astype(np.float32)


def _read_parts(readers: dict[Any, Reader], is_tuple: bool, values: Sequence[Any]) -> Array:
    if is_tuple and any(len(value) != len(readers) for value in values):
        raise ValueError(f"it must have {len(readers)} parts")
    parts = [read([value[key] for value in values]) for key, read in readers.items()]
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)


def _actions(space: Any) -> Actions:
    from gymnasium import spaces

    if isinstance(space, spaces.Discrete):
        return Actions.discrete(space.n, space.start)
    if isinstance(space, spaces.MultiDiscrete):
        return reduce(add, map(Actions.discrete, space.nvec.flat, space.start.flat))
    if isinstance(space, spaces.MultiBinary):
        return Actions.binary(math.prod(space.shape))
    if isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating):
        low, high = space.low, space.high
        if space.dtype == np.float16:  # Its largest value is too small for `Actions` to notice.
            low = np.where(low == np.finfo(np.float16).min, -np.inf, low)
            high = np.where(high == np.finfo(np.float16).max, np.inf, high)
        return Actions.continuous(low, high)
    raise ValueError(
        f"the action space {space} is not supported; use Discrete, MultiDiscrete, MultiBinary or "
        "a Box of floats"
    )
