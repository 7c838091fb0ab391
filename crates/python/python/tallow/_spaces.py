"""Gymnasium's spaces as a policy describes them, and batches of their members."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array
from tallow_images import Image
from tallow_lane import Json
from tallow_spaces import Part

from tallow._native import Actor


def row(batch: Any, index: int) -> Any:
    if isinstance(batch, Mapping):
        return {key: row(part, index) for key, part in batch.items()}
    return tuple(row(part, index) for part in batch) if isinstance(batch, tuple) else batch[index]


def stack(space: Any, members: Sequence[Any]) -> Any:
    if isinstance(space, spaces.Box | spaces.Discrete):
        return np.array(members, space.dtype).reshape(-1, *space.shape or ())
    empty: Any = create_empty_array(space, len(members))
    return concatenate(space, members, empty)


class Described(Part):
    """A part of a policy's space. Whatever its form leaves open is as Tallow's own environments have it."""

    def __init__(self, described: Json) -> None:
        [(kind, size)] = described["space"].items()
        form = described["form"] or {"path": described["name"].split(".") if described["name"] else []}
        self.is_mask: bool = described["is_mask"]
        self.image: Image | None = None
        shape, dtype = form.get("shape"), form.get("dtype")
        space: Any
        if kind == "pixels":
            layout = tuple(size[key] for key in ("frames", "height", "width", "channels"))
            low, high = form.get("pixel_range") or (0, 255)
            self.image, dtype = Image(layout, low, high), np.dtype(dtype or np.uint8)
            high = min(high, np.iinfo(dtype).max) if dtype.kind in "iu" else high
            low, high = (low, high) if dtype.kind == "f" else (int(low), int(high))
            space = spaces.Box(low, high, shape or [side for side in layout if side > 1], dtype)
        elif kind == "continuous":
            bounds = [np.array(size[end], float).reshape(-1 if shape is None else shape) for end in ("low", "high")]
            if (dtype := np.dtype(dtype or np.float32)).kind in "iu":
                bounds = [
                    np.clip(end, np.iinfo(dtype).min, np.nextafter(np.iinfo(dtype).max + 1.0, 0)) for end in bounds
                ]
            space = spaces.Box(bounds[0].astype(dtype), bounds[1].astype(dtype), dtype=dtype)
        elif kind == "discrete":
            space = spaces.Discrete(size, start=(form.get("start") or [0])[0])
        elif kind == "multi_discrete":
            counts = np.reshape(size, shape or -1)
            space = spaces.MultiDiscrete(
                counts, dtype or np.int64, start=np.resize(form.get("start") or 0, counts.shape)
            )
        else:
            space = spaces.MultiBinary(shape if shape and len(shape) > 1 else size)
        super().__init__(tuple(form["path"]), space)


def described(text: str) -> tuple[list[Described], list[Described]]:
    """The parts of an observation and of an action."""
    obs, action = json.loads(Actor.parts(text))
    return list(map(Described, obs)), list(map(Described, action))


def assemble(parts: Sequence[Part], depth: int = 0) -> Any:
    """The space that has these parts."""
    if len(parts[0].path) == depth:
        return parts[0].space
    keys = dict.fromkeys(part.path[depth] for part in parts)
    inner = [(key, assemble([part for part in parts if part.path[depth] == key], depth + 1)) for key in keys]
    return spaces.Tuple(space for _, space in inner) if list(keys) == list(range(len(keys))) else spaces.Dict(inner)
