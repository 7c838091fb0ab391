"""From rows of float32 to members of a Gymnasium action space."""

import functools
import random
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces
from tallow_lane import Json, Refusal
from tallow_spaces import NUMERIC, continuous, parts_of, require_size

Decode = Callable[[Any], Any]


def decoder(space: Any, is_batch: bool = False) -> tuple[int, Decode]:
    """The number of values in a row, and the conversion of one or of a batch. Environments may keep the arrays."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        end, parts = 0, []
        for part in space.values() if isinstance(space, spaces.Dict) else space:
            width, decode = decoder(part, is_batch)
            parts.append((decode, np.s_[..., end : (end := end + width)]))
        if isinstance(space, spaces.Dict):
            return end, lambda row: {key: decode(row[own]) for key, (decode, own) in zip(space, parts, strict=True)}
        return end, lambda row: tuple(decode(row[own]) for decode, own in parts)
    shape, dtype, width = (-1, *space.shape) if is_batch else space.shape, space.dtype, int(np.prod(space.shape))
    if isinstance(space, spaces.Discrete) and not is_batch:
        member = functools.lru_cache(4096)(lambda index: dtype.type(int(index) + int(space.start)))
        return 1, lambda row: member(row.item())
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return width, lambda row: (row.reshape(shape).astype(np.int64) + space.start).astype(dtype)
    if isinstance(space, spaces.MultiBinary) or dtype == np.float32:
        return width, lambda row: row.reshape(shape).astype(dtype)
    rounded = np.asarray if np.issubdtype(dtype, np.floating) else np.rint
    return width, lambda row: np.asarray(np.clip(rounded(row.reshape(shape)), space.low, space.high), dtype)


def inner_bounds(box: Any) -> tuple[Any, Any]:
    """Rounded inward to float32, the bounds keep an exported policy's actions inside a space of doubles."""
    with np.errstate(all="ignore"):
        nearest_low, nearest_high = box.low.astype(np.float32), box.high.astype(np.float32)
        low = np.where(nearest_low < box.low, np.nextafter(nearest_low, np.float32("inf")), nearest_low)
        high = np.where(nearest_high > box.high, np.nextafter(nearest_high, np.float32("-inf")), nearest_high)
    return np.where(low <= high, low, nearest_low), np.where(low <= high, high, nearest_high)


class Actions:
    def __init__(self, space: Any, adapts: bool) -> None:
        self.parts, self.adapts = list(parts_of(space)), adapts
        for part in self.parts:
            if not isinstance(part.space, NUMERIC):
                raise Refusal(
                    f"{part.label('the action space')} is {part.space}; it must be Box, Discrete, MultiDiscrete, "
                    "MultiBinary, or a Dict or Tuple of those"
                )
        require_size("action", self.parts)
        self.width, self.decode = decoder(space)
        self.choices = sum(sum(part.choices()) for part in self.parts)

    def draw(self, generator: random.Random, mask: Any) -> Any:
        """A row at random, among those that `mask` allows."""
        row, end = list[float](), 0
        for part in self.parts:
            if isinstance(part.space, spaces.Box):
                row += map(generator.uniform, *(bounds.ravel().tolist() for bounds in inner_bounds(part.space)))
            for count in part.choices():
                legal = [] if mask is None else np.flatnonzero(mask[end : (end := end + count)]).tolist()
                row.append(generator.choice(legal or range(count)))
        return np.array(row, np.float32)

    def describe(self) -> tuple[Json, list[Json]]:
        """Tallow's space, and the form of each part."""
        own = [
            (
                part.name(),
                continuous(*inner_bounds(part.space)) if self.adapts and not part.choices() else part.describe(),
            )
            for part in self.parts
        ]
        return {"dict": own} if self.parts[0].path else own[0][1], [part.form() for part in self.parts]
