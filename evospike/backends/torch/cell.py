"""A brain's step with its state as an argument, which is the form that torch can record."""

from typing import TYPE_CHECKING, Any

from torch import Tensor, nn

from evospike.support.checks import whole

if TYPE_CHECKING:
    from evospike.backends.torch.brain import Brain, LayerState


class Cell(nn.Module):
    """One tick of a brain, which keeps nothing: `output, state = cell(x, state)`.

    A state is a tuple of tensors, each with the batch's axis first.
    """

    def __init__(self, brain: "Brain") -> None:
        super().__init__()
        self.brain = brain
        self._parts = len(self.rest())

    def rest(self, batch: int | None = None) -> tuple[Tensor, ...]:
        """The state before the first step on (batch, inputs), or without a `batch` on (inputs,)."""
        network, axes = self.brain.network, () if batch is None else (whole(batch, "batch"),)
        past = self.brain.scaling.new_zeros(*axes, network.window, network.inputs)
        layers = [layer.rest(past[..., 0, :]) for layer in self.brain.layers]
        # An export would take one tensor that is given twice for one argument.
        return tuple(part.clone() for part in self._flat(layers, past))

    def forward(self, x: Any, state: tuple[Tensor, ...]) -> tuple[Tensor, tuple[Tensor, ...]]:
        """The output that `brain.step(x)` would give in this state, and the next state."""
        if isinstance(state, Tensor) or len(state) != self._parts:
            raise ValueError(
                f"state must be the {self._parts} tensors that cell.rest or the last call gave"
            )
        parts, brain = iter(state), self.brain
        layers = [layer.state_from(parts) for layer in brain.layers]
        past = next(parts).movedim(-2, 0) if brain.network.window > 1 else None
        output, layers, past = brain.tick(x, layers, past)
        return output, self._flat(layers, None if past is None else past.movedim(0, -2))

    def _flat(self, layers: list["LayerState"], past: Tensor | None) -> tuple[Tensor, ...]:
        parts = [part for layer in layers for part in layer.tensors()]
        if past is not None and self.brain.network.window > 1:
            parts.append(past)
        return tuple(part.contiguous() for part in parts)
