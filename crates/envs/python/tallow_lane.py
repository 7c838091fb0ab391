"""What the worker needs from one environment."""

import difflib
import random
from collections.abc import Iterable
from typing import Any, Protocol

TERMINATED, TRUNCATED, OVER, VOID = 1, 2, 4, 8
Json = dict[str, Any]


class Refusal(ValueError, AssertionError):
    """A name, argument or space that cannot be used. It is reported without a traceback."""


def unknown(kind: str, name: str, valid: Iterable[str], otherwise: str = "") -> Refusal:
    """Offers a valid name only if `name` nearly is it."""
    by_lower_case = {candidate.lower(): candidate for candidate in valid}
    nearest = difflib.get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.75)
    hint = f"; the nearest valid one is `{by_lower_case[nearest[0]]}`" if nearest else otherwise
    return Refusal(f"unknown {kind} `{name}`{hint}")


class Lane(Protocol):
    """Observations are bytes: float32 values and then pixels, or the newest frame. An action is a row of float32."""

    # Whatever must be equal in all lanes.
    spaces: Any

    def describe(self) -> Json: ...

    def reset(self, seed: int | None, is_alone: bool) -> bytes:
        """A lane that is alone in its process has the global generators to itself."""

    def step(self, action: Any) -> tuple[bytes, float, float, int]:
        """The observation, the learner's reward, the reward as it is scored, and flags."""

    def report(self) -> list[tuple[str, float]]:
        """What it says of the episode that has just ended."""

    def random_action(self, generator: random.Random) -> Any: ...

    def save(self) -> Any: ...

    def restore(self, state: Any, is_alone: bool) -> bytes:
        """If the state is that of an episode's start, returns its first observation."""

    def render(self) -> Any: ...

    def close(self) -> None: ...
