"""One agent of a Python environment, as a policy meets it."""

from typing import Any

from evospike.support.checks import Array
from evospike.tasks.environments.spaces import MASK, Spaces
from evospike.tasks.task import Role


class Agent(Role):
    """A role whose inputs and actions come from Gymnasium's spaces.

    Attributes:
        name: What errors call it.
    """

    name: Any
    spaces: Spaces
    _has_mask_method = False  # Whether the environment has `action_masks()`.

    def _set_spaces(self, spaces: Spaces) -> None:
        self.spaces, self.actions = spaces, spaces.actions
        self.inputs, self.outputs = spaces.inputs, spaces.actions.outputs

    def flatten(self, observation: Any) -> Any:
        return self.spaces.flatten([observation], [self.name])[0]

    def legal(self, observation: Any, info: Any) -> Array | None:
        legal = self.spaces.legal([observation], [info], [self.name])
        if legal is None and self._has_mask_method:
            raise ValueError(
                f"{self.name!r} has action_masks(), which the policy must obey to earn its score; "
                f"call policy(observation, {{{MASK!r}: environment.unwrapped.action_masks()}})"
            )
        if info is None and self.spaces.has_seen_mask_in_info():
            raise ValueError(
                f"{self.name!r} has an {MASK} in its info, which the policy must obey to earn its "
                "score; call policy(observation, info)"
            )
        return None if legal is None else legal[0]

    def unflatten(self, action: Array) -> Any:
        return self.spaces.unflatten(action[None])[0]
