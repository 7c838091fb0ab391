"""Whole jobs in one call, as the program does them."""

import dataclasses
import json
import os
import pathlib
import sys
import tempfile
from typing import Any

from tallow_lane import Json, unknown

from tallow import _files, _storage
from tallow._algorithms import CLASSES
from tallow._arguments import FOR_RUNS, plain
from tallow._display import Film
from tallow._environment import Environment
from tallow._errors import Refusal, warn
from tallow._learning import Learning
from tallow._model import Model
from tallow._native import Envs, Imported
from tallow._policy import Policy, open_policy


@dataclasses.dataclass(frozen=True)
class Scores:
    """The results of an evaluation."""

    episodes: int
    mean_return: float
    # The standard error of that mean; `None` for one episode.
    mean_return_error: float | None
    std_return: float
    mean_length: float
    # How many episodes went on too long, and were scored as they stood.
    cut_episodes: int
    success_rate: float | None
    # The mean of each number in the episodes' last `info`.
    info: dict[str, float]
    returns: list[float] = dataclasses.field(repr=False)


def train(
    env: Any,
    algorithm: str = "auto",
    steps: float | None = None,
    out: str | os.PathLike[str] | None = None,
    *,
    callback: Any = None,
    progress_bar: bool | None = None,
    resume: bool = False,
    env_args: Json | None = None,
    from_: str | os.PathLike[str] | None = None,
    vecnormalize: str | os.PathLike[str] | None = None,
    demos: str | os.PathLike[str] | None = None,
    **settings: Any,
) -> Model:
    """Trains as `tallow train` does, with its presets and evaluations, and returns a model with the best policy.

    `env` is anything that a model takes, or a name that the program knows. `out` is a folder for the logs, policies and
    checkpoints; with `resume`, a run that is there goes on. The bar shows in a terminal or a notebook by default.
    The `algorithm` "auto" is chosen from the spaces and the steps, and printed. The model's `summary` holds the scores.
    `from_`, `vecnormalize` and `demos` are paths to start from, as the program's flags of those names take them.
    """
    environment = Environment(env, env_args, masks_in_info=True, prefers_native=True)
    # Until the run has chosen, arguments are translated as those of PPO.
    kind = class_for("ppo" if algorithm == "auto" else algorithm)
    model = kind.__new__(kind)
    model._begin(masks_in_info=True)
    of_run = {key: plain(key, settings.pop(key)) for key in (*FOR_RUNS, "eval_env_args") if key in settings}
    config: Json = {"algorithm": algorithm} | ({} if out else {"checkpoint_freq": 0}) | of_run
    config |= ({} if steps is None else {"steps": plain("steps", steps)}) | model._translate(settings, None).settings
    starts = {"from": from_, "vecnormalize": vecnormalize, "demos": demos}
    config |= {key: os.fspath(path) for key, path in starts.items() if path is not None}
    if model._schedules:
        raise Refusal("a run's settings are written to a file, so a schedule must be a word such as 'lin_3e-4'")
    if environment.count and config.get("n_envs", environment.count) != environment.count:
        raise Refusal(f"this environment has {environment.count} lanes; for `n_envs`, give a function that makes one")

    model._run = pathlib.Path(out).absolute() if out else tempfile.TemporaryDirectory(prefix="tallow-")
    source, folder = environment.source(config.get("adapt_env", True)), out or model._run.name
    config |= environment.config()
    environment.native, learner, choice = Envs.for_run(json.dumps(config), source, folder, resume)
    if choice:
        print(choice, file=sys.stderr)
    model.__class__ = class_for(json.loads(learner.settings)["algorithm"])
    model._adopt(learner, {})
    model._env, native = environment, environment.native
    shows = sys.stderr.isatty() or "ipykernel" in sys.modules if progress_bar is None else progress_bar
    for notice in native.notices if shows else ():
        print(notice, file=sys.stderr)
    try:
        Learning(model, learner.progress[2], callback, shows).run()
        summary, best, findings = native.outcome()
    except BaseException:
        close(native, saves=bool(out))
        raise
    for finding in findings:
        warn(finding)
    if best:
        learner.adopt(best)
    model.summary = json.loads(summary)
    model._attach(environment)
    return model


def close(native: Envs, saves: bool) -> None:
    try:
        if saves:
            native.checkpoint()
    except Refusal:
        # A run that has failed keeps its last checkpoint.
        pass
    finally:
        native.close()


def class_for(algorithm: str) -> type[Model]:
    if found := next((kind for kind in CLASSES if kind._algorithm == algorithm), None):
        return found
    raise unknown("algorithm", algorithm, (kind._algorithm for kind in CLASSES))


def load(path: _files.File, env: Any = None, **changes: Any) -> Any:
    """Opens a saved model of any class, as its own `load` does, or a run's policy file as a `Policy`."""
    file = _files.read(path, ".zip")
    if Imported.is_in(file):
        kind = class_for(Imported(file, None, None).algorithm)
        return _storage.from_bytes(kind, file, env, changes)
    if _storage.is_model(file):
        name = _storage.opened(file)[0]["class"]
        if saved := next((kind for kind in CLASSES if kind.__name__ == name), None):
            return _storage.from_bytes(saved, file, env, {"device": "auto"} | changes)
        raise Refusal(f"this is a saved {name!r}, which this version of Tallow lacks")
    if env is not None or changes:
        raise Refusal("a policy file only acts, so it takes no environment or settings")
    return open_policy(file)


def stage(policy: Policy, env: Any, env_args: Json | None, episodes: int) -> tuple[Envs, bool]:
    """The lanes that a policy is to play on, and whether they have been made for that."""
    own = policy._env if isinstance(policy, Model) else None
    if own and (env is None or env is own.given and own.count) and not (env_args and not own.count):
        return own.native, False
    if env is None and not own:
        raise Refusal("this policy has no environment, so name one")
    spec, masked = policy._env_spec, policy._rows.mask is not None
    args = (own.args if own and env is None else {}) | (env_args or {})
    environment = Environment(own.given if own and env is None else env, args, masked, prefers_native=True)
    config = {"algorithm": "", "preset": "none", "env_seed": spec.get("seed", 0), "adapt_env": spec.get("adapt", True)}
    return Envs(json.dumps(config | environment.config()), environment.source(config["adapt_env"]), episodes), True


def evaluate(
    model: Policy,
    env: Any = None,
    episodes: int = 10,
    *,
    seed: int = 0,
    deterministic: bool = True,
    env_args: Json | None = None,
) -> Scores:
    """Scores a model or a policy as `tallow eval` does, with masks, on `env` or else on the model's own."""
    native, is_new = stage(model, env, env_args, episodes)
    try:
        return Scores(**json.loads(model._actor.evaluate(native, episodes, seed, not deterministic)))
    finally:
        if is_new:
            native.close()


def film(policy: Policy, env: Any, seed: int) -> Film:
    own = policy._env.given if env is None and isinstance(policy, Model) and policy._env else env
    is_made = callable(own) or (isinstance(own, str) and Environment(own, None, False, True).name.startswith("gym:"))
    native, is_new = stage(policy, env, {"render_mode": "rgb_array"} if is_made else None, 1)
    try:
        return Film(policy._actor.film(native, seed))
    finally:
        if is_new:
            native.close()
