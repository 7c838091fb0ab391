"""The classes' stub is made from the settings' schema; `TALLOW_BLESS=1` renews it."""

import json
import os
import pathlib
import re
import textwrap

from tallow import _algorithms, _arguments, _native

ROOT = pathlib.Path(__file__).parents[3]
OPENING = '''"""A test makes this file from the schema of the settings."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

from tallow._model import M, Model

CLASSES: list[type[Model]]
'''
# Arguments that are not just settings: each one's type and meaning.
OWN = {
    "policy_kwargs": ("Mapping[str, Any] | None", "`net_arch`, `activation_fn` and the like, as in Stable-Baselines3."),
    "verbose": ("int", "1 prints each row of the logs."),
    "tensorboard_log": ("str | None", "The folder for event files."),
    "stats_window_size": ("int", "The episodes that logged means are over."),
    "seed": ("int | None", "The root of all random streams."),
    "device": ("Any", "`auto`, which is `cpu`, or `cuda` or `metal`."),
    "preset": ("str", "`none` for Stable-Baselines3's defaults, or the name of one of Tallow's presets."),
    "env_args": ("Mapping[str, Any] | None", "Arguments for an ID or a function."),
    "masks_in_info": ("bool", 'Whether to look for masks in `info["action_mask"]` too.'),
}
WIDER = {"train_freq": "int | tuple[int, str]", "action_noise": "Any", "net_arch": "Sequence[int] | Mapping[str, Any]"}


def annotation(schema):
    if "const" in schema or "enum" in schema:
        return f"Literal[{', '.join(map(json.dumps, schema.get('enum') or [schema['const']]))}]"
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return " | ".join(map(annotation, options)).replace("] | Literal[", ", ")
    names = {
        "integer": "int",
        "number": "float",
        "string": "str",
        "boolean": "bool",
        "null": "None",
        "array": "Sequence[int]",
    }
    return " | ".join(names.get(kind, "Any") for kind in re.findall(r"\w+", str(schema["type"])))


def stub(kind):
    arguments = {}
    for key, schema in json.loads(_native.schema(kind._algorithm))["properties"].items():
        hint = WIDER.get(key) or annotation(schema) + " | Callable[[float], float]" * (key in _arguments.SCHEDULES)
        arguments[key] = (hint.replace('Literal["auto"]', "str") if key == "ent_coef" else hint, schema["description"])
    arguments = {key: value for key, value in (arguments | OWN).items() if key not in _arguments.FOR_RUNS}
    defaults, first = json.loads(_native.defaults(kind._algorithm)) | kind._defaults, kind._positions.split()
    order = [*first, "*", *(key for key in arguments if key not in first)]
    signature = [key if key == "*" else f"{key}: {arguments[key][0]} = ..." for key in order]
    notes = [
        f"{key}: {' '.join(arguments[key][1].split())}" + (f" Default: {defaults[key]}." if key in defaults else "")
        for key in order
        if key != "*"
    ]
    text = "\n".join(textwrap.fill(note, 120, initial_indent=" " * 8, subsequent_indent=" " * 12) for note in notes)
    lines = "".join(f"        {each},\n" for each in ["self", "policy: Any", "env: Any", *signature, "**others: Any"])
    learn = "    def learn(self: M, *args: Any, use_masking: bool = True, **keywords: Any) -> M: ...\n"
    init = f'    def __init__(\n{lines}    ) -> None:\n        """\n{text}\n        """\n'
    if base := next((base for base in kind.__bases__ if base in _algorithms.CLASSES), None):
        return f'\nclass {kind.__name__}({base.__name__}):\n    """{kind.__doc__}"""\n' + f"\n{learn}" * (
            "learn" in vars(kind)
        )
    return f'\nclass {kind.__name__}(Model):\n    """{kind.__doc__}"""\n\n{init}'


def test_the_stub_is_what_the_schema_says():
    path, text = ROOT / "crates/python/python/tallow/_algorithms.pyi", OPENING + "".join(map(stub, _algorithms.CLASSES))
    if os.environ.get("TALLOW_BLESS"):
        path.write_text(text, encoding="utf-8")
    assert path.read_text(encoding="utf-8") == text


def test_the_python_in_the_manual_runs(script):
    pages = [ROOT / "README.md", ROOT / "crates/python/README.md", *ROOT.glob("docs/*.md")]
    blocks = [re.findall(r"```python\n([^#].*?)```", page.read_text(encoding="utf-8"), re.DOTALL) for page in pages]
    assert sum(map(len, blocks)) >= 4
    for page in filter(None, blocks):
        script("".join(page))
