"""A champion at work, as an animation."""

from pathlib import Path
from typing import Any

from evospike.archive import PathLike
from evospike.checks import optional_module, whole
from evospike.genome import Genome
from evospike.tasks import Control

_SHORTEST_FRAME = 0.04  # Seconds. Browsers slow down a GIF that is much quicker.
_WIDEST = 400


def replay(
    task: Control,
    genome: Genome,
    path: PathLike,
    *,
    environment: Any = None,
    seed: int = 0,
    max_steps: int = 500,
) -> Path:
    """Saves one episode in Gymnasium as a GIF, and gives its path.

    Args:
        environment: One made with `render_mode="rgb_array"`. By default, that of the task's id.
    """
    from PIL import Image

    path, max_steps = Path(path).expanduser(), whole(max_steps, "max_steps")
    if environment is None:
        if getattr(task, "environment_id", None) is None:
            raise ValueError(f"{task!r} has no Gymnasium id to draw it with; pass environment=")
        with optional_module("gymnasium", extra="gym").make(
            task.environment_id, render_mode="rgb_array"
        ) as own:
            return replay(task, genome, path, environment=own, seed=seed, max_steps=max_steps)
    if environment.render_mode != "rgb_array":
        raise ValueError('the environment must be made with render_mode="rgb_array"')
    rate = environment.metadata.get("render_fps", 30)
    every, policy, frames = max(1, round(_SHORTEST_FRAME * rate)), task.policy(genome), []
    observation, _ = environment.reset(seed=seed)
    for step in range(max_steps):
        if step % every == 0:
            frame = Image.fromarray(environment.render())
            frames.append(frame.reduce(-(-frame.width // _WIDEST)).quantize(64))
        observation, _, ended, cut, _ = environment.step(policy(observation))
        if ended or cut:
            break
    frames[0].save(
        path, "GIF", save_all=True, append_images=frames[1:], duration=1000 * every / rate, loop=0
    )
    return path
