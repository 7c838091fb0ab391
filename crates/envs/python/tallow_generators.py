"""The random generators that an environment may draw from, and their states."""

import contextlib
import random
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

KINDS = (np.random.Generator, np.random.RandomState, random.Random)


def seed_globals(seed: int) -> None:
    """Many environments draw from these generators instead of their own."""
    random.seed(seed)
    np.random.seed(seed % 2**32)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)


@contextlib.contextmanager
def without_entropy(seed: int) -> Iterator[None]:
    """Meanwhile, generators that are made without a seed get theirs from `seed`, so that every copy is built alike."""
    source, seed_random = random.Random(seed), random.Random.seed
    numpy: Any = np.random.bit_generator
    draw_bits, numpy.randbits = numpy.randbits, source.getrandbits

    def seed_repeatably(self: random.Random, a: Any = None, version: int = 2) -> None:
        seed_random(self, source.getrandbits(64) if a is None else a, version)

    random.Random.seed = seed_repeatably  # type: ignore[method-assign]
    try:
        yield
    finally:
        numpy.randbits = draw_bits
        random.Random.seed = seed_random  # type: ignore[method-assign]


def state_of(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return generator.getstate() if hasattr(generator, "getstate") else generator.get_state(legacy=False)


def set_state(generator: Any, state: Any) -> None:
    """The state may have been through JSON."""
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    elif hasattr(generator, "setstate"):
        generator.setstate((state[0], tuple(state[1]), state[2]))
    else:
        generator.set_state(state)


def global_digest() -> bytes:
    """It changes whenever either global generator is used."""
    numpy = state_of(np.random)["state"]
    return repr((hash(random.getstate()[1]), numpy["pos"])).encode() + bytes(numpy["key"])


class Generators:
    """Those that are attributes of some objects, or of the objects that these hold."""

    def __init__(self, owners: Iterable[Any]) -> None:
        holders = {id(owner): owner for owner in owners}
        held = [value for owner in holders.values() for value in getattr(owner, "__dict__", {}).values()]
        holders.update((id(value), value) for value in held if not isinstance(value, type | type(sys)))
        self.places = [
            (holder, name)
            for holder in holders.values()
            for name, value in getattr(holder, "__dict__", {}).items()
            if isinstance(value, KINDS) and not isinstance(value, random.SystemRandom)
        ]
        self.labels = [f"{type(holder).__name__}.{name}" for holder, name in self.places]

    def reseed(self, seed: int) -> None:
        """Many environments do not pass their seed on. Their lanes would be all alike, or never repeat."""
        for index, (holder, name) in enumerate(self.places):
            generator, own_seed = vars(holder).get(name), random.Random(seed << 32 | index).getrandbits(32)
            if isinstance(generator, np.random.Generator):
                generator.bit_generator.state = type(generator.bit_generator)(own_seed).state
            elif isinstance(generator, np.random.RandomState | random.Random):
                generator.seed(own_seed)

    def states(self, with_globals: bool) -> list[Any]:
        own = [vars(holder).get(name) for holder, name in self.places]
        labelled = zip(self.labels, own, strict=True)
        states = [(label, state_of(generator)) for label, generator in labelled if isinstance(generator, KINDS)]
        return [states, [state_of(random), state_of(np.random)] if with_globals else []]

    def restore(self, states: list[Any], with_globals: bool) -> None:
        """A generator that is made on first use may be missing on either side."""
        unused = list(zip(self.labels, self.places, strict=True))
        for label, state in states[0]:
            if found := next((entry for entry in unused if entry[0] == label), None):
                unused = [entry for entry in unused if entry is not found]
                set_state(getattr(*found[1]), state)
        for generator, state in zip([random, np.random] if with_globals else [], states[1], strict=False):
            set_state(generator, state)
