"""Gymnasium's spaces as Tallow's, with the conversions of their members."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces
from tallow_lane import Refusal

Json = dict[str, Any]


def continuous(box: Any) -> Json:
    with np.errstate(over="ignore"):
        low, high = (np.asarray(bound, np.float32).ravel() for bound in (box.low, box.high))
    return {"continuous": {"low": [str(bound) for bound in low], "high": [str(bound) for bound in high]}}


def image_layout(box: Any) -> tuple[int, ...] | None:
    """Frames, height, width and channels, if the box holds an image of bytes or booleans."""
    shape: tuple[int, ...] = box.shape
    if box.dtype not in (np.uint8, np.bool_) or not 2 <= len(shape) <= 4:
        return None
    if len(shape) == 2:
        return (1, *shape, 1)
    if len(shape) == 4:
        return shape
    channels_first = shape[0] < min(shape[1:])
    return (*shape, 1) if channels_first else (1, *shape)


def require_flat(space: Any) -> None:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for part in space.values() if isinstance(space, spaces.Dict) else space:
            require_flat(part)
    elif not isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        raise Refusal(f"the observation space {type(space).__name__} is not supported: {space}")


def observations(space: Any) -> tuple[Json, Json, Callable[[Any], bytes]]:
    """Tallow's space, how the environment presents its members, and their conversion to bytes."""
    require_flat(space)
    if isinstance(space, spaces.Discrete):
        start = int(space.start)
        return {"discrete": int(space.n)}, {"obs_start": start}, lambda obs: np.float32(obs - start).tobytes()
    if not isinstance(space, spaces.Box | spaces.MultiBinary):
        flat = continuous(spaces.flatten_space(space))
        return flat, {}, lambda obs: np.asarray(spaces.flatten(space, obs), np.float32).tobytes()

    box = space if isinstance(space, spaces.Box) else spaces.Box(0, 1, space.shape, np.int8)
    layout, shown = image_layout(box), {"obs_shape": list(box.shape), "obs_dtype": box.dtype.name}

    def array(obs: Any, dtype: type) -> Any:
        values: Any = np.asarray(obs, dtype)
        if values.shape != box.shape and values.squeeze().shape != box.low.squeeze().shape:
            raise ValueError(f"an observation has the shape {values.shape}, but its space has {box.shape}")
        return values

    if layout is None:
        return continuous(box), shown, lambda obs: array(obs, np.float32).tobytes()
    pixels = {"pixels": dict(zip(("frames", "height", "width", "channels"), layout, strict=True))}
    if box.high.max() > 1:
        return pixels, shown, lambda obs: array(obs, np.uint8).tobytes()
    return pixels, shown | {"binary_pixels": True}, lambda obs: (array(obs, bool) * np.uint8(255)).tobytes()


def actions(space: Any) -> tuple[Json, Json, Callable[[Any], Any]]:
    """Tallow's space, how the environment takes its members, and the conversion from a row of float32."""
    if isinstance(space, spaces.Discrete):
        start = int(space.start)
        return {"discrete": int(space.n)}, {"action_start": start}, lambda row: int(row[0]) + start
    if not isinstance(space, spaces.Box):
        raise Refusal(f"the action space {type(space).__name__} is not supported; it must be Box or Discrete: {space}")

    def convert(row: Any) -> Any:
        # Each is a fresh array, since environments keep and change what they are given.
        action = row.reshape(space.shape)
        if space.dtype == np.float32:
            return action.copy()
        rounded = action if np.issubdtype(space.dtype, np.floating) else action.round()
        return np.clip(rounded, space.low, space.high).astype(space.dtype)

    return continuous(space), {"action_shape": list(space.shape)}, convert
