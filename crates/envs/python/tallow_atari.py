"""An Atari game as a lane, with the standard preprocessing (Mnih et al. 2015; Machado et al. 2018)."""

import dataclasses
import random
from typing import Any

import ale_py
import cv2
import numpy as np
from ale_py import roms
from tallow_lane import OVER, TERMINATED, TRUNCATED, Json, Refusal, unknown

ALE_VERSION = tuple(map(int, ale_py.__version__.split(".")[:2]))


@dataclasses.dataclass(frozen=True)
class Settings:
    noop_max: int = 30
    frame_skip: int = 4
    max_pool: bool = True
    fire_reset: bool = True
    screen_size: int = 84
    grayscale: bool = True
    frame_stack: int = 4
    clip_reward: bool = True
    terminal_on_life_loss: bool = True
    max_episode_frames: int = 108_000
    repeat_action_probability: float = 0.0
    full_action_space: bool = False


RANGES = {
    "noop_max": (0, 10_000),
    "frame_skip": (1, 1_000),
    "screen_size": (1, 1_000),
    "frame_stack": (1, 64),
    "max_episode_frames": (1, 10**12),
    "repeat_action_probability": (0, 1),
}


def read_settings(args: dict[str, Any]) -> Settings:
    defaults, checked = dataclasses.asdict(Settings()), {}
    for key, value in args.items():
        if key not in defaults:
            raise unknown("Atari argument", key, defaults)
        kind = type(defaults[key])
        if kind is bool:
            valid, expected = isinstance(value, bool), "true or false"
        else:
            low, high = RANGES[key]
            valid = type(value) in (int, float) and low <= value <= high and kind(value) == value
            expected = f"a {'whole ' if kind is int else ''}number from {low} to {high}"
        if not valid:
            raise Refusal(f"the Atari argument `{key}` must be {expected}, not {value!r}")
        checked[key] = kind(value)
    return Settings(**checked)


def make_lane(env: Json, *_: object) -> "AtariLane":
    if ALE_VERSION < (0, 9):
        raise Refusal(f"ale-py {ale_py.__version__} is too old; version 0.9 or later comes with the games")
    return AtariLane(env["name"].removeprefix("atari:"), env["args"])


class AtariLane:
    def __init__(self, game: str, args: dict[str, Any]) -> None:
        self.settings = settings = read_settings(args)
        games = {rom.title().replace("_", ""): rom for rom in roms.get_all_rom_ids()}
        rom = games.get(game, game)
        if rom not in games.values():
            raise unknown("Atari game", game, games)
        cv2.setNumThreads(1)
        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
        self.ale: Any = ale_py.ALEInterface()
        path = roms.get_rom_path(rom)
        if path is None or self.ale.isSupportedROM(path) is None:
            raise Refusal(f"the emulator cannot play {game} with one player")
        # All randomness is drawn here, since seeding the emulator means loading the game again.
        self.ale.setInt("random_seed", 0)
        self.ale.setFloat("repeat_action_probability", 0.0)
        self.ale.loadROM(path)
        self.powered_on = self.ale.cloneState(include_rng=True)
        self.actions = self.ale.getLegalActionSet() if settings.full_action_space else self.ale.getMinimalActionSet()
        self.random, self.held, self.frames = random.Random(), 0, 0

        height, width = self.ale.getScreenDims()
        self.screens: Any = np.zeros((2, height, width) if settings.grayscale else (2, height, width, 3), np.uint8)
        self.grab = self.ale.getScreenGrayscale if settings.grayscale else self.ale.getScreenRGB
        side, channels = settings.screen_size, 1 if settings.grayscale else 3
        pixels = {"frames": settings.frame_stack, "height": side, "width": side, "channels": channels}
        self.spaces = {"obs": {"pixels": pixels}, "action": {"discrete": len(self.actions)}}
        self.fires = settings.fire_reset and ale_py.Action.FIRE in self.ale.getMinimalActionSet()

    def describe(self) -> Json:
        limit = -(-self.settings.max_episode_frames // self.settings.frame_skip)
        return {"spaces": self.spaces, "sends_newest_frame": True, "saves_state": True, "episode_limit": limit}

    def serve(self) -> int:
        """Presses FIRE, which some games wait for at the start of each life."""
        return self.play(self.actions.index(ale_py.Action.FIRE)) if self.fires else 0

    def play(self, action: int) -> int:
        """Holds an action for `frame_skip` frames, and keeps the screen before the last."""
        settings, reward = self.settings, 0
        for left in range(settings.frame_skip, 0, -1):
            if not settings.repeat_action_probability or self.random.random() >= settings.repeat_action_probability:
                self.held = action
            if left == 1 and settings.max_pool:
                self.grab(self.screens[1])
            reward += self.ale.act(self.actions[self.held])
        self.frames += settings.frame_skip
        return reward

    def frame(self, pooled: bool) -> bytes:
        screen = self.screens[0]
        self.grab(screen)
        if pooled and self.settings.max_pool:
            np.maximum(screen, self.screens[1], out=screen)
        side = self.settings.screen_size
        return bytes(cv2.resize(screen, (side, side), interpolation=cv2.INTER_AREA))

    def reset(self, seed: int | None, is_alone: bool) -> bytes:
        if seed is not None:
            self.random.seed(seed)
            self.ale.restoreState(self.powered_on)
        self.ale.reset_game()
        self.held, self.frames = 0, self.random.randint(min(1, self.settings.noop_max), self.settings.noop_max)
        for _ in range(self.frames):
            self.ale.act(ale_py.Action.NOOP)
        self.serve()
        if self.ale.game_over():
            self.ale.reset_game()
        return self.frame(pooled=self.fires)

    def step(self, action: Any) -> tuple[bytes, float, float, int]:
        lives = self.ale.lives()
        reward, flags = self.play(int(action[0])), 0
        if 0 < self.ale.lives() < lives and not self.ale.game_over():
            flags = TERMINATED if self.settings.terminal_on_life_loss else 0
            if self.fires:
                # The button must be let go first, and a game may not listen in the frames just after a loss.
                reward += self.play(0) + self.serve()
        if self.ale.game_over():
            flags = TERMINATED | OVER
        if self.frames >= self.settings.max_episode_frames:
            flags |= TRUNCATED | OVER
        return (
            self.frame(pooled=True),
            (reward > 0) - (reward < 0) if self.settings.clip_reward else reward,
            reward,
            flags,
        )

    def report(self) -> list[tuple[str, float]]:
        return []

    def random_action(self, generator: random.Random) -> Any:
        return [generator.randrange(len(self.actions))]

    def save(self) -> Any:
        state = self.ale.cloneState(include_rng=True)
        # Before version 0.12, `serialize` takes the state's bytes for text.
        emulator = state.serialize() if ALE_VERSION >= (0, 12) else state.__getstate__()[0]
        return [emulator.hex(), self.random.getstate()[1], self.held, self.frames]

    def restore(self, state: Any, is_alone: bool) -> bytes:
        emulator, words, self.held, self.frames = state
        self.ale.restoreState(ale_py.ALEState(bytes.fromhex(emulator)))
        self.random.setstate((self.random.VERSION, tuple(words), None))
        return b""

    def render(self) -> Any:
        return self.ale.getScreenRGB()

    def close(self) -> None:
        pass
