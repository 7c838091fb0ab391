"""What the worker needs from one environment."""

import difflib
from collections.abc import Iterable
from typing import Any, Protocol

TERMINATED, TRUNCATED, OVER = 1, 2, 4


class Refusal(Exception):
    """A name, argument or space that cannot be used. It is reported without a traceback."""


def unknown(kind: str, name: str, valid: Iterable[str]) -> Refusal:
    by_lower_case = {candidate.lower(): candidate for candidate in valid}
    nearest = difflib.get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0)
    hint = f"; the nearest valid one is `{by_lower_case[nearest[0]]}`" if nearest else ""
    return Refusal(f"unknown {kind} `{name}`{hint}")


class Lane(Protocol):
    """Observations are bytes: float32 values, or the newest frame of pixels."""

    description: dict[str, Any]

    def reset(self, seed: int | None) -> bytes: ...

    def step(self, action: Any) -> tuple[bytes, float, float, int]:
        """The observation, the learner's reward, the reward as it is scored, and flags."""

    def render(self) -> Any: ...

    def close(self) -> None: ...
