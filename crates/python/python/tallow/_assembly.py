"""Putting a model together from arguments and an environment, and changing either later."""

import collections
import json
import time
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from tallow_generators import seed_globals
from tallow_lane import Json

from tallow import _native, _storage
from tallow._arguments import Schedule, Translation, policy_kind, policy_settings
from tallow._environment import Environment
from tallow._errors import Refusal
from tallow._logger import Logger
from tallow._native import Envs, Learner
from tallow._policy import Device, Policy
from tallow._spaces import described

# Methods of Stable-Baselines3's whose work is done in Rust, where no subclass could replace it.
SEALED = ("train", "collect_rollouts", "_setup_model", "_store_transition", "_sample_action")


class Assembly(Policy):
    """A learner, its settings and its environment."""

    _algorithm: ClassVar[str]
    _is_on_policy: ClassVar[bool]
    # The arguments after `policy` and `env` that may be given by position.
    _positions: ClassVar[str] = ""
    # Where Stable-Baselines3's defaults differ from Tallow's.
    _defaults: ClassVar[Json] = {}
    # What makes it this class, under any preset.
    _essence: ClassVar[Json] = {}
    _masks_in_info = False
    verbose, tensorboard_log, seed = 0, None, None

    def __init__(self, policy: Any, env: Any, *args: Any, **keywords: Any) -> None:
        names, kind = self._positions.split()[: len(args)], policy_kind(policy)
        if len(args) > len(names) or any(name in keywords for name in names):
            raise TypeError(f"{type(self).__name__}() takes these arguments by position, once each: {self._positions}")
        if "Lstm" in str(policy) and not (self._essence | keywords).get("recurrent"):
            raise Refusal(f"the policy {policy!r:.80} needs RecurrentPPO, or `recurrent='lstm'`")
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
        if not environment.normalizes():
            usual["normalize"] = "auto"
        elif not self._is_on_policy:
            # Its goals and rewards are no longer those that `compute_reward` knows.
            usual["her"] = False
        self._build((usual | self._defaults if preset == "none" else {}) | self._essence | settings, spaces, {})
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
        for key in ("wrappers", "from", "vecnormalize", "demos"):
            self._settings.pop(key, None)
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

    @property
    def num_timesteps(self) -> int:
        """The steps taken, over all lanes, since the count was last reset."""
        return self._learner.env_steps

    @num_timesteps.setter
    def num_timesteps(self, count: int) -> None:
        self._learner.progress = (count, count, *self._learner.progress[2:])

    @property
    def device(self) -> Device:  # type: ignore[override]
        return Device(self._settings["device"])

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
            self._rebuild(changes)
        except BaseException:
            self._given, self._schedules = before
            raise

    def _rebuild(self, changes: Json) -> None:
        # Building it checks the values, even if the agent then takes those in place.
        heir = Learner(json.dumps(self._settings | changes), self._actor.spaces)
        if not all(type(new) is float and self._learner.adjust(key, new) for key, new in changes.items()):
            names = ("learned", "lanes", "buffer")[: 3 if self._learner.buffer_size[0] else 2]
            if lost := _storage.transfer({share: self._learner.save(share) for share in names}, heir):
                raise Refusal(
                    f"`{'`, `'.join(changes)}` cannot change while the replay buffer holds transitions: {lost}"
                )
            self._learner.swap(heir)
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


def as_schedule(setting: Schedule | float | str) -> Schedule:
    if callable(setting):
        return lambda remaining: float(setting(remaining))
    if isinstance(setting, str):
        return lambda remaining: float(setting.removeprefix("lin_")) * remaining
    return lambda _: setting
