"""Single Gymnasium environments as lanes, in this process or in workers."""

import dataclasses
import functools
import pickle
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import tallow_gym
from tallow_find import Recipe
from tallow_gym import GymLane
from tallow_lane import Json
from tallow_wrappers import is_a, layers

from tallow._errors import Refusal
from tallow._native import Envs
from tallow._spaces import row, stack
from tallow._vec_env import Step, VecEnv


class LiveLane(GymLane):
    """An environment that the user holds."""

    probe_seed = None

    def __init__(self, env: Any, adapts: bool, masks_in_info: bool) -> None:
        super().__init__(env, adapts, masks_in_info)
        # The seed, which may be `None`, that the next seeded reset gets in place of Tallow's own.
        self.next_seed: list[int | None] = []

    def reset(self, seed: int | None, is_alone: bool) -> bytes:
        return super().reset(self.next_seed.pop() if seed is not None and self.next_seed else seed, is_alone)

    def restore(self, state: Any, is_alone: bool) -> bytes:
        self.next_seed, self.latest = [], None
        return super().restore(state, is_alone)


def dumps(value: Any) -> bytes:
    """Unlike `pickle`, this takes along the classes of a script or a notebook."""
    import cloudpickle

    return bytes(cloudpickle.dumps(value))


def pickled_factory(made_by: Any, masks_in_info: bool) -> str:
    """What a worker needs to make lanes from a function, or from an ID's registration."""
    try:
        factory = dumps(functools.partial(make_lane, made_by, masks_in_info))
    except Exception as error:
        raise Refusal(f"workers cannot be sent {made_by!r} ({error}); a live object stays in this process") from error
    return pickle.dumps((sys.path, factory)).hex()


def make_lane(made_by: Any, masks_in_info: bool, env: Json, _: None, others: list[GymLane]) -> GymLane:
    return tallow_gym.make_lane(env | {"masks_in_info": masks_in_info}, None, others, Recipe.of(made_by, env["args"]))


def has_attr(env: Any, name: str) -> bool:
    return any(hasattr(layer, name) for layer in layers(env))


def get_attr(env: Any, name: str) -> Any:
    return getattr(next((layer for layer in layers(env) if hasattr(layer, name)), env), name)


def set_attr(env: Any, name: str, value: Any) -> None:
    setattr(next((layer for layer in layers(env) if hasattr(layer, name)), layers(env)[-1]), name, value)


def call(env: Any, name: str, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    return get_attr(env, name)(*args, **keywords)


def has(env: Any, kind: type) -> bool:
    return any(isinstance(layer, kind) for layer in layers(env))


def is_monitored(env: Any) -> bool:
    return any(is_a(layer, "Monitor") or is_a(layer, "RecordEpisodeStatistics") for layer in layers(env))


def of_env(method: str, args: tuple[Any, ...], lane: GymLane, _: int) -> Any:
    return globals()[method](lane.env, *args)


def spaces_of(lane: GymLane, _: int) -> Any:
    return lane.spaces


def reset(seed: int | None, options: Any, lane: GymLane, index: int) -> Any:
    own = options[index] if isinstance(options, list) else options
    seed = None if seed is None else seed + index
    lane.first = lane.env.reset(seed=seed, options=own) if own else lane.reset_env(seed)
    return lane.first


def step(actions: Any, lane: GymLane, index: int) -> Any:
    lane.latest = lane.env.step(row(actions, index))
    if lane.latest[2] or lane.latest[3]:
        lane.reset_env(None)
    return latest(lane, index)


def latest(lane: GymLane, _: int) -> tuple[Any, float, bool, dict[str, Any]]:
    """A lane's latest step, as a `VecEnv` reports it."""
    obs, reward, terminated, truncated, info = lane.latest or (lane.first[0], 0.0, False, False, lane.first[1])
    info = {**(info or {}), "TimeLimit.truncated": bool(truncated and not terminated)}
    if terminated or truncated:
        info["terminal_observation"], obs = obs, lane.first[0]
    return obs, tallow_gym.as_reward(reward), bool(terminated or truncated), info


def latest_episode(lane: GymLane, _: int) -> Any:
    return lane.latest[4].get("episode")


def in_worker(function: Callable[[GymLane, int], Any], wanted: set[int], lanes: Any, first: int) -> Any:
    return {index: function(lane, index) for index, lane in enumerate(lanes, first) if index in wanted}


class LaneEnvs(VecEnv):
    """The `lanes` in this process or, if there are none, those in the workers of `native`."""

    def __init__(self, native: Envs, lanes: list[LiveLane]) -> None:
        self.native, self.lanes = native, lanes
        super().__init__(native.lanes, *self.apply(spaces_of, [0])[0])

    @property
    def envs(self) -> list[Any]:
        if not self.lanes:
            raise AttributeError("these environments are in worker processes; use get_attr() and env_method()")
        return [lane.env for lane in self.lanes]

    def apply(self, function: Callable[[GymLane, int], Any], indices: list[int] | None = None) -> list[Any]:
        indices = list(range(self.native.lanes)) if indices is None else indices
        if self.lanes:
            return [function(self.lanes[index], index) for index in indices]
        answers = self.native.call(dumps(functools.partial(in_worker, function, set(indices))))
        found = {index: answer for pickled in answers for index, answer in pickle.loads(pickled).items()}
        return [found[index] for index in indices]

    def each(self, method: str, args: tuple[Any, ...], indices: list[int]) -> list[Any]:
        return self.apply(functools.partial(of_env, method, args), indices)

    def restart(self, seed: int | None, options: Any) -> Any:
        obs, infos = zip(*self.apply(functools.partial(reset, seed, options)), strict=True)
        self.reset_infos = list(infos)
        return stack(self.observation_space, obs)

    def advance(self, actions: Any) -> Step:
        return self.gather(functools.partial(step, actions))

    def gather(self, function: Callable[[GymLane, int], Any]) -> Step:
        obs, rewards, ended, infos = zip(*self.apply(function), strict=True)
        return stack(self.observation_space, obs), np.array(rewards), np.array(ended), list(infos)

    def close(self) -> None:
        self.native.close()
        for lane in self.lanes:
            lane.close()


def registration(env_id: str) -> Any:
    """An ID's entry in the registry, in a form that a worker can use even if this script has made it."""
    module, _, name = env_id.rpartition(":")
    if module:
        __import__(module)
    recipe = Recipe(name, {}, None)
    return dataclasses.replace(recipe.spec, entry_point=recipe.factory) if recipe.factory else recipe.spec
