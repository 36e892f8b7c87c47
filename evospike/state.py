"""Settings and state: algorithms, schedules and stop rules are dataclasses of both.

Fields that `__init__` takes are settings, so `dataclasses.replace` gives a copy without state.
"""

from collections.abc import Mapping
from dataclasses import field, fields
from typing import Any


def state(default: Any = None) -> Any:
    """Declares a field that a run changes. Its value is always replaced, never changed in place."""
    return field(default_factory=lambda: default, init=False, repr=False, compare=False)


def state_of(owner: Any) -> dict[str, Any]:
    """A snapshot of the state fields. They never change in place, so nothing is copied."""
    return {item.name: getattr(owner, item.name) for item in fields(owner) if not item.init}


def restore(owner: Any, saved: Mapping[str, Any]) -> None:
    """Sets the state fields that `saved` has. One that is newer than `saved` keeps its default."""
    for name in state_of(owner).keys() & saved.keys():
        setattr(owner, name, saved[name])
