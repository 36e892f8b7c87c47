"""Random moves, which fall the same way for every line-up that plays a case."""

import numpy as np

from evospike.checks import Array
from evospike.randomness import stream


class Dice:
    """Draws a player in each case, and replaces a share of its outputs with random ones."""

    def __init__(self, seeds: list[int], players: int, share: float) -> None:
        self.cases, self._share = len(seeds), share
        self._streams = [stream(seed, "random moves") for seed in seeds] if share else []
        self._seats = [rng.integers(players) for rng in self._streams]

    def roll(self, seat: int, agents: int, outputs: int) -> None:
        """Call it at every step, even if nobody moves, so that luck is the same in any batch."""
        rolls = np.ones((self.cases, agents, 1 + outputs), np.float32)
        for case, drawn in enumerate(self._seats):
            if drawn == seat:
                self._streams[case].random(dtype=np.float32, out=rolls[case])
        self._rolls = rolls.reshape(-1, 1 + outputs)

    def overrule(self, outputs: Array, readout: str) -> Array:
        """Applies the last roll to (line-ups, cases x agents, outputs)."""
        is_random, random = self._rolls[:, :1] < self._share, self._rolls[:, 1:]
        return np.where(is_random, random if readout == "spikes" else 2 * random - 1, outputs)
