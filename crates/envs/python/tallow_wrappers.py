"""What Tallow needs to know of the wrappers around a Gymnasium environment."""

from typing import Any

import gymnasium
import numpy as np
from tallow_lane import Refusal

# These leave observations and rewards as they are, or only rearrange them.
NEUTRAL = {
    *("FlattenObservation", "Monitor", "NormalizeObservation", "NormalizeReward", "OrderEnforcing"),
    *("PassiveEnvChecker", "RecordEpisodeStatistics", "RecordVideo", "TimeLimit"),
}


def layers(env: Any) -> list[Any]:
    """Each wrapper from the outside in, and then the environment itself."""
    is_wrapper = isinstance(env, gymnasium.Wrapper | gymnasium.vector.VectorWrapper)
    return [env, *layers(env.env)] if is_wrapper else [env]


def episode_limit(env: Any) -> int | None:
    limits = [layer._max_episode_steps for layer in layers(env) if isinstance(layer, gymnasium.wrappers.TimeLimit)]
    return int(min(limits)) if limits else None


def is_a(layer: Any, name: str) -> bool:
    return any(kind.__name__ == name for kind in type(layer).__mro__)


def only_clips(layer: Any) -> bool:
    """Whether it is the clipping that usually follows a normalising wrapper, as Tallow's own normaliser does."""
    like: Any
    if is_a(layer, "TransformObservation"):
        function, like = layer.observation, np.ones(layer.env.observation_space.shape or ())
    elif is_a(layer, "TransformReward"):
        function, like = layer.reward, np.float64(1)
    else:
        return False
    try:
        limit = np.max(function(1e9 * like))
        tried = (-1e9, -2.5, 0.0, 0.5, 3.0)
        return limit < 1e9 and all(np.all(function(x * like) == np.clip(x, -limit, limit)) for x in tried)
    except Exception:
        return False


def take_over_normalizing(env: Any) -> tuple[Any, str | None]:
    """The environment without its normalising wrappers, whose statistics no policy file would hold, and their names."""
    taken = []
    for name, affected, other in [
        ("NormalizeObservation", gymnasium.ObservationWrapper, gymnasium.RewardWrapper),
        ("NormalizeReward", gymnasium.RewardWrapper, gymnasium.ObservationWrapper),
    ]:
        while found := [index for index, layer in enumerate(layers(env)) if is_a(layer, name)]:
            *outer, inner = layers(env)[: found[0] + 2]
            kept = [layer for layer in outer[:-1] if not (isinstance(layer, affected) and only_clips(layer))]
            for layer in kept:
                if type(layer).__name__ not in NEUTRAL and not isinstance(layer, other | gymnasium.ActionWrapper):
                    raise Refusal(
                        f"the statistics of the {name} wrapper would not be in the policy file, and Tallow cannot take "
                        f"over its job from inside {type(layer).__name__}; remove {name}, and set normalize=true"
                    )
            for layer in reversed(kept):
                layer.env, inner = inner, layer
            env = inner
            taken.append(name)
    return env, " and ".join(taken) or None
