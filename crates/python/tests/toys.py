"""Small environments with known answers."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

SMALL = {
    "PPO": {"n_steps": 32, "batch_size": 16, "n_epochs": 2},
    "A2C": {},
    "Reinforce": {"batch_size": 32},
    "PQN": {"n_steps": 32, "batch_size": 16},
    "XQC": {"learning_starts": 20, "batch_size": 8, "net_arch": [16], "critic_net_arch": [16]},
    "DQN": {"learning_starts": 20, "target_update_interval": 10},
    "SoftDQN": {"learning_starts": 20},
    "MunchausenDQN": {"learning_starts": 20},
    "SAC": {"learning_starts": 20, "batch_size": 8, "net_arch": [16]},
    "SACV": {"learning_starts": 20, "batch_size": 8, "net_arch": [16]},
    "TD3": {"learning_starts": 20, "batch_size": 8, "net_arch": [16], "noise_std": 0.1},
}


def env_for(name):
    return (
        gym.make("Pendulum-v1", max_episode_steps=30)
        if name in ("SAC", "SACV", "TD3", "XQC")
        else gym.make("CartPole-v1")
    )


def same(first, second, groups=None):
    first, second = first.get_parameters(), second.get_parameters()
    return all(
        np.array_equal(array, second[group][name]) for group in groups or first for name, array in first[group].items()
    )


class Counter(gym.Env):
    """Shows its step, pays 1 for each, and is cut off after three, or ends there if it is told to."""

    metadata = {"render_modes": ["rgb_array"]}
    observation_space, action_space = spaces.Box(0, 3, (1,)), spaces.Discrete(2)

    def __init__(self, terminates=False, render_mode=None):
        self.terminates, self.render_mode, self.steps, self.seeds, self.fails_at = terminates, render_mode, 0, [], None

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.now = 0
        self.seeds.append(seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.now, self.steps = self.now + 1, self.steps + 1
        if self.steps == self.fails_at:
            raise LookupError("the simulator is down")
        ends, info = self.now == 3, {"now": self.now, "is_success": True}
        return np.full(1, self.now, np.float32), 1.0, ends and self.terminates, ends and not self.terminates, info

    def render(self):
        return np.full((8, 8, 3), 60 * self.now, np.uint8)


class Sampled(gym.Env):
    """Shows random members of any space, and checks its actions."""

    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, seed=None, options=None):
        self.now = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.now += 1
        return self.observation_space.sample(), 0.0, self.now == 5, False, {}


class Doors(gym.Env):
    """One of four doors is open, which only the mask tells."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(4)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.now, self.open = 0, self.np_random.integers(4)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        assert action == self.open
        self.now, self.open = self.now + 1, self.np_random.integers(4)
        return np.zeros(1, np.float32), 1.0, False, self.now == 3, {}

    def action_masks(self):
        return np.arange(4) == self.open
