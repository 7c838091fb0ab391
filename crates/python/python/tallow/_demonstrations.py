"""Demonstrations as the `.npz` file that the program takes."""

import io
import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from tallow import _files
from tallow._errors import Refusal


def leaves(name: str, batch: Any) -> Iterator[tuple[str, Any]]:
    """Each array of a batch, which is an array, a dictionary or tuple of batches, or a list of members."""
    if isinstance(batch, list) and batch and isinstance(batch[0], Mapping):
        batch = {key: [member[key] for member in batch] for key in batch[0]}
    if isinstance(batch, Mapping | tuple):
        for key, part in batch.items() if isinstance(batch, Mapping) else enumerate(batch):
            yield from leaves(f"{name}.{key}", part)
        return
    try:
        array = np.asarray(batch)
    except ValueError:
        row = next((row for row, own in enumerate(batch) if np.shape(own) != np.shape(batch[0])), 0)
        raise Refusal(f"row {row} of `{name}` has another shape than row 0") from None
    # Text is a part that no network reads.
    if array.dtype.kind in "biuf":
        yield name, array


def of_minari(dataset: Any) -> dict[str, Any]:
    """Each of its episodes has one more observation than it has steps."""
    pieces: dict[str, list[Any]] = {}
    for episode in dataset.iterate_episodes():
        is_last = np.arange(len(episode.rewards)) == len(episode.rewards) - 1
        own = {"rewards": episode.rewards, "terminations": episode.terminations, "truncations": is_last}
        for name, array in leaves("observations", episode.observations):
            own |= {name: array[:-1], f"next_{name}": array[1:]}
        for name, array in (own | dict(leaves("actions", episode.actions))).items():
            pieces.setdefault(name, []).append(array)
    return {name: np.concatenate(arrays) for name, arrays in pieces.items()}


def packed(observations: Any, others: Mapping[str, Any]) -> bytes:
    given = {name: batch for name, batch in others.items() if batch is not None}
    is_file, is_dataset = isinstance(observations, str | os.PathLike), hasattr(observations, "iterate_episodes")
    if (is_file or is_dataset) and given:
        raise Refusal(f"a file or a dataset holds its own `{next(iter(given))}`")
    if is_file:
        return _files.read(observations, ".npz")
    batches = of_minari(observations) if is_dataset else {"observations": observations} | given
    file = io.BytesIO()
    np.savez(file, **{name: array for whole, batch in batches.items() for name, array in leaves(whole, batch)})
    return file.getvalue()
