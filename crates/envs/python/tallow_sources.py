"""Imports Tallow's Python modules from their texts, which its Rust code carries."""

import importlib.abc
import importlib.machinery
import importlib.util
import types


class Sources(importlib.abc.InspectLoader, importlib.abc.MetaPathFinder):
    def __init__(self, texts: dict[str, str]) -> None:
        self.texts = texts

    def find_spec(self, name: str, *_: object, **__: object) -> importlib.machinery.ModuleSpec | None:
        return importlib.util.spec_from_loader(name, self, is_package=False) if name in self.texts else None

    def get_source(self, name: str) -> str:
        return self.texts[name]

    def get_code(self, name: str) -> types.CodeType:
        return compile(self.get_source(name), f"<{name}>", "exec")
