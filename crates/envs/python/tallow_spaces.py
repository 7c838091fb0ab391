"""What observations and actions share: Gymnasium's spaces as lists of parts, and those as Tallow's spaces."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces
from tallow_lane import Json, Refusal

MAX_SIZE = 1 << 24
NUMERIC = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
Path = tuple[Any, ...]


@dataclasses.dataclass
class Part:
    """A space without parts of its own, and the keys and positions that lead to it."""

    path: Path
    space: Any

    def label(self, whole: str) -> str:
        return whole + "".join(f"[{key!r}]" for key in self.path)

    def name(self) -> str:
        return ".".join(map(str, self.path))

    def pick(self, member: Any, whole: str) -> Any:
        for depth, key in enumerate(self.path):
            try:
                member = member[key]
            except (LookupError, TypeError):
                holder = Part(self.path[:depth], None).label(whole)
                raise ValueError(f"{holder} lacks the key {key!r}, which its space has") from None
        return member

    def choices(self) -> list[int]:
        """The number of choices of each value, if those are indices or binary."""
        if isinstance(self.space, spaces.MultiBinary):
            return [2] * int(np.prod(self.space.shape))
        return list(np.ravel(getattr(self.space, "nvec", getattr(self.space, "n", []))).tolist())

    def describe(self) -> Json:
        """Tallow's space."""
        if isinstance(self.space, spaces.Box):
            return continuous(self.space.low, self.space.high)
        if isinstance(self.space, spaces.MultiBinary):
            return {"multi_binary": len(self.choices())}
        if isinstance(self.space, spaces.Discrete):
            return {"discrete": int(self.space.n)}
        return {"multi_discrete": self.choices()}

    def form(self) -> Json:
        """How the environment writes its members."""
        path = [key if isinstance(key, int) else str(key) for key in self.path]
        start = np.ravel(getattr(self.space, "start", [])).tolist()
        return {"path": path, "shape": list(self.space.shape), "dtype": self.space.dtype.name, "start": start}


def parts_of(space: Any, path: Path = ()) -> Iterator[Part]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from parts_of(part, (*path, key))
    elif not isinstance(space, NUMERIC) or 0 not in (space.shape or ()):
        yield Part(path, space)


def continuous(low: Any, high: Any) -> Json:
    def texts(bounds: Any) -> Any:
        with np.errstate(over="ignore"):
            distinct, places = np.unique(np.asarray(bounds, np.float32).ravel(), return_inverse=True)
        return np.array([str(bound) for bound in distinct], object)[places].tolist()

    return {"continuous": {"low": texts(low), "high": texts(high)}}


def require_size(role: str, parts: list[Part]) -> None:
    if not 1 <= (size := sum(spaces.flatdim(part.space) for part in parts)) <= MAX_SIZE:
        raise Refusal(f"the {role} space must have from 1 to {MAX_SIZE} values or choices, not {size}")
