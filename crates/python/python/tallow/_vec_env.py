"""Stable-Baselines3's `VecEnv` interface, for environments that are not its own."""

import abc
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

Indices = int | Iterable[int] | None
# Observations, rewards, whether each episode has ended, and each lane's `info`.
Step = tuple[Any, Any, Any, Sequence[dict[str, Any]]]


class VecEnv(abc.ABC):
    """Lanes that step together and reset themselves. An episode's last `info` has its `terminal_observation`."""

    def __init__(self, num_envs: int, observation_space: Any, action_space: Any) -> None:
        self.num_envs, self.observation_space, self.action_space = num_envs, observation_space, action_space
        self.reset_infos: Any = [{} for _ in range(num_envs)]
        # It is told whenever the episodes that training follows are disturbed.
        self.on_use: Callable[[], None] = lambda: None
        self._seed: int | None = None
        self._options: Any = None
        self._returns, self._lengths, self._began = np.zeros(num_envs), np.zeros(num_envs, int), time.time()

    @abc.abstractmethod
    def restart(self, seed: int | None, options: Any) -> Any:
        """Resets lane i with `seed + i`."""

    @abc.abstractmethod
    def advance(self, actions: Any) -> Step:
        """Steps, and keeps no accounts."""

    @abc.abstractmethod
    def each(self, method: str, args: tuple[Any, ...], indices: list[int]) -> list[Any]:
        """What a function of `_lanes` returns for each of those environments."""

    @abc.abstractmethod
    def close(self) -> None: ...

    def introduce(self) -> None:
        """Has Stable-Baselines3, if it is in use, take this for one of its own."""
        if module := sys.modules.get("stable_baselines3.common.vec_env"):
            module.DummyVecEnv.register(VecEnv)

    def seed(self, seed: int | None = None) -> list[int | None]:
        self._seed = seed
        return [None if seed is None else seed + lane for lane in range(self.num_envs)]

    def set_options(self, options: Any = None) -> None:
        self._options = options

    def reset(self) -> Any:
        self.on_use()
        seed, options, self._seed, self._options = self._seed, self._options, None, None
        self._returns[:], self._lengths[:] = 0, 0
        return self.restart(seed, options)

    def step(self, actions: Any) -> Step:
        self.on_use()
        obs, rewards, ended, infos = self.advance(actions)
        infos = list(infos)
        self._returns += rewards
        self._lengths += ~getattr(self, "void", np.False_)
        if ended.any() and not any(self._is_monitored()):
            for lane in np.flatnonzero(ended):
                totals = {"r": float(self._returns[lane]), "l": int(self._lengths[lane])}
                infos[lane].setdefault("episode", totals | {"t": time.time() - self._began})
        self._returns[ended], self._lengths[ended] = 0, 0
        return obs, rewards.astype(np.float32), ended, infos

    def step_async(self, actions: Any) -> None:
        self._actions = actions

    def step_wait(self) -> Step:
        return self.step(self._actions)

    def _is_monitored(self) -> list[bool]:
        return self.each("is_monitored", (), [0])

    def _get_indices(self, indices: Indices) -> list[int]:
        lanes = range(self.num_envs)
        return list(lanes) if indices is None else [lanes[index] for index in np.ravel(indices)]  # type: ignore[arg-type]

    def has_attr(self, attr_name: str) -> bool:
        return all(self.each("has_attr", (attr_name,), [0]))

    def get_attr(self, attr_name: str, indices: Indices = None) -> list[Any]:
        return self.each("get_attr", (attr_name,), self._get_indices(indices))

    def set_attr(self, attr_name: str, value: Any, indices: Indices = None) -> None:
        self.each("set_attr", (attr_name, value), self._get_indices(indices))

    def env_method(self, method_name: str, *args: Any, indices: Indices = None, **keywords: Any) -> list[Any]:
        return self.each("call", (method_name, args, keywords), self._get_indices(indices))

    def env_is_wrapped(self, wrapper_class: type, indices: Indices = None) -> list[bool]:
        lanes = self._get_indices(indices)
        # This class does a Monitor's job where there is none.
        return [True] * len(lanes) if wrapper_class.__name__ == "Monitor" else self.each("has", (wrapper_class,), lanes)

    def get_images(self) -> list[Any]:
        return self.env_method("render")

    def render(self, mode: str | None = None) -> Any:
        """What the first lane renders."""
        return self.env_method("render", indices=0)[0]

    @property
    def render_mode(self) -> Any:
        return self.get_attr("render_mode", 0)[0]

    @property
    def metadata(self) -> Any:
        return self.get_attr("metadata", 0)[0]

    @property
    def unwrapped(self) -> "VecEnv":
        return self

    def getattr_depth_check(self, name: str, already_found: bool) -> str | None:
        return f"{type(self).__module__}.{type(self).__name__}" if already_found and hasattr(self, name) else None
