"""Steps some lanes on request. Each message is a kind (one byte), a length (eight) and a payload."""

import contextlib
import hashlib
import importlib
import json
import os
import pickle
import random
import signal
import struct
import sys
import traceback
from collections.abc import Callable
from typing import Any, BinaryIO

from tallow_lane import OVER, Lane, Refusal

HEADER, STEP, LENGTH = struct.Struct("<cQ"), struct.Struct("<fdB"), struct.Struct("<I")
PACKAGES = {"gym": "gymnasium", "atari": "ale-py opencv-python-headless"}


class Worker:
    def __init__(self) -> None:
        self.lanes: list[Lane] = []
        # The lanes that are not stepped until the next reset.
        self.resting: set[int] = set()
        self.trial_actions: dict[int, random.Random] = {}
        # The worker of a factory is trusted with pickles, in both directions.
        self.has_factory = False
        # One that lives in the user's own process leaves the global generators alone.
        self.owns_process = True

    def load(self, payload: bytes) -> bytes:
        kind = payload.decode().partition(":")[0]
        try:
            self.kind: Any = importlib.import_module(f"tallow_{kind}")
        except ModuleNotFoundError as error:
            command = f"{sys.executable} -m pip install {PACKAGES[kind]}"
            raise Refusal(f"Python has no module `{error.name}`; install it with: {command}") from error
        self.numpy: Any = importlib.import_module("numpy")
        self.generators: Any = importlib.import_module("tallow_generators")
        return b""

    def make(self, payload: bytes) -> bytes:
        request = json.loads(payload)
        self.has_factory = bool(request["factory"])
        make_lane = load_factory(request["factory"]) if self.has_factory else self.kind.make_lane
        for _ in range(request["lanes"]):
            self.lanes.append(make_lane(request["env"], request["stored"], self.lanes))
        return self.describe()

    def describe(self, _: bytes = b"") -> bytes:
        if any(lane.spaces != self.lanes[0].spaces for lane in self.lanes[1:]):
            raise Refusal("the lanes of a vector environment must have the same spaces")
        return json.dumps(self.lanes[0].describe()).encode()

    def is_alone(self) -> bool:
        return self.owns_process and len(self.lanes) == 1

    def call(self, payload: bytes) -> bytes:
        """Runs a pickled function of the lanes, and of the first one's number, which comes before it."""
        (first,), function = LENGTH.unpack_from(payload), pickle.loads(payload[LENGTH.size :])
        return bytes(importlib.import_module("cloudpickle").dumps(function(self.lanes, first)))

    def verbs(self) -> dict[bytes, Callable[[bytes], bytes]]:
        return {
            b"I": self.load,
            b"M": self.make,
            b"T": self.trial,
            b"C": self.close,
            b"R": self.reset,
            b"S": self.step,
            b"Z": self.rest,
            b"G": self.judge,
            b"D": self.render,
            b"V": self.save,
            b"L": self.restore,
            b"X": self.call,
        }

    def trial(self, payload: bytes) -> bytes:
        """Plays one lane at random, and returns a digest of all that came of it."""
        request, digest = json.loads(payload), hashlib.blake2b()
        index, seed = request["lane"], request["seed"]
        lane = self.lanes[index]
        if seed is not None:
            self.generators.seed_globals(seed)
            self.trial_actions[index] = random.Random(seed)
        if request["resets"]:
            digest.update(lane.reset(seed, False))
        for _ in range(request["steps"]):
            obs, reward, score, flags = lane.step(lane.random_action(self.trial_actions[index]))
            digest.update(STEP.pack(reward, score, flags) + obs + (lane.reset(None, False) if flags & OVER else b""))
        digest.update(self.generators.global_digest())
        return digest.digest()

    def reset(self, payload: bytes) -> bytes:
        seeds = json.loads(payload)
        if self.owns_process:
            self.generators.seed_globals(seeds[0])
        self.resting.clear()
        return b"".join(lane.reset(seed, self.is_alone()) for lane, seed in zip(self.lanes, seeds, strict=True))

    def step(self, payload: bytes) -> bytes:
        """Each lane's step, and then each finished episode's report and the next one's first observation."""
        parts, first_obs, lanes, resting = [], [], self.lanes, self.resting
        actions = self.numpy.frombuffer(payload, "<f4").reshape(len(lanes), -1)
        for index, lane in enumerate(lanes):
            if index not in resting:
                obs, reward, score, flags = lane.step(actions[index])
                parts += [STEP.pack(reward, score, flags), obs]
                if flags & OVER:
                    first_obs += [packed_report(lane.report()), lane.reset(None, self.is_alone())]
        return b"".join(parts + first_obs)

    def rest(self, payload: bytes) -> bytes:
        """Answers whether the lane does."""
        self.resting.add(int(payload))
        return b"yes"

    def method(self, name: str) -> Any:
        """The environment's own, through its wrappers, or `None`."""
        layers = importlib.import_module("tallow_wrappers").layers(getattr(self.lanes[0], "env", None))
        return next((getattr(layer, name) for layer in layers if hasattr(layer, name)), None)

    def judge(self, payload: bytes) -> bytes:
        return bytes(importlib.import_module("tallow_goals").judge(payload, self.lanes[0].spaces[0], self.method))

    def picture(self) -> Any:
        return self.lanes[0].render()

    def render(self, _: bytes) -> bytes:
        image = self.numpy.asarray(self.picture())
        if image.ndim == 2 or image.shape[2:] == (1,):
            image = self.numpy.dstack([image] * 3)
        if image.ndim != 3 or image.shape[2] < 3:
            return b""
        pixels = image[:, :, :3] * 255 if image.dtype.kind in "fb" and image.max() <= 1 else image[:, :, :3]
        return struct.pack("<I", image.shape[1]) + bytes(pixels.astype("u1", order="C"))

    def save(self, payload: bytes) -> bytes:
        return json.dumps(self.lanes[int(payload)].save(), default=lambda array: array.tolist()).encode()

    def restore(self, payload: bytes) -> bytes:
        """Restores a lane's state and plays some actions again. Returns their total score and the last observation."""
        header, state, played = payload.split(b"\n", 2)
        index, width = json.loads(header)
        lane, total = self.lanes[index], 0.0
        obs = lane.restore(json.loads(state), self.is_alone())
        for action in self.numpy.frombuffer(played, "<f4").reshape(-1, width):
            obs, _, score, flags = lane.step(action)
            total += score
            if flags & OVER:
                return b""
        return struct.pack("<d", total) + bytes(obs)

    def close(self, _: bytes = b"") -> bytes:
        """Closes and drops each lane, whatever the others do."""
        while self.lanes:
            try:
                self.lanes.pop(0).close()
            except Exception as error:
                with contextlib.suppress(OSError):
                    print(f"error: the environment's close() failed\n{describe(error)}", file=sys.stderr)
        return b""


def packed_report(numbers: list[tuple[str, float]]) -> bytes:
    report = json.dumps(numbers).encode() if numbers else b""
    return LENGTH.pack(len(report)) + report


def load_factory(text: str) -> Any:
    sys.path[:], factory = pickle.loads(bytes.fromhex(text))
    return pickle.loads(factory)


def pickled(error: BaseException) -> bytes:
    try:
        return bytes(importlib.import_module("cloudpickle").dumps(error))
    except Exception:
        return b""


def leave_signals_to_parent(requests: BinaryIO, replies: BinaryIO) -> None:
    """The parent decides when to stop, after it has saved a checkpoint."""
    signals = (signal.SIGINT, signal.SIGTERM)
    for number in signals:
        signal.signal(number, lambda *_: None)

    def disown() -> None:
        # A forked child that held the pipes would hide this worker's death.
        for stream in (requests, replies):
            os.dup2(0, stream.fileno(), inheritable=False)
        for number in signals:
            signal.signal(number, signal.SIG_DFL)

    if os.name == "posix":
        os.register_at_fork(after_in_child=disown)


def describe(error: BaseException) -> str:
    text = "".join(traceback.format_exception(error)).rstrip()
    if isinstance(error, ModuleNotFoundError) and error.name:
        text += f"\nif that is a package, install it with: {sys.executable} -m pip install {error.name.split('.')[0]}"
    return text


def serve(requests: BinaryIO, replies: BinaryIO) -> None:
    """Answers requests until there are no more, and then returns, so that the interpreter exits as it normally does."""
    leave_signals_to_parent(requests, replies)
    worker = Worker()
    verbs = worker.verbs()
    with contextlib.suppress(BrokenPipeError):
        while len(header := requests.read(HEADER.size)) == HEADER.size:
            verb, length = HEADER.unpack(header)
            if verb == b"Q":
                break
            try:
                kind, reply = b"+", verbs[verb](requests.read(length))
            except Refusal as refusal:
                kind, reply = b"?", str(refusal).encode(errors="replace")
            except BaseException as error:
                kind, reply = b"!", describe(error).encode(errors="replace").replace(b"\0", b" ")
                reply += b"\0" + pickled(error) if worker.has_factory else b""
            replies.write(HEADER.pack(kind, len(reply)) + reply)
            replies.flush()
    worker.close()
