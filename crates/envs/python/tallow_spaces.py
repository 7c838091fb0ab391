"""Gymnasium's spaces as Tallow's, with the conversions of their members."""

import functools
import random
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from tallow_lane import Json, Refusal

MAX_SIZE = 1 << 24


def continuous(low: Any, high: Any) -> Json:
    def texts(bounds: Any) -> Any:
        with np.errstate(over="ignore"):
            distinct, places = np.unique(np.asarray(bounds, np.float32).ravel(), return_inverse=True)
        return np.array([str(bound) for bound in distinct], object)[places].tolist()

    return {"continuous": {"low": texts(low), "high": texts(high)}}


def require_size(role: str, space: Any) -> None:
    if (size := spaces.flatdim(space)) > MAX_SIZE:
        raise Refusal(f"the {role} space must have from 1 to {MAX_SIZE} values or choices, not {size}")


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
        if missing := [key for key in space.spaces if not isinstance(obs, Mapping) or key not in obs]:
            raise ValueError(f"{name} lacks the key {missing[0]!r}, which its space has")
        return {key: checked(part, obs[key], f"{name}[{key!r}]") for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        if not isinstance(obs, tuple | list | np.ndarray) or len(obs) != len(space):
            raise ValueError(f"{name} must have {len(space)} parts, as its space has")
        return [checked(part, obs[at], f"{name}[{at}]") for at, part in enumerate(space.spaces)]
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


class Observations:
    """Converts members of an observation space to bytes."""

    encode: Callable[[Any], bytes]

    def __init__(self, space: Any) -> None:
        require_flat(space)
        require_size("observation", space)
        self.space = box = spaces.Box(0, 1, space.shape, np.int8) if isinstance(space, spaces.MultiBinary) else space
        self.layout = image_layout(box) if isinstance(box, spaces.Box) else None
        if isinstance(space, spaces.Discrete):
            start = int(space.start)
            self.encode = lambda obs: np.float32(obs - start).tobytes()
        elif not isinstance(box, spaces.Box):
            self.encode = lambda obs: np.asarray(spaces.flatten(space, checked(space, obs)), np.float32).tobytes()
        elif self.layout is None:
            shape = box.shape
            self.encode = lambda obs: (
                (obs if type(obs) is np.ndarray and obs.shape == shape else checked(box, obs))
                .astype(np.float32, copy=False)
                .tobytes()
            )
        else:
            self.binary = binary = bool(box.high.max() <= 1)
            self.encode = lambda obs: as_pixels(checked(box, obs), binary)

    def describe(self) -> tuple[Json, Json]:
        """Tallow's space, and how the environment presents its members."""
        space = self.space
        if isinstance(space, spaces.Discrete):
            return {"discrete": int(space.n)}, {"obs_start": int(space.start), "obs_dtype": space.dtype.name}
        if not isinstance(space, spaces.Box):
            flat: Any = spaces.flatten_space(space)
            return continuous(flat.low, flat.high), {}
        shown = {"obs_shape": list(space.shape), "obs_dtype": space.dtype.name}
        if self.layout is None:
            return continuous(space.low, space.high), shown
        pixels = dict(zip(("frames", "height", "width", "channels"), self.layout, strict=True))
        return {"pixels": pixels}, shown | {"binary_pixels": self.binary}


class Actions:
    """Converts rows of float32 to members of an action space."""

    decode: Callable[[Any], Any]

    def __init__(self, space: Any, adapts: bool) -> None:
        if not isinstance(space, spaces.Discrete | spaces.Box):
            raise Refusal(
                f"the action space {type(space).__name__} is not supported; it must be Box or Discrete: {space}"
            )
        require_size("action", space)
        self.space = space
        if isinstance(space, spaces.Discrete):
            start, kind = int(space.start), space.dtype.type
            member = functools.lru_cache(4096)(lambda index: kind(int(index) + start))
            self.decode = lambda row: member(row.item())
            return
        with np.errstate(over="ignore"):
            self.low, self.high = space.low.astype(np.float32), space.high.astype(np.float32)
        if adapts:
            # Rounded inward, the bounds keep an exported policy's actions inside a space of doubles.
            low = np.where(self.low < space.low, np.nextafter(self.low, np.float32("inf")), self.low)
            high = np.where(self.high > space.high, np.nextafter(self.high, np.float32("-inf")), self.high)
            self.low, self.high = np.where(low <= high, low, self.low), np.where(low <= high, high, self.high)
        self.decode = self.to_box

    def to_box(self, row: Any) -> Any:
        # Each is a fresh array, since environments keep and change what they are given.
        space: Any = self.space
        action = row.reshape(space.shape)
        if space.dtype == np.float32:
            return action.copy()
        rounded = action if np.issubdtype(space.dtype, np.floating) else action.round()
        return np.clip(rounded, space.low, space.high).astype(space.dtype)

    def draw(self, generator: random.Random) -> Any:
        if isinstance(self.space, spaces.Discrete):
            return np.array([generator.randrange(self.space.n)], np.float32)
        return np.array([*map(generator.uniform, self.low.ravel().tolist(), self.high.ravel().tolist())], np.float32)

    def describe(self) -> tuple[Json, Json]:
        """Tallow's space, and how the environment takes its members."""
        space, shown = self.space, {"action_dtype": self.space.dtype.name}
        if isinstance(space, spaces.Discrete):
            return {"discrete": int(space.n)}, shown | {"action_start": int(space.start)}
        return continuous(self.low, self.high), shown | {"action_shape": list(space.shape)}
