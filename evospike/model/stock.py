"""The neuron models that have names. Their steps are written just as a user's would be."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from evospike.model import ops
from evospike.model.equations import Equations
from evospike.model.neuron import Gene, Neuron
from evospike.support.checks import Array, Floats

Values = Mapping[str, Floats]  # A layer's segments by name, each ending in an axis of neurons.

_BETA = Gene(0, 1, start=(0.2, 0.9))
_THRESHOLD = Gene(2.0**-6, 1e6, start=1, scale=0.25)


@dataclass(frozen=True)
class Stock(Neuron):
    """A model about which more is known than its equations say.

    Args:
        reset: `"zero"` or `"subtract"`, for the models that have the choice.
    """

    reset: str = "zero"

    def initialise(self, values: Values, rng: np.random.Generator) -> None:
        """Sets a fresh population's biases, once its other genes are drawn."""

    def leak(self, values: Values) -> Array | None:
        """If known: without input, a membrane stays below its bias over this."""
        return None


class Integrator(Stock):
    """The membrane readout: snntorch's `Leaky`, which here neither fires nor resets."""

    genes = {"beta": _BETA}
    state = {"membrane": 0.0}

    def step(self, genes: Any, state: Any, current: Any) -> tuple[Any, dict[str, Any]]:
        membrane = genes.beta * state.membrane + current
        return membrane, {"membrane": membrane}

    def initialise(self, values: Values, rng: np.random.Generator) -> None:
        values["bias"][:] = 0


class Leaky(Stock):
    """snntorch's `Leaky`."""

    genes = {"beta": _BETA, "threshold": _THRESHOLD}
    state = {"membrane": 0.0}

    def step(self, genes: Any, state: Any, current: Any) -> tuple[Any, dict[str, Any]]:
        membrane = genes.beta * state.membrane + current
        spike, membrane = self._fire(state.membrane, membrane, genes.threshold)
        return spike, {"membrane": membrane}

    def _fire(self, before: Any, membrane: Any, threshold: Any) -> tuple[Any, Any]:
        """The spike, and the membrane after any reset. As in snntorch, subtracting comes late."""
        if self.reset == "subtract":
            membrane = ops.where(before > threshold, membrane - threshold, membrane)
        spike = ops.fire(membrane - threshold)
        return spike, ops.where(spike, 0, membrane) if self.reset == "zero" else membrane

    def initialise(self, values: Values, rng: np.random.Generator) -> None:
        """Some biases hold their neurons at the threshold; in a large layer fewer do."""
        shape = values["bias"].shape
        lowest = np.interp(np.log2(shape[1]), (5, 8), (0.6, -2.4))
        values["bias"][:] = self.leak(values) * rng.uniform(lowest, 1.2, shape)

    def leak(self, values: Values) -> Array:
        return 1 - values["beta"]


class Synaptic(Leaky):
    """snntorch's `Synaptic`: the current passes through a leaky synapse first."""

    genes = {"alpha": Gene(0, 1, start=(0, 0.6)), **Leaky.genes}
    state = {"synapse": 0.0, "membrane": 0.0}

    def step(self, genes: Any, state: Any, current: Any) -> tuple[Any, dict[str, Any]]:
        synapse = genes.alpha * state.synapse + current
        spike, after = super().step(genes, state, synapse)
        return spike, {"synapse": synapse, **after}

    def initialise(self, values: Values, rng: np.random.Generator) -> None:
        """As for leaky neurons, with inputs as much weaker as the synapse adds them up."""
        super().initialise(values, rng)
        if "weight_scale" in values:
            values["weight_scale"][:] *= 1 - values["alpha"].mean(axis=1, keepdims=True)
        else:
            values["weight"][:] *= 1 - values["alpha"][:, None]

    def leak(self, values: Values) -> Array:
        return (1 - values["beta"]) * (1 - values["alpha"])


class Adaptive(Leaky):
    """A leaky neuron whose threshold rises by `rise` with each spike, and sinks back by `rho`."""

    genes = {
        **Leaky.genes,
        "rho": Gene(0, 1, start=(0.8, 0.98), scale=0.1),
        "rise": Gene(0, 4, start=(0, 0.25), scale=0.25),
    }
    state = {"membrane": 0.0, "adaptation": 0.0}

    def step(self, genes: Any, state: Any, current: Any) -> tuple[Any, dict[str, Any]]:
        threshold = genes.threshold + state.adaptation
        membrane = genes.beta * state.membrane + current
        spike = ops.fire(membrane - threshold)
        # The threshold moves, so it is taken off at once: a step later it would be another.
        membrane = ops.where(spike, 0 if self.reset == "zero" else membrane - threshold, membrane)
        adaptation = genes.rho * state.adaptation + genes.rise * spike
        return spike, {"membrane": membrane, "adaptation": adaptation}


class Izhikevich(Stock):
    """Izhikevich's model (2003) in millivolts, by Euler steps of 1 ms.

    A current of 1 is 20 of his units, so that weights have the size that other models need.
    """

    genes = {
        "a": Gene(0.002, 0.2, start=(0.02, 0.1), scale=0.02),
        "b": Gene(0.1, 0.3, start=(0.2, 0.25), scale=0.025),
        "c": Gene(-75, -45, start=(-65, -55), scale=4),
        "d": Gene(0, 10, start=(2, 8), scale=1.5),
    }
    state = {"membrane": -65.0, "recovery": -13.0}

    def step(self, genes: Any, state: Any, current: Any) -> tuple[Any, dict[str, Any]]:
        v, u = state.membrane, state.recovery
        # Below the floor, a step of this length would turn inhibition into a spike.
        membrane = ops.maximum(v + (0.04 * v + 5) * v + 140 - u + 20 * current, -90)
        recovery = u + genes.a * (genes.b * v - u)
        spike = ops.fire((membrane - 30) * (1 / 64))  # Widens the surrogate gradient to match.
        return spike, {
            "membrane": ops.where(spike, genes.c, membrane),
            "recovery": ops.where(spike, recovery + genes.d, recovery),
        }

    def initialise(self, values: Values, rng: np.random.Generator) -> None:
        values["bias"][:] = rng.uniform(0, 0.6, values["bias"].shape)


MODELS: dict[str, type[Stock]] = {
    "leaky": Leaky,
    "synaptic": Synaptic,
    "adaptive": Adaptive,
    "izhikevich": Izhikevich,
}

equations_of = cache(Equations.of)
