"""Times one peer library, or Tallow's own package, on one workload of workloads.toml, and prints its rate per second.

Usage: python peers.py PEER WORKLOAD THREADS DEVICE

Imports, set-up, the random warm-up and JIT compilation all happen before the clock starts.
RLtools needs a C++ compiler and OpenBLAS (Debian: libopenblas-dev); without a BLAS it is many times slower.
"""

import ctypes.util
import importlib
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tomllib

Workload = dict[str, Any]
BATCH = 256


def rate(work: Callable[[], object], units_per_call: int, seconds: float = 2.0) -> float:
    work()
    calls, start = 0, time.perf_counter()
    while time.perf_counter() - start < seconds:
        work()
        calls += 1
    return calls * units_per_call / (time.perf_counter() - start)


def with_masks(env: Any) -> Any:
    """Hands sb3-contrib the mask that the environment has put in `info` already."""
    import gymnasium as gym

    class Masked(gym.Wrapper[Any, Any, Any, Any]):
        def reset(self, **options: Any) -> Any:
            self.latest: Any = self.env.reset(**options)
            return self.latest

        def step(self, action: Any) -> Any:
            self.latest = self.env.step(action)
            return self.latest

        def action_masks(self) -> Any:
            return self.latest[-1]["action_mask"]

    return Masked(env)


def stable_baselines(library: str, workload: Workload, threads: int, device: str, prefix: str = "") -> float:
    import torch
    from stable_baselines3.common import env_util, vec_env
    from stable_baselines3.common.callbacks import BaseCallback

    torch.set_num_threads(threads)
    run, settings = workload.get("train") or workload["python"], dict(workload.get("settings", {}))
    if "net_arch" in settings:
        settings["policy_kwargs"] = {"net_arch": settings.pop("net_arch")}
    if settings.pop("recurrent", None):
        settings["policy_kwargs"] = {"lstm_hidden_size": settings.pop("recurrent_size")}
    if settings.pop("her", False):
        settings["replay_buffer_class"] = importlib.import_module(library).HerReplayBuffer
    env: Any
    if run["env"].startswith("atari:"):
        importlib.import_module("ale_py")
        frames = env_util.make_atari_env(f"{run['env'].removeprefix('atari:')}NoFrameskip-v4", run["n_envs"], seed=0)
        env, policy = vec_env.VecFrameStack(frames, 4), "CnnPolicy"
    else:
        module, _, name = run["env"].removeprefix("gym:").rpartition(":")
        source = getattr(importlib.import_module(module), name, name) if module else name
        wrapper = with_masks if prefix == "Maskable" else None
        env = env_util.make_vec_env(source, run["n_envs"], seed=0, wrapper_class=wrapper)
        policy = "MultiInputPolicy" if env.observation_space.shape is None else "MlpPolicy"
    algorithm = getattr(importlib.import_module(library), prefix + run["algorithm"].upper())
    policy = policy.replace("Policy", "LstmPolicy") if prefix == "Recurrent" else policy
    model = algorithm(policy, env, seed=0, device=device, **settings)
    if run.get("predicts"):
        obs = env.reset()[0]
        return rate(lambda: [model.predict(obs, deterministic=True) for _ in range(100)], 100)

    callback = type("Idle", (BaseCallback,), {"_on_step": lambda _: True})() if run.get("has_callback") else None
    model.learn(run["warm"], callback)
    first, start = model.num_timesteps, time.perf_counter()
    model.learn(run["steps"], callback, reset_num_timesteps=False)
    return float(model.num_timesteps - first) / (time.perf_counter() - start)


def rltools_sac(workload: Workload) -> float:
    """Through its Python front; the time spent inside the Python environment is taken off."""
    import gymnasium as gym
    import numpy as np
    import rltools

    if sys.platform == "linux" and not ctypes.util.find_library("openblas"):
        raise SystemExit("RLtools would run without a BLAS, which is no fair comparison; install OpenBLAS")
    run, settings, in_env = workload["train"], workload["settings"], [0.0]

    class Timed(gym.Wrapper[Any, Any, Any, Any]):
        def step(self, action: Any) -> Any:
            start = time.perf_counter()
            outcome = self.env.step(action)
            in_env[0] += time.perf_counter() - start
            return outcome

    def factory() -> Timed:
        env = Timed(gym.wrappers.RescaleAction(gym.make(run["env"]), np.float32(-1), np.float32(1)))
        env.reset(seed=0)
        return env

    batch, width = settings.get("batch_size", 256), settings.get("net_arch", [256])[0]
    warm = batch + run["warm"]
    sizes = {
        "ACTOR_BATCH_SIZE": batch,
        "CRITIC_BATCH_SIZE": batch,
        "ACTOR_HIDDEN_DIM": width,
        "CRITIC_HIDDEN_DIM": width,
    }
    state = rltools.SAC(
        factory, enable_evaluation=False, interface_name=f"w{width}", STEP_LIMIT=warm + run["steps"], **sizes
    ).State(0)
    for _ in range(warm):
        state.step()
    in_env[0], start = 0.0, time.perf_counter()
    for _ in range(run["steps"]):
        state.step()
    return float(run["steps"]) / (time.perf_counter() - start - in_env[0])


def cpprb_replay(workload: Workload) -> float:
    """cpprb has no rank-based buffer, so its proportional one stands beside both kinds of priority."""
    import cpprb
    import numpy as np

    size, prioritized, rng = (
        workload["replay"]["size"],
        workload["replay"]["sampling"] != "uniform",
        np.random.default_rng(0),
    )
    widths = {"obs": 17, "act": 6, "rew": 1, "next_obs": 17, "done": 1}
    spec = {name: {"shape": width} for name, width in widths.items()}
    buffer = cpprb.PrioritizedReplayBuffer(size, spec, alpha=0.6) if prioritized else cpprb.ReplayBuffer(size, spec)
    for _ in range(10):
        rows = {name: rng.random((size // 10, width), dtype=np.float32) for name, width in widths.items()}
        buffer.add(**rows, **({"priorities": rng.random(size // 10) + 0.01} if prioritized else {}))
    errors = rng.random(BATCH) + 0.01
    if prioritized:
        return rate(lambda: buffer.update_priorities(buffer.sample(BATCH, beta=0.4)["indexes"], errors), BATCH)
    return rate(lambda: buffer.sample(BATCH), BATCH)


def envpool_steps(workload: Workload, threads: int) -> float:
    import envpool
    import numpy as np

    name, lanes, rng = workload["step"]["env"], workload["step"]["lanes"], np.random.default_rng(0)
    name = f"{name.removeprefix('atari:')}-v5" if name.startswith("atari:") else name
    pool = envpool.make(name, env_type="gymnasium", num_envs=lanes, num_threads=threads)
    pool.reset()
    return rate(lambda: pool.step(rng.integers(pool.action_space.n, size=lanes, dtype=np.int32)), lanes)


def gymnasium_steps(workload: Workload) -> float:
    import gymnasium as gym

    lanes = workload["step"]["lanes"]
    env = gym.make_vec(workload["step"]["env"].removeprefix("gym:"), lanes, vectorization_mode="async")
    env.reset(seed=0)
    actions = iter([env.action_space.sample() for _ in range(1_000)] * 1_000)
    result = rate(lambda: env.step(next(actions)), lanes)
    env.close()
    return result


def torch_updates(workload: Workload, threads: int, device: str, graphs: bool) -> float:
    import torch
    from torch_updates import rounds

    torch.set_num_threads(threads)
    return rate(*rounds(workload["update"]["algorithm"], workload["settings"], device, graphs), seconds=3.0)


def imports() -> float:
    importlib.import_module("gymnasium")
    start = time.perf_counter()
    importlib.import_module("tallow")
    return 1 / (time.perf_counter() - start)


def main() -> None:
    peer, name, threads, device = sys.argv[1:]
    workload = tomllib.loads((Path(__file__).parent.parent / "workloads.toml").read_text(encoding="utf-8"))[name]
    for pinned in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # They would hold a peer to slower kernels.
        os.environ.pop(pinned, None)
    for knob in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ[knob] = threads
    if threads == "1" and peer in ("sbx", "rejax") and sys.platform == "linux":  # JAX takes every core that it may use.
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    peers: dict[str, Callable[[], float]] = {
        "sb3": lambda: stable_baselines("stable_baselines3", workload, int(threads), device),
        "sb3-masked": lambda: stable_baselines("sb3_contrib", workload, int(threads), device, "Maskable"),
        "sb3-recurrent": lambda: stable_baselines("sb3_contrib", workload, int(threads), device, "Recurrent"),
        "sbx": lambda: stable_baselines("sbx", workload, int(threads), device),
        "tallow": lambda: (
            stable_baselines("tallow", workload, int(threads), device)
            if "algorithm" in workload["python"]
            else imports()
        ),
        "rejax": lambda: importlib.import_module("jitted").steps_per_second(workload),
        "rltools": lambda: rltools_sac(workload),
        "torch": lambda: torch_updates(workload, int(threads), device, graphs=False),
        "torch-graphs": lambda: torch_updates(workload, int(threads), device, graphs=True),
        "cpprb": lambda: cpprb_replay(workload),
        "envpool": lambda: envpool_steps(workload, int(threads)),
        "gymnasium": lambda: gymnasium_steps(workload),
    }
    print(f"\nrate {peers[peer]()}")


if __name__ == "__main__":
    main()
