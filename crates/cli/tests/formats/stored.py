"""The environments of the stored runs. Each shows one of three cues, in its own way, and pays for naming it."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

OBSERVATIONS = {
    "image": spaces.Box(0, 255, (3, 4, 5), np.uint8),
    "floats": spaces.Box(0, 255, (4, 4, 1), np.float32),
    "board": spaces.Box(0, 1, (3, 4, 6), bool),
    "parts": spaces.Dict(
        [("view", spaces.Box(0, 255, (3, 3, 1), np.uint8)), ("cue", spaces.Discrete(3, start=5))],
    ),
    "counts": spaces.MultiDiscrete([3, 2]),
}


class Cue(gym.Env):
    action_space = spaces.Discrete(3, start=-1)

    def __init__(self, shown):
        self.shown, self.observation_space = shown, OBSERVATIONS[shown]

    def picture(self, space):
        cells = np.arange(np.prod(space.shape)).reshape(space.shape) % 5 == self.cue
        return (cells * space.high).astype(space.dtype)

    def observe(self):
        self.cue = int(self.np_random.integers(3))
        if self.shown == "parts":
            return {"view": self.picture(self.observation_space["view"]), "cue": self.cue + 5}
        return np.array([self.cue, self.steps % 2]) if self.shown == "counts" else self.picture(self.observation_space)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.observe(), {}

    def step(self, action):
        reward = float(action + 1 == self.cue) + 0.01 * action
        self.steps += 1
        return self.observe(), reward, self.steps == 7, False, {}
