"""A learner's weights as NumPy's arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from tallow_lane import unknown

from tallow._errors import Refusal
from tallow._native import Learner

Parameters = dict[str, dict[str, Any]]


class MissingParameter(Refusal, RuntimeError):
    """Torch's error for this is a `RuntimeError`."""


def of(learner: Learner) -> Parameters:
    return {
        group: {name: np.frombuffer(values, np.float32).reshape(shape).copy() for name, (shape, values) in own.items()}
        for group, own in learner.parameters().items()
    }


def assign(learner: Learner, given: Mapping[str, Mapping[str, Any]], must_be_whole: bool) -> None:
    own = learner.parameters()
    if stranger := next((group for group in given if group not in own), None):
        raise unknown("group of parameters", stranger, own, f"; the model has {', '.join(own)}")
    missing = [f"{name} of {group}" for group in own for name in own[group] if name not in given.get(group, ())]
    if must_be_whole and missing:
        raise MissingParameter(f"Names of parameters do not match the model's: {missing[0]} is missing")
    learner.set_parameters({group: {name: packed(array) for name, array in given[group].items()} for group in given})


def packed(values: Any) -> tuple[list[int], bytes]:
    array = np.asarray(values, np.float32)
    return list(array.shape), array.tobytes()
