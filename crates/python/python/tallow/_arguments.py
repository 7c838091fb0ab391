"""From Stable-Baselines3's arguments to Tallow's settings. None is ignored."""

import dataclasses
import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from tallow_lane import Json, unknown

from tallow._errors import Refusal
from tallow._spaces import Described

Schedule = Callable[[float], float]
SCHEDULES = ("learning_rate", "clip_range", "clip_range_vf")
LIBRARIES = ("stable_baselines3.", "sb3_contrib.")
ACTIVATIONS = {"ReLU": "relu", "Tanh": "tanh", "LeakyReLU": "leaky_relu", "ELU": "elu", "SiLU": "silu", "GELU": "gelu"}
OPTIMIZERS = {"Adam": "adam", "RMSprop": "rmsprop", "RMSpropTFLike": "rmsprop_tf"}
EXTRACTORS = ("FlattenExtractor", "NatureCNN", "CombinedExtractor")
NO_SDE = "Tallow has no gSDE; the nearest is `noise_correlation`, in SAC and TD3"
OWN_BUFFER = "Tallow has its own buffers; see `replay`, `n_steps` and `buffer_size`"
ONE_MEMORY = "the actor and the critic have one recurrent layer each; see `recurrent` and `lstm_hidden_size`"
# Arguments that can have only the values that change nothing, and what to use instead.
FIXED: dict[str, tuple[tuple[Any, ...], str]] = {
    "use_sde": ((False,), NO_SDE),
    "sde_sample_freq": ((-1,), NO_SDE),
    "use_sde_at_warmup": ((False,), NO_SDE),
    "full_std": ((True,), NO_SDE),
    "use_expln": ((False,), NO_SDE),
    "squash_output": ((False,), NO_SDE),
    "clip_mean": ((2.0,), NO_SDE),
    "rollout_buffer_class": ((None,), OWN_BUFFER),
    "rollout_buffer_kwargs": ((None, {}), OWN_BUFFER),
    "handle_timeout_termination": ((True,), "a time limit is always bootstrapped"),
    "copy_info_dict": ((False,), "`compute_reward` gets empty infos; put what it needs in the goals"),
    "n_lstm_layers": ((1,), ONE_MEMORY),
    "shared_lstm": ((False,), ONE_MEMORY),
    "enable_critic_lstm": ((True,), ONE_MEMORY),
    "lstm_kwargs": ((None, {}), ONE_MEMORY),
    # Each observation is stored once in any case.
    "optimize_memory_usage": ((False, True), OWN_BUFFER),
    "n_critics": ((2,), "there are always two; `critic_net_arch` shapes them"),
    "_init_setup_model": ((True,), "a model is built at once"),
    "alpha": ((0.99,), "only an optimizer's `eps` can be set"),
    "weight_decay": ((0,), "only an optimizer's `eps` can be set"),
}
FOR_RUNS = (
    "steps",
    "eval_freq",
    "eval_episodes",
    "log_freq",
    "checkpoint_freq",
    "stop_return",
    "stop_eval_return",
    "stop_patience",
    "stop_seconds",
    "eval_env",
)


class HerReplayBuffer:
    """As `replay_buffer_class`, this or Stable-Baselines3's class of the same name asks for hindsight replay."""


@dataclasses.dataclass
class Translation:
    """Tallow's settings, and the functions of the progress remaining that override some."""

    is_on_policy: bool
    images: list[Described]
    settings: Json = dataclasses.field(default_factory=dict)
    schedules: dict[str, Schedule | None] = dataclasses.field(default_factory=dict)

    def take(self, arguments: Mapping[str, Any]) -> "Translation":
        for key, value in arguments.items():
            if key in FIXED:
                if value not in FIXED[key][0]:
                    raise Refusal(f"`{key}` cannot be {value!r:.80}: {FIXED[key][1]}")
            elif key in FOR_RUNS:
                raise Refusal(f"`{key}` is a setting of tallow.train(); learn() takes the steps and callbacks")
            elif key in SCHEDULES or key == "lr_schedule":
                self.schedule(key.replace("lr_schedule", "learning_rate"), value)
            elif method := getattr(self, f"on_{key}", None):
                method(value)
            else:
                self.settings[key] = plain(key, value)
        return self

    def schedule(self, key: str, value: Any) -> None:
        """Zero is no value for a setting, but one that a schedule may reach."""
        is_function = callable(value) or (key == "learning_rate" and value == 0)
        self.schedules[key] = (value if callable(value) else lambda _: 0.0) if is_function else None
        start = checked(key, value(1.0)) if callable(value) else value
        self.settings[key] = plain(key, start or 1e-12 if is_function else start)

    def on_policy_kwargs(self, arguments: Mapping[str, Any] | None) -> None:
        self.take(arguments or {})

    on_optimizer_kwargs = on_features_extractor_kwargs = on_replay_buffer_kwargs = on_policy_kwargs

    def on_replay_buffer_class(self, kind: Any) -> None:
        if kind is not None:
            name = kind if isinstance(kind, str) else kind.__name__ if kind.__module__.startswith(LIBRARIES) else ""
            if name != HerReplayBuffer.__name__ and kind is not HerReplayBuffer:
                raise Refusal(f"`replay_buffer_class` cannot be {kind!r:.80}: {OWN_BUFFER}")
            self.settings["her"] = True

    def on_n_sampled_goal(self, count: int) -> None:
        self.settings["her_goals"] = plain("n_sampled_goal", count)

    def on_goal_selection_strategy(self, strategy: Any) -> None:
        self.settings["her_strategy"] = str(getattr(strategy, "name", strategy)).lower()

    def on_lstm_hidden_size(self, width: int) -> None:
        self.settings["recurrent_size"] = plain("lstm_hidden_size", width)

    def on_net_arch(self, widths: Any) -> None:
        if isinstance(widths, list) and len(widths) == 1 and isinstance(widths[0], dict):
            widths = widths[0]
        if isinstance(widths, dict) and self.is_on_policy:
            widths = {"pi": [], "vf": []} | widths
        if widths is not None:
            self.settings["net_arch"] = plain("net_arch", widths)

    def on_activation_fn(self, kind: Any) -> None:
        self.settings["activation"] = word("activation_fn", kind, ACTIVATIONS)

    def on_optimizer_class(self, kind: Any) -> None:
        if (name := word("optimizer_class", kind, OPTIMIZERS)) != "adam" or self.is_on_policy:
            self.settings |= {"optimizer": name, "optimizer_epsilon": self.settings.get("optimizer_epsilon", 1e-8)}

    def on_use_rms_prop(self, uses: bool) -> None:
        self.settings.setdefault("optimizer", "rmsprop" if uses else "adam")

    def on_eps(self, epsilon: float) -> None:
        self.settings["optimizer_epsilon"] = plain("eps", epsilon)

    on_rms_prop_eps = on_eps

    def on_cnn_output_dim(self, width: int) -> None:
        self.settings["features_dim"] = plain("cnn_output_dim", width)

    def on_features_extractor_class(self, kind: Any) -> None:
        if not (getattr(kind, "__name__", "") in EXTRACTORS and kind.__module__.startswith(LIBRARIES)):
            raise Refusal(f"Tallow cannot run the torch extractor {kind!r}; see `stem`, `features_dim` and `net_arch`")
        if kind.__name__ == "FlattenExtractor" and self.images:
            self.settings |= {"stem": "flat", "features_dim": "none"}

    def on_share_features_extractor(self, shares: bool) -> None:
        if self.is_on_policy:
            self.settings["shared_stem"] = bool(shares)
        elif shares and self.images:
            raise Refusal(
                "`share_features_extractor` cannot be true here: the actor and the critics have a `stem` each"
            )

    def on_normalize_images(self, divides: bool) -> None:
        if not divides and any(part.space.dtype == np.uint8 for part in self.images):
            raise Refusal(
                "`normalize_images` cannot be false: bytes are divided by 255, or standardised by `normalize`"
            )

    def on_train_freq(self, frequency: Any) -> None:
        count, unit = frequency if isinstance(frequency, tuple | list) and len(frequency) == 2 else (frequency, "step")
        self.settings |= {"train_freq": plain("train_freq", count), "train_freq_unit": getattr(unit, "value", unit)}

    def on_ent_coef(self, value: Any) -> None:
        if isinstance(value, str) and value.startswith("auto_"):
            value, self.settings["initial_ent_coef"] = "auto", float(value.removeprefix("auto_"))
        self.settings["ent_coef"] = plain("ent_coef", value)

    def on_max_grad_norm(self, limit: Any) -> None:
        self.settings["max_grad_norm"] = plain("max_grad_norm", None if limit == math.inf else limit)

    def on_device(self, device: Any) -> None:
        name = str(device).removesuffix(":0")
        self.settings["device"] = {"auto": "cpu", "mps": "metal"}.get(name, name)

    def on_action_noise(self, noise: Any) -> None:
        noise = getattr(noise, "base_noise", noise)
        if type(noise).__name__ in ("NormalActionNoise", "OrnsteinUhlenbeckActionNoise"):
            if np.any(getattr(noise, "initial_noise", None)):
                raise Refusal("`action_noise` cannot have an `initial_noise`: each episode starts it at 0")
            step, pull = getattr(noise, "_dt", 1.0), getattr(noise, "_theta", 1.0)
            noise = {"mean": np.ravel(noise._mu), "sigma": np.ravel(noise._sigma) * step**0.5, "pull": pull * step}
        elif not (noise is None or isinstance(noise, Mapping)):
            raise Refusal(f"`action_noise` must be normal or Ornstein-Uhlenbeck noise, not {noise!r:.80}")
        self.settings["action_noise"] = plain("action_noise", noise)


def checked(key: str, value: Any) -> float:
    """What a schedule has returned."""
    if not 0 <= (number := float(value)) < math.inf:
        raise Refusal(f"the schedule of `{key}` must return a finite number, 0 or more, not {value!r}")
    return number


def word(key: str, given: Any, words: Mapping[str, str]) -> str:
    """Tallow's word for a class of torch's, or for its name."""
    is_known = isinstance(given, type) and given.__module__.startswith(("torch.", *LIBRARIES))
    name = given.__name__ if is_known else given if isinstance(given, str) else repr(given)
    if name in words or name in words.values():
        return words.get(name, name)
    raise unknown(f"`{key}`", name, words, f"; Tallow has {', '.join(words)}")


def plain(key: str, value: Any) -> Any:
    """A value as a config file would hold it."""
    if isinstance(value, np.ndarray | np.generic):
        return plain(key, value.tolist())
    if isinstance(value, Mapping):
        return {str(name): plain(key, part) for name, part in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(key, part) for part in value]
    if value is None or isinstance(value, str | int) or (isinstance(value, numbers.Real) and math.isfinite(value)):
        return "None" if value is None else value
    raise Refusal(f"`{key}` cannot be {value!r:.80}: it must be made of finite numbers, words and lists")


def policy_kind(policy: Any) -> str:
    """`MlpPolicy`, `CnnPolicy` or `MultiInputPolicy`, from that name or from one of Stable-Baselines3's classes."""
    kinds = ("MultiInputPolicy", "CnnPolicy", "MlpPolicy")
    if isinstance(policy, type) and policy.__module__.startswith(LIBRARIES):
        return next((kind for kind in kinds if kind.removesuffix("Policy") in policy.__name__), "MlpPolicy")
    if not isinstance(policy, str):
        raise Refusal(f"Tallow cannot run the policy {policy!r:.80}; name one of {kinds}, and see `policy_kwargs`")
    if policy.replace("Lstm", "") not in kinds:
        raise Refusal(f"Policy {policy} unknown; it must be one of {kinds}")
    return policy.replace("Lstm", "")


def policy_settings(kind: str, parts: list[Described], flat: Json) -> Json:
    """What that kind of policy stands for, given an algorithm's defaults for `flat` observations."""
    inputs = [part for part in parts if not part.is_mask]
    is_dict, has_images = any(isinstance(key, str) for key in inputs[0].path), any(part.image for part in inputs)
    if is_dict and kind != "MultiInputPolicy":
        raise Refusal(f"You must use `MultiInputPolicy` when working with dict observation space, not {kind}")
    if kind == "CnnPolicy" and not has_images:
        raise Refusal(f"CnnPolicy needs images, not {inputs[0].space}; use MlpPolicy, or declare them as uint8")
    settings: Json = {key: flat[key] for key in ("net_arch", "activation", "shared_trunk") if key in flat}
    if kind == "CnnPolicy":
        return settings | {"features_dim": 512, "net_arch": [256, 256] if "tau" in flat and flat["tau"] < 1 else []}
    if kind == "MlpPolicy" and has_images:
        return settings | {"stem": "flat", "features_dim": "none"}
    return settings | {"features_dim": 256} if has_images else settings
