"""Settings and state: algorithms, schedules and stop rules are dataclasses of both.

Fields that `__init__` takes are settings, so `dataclasses.replace` gives a copy without state.
"""

from dataclasses import field
from typing import Any


def state(default: Any = None) -> Any:
    """Declares a field that a run changes. Its value is always replaced, never changed in place."""
    return field(default_factory=lambda: default, init=False, repr=False, compare=False)
