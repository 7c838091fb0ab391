"""Scalars on their way to the terminal and to TensorBoard."""

import collections
import numbers
import pathlib
from collections.abc import Callable
from typing import Any

import numpy as np

from tallow._native import append_row

STEPS = "time/total_timesteps"
Exclude = str | tuple[str, ...] | None


def scalar(value: Any) -> float | None:
    is_tensor = hasattr(value, "item") and np.prod(getattr(value, "shape", 2)) == 1
    value = value.item() if is_tensor else value
    return float(value) if isinstance(value, numbers.Real) else None


class Logger:
    """Gathers values, and writes them as a row: printed if `verbose`, and to any `folder` for TensorBoard."""

    def __init__(self, folder: str | None = None, verbose: int = 0) -> None:
        self.dir, self.verbose = folder, verbose
        self.name_to_count: dict[str, int] = collections.defaultdict(int)
        self.name_to_excluded: dict[str, tuple[str, ...]] = {}
        # It records whatever the model's updates have logged.
        self.collect: Callable[[], None] = lambda: None
        self._values: dict[str, Any] = collections.defaultdict(float)
        self._formats: list[Any] = []
        if folder is not None:
            pathlib.Path(folder).mkdir(parents=True, exist_ok=True)

    @classmethod
    def for_run(cls, root: str | None, name: str, goes_on: bool, verbose: int) -> "Logger":
        """Runs under `root` are numbered, as in `PPO_2`."""
        if root is None:
            return cls(None, verbose)
        stem = pathlib.Path(root, name)
        taken = [path.name.rpartition("_") for path in stem.parent.glob("*_*")]
        latest = max((int(number) for own, _, number in taken if own == stem.name and number.isdecimal()), default=0)
        return cls(f"{stem}_{latest if goes_on else latest + 1}", verbose)

    @property
    def name_to_value(self) -> dict[str, Any]:
        """The row so far."""
        self.collect()
        return self._values

    @property
    def output_formats(self) -> list[Any]:
        """Stable-Baselines3's TensorBoard writer, for whatever is no scalar. It is loaded once it is needed."""
        if self.dir is not None and not self._formats:
            from stable_baselines3.common.logger import TensorBoardOutputFormat

            self._formats.append(TensorBoardOutputFormat(self.dir))
        return self._formats

    def get_dir(self) -> str | None:
        return self.dir

    def record(self, key: str, value: Any, exclude: Exclude = None) -> None:
        """Sets a value in the row. `exclude` keeps it from `"stdout"` or `"tensorboard"`."""
        self._values[key] = value
        self.name_to_excluded[key] = (exclude,) if isinstance(exclude, str) else tuple(exclude or ())

    def record_mean(self, key: str, value: float | None, exclude: Exclude = None) -> None:
        """As `record`, but the row gets the mean of all such values."""
        if value is not None:
            self.name_to_count[key] += 1
            self.record(key, self._values[key] + (value - self._values[key]) / self.name_to_count[key], exclude)

    def dump(self, step: int = 0) -> None:
        """Writes the row, and starts the next."""
        if self.verbose and (shown := self._row("stdout")):
            print(table(shown), flush=True)
        if self.dir is not None:
            row = self._row("tensorboard")
            scalars = {key: number for key, value in row.items() if (number := scalar(value)) is not None}
            append_row(self.dir, list((scalars | {STEPS: step}).items()))
            if others := {key: value for key, value in row.items() if key not in scalars and value is not None}:
                self.output_formats[0].write(others, dict.fromkeys(others, ()), step)
        for kept in (self._values, self.name_to_count, self.name_to_excluded):
            kept.clear()

    def _row(self, output: str) -> dict[str, Any]:
        row = self.name_to_value.items()
        return {key: value for key, value in row if output not in self.name_to_excluded.get(key, ())}

    def log(self, *parts: Any, level: int = 20) -> None:
        if self.verbose or level > 20:
            print(*parts)

    def info(self, *parts: Any) -> None:
        self.log(*parts)

    def warn(self, *parts: Any) -> None:
        self.log(*parts, level=30)

    error = warn

    def close(self) -> None:
        for writer in self._formats:
            writer.close()


def table(row: dict[str, Any]) -> str:
    texts = {
        key: f"{value:.4g}" if isinstance(value, float | np.floating) else f"{value}" for key, value in row.items()
    }
    cells = {"".join(filter(str.isprintable, key)): text[:40] for key, text in sorted(texts.items())}
    keys, values = max(map(len, cells)), max(map(len, cells.values()))
    rule = "-" * (keys + values + 7)
    return "\n".join([rule, *(f"| {key:<{keys}} | {text:<{values}} |" for key, text in cells.items()), rule])
