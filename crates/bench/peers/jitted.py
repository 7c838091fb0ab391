"""Rejax, whose whole training loop and environment are one compiled JAX program.

It neither evaluates nor logs, and compilation happens before the clock starts.
"""

import time
from typing import Any

import jax
import rejax


def arguments(run: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    """A workload's settings, or Stable-Baselines3's defaults, under Rejax's names."""
    lanes, algorithm = run["n_envs"], run["algorithm"]
    if algorithm == "sac":
        widths, batch = tuple(settings.get("net_arch", [256, 256])), settings.get("batch_size", 256)
        # A larger buffer would only slow it down.
        return {"hidden_layer_sizes": widths, "batch_size": batch, "fill_buffer": 10, "buffer_size": 10_000}
    if algorithm == "dqn":
        buffer = {"buffer_size": settings["buffer_size"], "fill_buffer": 100, "batch_size": settings["batch_size"]}
        return buffer | {"ddqn": settings["double"], "max_grad_norm": 10.0, "agent_kwargs": {"activation": "relu"}}
    steps = settings.get("n_steps", 2048)
    minibatches = lanes * steps // settings.get("batch_size", 64)
    rollouts = {"num_steps": steps, "num_minibatches": minibatches, "num_epochs": settings.get("n_epochs", 10)}
    if algorithm == "pqn":
        return rollouts | {"max_grad_norm": 10.0}
    return rollouts | {"max_grad_norm": 0.5, "agent_kwargs": {"hidden_layer_sizes": (64, 64), "activation": "tanh"}}


def steps_per_second(workload: dict[str, Any]) -> float:
    run = workload["train"]
    once = {"total_timesteps": run["steps"], "eval_freq": run["steps"], "skip_initial_evaluation": True}
    algorithm = getattr(rejax, run["algorithm"].upper())
    own = arguments(run, workload.get("settings", {}))
    trainer = algorithm.create(env=run["env"], num_envs=run["n_envs"], **once, **own)
    trainer, key = trainer.replace(eval_callback=lambda *_: ()), jax.random.PRNGKey(0)
    train = jax.jit(lambda key: trainer.train(key)[0]).lower(key).compile()
    start = time.perf_counter()
    state = jax.block_until_ready(train(key))
    return int(state.global_step) / (time.perf_counter() - start)
