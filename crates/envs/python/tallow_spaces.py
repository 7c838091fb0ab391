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
    # A board of small whole numbers would all but vanish when divided by 255.
    if box.dtype not in (np.uint8, np.bool_) or not 2 <= len(shape) <= 4 or 1 < box.high.max() < 128:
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


def checked(space: Any, obs: Any, name: str = "the observation") -> Any:
    """The observation, once it is known that no part of it would be taken for something else."""
    if isinstance(space, spaces.Dict):
        return {key: checked(part, obs[key], f"{name}[{key!r}]") for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return [checked(part, each, f"{name}[{at}]") for at, (part, each) in enumerate(zip(space, obs, strict=True))]
    values = np.asarray(obs)
    if values.shape != space.shape and values.squeeze().shape != tuple(size for size in space.shape if size != 1):
        raise ValueError(f"{name} has the shape {values.shape}, but its space has {space.shape}")
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        index = values.reshape(space.shape) - space.start
        if not np.all(
            (index >= 0) & (index < (space.n if isinstance(space, spaces.Discrete) else space.nvec)) & (index % 1 == 0)
        ):
            raise ValueError(f"{name} is {obs}, which is outside {space}")
        return values.reshape(space.shape).astype(np.int64)
    return values


def as_pixels(values: Any, binary: bool) -> bytes:
    if values.dtype not in (np.uint8, np.bool_):
        low, high = values.min(), values.max()
        if not 0 <= low <= high <= 255 or (high <= 1 and np.any(values % 1)):
            raise ValueError(
                f"an image holds {values.dtype} from {low} to {high}, but its space has whole numbers to 255"
            )
    return bytes((values.astype(bool) * np.uint8(255) if binary else values.astype(np.uint8, copy=False)).tobytes())


def observations(space: Any) -> tuple[Json, Json, Callable[[Any], bytes]]:
    """Tallow's space, how the environment presents its members, and their conversion to bytes."""
    require_flat(space)
    if isinstance(space, spaces.Discrete):
        start = int(space.start)
        return {"discrete": int(space.n)}, {"obs_start": start}, lambda obs: np.float32(obs - start).tobytes()
    if not isinstance(space, spaces.Box | spaces.MultiBinary):
        flat = continuous(spaces.flatten_space(space))
        return flat, {}, lambda obs: np.asarray(spaces.flatten(space, checked(space, obs)), np.float32).tobytes()

    box = space if isinstance(space, spaces.Box) else spaces.Box(0, 1, space.shape, np.int8)
    layout, shown = image_layout(box), {"obs_shape": list(box.shape), "obs_dtype": np.dtype(box.dtype).name}
    if layout is None:
        return continuous(box), shown, lambda obs: checked(box, obs).astype(np.float32, copy=False).tobytes()
    pixels = {"pixels": dict(zip(("frames", "height", "width", "channels"), layout, strict=True))}
    binary = bool(box.high.max() <= 1)
    return pixels, shown | {"binary_pixels": binary}, lambda obs: as_pixels(checked(box, obs), binary)


def actions(space: Any) -> tuple[Json, Json, Callable[[Any], Any]]:
    """Tallow's space, how the environment takes its members, and the conversion from a row of float32."""
    if isinstance(space, spaces.Discrete):
        start = int(space.start)
        return {"discrete": int(space.n)}, {"action_start": start}, lambda row: np.int64(int(row[0]) + start)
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
