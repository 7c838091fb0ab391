"""Environments as people write them, for the tests of the bridge."""

import multiprocessing
import os
import subprocess
import sys
import time

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Counter(gym.Env):
    """Counts its steps in one array that it keeps reusing, and pays the action that it was given."""

    observation_space = spaces.Box(0, 9, (1,), np.float64)
    action_space = spaces.Discrete(3, start=-1)

    def __init__(self, habit=None):
        self.habit, self.count = habit, np.zeros(1)

    def reset(self, *, seed=None, options=None):
        self.count[0] = 0
        return self.count, {"unpicklable": lambda: None}

    def step(self, action):
        self.count += 1
        if self.habit == "noisy":
            print("to standard output")
            os.write(1, b"straight to the descriptor\n")
            os.system("echo from a child")
            os.chdir("/")
            assert sys.stdin.read() == ""
        if self.habit in ("forks", "hangs"):
            multiprocessing.get_context("fork").Process(
                target=time.sleep, args=(600 if self.habit == "hangs" else 9,)
            ).start()
        if self.habit in ("crashes", "forks"):
            os._exit(7)
        if self.habit == "hangs":
            subprocess.run(["sleep", "600"])
        if self.habit == "raises":
            raise ValueError("the pole melted")
        if self.habit == "exits":
            sys.exit(3)
        if self.habit == "old":
            return self.count, 0.0, False, {}
        if self.habit == "misshapen":
            return np.zeros(2), 0.0, False, False, {}
        both = self.habit == "both flags"
        return self.count, np.array([action]), np.bool_(both), both, {}


gym.register("Counter-v0", Counter, max_episode_steps=4)

IMAGE = np.arange(2 * 3 * 5, dtype=np.uint8)
SHOWN = {
    "scalar": (spaces.Box(-1, 1, (), np.float16), 0.5),
    "integers": (spaces.Box(-9, 9, (2, 2), np.int64), [[1, 2], [3, -4]]),
    "unbounded": (spaces.Box(-np.inf, np.finfo(np.float64).max, (2,), np.float64), (1, 2)),
    "discrete": (spaces.Discrete(4, start=10), np.int64(12)),
    "multi-discrete": (spaces.MultiDiscrete([2, 3], start=[0, 5]), np.array([1, 7])),
    "multi-binary": (spaces.MultiBinary(3), np.array([1, 0, 1])),
    "nested": (
        spaces.Dict({"a": spaces.Tuple([spaces.Discrete(2), spaces.Box(0, 9, (1,))]), "b": spaces.MultiBinary(1)}),
        {"b": [1], "a": (0, [7.0])},
    ),
    "channels last": (spaces.Box(0, 255, (3, 5, 2), np.uint8), np.asfortranarray(IMAGE.reshape(3, 5, 2))),
    "channels first": (spaces.Box(0, 255, (2, 3, 5), np.uint8), IMAGE.reshape(2, 3, 5)),
    "grid": (spaces.Box(0, 1, (1, 1, 2), bool), np.array([[[True, False]]])),
    "board": (spaces.Box(0, 2, (1, 2), np.uint8), np.array([[2, 1]])),
    "faint image": (spaces.Box(0, 255, (1, 2), np.uint8), np.array([[0.5, 0.25]])),
    "blank image": (spaces.Box(0, 255, (1, 2), np.uint8), np.array([[np.nan, 7]])),
    "stray part": (spaces.Dict({"a": spaces.MultiDiscrete([3, 3])}), {"a": [4, 0]}),
    "missing key": (spaces.Dict({"a": spaces.Discrete(2)}), {"b": 0}),
    "text": (spaces.Tuple([spaces.Text(3)]), ("abc",)),
}
TAKEN = {
    "discrete": spaces.Discrete(2),
    "narrow": spaces.Discrete(2, dtype=np.int32),
    "doubles": spaces.Box(0.1, 0.3, (1, 2), np.float64),
    "integers": spaces.Box(0, 5, (2,), np.int32),
    "unbounded": spaces.Box(-np.inf, np.inf, (1,)),
    "text": spaces.Dict({"a": spaces.Text(3)}),
}


class Fixed(gym.Env):
    """Shows one observation for ever, and pays the sum of a legal action."""

    def __init__(self, shown="scalar", taken="discrete"):
        (self.observation_space, self.obs), self.action_space = SHOWN[shown], TAKEN[taken]

    def reset(self):
        return self.obs, {}

    def step(self, action):
        assert self.action_space.contains(action) and action.dtype == self.action_space.dtype
        return self.obs, action.sum(), False, False, {}


THE_ONLY_ONE = Fixed()


def shared():
    return THE_ONLY_ONE


def needs_a_package():
    import no_such_package.part  # noqa: F401


class WrappedAtari(gym.Wrapper):
    """Gymnasium's own preprocessing, as an independent check on Tallow's."""

    def __init__(self):
        import ale_py  # noqa: F401

        game = gym.wrappers.AtariPreprocessing(gym.make("BreakoutNoFrameskip-v4"), noop_max=0)
        super().__init__(gym.wrappers.FrameStackObservation(game, 4))
