"""What every algorithm's class does: learning, logging and saving."""

import json
import tempfile
import time
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, TypeVar

import numpy as np

from tallow import _demonstrations, _files, _learning, _native, _parameters, _storage
from tallow._assembly import Assembly
from tallow._display import Report, report
from tallow._errors import Refusal
from tallow._logger import STEPS, Logger
from tallow._native import Learner
from tallow._parameters import Parameters
from tallow._policy import Policy

M = TypeVar("M", bound="Model")
# The most rows that a model keeps for its report.
HISTORY = 1_000


class Buffer:
    """A model's replay buffer."""

    def __init__(self, model: "Model") -> None:
        self._learner, self.n_envs, self.buffer_size = model._learner, model.n_envs, model.buffer_size // model.n_envs

    def size(self) -> int:
        """The number of transitions, for each lane."""
        return self._learner.buffer_size[0] // int(self.n_envs)


class Model(Assembly):
    """An algorithm with its environment. Each setting is an attribute, which can be changed at any time."""

    _log_interval: ClassVar[int] = 4

    def _class_name(self) -> str:
        return next(kind.__name__ for kind in type(self).__mro__ if kind.__module__ == "tallow._algorithms")

    def learn(
        self: M,
        total_timesteps: float,
        callback: Any = None,
        log_interval: int | None = -1,
        tb_log_name: str | None = None,
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> M:
        """Takes at least `total_timesteps` more steps, in whole rollouts, and returns the model.

        `callback` is a callback of Tallow's or of Stable-Baselines3's, a function, or a list of those. A row is logged
        every `log_interval` rollouts or, off-policy, episodes. With `reset_num_timesteps=False` the count, the
        schedules and the episodes under way go on from where they were.
        """
        native, learner = self._environment().native, self._learner
        if self._is_learning:
            raise Refusal("this model is learning already")
        if not 0 <= total_timesteps < 2**62:
            raise Refusal(f"`total_timesteps` must be a count, not {total_timesteps!r}")
        _learning.update(self)
        self._rate = self._run = None
        if reset_num_timesteps:
            native.break_episodes()
            self._saved_episodes = None
            for kept in (self.ep_info_buffer, self.ep_success_buffer, self._history):
                kept.clear()
            self.num_timesteps = self._episode_num = 0
        self._resume_episodes()
        self._num_timesteps_at_start, self.start_time = self.num_timesteps, time.time_ns()
        total = self.num_timesteps + int(np.ceil(total_timesteps))
        learner.progress = (self.num_timesteps, self.num_timesteps, total, False)

        name, interval = tb_log_name or self._class_name(), self._log_interval if log_interval == -1 else log_interval
        if self._own_logger is None:
            self._logger = Logger.for_run(self.tensorboard_log, name, not reset_num_timesteps, self.verbose)
            self._logger.collect = self._collect
        shown = {"log_interval": interval, "tb_log_name": name, "reset_num_timesteps": reset_num_timesteps}
        try:
            _learning.Learning(self, total, callback, progress_bar, **shown).learn(interval)
        finally:
            self._collect()
        return self

    def pretrain(
        self: M,
        observations: Any,
        actions: Any = None,
        *,
        rewards: Any = None,
        next_observations: Any = None,
        terminations: Any = None,
        truncations: Any = None,
        action_masks: Any = None,
        next_action_masks: Any = None,
    ) -> M:
        """Clones demonstrated actions, and changes the settings that you have left open so that `learn` keeps them.

        Each argument has a row for each step. Whole transitions also fill a replay buffer. The first argument may
        instead be a Minari dataset, or an `.npz` file of arrays with these names.
        """
        others = {name: batch for name, batch in locals().items() if name not in ("self", "observations")}
        cloned = self._learner.pretrain(_demonstrations.packed(observations, others))
        if self.verbose:
            print(cloned)
        gentle = json.loads(_native.settings_after_cloning(json.dumps(self._settings), self._actor.spaces))
        given = {*self._given, *(["initial_ent_coef"] if "ent_coef" in self._given else [])}
        changes = {key: value for key, value in gentle.items() if key not in given}
        if "critic_warm_up" in changes:
            changes["critic_warm_up"] += self._n_updates
        self._rebuild(changes)
        if "initial_ent_coef" in changes and self._settings["ent_coef"] == "auto":
            self.set_parameters({"temperature": {"log_ent_coef": [np.log(changes["initial_ent_coef"])]}}, False)
        return self

    def _resume_episodes(self) -> None:
        """Plays the episodes that were under way when it was saved again, up to that step."""
        if episodes := self._saved_episodes:
            self._saved_episodes = None
            self._environment().native.restore(episodes)

    def _note_episodes(self) -> None:
        finished, monitor = self._learner.finished(), self._environment().monitor
        seconds = round((time.time_ns() - self.start_time) / 1e9, 6)
        lanes = [lane for lane, *_ in finished]
        # The user's own Monitor knows the score from before any wrapper around it.
        episodes = monitor(lanes) if monitor else [{"r": own[1], "l": own[2], "t": seconds} for own in finished]
        self._finished = {lane: episode for lane, episode in zip(lanes, episodes, strict=True) if episode is not None}
        self.ep_info_buffer.extend(self._finished.values())
        self.ep_success_buffer.extend(own[3]["is_success"] for own in finished if "is_success" in own[3])
        self._episode_num += len(finished)

    def _recent(self, key: str) -> float | None:
        episodes = self.ep_info_buffer
        return float(sum(episode[key] for episode in episodes) / len(episodes)) if episodes else None

    def _collect(self) -> None:
        if scalars := self._learner.report():
            for key, value in [*scalars, ("train/n_updates", self._n_updates)]:
                self.logger.record(key, value)

    def dump_logs(self, iteration: int = 0) -> None:
        """Writes a row of the logs now."""
        self._collect()
        row = _learning.row_of(self, iteration)
        for key, value in row.items():
            self.logger.record(key, value)
        self.logger.dump(step=self.num_timesteps)
        self._history.append(row)
        if len(self._history) > HISTORY:
            # Of rows that lie close together, every other one goes.
            width = 2 * self.num_timesteps / HISTORY
            self._history = list({row[STEPS] // width: row for row in self._history}.values())

    def report(self) -> Report:
        """The learning curves so far, as a page that a notebook shows."""
        if self._run is not None:
            return report(getattr(self._run, "name", self._run) if hasattr(self._run, "cleanup") else self._run)
        with tempfile.TemporaryDirectory() as folder:
            config = json.dumps(self._settings | {"env": self._env_spec.get("name") or "your environment"})
            _files.write(f"{folder}/config.toml", _native.config_file(config).encode(), "")
            for row in self._history or [_learning.row_of(self, 0)]:
                _native.append_row(folder, list(row.items()))
            return report(folder)

    @property
    def logger(self) -> Any:
        """Its `record(key, value)` adds to the next row of the logs."""
        return self._own_logger or self._logger

    def set_logger(self, logger: Any) -> None:
        """Logs through this logger, which may be Stable-Baselines3's, whatever `verbose` and `tensorboard_log` say."""
        self._own_logger = logger

    @property
    def _total_timesteps(self) -> int:
        return self._learner.progress[2]

    @property
    def _current_progress_remaining(self) -> float:
        return max(1 - self.num_timesteps / max(self._total_timesteps, 1), 0.0)

    @property
    def _n_updates(self) -> int:
        return self._learner.updates

    @property
    def exploration_rate(self) -> float:
        """The chance of a random action now. One that you set holds for `predict`, until the next `learn`."""
        return self._learner.exploration_rate if self._rate is None else self._rate

    @exploration_rate.setter
    def exploration_rate(self, rate: float) -> None:
        self._rate = rate

    @property
    def policy(self) -> Policy:
        """The policy alone, which follows the training."""
        policy = Policy(self._actor, self._env_spec)
        policy._present(self.observation_space, self.action_space)
        policy.device = self.device
        return policy

    @property
    def _last_obs(self) -> Any:
        """What the next step acts on, unless it starts new episodes."""
        return self._env.latest()[0] if self._env and self._env.native.episodes_go_on else None

    @property
    def replay_buffer(self) -> Buffer | None:
        return None if self._is_on_policy else Buffer(self)

    def get_parameters(self) -> Parameters:
        """A copy of every weight and statistic, as arrays by their group and their name."""
        return _parameters.of(self._learner)

    def set_parameters(
        self, load_path_or_dict: Parameters | _files.File, exact_match: bool = True, device: Any = "auto"
    ) -> None:
        """Takes on such arrays, or those of a saved model. With `exact_match`, all must be there."""
        given = load_path_or_dict
        given = given if isinstance(given, Mapping) else type(self).load(given).get_parameters()
        _parameters.assign(self._learner, given, exact_match)

    def save(
        self, path: _files.File, exclude: Iterable[str] | None = None, include: Iterable[str] | None = None
    ) -> None:
        """Writes a zip file, without pickles, from which training goes on as if it had not been saved.

        It has the replay buffer if that takes up to 64 MiB, or if `include` names `"replay_buffer"`.
        """
        _files.write(path, _storage.to_bytes(self, exclude or (), include or ()), ".zip")

    @classmethod
    def load(
        cls: type[M],
        path: _files.File,
        env: Any = None,
        device: Any = "auto",
        custom_objects: Mapping[str, Any] | None = None,
        print_system_info: bool = False,
        force_reset: bool = True,
        **changes: Any,
    ) -> M:
        """Opens a saved model, to act or, with an `env`, to learn. Keywords and `custom_objects` change settings."""
        if print_system_info:
            print(f"Tallow {_native.VERSION}, NumPy {np.__version__}")
        model = _storage.from_bytes(cls, _files.read(path, ".zip"), env, changes | {"device": device}, custom_objects)
        if env is not None and not force_reset:
            model._resume_episodes()
        return model

    def save_replay_buffer(self, path: _files.File) -> None:
        """Writes the buffer. The file's name ends in `.pkl` by default, but it is no pickle."""
        _files.write(path, self._buffered().save("buffer"), ".pkl")

    def load_replay_buffer(self, path: _files.File, truncate_last_traj: bool = True) -> None:
        """Replaces the buffer with one that a model with the same `buffer_size`, `gamma` and lanes has saved."""
        self._buffered().restore("buffer", _files.read(path, ".pkl"))
        self._saved_episodes = None
        if self._env:
            self._env.native.break_episodes()

    def _buffered(self) -> Learner:
        if self._is_on_policy:
            raise Refusal(f"{type(self).__name__} has no replay buffer")
        return self._learner

    def __reduce__(self) -> tuple[Any, ...]:
        return _storage.from_bytes, (type(self), _storage.to_bytes(self, include=["replay_buffer"]))

    def __repr__(self) -> str:
        return f"<tallow.{type(self).__name__} after {self.num_timesteps:,} steps>"
