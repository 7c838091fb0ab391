"""The task of `habits.py`, with its cue shown and named in other ways. The best return is always 10."""

from typing import ClassVar

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from habits import Cue


def stripe(shape, axis, low, high, dtype):
    """An image whose cue is a bright third along one axis."""

    def draw(cue):
        image = np.full(shape, low, dtype)
        np.moveaxis(image, axis, 0)[cue * shape[axis] // 3 : (cue + 1) * shape[axis] // 3] = high
        return image

    return draw


def beside_text(draw):
    return lambda cue: {"view": {"camera": draw(cue)}, "mission": "go", "speed": np.ones(2, np.float32), "gear": 3}


BYTES = spaces.Box(0, 255, (7, 7, 3), np.uint8)
SHOWN = {
    "vector": (Cue.observation_space, lambda cue: np.eye(3, dtype=np.float32)[cue]),
    "floats": (spaces.Box(0, 255, (9, 9, 3)), stripe((9, 9, 3), 0, 20.25, 250.5, np.float32)),
    "fractions": (spaces.Box(0, 1, (1, 36, 36)), stripe((1, 36, 36), 1, 0.1, 0.9, np.float32)),
    "codes": (BYTES, stripe((7, 7, 3), 0, 1, 2, np.uint8)),
    "signs": (spaces.Box(-1, 1, (6, 7), np.int8), stripe((6, 7), 0, -1, 1, np.int8)),
    "last": (spaces.Box(0, 1, (6, 7, 12), np.uint8), stripe((6, 7, 12), 0, 0, 1, np.uint8)),
    "first": (spaces.MultiBinary((12, 8, 8)), stripe((12, 8, 8), 1, 0, 1, np.int8)),
    "pair": (spaces.Tuple([spaces.Discrete(3, start=1), spaces.Box(0, 9, (1,))]), lambda cue: (cue + 1, [1.0])),
    "indices": (spaces.MultiDiscrete([2, 3], start=[5, 0]), lambda cue: np.array([6, cue])),
    "dict": (
        spaces.Dict(
            view=spaces.Dict(camera=BYTES),
            mission=spaces.Text(9),
            speed=spaces.Box(0, 2, (2,)),
            gear=spaces.Discrete(5),
        ),
        beside_text(stripe((7, 7, 3), 1, 0, 200, np.uint8)),
    ),
}
# Each space, and the share of an action that names a cue.
TAKEN = {
    "index": (spaces.Discrete(3), lambda action, cue: action == cue),
    "grid": (
        spaces.MultiDiscrete([[3, 3], [3, 4]], start=[[0, -1], [5, 0]], dtype=np.int32),
        lambda action, cue: np.mean(action - [[0, -1], [5, 0]] == cue),
    ),
    "bits": (spaces.MultiBinary(3), lambda action, cue: np.mean(action == np.eye(3)[cue])),
    "mixed": (
        spaces.Dict(z=spaces.Discrete(3), a=spaces.Tuple([spaces.Box(-1, 3, (1,), np.int16), spaces.MultiBinary(1)])),
        lambda action, cue: np.mean([action["z"] == cue, action["a"][0][0] == cue, action["a"][1][0] == cue % 2]),
    ),
}


class Shaped(Cue):
    def __init__(self, shown="vector", taken="index"):
        super().__init__()
        (self.observation_space, self.render_cue), (self.action_space, self.judge) = SHOWN[shown], TAKEN[taken]

    def show(self):
        self.cue = self.draw()
        return self.render_cue(self.cue)

    def step(self, action):
        assert self.action_space.contains(action), action
        self.steps += 1
        reward = float(self.judge(action, self.cue))
        return self.show(), reward, self.steps == self.length, False, {}


class Masked(Cue):
    """The cue itself may be illegal, and then the next choice pays. Only the mask says so."""

    FAULTS: ClassVar = {"short": [1, 1], "empty": [0, 0, 0], "penalties": [0, 0, -np.inf]}

    def __init__(self, place="method", fault=None):
        super().__init__()
        self.place, self.fault = place, fault
        if place == "method":
            self.action_masks = self.mask
        elif place == "key":
            self.observation_space = spaces.Dict(observation=Cue.observation_space, action_mask=spaces.Box(0, 1, (3,)))

    def mask(self):
        assert self.steps < self.length, "no action follows the end"
        return self.FAULTS.get(self.fault, self.legal) if self.steps == 7 else self.legal

    def shown(self, obs, info):
        self.legal = np.arange(3) != self.np_random.integers(3)
        if self.steps < self.length and self.place == "info" and not (self.fault == "missing" and self.steps == 7):
            info["action_mask"] = self.mask()
        if self.place == "key":
            obs = {"observation": obs, "action_mask": self.legal.astype(np.float32)}
        return obs, info

    def reset(self, seed=None, options=None):
        self.total = 0
        return self.shown(*super().reset(seed=seed))

    def step(self, action):
        assert self.legal[action], "an illegal action"
        reward = float(action == (self.cue if self.legal[self.cue] else (self.cue + 1) % 3))
        obs, _, ended, _, _ = super().step(action)
        self.total += reward
        numbers = {"is_success": np.bool_(self.total == 10), "costs": {"fuel": np.array([2.5])}, "note": "text"}
        obs, info = self.shown(obs, numbers)
        return obs, reward, ended, False, info


class Doubled(gym.RewardWrapper):
    def __init__(self, env, times=2):
        super().__init__(env)
        self.times = times

    def reward(self, reward):
        return self.times * reward
