"""Settings and state: algorithms, schedules and stop rules are dataclasses of both.

Fields that `__init__` takes are settings, so `dataclasses.replace` gives a copy without state.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import Field, field, fields, replace
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from evospike.support.introspection import is_built_in

_lent: ContextVar[tuple[object, ...]] = ContextVar("evospike's settings in use", default=())
_is_stored: ContextVar[bool] = ContextVar("evospike's settings are stored ones", default=False)


class Settings:
    """A base for such dataclasses, under which an assignment takes effect or is refused."""

    if TYPE_CHECKING:
        __dataclass_fields__: ClassVar[dict[str, Field[Any]]]

    def __new__(cls, *arguments: Any, **named: Any) -> Self:
        """Notes the settings that the caller left out, as `notes_defaults` does."""
        self, settings = super().__new__(cls), [item for item in fields(cls) if item.init]
        given = {*[item.name for item in settings if not item.kw_only][: len(arguments)], *named}
        vars(self)["_left_out"] = {i.name: i.default for i in settings if i.name not in given}
        return self

    def __setattr__(self, name: str, value: Any) -> None:
        item = self.__dataclass_fields__.get(name)
        if item is None:
            refuse_unknown(self, name, (known.name for known in fields(self) if known.init))
        elif item.init and name in self.__dict__ and np.any(value != self.__dict__[name]):
            return self._change(name, value)
        return super().__setattr__(name, value)

    def _change(self, name: str, value: Any) -> None:
        if any(self is lent for lent in _lent.get()):
            raise AttributeError(
                f"the run has its own copy of this {type(self).__name__}, so setting {name} would "
                "not reach it; end the run, and continue with start=run.population"
            )
        if is_built_in(type(self)):  # A new object checks the value against the other settings.
            value = getattr(replace(self, **{name: value}), name)
        old, self.__dict__[name] = self.__dict__[name], value
        try:
            self._on_change(name, old)
        except Exception:
            self.__dict__[name] = old
            raise

    def _on_change(self, name: str, old: Any) -> None:
        """Brings the state into line with a setting that was just assigned, or raises."""

    def _refuse_unused(self, name: str, reason: str) -> None:
        """Refuses a setting that can have no effect, unless it is at its default."""
        value = getattr(self, name)
        if value != self.__dataclass_fields__[name].default and not _is_stored.get():
            raise ValueError(f"{name}={value!r} would have no effect, since {reason}; leave it out")


def refuse_unknown(owner: object, name: str, settings: Iterable[str]) -> None:
    """Refuses a public attribute that nothing would read. Users' subclasses may add their own."""
    if is_built_in(type(owner)) and not name.startswith("_") and not hasattr(owner, name):
        raise AttributeError(
            f"{type(owner).__name__} has no setting {name!r}, only: {', '.join(settings) or 'none'}"
        )


@contextmanager
def lent(*given: object) -> Iterator[None]:
    """Refuses changes to these settings, or lists of them, while a run works on their copies."""
    lists = (item if isinstance(item, list | tuple) else [item] for item in given)
    token = _lent.set((*_lent.get(), *(item for items in lists for item in items)))
    try:
        yield
    finally:
        _lent.reset(token)


@contextmanager
def accepting_unused(is_stored: bool) -> Iterator[None]:
    """A run that has begun keeps its settings, even those that can have no effect."""
    token = _is_stored.set(is_stored or _is_stored.get())
    try:
        yield
    finally:
        _is_stored.reset(token)


def state(default: Any = None) -> Any:
    """Declares a field that a run changes. Its value is always replaced, never changed in place."""
    return field(default_factory=lambda: default, init=False, repr=False, compare=False)


def state_of(owner: Any) -> dict[str, Any]:
    """A snapshot of the state fields. They never change in place, so nothing is copied."""
    return {name: getattr(owner, name) for name in _state_names(type(owner))}  # type: ignore[arg-type]


@cache
def _state_names(kind: type) -> list[str]:
    return [item.name for item in fields(kind) if not item.init]


def restore(owner: Any, saved: Mapping[str, Any]) -> None:
    """Sets the state fields that `saved` has. One that is newer than `saved` keeps its default."""
    vars(owner).update({name: saved[name] for name in state_of(owner).keys() & saved.keys()})
