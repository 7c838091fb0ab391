"""A Gymnasium environment as a lane."""

import contextlib
import copy
import functools
import inspect
import random
import sys
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
import tallow_info
import tallow_wrappers
from tallow_actions import Actions
from tallow_find import Recipe, wrap
from tallow_generators import Generators, seed_globals, without_entropy
from tallow_lane import OVER, TERMINATED, TRUNCATED, Json, Refusal
from tallow_masks import Masks
from tallow_observations import MASK, WHOLE, Observations, mask_path

STEP_RULE = "step() must return (observation, reward, terminated, truncated, info), as in Gymnasium"
SEQUENCES, NUMBERS = (tuple, list), (float, int)


def as_flag(name: str, value: Any) -> bool:
    flag = np.asarray(False if value is None else value)
    if flag.size != 1 or flag.dtype.kind not in "biuf" or flag.item() not in (0, 1):
        raise TypeError(f"`{name}` must be true or false, but it is {value!r:.80}; {STEP_RULE}")
    return bool(flag.item())


def as_reward(value: Any) -> float:
    reward = np.asarray(value)
    if reward.size != 1 or reward.dtype.kind not in "biuf":
        raise TypeError(f"the reward must be a single number, but it is {value!r:.80}; {STEP_RULE}")
    return float(reward.item())


def make_lane(env: Json, stored: Json | None, others: list["GymLane"], recipe: Recipe | None = None) -> "GymLane":
    name = env["name"].removeprefix("gym:")
    seed_globals(env["seed"])
    recipe = recipe or Recipe(name, env["args"], stored)
    # Again, since the first copy's module has only now been imported, and may have drawn or brought in PyTorch.
    if env["adapt"]:
        seed_globals(env["seed"])
    try:
        with without_entropy(env["seed"]) if env["adapt"] else contextlib.nullcontext():
            made = functools.reduce(wrap, env.get("wrappers", []), recipe.make(copy.deepcopy(recipe.args)))
    except gymnasium.error.DependencyNotInstalled as error:
        raise Refusal(f"{error} (for {sys.executable})") from error
    if any(getattr(made, "unwrapped", made) is other.core for other in others):
        raise Refusal(f"`{name}` returned the same environment twice; it must make a new one each time")
    made, normalized_by = tallow_wrappers.take_over_normalizing(made) if env["adapt"] else (made, None)
    lane = GymLane(made, env["adapt"], env["masks_in_info"])
    lane.normalized_by, lane.notices = normalized_by, recipe.notices
    return lane


class GymLane:
    # The seed of the reset that looks for a mask.
    probe_seed: int | None = 0

    def __init__(self, env: Any, adapts: bool, masks_in_info: bool) -> None:
        self.env, self.core, self.notices = env, getattr(env, "unwrapped", env), list[str]()
        self.normalized_by: str | None = None
        self.takes_seed = bool(inspect.signature(self.env.reset).parameters)
        self.spaces = (self.env.observation_space, self.env.action_space)
        self.actions = Actions(self.env.action_space, adapts)
        seeks_masks = adapts and self.actions.choices > 0
        path, self.reads_info = mask_path(env.observation_space) if seeks_masks else None, seeks_masks and masks_in_info
        self.observations = Observations.of(self.env.observation_space, adapts, path)
        self.encode, self.decode = self.observations.encode, self.actions.decode
        if isinstance(self.core, gymnasium.Env) and self.core._np_random is None:
            self.core._np_random = np.random.default_rng(self.probe_seed)
        self.generators, self.adapts = Generators(tallow_wrappers.layers(self.env)), adapts
        # The episode's seed, and the generators' states before its reset.
        self.start: tuple[int | None, list[Any]] = (None, [])
        # The latest mask, and what `reset` and `step` last returned.
        self.mask: Any = None
        self.first: Any = None
        self.latest: Any = None
        self.masks = self.find_masks(path) if seeks_masks else None

    def find_masks(self, path: tuple[Any, ...] | None) -> Masks | None:
        if path is not None:
            return Masks.in_observation(self.actions, self.env.observation_space, path)
        if masks := Masks.from_method(self.actions, self.env):
            return masks
        info = self.reset_env(self.probe_seed)[1] if self.reads_info else None
        return Masks.in_info(self.actions) if isinstance(info, Mapping) and MASK in info else None

    def describe(self) -> Json:
        obs, shown = self.observations.describe(self.masks.description if self.masks else None)
        action, forms = self.actions.describe()
        shown |= {"action": forms, "normalized_by": self.normalized_by}
        notices = list(self.notices)
        if left_out := ", ".join(part.label(WHOLE) for part in self.observations.left_out):
            notices.append(f"left out, as no network can read it: {left_out}")
        if self.masks:
            notices.append(f"only the actions that {self.masks.label} allows are taken")
        if self.normalized_by:
            notices.append(f"Tallow does the job of {self.normalized_by}, so the policy file holds the statistics")
        if type(self.core).__name__ == "AtariEnv" and self.spaces[0].shape[:2] == (210, 160):
            game = self.core._game.title().replace("_", "")
            notices.append(
                f"these are raw Atari frames; atari:{game} has the usual preprocessing, and learns far sooner"
            )
        return {
            "spaces": {"obs": obs, "action": action, "presentation": shown},
            "episode_limit": tallow_wrappers.episode_limit(self.env),
            "notices": notices,
        }

    def reset(self, seed: int | None, is_alone: bool) -> bytes:
        if seed is not None and self.adapts:
            self.generators.reseed(seed)
        self.start = (seed, self.generators.states(is_alone))
        obs, info = self.reset_env(seed)
        if seed is not None:
            self.generators = Generators(tallow_wrappers.layers(self.env))
        return self.encode(obs) if self.masks is None else self.encode_masked(self.masks, obs, info, 0)

    def reset_env(self, seed: int | None) -> tuple[Any, Any]:
        result = self.env.reset(seed=seed) if self.takes_seed else self.env.reset()
        if not isinstance(result, tuple) or len(result) != 2:
            raise TypeError("reset() must return (observation, info), as in Gymnasium")
        self.first = result
        return result

    def encode_masked(self, masks: Masks, obs: Any, info: Any, flags: int) -> bytes:
        self.mask = (
            masks.at_the_end(obs, info, bool(flags & TERMINATED)) if flags else masks.encode(masks.read(obs, info))
        )
        return self.observations.join(obs, self.mask.tobytes())

    def step(self, action: Any) -> tuple[bytes, float, float, int]:
        try:
            result = self.env.step(self.decode(action))
        except ValueError as error:
            if "values to unpack (expected 5" in str(error):
                raise TypeError(STEP_RULE) from error
            raise
        if not isinstance(result, SEQUENCES) or len(result) != 5 or result[1] is None:
            raise TypeError(STEP_RULE)
        obs, reward, terminated, truncated, info = self.latest = result
        if not isinstance(reward, NUMBERS):
            reward = as_reward(reward)
        if type(terminated) is not bool:
            terminated = bool(terminated) if type(terminated) is np.bool_ else as_flag("terminated", terminated)
        if type(truncated) is not bool:
            truncated = bool(truncated) if type(truncated) is np.bool_ else as_flag("truncated", truncated)
        flags = TERMINATED | OVER if terminated else TRUNCATED | OVER if truncated else 0
        if self.masks is not None:
            return self.encode_masked(self.masks, obs, info, flags), reward, reward, flags
        if self.reads_info and type(info) is dict and MASK in info:
            raise ValueError(f"step() returned info[{MASK!r}], but reset() did not, so the first action has no mask")
        return self.encode(obs), reward, reward, flags

    def report(self) -> list[tuple[str, float]]:
        return tallow_info.numbers(self.latest[4])

    def random_action(self, generator: random.Random) -> Any:
        return self.actions.draw(generator, self.mask)

    def save(self) -> Any:
        return self.start

    def restore(self, state: Any, is_alone: bool) -> bytes:
        seed, states = state
        self.generators = Generators(tallow_wrappers.layers(self.env))
        self.generators.restore(states, is_alone)
        return self.reset(seed, is_alone)

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        if hasattr(self.env, "close"):
            self.env.close()
