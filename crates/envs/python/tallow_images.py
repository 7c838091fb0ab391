"""Which boxes hold images, and how those become bytes."""

from typing import Any

import numpy as np
from tallow_lane import Json

# Anything smaller that is not declared as bytes is as likely a table as a board.
MIN_BOARD, MIN_PHOTO = 5, 32


def has_channels_first(first: int, middle: int, last: int) -> bool:
    """Images are squarer than they are deep, and most have at most four channels."""
    if middle in (first, last):
        return middle != first
    if (first <= 4) != (last <= 4):
        return first <= 4
    return 1.5 * max(middle, last) / min(middle, last) < max(first, middle) / min(first, middle)


class Image:
    """The frames, height, width and channels of an image, and the values that are stored as 0 and as 255."""

    def __init__(self, layout: tuple[int, ...], low: float, high: float) -> None:
        self.layout, self.low, self.high = layout, low, high

    @classmethod
    def of(cls, box: Any, adapts: bool) -> "Image | None":
        shape: tuple[int, ...] = box.shape
        if not 2 <= len(shape) <= 4:
            return None
        layout = (1, *shape, 1) if len(shape) == 2 else shape
        if len(shape) == 3:
            layout = (
                (*shape, 1) if (has_channels_first(*shape) if adapts else shape[0] < min(shape[1:])) else (1, *shape)
            )
        low, high, side = float(box.low.min()), float(box.high.max()), min(layout[1:3])
        if box.dtype in (np.uint8, np.bool_) and not 1 < high < 128:
            return cls(layout, 0, 1 if high <= 1 else 255)
        if not adapts or side < MIN_BOARD:
            return None
        if box.dtype.kind == "f":
            # A photograph loses nothing that matters in 256 levels. Other floats might.
            is_photo = side >= MIN_PHOTO and (low, high) in ((0, 1), (-1, 1))
            return cls(layout, low, high) if is_photo or (low, high) == (0, 255) else None
        is_board = high - low <= (255 if len(shape) > 2 else 16) or (low, high) == (0, 255)
        return cls(layout, low, 1 if (low, high) == (0, 1) else low + 255) if is_board else None

    def describe(self) -> Json:
        return {"pixels": dict(zip(("frames", "height", "width", "channels"), self.layout, strict=True))}

    def encode(self, values: Any, label: str, declared: Any) -> bytes:
        is_plain = (self.low, self.high) == (0, 255)
        if values.dtype == np.uint8 and is_plain:
            return bytes(values.tobytes())
        is_binary = self.high == 1 and declared.dtype.kind != "f"
        if values.dtype not in (np.uint8, np.bool_) or not is_binary:
            low, high, span = float(values.min()), float(values.max()), 255 if is_binary else self.high - self.low
            # Noise may take floats a little past their bounds. Fractions of 1 in place of bytes would all but vanish.
            slack = span / 2 if declared.dtype.kind == "f" else 0
            is_faint = (is_plain or is_binary) and high <= 1 and np.any(values % 1)
            if is_faint or not self.low - slack <= low <= high <= self.low + span + slack:
                raise ValueError(f"{label} is an image with values from {low} to {high}, but its space is {declared}")
        if is_binary:
            return bytes((values.astype(bool) * np.uint8(255)).tobytes())
        if declared.dtype == np.uint8 and is_plain:
            return bytes(values.astype(np.uint8).tobytes())
        levels = (values.astype(np.float32) - np.float32(self.low)) * np.float32(255 / (self.high - self.low))
        return bytes(np.rint(levels, out=levels).clip(0, 255, out=levels).astype(np.uint8).tobytes())
