"""For an algorithm or a schedule of your own: `state(default)` declares a field that changes."""

from evospike.support.settings import state

__all__ = ["state"]
