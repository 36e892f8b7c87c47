"""How a learning rule is written, and the rules that have names."""

# ruff: noqa: RUF012

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from evospike.model.equations import Equations
from evospike.model.neuron import Gene
from evospike.support.checks import whole

_MOST_INPUTS = 2**30


class Plasticity(ABC):
    """A rule by which synapses learn during an episode or a sample. It is written like a `Neuron`.

    Each episode or sample learns on its own copy of the weights, which begins at their genes.
    After each step a weight is held within its bounds, its mask and its sign.

    Args:
        gate: The index of the network's input that `step` gets as `gate`, where -1 is the last.

    Attributes:
        genes: The parameters that evolve for each synapse, by name.
        state: The variables that a synapse keeps beside its weight, with their values at rest.
    """

    genes: Mapping[str, Gene] = {}
    state: Mapping[str, float] = {}
    gate: int | None = None

    def __init__(self, *, gate: int | None = None) -> None:
        if gate is not None:
            self.gate = gate

    @abstractmethod
    def step(
        self, genes: Any, state: Any, weight: Any, pre: Any, post: Any, gate: Any
    ) -> tuple[Any, Mapping[str, Any]]:
        """Computes one step of one synapse, using only arithmetic, comparisons and `ops`.

        It runs after the step of the neuron that the synapse leads to.

        Args:
            genes: Has each gene as an attribute.
            state: Has each variable as an attribute, as the last step left it.
            weight: The weight that this step has used.
            pre: What arrived in this step: a spike, or a scaled input.
            post: The neuron's spike in this step, or the membrane of a readout that has none.
            gate: The gating input, scaled like all inputs; or 1 if there is none.

        Returns:
            The next weight, and a dict with the new value of every variable.
        """


@dataclass(frozen=True, repr=False)
class Rule(Equations):
    """What a `Plasticity`'s step computes. Its output is the next weight."""

    KIND: ClassVar[str] = "plasticity rule"
    RESULT: ClassVar[str] = "the next weight"
    INPUTS: ClassVar[tuple[str, ...]] = ("weight", "pre", "post", "gate")
    TAKEN: ClassVar[tuple[str, ...]] = ("delay", "scale")

    gate: int | None = None

    @classmethod
    def of(cls, model: Any) -> Self:
        return super().of(model)._gated_by(model.gate)

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        return super().from_settings(settings)._gated_by(settings.get("gate"))

    def _gated_by(self, gate: Any) -> Self:
        if gate is None:
            return self
        return replace(self, gate=whole(gate, "gate, an input's number,", -_MOST_INPUTS))

    def __repr__(self) -> str:
        return f"{self.name}({'' if self.gate is None else f'gate={self.gate}'})"


class _StockRule(Plasticity):
    """With a gate, changes gather in an eligibility trace, of which the gate lets a share in.

    A reward comes after what earned it, so the gate meets the trace of the steps before.
    """

    def __init__(self, *, gate: int | None = None) -> None:
        super().__init__(gate=gate)
        if gate is not None:
            self.genes = {**self.genes, "memory": Gene(0, 1, start=(0, 0.8))}
            self.state = {**self.state, "eligibility": 0.0}

    def step(
        self, genes: Any, state: Any, weight: Any, pre: Any, post: Any, gate: Any
    ) -> tuple[Any, Mapping[str, Any]]:
        change, after = self._change(genes, state, pre, post)
        if self.gate is None:
            return weight + change, after
        eligibility = genes.memory * state.eligibility + change
        return weight + gate * state.eligibility, {**after, "eligibility": eligibility}

    @abstractmethod
    def _change(self, genes: Any, state: Any, pre: Any, post: Any) -> tuple[Any, dict[str, Any]]:
        """What the weight would gain without a gate, and the next state."""


class Hebbian(_StockRule):
    """The ABCD rule: a weight gains `rate * (a * pre * post + b * pre + c * post + d)` a step.

    Args:
        gate: The index of one of the network's inputs, where -1 is the last. The gains then gather
            in a trace that decays by the gene `memory`, and the weight gains that trace times the
            input.
    """

    genes = {
        "rate": Gene(0, 1, start=0.05, scale=0.05),
        **dict.fromkeys("abcd", Gene(-1, 1, start=(-0.1, 0.1), scale=0.25)),
    }

    def _change(self, genes: Any, state: Any, pre: Any, post: Any) -> tuple[Any, dict[str, Any]]:
        return genes.rate * ((genes.a * post + genes.b) * pre + (genes.c * post + genes.d)), {}


class STDP(_StockRule):
    """Spike-timing-dependent plasticity, on traces of both sides that fade by `decay` a step.

    When the neuron fires, a weight gains `potentiation` times the trace of what has arrived, this
    step included. When something arrives, it loses `depression` times the trace of the neuron's
    earlier spikes.

    Args:
        gate: The index of the input that lets the changes take effect, as in `Hebbian`.
    """

    genes = {
        **dict.fromkeys(("potentiation", "depression"), Gene(-1, 1, start=(0, 0.01), scale=0.02)),
        "decay": Gene(0, 1, start=(0.5, 0.9)),
    }
    state = {"pre": 0.0, "post": 0.0}

    def _change(self, genes: Any, state: Any, pre: Any, post: Any) -> tuple[Any, dict[str, Any]]:
        arrived, fired = genes.decay * state.pre + pre, genes.decay * state.post
        change = genes.potentiation * arrived * post - genes.depression * fired * pre
        return change, {"pre": arrived, "post": fired + post}


RULES: dict[str, type[Plasticity]] = {"hebbian": Hebbian, "stdp": STDP}
