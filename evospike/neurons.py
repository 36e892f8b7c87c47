"""The neuron models. Each class here holds all that is particular to its model."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np

from evospike.checks import Array, Floats
from evospike.compiled.jit import inlined

Values = Mapping[str, Floats]  # A layer's segments by name, each ending in an axis of neurons.

_LEAST_LEAK = 1e-9  # Keeps the time constant of a decay of 1 finite; float32 cannot tell.


class Gene(NamedTuple):
    low: float
    high: float
    scale: float  # The size of a large mutation.


DECAY, THRESHOLD = Gene(0.0, 1.0, 0.25), Gene(2.0**-6, 1e6, 0.25)


class NeuronModel(ABC):
    """How a membrane integrates its current. Firing and resetting are the same for all models.

    Attributes:
        genes: A neuron's parameters beside its threshold, by the names that snntorch gives them.
        has_synapse: Whether a neuron has a second state variable beside its membrane.
    """

    genes: ClassVar[dict[str, Gene]]
    has_synapse: ClassVar[bool] = False

    @abstractmethod
    def module(self, snntorch: Any) -> Any:
        """The snntorch class that defines the model."""

    @staticmethod
    @abstractmethod
    def integrate(genes: Any, synapse: Any, membrane: Any, current: Any) -> tuple[Any, Any]:
        """The next synapse and membrane, on vectors, in the very operations of `module`."""

    @abstractmethod
    def initialise(self, values: Values, rng: np.random.Generator) -> None:
        """Fills in `genes` and the bias for a population, whose weights are already drawn."""

    def leak(self, values: Values) -> Array | float:
        """At rest a membrane stays below bias / leak. With 0, any biased neuron may fire."""
        return 0.0

    def nir_node(self, nir: Any, values: Values, dt: float) -> Any:
        raise ValueError(f"NIR has no node for {type(self).__name__} neurons")


class Leaky(NeuronModel):
    """Without a threshold, this is also the membrane readout."""

    genes: ClassVar = {"beta": DECAY}

    def module(self, snntorch: Any) -> Any:
        return snntorch.Leaky

    @staticmethod
    @inlined
    def integrate(genes: Any, synapse: Any, membrane: Any, current: Any) -> tuple[Any, Any]:
        (beta,) = genes
        return synapse, beta * membrane + current

    def initialise(self, values: Values, rng: np.random.Generator) -> None:
        """Some biases hold their neurons at the threshold; in a large layer fewer do."""
        shape = values["beta"].shape
        beta = values["beta"][:] = rng.uniform(0.2, 0.9, shape)
        lowest = np.interp(np.log2(shape[1]), (5, 8), (0.6, -2.4))
        fires = "threshold" in values
        values["bias"][:] = (1 - beta) * rng.uniform(lowest, 1.2, shape) if fires else 0

    def leak(self, values: Values) -> Array:
        return 1 - values["beta"]

    def nir_node(self, nir: Any, values: Values, dt: float) -> Any:
        tau, membrane = _nir_membrane(values, dt)
        return (nir.LIF if "threshold" in values else nir.LI)(tau=tau, **membrane)


class Synaptic(NeuronModel):
    genes: ClassVar = {"alpha": DECAY, "beta": DECAY}
    has_synapse = True

    def module(self, snntorch: Any) -> Any:
        return snntorch.Synaptic

    @staticmethod
    @inlined
    def integrate(genes: Any, synapse: Any, membrane: Any, current: Any) -> tuple[Any, Any]:
        alpha, beta = genes
        synapse = alpha * synapse + current
        return synapse, beta * membrane + synapse

    def initialise(self, values: Values, rng: np.random.Generator) -> None:
        """As for leaky neurons, with inputs as much weaker as the synapse adds them up."""
        LEAKY.initialise(values, rng)
        alpha = values["alpha"][:] = rng.uniform(0, 0.6, values["alpha"].shape)
        if "weight_scale" in values:
            values["weight_scale"][:] *= 1 - alpha.mean(axis=1, keepdims=True)
        else:
            values["weight"][:] *= (1 - alpha)[:, None].astype(np.float32)
        values["bias"][:] *= 1 - alpha

    def leak(self, values: Values) -> Array:
        return (1 - values["beta"]) * (1 - values["alpha"])

    def nir_node(self, nir: Any, values: Values, dt: float) -> Any:
        (tau, membrane), tau_syn = _nir_membrane(values, dt), _time_constant(values["alpha"], dt)
        return nir.CubaLIF(tau_syn=tau_syn, tau_mem=tau, w_in=tau_syn / dt, **membrane)


LEAKY = Leaky()
MODELS: dict[str, NeuronModel] = {"leaky": LEAKY, "synaptic": Synaptic()}


def _nir_membrane(values: Values, dt: float) -> tuple[Array, dict[str, Array]]:
    """A leaky membrane's time constant, and its other parameters."""
    tau = _time_constant(values["beta"], dt)
    membrane = {"r": tau / dt, "v_leak": np.zeros_like(tau)}
    if "threshold" in values:
        membrane.update(v_threshold=values["threshold"].astype(np.float64), v_reset=0 * tau)
    return tau, membrane


def _time_constant(decay: Floats, dt: float) -> Array:
    return dt / np.maximum(1 - decay.astype(np.float64), _LEAST_LEAK)
