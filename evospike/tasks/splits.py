"""Tasks whose cases are rows of data, divided once into training, validation and test."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from numbers import Number
from typing import Any

import numpy as np

from evospike.support.checks import Array, number, whole
from evospike.support.defaults import left_to_default
from evospike.support.introspection import is_built_in
from evospike.tasks.task import Phase, Task

PHASES: tuple[Phase, ...] = ("training", "validation", "test")
HELD_OUT: tuple[Phase, ...] = ("test", "validation")  # In the order in which they are drawn.
MAX_BATCH_SIZE = 10**7

# The split, the codes and the genomes' interface follow from these when the task is made.
_FIXED = {"steps", "encoder", "inputs", "outputs", "classes", "entities", "relations", "splits"}
_FIXED |= {"shares", "split_seed", "has_test_cases", "version", "answer", "excerpt", "class_weight"}
_ARGUMENTS_ONLY = {"validation", "test", "seed", "dimensions", "order", "encoding"}


class SplitTask(Task):
    """Holds the splits, guards the settings that they depend on, and restores a stored split.

    Attributes:
        splits: The data of each phase that has any of its own.
        shares: For each phase that was drawn from the main data, its share.
        split_seed: The seed of that draw.
        batch_size: The rows drawn for each generation. It may be assigned at any time.
        steps: The brain's steps for each row.
        version: Which rules split and reward the data. A resumed run keeps those that it began
            with; evospike 0.2.0 had the first.
    """

    splits: dict[Phase, Any]
    shares: dict[Phase, float]
    split_seed: int
    batch_size: int
    steps: int
    version: int

    def __init__(self, held_out: Mapping[Phase, Any], batch_size: int, seed: int) -> None:
        """`held_out` has the `validation` and `test` arguments: shares, or data of their own."""
        for name in ("steps", "encoder", "answer", "excerpt", "class_weight", "batch_size"):
            if hasattr(type(self), name):
                raise TypeError(f"{type(self).__name__} must pass {name}= to its base class")
        self.batch_size = batch_size
        self._fix(shares=_shares(held_out), split_seed=whole(seed, "seed", minimum=0), version=2)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "batch_size":
            value = whole(value, name, maximum=MAX_BATCH_SIZE)
        is_stock = is_built_in(type(self))  # A subclass may use the names.
        if (name in _ARGUMENTS_ONLY and is_stock) or (
            name in _FIXED and not _is_same(vars(self).get(name, value), value)
        ):
            raise AttributeError(
                f"{name} is fixed when a {type(self).__name__} is made, since its splits and its "
                "genomes depend on it; make a new task with the arguments that you want"
            )
        super().__setattr__(name, value)

    def resume_with(self, stored: Mapping[str, Any]) -> None:
        """Takes a stored run's split, and its value for each setting left to its default."""
        if "splits" not in stored:  # The run had another kind of task.
            return
        # The first version stored neither its shares nor its seed, so these were its defaults.
        shares = {"validation": 0.1} if "validation" in stored["splits"] else {}
        stored = {"version": 1, "shares": shares, "split_seed": 0, **stored}
        left_out, before = left_to_default(self), self._division()
        for name, kept in (("batch_size",) * 2, ("steps",) * 2, ("seed", "split_seed")):
            if name in left_out:
                self._fix(**{kept: stored[kept]})
        wanted = {p: (stored["shares"] if p in left_out else self.shares).get(p) for p in HELD_OUT}
        self._fix(shares=_shares(wanted), version=stored["version"])
        if self._resume_options(stored, left_out) or self._division() != before:
            self._prepare()

    def split_named(self, phase: Phase) -> Phase:
        """Gives the name of the split that `phase` plays.

        Without a validation split, the training data validate.

        Raises:
            ValueError: For a test without a test split.
        """
        if phase == "test" and phase not in self.splits:
            raise ValueError(
                f"{self!r} has no test split; make it with test=0.2, or with test data of its own"
            )
        return "training" if phase == "validation" and phase not in self.splits else phase

    def _divide(
        self, strata: Array, shuffle: Callable[[int], Array], noun: str
    ) -> dict[Phase, Array]:
        """The rows of the main data that go to each phase of `shares`, and the rest to training.

        Each stratum is held out in proportion, but never its last row.

        Args:
            strata: A group number for each row.
            shuffle: Gives so many random sort keys.
            noun: What errors call the rows.
        """
        rest, rows = np.arange(len(strata)), {}
        for phase, share in self.shares.items():
            keys = shuffle(len(rest))
            order = np.lexsort((keys, strata[rest]))
            groups = strata[rest[order]]
            place, left = np.arange(len(order)) - groups.searchsorted(groups), np.bincount(groups)
            if self.version == 1:  # Between equal claims, the lower stratum won.
                queue = np.argsort((place + 0.5) / left[groups], kind="stable")
            else:
                queue = np.lexsort((keys[order], (place + 0.5) / np.bincount(strata)[groups]))
            spare = queue[(place < left[groups] - 1)[queue]]
            held = order[spare[: max(1, round(share * len(strata)))]]
            if not len(held):
                raise ValueError(
                    f"of {len(strata)} {noun}, a {phase} split would leave none for training, or "
                    f"none of some class; pass {phase}=0"
                )
            rows[phase], rest = np.sort(rest[held]), np.delete(rest, held)
        return {**rows, "training": rest}

    def _fix(self, **attributes: Any) -> None:
        """Sets attributes that users may not."""
        vars(self).update(attributes)

    def _division(self) -> tuple[Any, ...]:
        return self.shares, self.split_seed, self.steps, self.version

    def _sizes(self, count: Callable[[Any], int]) -> str:
        return ", ".join(f"{count(self.splits[p]):,} {p}" for p in PHASES if p in self.splits)

    @abstractmethod
    def _prepare(self) -> None:
        """Makes the splits and the interface from the data and the settings."""

    @abstractmethod
    def _resume_options(self, stored: Mapping[str, Any], left_out: set[str]) -> bool:
        """Takes the stored values of the subclass's own options, and says if any changed."""


def is_share(given: Any) -> bool:
    """Whether a `validation` or `test` argument is a number, or nothing, rather than data."""
    return given is None or isinstance(given, Number) or getattr(given, "ndim", None) == 0


def _shares(held_out: Mapping[Phase, Any]) -> dict[Phase, float]:
    shares = {}
    for phase in HELD_OUT:
        if is_share(given := held_out[phase]) and given:
            if isinstance(given, bool | np.bool_):
                raise TypeError(f"{phase} must be a share such as 0.1, or data, not True")
            shares[phase] = number(given, phase, 0, 0.9)
    if sum(shares.values()) >= 1:
        raise ValueError(f"the shares {shares} leave none for training")
    return shares


def _is_same(old: Any, new: Any) -> bool:
    return old is new or (np.ndim(old) == 0 and not isinstance(old, dict) and bool(old == new))
