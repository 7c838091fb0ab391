"""Records norms.json: PyTorch's outputs, gradients and running statistics for networks with normalisation.

Usage: python record_norms.py OUTPUT_FOLDER
"""

import json
import sys
from pathlib import Path

import torch
from torch import nn


def flat(tensor):
    return [float(f"{value:.9g}") for value in tensor.detach().flatten().tolist()]


def batch_norm(width):
    return nn.BatchNorm1d(width, eps=1e-3, momentum=0.01)


def state(layers):
    tensors = {f"{name}.{kind}": each for name, layer in layers.items() for kind, each in layer.state_dict().items()}
    return {name: flat(tensor) for name, tensor in tensors.items() if tensor.is_floating_point()}


def record(layers, forward, shape, modes):
    """One pass and its gradients in each mode in turn, from tensors that are not the initial ones."""
    for layer in layers.values():
        for tensor in layer.state_dict().values():
            if tensor.is_floating_point() and tensor.dim() == 1:
                tensor += torch.rand_like(tensor) - 0.5
    case = {"initial": state(layers), "passes": []}
    for training in modes:
        for layer in layers.values():
            layer.train(training).zero_grad()
        rows = (3 + 2 * torch.randn(shape)).requires_grad_()
        output = forward(rows, *layers.values())
        output.sin().sum().backward()
        gradients = {
            f"{name}.{kind}": flat(tensor.grad)
            for name, layer in layers.items()
            for kind, tensor in layer.named_parameters()
        }
        arrays = {"input": flat(rows), "output": flat(output), "input_gradient": flat(rows.grad)}
        case["passes"].append(arrays | {"training": training, "gradients": gradients, "state": state(layers)})
    return case


def with_layer_norm(images, conv, conv_norm, dense, dense_norm, head):
    pixels = conv_norm(conv(images.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)).relu()
    return head(dense_norm(dense(pixels.flatten(1))).tanh())


def with_batch_norm(rows, first, dense, second, head):
    return head(second(dense(first(rows))).relu())


torch.manual_seed(0)
trunk = {"trunk.0": nn.Conv2d(2, 16, 3), "trunk.1": nn.LayerNorm(16)}
head = {"head.0": nn.Linear(32, 19), "head.1": nn.LayerNorm(19), "head.2": nn.Linear(19, 2)}
batched = {"head.0": batch_norm(3), "head.1": nn.Linear(3, 19), "head.2": batch_norm(19), "head.3": nn.Linear(19, 2)}
cases = {
    "layer": record(trunk | head, with_layer_norm, (3, 4, 3, 2), [False]),
    "batch": record(batched, with_batch_norm, (5, 3), [True, False, True]),
}
Path(sys.argv[1], "norms.json").write_text(json.dumps(cases, separators=(",", ":")) + "\n")
