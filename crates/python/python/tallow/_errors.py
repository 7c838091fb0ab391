"""The exceptions that Tallow raises."""

import contextlib
import os
import pickle
import sys
import warnings
from types import FrameType

from tallow_lane import Refusal

__all__ = ["NotFinite", "Refusal", "revive", "warn"]


class NotFinite(ValueError, FloatingPointError):
    """A NaN or an infinity turned up."""


class WorkerTraceback(Exception):
    """Where a worker process raised the exception that this is the cause of."""


def revive(pickled: bytes, traceback: str) -> BaseException:
    """An exception from a worker, as itself if it can be pickled."""
    with contextlib.suppress(Exception):
        error: BaseException = pickle.loads(pickled)
        error.__cause__ = WorkerTraceback(f"\n{traceback}")
        return error
    return RuntimeError(f"the environment failed in its worker\n{traceback}")


def warn(message: str) -> None:
    """Warns at the line of the user's that called Tallow."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and os.path.dirname(frame.f_code.co_filename) == os.path.dirname(__file__):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)
