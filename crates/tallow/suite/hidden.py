"""Problems that need memory."""

import gymnasium
import numpy as np


class WithoutVelocity(gymnasium.ObservationWrapper):
    """CartPole or Pendulum with its velocities set to 0."""

    def observation(self, obs):
        return obs * np.array([1, 0, 1, 0] if len(obs) == 4 else [1, 1, 0], obs.dtype)


class Cue(gymnasium.Env):
    """Shows one of two cues once. Naming it `delay` steps later, when asked, pays 1, and naming the other −1."""

    observation_space, action_space = gymnasium.spaces.Box(0, 1, (3,)), gymnasium.spaces.Discrete(2)

    def __init__(self, delay=20):
        self.delay = delay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.steps = int(self.np_random.integers(2)), 0
        return np.eye(3, dtype=np.float32)[self.cue], {}

    def step(self, action):
        self.steps += 1
        is_over = self.steps > self.delay
        reward = (1.0 if action == self.cue else -1.0) if is_over else 0.0
        return np.array([0, 0, self.steps == self.delay], np.float32), reward, is_over, False, {}
