"""Random moves, which fall the same way for every line-up that plays a case."""

import numpy as np

from evospike.support.checks import Array
from evospike.support.randomness import stream


class Dice:
    """Draws a player in each case, and replaces a share of its outputs with random ones."""

    def __init__(self, seeds: list[int], players: int, share: float) -> None:
        self._share, self._streams = share, [stream(seed, "random moves") for seed in seeds]
        self._seats = [rng.integers(players) for rng in self._streams]
        self._rolls: list[list[Array]] = [[] for _ in range(players)]  # By seat and step.

    def overrule(self, step: int, seat: int, outputs: Array, readout: str) -> None:
        """Writes random ones into some columns of `outputs` (line-ups, cases x agents, outputs)."""
        past, (_, columns, width) = self._rolls[seat], outputs.shape
        while len(past) <= step:  # Every step has its roll, so luck is the same in any batch.
            past.append(self._roll(seat, columns, 1 + width))
        chosen = np.flatnonzero(past[step][:, 0] < self._share)
        random = past[step][chosen, 1:]
        outputs[:, chosen] = random if readout == "spikes" else 2 * random - 1

    def _roll(self, seat: int, columns: int, width: int) -> Array:
        rolls = np.ones((columns, width), np.float32)
        by_case = rolls.reshape(len(self._seats), -1)
        for case, drawn in enumerate(self._seats):
            if drawn == seat:
                self._streams[case].random(dtype=np.float32, out=by_case[case])
        return rolls
