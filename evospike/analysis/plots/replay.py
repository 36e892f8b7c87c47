"""A champion at work, as an animation."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

from evospike.genomes.genome import Genome
from evospike.support.checks import optional_module, whole
from evospike.support.files import PathLike
from evospike.support.randomness import seeded_globals
from evospike.tasks.control import MAX_EPISODE_STEPS, Control
from evospike.tasks.environments.gym_episodes import mask_method
from evospike.tasks.environments.pool import Pool
from evospike.tasks.environments.spaces import MASK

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
    """Saves one episode in Gymnasium as a GIF.

    Args:
        task: The control task that the genome was evolved for.
        genome: Who plays.
        path: Where the file is written.
        environment: A Gymnasium environment made with `render_mode="rgb_array"`. By default one is
            made from the task's `environment_id`.
        seed: Decides the episode, as a case of the task does.
        max_steps: The most steps that are shown.

    Returns:
        The path of the file.

    Raises:
        ValueError: If the genome does not fit the task, the task has no id and no environment is
            given, or that has another render mode.
    """
    from PIL import Image

    path, seed = Path(path).expanduser(), whole(seed, "seed", minimum=0)
    max_steps = whole(max_steps, "max_steps", maximum=MAX_EPISODE_STEPS)
    policy = task.policy(genome)
    if environment is None and getattr(task, "environment_id", None) is None:
        raise ValueError(f"{task!r} has no Gymnasium id to draw it with; pass environment=")
    with seeded_globals(0), ExitStack() as own:

        def make() -> Any:
            if environment is not None:
                return environment
            options = {"render_mode": "rgb_array", "max_episode_steps": limit}
            options = getattr(task, "arguments", {}) | options
            gymnasium = optional_module("gymnasium", extra="gym")
            is_robot = "envs.mujoco." in str(gymnasium.spec(task.environment_id).entry_point)
            if is_robot and not any("camera" in name for name in options):
                options["camera_name"] = "track"  # A robot runs out of the default camera's view.
            return own.enter_context(gymnasium.make(task.environment_id, **options))

        limit = getattr(task, "max_steps", None)
        shown, (observation, info) = Pool(make).new(seed)
        if shown.render_mode != "rgb_array":
            raise ValueError('the environment must be made with render_mode="rgb_array"')
        rate = shown.metadata.get("render_fps", 30)
        every, frames = max(1, round(_SHORTEST_FRAME * rate)), []
        for step in range(max_steps):
            if step % every == 0:
                frame = Image.fromarray(shown.render())
                frames.append(frame.reduce(-(-frame.width // _WIDEST)).quantize(64))
            if masks := mask_method(shown):
                info = {MASK: masks()}
            observation, _, ended, cut, info = shown.step(policy(observation, info))
            if ended or cut:
                break
    frames[0].save(
        path, "GIF", save_all=True, append_images=frames[1:], duration=1000 * every / rate, loop=0
    )
    return path
