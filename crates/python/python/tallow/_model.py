"""What every algorithm's class does."""

import collections
import json
import tempfile
import time
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, TypeVar

import numpy as np
from tallow_generators import seed_globals
from tallow_lane import Json

from tallow import _files, _learning, _native, _parameters, _storage
from tallow._arguments import Schedule, Translation, policy_kind, policy_settings
from tallow._display import Report, report
from tallow._environment import Environment
from tallow._errors import Refusal
from tallow._logger import STEPS, Logger
from tallow._native import Envs, Learner
from tallow._parameters import Parameters
from tallow._policy import Device, Policy
from tallow._spaces import described

M = TypeVar("M", bound="Model")
# The most rows that a model keeps for its report.
HISTORY = 1_000
# Methods of Stable-Baselines3's whose work is done in Rust, where no subclass could replace it.
SEALED = ("train", "collect_rollouts", "_setup_model", "_store_transition", "_sample_action")


class Buffer:
    """A model's replay buffer."""

    def __init__(self, model: "Model") -> None:
        self._learner, self.n_envs, self.buffer_size = model._learner, model.n_envs, model.buffer_size // model.n_envs

    def size(self) -> int:
        """The number of transitions, for each lane."""
        return self._learner.buffer_size[0] // int(self.n_envs)


class Model(Policy):
    """An algorithm with its environment. Each setting is an attribute, which can be changed at any time."""

    _algorithm: ClassVar[str]
    _is_on_policy: ClassVar[bool]
    # The arguments after `policy` and `env` that may be given by position.
    _positions: ClassVar[str] = ""
    # Where Stable-Baselines3's defaults differ from Tallow's.
    _defaults: ClassVar[Json] = {}
    _log_interval: ClassVar[int] = 4
    _masks_in_info = False
    verbose, tensorboard_log, seed = 0, None, None

    def __init__(self, policy: Any, env: Any, *args: Any, **keywords: Any) -> None:
        names, kind = self._positions.split()[: len(args)], policy_kind(policy)
        if len(args) > len(names) or any(name in keywords for name in names):
            raise TypeError(f"{type(self).__name__}() takes these arguments by position, once each: {self._positions}")
        keywords = dict(zip(names, args, strict=True)) | keywords
        self._begin(keywords.pop("masks_in_info", self._masks_in_info))
        preset, env_args = keywords.pop("preset", "none"), keywords.pop("env_args", None)
        # Names are checked before an environment is made, and the rest once its spaces are known.
        settings = {"algorithm": self._algorithm, "preset": preset, "seed": int(np.random.randint(2**31))}
        settings |= self._translate(keywords, None).settings
        if self.seed is not None:
            seed_globals(self.seed)
        environment = self._open(env, settings, env_args)
        spaces = environment.native.spaces
        usual = policy_settings(kind, described(spaces)[0], json.loads(_native.defaults(self._algorithm)))
        settings |= self._translate(keywords, spaces).settings | environment.config()
        self._build((usual | self._defaults if preset == "none" else {}) | settings, spaces, {})
        self._review()
        self._attach(environment)

    def _review(self) -> None:
        """Objects to settings that work, but that Stable-Baselines3 takes for mistakes."""

    def __init_subclass__(cls) -> None:
        if replaced := [name for name in SEALED if name in vars(cls)]:
            raise TypeError(
                f"Tallow does the work of {replaced[0]}() in Rust, so it would never be called; use a callback"
            )

    def _begin(self, masks_in_info: bool) -> None:
        self._settings: Json = {}
        self._given: Json = {}
        self._schedules: dict[str, Schedule] = {}
        self._env: Environment | None = None
        self._masks_in_info, self._is_learning, self._window = masks_in_info, False, 100
        self._episode_num = self._lifetime_before = self._num_timesteps_at_start = 0
        # The episodes that the latest step to end any has ended, by their lanes.
        self._finished: dict[int, Json] = {}
        self._history: list[Json] = []
        self._saved_episodes: bytes | None = None
        self._own_logger: Any = None
        self._rate: float | None = None
        self._run: Any = None

    def _translate(self, arguments: Mapping[str, Any], spaces: str | None) -> Translation:
        """Notes the arguments that concern Python alone, and translates the others."""
        own, rest = ("verbose", "tensorboard_log", "seed", "stats_window_size", "env_args"), dict(arguments)
        vars(self).update({key: rest[key] for key in own[:3] if key in rest})
        self._window = rest.get("stats_window_size", self._window)
        rest = {key: value for key, value in rest.items() if key not in own or (key == "seed" and value is not None)}
        images = [part for part in described(spaces)[0] if part.image] if spaces else []
        translation = Translation(self._is_on_policy, images).take(rest)
        self._given |= rest
        schedules = (self._schedules | translation.schedules).items()
        self._schedules = {key: schedule for key, schedule in schedules if schedule is not None}
        return translation

    def _open(self, env: Any, settings: Json, env_args: Json | None) -> Environment:
        environment = Environment(env, env_args, self._masks_in_info)
        if environment.count and self._given.get("n_envs", environment.count) != environment.count:
            raise Refusal(
                f"this environment has {environment.count} lanes; for `n_envs`, give a function that makes one"
            )
        config = json.dumps(settings | environment.config())
        if _native.check(config) == 1 and not environment.count:
            environment.bring_here()
        environment.native = Envs(config, environment.source(settings.get("adapt_env", True)), None)
        for notice in environment.native.notices if self.verbose else ():
            print(notice)
        return environment

    def _build(self, settings: Json, spaces: str, env_spec: Json) -> None:
        self._adopt(Learner(json.dumps({"env": ""} | settings), spaces), env_spec)

    def _adopt(self, learner: Learner, env_spec: Json) -> None:
        self._learner, self._logger = learner, Logger(None, self.verbose)
        super().__init__(learner.actor(), env_spec)
        self.ep_info_buffer: collections.deque[Json] = collections.deque(maxlen=self._window)
        self.ep_success_buffer: collections.deque[float] = collections.deque(maxlen=self._window)
        self.start_time = time.time_ns()
        resolved = {key: value for key, value in json.loads(learner.settings).items() if not key.startswith("eval_env")}
        self._settings = resolved | {"algorithm": self._algorithm, "preset": "none", "env": "", "env_args": {}}
        self._settings.pop("wrappers", None)
        self._actor.seed(self._settings["seed"])

    def _attach(self, environment: Environment) -> None:
        lifetime = self._lifetime()
        if (own := environment.spaces()) and self._env and (present := self._env.spaces()) and own != present:
            raise Refusal(f"the spaces do not match: the model has {present}, and the environment {own}")
        environment.native.attach(self._learner, self._settings["seed"], lifetime)
        if not lifetime:
            environment.seed(self.seed)
        if own:
            self._present(*own)
            if self.seed is not None:
                self.action_space.seed(self.seed)
        self._env, self._env_spec = environment, environment.spec(self._settings)

    def _environment(self) -> Environment:
        if self._env is None:
            raise Refusal("this model has no environment; give one to load(), or call set_env()")
        return self._env

    def _lifetime(self) -> int:
        """The steps that it has ever taken."""
        try:
            return self._env.native.lifetime if self._env else self._lifetime_before
        except Refusal:
            return self._lifetime_before + self.num_timesteps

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
    def num_timesteps(self) -> int:
        """The steps taken, over all lanes, since the count was last reset."""
        return self._learner.env_steps

    @num_timesteps.setter
    def num_timesteps(self, count: int) -> None:
        self._learner.progress = (count, count, *self._learner.progress[2:])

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
    def device(self) -> Device:  # type: ignore[override]
        return Device(self._settings["device"])

    @property
    def _last_obs(self) -> Any:
        """What the next step acts on, unless it starts new episodes."""
        return self._env.latest()[0] if self._env and self._env.native.episodes_go_on else None

    @property
    def replay_buffer(self) -> Buffer | None:
        return None if self._is_on_policy else Buffer(self)

    def __getattr__(self, name: str) -> Any:
        given, settings = vars(self).get("_given", {}), vars(self).get("_settings", {})
        if name == "lr_schedule":
            return as_schedule(self._schedules.get("learning_rate", settings["learning_rate"]))
        if name == "policy_kwargs":
            return given.get(name) or {}
        if name.startswith("_") or (name not in given and name not in settings):
            raise AttributeError(f"Tallow's {type(self).__name__} has no attribute {name!r}")
        value = settings[name] if name == "n_envs" or name not in given else given[name]
        return None if isinstance(value, str) and value.lower() == "none" else value

    def __setattr__(self, name: str, value: Any) -> None:
        is_setting = name in vars(self).get("_settings", ()) or name in ("lr_schedule", "policy_kwargs")
        if name == "env":
            self.set_env(value)
        elif is_setting and name != "seed":
            self._change(name, value)
        else:
            super().__setattr__(name, value)

    def _change(self, name: str, value: Any) -> None:
        before = self._given.copy(), self._schedules
        try:
            changes = self._translate({name: value}, self._actor.spaces).settings
            if changes.get("n_envs", self.n_envs) != self.n_envs:
                raise Refusal("`n_envs` changes only in load(), with an environment that has so many")
            # Building it checks the value, even if the agent then takes that in place.
            heir = Learner(json.dumps(self._settings | changes), self._actor.spaces)
            if not all(type(new) is float and self._learner.adjust(key, new) for key, new in changes.items()):
                names = ("learned", "lanes", "buffer")[: 3 if self._learner.buffer_size[0] else 2]
                if lost := _storage.transfer({share: self._learner.save(share) for share in names}, heir):
                    raise Refusal(f"`{name}` cannot change while the replay buffer holds transitions: {lost}")
                self._learner.swap(heir)
        except BaseException:
            self._given, self._schedules = before
            raise
        self._settings |= json.loads(heir.settings)

    @property
    def env(self) -> Any:
        return self.get_env()

    def get_env(self) -> Any:
        """The training environment as a `VecEnv`, or `None` if there is none."""
        return self._env and self._env.vec_env()

    def get_vec_normalize_env(self) -> Any:
        """The `VecNormalize` around the training environment, or `None`."""
        return self._env and self._env.normalizer()

    def set_env(self, env: Any, force_reset: bool = True) -> None:
        """Trains on `env` from now on. It must have the same spaces, and as many lanes."""
        if self._is_learning:
            raise Refusal("the environment cannot be replaced while the model learns; stop, and call learn() again")
        if self._env and env is self._env.vec_env():
            return self._env.native.break_episodes() if force_reset else None
        self._given.pop("n_envs", None)
        environment = self._open(env, self._settings, None)
        if environment.native.lanes != self.n_envs:
            raise Refusal(
                f"The number of environments to be set is different from the number in the model: "
                f"({environment.native.lanes} != {self.n_envs}); load(path, env) can change it"
            )
        return self._attach(environment)

    def set_random_seed(self, seed: int | None = None) -> None:
        """Seeds the environment, `predict`, and Python's and NumPy's global generators."""
        if seed is not None:
            self.seed = self._settings["seed"] = seed
            seed_globals(seed)
            self._actor.seed(seed)
            if self._env:
                self._attach(self._env)
                self._env.seed(seed)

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


def as_schedule(setting: Schedule | float | str) -> Schedule:
    if callable(setting):
        return lambda remaining: float(setting(remaining))
    if isinstance(setting, str):
        return lambda remaining: float(setting.removeprefix("lin_")) * remaining
    return lambda _: setting
