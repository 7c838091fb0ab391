"""Records convolution.json: PyTorch's outputs and gradients for a small convolutional network.

Usage: python record.py OUTPUT_FOLDER
"""

import json
import sys
from pathlib import Path

import torch
from torch import nn

BATCH, FRAMES, HEIGHT, WIDTH, CHANNELS = 2, 2, 14, 11, 3


def flat(tensor):
    return [float(f"{value:.9g}") for value in tensor.detach().flatten().tolist()]


torch.manual_seed(0)
layers = {"trunk.0": nn.Conv2d(FRAMES * CHANNELS, 4, 4, 3), "trunk.1": nn.Conv2d(4, 3, 2), "head.0": nn.Linear(18, 2)}
pixels = torch.randint(256, (BATCH, FRAMES, HEIGHT, WIDTH, CHANNELS))
images = pixels.permute(0, 1, 4, 2, 3).flatten(1, 2) / 255
features = layers["trunk.1"](layers["trunk.0"](images).relu()).tanh()
# Tallow flattens feature maps with the channels last.
output = layers["head.0"](features.permute(0, 2, 3, 1).flatten(1))
output.square().sum().backward()

tensors = {f"{name}.{kind}": tensor for name, layer in layers.items() for kind, tensor in layer.named_parameters()}
recorded = {
    "pixels": pixels.flatten().tolist(),
    "output": flat(output),
    "weights": {name: flat(tensor) for name, tensor in tensors.items()},
    "gradients": {name: flat(tensor.grad) for name, tensor in tensors.items()},
}
Path(sys.argv[1], "convolution.json").write_text(json.dumps(recorded, separators=(",", ":")) + "\n")
