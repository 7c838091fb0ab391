"""The first code that a worker runs: it takes the pipes for itself, and reads its other modules from them."""

import sys

# Only a module that the user names is looked for in the working folder.
sys.path[:] = [entry for entry in sys.path if entry]

import importlib.abc  # noqa: E402
import importlib.util  # noqa: E402
import json  # noqa: E402
import os  # noqa: E402
import types  # noqa: E402

# From here on, whatever an environment prints goes to standard error, and it reads an empty input.
requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
os.dup2(2, 1)
sys.stdout.flush()
sys.stdout = sys.stderr
sources: dict[str, str] = json.loads(requests.readline())


class Sources(importlib.abc.InspectLoader, importlib.abc.MetaPathFinder):
    def find_spec(self, name: str, *_: object, **__: object) -> importlib.machinery.ModuleSpec | None:
        return importlib.util.spec_from_loader(name, self, is_package=False) if name in sources else None

    def get_source(self, name: str) -> str:
        return sources[name]

    def get_code(self, name: str) -> types.CodeType:
        return compile(sources[name], f"<{name}>", "exec")


sys.meta_path.insert(0, Sources())
importlib.import_module("tallow_worker").serve(requests, replies)
