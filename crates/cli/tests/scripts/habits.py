"""One task, written with the habits of real simulators.

Each step shows one of three cues and pays 1 for naming it, for ten steps: the best return is 10, and chance is 3.3.
"""

import atexit
import ctypes
import os
import random
import socket
import subprocess
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces, wrappers


class Cue(gym.Env):
    observation_space = spaces.Box(0, 1, (3,))
    action_space = spaces.Discrete(3)
    names = (0, 1, 2)

    def __init__(self, pay=1.0, length=10, **_):
        self.pay, self.length = pay, length

    def draw(self):
        return int(self.np_random.integers(3))

    def remember(self, cue):
        self.cue = cue

    def show(self):
        self.remember(self.draw())
        return np.eye(3, dtype=np.float32)[self.cue]

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.show(), {}

    def step(self, action):
        self.steps += 1
        reward = self.pay * (action == self.names[self.cue])
        return self.show(), reward, self.steps == self.length, False, {}


class OnePerProcess(Cue):
    def remember(self, cue):
        OnePerProcess.cue = cue


class Jealous(Cue):
    exists = False

    def __init__(self):
        super().__init__()
        assert not Jealous.exists, "this process has a simulator already"
        Jealous.exists = True


class Listening(Cue):
    def __init__(self):
        super().__init__()
        self.server = socket.socket(socket.AF_UNIX)
        self.server.bind("simulator")

    def close(self):
        os.unlink("simulator")


class InAFile(Cue):
    cue = property(lambda _: int(Path("cue").read_text()))

    def remember(self, cue):
        Path("cue").write_text(str(cue))


class Careless(Cue):
    """Draws its layout and its cues from a generator that the seed is never passed to."""

    def __init__(self, source):
        super().__init__()
        self.generator = {"numpy": np.random, "random": random, "own": np.random.default_rng(), "old": random.Random()}[
            source
        ]
        self.names = sorted(range(3), key=lambda _: self.generator.random())
        with open("layouts", "a") as layouts:
            print(self.generator.random(), file=layouts)

    def draw(self):
        return int(3 * self.generator.random())


class Unrepeatable(Cue):
    def show(self):
        return super().show() * np.float32(1 - random.SystemRandom().random() / 100)


def normalized(clipped=False, stacked=False):
    env = wrappers.NormalizeObservation(Cue())
    if clipped:
        env = wrappers.TransformObservation(env, lambda obs: np.clip(obs, -10, 10), env.observation_space)
    env = wrappers.NormalizeReward(env)
    if clipped:
        env = wrappers.TransformReward(env, lambda reward: np.clip(reward, -10, 10))
    return wrappers.FrameStackObservation(env, 2) if stacked else env


class Endless(Cue):
    def __init__(self, pay=1.0):
        super().__init__(pay, length=None)


gym.register("Endless", Endless, max_episode_steps=10)
gym.register("Marathon-v2", "habits:Endless", max_episode_steps=20)


class Counted(Endless):
    taken = 0

    def step(self, action):
        self.taken += 1
        return super().step(action)

    def close(self):
        with open("steps", "a") as counts:
            print(self.taken, file=counts)


class Misbehaving(Cue):
    """Does as it is told in its fortieth step."""

    def __init__(self, habit):
        super().__init__()
        self.habit, self.taken = habit, 0

    def step(self, action):
        obs, reward, terminated, truncated, info = super().step(action)
        self.taken += 1
        if self.taken < 40:
            return obs, reward, terminated, truncated, info
        if self.habit in ("is stuck in C", "crashes"):
            subprocess.Popen(["sleep", "600"])
            subprocess.Popen(["sleep", "600"], start_new_session=True)
        Path("reached").touch()
        if self.habit == "is stuck in C":
            while True:
                ctypes.PyDLL(None).sleep(600)
        if self.habit == "crashes":
            os._exit(7)
        if self.habit == "hangs":
            time.sleep(600)
        return {
            "swaps info": (obs, reward, terminated, {"lives": 3}, truncated),
            "swaps reward": (obs, terminated, 0.5, truncated, info),
            "pays a vector": (obs, [1.0, 2.0], terminated, truncated, info),
        }[self.habit]


class Diarist(Cue):
    def __init__(self, closing=None):
        super().__init__()
        self.closing, self.diary = closing, open("diary", "a")  # noqa: SIM115
        atexit.register(Path("farewell").touch)

    def step(self, action):
        self.diary.write(".")
        return super().step(action)

    def close(self):
        if self.closing == "raises":
            raise OSError("the licence server is gone")
        if self.closing == "slow":
            time.sleep(4)
            Path("closed").touch()


class Importing(Cue):
    def __init__(self, id=None, sizes=None):
        super().__init__()
        assert sizes in (None, [1, None, {"depth": None}])
        if id and os.path.exists("evil.py"):
            gym.make(id)


class Shaped(gym.Env):
    """Shows noise of any shape, in which the first axis may be a stack of frames."""

    action_space = spaces.Discrete(2)

    def __init__(self, shape, dtype="uint8", stacked=False):
        self.observation_space, self.stacked = spaces.Box(0, 255, shape, dtype), stacked

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.obs = self.np_random.integers(255, size=self.observation_space.shape, dtype=np.uint8)
        return self.obs, {}

    def step(self, action):
        fresh = self.np_random.integers(255, size=self.obs.shape, dtype=np.uint8)
        self.obs = np.concatenate([self.obs[1:], fresh[:1]]) if self.stacked else fresh
        return self.obs, 0.0, False, False, {}
