"""Records recurrent.json: PyTorch's outputs, states and gradients for an LSTM and a GRU on several sequences.

Usage: python record_recurrent.py OUTPUT_FOLDER
"""

import json
import sys
from pathlib import Path

import torch
from torch import nn

LENGTHS, FEATURES, HIDDEN = [4, 1, 6, 2], 3, 5


def flat(tensor):
    return [float(f"{value:.9g}") for value in tensor.detach().flatten().tolist()]


def record(cell, parts):
    """Each row has a state, of which only those that start a sequence count."""
    layers = {"head.0": cell(FEATURES, HIDDEN), "head.1": nn.Linear(HIDDEN, 2)}
    inputs, given = torch.randn(sum(LENGTHS), FEATURES, requires_grad=True), torch.randn(sum(LENGTHS), parts * HIDDEN)
    distances, states = [min(step, 1) for length in LENGTHS for step in range(length)], []
    for row, distance in enumerate(distances):
        before = (states[-1] if distance else given[row]).split(HIDDEN)
        after = layers["head.0"](inputs[row], before if parts == 2 else before[0])
        states.append(torch.cat(after) if parts == 2 else after)
    output = layers["head.1"](torch.stack(states)[:, :HIDDEN])
    output.sin().sum().backward()
    named = {f"{name}.{kind}": each for name, layer in layers.items() for kind, each in layer.named_parameters()}
    return {
        "weights": {name: flat(tensor) for name, tensor in named.items()},
        "gradients": {name: flat(tensor.grad) for name, tensor in named.items()},
        "input": flat(inputs),
        "side": flat(torch.cat([torch.tensor(distances)[:, None], given], 1)),
        "output": flat(output),
        "states": flat(torch.stack(states)),
        "input_gradient": flat(inputs.grad),
    }


torch.manual_seed(0)
cases = {"lstm": record(nn.LSTMCell, 2), "gru": record(nn.GRUCell, 1)}
Path(sys.argv[1], "recurrent.json").write_text(json.dumps(cases, separators=(",", ":")) + "\n")
