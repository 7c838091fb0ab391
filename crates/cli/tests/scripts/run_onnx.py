"""Runs an exported policy in ONNX Runtime: on a file of observations, or for some episodes of a Gymnasium environment.

Usage: run_onnx.py MODEL OBSERVATIONS.json, or run_onnx.py MODEL ENV EPISODES
"""

import json
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime

session = onnxruntime.InferenceSession(sys.argv[1])
[declared] = session.get_inputs()

if len(sys.argv) == 3:
    element = declared.type.removeprefix("tensor(").removesuffix(")")
    obs = np.array(json.loads(Path(sys.argv[2]).read_text()), {"float": "float32"}.get(element, element))
    [actions] = session.run(["action"], {"obs": obs.reshape(-1, *declared.shape[1:])})
    print(
        json.dumps(
            {
                "actions": actions.ravel().tolist(),
                "form": f"{element}{declared.shape[1:]} -> {actions.dtype}{list(actions.shape[1:])}",
            }
        )
    )
else:
    env, total, episodes = gym.make(sys.argv[2]), 0.0, int(sys.argv[3])
    for seed in range(episodes):
        (obs, _), over = env.reset(seed=seed), False
        while not over:
            obs, reward, terminated, truncated, _ = env.step(session.run(["action"], {"obs": obs[None]})[0][0])
            total, over = total + float(reward), terminated or truncated
    print(json.dumps(total / episodes))
