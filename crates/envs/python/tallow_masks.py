"""Masks of the legal actions, wherever an environment keeps them."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from tallow_actions import Actions
from tallow_lane import Json
from tallow_observations import MASK, WHOLE
from tallow_spaces import Part, parts_of
from tallow_wrappers import layers

LAYOUT = "one for each choice of each discrete value in turn, and so two for a binary one"


class Masks:
    """Reads the mask that goes with an observation and its `info`."""

    def __init__(self, actions: Actions, label: str, read: Callable[[Any, Any], Any], form: Json | None = None) -> None:
        self.actions, self.label, self.read = actions, label, read
        self.description = (actions.choices, form or {"name": MASK, "dtype": "bool"})
        self.everything = np.ones(actions.choices, np.float32)

    @classmethod
    def in_observation(cls, actions: Actions, space: Any, path: tuple[Any, ...]) -> "Masks":
        place = Part(path, None)
        own = [part for part in parts_of(space) if part.path == path]
        is_array = own and not isinstance(own[0].space, spaces.Discrete)
        form = own[0].form() | {"name": place.name(), "start": []} if is_array else None
        form = form or {"path": list(path), "name": MASK, "dtype": "bool"}
        return cls(actions, place.label(WHOLE), lambda obs, _: place.pick(obs, WHOLE), form)

    @classmethod
    def from_method(cls, actions: Actions, env: Any) -> "Masks | None":
        owner = next((layer for layer in layers(env) if hasattr(layer, "action_masks")), None)

        def read(*_: Any) -> Any:
            found = owner.action_masks  # type: ignore[union-attr]
            return found() if callable(found) else found

        return None if owner is None else cls(actions, "action_masks()", read)

    @classmethod
    def in_info(cls, actions: Actions) -> "Masks":
        def read(_: Any, info: Any) -> Any:
            if not isinstance(info, Mapping) or MASK not in info:
                raise ValueError(f"info lacks the key {MASK!r}, which it had at the first reset")
            return info[MASK]

        return cls(actions, f"info[{MASK!r}]", read)

    def encode(self, mask: Any) -> Any:
        """The mask as a vector of 0 and 1."""
        flags = mask.ravel() if type(mask) is np.ndarray and mask.dtype != object else self.flatten(mask)
        if flags.size != self.actions.choices:
            raise ValueError(f"{self.label} has {flags.size} values, but needs {self.actions.choices}: {LAYOUT}")
        if flags.dtype.kind not in "biu" and not (flags.dtype.kind == "f" and np.all(flags >= 0)):
            raise ValueError(f"{self.label} must be 0 for an illegal choice and 1 for a legal one, not {mask!r:.80}")
        return flags.astype(bool, copy=False).astype(np.float32)

    def flatten(self, mask: Any) -> Any:
        """A mask may follow the structure of the action, with nothing for continuous parts or `None` for any."""
        if isinstance(mask, Mapping):
            pairs = [(part, part.pick(mask, self.label)) for part in self.actions.parts if part.choices()]
            return np.concatenate([np.ones(sum(p.choices())) if own is None else self.flatten(own) for p, own in pairs])
        if isinstance(mask, tuple | list | np.ndarray) and len(mask) and not np.isscalar(mask[0]):
            return np.concatenate([np.zeros(0), *(self.flatten(part) for part in mask if part is not None)])
        return np.ravel(mask)

    def at_the_end(self, obs: Any, info: Any, terminated: bool) -> Any:
        """No action follows an episode's last state, so the environment need not have a mask for it."""
        if terminated:
            return self.everything
        try:
            return self.encode(self.read(obs, info))
        except Exception:
            return self.everything
