"""How a game is searched when `evolve` is told nothing."""

import math
from typing import NamedTuple

import numpy as np

from evospike.model.guidance import Guidance
from evospike.model.network import Network
from evospike.model.stock import Leaky
from evospike.support.checks import Floats
from evospike.tasks.control import Control

HALL_SIZE = 16  # The most title holders that a champion meets in a validation.
_TRAINING_PER_VALIDATION = 9
_FIRST_WEIGHTS, _NEURON_STEP = 0.3, 0.1  # As shares of their `mutation_scale`.


class Pace(NamedTuple):
    """What suits a kind of game.

    Attributes:
        population_size: That of the default `ES`.
        spread: How far weights and biases vary, in units of their `mutation_scale`.
        learning_rate, weight_decay, settling: As in `Guidance`.
    """

    population_size: int
    spread: float
    learning_rate: float
    weight_decay: float
    settling: float


class Game(Control):
    """A task that may have several players, and whose `_pace` then guides the search."""

    def default_population_size(self, network: Network) -> int:
        pace = self._pace()
        return pace.population_size if pace else super().default_population_size(network)

    def default_eval_frequency(self) -> int:
        """Spaces validations so that they take at most a tenth of a default game's steps."""
        usual, pace = super().default_eval_frequency(), self._pace()
        if pace is None:
            return usual
        trained, validated = pace.population_size, 2  # Line-ups: champions, and the last leaders.
        if self.rivals:
            trained, validated = 2 * pace.population_size, 2 * (HALL_SIZE + 1)
        counts = self.episode_count("validation"), self.episode_count("training")
        episodes = validated * counts[0] / (trained * counts[1])
        return max(math.ceil(_TRAINING_PER_VALIDATION * episodes * self._length_ratio()), usual)

    def guidance(
        self, network: Network, founder: Floats | None, rng: np.random.Generator
    ) -> Guidance | None:
        """Advises a game's search, for a dense network of full weights and membrane outputs."""
        pace = self._pace()
        if pace is None or network.sparse or network.weight_bits or network.readout != "membrane":
            return None
        start = _first_brain(network, rng) if founder is None else founder.copy()
        scale = np.array(network.mutation_scale)
        for layer in network.layers:
            for segment in layer.segments.values():
                segment.of(scale)[:] *= _NEURON_STEP if segment.role == "neuron" else pace.spread
        return Guidance(start, scale, pace.learning_rate, pace.weight_decay, pace.settling)

    def _pace(self) -> Pace | None:
        return None

    def _length_ratio(self) -> float:
        """How many times as long as a training episode one of validation may be."""
        return 1


def _first_brain(network: Network, rng: np.random.Generator) -> Floats:
    """It has no opinion yet, and answers only to what it sees now.

    Memory is noise until there is something to remember, so leaky neurons begin without any, on
    their thresholds. A recurrent layer was chosen for its memory, and keeps it.
    """
    genes = network.fresh_genes(1, rng)[0]
    for layer in network.layers:
        values = layer.of(genes)
        if not layer.fires:
            for name, segment in layer.segments.items():
                if segment.role not in ("delay", "rule") and not segment.frozen:
                    values[name][:] = 0
        elif type(layer.stock) is Leaky and "recurrent" not in values:
            values["beta"][:], values["bias"][:] = 0, values["threshold"]
            if layer is network.layers[0]:
                values["weight"][:] *= _FIRST_WEIGHTS
    return network.clipped(genes)
