"""Acting."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from tallow_actions import Actions, decoder
from tallow_lane import Json
from tallow_masks import Masks
from tallow_observations import WHOLE, encoder

from tallow import _files
from tallow._errors import Refusal, warn
from tallow._native import Actor
from tallow._spaces import Described, assemble, described, row

MIXED_APIS = (
    "You have passed a tuple to the predict() function, where an observation belongs. You are probably mixing "
    "Gym API with SB3 VecEnv API: Gymnasium's reset() returns (obs, info), and a VecEnv's only obs."
)


class Rows:
    """Turns observations, single or in a batch, into the rows that a policy reads."""

    def __init__(self, parts: list[Described], action_space: Any) -> None:
        self.inputs = [part for part in parts if not part.is_mask]
        self.mask = next((part for part in parts if part.is_mask), None)
        self.masks = Masks(Actions(action_space, True), "`action_masks`", lambda *_: None)
        self.encoders = [(part, encoder(part, part.image)) for part in sorted(parts, key=lambda part: bool(part.image))]
        is_plain = len(parts) == 1 and not parts[0].path and not parts[0].image
        # The shape of an observation that is just a row of numbers.
        self.plain = parts[0].space.shape if is_plain and isinstance(parts[0].space, spaces.Box) else None

    def encode(self, obs: Any, masks: Any) -> tuple[bytes, bool]:
        """The rows, and whether they are a batch."""
        if isinstance(obs, tuple) and len(obs) == 2 and isinstance(obs[1], dict) and self.inputs[0].path[:1] != (0,):
            raise Refusal(MIXED_APIS)
        if masks is not None and self.mask is None:
            raise Refusal("this policy was trained without masks; MaskablePPO, or `masks_in_info=True`, finds them")
        arrays = {part.path: self.upright(part, np.asarray(part.pick(obs, WHOLE))) for part in self.inputs}
        counts = {self.count(part, arrays[part.path]) for part in self.inputs}
        if len(counts) > 1:
            raise Refusal(f"There seems to be a mix of vectorized and non-vectorized observations, of sizes {counts}")
        if self.mask is not None and masks is None:
            masks = self.mask.pick(obs, WHOLE) if self.mask.path else None
        if (count := counts.pop()) is None:
            return self.join(arrays, masks), False
        if self.plain is not None and arrays[()].dtype.kind in "biuf":
            return arrays[()].astype(np.float32, copy=False).tobytes(), True
        if masks is not None and not isinstance(masks, Mapping | tuple):
            masks = np.reshape(masks, (count, -1))
        rows = (self.join(row(arrays, index), None if masks is None else row(masks, index)) for index in range(count))
        return b"".join(rows), True

    def join(self, arrays: Mapping[Any, Any], mask: Any) -> bytes:
        return b"".join(
            self.legal(mask) if part.is_mask else encode(arrays[part.path]) for part, encode in self.encoders
        )

    def legal(self, mask: Any) -> bytes:
        if mask is None:
            warn("this policy was trained with masks, but predict() got no `action_masks`, so any action may come")
        return bytes((self.masks.everything if mask is None else self.masks.encode(mask)).tobytes())

    @staticmethod
    def upright(part: Described, array: Any) -> Any:
        """An image may have its channels at the other end, as Stable-Baselines3 moves them."""
        shape = part.space.shape
        if part.image and len(shape) == 3 <= array.ndim and array.shape[-3:] != shape:
            moved = (np.moveaxis(array, -1, -3), np.moveaxis(array, -3, -1))
            return next((image for image in moved if image.shape[-3:] == shape), array)
        return array

    @staticmethod
    def count(part: Described, array: Any) -> int | None:
        shape = part.space.shape
        if array.shape == shape:
            return None
        if array.ndim and array.shape[1:] == shape:
            return len(array)
        batch = ", ".join(["n_env", *map(str, shape)])
        raise Refusal(f"Unexpected observation shape {array.shape}: {part.label(WHOLE)} must be {shape} or ({batch})")


class Device(str):
    """A device's name, which is also its `type`, as torch's devices have one."""

    type = property(str)


class Policy:
    """Chooses actions. `tallow.load` gives one for a policy file, and every model is one."""

    observation_space: Any
    action_space: Any
    # The chance that an action which is not deterministic is a random one.
    exploration_rate = 0.0
    device = Device("cpu")

    def __init__(self, actor: Actor, env_spec: Json) -> None:
        self._actor, self._env_spec = actor, env_spec
        obs, action = described(actor.spaces)
        self._parts = obs
        self._present(assemble([part for part in obs if part.path or not part.is_mask]), assemble(action))

    def _present(self, observation_space: Any, action_space: Any) -> None:
        self.observation_space, self.action_space = observation_space, action_space
        self._rows = Rows(self._parts, action_space)
        self._width, self._decode = decoder(action_space)
        self._decode_batch = decoder(action_space, is_batch=True)[1]

    def predict(
        self,
        observation: Any,
        state: tuple[Any, ...] | None = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[Any, tuple[Any, ...] | None]:
        """The action for an observation, or the actions for a batch, and the state to pass to the next call.

        Only a policy with memory has a `state`, which `episode_start` clears for each row. `action_masks` says which
        actions are legal, unless the observation does.
        """
        if type(observation) is np.ndarray and observation.shape == self._rows.plain and action_masks is None:
            rows, is_batch = observation.astype(np.float32, copy=False).tobytes(), False
        else:
            rows, is_batch = self._rows.encode(observation, action_masks)
        epsilon = 0.0 if deterministic else self.exploration_rate
        memory = b"" if state is None else remembered(state, episode_start)
        chosen, memory = self._actor.act(rows, bool(deterministic), epsilon, memory)
        actions = np.frombuffer(chosen, np.float32)
        if memory:
            state = (np.frombuffer(memory, np.float32).reshape(len(actions) // self._width, -1),)
        if is_batch:
            return self._decode_batch(actions.reshape(-1, self._width)), state
        action = self._decode(actions)
        return np.asarray(action) if isinstance(action, np.generic) else action, state

    def save(self, path: _files.File) -> None:
        """Writes a policy file, which `tallow.load`, the program and the `tallow-policy` crate open."""
        _files.write(path, self._file(), ".safetensors")

    def export_onnx(self, path: _files.File) -> None:
        """Writes the best actions' rule, with its normaliser, as an ONNX model."""
        _files.write(path, self._actor.onnx(), ".onnx")

    def film(self, env: Any = None, seed: int = 0) -> Any:
        """One episode as a GIF, which a notebook shows. A live `env` needs `render_mode="rgb_array"`."""
        from tallow._running import film

        return film(self, env, seed)

    def _file(self) -> bytes:
        return self._actor.file(json.dumps(self._env_spec))

    def __reduce__(self) -> tuple[Any, ...]:
        return open_policy, (self._file(),)


def remembered(state: tuple[Any, ...], episode_start: Any) -> bytes:
    memory = np.array(state[0], np.float32)
    if episode_start is not None:
        memory[np.broadcast_to(np.asarray(episode_start, bool), len(memory))] = 0
    return memory.tobytes()


def open_policy(file: bytes) -> Policy:
    actor, env_spec = Actor.open(file)
    return Policy(actor, json.loads(env_spec))
