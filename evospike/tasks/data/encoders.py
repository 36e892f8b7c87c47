"""Encoders turn features into a brain's input. None is random, so predictions repeat."""

from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass
from typing import Any, ClassVar

import numpy as np

from evospike.support.checks import Floats, number, one_of, whole

MAX_NEURONS = 1024  # For each feature of a population code.


@dataclass(frozen=True)
class Encoder(ABC):
    """Maps (frames, samples, features) to (frames * steps, samples, features * `fan_out`)."""

    name: ClassVar[str]
    table_steps: ClassVar[int] = 16

    @property
    def fan_out(self) -> int:
        """The number of a brain's inputs for each feature."""
        return 1

    @abstractmethod
    def encode(self, frames: Floats, steps: int) -> Floats:
        """Turns features into a brain's inputs.

        Args:
            frames: An array of shape (frames, samples, features). Except for `Direct`, the features
                come scaled so that the training data span 0 to 1.
            steps: The brain's steps for each frame.

        Returns:
            An array of shape (frames * steps, samples, features * `fan_out`). An encoder of
            currents leaves a single frame single, for the simulation to hold.
        """

    def settings(self) -> dict[str, Any]:
        """Gives the encoder's name and arguments, as JSON data."""
        return {"name": self.name, **asdict(self)}


@dataclass(frozen=True)
class Direct(Encoder):
    """Each feature is an input current. Spike trains pass through as they are."""

    name = "direct"
    table_steps = 4

    def encode(self, frames: Floats, steps: int) -> Floats:
        return _held(frames, steps)


@dataclass(frozen=True)
class Rate(Encoder):
    """Gives evenly spaced spikes: none for the lowest value, and one every step for the highest."""

    name = "rate"

    def encode(self, frames: Floats, steps: int) -> Floats:
        due = np.floor(
            frames.clip(0, 1).repeat(steps, axis=0).cumsum(axis=0, dtype=np.float64) + 0.5
        )
        return np.diff(due, axis=0, prepend=0).astype(np.float32)


@dataclass(frozen=True)
class Latency(Encoder):
    """Gives one spike a frame: at its first step for the highest value, and none for the lowest."""

    name = "latency"

    def encode(self, frames: Floats, steps: int) -> Floats:
        delays = np.rint((1 - frames.clip(0, 1)) * steps)
        spikes = delays[:, None] == np.arange(steps)[:, None, None]
        return spikes.reshape(-1, *frames.shape[1:]).astype(np.float32)


@dataclass(frozen=True)
class Delta(Encoder):
    """Gives an up or a down spike whenever a feature of a sequence has moved by `threshold`.

    Args:
        threshold: The size of that move, as a share of the feature's range.
    """

    name = "delta"
    threshold: float = 0.05

    def __post_init__(self) -> None:
        vars(self)["threshold"] = number(self.threshold, "threshold", 1e-6, 1)

    @property
    def fan_out(self) -> int:
        return 2

    def encode(self, frames: Floats, steps: int) -> Floats:
        frames = frames.repeat(steps, axis=0)
        level, spikes = frames[0].copy(), np.zeros((*frames.shape, 2), np.float32)
        for frame, fired in zip(frames, spikes, strict=True):
            fired[..., 0], fired[..., 1] = (
                frame - level >= self.threshold,
                level - frame >= self.threshold,
            )
            level += self.threshold * (fired[..., 0] - fired[..., 1])
        return spikes.reshape(*frames.shape[:2], -1)


@dataclass(frozen=True)
class PopulationCode(Encoder):
    """Turns each feature into several currents, whose bell-shaped tuning curves tile its range.

    Args:
        neurons: The currents for each feature, from 2 to 1,024.
    """

    name = "population"
    table_steps = 4
    neurons: int = 8

    def __post_init__(self) -> None:
        vars(self)["neurons"] = whole(self.neurons, "neurons", minimum=2, maximum=MAX_NEURONS)

    @property
    def fan_out(self) -> int:
        return self.neurons

    def encode(self, frames: Floats, steps: int) -> Floats:
        centres = np.arange(self.neurons, dtype=np.float32)
        distance = frames.clip(0, 1)[..., None] * (self.neurons - 1) - centres
        # Curves that end at zero, unlike Gaussians, leave the kernel most inputs to skip.
        currents = np.maximum(1 - (distance / 1.5) ** 2, 0) ** 2
        return _held(currents.reshape(*frames.shape[:2], -1), steps)


ENCODERS: dict[str, Any] = {
    kind.name: kind for kind in (Direct, Rate, Latency, Delta, PopulationCode)
}


def encoder_named(name: str, **settings: Any) -> Encoder:
    one_of(name, "encoder", list(ENCODERS))
    return ENCODERS[name](**settings)


def _held(frames: Floats, steps: int) -> Floats:
    """A single frame stays single, for the simulation to hold."""
    return frames if len(frames) == 1 or steps == 1 else frames.repeat(steps, axis=0)
