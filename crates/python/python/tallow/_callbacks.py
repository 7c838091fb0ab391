"""Watching a model learn."""

import functools
import inspect
from collections.abc import Callable, Iterator, MutableMapping
from typing import TYPE_CHECKING, Any

import numpy as np

from tallow._errors import Refusal

if TYPE_CHECKING:
    from tallow._model import Model


class Callback:
    """Override any of the `_on_` methods, as with Stable-Baselines3's `BaseCallback`.

    They can use `model`, `logger`, `training_env`, `num_timesteps`, `n_calls`, and `locals`, which holds the latest
    step's `new_obs`, `actions`, `rewards`, `dones` and `infos`.
    """

    model: "Model"
    locals: MutableMapping[str, Any]
    n_calls = 0

    def __init__(self, verbose: int = 0) -> None:
        self.verbose = verbose

    @property
    def num_timesteps(self) -> int:
        return self.model.num_timesteps

    @property
    def logger(self) -> Any:
        return self.model.logger

    @property
    def training_env(self) -> Any:
        return self.model.get_env()

    def _init_callback(self) -> None:
        """Runs when `learn` has set `model`."""

    def _on_training_start(self) -> None:
        """Runs before the first step."""

    def _on_rollout_start(self) -> None:
        """Runs before the steps that the next update follows."""

    def _on_step(self) -> bool | None:
        """Runs after each step of all lanes. Returning `False` stops the training."""
        return True

    def _on_rollout_end(self) -> None:
        """Runs before an update."""

    def _on_training_end(self) -> None:
        """Runs after the last step."""

    def init_callback(self, model: "Model") -> None:
        self.model = model
        self._init_callback()

    def on_training_start(self, locals_: MutableMapping[str, Any], globals_: dict[str, Any]) -> None:
        self.locals, self.globals = locals_, globals_
        self._on_training_start()

    def update_locals(self, locals_: MutableMapping[str, Any]) -> None:
        self.locals = locals_

    def on_rollout_start(self) -> None:
        self._on_rollout_start()

    def on_step(self) -> bool:
        self.n_calls += 1
        return (goes_on := self._on_step()) is None or bool(goes_on)

    def on_rollout_end(self) -> None:
        self._on_rollout_end()

    def on_training_end(self) -> None:
        self._on_training_end()


class Function(Callback):
    """Calls a function after each step: with the model, or with `locals` and `globals` if it needs two arguments."""

    def __init__(self, function: Callable[..., Any]) -> None:
        parameters = inspect.signature(function).parameters.values()
        self.needs = sum(each.default is each.empty and each.kind < each.KEYWORD_ONLY for each in parameters)
        self.function = function

    def _on_training_start(self) -> None:
        arguments = [(), (self.model,), (self.locals, self.globals)][min(self.needs, 2)]
        self._on_step = functools.partial(self.function, *arguments)  # type: ignore[method-assign]


def callbacks_of(given: Any) -> list[Any]:
    if isinstance(given, list | tuple):
        return [callback for each in given for callback in callbacks_of(each)]
    if isinstance(given, type) or not (given is None or callable(given) or hasattr(given, "on_step")):
        raise Refusal(f"`callback` must be a callback object, a function or a list of those, not {given!r:.80}")
    return [] if given is None else [given if hasattr(given, "on_step") else Function(given)]


class Locals(MutableMapping[str, Any]):
    """What a callback may look at. The latest step is only put together if it does."""

    OF_A_STEP = ("new_obs", "rewards", "dones", "infos", "actions", "clipped_actions")

    def __init__(self, model: "Model", own: dict[str, Any]) -> None:
        self.model, self.own, self.step = model, own, dict[str, Any]()
        self.began = self.made_at = model.num_timesteps

    def __getitem__(self, key: str) -> Any:
        model = self.model
        if key in self.OF_A_STEP and model.num_timesteps != self.made_at:
            obs, rewards, ended, infos = model._environment().latest()
            for lane, episode in model._finished.items() if ended.any() else ():
                infos[lane].setdefault("episode", episode)
            actions = model._decode_batch(np.frombuffer(model._learner.actions(), np.float32).reshape(len(ended), -1))
            values = (obs, rewards.astype(np.float32), ended, infos, actions, actions)
            self.step, self.made_at = dict(zip(self.OF_A_STEP, values, strict=True)), model.num_timesteps
        if key == "env":
            return model.get_env()
        if key not in self.step and key not in self.own:
            raise KeyError(f"{key!r}; Tallow's locals are {', '.join(self)}")
        return self.step[key] if key in self.step else self.own[key]

    def __setitem__(self, key: str, value: Any) -> None:
        self.own[key] = value

    def __delitem__(self, key: str) -> None:
        del self.own[key]

    def __iter__(self) -> Iterator[str]:
        return iter(["env", *self.own, *(self.OF_A_STEP if self.model.num_timesteps != self.began else ())])

    def __len__(self) -> int:
        return len(list(iter(self)))

    def update(self, other: Any = (), /, **more: Any) -> None:
        if other is not self:
            super().update(other, **more)
