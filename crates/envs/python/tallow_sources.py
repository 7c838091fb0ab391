"""Imports Tallow's Python modules from their texts, which its Rust code carries."""

import types
from importlib.machinery import ModuleSpec
from typing import Any


class Sources:
    """A finder, and the loader of what it finds."""

    def __init__(self, texts: dict[str, str]) -> None:
        self.texts = texts

    def find_spec(self: Any, name: str, *_: object, **__: object) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in self.texts else None

    def create_module(self, _: ModuleSpec) -> None:
        return None

    def exec_module(self, module: types.ModuleType) -> None:
        exec(compile(self.texts[module.__name__], f"<{module.__name__}>", "exec"), vars(module))

    def get_source(self, name: str) -> str:
        return self.texts[name]
