"""A Gymnasium environment as a lane."""

import contextlib
import importlib
import importlib.metadata
import inspect
import os
import sys
from typing import Any

import gymnasium
import numpy as np
import tallow_spaces
from tallow_lane import OVER, TERMINATED, TRUNCATED, Refusal, unknown


def is_registered(env_id: str) -> bool:
    return any(env_id in (known, known.rpartition("-v")[0]) for known in gymnasium.registry)


def load_plugins() -> None:
    """Installed packages announce their environments through entry points, which Gymnasium no longer loads."""
    for entry in importlib.metadata.entry_points(group="gymnasium.envs"):
        try:
            register = entry.load()
            if callable(register):
                register()
        except Exception as error:
            print(f"warning: the Gymnasium plugin {entry.name} failed to load: {error!r}")
    with contextlib.suppress(ImportError):
        importlib.import_module("ale_py")


def import_named(module_name: str) -> Any:
    if module_name.endswith(".py") or not all(part.isidentifier() for part in module_name.replace("-", "_").split(".")):
        raise Refusal(f"`{module_name}` is not a module's name; for envs/maze.py, write gym:envs.maze:NAME")
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    try:
        return importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise
        where = f"in {os.getcwd()}, on PYTHONPATH, or installed for {sys.executable}"
        raise Refusal(f"no Python module `{module_name}` is {where}") from error


def make(name: str, args: dict[str, Any]) -> Any:
    module_name, _, env_id = name.rpartition(":")
    members = vars(import_named(module_name)) if module_name else {}
    if callable(factory := members.get(env_id)):
        # Gymnasium's two usual arguments are applied from outside if the factory does not name them.
        own_args, parameters = dict(args), inspect.signature(factory).parameters
        limit = None if "max_episode_steps" in parameters else own_args.pop("max_episode_steps", None)
        takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
        mode = None if takes_any or "render_mode" in parameters else own_args.pop("render_mode", None)
        env = factory(**own_args)
        if mode is not None:
            getattr(env, "unwrapped", env).render_mode = mode
        return env if limit is None else gymnasium.wrappers.TimeLimit(env, limit)
    if not is_registered(env_id):
        load_plugins()
    if not is_registered(env_id):
        callables = [member for member, value in members.items() if callable(value)]
        raise unknown("Gymnasium environment", env_id, [*gymnasium.registry, *callables])
    return gymnasium.make(env_id, **{"disable_env_checker": True} | args)


class GymLane:
    instances: list[Any] = []

    def __init__(self, name: str, args: dict[str, Any]) -> None:
        try:
            self.env = make(name, args)
        except gymnasium.error.DependencyNotInstalled as error:
            raise Refusal(f"{error} (for {sys.executable})") from error
        instance = getattr(self.env, "unwrapped", self.env)
        if any(instance is other for other in self.instances):
            raise Refusal(f"`{name}` returned the same environment twice; it must make a new one each time")
        self.instances.append(instance)
        self.takes_seed = bool(inspect.signature(self.env.reset).parameters)
        obs, obs_shown, self.encode = tallow_spaces.observations(self.env.observation_space)
        action, action_shown, self.decode = tallow_spaces.actions(self.env.action_space)
        self.description = {"spaces": {"obs": obs, "action": action, "presentation": obs_shown | action_shown}}

    def reset(self, seed: int | None) -> bytes:
        result = self.env.reset(seed=seed) if self.takes_seed else self.env.reset()
        if not isinstance(result, tuple) or len(result) != 2:
            raise TypeError("reset() must return (observation, info), as in Gymnasium")
        return self.encode(result[0])

    def step(self, action: Any) -> tuple[bytes, float, float, int]:
        result = self.env.step(self.decode(action))
        if not isinstance(result, tuple | list) or len(result) != 5 or result[1] is None:
            raise TypeError("step() must return (observation, reward, terminated, truncated, info), as in Gymnasium")
        obs, reward, terminated, truncated, _ = result
        reward = reward if isinstance(reward, float) else float(np.asarray(reward).item())
        return (
            self.encode(obs),
            reward,
            reward,
            TERMINATED | OVER if terminated else TRUNCATED | OVER if truncated else 0,
        )

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()
