"""The loop around a model's steps, in which callbacks, schedules and logs get their turns."""

import contextlib
import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from tallow._arguments import checked
from tallow._callbacks import Locals, callbacks_of
from tallow._errors import Refusal
from tallow._logger import STEPS
from tallow._native import Bar

if TYPE_CHECKING:
    from tallow._model import Model

ENDS_EPISODE, ENDS_ROLLOUT, ENDS_RUN = 1, 2, 4
# With no callback to serve, Python looks up at least once in this many seconds.
PATIENCE = 0.05


class Learning:
    """One call of `learn`, or of `train`."""

    def __init__(self, model: "Model", total_steps: int, callback: Any, shows_bar: bool, **shown: Any) -> None:
        self.model, self.total_steps, self.callbacks = model, total_steps, callbacks_of(callback)
        self.locals = Locals(model, {"self": model, "total_timesteps": total_steps, "callback": callback, **shown})
        self.step = model._environment().native.step
        self.on_step = [callback.on_step for callback in self.callbacks]
        self.bar = Bar(model.num_timesteps, total_steps) if shows_bar else None
        self.shown_at = 0.0

    @contextlib.contextmanager
    def under_way(self) -> Iterator[None]:
        model = self.model
        model._is_learning = True
        try:
            for callback in self.callbacks:
                callback.init_callback(model)
                callback.on_training_start(self.locals, {})
            yield
            self.tell("on_training_end")
        finally:
            model._is_learning = False
            self.show("\n")

    def show(self, end: str) -> None:
        """Notebooks know no other way to redraw a line than a carriage return."""
        if self.bar:
            line = self.bar.line(self.model.num_timesteps, self.model._recent("r"))
            print(f"\r{line}", end=end, file=sys.stderr, flush=True)
            self.shown_at = time.monotonic()

    def tell(self, event: str) -> None:
        for callback in self.callbacks:
            getattr(callback, event)()

    def advance(self) -> int | None:
        """Steps until something ends, or for a moment. Returns what has ended, or `None` if a callback says stop."""
        ends = self.step(0.0 if self.on_step else PATIENCE)
        if ends & ENDS_EPISODE:
            self.model._note_episodes()
        goes_on = True
        for on_step in self.on_step:
            if not (answer := on_step()) and answer is not None:
                goes_on = False
        if self.bar and time.monotonic() > self.shown_at + 0.2:
            self.show("")
        return ends if goes_on else None

    def learn(self, log_interval: int | None) -> None:
        """Whole rollouts, each followed by its update, until there have been enough steps."""
        model, learner, iteration = self.model, self.model._learner, 0
        # On-policy logs count rollouts, and off-policy ones episodes.
        every_rollouts, every_episodes = (log_interval, None) if model._is_on_policy else (None, log_interval)
        with self.under_way():
            while learner.env_steps < self.total_steps:
                self.tell("on_rollout_start")
                ends: int | None = 0
                while not (ends or 0) & ENDS_ROLLOUT:
                    episodes = model._episode_num
                    if (ends := self.advance()) is None:
                        return
                    if every_episodes and model._episode_num // every_episodes > episodes // every_episodes:
                        model.dump_logs()
                self.tell("on_rollout_end")
                iteration += 1
                if every_rollouts and iteration % every_rollouts == 0:
                    model.dump_logs(iteration)
                update(model)

    def run(self) -> None:
        """A run, which updates, evaluates and logs by itself, until it is over."""
        native = self.model._environment().native
        with self.under_way():
            self.tell("on_rollout_start")
            while not (ends := self.advance()) or not ends & ENDS_RUN:
                if ends is None:
                    native.stop()
                    self.on_step = []


def update(model: "Model") -> None:
    for key, schedule in model._schedules.items():
        if not model._learner.adjust(key, checked(key, schedule(model._current_progress_remaining))):
            raise Refusal(f"`{key}` cannot be a function here")
    model._learner.update()


def row_of(model: "Model", iteration: int) -> dict[str, Any]:
    """What a model logs of itself, besides what its updates do."""
    seconds = max(time.time_ns() - model.start_time, 1) / 1e9
    successes = model.ep_success_buffer
    row = {
        "rollout/ep_rew_mean": model._recent("r"),
        "rollout/ep_len_mean": model._recent("l"),
        "rollout/success_rate": sum(successes) / len(successes) if successes else None,
        "rollout/exploration_rate": model.exploration_rate if "exploration_fraction" in model._settings else None,
        "time/iterations": iteration or None,
        "time/episodes": None if model._is_on_policy else model._episode_num,
        "time/fps": int((model.num_timesteps - model._num_timesteps_at_start) / seconds),
        "time/time_elapsed": round(seconds, 3),
        STEPS: model.num_timesteps,
    }
    row |= {f"info/{key}": mean for key, mean in model._environment().native.reported().items()}
    return {key: value for key, value in row.items() if value is not None}
