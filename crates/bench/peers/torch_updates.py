"""The updates of DQN, PPO and SAC in plain PyTorch, eager or as a CUDA graph. It needs no other package.

As in Tallow, experience lives on the host, pixels reach the device as bytes, and nothing is read back.
"""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.nn import functional

ACTIONS, FEATURES, FRAMES, GAMMA = 6, 17, (4, 84, 84), 0.99
Settings = dict[str, Any]
Update = Callable[..., None]


def atari_network(outputs: int) -> Any:
    layers = [nn.Conv2d(4, 32, 8, 4), nn.Conv2d(32, 64, 4, 2), nn.Conv2d(64, 64, 3)]
    stem = [module for layer in layers for module in (layer, nn.ReLU())]
    return nn.Sequential(*stem, nn.Flatten(), nn.Linear(3136, 512), nn.ReLU(), nn.Linear(512, outputs))


def dense_network(inputs: int, outputs: int) -> Any:
    return nn.Sequential(nn.Linear(inputs, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, outputs))


def descent(parameters: list[Any], graphs: bool, max_norm: float | None = None) -> Callable[[Any], None]:
    optimizer = torch.optim.Adam(parameters, lr=1e-4, fused=True, capturable=graphs)

    def step(loss: Any) -> None:
        optimizer.zero_grad()
        loss.backward(inputs=parameters)
        if max_norm is not None:
            nn.utils.clip_grad_norm_(parameters, max_norm)
        optimizer.step()

    return step


def captured(update: Update) -> Update:
    """On its first call, warms `update` up on a side stream and records it. Each call then replays it."""
    graph, places = torch.cuda.CUDAGraph(), list[Any]()

    def replay(*inputs: Any) -> None:
        if not places:
            places.extend(tensor.clone() for tensor in inputs)
            side: Any = torch.cuda.Stream()
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                for _ in range(3):
                    update(*places)
            torch.cuda.current_stream().wait_stream(side)
            with torch.cuda.graph(graph):
                update(*places)
        for place, tensor in zip(places, inputs, strict=True):
            place.copy_(tensor)
        graph.replay()

    return replay


def pixels(rows: int) -> Any:
    return torch.randint(256, (rows, *FRAMES), dtype=torch.uint8)


def replay_round(update: Update, stored: list[Any], settings: Settings, device: str) -> tuple[Callable[[], None], int]:
    def run() -> None:
        for _ in range(settings["gradient_steps"]):
            rows = torch.randint(len(stored[0]), (settings["batch_size"],))
            update(*(column.index_select(0, rows).to(device) for column in stored))

    return run, settings["gradient_steps"]


def dqn(settings: Settings, device: str, graphs: bool) -> tuple[Callable[[], None], int]:
    online, rows = atari_network(ACTIONS).to(device), settings["learning_starts"]
    target, step = copy.deepcopy(online), descent(list(online.parameters()), graphs, max_norm=10)

    def update(obs: Any, action: Any, reward: Any, next_obs: Any) -> None:
        with torch.no_grad():
            goal = reward + GAMMA * target(next_obs / 255).amax(1, keepdim=True)
        step(functional.smooth_l1_loss(online(obs / 255).gather(1, action), goal))

    stored = [pixels(rows), torch.randint(ACTIONS, (rows, 1)), torch.randn(rows, 1), pixels(rows)]
    return replay_round(captured(update) if graphs else update, stored, settings, device)


def sac(settings: Settings, device: str, graphs: bool) -> tuple[Callable[[], None], int]:
    actor, rows = dense_network(FEATURES, 2 * ACTIONS).to(device), settings["learning_starts"]
    critics = nn.ModuleList(dense_network(FEATURES + ACTIONS, 1) for _ in range(2)).to(device)
    targets, log_alpha = copy.deepcopy(critics), torch.zeros(1, device=device, requires_grad=True)
    groups = [list(actor.parameters()), list(critics.parameters()), [log_alpha]]
    step_actor, step_critics, step_alpha = (descent(group, graphs) for group in groups)

    def propose(obs: Any) -> tuple[Any, Any]:
        mean, log_std = actor(obs).chunk(2, 1)
        log_std, noise = log_std.clamp(-20, 2), torch.randn_like(mean)
        action = (mean + log_std.exp() * noise).tanh()
        log_density = -0.5 * noise.square() - log_std - 0.9189385 - (1 + 1e-6 - action.square()).log()
        return action, log_density.sum(1, keepdim=True)

    def values(twins: Any, obs: Any, action: Any) -> list[Any]:
        joined = torch.cat([obs, action], 1)
        return [critic(joined) for critic in twins]

    def update(obs: Any, action: Any, reward: Any, next_obs: Any) -> None:
        with torch.no_grad():
            alpha, (next_action, next_log_prob) = log_alpha.exp(), propose(next_obs)
            goal = reward + GAMMA * (torch.minimum(*values(targets, next_obs, next_action)) - alpha * next_log_prob)
        step_critics(0.5 * sum(functional.mse_loss(q, goal) for q in values(critics, obs, action)))
        proposal, log_prob = propose(obs)
        step_actor((alpha * log_prob - torch.minimum(*values(critics, obs, proposal))).mean())
        step_alpha(-(log_alpha * (log_prob.detach() - ACTIONS)).mean())
        with torch.no_grad():
            torch._foreach_lerp_(list(targets.parameters()), groups[1], 0.005)

    stored = [torch.randn(rows, width) for width in (FEATURES, ACTIONS, 1, FEATURES)]
    return replay_round(captured(update) if graphs else update, stored, settings, device)


def ppo(settings: Settings, device: str, graphs: bool) -> tuple[Callable[[], None], int]:
    network, rows = atari_network(ACTIONS + 1).to(device), settings["n_envs"] * settings["n_steps"]
    step = descent(list(network.parameters()), graphs, max_norm=0.5)

    def evaluate(obs: Any) -> tuple[Any, Any]:
        logits, value = network(obs / 255).split([ACTIONS, 1], 1)
        return logits.log_softmax(1), value

    def update(obs: Any, action: Any, old_log_prob: Any, advantage: Any, goal: Any) -> None:
        (log_probs, value), advantage = evaluate(obs), (advantage - advantage.mean()) / (advantage.std() + 1e-8)
        ratio = (log_probs.gather(1, action) - old_log_prob).exp()
        objective = torch.minimum(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage).mean()
        entropy = -(log_probs.exp() * log_probs).sum(1).mean()
        step(0.5 * functional.mse_loss(value, goal) - objective - settings["ent_coef"] * entropy)

    learn, played = captured(update) if graphs else update, [pixels(rows), torch.randn(rows, 1), pixels(rows)]

    def run() -> None:
        with torch.no_grad():
            obs, reward, next_obs = (column.to(device) for column in played)
            log_probs, value = evaluate(obs)
            action, goal = log_probs.exp().multinomial(1), reward + GAMMA * evaluate(next_obs)[1]
            rollout = [obs, action, log_probs.gather(1, action), goal - value, goal]
        for _ in range(settings["n_epochs"]):
            for minibatch in torch.randperm(rows, device=device).split(settings["batch_size"]):
                learn(*(column[minibatch] for column in rollout))

    return run, settings["n_epochs"] * rows // settings["batch_size"]


def rounds(algorithm: str, settings: Settings, device: str, graphs: bool) -> tuple[Callable[[], None], int]:
    """A function that runs one round of updates to its end, and their number."""
    device = "mps" if device == "metal" else device
    run, updates = {"dqn": dqn, "sac": sac, "ppo": ppo}[algorithm](settings, device, graphs)

    def run_and_wait() -> None:
        run()
        torch.zeros(1, device=device).item()

    return run_and_wait, updates
