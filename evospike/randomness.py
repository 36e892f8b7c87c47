"""Every random number in a run comes from its one seed, a purpose and a generation."""

import random
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from zlib import crc32

import numpy as np

from evospike.checks import whole

_TRIPWIRE_SEED = 0xE705_91CE  # Any that no environment is likely to use itself.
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
    return np.random.SeedSequence(seed, spawn_key=(crc32(purpose.encode()), *indices))


def stream(seed: int, purpose: str, *indices: int) -> np.random.Generator:
    """A generator that depends on its arguments alone."""
    return np.random.default_rng(_sequence(seed, purpose, indices))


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
    """Notices, in a microsecond or two, whether any code has used a global generator.

    It seeds them, so it belongs inside `seeded_globals`. Reading a generator's state is slow, so it
    draws one number instead, and compares that with the number that was due.
    """

    def __init__(self) -> None:
        self._arm()

    def is_tripped(self) -> bool:
        """Whether one has been drawn from or seeded since the last call."""
        if (
            random.random(),
            np.random.random(),
        ) != self._due.pop() or self._torch != _torch_state():
            self._arm()
            return True
        if not self._due:
            self._arm()
        return False

    def _arm(self) -> None:
        seed_globals(_TRIPWIRE_SEED)
        self._due, self._torch = list(_tripwire_draws()), _torch_state()


@cache
def _tripwire_draws() -> list[tuple[float, float]]:
    """The first draws of Python's and NumPy's generators, last first."""
    python, numpy = random.Random(_TRIPWIRE_SEED), np.random.RandomState(_TRIPWIRE_SEED)
    return [(python.random(), numpy.random()) for _ in range(256)][::-1]


def _torch_state() -> bytes | None:
    torch = sys.modules.get("torch")
    return torch.default_generator.get_state().numpy().tobytes() if torch else None
