"""Runs an exported policy in ONNX Runtime: on a file of inputs for some steps, or for some episodes of an environment.

Usage: run_onnx.py MODEL INPUTS.json, or run_onnx.py MODEL ENV EPISODES
"""

import json
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime

session = onnxruntime.InferenceSession(sys.argv[1])
inputs, outputs = session.get_inputs(), session.get_outputs()


def element(declared):
    return declared.type.removeprefix("tensor(").removesuffix(")")


def array(values, declared):
    return np.array(values, {"float": "float32"}.get(element(declared), element(declared))).reshape(
        -1, *declared.shape[1:]
    )


if len(sys.argv) == 3:
    actions, state = [], None
    for step in json.loads(Path(sys.argv[2]).read_text()):
        feed = {declared.name: array(values, declared) for declared, values in zip(inputs, step, strict=False)}
        rows = len(feed[inputs[0].name])
        if inputs[-1].name == "state":
            feed["state"] = np.zeros((rows, inputs[-1].shape[1]), np.float32) if state is None else state
        results = {declared.name: result for declared, result in zip(outputs, session.run(None, feed), strict=True)}
        state = results.get("next_state")
        parts = [result.reshape(rows, -1) for name, result in results.items() if name.startswith("action")]
        actions += np.hstack(parts).ravel().tolist()
    forms = [", ".join(f"{each.name} {element(each)}{each.shape[1:]}" for each in side) for side in (inputs, outputs)]
    print(json.dumps({"actions": actions, "form": " -> ".join(forms)}))
else:
    env, total, episodes = gym.make(sys.argv[2]), 0.0, int(sys.argv[3])
    for seed in range(episodes):
        (obs, _), over = env.reset(seed=seed), False
        while not over:
            obs, reward, terminated, truncated, _ = env.step(session.run(["action"], {"obs": obs[None]})[0][0])
            total, over = total + float(reward), terminated or truncated
    print(json.dumps(total / episodes))
