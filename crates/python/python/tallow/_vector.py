"""Environments that are vectorised already: Stable-Baselines3's, Gymnasium's and EnvPool's."""

import copy
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tallow_info
from gymnasium import spaces
from tallow_actions import decoder
from tallow_gym import GymLane
from tallow_lane import OVER, TERMINATED, TRUNCATED, VOID
from tallow_worker import Worker, packed_report

from tallow._errors import Refusal
from tallow._spaces import row
from tallow._vec_env import Step, VecEnv


def info_of(infos: Mapping[str, Any], lane: int) -> dict[str, Any]:
    """Gymnasium has an array for each key, and under `_key` whether each lane gave it."""
    given = (key for key in infos if not key.startswith("_") and (f"_{key}" not in infos or infos[f"_{key}"][lane]))
    return {
        key: info_of(value, lane) if isinstance(value, Mapping) else value[lane] if np.ndim(value) else value
        for key, value in ((key, infos[key]) for key in given)
    }


class Infos(Sequence[dict[str, Any]]):
    """Each lane's `info`, made once it is asked for."""

    def __init__(self, infos: Mapping[str, Any], lanes: int) -> None:
        self.infos, self.lanes, self.made = infos, range(lanes), dict[int, dict[str, Any]]()

    def __len__(self) -> int:
        return len(self.lanes)

    def __getitem__(self, lane: Any) -> Any:
        if (lane := self.lanes[lane]) not in self.made:
            self.made[lane] = info_of(self.infos, lane)
        return self.made[lane]


class GymnasiumVector(VecEnv):
    """A `VectorEnv`. If it resets a step late, it shows an episode's last observation, and that step is `void`."""

    def __init__(self, env: Any) -> None:
        if getattr(env, "is_async", False):
            raise Refusal("an EnvPool must step all its lanes together; leave out its `batch_size`")
        super().__init__(env.num_envs, env.single_observation_space, env.single_action_space)
        # Vector environments of one class may share their metadata, so an attribute is surer.
        mode = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode", "NextStep")
        self.env, self.mode = env, getattr(mode, "value", mode)
        self.void = self.waiting = np.zeros(env.num_envs, bool)

    def restart(self, seed: int | None, options: Any) -> Any:
        # An EnvPool has its seed from when it is made.
        given = {"seed": None if hasattr(self.env, "is_async") else seed, "options": options}
        obs, infos = self.env.reset(**{key: value for key, value in given.items() if value is not None})
        self.reset_infos, self.waiting = Infos(infos, self.num_envs), np.zeros(self.num_envs, bool)
        return obs

    def advance(self, actions: Any) -> Step:
        obs, rewards, terminated, truncated, found = self.env.step(actions)
        ended, infos = np.logical_or(terminated, truncated), Infos(found, self.num_envs)
        self.reset_infos = Infos(found, self.num_envs)
        for lane in np.flatnonzero(ended).tolist():
            last = found["final_obs"][lane] if self.mode == "SameStep" else copy.deepcopy(row(obs, lane))
            info = infos.made[lane] = infos[lane].get("final_info", {}) if self.mode == "SameStep" else infos[lane]
            info |= {"terminal_observation": last, "TimeLimit.truncated": not terminated[lane]}
        if self.mode == "NextStep":
            self.void, self.waiting = self.waiting, ended
        elif self.mode == "Disabled" and ended.any():
            rewards, (obs, found) = np.array(rewards), self.env.reset(options={"reset_mask": ended})
            self.reset_infos = Infos(found, self.num_envs)
        return obs, np.asarray(rewards), ended, infos

    def each(self, method: str, args: tuple[Any, ...], indices: list[int]) -> list[Any]:
        inner = self.env.unwrapped
        if method in ("has", "is_monitored") or (method == "has_attr" and not hasattr(inner, "call")):
            return [False] * len(indices)
        if not hasattr(inner, "call"):
            return [getattr(self.env, args[0])] * len(indices)
        if method == "set_attr":
            values = [args[1] if lane in indices else old for lane, old in enumerate(inner.get_attr(args[0]))]
            return [inner.set_attr(args[0], values)]
        if method == "call":
            answers = inner.call(args[0], *args[1], **args[2])
        else:
            answers = inner.call("has_wrapper_attr" if method == "has_attr" else "get_wrapper_attr", args[0])
        return [answers[lane] for lane in indices]

    def close(self) -> None:
        self.env.close()


class Member:
    """One lane of a `VecEnv`, as far as describing it and finding its masks needs one."""

    def __init__(self, env: Any) -> None:
        self.vector, self.observation_space, self.action_space = env, env.observation_space, env.action_space
        self.lane, self.masks = 0, list[Any]()
        if hasattr(env, "has_attr") and env.has_attr("action_masks"):
            self.action_masks = self.mask

    def mask(self) -> Any:
        self.masks = self.masks or list(self.vector.env_method("action_masks"))
        return self.masks[self.lane]

    def reset(self) -> tuple[Any, Any]:
        return row(self.vector.reset(), 0), self.vector.unwrapped.reset_infos[0]


class VectorWorker(Worker):
    """Answers for all the lanes of a `VecEnv` at once."""

    def __init__(self, env: Any, adapts: bool, masks_in_info: bool) -> None:
        super().__init__()
        self.env, self.member = env, Member(env)
        self.lane = GymLane(self.member, adapts, masks_in_info)
        self.lanes = [self.lane]
        self.advance = env.advance if isinstance(env, VecEnv) else env.step
        self.decode = decoder(env.action_space, is_batch=True)[1]
        is_box = isinstance(env.observation_space, spaces.Box)
        # The shape of a batch, if that is just rows of numbers.
        is_plain = is_box and not (self.lane.masks or self.lane.observations.of_images)
        self.plain = (env.num_envs, *env.observation_space.shape) if is_plain else None
        self.next_seed: list[int | None] = []
        self.latest: Any = None
        # Scores are in the environment's own units, whatever `VecNormalize` makes of them.
        self.normalizer = next((layer for layer in wrappers(env) if hasattr(layer, "get_original_reward")), None)

    def method(self, name: str) -> Any:
        if not (hasattr(self.env, "has_attr") and self.env.has_attr(name)):
            return None
        return lambda *args: self.env.env_method(name, *args, indices=[0])[0]

    def encode(self, obs: Any, lane: int, info: Any, flags: int = 0) -> bytes:
        self.member.lane, masks = lane, self.lane.masks
        if masks is None:
            return self.lane.encode(obs)
        # The method already describes the next episode, and so says nothing of this one's end.
        is_stale = flags and hasattr(self.member, "action_masks") and getattr(self.env, "mode", "") != "NextStep"
        return self.lane.encode_masked(masks, obs, info, TERMINATED if is_stale else flags)

    def reset(self, payload: bytes) -> bytes:
        if (seed := self.next_seed.pop() if self.next_seed else json.loads(payload)[0]) is not None:
            self.env.seed(seed)
        obs = self.env.reset() if not isinstance(self.env, VecEnv) else self.env.restart(seed, None)
        self.member.masks, infos = [], self.env.unwrapped.reset_infos
        return b"".join(self.encode(row(obs, lane), lane, infos[lane]) for lane in range(self.env.num_envs))

    def step(self, payload: bytes) -> bytes:
        count = self.env.num_envs
        actions = self.decode(np.frombuffer(payload, "<f4").reshape(count, -1))
        obs, rewards, ended, infos = self.latest = self.advance(actions)
        self.member.masks, finished = [], np.flatnonzero(ended).tolist()
        flags, firsts, lasts = getattr(self.env, "void", False) * np.full(count, VOID, np.uint8), [], {}
        for lane in finished:
            info = infos[lane]
            flags[lane] = own = OVER | (TRUNCATED if info.get("TimeLimit.truncated") else TERMINATED)
            last = info["terminal_observation"] if own & TRUNCATED else info.get("terminal_observation", row(obs, lane))
            lasts[lane] = self.encode(last, lane, info, own)
            waits = TERMINATED if getattr(self.env, "mode", "") == "NextStep" else 0
            first = self.encode(row(obs, lane), lane, self.env.unwrapped.reset_infos[lane], waits)
            firsts += [packed_report(tallow_info.numbers(info)), first]

        if type(obs) is np.ndarray and obs.shape == self.plain:
            rows = np.array(obs, np.float32, order="C").reshape(count, -1).view(np.uint8)
            for lane, last in lasts.items():
                rows[lane] = np.frombuffer(last, np.uint8)
        else:
            each = (lasts.get(lane) or self.encode(row(obs, lane), lane, infos[lane]) for lane in range(count))
            rows = np.frombuffer(b"".join(each), np.uint8).reshape(count, -1)
        scores = self.normalizer.get_original_reward() if self.normalizer else rewards
        columns = [np.asarray(rewards, "<f4"), np.asarray(scores, "<f8"), flags]
        columns = [column.reshape(count, 1).view(np.uint8) for column in columns]
        return b"".join([np.hstack([*columns, rows]).tobytes(), *firsts])

    def rest(self, payload: bytes) -> bytes:
        return b"no"

    def save(self, payload: bytes) -> bytes:
        return b"null"

    def restore(self, payload: bytes) -> bytes:
        """No lane can be played again by itself."""
        return b""

    def picture(self) -> Any:
        return self.env.get_images()[0]


def wrappers(env: Any) -> list[Any]:
    """Each of Stable-Baselines3's vector wrappers from the outside in, and then what they wrap."""
    return [env, *wrappers(vars(env)["venv"])] if "venv" in vars(env) else [env]
