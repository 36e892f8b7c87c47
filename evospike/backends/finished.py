"""Brains that have done their running in another process."""

from typing import Any, NoReturn

from evospike.backends.brains import Brains
from evospike.backends.logs import Log
from evospike.support.checks import Array


class Finished(Brains):
    """Gives the counts of `brains` as if they had run here.

    Args:
        activity, lengths, log: What their copies counted, as `Brains` describes them.
    """

    def __init__(self, brains: Brains, activity: Array, lengths: Array, log: Log | None) -> None:
        self.network, self.members, self._brains = brains.network, brains.members, brains
        self._activity, self._lengths, self.log = activity, [lengths], log

    def activity(self) -> Array:
        return self._activity.copy()

    def _fan_out(self) -> Array:
        return self._brains._fan_out()

    def _unavailable(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("these brains have run elsewhere")

    neurons = _run = _start = _step = _unavailable
