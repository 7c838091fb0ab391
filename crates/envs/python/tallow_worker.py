"""Steps some lanes on request. Each message is a kind (one byte), a length (four) and a payload."""

import contextlib
import importlib
import json
import os
import random
import select
import signal
import struct
import sys
import threading
import time
import traceback
from typing import Any, BinaryIO

from tallow_lane import OVER, Lane, Refusal

GREETING = b"\0tallow-worker\n"
HEADER, STEP = struct.Struct("<cI"), struct.Struct("<fdB")
GRACE_SECONDS = 2.0
PACKAGES = {"gym": "gymnasium", "atari": "ale-py opencv-python-headless"}


class Worker:
    def __init__(self) -> None:
        self.lanes: list[Lane] = []

    def make(self, payload: bytes) -> bytes:
        request = json.loads(payload)
        kind, _, name = request["name"].partition(":")
        try:
            module = importlib.import_module(f"tallow_{kind}")
        except ModuleNotFoundError as error:
            command = f"{sys.executable} -m pip install {PACKAGES[kind]}"
            raise Refusal(f"Python has no module `{error.name}`; install it with: {command}") from error
        self.numpy: Any = importlib.import_module("numpy")
        make_lane = module.GymLane if kind == "gym" else module.AtariLane
        self.seed_globals(0)
        self.lanes.extend(make_lane(name, json.loads(payload)["args"]) for _ in range(request["lanes"]))
        if any(lane.description != self.lanes[0].description for lane in self.lanes):
            raise Refusal("the lanes of a vector environment must have the same spaces")
        return json.dumps(self.lanes[0].description).encode()

    def seed_globals(self, seed: int) -> None:
        """Many environments draw from these generators instead of their own."""
        random.seed(seed)
        self.numpy.random.seed(seed)

    def reset(self, payload: bytes) -> bytes:
        seeds = json.loads(payload)
        self.seed_globals(seeds[0])
        return b"".join(lane.reset(seed) for lane, seed in zip(self.lanes, seeds, strict=True))

    def step(self, payload: bytes) -> bytes:
        parts, first_obs = [], []
        actions = self.numpy.frombuffer(payload, "<f4").reshape(len(self.lanes), -1)
        for lane, action in zip(self.lanes, actions, strict=True):
            obs, reward, score, flags = lane.step(action)
            parts += [STEP.pack(reward, score, flags), obs]
            if flags & OVER:
                first_obs.append(lane.reset(None))
        return b"".join(parts + first_obs)

    def render(self, _: bytes) -> bytes:
        image = self.numpy.asarray(self.lanes[0].render())
        if image.ndim == 2 or image.shape[2:] == (1,):
            image = self.numpy.dstack([image] * 3)
        if image.ndim != 3 or image.shape[2] < 3:
            return b""
        pixels = image[:, :, :3] * 255 if image.dtype.kind in "fb" and image.max() <= 1 else image[:, :, :3]
        return struct.pack("<I", image.shape[1]) + bytes(pixels.astype("u1", order="C"))

    def save(self, payload: bytes) -> bytes:
        lane: Any = self.lanes[int(payload)]
        return json.dumps(lane.save()).encode()

    def restore(self, payload: bytes) -> bytes:
        index, _, state = payload.partition(b" ")
        lane: Any = self.lanes[int(index)]
        lane.restore(json.loads(state))
        return b""


def end_group() -> None:
    """Ends this process, and any that its environments started. Tallow gives each worker its own group."""
    if os.name == "posix" and os.getpgrp() == os.getpid():
        os.killpg(0, signal.SIGKILL)
    os._exit(0)


def guard(requests: BinaryIO, replies: BinaryIO) -> None:
    """Makes the worker's life follow its parent's, whatever its environments do."""
    signals = (signal.SIGINT, signal.SIGTERM)
    for number in signals:
        # The parent decides when to stop, after it has saved a checkpoint.
        signal.signal(number, lambda *_: None)
    if os.name != "posix":
        return

    def await_hang_up() -> None:
        poll = select.poll()
        poll.register(requests, select.POLLHUP)
        poll.poll()
        time.sleep(GRACE_SECONDS)
        end_group()

    def disown() -> None:
        # A forked child that held the pipes would hide this worker's death.
        for stream in (requests, replies):
            os.dup2(0, stream.fileno(), inheritable=False)
        for number in signals:
            signal.signal(number, signal.SIG_DFL)

    threading.Thread(target=await_hang_up, daemon=True).start()
    os.register_at_fork(after_in_child=disown)


def describe(error: BaseException) -> str:
    text = "".join(traceback.format_exception(error)).rstrip()
    if isinstance(error, ModuleNotFoundError) and error.name:
        text += f"\nif that is a package, install it with: {sys.executable} -m pip install {error.name.split('.')[0]}"
    return text


def serve(requests: BinaryIO, replies: BinaryIO) -> None:
    guard(requests, replies)
    worker = Worker()
    verbs = {
        b"M": worker.make,
        b"R": worker.reset,
        b"S": worker.step,
        b"D": worker.render,
        b"V": worker.save,
        b"L": worker.restore,
    }
    with contextlib.suppress(BrokenPipeError):
        replies.write(GREETING)
        while len(header := requests.read(HEADER.size)) == HEADER.size:
            verb, length = HEADER.unpack(header)
            try:
                kind, reply = b"+", verbs[verb](requests.read(length))
            except Refusal as refusal:
                kind, reply = b"?", str(refusal).encode(errors="replace")
            except BaseException as error:
                kind, reply = b"!", describe(error).encode(errors="replace")
            replies.write(HEADER.pack(kind, len(reply)) + reply)
            replies.flush()
    for lane in worker.lanes:
        with contextlib.suppress(Exception):
            lane.close()
    sys.stderr.flush()
    end_group()
