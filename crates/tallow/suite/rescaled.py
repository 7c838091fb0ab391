"""A problem in other units."""

import gymnasium
import numpy as np


class Rescaled(gymnasium.Wrapper):
    """Multiplies observations by 1,000 and shifts them by 3,000, and multiplies rewards by `reward_unit`."""

    def __init__(self, env, reward_unit):
        env = gymnasium.wrappers.TransformReward(env, lambda reward: reward_unit * reward)
        space = gymnasium.spaces.Box(-np.inf, np.inf, env.observation_space.shape)
        super().__init__(gymnasium.wrappers.TransformObservation(env, lambda obs: 1e3 * obs + 3e3, space))
