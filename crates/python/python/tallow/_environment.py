"""From whatever the user gives as `env` to lanes that Tallow steps."""

import functools
import json
from collections.abc import Callable
from typing import Any

import gymnasium
import tallow_wrappers
from tallow_find import Recipe
from tallow_lane import Json
from tallow_worker import Worker

from tallow import _lanes
from tallow._arguments import plain
from tallow._errors import Refusal
from tallow._lanes import LaneEnvs, LiveLane
from tallow._native import NATIVE_ENVS, Envs
from tallow._vec_env import Step, VecEnv
from tallow._vector import GymnasiumVector, VectorWorker, wrappers

KINDS = "an ID, a Gymnasium environment, a function that makes one, a VectorEnv, an EnvPool or a VecEnv"
# These change nothing that a policy sees or earns.
BYSTANDERS = {"Monitor", "RecordEpisodeStatistics", "RecordVideo", "HumanRendering", "RenderCollection"}


def is_live(env: Any) -> bool:
    return not isinstance(env, type) and hasattr(env, "step") and hasattr(env, "observation_space")


def name_of(env: Any) -> tuple[str, Json]:
    """The name and the arguments from which the program would make the same environment, if it could."""
    spec = getattr(env, "spec", None) if isinstance(env, gymnasium.Env) else None
    if spec is None or spec.id not in gymnasium.registry:
        return "", {}
    usual = gymnasium.registry[spec.id]
    try:
        args = {key: value for key, value in spec.kwargs.items() if key != "render_mode"}
        args = {key: value for key, value in args.items() if key not in usual.kwargs or usual.kwargs[key] != value}
        args |= (
            {"max_episode_steps": spec.max_episode_steps} if spec.max_episode_steps != usual.max_episode_steps else {}
        )
        is_portable = json.loads(json.dumps(args, allow_nan=False)) == args
    except (TypeError, ValueError):
        return "", {}
    is_bare = all(wrapper.name in BYSTANDERS for wrapper in spec.additional_wrappers)
    return (f"gym:{spec.id}", args) if is_portable and is_bare else ("", {})


class Environment:
    """An `env`, which is described first, and opened once the settings that depend on its name are known."""

    native: Envs

    def __init__(self, env: Any, args: Json | None, masks_in_info: bool, prefers_native: bool = False) -> None:
        self.given, self.masks_in_info, self.args = env, masks_in_info, dict(args or {})
        self.made_by: Any = None
        self.lanes: list[LiveLane] = []
        self.vector: VectorWorker | None = None
        if isinstance(env, str):
            is_own = env.startswith(("gym:", "atari:")) or (
                env in NATIVE_ENVS and (prefers_native or env not in gymnasium.registry)
            )
            self.name = env if is_own else f"gym:{env}"
            if not is_own or env.removeprefix("gym:") in gymnasium.registry and env.startswith("gym:"):
                self.made_by = _lanes.registration(env.removeprefix("gym:"))
        elif is_live(env):
            if args:
                raise Refusal("`env_args` are for an ID or a function; this environment has been made already")
            self.name, self.args = name_of(next(iter(self.singles()), None))
        elif callable(env):
            self.name = f"gym:{getattr(env, '__module__', '__main__')}:{getattr(env, '__qualname__', 'factory')}"
            self.made_by = env
        else:
            raise Refusal(f"`env` must be {KINDS}, not {env!r:.80}")

    def singles(self) -> list[Any]:
        """The environments that a live object consists of, if they can be stepped one by one."""
        env = self.given
        if type(env).__name__ == "DummyVecEnv" and type(env).__module__.startswith("stable_baselines3."):
            return [] if any(env._options) else list(env.envs)
        if isinstance(env, LaneEnvs):
            return [lane.env for lane in env.lanes]
        return [] if hasattr(env, "num_envs") else [env]

    @property
    def count(self) -> int | None:
        """The number of lanes, if that is not for the settings to say."""
        return getattr(self.given, "num_envs", 1) if is_live(self.given) else None

    def config(self) -> Json:
        return {"env": self.name, "env_args": plain("env_args", self.args)} | (
            {"n_envs": self.count} if self.count else {}
        )

    def spec(self, settings: Json) -> Json:
        """How a policy file names it."""
        seed = settings["seed"] if settings["env_seed"] == "auto" else settings["env_seed"]
        how = {"seed": seed, "adapt": settings["adapt_env"], "masks_in_info": self.masks_in_info}
        return {
            "name": self.name,
            "args": json.loads(json.dumps(self.args, default=lambda array: array.tolist())),
        } | how

    def bring_here(self) -> None:
        """Makes one copy in this process, where it steps faster than in a worker."""
        if self.made_by is None:
            return
        is_drawn = not callable(self.made_by) and "rgb_array" in render_modes(self.made_by)
        made = Recipe.of(self.made_by, {}).make(({"render_mode": "rgb_array"} if is_drawn else {}) | self.args)
        made, normalized_by = tallow_wrappers.take_over_normalizing(made)
        self.lanes, self.made_by = [LiveLane(made, True, self.masks_in_info)], None
        self.lanes[0].normalized_by = normalized_by

    def source(self, adapts: bool) -> Any:
        """Where the native side gets its lanes from."""
        if self.made_by is not None:
            return _lanes.pickled_factory(self.made_by, self.masks_in_info)
        if is_live(self.given):
            self.lanes = [LiveLane(env, adapts, self.masks_in_info) for env in self.singles()]
        worker = Worker()
        if self.lanes:
            worker.lanes += self.lanes
        elif is_live(self.given):
            is_gymnasium = hasattr(self.given, "single_observation_space")
            vector = GymnasiumVector(self.given) if is_gymnasium else self.given
            worker = self.vector = VectorWorker(vector, adapts, self.masks_in_info)
        else:
            return None
        worker.load(b"gym")
        worker.owns_process = False
        return worker.verbs() | {b"M": worker.describe}, self.count or 1

    def seed(self, seed: int | None) -> None:
        """Gives lane i of a live environment `seed + i` at its next reset. `None` leaves it its own randomness."""
        own = getattr(self.given, "_seeds", None) if seed is None and self.lanes else None
        for index, lane in enumerate(self.lanes):
            lane.next_seed = [own[index] if own else None if seed is None else seed + index]
        if own:
            self.given._reset_seeds()
        if self.vector:
            self.vector.next_seed = [seed]

    @functools.cached_property
    def own_lanes(self) -> LaneEnvs:
        if not self.lanes and not self.name.startswith("gym:"):
            raise Refusal(f"{self.name} is no Gymnasium environment; use tallow.evaluate(), or train on a `gym:` ID")
        return LaneEnvs(self.native, self.lanes)

    def vec_env(self) -> Any:
        """The lanes as Stable-Baselines3 would show them."""
        is_users = hasattr(self.given, "env_is_wrapped") and not isinstance(self.given, VecEnv)
        env = self.given if is_users else self.vector.env if self.vector else self.own_lanes
        if isinstance(env, VecEnv):
            env.on_use = self.native.break_episodes
            env.introduce()
        return env

    def spaces(self) -> tuple[Any, Any] | None:
        """The environment's own, if they are at hand."""
        lane = self.vector.lane if self.vector else next(iter(self.lanes), None)
        return lane.spaces if lane else None

    def normalizer(self) -> Any:
        """The `VecNormalize` around it."""
        return self.vector.normalizer if self.vector else None

    def normalizes(self) -> bool:
        """Whether it has a normalising wrapper whose job Tallow has not taken over."""
        layers = tallow_wrappers.layers(self.lanes[0].env if self.lanes else self.given)
        names = ("NormalizeObservation", "NormalizeReward")
        return bool(self.normalizer()) or any(tallow_wrappers.is_a(layer, name) for layer in layers for name in names)

    def latest(self) -> Step:
        """The latest step of training."""
        if self.vector is None:
            return self.own_lanes.gather(_lanes.latest)
        obs, rewards, ended, infos = self.vector.latest
        return obs, rewards, ended, list(infos)

    @functools.cached_property
    def monitor(self) -> Callable[[list[int]], list[Any]] | None:
        """Gives what the user's own Monitor says of the episodes that have just ended in some lanes."""
        if vector := self.vector:
            inner = wrappers(vector.env)
            is_monitored = any(tallow_wrappers.is_a(layer, "VecMonitor") for layer in inner) or has_monitor(vector.env)
            return (lambda lanes: [vector.latest[3][lane].get("episode") for lane in lanes]) if is_monitored else None
        if (self.lanes or self.made_by is not None) and self.own_lanes.each("is_monitored", (), [0])[0]:
            return functools.partial(self.own_lanes.apply, _lanes.latest_episode)
        return None


def has_monitor(env: Any) -> bool:
    return not isinstance(env, VecEnv) and hasattr(env, "has_attr") and bool(env.has_attr("get_episode_rewards"))


def render_modes(spec: Any) -> Any:
    entry = spec.entry_point
    entry = gymnasium.envs.registration.load_env_creator(entry) if isinstance(entry, str) else entry
    return getattr(entry, "metadata", {}).get("render_modes", [])
