"""Every random number in a run comes from its one seed, a purpose and a generation."""

import ctypes
import random
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from statistics import NormalDist
from zlib import crc32

import numpy as np

from evospike.support.checks import Floats, whole

_AHEAD = 16
_MANY_NORMALS = 2**15  # For fewer, a table of quantiles is not worth making.
_TRIPWIRE_SEED = 0xE705_91CE  # Any that no environment is likely to use itself.
# The start of a Mersenne Twister. Its first draw after seeding replaces all of its words.
_TwisterState = ctypes.c_char * 64
_PYTHON_MEMORY = _TwisterState.from_address(id(random.random.__self__) + object.__basicsize__)  # type: ignore[attr-defined]
_numpy_generator = np.random.get_bit_generator  # type: ignore[attr-defined]
# These draw from `random` on Dask's own threads, at each heartbeat, in the midst of a seeded hook.
_BACKGROUND_USERS = (
    "dask.sizeof",
    "distributed.comm.core",
    "distributed.scheduler",
    "distributed.utils_comm",
)


def resolve_seed(seed: int | None) -> int:
    """The checked seed, or a fresh one that can be written down."""
    return secrets.randbits(32) if seed is None else whole(seed, "seed", minimum=0)


def _sequence(seed: int, purpose: str, indices: tuple[int, ...]) -> np.random.SeedSequence:
    key = (crc32(purpose.encode()), *indices)
    if max(seed, *key) < 2**32:  # The very words that NumPy assembles, in half of the time.
        return np.random.SeedSequence(np.array((seed, 0, 0, 0, *key), np.uint32))
    return np.random.SeedSequence(seed, spawn_key=key)


def stream(seed: int, purpose: str, *indices: int) -> np.random.Generator:
    """A generator that depends on its arguments alone."""
    return np.random.default_rng(_sequence(seed, purpose, indices))


def generation_stream(seed: int, purpose: str, generation: int) -> np.random.Generator:
    """`stream`, for a purpose that comes up in every generation.

    Several are made at once, since NumPy is three times slower at it between other work.
    """
    unused = _streams_ahead(seed, purpose, generation - generation % _AHEAD)
    return unused.pop(generation, None) or stream(seed, purpose, generation)


@lru_cache(maxsize=32)
def _streams_ahead(seed: int, purpose: str, first: int) -> dict[int, np.random.Generator]:
    return {number: stream(seed, purpose, number) for number in range(first, first + _AHEAD)}


def quick_normals(rng: np.random.Generator, count: int) -> Floats:
    """Standard normal numbers. Where there are many, each is one of 65,536 quantiles, for speed."""
    if count < _MANY_NORMALS:
        return rng.standard_normal(count, np.float32)
    return _quantiles().take(rng.bit_generator.random_raw(-(-count // 4)).view(np.uint16)[:count])


@cache
def _quantiles() -> Floats:
    lower = np.fromiter(map(NormalDist().inv_cdf, ((np.arange(2**15) + 0.5) / 2**16).tolist()), "f")
    return np.concatenate([lower, -lower])


def derive_seed(seed: int, purpose: str, *indices: int) -> int:
    """A 32-bit seed that depends on its arguments alone."""
    return int(_sequence(seed, purpose, indices).generate_state(1)[0])


def seed_globals(seed: int) -> None:
    """Seeds the global generators of Python, NumPy and, if it is loaded, torch."""
    random.seed(seed)
    np.random.seed(seed)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed)


def torch_has_drawn() -> bool:
    """Whether torch is loaded, and its generator has moved since it got its seed."""
    torch = sys.modules.get("torch")
    if torch is None:
        return False
    unmoved = torch.Generator().manual_seed(torch.initial_seed())
    return not torch.get_rng_state().equal(unmoved.get_state())


@contextmanager
def seeded_globals(seed: int) -> Iterator[None]:
    """Seeds the global generators, and puts them back afterwards as they were."""
    for module in map(sys.modules.get, _BACKGROUND_USERS):
        if getattr(module, "random", None) is random:
            vars(module)["random"] = random.Random()
    torch = sys.modules.get("torch")
    python_state, numpy_state = random.getstate(), np.random.get_state(legacy=False)
    if "key" in (words := numpy_state["state"]):  # NumPy reads a list ten times as fast.
        words["key"] = words["key"].tolist()
    torch_state = torch.get_rng_state() if torch else None
    try:
        seed_globals(seed)
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
        if torch:
            torch.set_rng_state(torch_state)


class Tripwire:
    """Seeds the global generators, and notices at little cost whether any code has used one since.

    It belongs inside `seeded_globals`. Asking Python or NumPy for a state costs more than a small
    hook does, so it compares their memory instead.
    """

    def __init__(self, seed: int = _TRIPWIRE_SEED) -> None:
        self._seed = seed
        self._arm()

    def is_tripped(self) -> bool:
        """Whether one has been drawn from or seeded since the last call. It seeds them again."""
        if self._states() == self._as_seeded:
            return False
        self._arm()
        return True

    def _arm(self) -> None:
        seed_globals(self._seed)
        self._numpy = _numpy_generator()  # Holding it keeps its memory alive.
        is_twister = type(self._numpy) is np.random.MT19937
        address = self._numpy.ctypes.state_address
        self._numpy_memory = _TwisterState.from_address(address) if is_twister else None
        self._as_seeded = self._states()

    def _states(self) -> tuple[object, ...]:
        numpy = repr(self._numpy.state) if self._numpy_memory is None else self._numpy_memory.raw
        torch = sys.modules.get("torch")
        of_torch = torch and torch.default_generator.get_state().numpy().tobytes()
        return _PYTHON_MEMORY.raw, numpy, _numpy_generator(), of_torch
