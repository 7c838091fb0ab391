"""Records multi_input.json: a forward pass of Stable-Baselines3's MultiInputPolicy.

Usage: python record_multi_input.py OUTPUT_FOLDER
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import MultiInputActorCriticPolicy


def pattern(shape, salt):
    index = np.arange(np.prod(shape))
    return ((index * index + salt * index) % 251).reshape(shape)


def fill(name, layer):
    for kind in ("weight", "bias"):
        tensor = getattr(layer, kind)
        scale = 2 / max(4, (tensor.numel() // len(tensor)) ** 0.5)
        tensor.data = torch.tensor((pattern(tensor.shape, sum(f"{name}.{kind}".encode())) / 125 - 1) * scale).float()


space = {"a": spaces.Discrete(3), "b": spaces.Box(0, 255, (3, 44, 52), np.uint8), "c": spaces.Box(-9, 9, (2,))}
policy = MultiInputActorCriticPolicy(spaces.Dict(space), spaces.Discrete(4), lambda _: 0)
image, hidden = policy.features_extractor.extractors["b"], policy.mlp_extractor
chains = {
    "image0": [*image.cnn[:5:2], image.linear[0]],
    "actor": [*hidden.policy_net[::2], policy.action_net],
    "critic": [*hidden.value_net[::2], policy.value_net],
}
for chain, layers in chains.items():
    for index, layer in enumerate(layers):
        fill(f"{chain}.{index}", layer)
# Tallow flattens a feature map with its channels last.
image.linear[0].weight.data = image.linear[0].weight.data.reshape(256, -1, 64).transpose(1, 2).flatten(1)

pixels = pattern((2, 44, 52, 3), 1).astype(np.uint8).transpose(0, 3, 1, 2)
obs, _ = policy.obs_to_tensor({"a": np.array([2, 0]), "b": pixels, "c": np.array([[0.5, -1], [3, 2]], np.float32)})
actor, critic = hidden(policy.extract_features(obs))
parts = [
    ["a", {"discrete": 3}],
    ["b", {"pixels": {"frames": 1, "height": 44, "width": 52, "channels": 3}}],
    ["c", {"continuous": {"low": ["-9", "-9"], "high": ["9", "9"]}}],
]
record = {
    "spaces": {"obs": {"dict": parts}, "action": {"discrete": 4}},
    "floats": [2, 0.5, -1, 0, 3, 2],
    "logits": policy.action_net(actor).flatten().tolist(),
    "values": policy.value_net(critic).flatten().tolist(),
}
Path(sys.argv[1], "multi_input.json").write_text(json.dumps(record) + "\n")
