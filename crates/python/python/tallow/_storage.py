"""A model as a zip file: its policy file, a description in JSON, and the state that training goes on from."""

import contextlib
import json
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from tallow_lane import Json

from tallow import _files, _native
from tallow._errors import Refusal, warn
from tallow._native import Actor, Imported, Learner

if TYPE_CHECKING:
    from tallow._model import Model

M = TypeVar("M", bound="Model")
POLICY, DESCRIPTION, VERSION = "policy.safetensors", "model.json", 2
# A larger buffer is saved only on request.
BUFFER_BYTES = 64 << 20
# A schedule is saved as its values at these points.
POINTS = np.linspace(0, 1, 1001)


class Table:
    """A schedule that has been saved."""

    def __init__(self, values: list[float]) -> None:
        self.values = np.array(values, float).reshape(POINTS.shape)

    def __call__(self, progress_remaining: float) -> float:
        return float(np.interp(progress_remaining, POINTS, self.values))


def portable(values: Json) -> Json:
    """Those that JSON holds as they are."""
    kept = {}
    for key, value in values.items():
        with contextlib.suppress(TypeError, ValueError):
            kept[key] = json.loads(json.dumps(value, default=np.generic.item))
    return kept


def to_bytes(model: "Model", exclude: Iterable[str] = (), include: Iterable[str] = ()) -> bytes:
    learner, excluded = model._learner, set(exclude) - (included := set(include))
    attributes = {key: value for key, value in vars(model).items() if key not in excluded and not key.startswith("_")}
    description = {
        "version": VERSION,
        "class": model._class_name(),
        "settings": model._settings,
        "given": portable(model._given),
        "schedules": {key: [float(own(point)) for point in POINTS.tolist()] for key, own in model._schedules.items()},
        "attributes": portable(attributes),
        "progress": learner.progress,
        "lifetime": model._lifetime(),
        "masks_in_info": model._masks_in_info,
        "episodes": [model._episode_num, list(map(portable, model.ep_info_buffer)), list(model.ep_success_buffer)],
        "history": model._history,
    }
    entries = {POLICY: model._file(), DESCRIPTION: json.dumps(description).encode()}
    entries |= {share: learner.save(share) for share in ("learned", "lanes")}
    count, size = learner.buffer_size
    if count and "replay_buffer" not in excluded and ("replay_buffer" in included or size <= BUFFER_BYTES):
        entries["buffer"] = learner.save("buffer")
    # A signal's handler may save a model in the middle of a step.
    with contextlib.suppress(Refusal):
        if episodes := model._saved_episodes or (model._env and model._env.native.save()):
            entries["episodes"] = episodes
    return _native.zip(list(entries.items()))


def is_model(file: bytes) -> bool:
    return file.startswith(b"PK\x03\x04")


def opened(file: bytes) -> tuple[Json, dict[str, bytes]]:
    if not is_model(file):
        raise Refusal("this wasn't a zip-file, as a saved model is; tallow.load() opens a run's policy file")
    entries = _native.unzip(file)
    if DESCRIPTION not in entries:
        raise Refusal(f"this is no model that Tallow has saved, as it holds no {DESCRIPTION}")
    description: Json = json.loads(entries[DESCRIPTION])
    if description["version"] > VERSION:
        raise Refusal(f"this model is in format {description['version']}, which needs a newer Tallow")
    return description, entries


def from_bytes(
    kind: type[M], file: bytes, env: Any = None, changes: Json | None = None, stand_ins: Mapping[str, Any] | None = None
) -> M:
    """Each of `stand_ins` replaces the saved value of that name, if there is one."""
    if Imported.is_in(file):
        return from_stable_baselines3(kind, file, env, dict(changes or {}), stand_ins or {})
    description, entries = opened(file)
    if description["settings"]["algorithm"] != kind._algorithm:
        raise Refusal(f"this is a saved {description['class']}, which {kind.__name__}.load() cannot open")
    actor, env_spec = Actor.open(entries[POLICY])
    names = {"lr_schedule", *description["settings"], *description["given"], *description["attributes"]}
    changes = {key: value for key, value in (stand_ins or {}).items() if key in names} | (changes or {})
    model = kind.__new__(kind)
    model._begin(description["masks_in_info"])
    vars(model).update({key: value for key, value in description["attributes"].items() if not key.startswith("_")})
    tables = {key: Table(values) for key, values in description["schedules"].items()}
    model._given, model._schedules = description["given"] | tables, dict(tables)
    model._lifetime_before, model._history = description["lifetime"], description["history"]
    settings = description["settings"] | {"threads": "auto"} | model._translate(changes, actor.spaces).settings
    environment = None if env is None else model._open(env, settings, changes.get("env_args"))
    settings |= {"n_envs": environment.native.lanes} if environment else {}
    model._build(settings, actor.spaces, json.loads(env_spec))
    model._episode_num, episodes, successes = description["episodes"]
    model.ep_info_buffer.extend(episodes)
    model.ep_success_buffer.extend(successes)
    model._learner.progress = tuple(description["progress"])
    if lost := transfer(entries, model._learner):
        warn(f"the saved replay buffer is left out, as {lost}")
    if settings["n_envs"] == description["settings"]["n_envs"]:
        model._saved_episodes = entries.get("episodes")
    if environment:
        model._attach(environment)
    return model


def from_stable_baselines3(kind: type[M], file: bytes, env: Any, changes: Json, stand_ins: Mapping[str, Any]) -> M:
    model, path = kind.__new__(kind), changes.pop("vecnormalize", None)
    model._begin(changes.pop("masks_in_info", kind._masks_in_info))
    settings: Json = {"algorithm": kind._algorithm, "preset": "none"}
    names = {"lr_schedule", *json.loads(_native.defaults(kind._algorithm))}
    changes = {key: value for key, value in stand_ins.items() if key in names} | changes
    own = model._translate(changes, None).settings
    environment = None if env is None else model._open(env, settings | own, changes.get("env_args"))
    imported = Imported(file, path and _files.read(path, ".pkl"), environment.native.spaces if environment else None)
    if imported.algorithm != kind._algorithm:
        raise Refusal(f"this is a saved {imported.algorithm.upper()}, which {kind.__name__}.load() cannot open")
    settings |= json.loads(imported.settings) | own
    model._build(settings | ({"n_envs": environment.native.lanes} if environment else {}), imported.spaces, {})
    model._learner.set_parameters(imported.parameters)
    model.num_timesteps = imported.env_steps
    if environment:
        model._attach(environment)
    for notice in imported.notices:
        warn("".join(filter(str.isprintable, notice)))
    return model


def transfer(shares: dict[str, bytes], learner: Learner) -> str | None:
    """Restores what has been learned, and as much else as fits. Returns why the buffer does not, if it does not."""
    try:
        learner.restore("learned", shares["learned"])
    except Refusal as cause:
        raise Refusal(f"the model's networks do not fit these `policy_kwargs` or settings: {cause}") from None
    with contextlib.suppress(Refusal):
        learner.restore("lanes", shares["lanes"])
    try:
        if "buffer" in shares:
            learner.restore("buffer", shares["buffer"])
    except Refusal as cause:
        return str(cause)
    return None
