"""Has a goal environment judge steps by goals that it did not set."""

from collections.abc import Callable
from typing import Any

import numpy as np

Method = Callable[[Any, Any, Any], Any]


def judge(payload: bytes, space: Any, find: Callable[[str], Method | None]) -> bytes:
    """From the achieved goals and then the desired ones, each step's reward and then, if it can say, each one's end."""
    if (compute_reward := find("compute_reward")) is None:
        return b""
    goal = space["achieved_goal"]
    achieved, desired = (np.frombuffer(payload, "<f4").reshape(2, -1, *goal.shape) + getattr(goal, "start", 0)).astype(
        goal.dtype
    )
    rewards = np.asarray(compute_reward(achieved, desired, np.array([{} for _ in achieved])))
    if rewards.size != len(achieved):
        rewards = np.array(each(compute_reward, achieved, desired))
    # Gymnasium-Robotics takes a batch for the rewards alone.
    compute_terminated = find("compute_terminated")
    ends = each(compute_terminated, achieved, desired) if compute_terminated else []
    return rewards.astype("<f4").tobytes() + np.array(ends, bool).tobytes()


def each(method: Method, achieved: Any, desired: Any) -> list[Any]:
    return [np.asarray(method(*pair, {})).item() for pair in zip(achieved, desired, strict=True)]
