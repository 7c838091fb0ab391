"""Paths and file objects, as Stable-Baselines3 takes them."""

import os
import pathlib
from typing import IO

from tallow._native import write_file

File = str | os.PathLike[str] | IO[bytes]


def write(file: File, contents: bytes, suffix: str) -> None:
    """A path without a suffix gets this one. A file object stays open."""
    if isinstance(file, str | os.PathLike):
        path = pathlib.Path(file)
        write_file(path if path.suffix else f"{path}{suffix}", contents)
    else:
        file.write(contents)


def read(file: File, suffix: str) -> bytes:
    if isinstance(file, str | os.PathLike):
        path, with_suffix = pathlib.Path(file), pathlib.Path(f"{os.fspath(file)}{suffix}")
        return (with_suffix if with_suffix.is_file() and not path.is_file() else path).read_bytes()
    if file.seekable():
        file.seek(0)
    return file.read()
