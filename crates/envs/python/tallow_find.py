"""From a name and arguments to a Gymnasium environment."""

import ast
import contextlib
import importlib
import importlib.util
import inspect
import os
import sys
from collections.abc import Iterator
from typing import Any

import gymnasium
from tallow_lane import Json, Refusal, unknown


def registration(env_id: str) -> Any:
    """The ID's entry in the registry, or else that of its latest version."""
    versions = [spec for known, spec in gymnasium.registry.items() if known.rpartition("-v")[0] == env_id]
    return gymnasium.registry.get(env_id) or max(versions, key=lambda spec: spec.version or 0, default=None)


def entry_point(spec: Any) -> Any:
    """The class or function that a registration calls, if that has been imported."""
    entry = getattr(spec, "entry_point", None)
    if not isinstance(entry, str):
        return entry
    module, _, name = entry.partition(":")
    return getattr(sys.modules.get(module), name, None)


def load_plugins() -> None:
    """Installed packages announce their environments through entry points, which Gymnasium no longer loads."""
    for entry in importlib.import_module("importlib.metadata").entry_points(group="gymnasium.envs"):
        try:
            register = entry.load()
            if callable(register):
                register()
        except Exception as error:
            print(f"warning: the Gymnasium plugin {entry.name} failed to load: {error!r}")
    with contextlib.suppress(ImportError):
        importlib.import_module("ale_py")


def import_named(module_name: str) -> Any:
    if module_name.endswith(".py") or not all(part.isidentifier() for part in module_name.replace("-", "_").split(".")):
        raise Refusal(f"`{module_name}` is not a module's name; for envs/maze.py, write gym:envs.maze:NAME")
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    try:
        return importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise
        where = f"in {os.getcwd()}, on PYTHONPATH, or installed for {sys.executable}"
        raise Refusal(f"no Python module `{module_name}` is {where}") from error


def wrap(env: Any, wrapper: str) -> Any:
    """Applies `module:NAME` or `module:NAME(arguments)`. Those are Python's literals, which are read and never run."""
    module_name, _, call = wrapper.partition(":")
    try:
        tree = ast.parse(call.strip() if "(" in call else f"{call.strip()}()", mode="eval").body
        if not isinstance(tree, ast.Call) or not isinstance(tree.func, ast.Name):
            raise ValueError
        args = [literal(arg) for arg in tree.args]
        keywords = {str(keyword.arg): literal(keyword.value) for keyword in tree.keywords}
    except (SyntaxError, ValueError):
        raise Refusal(f"the wrapper `{wrapper}` is not MODULE:NAME, or MODULE:NAME(key=1, other='word')") from None
    module = import_named(module_name)
    if not callable(found := getattr(module, tree.func.id, None)):
        raise unknown("wrapper", tree.func.id, dir(module))
    if (wrapped := found(env, *args, **keywords)) is None:
        raise Refusal(f"the wrapper `{wrapper}` must return an environment")
    return wrapped


def literal(node: ast.expr) -> Any:
    is_toml = isinstance(node, ast.Name) and node.id in ("true", "false")
    return ast.unparse(node) == "true" if is_toml else ast.literal_eval(node)


def texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from texts(part)


def would_import(text: str) -> bool:
    """Whether it names a module, as in `module:NAME`, that could be imported and has not been. This imports nothing."""
    module = text.partition(":")[0]
    package = module.partition(".")[0]
    try:
        spec = None if module in sys.modules else importlib.util.find_spec(package)
    except (ImportError, ValueError):
        return False
    # A plain folder can be imported too, but holds no code of its own.
    return spec is not None and (spec.origin is not None or package != module)


class Recipe:
    """How to make an environment. Of a policy file's `stored` one, only the arguments are ever used."""

    def __init__(self, name: str, args: Json, stored: Json | None) -> None:
        module_name, _, self.name = name.rpartition(":")
        self.members = vars(import_named(module_name)) if module_name else {}
        self.args, self.notices = args, list[str]()
        self.spec, self.factory = self.look_up(self.name)
        if self.factory is None and self.spec is None:
            load_plugins()
            self.spec = registration(self.name)
        if self.factory is None and self.spec is None:
            known = [*gymnasium.registry, *(member for member, value in self.members.items() if callable(value))]
            advice = f"; if a package registers it, name that too: gym:PACKAGE:{self.name}"
            raise unknown("Gymnasium environment", self.name, known, "" if module_name else advice)
        if stored is not None:
            self.inherit(stored["name"].rpartition(":")[2], stored["args"])

    @classmethod
    def of(cls, made_by: Any, args: Json) -> "Recipe":
        """From a function, or from a registration."""
        recipe, is_function = cls.__new__(cls), callable(made_by)
        recipe.spec, recipe.factory = (None, made_by) if is_function else (made_by, None)
        recipe.args, recipe.notices = args, []
        if not is_function:
            gymnasium.registry.setdefault(made_by.id, made_by)
        return recipe

    def look_up(self, name: str) -> tuple[Any, Any]:
        """The registration that a name stands for, and the class or function; either may be missing."""
        spec, member = registration(name), self.members.get(name)
        if not callable(member):
            return spec, entry_point(spec)
        is_its_own = spec is not None and (spec.id == name or entry_point(spec) is member)
        return spec if is_its_own else None, member

    def inherit(self, name: str, args: Json) -> None:
        spec, factory = self.look_up(name)
        args = {key: value for key, value in args.items() if key not in self.args}
        if name != self.name and (factory is None or factory is not self.factory):
            if args:
                self.notices.append(f"the policy was trained on another environment, so {list(args)} are not passed")
            return
        for key, value in args.items():
            if module := next(filter(would_import, texts(value)), None):
                raise Refusal(
                    f"the policy file's argument {key!r} names a Python module, in {module!r}; "
                    "if you trust it, give it yourself with --env-arg"
                )
        self.args = args | self.args
        # The class of a run's ID stands for that ID, with its time limit and its own arguments.
        if spec is not None and callable(self.members.get(self.name)):
            self.spec = spec

    def make(self, args: Json) -> Any:
        limit = args.get("max_episode_steps")
        if limit is not None:
            if type(limit) not in (int, float) or limit % 1 or limit < 1:
                raise Refusal(f"`max_episode_steps` must be a whole number, at least 1, not {limit!r}")
            args["max_episode_steps"] = int(limit)
        if self.spec is not None:
            return gymnasium.make(self.spec.id, **{"disable_env_checker": True} | args)
        # Gymnasium's two usual arguments are applied from outside if the factory does not name them.
        parameters = inspect.signature(self.factory).parameters
        limit = None if "max_episode_steps" in parameters else args.pop("max_episode_steps", None)
        takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
        mode = None if takes_any or "render_mode" in parameters else args.pop("render_mode", None)
        env = self.factory(**args)
        if mode is not None:
            getattr(env, "unwrapped", env).render_mode = mode
        return env if limit is None else gymnasium.wrappers.TimeLimit(env, limit)
