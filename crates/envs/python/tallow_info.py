"""The numbers in an episode's last `info`."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

# These repeat what Tallow logs itself, or are no results.
SKIPPED = ("episode", "TimeLimit.truncated", "action_mask", "terminal_observation", "final_obs", "final_info")
# One more than the logs take, so that the excess is noticed.
MAX_NUMBERS, MAX_DEPTH = 257, 4


def walk(info: Any, prefix: str, depth: int) -> Iterator[tuple[str, float]]:
    for key, value in info.items() if isinstance(info, Mapping) and depth < MAX_DEPTH else ():
        name = f"{prefix}{key}".encode(errors="replace").decode()
        is_array = isinstance(value, np.ndarray | np.generic) and value.size == 1 and value.dtype.kind in "biuf"
        if name in SKIPPED:
            continue
        if not is_array and not isinstance(value, int | float):
            yield from walk(value, f"{name}.", depth + 1)
        elif abs(number := value.item() if is_array else value) < 1e38:
            yield name, float(number)


def numbers(info: Any) -> list[tuple[str, float]]:
    """Those of a nested dictionary are named `outer.inner`."""
    return list(itertools.islice(walk(info, "", 0), MAX_NUMBERS))
