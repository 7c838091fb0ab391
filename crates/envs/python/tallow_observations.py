"""From members of a Gymnasium observation space to bytes: all floats, then any mask, then all images."""

import struct
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces
from tallow_images import Image
from tallow_lane import Json, Refusal
from tallow_spaces import NUMERIC, Part, continuous, parts_of, require_size

Encode = Callable[[Any], bytes]
WHOLE, MASK, FLOAT = "the observation", "action_mask", struct.Struct("<f")


def checked(part: Part, member: Any) -> Any:
    """A part's values, once it is known that they would not be taken for something else. Indices count from 0."""
    values, space = np.asarray(member), part.space
    if values.shape != space.shape and values.squeeze().shape != tuple(size for size in space.shape if size != 1):
        raise ValueError(f"{part.label(WHOLE)} has the shape {values.shape}, but its space has {space.shape}")
    if values.dtype.kind not in "biuf":
        raise TypeError(f"{part.label(WHOLE)} must hold numbers, but it is {member!r:.80}")
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return values
    index = values.reshape(space.shape) - space.start.astype(np.int64)
    counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
    if not ((index >= 0) & (index < counts) & (index % 1 == 0)).all():
        raise ValueError(f"{part.label(WHOLE)} is {member}, which is outside {space}")
    return index


def encoder(part: Part, image: Image | None) -> Encode:
    space, shape, label = part.space, part.space.shape, part.label(WHOLE)

    def encode_any(member: Any) -> bytes:
        return bytes(checked(part, member).astype(np.float32).tobytes())

    if image is not None:
        return lambda member: image.encode(checked(part, member), label, space)
    if isinstance(space, spaces.Discrete):
        first, end, kinds = int(space.start), int(space.start) + int(space.n), (int, np.integer)
        return lambda x: FLOAT.pack(int(x) - first) if isinstance(x, kinds) and first <= x < end else encode_any(x)
    if isinstance(space, spaces.MultiDiscrete):
        return encode_any
    array, kind = np.ndarray, np.float32
    return lambda x: x.astype(kind, copy=False).tobytes() if type(x) is array and x.shape == shape else encode_any(x)


def mask_path(space: Any) -> tuple[Any, ...] | None:
    """Where the observation holds a mask of the legal actions, by the names that libraries give it."""
    if isinstance(space, spaces.Dict) and {"obs", "mask"} <= set(space) and MASK not in space.spaces:
        return ("mask",)
    return next((part.path[: part.path.index(MASK) + 1] for part in parts_of(space) if MASK in part.path), None)


class Observations:
    """Converts some parts of a space, each of which may be an image."""

    encode: Encode

    def __init__(self, space: Any, parts: list[Part], images: list[Image | None]) -> None:
        self.space, self.parts, self.images = space, parts, images
        self.left_out, self.is_flattened = list[Part](), False
        encoders = [(part, encoder(part, image)) for part, image in zip(parts, images, strict=True)]
        self.of_floats = [pair for pair, image in zip(encoders, images, strict=True) if image is None]
        self.of_images = [pair for pair, image in zip(encoders, images, strict=True) if image is not None]
        self.encode = self.join if parts[0].path else encoders[0][1]

    @classmethod
    def of(cls, space: Any, adapts: bool, skipped: tuple[Any, ...] | None = None) -> "Observations":
        """For the parts that a network can read, but for a mask at `skipped`."""
        found = [part for part in parts_of(space) if skipped is None or part.path[: len(skipped)] != skipped]
        left_out = [part for part in found if not isinstance(part.space, NUMERIC)]
        parts = [part for part in found if isinstance(part.space, NUMERIC)]
        if left_out and not (adapts and parts):
            raise Refusal(f"no network can read {left_out[0].label(WHOLE)}, which is {left_out[0].space}")
        require_size("observation", parts)
        if not adapts and not isinstance(space, spaces.Box | spaces.Discrete):
            flat = cls(space, parts, [None] * len(parts))
            flat.encode, flat.is_flattened = flat.flatten, True
            return flat
        # Two spaces that list the same keys in different orders are then the same.
        parts.sort(key=lambda part: [(0, key) if isinstance(key, int) else (1, str(key)) for key in part.path])
        observations = cls(space, parts, [cls.image_of(part.space, adapts) for part in parts])
        observations.left_out = left_out
        return observations

    @staticmethod
    def image_of(space: Any, adapts: bool) -> Image | None:
        box = spaces.Box(0, 1, space.shape, np.int8) if isinstance(space, spaces.MultiBinary) else space
        return Image.of(box, adapts) if isinstance(box, spaces.Box) else None

    def join(self, obs: Any, mask: bytes = b"") -> bytes:
        floats = [encode(part.pick(obs, WHOLE)) for part, encode in self.of_floats]
        return b"".join([*floats, mask, *[encode(part.pick(obs, WHOLE)) for part, encode in self.of_images]])

    def flatten(self, obs: Any) -> bytes:
        """As Gymnasium does it."""
        vectors = []
        for part in self.parts:
            values, counts = checked(part, part.pick(obs, WHOLE)).ravel(), part.choices()
            if isinstance(part.space, spaces.Discrete | spaces.MultiDiscrete):
                values = np.concatenate(
                    [np.arange(count) == index for count, index in zip(counts, values, strict=True)]
                )
            vectors.append(values.astype(np.float32).tobytes())
        return b"".join(vectors)

    def describe(self, mask: tuple[int, Json] | None) -> tuple[Json, Json]:
        """Tallow's space, with a mask of this length and form, and how the environment presents its members."""
        if self.is_flattened:
            flat: Any = spaces.flatten_space(self.space)
            is_array = isinstance(self.space, spaces.MultiBinary)
            return continuous(flat.low, flat.high), {"obs": [self.parts[0].form()] if is_array else []}
        own, forms = list[tuple[str, Json]](), []
        for part, image in zip(self.parts, self.images, strict=True):
            name = part.name() if isinstance(self.space, spaces.Dict) else ".".join(["obs", *map(str, part.path)])
            # Without discrete actions, a key of this name is an input like any other.
            own.append((f"{name} input" if name == MASK else name, image.describe() if image else part.describe()))
            forms.append(part.form() | {"name": name, "pixel_range": [image.low, image.high] if image else None})
        if mask is not None:
            own.append((MASK, {"multi_binary": mask[0]}))
            forms.append(mask[1])
        has_keys = any(isinstance(key, str) for part in self.parts for key in part.path)
        is_plain = not (has_keys or self.of_images or self.left_out)
        shown = {"obs": forms, "flattened": is_plain and isinstance(self.space, spaces.Tuple | spaces.MultiDiscrete)}
        return {"dict": own} if self.parts[0].path or mask else own[0][1], shown
