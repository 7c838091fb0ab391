"""Records the Gymnasium trajectories in gymnasium.json, which the native environments must follow.

Usage: python record.py OUTPUT_FOLDER
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

# Each controller reaches what random play does not: goals, walls, speed limits and time limits.
CONTROLLERS: dict[str, Callable[[Any], Any]] = {
    "CartPole-v0": lambda obs: int(obs @ [0.1, 0.3, 3.0, 1.0] > 0),
    "CartPole-v1": lambda obs: int(obs @ [0.1, 0.3, 3.0, 1.0] > 0),
    "Acrobot-v1": lambda obs: 2 * int(obs[5] > 0),
    "MountainCar-v0": lambda obs: 2 * int(obs[1] > 0),
    "MountainCarContinuous-v0": lambda obs: np.float32([1.0 if obs[1] > 0 else -1.0]),
    "Pendulum-v1": lambda obs: np.float32([-2.0]) if obs[2] < 0 else np.float32([2.0]),
}
RANDOM_STEPS = 100


def numbers(values: Any) -> list[float]:
    return [float(f"{value:.8g}") for value in np.atleast_1d(values)]


def episode(env: Any, seed: int, choose: Callable[[Any], Any], limit: int) -> dict[str, Any]:
    obs, _ = env.reset(seed=seed)
    start, steps = [float(value) for value in env.unwrapped.state], []
    for _ in range(limit):
        action = choose(obs)
        obs, reward, terminated, truncated, _ = env.step(action)
        steps.append([numbers(action), numbers(obs), numbers(reward)[0], bool(terminated), bool(truncated)])
        if terminated or truncated:
            break
    return {"start": start, "steps": steps}


def record(name: str) -> dict[str, Any]:
    env: Any = gym.make(name)
    env.action_space.seed(0)
    starts = np.array([env.reset(seed=seed)[0] for seed in range(2000)])
    return {
        "max_episode_steps": env.spec.max_episode_steps,
        "obs_low": [str(bound) for bound in env.observation_space.low],
        "obs_high": [str(bound) for bound in env.observation_space.high],
        "start_mean": numbers(starts.mean(axis=0)),
        "start_std": numbers(starts.std(axis=0)),
        "episodes": [
            episode(env, 0, lambda _: env.action_space.sample(), RANDOM_STEPS),
            episode(env, 1, CONTROLLERS[name], env.spec.max_episode_steps),
        ],
    }


if __name__ == "__main__":
    recorded = {name: record(name) for name in CONTROLLERS}
    Path(sys.argv[1], "gymnasium.json").write_text(json.dumps(recorded, separators=(",", ":")) + "\n")
