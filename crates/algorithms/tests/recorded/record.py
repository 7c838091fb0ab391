"""Records updates.json: three updates of each algorithm, by Stable-Baselines3, sb3-contrib or plain PyTorch.

Usage: python record.py OUTPUT_FOLDER
"""

import copy
import itertools
import json
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import sb3_contrib
import stable_baselines3 as sb3
import torch
from sb3_contrib.common.utils import quantile_huber_loss
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from stable_baselines3.common.vec_env import DummyVecEnv
from torch import nn
from torch.nn import functional

OBS, CHOICES, WIDTH, ROWS, HIDDEN, UPDATES = 3, 3, 2, 6, [5, 4], 3
QUANTILES = 5
COMMON = {"learning_rate": 0.01, "gamma": 0.9}
VECTOR = {"continuous": {"low": ["-9"] * OBS, "high": ["9"] * OBS}}
MASKED_SPACES = {
    "obs": {"dict": [["obs", VECTOR], ["action_mask", {"multi_binary": 7}]]},
    "action": {"multi_discrete": [3, 4]},
}


class RandomWorld(gym.Env):
    """Random observations and rewards, in short episodes that end in both ways."""

    def __init__(self, discrete):
        self.observation_space = gym.spaces.Box(-9, 9, (OBS,))
        self.action_space = gym.spaces.Discrete(CHOICES) if discrete else gym.spaces.Box(-1, 1, (WIDTH,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.normal(size=OBS).astype(np.float32), {}

    def step(self, action):
        terminated, truncated = self.np_random.random(2) < 0.2
        return self.reset()[0], float(np.float32(self.np_random.normal())), bool(terminated), bool(truncated), {}


class MaskedWorld(RandomWorld):
    """The same, with two indices in an action, of whose choices some are ruled out."""

    def __init__(self, _):
        super().__init__(True)
        self.action_space = gym.spaces.MultiDiscrete([3, 4])

    def action_masks(self):
        mask = self.np_random.random(7) < 0.6
        mask[[self.np_random.integers(3), 3 + self.np_random.integers(4)]] = True
        return mask


def flat(values):
    return [float(f"{value:.9g}") for value in torch.as_tensor(values).detach().flatten().tolist()]


def linears(*modules):
    return [layer for module in modules for layer in module.modules() if isinstance(layer, nn.Linear)]


def named(stride=1, **chains):
    """Tallow's names for the layers. A tuple of layers is one layer with their outputs side by side."""
    tensors = {}
    for name, layers in chains.items():
        for index, layer in enumerate(layers):
            for kind in ("weight", "bias"):
                parts = layer if isinstance(layer, tuple) else (layer,)
                tensors[f"{name}.{stride * index}.{kind}"] = flat(torch.cat([getattr(part, kind) for part in parts]))
    return tensors


def twins(critics):
    return named(critic0=linears(critics[0]), critic1=linears(critics[1]))


def mlp(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, 5), nn.ReLU(), nn.Linear(5, 4), nn.ReLU(), nn.Linear(4, outputs))


def disturbed(module):
    """A target that differs from its online network, so that confusing the two shows."""
    for parameter in module.parameters():
        parameter.data += 0.3 * torch.randn_like(parameter)
    return module


def off_policy(settings, discrete, weights, update, draws=0, weighted=True):
    case = {"settings": settings | COMMON, "discrete": discrete, "initial": weights(), "updates": []}
    for number in range(UPDATES):
        batch = {
            "obs": torch.randn(ROWS, OBS),
            "action": torch.randint(CHOICES, (ROWS, 1)) if discrete else torch.rand(ROWS, WIDTH) * 2 - 1,
            "reward": 2 * torch.randn(ROWS, 1),
            "discount": COMMON["gamma"] * (torch.rand(ROWS, 1) > 0.3),
            "next_obs": torch.randn(ROWS, OBS),
            "weight": torch.rand(ROWS, 1) if weighted else torch.ones(ROWS, 1),
        }
        torch.manual_seed(100 + number)
        noise = [value for _ in range(draws) for value in flat(torch.randn(ROWS, WIDTH))]
        torch.manual_seed(100 + number)
        logs = {f"train/{tag}": flat(value)[0] for tag, value in update(**batch).items()}
        case["updates"].append({key: flat(value) for key, value in batch.items()} | {"noise": noise, "logs": logs})
    return case | {"last": weights()}


def sb3_off_policy(algorithm, settings, discrete, weights, tags, draws, **policy_kwargs):
    model = algorithm(
        "MlpPolicy",
        RandomWorld(discrete),
        policy_kwargs={"net_arch": HIDDEN} | policy_kwargs,
        seed=0,
        **settings,
        **COMMON,
    )
    for name in ("q_net_target", "quantile_net_target", "critic_target", "actor_target"):
        disturbed(getattr(model, name, nn.Identity()))

    if algorithm is sb3.SAC:
        # Its guard in ln(1 - tanh² + 1e-6) shifts the density by more than rounding. Tallow's form needs none.
        model.actor.action_dist.epsilon = 0.0

    def update(obs, action, reward, discount, next_obs, weight):
        model.set_logger(Logger(None, []))
        model.replay_buffer.sample = lambda *_, **__: ReplayBufferSamples(
            obs, action, next_obs, (discount == 0).float(), reward
        )
        model.train(1, ROWS)
        logged = model.logger.name_to_value
        return {tag: logged[f"train/{tag}"] for tag in tags if f"train/{tag}" in logged}

    return off_policy(settings, discrete, lambda: weights(model), update, draws, weighted=False)


def sb3_dqn():
    def weights(model):
        return {"online": named(q=linears(model.q_net)), "target": named(q=linears(model.q_net_target))}

    return sb3_off_policy(sb3.DQN, {"max_grad_norm": 0.4}, True, weights, ["loss"], 0)


def by_choice(layers):
    """sb3-contrib gives every choice for each quantile in turn, and Tallow every quantile for each choice."""
    last = copy.deepcopy(layers[-1])
    for parameter in last.parameters():
        parameter.data = parameter.data.unflatten(0, (QUANTILES, -1)).transpose(0, 1).flatten(0, 1)
    return [*layers[:-1], last]


def sb3_qr_dqn():
    def weights(model):
        networks = {"online": model.quantile_net, "target": model.quantile_net_target}
        return {key: named(q=by_choice(linears(network))) for key, network in networks.items()}

    case = sb3_off_policy(
        sb3_contrib.QRDQN, {"max_grad_norm": 0.4, "batch_size": ROWS}, True, weights, ["loss"], 0, n_quantiles=QUANTILES
    )
    case["settings"] |= {"quantiles": QUANTILES, "optimizer_epsilon": 0.01 / ROWS}
    return case


def sb3_sac():
    def weights(model):
        return {
            "actor": named(actor=[*linears(model.actor.latent_pi), (model.actor.mu, model.actor.log_std)]),
            "critics": twins(model.critic.q_networks),
            "target": twins(model.critic_target.q_networks),
        }

    return sb3_off_policy(
        sb3.SAC, {"tau": 0.1}, False, weights, ["actor_loss", "critic_loss", "ent_coef", "ent_coef_loss"], 2
    )


def sb3_td3():
    def weights(model):
        return {
            "actor": named(actor=linears(model.actor)),
            "critics": twins(model.critic.q_networks),
            "target_actor": named(actor=linears(model.actor_target)),
            "target": twins(model.critic_target.q_networks),
        }

    return sb3_off_policy(
        sb3.TD3, {"tau": 0.1, "target_policy_noise": 0.5}, False, weights, ["actor_loss", "critic_loss"], 1
    )


def descend(optimizer, loss):
    optimizer.zero_grad()
    loss.backward(retain_graph=True)
    optimizer.step()
    return loss


def adam(parameters):
    return torch.optim.Adam(parameters, COMMON["learning_rate"])


def dueling_weights(online, target):
    networks = {"online": online, "target": target}
    return {key: named(advantage=linears(pair[0]), value=linears(pair[1])) for key, pair in networks.items()}


def torch_double_dueling():
    online = nn.ModuleList([mlp(OBS, CHOICES), mlp(OBS, 1)])
    target, optimizer = disturbed(copy.deepcopy(online)), adam(online.parameters())

    def q(network, obs):
        return network[1](obs) + network[0](obs) - network[0](obs).mean(1, keepdim=True)

    def update(obs, action, reward, discount, next_obs, weight):
        y = reward + discount * q(target, next_obs).gather(1, q(online, next_obs).argmax(1, keepdim=True))
        errors = functional.huber_loss(q(online, obs).gather(1, action), y.detach(), reduction="none")
        best = q(online, obs).topk(2).values
        return {"action_gap": (best[:, 0] - best[:, 1]).mean(), "loss": descend(optimizer, (weight * errors).mean())}

    return off_policy({"double": True, "dueling": True}, True, lambda: dueling_weights(online, target), update)


def torch_quantiles(munchausen):
    """Dueling quantiles, with double or Munchausen targets, under sb3-contrib's loss for each row."""
    online = nn.ModuleList([mlp(OBS, CHOICES * QUANTILES), mlp(OBS, QUANTILES)])
    target, optimizer, rows = disturbed(copy.deepcopy(online)), adam(online.parameters()), torch.arange(ROWS)

    def theta(network, obs):
        advantage = network[0](obs).view(ROWS, CHOICES, QUANTILES)
        return network[1](obs)[:, None] + advantage - advantage.mean(1, keepdim=True)

    def update(obs, action, reward, discount, next_obs, weight):
        ahead = theta(target, next_obs)
        if munchausen:
            log_policy, next_log_policy = [(each.mean(2) / 0.5).log_softmax(1) for each in (theta(target, obs), ahead)]
            reward = reward + 0.9 * (0.5 * log_policy.gather(1, action)).clamp(-1, 0)
            ahead = (next_log_policy.exp()[..., None] * (ahead - 0.5 * next_log_policy[..., None])).sum(1)
        else:
            ahead = ahead[rows, theta(online, next_obs).mean(2).argmax(1)]
        y, taken = (reward + discount * ahead).detach(), theta(online, obs)[rows, action[:, 0]]
        loss = sum(weight[row] * quantile_huber_loss(taken[row, None], y[row, None]) for row in rows) / ROWS
        best = theta(online, obs).mean(2).topk(2).values
        return {"action_gap": (best[:, 0] - best[:, 1]).mean(), "loss": descend(optimizer, loss)}

    own = {"temperature": 0.5} if munchausen else {"double": True}
    settings = own | {"dueling": True, "quantiles": QUANTILES}
    return off_policy(settings, True, lambda: dueling_weights(online, target), update)


def squashed_sample(output):
    mean, log_std = output.chunk(2, 1)
    normal = torch.distributions.Normal(mean, log_std.exp())
    policy = torch.distributions.TransformedDistribution(normal, torch.distributions.TanhTransform(cache_size=1))
    action = policy.rsample()
    return action, policy.log_prob(action).sum(1, keepdim=True)


def torch_sac(discrete, with_value, min_q=True):
    """Both forms of SAC, from the papers' equations."""
    actor, value = mlp(OBS, CHOICES if discrete else 2 * WIDTH), mlp(OBS, 1)
    critics = nn.ModuleList(mlp(OBS, CHOICES) if discrete else mlp(OBS + WIDTH, 1) for _ in range(2))
    followed = value if with_value else critics
    target, log_alpha = disturbed(copy.deepcopy(followed)), torch.tensor(0.5).log().requires_grad_()
    optimizers = {module: adam(module.parameters()) for module in (actor, critics, value)}
    alpha_optimizer = adam([log_alpha])

    def expectations(judges, obs):
        """E[Q] by the lesser critic and by the first, and the entropy."""
        if discrete:
            policy = torch.distributions.Categorical(logits=actor(obs))
            q = [judge(obs) for judge in judges]
            return *[(policy.probs * each).sum(1, keepdim=True) for each in (torch.min(*q), q[0])], policy.entropy()[
                :, None
            ]
        action, log_prob = squashed_sample(actor(obs))
        q = [judge(torch.cat([obs, action], 1)) for judge in judges]
        return torch.min(*q), q[0], -log_prob

    def update(obs, action, reward, discount, next_obs, weight):
        def fit(module, predictions, y):
            return descend(
                optimizers[module], sum(0.5 * (weight * (each - y.detach()) ** 2).mean() for each in predictions)
            )

        alpha = log_alpha.exp().item()
        if with_value:
            next_value = target(next_obs)
        else:
            next_q, _, next_entropy = expectations(target, next_obs)
            next_value = next_q + alpha * next_entropy
        taken = [each(obs).gather(1, action) if discrete else each(torch.cat([obs, action], 1)) for each in critics]
        logs = {"ent_coef": alpha, "critic_loss": fit(critics, taken, reward + discount * next_value)}
        least, first, entropy = expectations(critics, obs)
        if with_value:
            logs["value_loss"] = fit(value, [value(obs)], least + alpha * entropy)
        else:
            descend(alpha_optimizer, log_alpha * (entropy.mean().item() - 0.9))
        logs["actor_loss"] = descend(optimizers[actor], -((least if min_q else first) + alpha * entropy).mean())
        for behind, ahead in zip(target.parameters(), followed.parameters(), strict=True):
            behind.data.lerp_(ahead.data, 0.1)
        return logs | {"entropy": entropy.mean()}

    def weights():
        shared = {"actor": named(actor=linears(actor)), "critics": twins(critics)}
        if with_value:
            return shared | {"value": named(value=linears(value)), "target": named(value=linears(target))}
        return shared | {"target": twins(target)}

    own = (
        {"ent_coef": 0.5, "actor_uses_min_q": min_q} if with_value else {"initial_ent_coef": 0.5, "target_entropy": 0.9}
    )
    return off_policy({"tau": 0.1} | own, discrete, weights, update, draws=0 if discrete else 1)


def conditioned(inputs, outputs):
    layers = [nn.BatchNorm1d(inputs, 1e-3, 0.01)]
    for before, after in zip([inputs, *HIDDEN], HIDDEN, strict=False):
        layers += [nn.Linear(before, after, bias=False), nn.BatchNorm1d(after, 1e-3, 0.01), nn.ReLU()]
    return nn.Sequential(*layers, nn.Linear(HIDDEN[-1], outputs))


def with_statistics(**chains):
    """As `named`, for networks with batch normalisation. Tallow holds the biases that they lack at 0."""
    tensors = {}
    for name, network in chains.items():
        for index, layer in enumerate(layer for layer in network if not isinstance(layer, nn.ReLU)):
            own = {"bias": torch.zeros(len(layer.weight))} | layer.state_dict()
            tensors |= {f"{name}.{index}.{kind}": flat(each) for kind, each in own.items() if each.is_floating_point()}
    return tensors


def torch_xqc():
    """XQC from its paper's equations, on seven atoms that are narrow enough for some targets to be clipped."""
    atoms, log_alpha = torch.linspace(-3, 3, 7), torch.tensor(0.3).log().requires_grad_()
    actor = disturbed(conditioned(OBS, 2 * WIDTH))
    critics = disturbed(nn.ModuleList(conditioned(OBS + WIDTH, len(atoms)) for _ in range(2)))
    target, alpha_optimizer, calls = disturbed(copy.deepcopy(critics)), adam([log_alpha]), itertools.count(1)
    optimizers = {module: adam(module.parameters()) for module in (actor, critics)}

    def fit(module, loss):
        descend(optimizers[module], loss)
        for layer in linears(module):
            layer.weight.data = functional.normalize(layer.weight.data)
        # The next normalisation cancels the input's shift, whose gradient is nothing but rounding.
        for network in critics if module is critics else [actor]:
            network[0].bias.data.zero_()
        return loss

    def update(obs, action, reward, discount, next_obs, weight):
        alpha = log_alpha.exp().item()
        with torch.no_grad():
            next_action, next_log_prob = squashed_sample(actor.eval()(next_obs))
            joint = torch.cat([torch.cat([obs, action], 1), torch.cat([next_obs, next_action], 1)])
            ahead = torch.stack([each.train()(joint)[ROWS:].softmax(1) for each in target])
            lower = ahead[(ahead @ atoms).argmin(0), torch.arange(ROWS)]
            places = (reward + discount * (atoms - alpha * next_log_prob)).clamp(-3, 3) + 3
            masses = torch.zeros(ROWS, len(atoms)).scatter_add(1, places.ceil().long(), lower * places.frac())
            masses = masses.scatter_add(1, places.floor().long(), lower * (1 - places.frac()))
        logits = [each.train()(joint)[:ROWS] for each in critics]
        errors = sum(functional.cross_entropy(each, masses, reduction="none") for each in logits)
        logs = {"mean_q": (logits[0].softmax(1) @ atoms).mean(), "entropy": -next_log_prob.mean(), "ent_coef": alpha}
        logs["critic_loss"] = fit(critics, (weight[:, 0] * errors).mean())
        for behind, ahead in zip(target.state_dict().values(), critics.state_dict().values(), strict=True):
            if behind.is_floating_point():
                behind.lerp_(ahead, 0.1)
        if next(calls) % 2 == 0:
            action, log_prob = squashed_sample(actor.train()(obs))
            q = [each.eval()(torch.cat([obs, action], 1)).softmax(1) @ atoms for each in critics]
            fit(actor, (alpha * log_prob[:, 0] - torch.min(*q)).mean())
            descend(alpha_optimizer, log_alpha * (WIDTH / 2 - log_prob.mean().item()))
        return logs

    def weights():
        pairs = {"critics": critics, "target": target}
        pairs = {key: with_statistics(critic0=pair[0], critic1=pair[1]) for key, pair in pairs.items()}
        return pairs | {"actor": with_statistics(actor=actor)}

    settings = {"tau": 0.1, "atoms": len(atoms), "value_bound": 3, "policy_delay": 2, "initial_ent_coef": 0.3}
    case = off_policy(settings, False, weights, update, draws=2)
    for rows in case["updates"][::2]:
        del rows["noise"][ROWS * WIDTH :]
    return case


def step_record(obs, action, reward, next_obs, status):
    return {
        "obs": flat(obs),
        "action": flat(action),
        "reward": flat(reward),
        "next_obs": flat(next_obs),
        "status": status,
    }


def sb3_on_policy(algorithm, discrete, settings, tags, ours=None, **policy_kwargs):
    is_masked = algorithm is sb3_contrib.MaskablePPO
    env = DummyVecEnv([lambda: (MaskedWorld if is_masked else RandomWorld)(discrete)] * 2)
    settings = settings | COMMON | {"n_steps": 6, "ent_coef": 0.05, "gae_lambda": 0.8}
    model = algorithm("MlpPolicy", env, policy_kwargs={"net_arch": HIDDEN} | policy_kwargs, seed=0, **settings)
    policy, steps = model.policy, []
    disturbed(policy)

    def weights():
        actor = linears(policy.mlp_extractor.policy_net, policy.action_net)
        # These two are layers of their own.
        stride = 2 if policy.activation_fn in (nn.SiLU, nn.GELU) else 1
        return {"model": named(stride, actor=actor, critic=linears(policy.mlp_extractor.value_net, policy.value_net))}

    def note(local, _):
        infos, ends = local["infos"], local["dones"]
        next_obs = [info.get("terminal_observation", obs) for info, obs in zip(infos, local["new_obs"], strict=True)]
        status = [
            "Truncated" if info["TimeLimit.truncated"] else "Terminated" if end else "Running"
            for info, end in zip(infos, ends, strict=True)
        ]
        obs = local["obs_tensor"]
        if is_masked:
            # Only a successor's value is needed, which no mask changes.
            obs, next_obs = np.hstack([obs, local["action_masks"]]), np.hstack([next_obs, np.ones((2, 7))])
        steps.append(step_record(obs, local["actions"], local["rewards"], np.array(next_obs), status))
        return True

    if not discrete:
        policy.log_std.data.fill_(-0.3)
    initial = weights()
    model.learn(UPDATES * 12, note, log_interval=None)
    logs = {f"train/{tag}": float(model.logger.name_to_value[f"train/{tag}"]) for tag in tags}
    assert {status for step in steps for status in step["status"]} == {"Running", "Terminated", "Truncated"}
    settings |= (ours or {}) | {"log_std_init": -0.3}
    case = {
        "settings": settings,
        "discrete": discrete,
        "initial": initial,
        "steps": steps,
        "logs": logs,
        "last": weights(),
    }
    if is_masked:
        case["spaces"] = MASKED_SPACES
    return case | {"log_std": [] if discrete else flat(policy.log_std)}


def torch_reinforce(discrete):
    """One update for each episode of five steps. Continuous actions use the softplus head."""
    actor, steps, returns_so_far = mlp(OBS, CHOICES if discrete else 2 * WIDTH), [], []
    initial, optimizer = {"model": named(actor=linears(actor))}, adam(actor.parameters())
    for _ in range(UPDATES):
        obs, rewards = torch.randn(6, OBS), torch.randn(5)
        if discrete:
            policy = torch.distributions.Categorical(logits=actor(obs[:5]))
        else:
            mean, spread = actor(obs[:5]).chunk(2, 1)
            normal = torch.distributions.Normal(mean.tanh(), functional.softplus(spread).clamp(min=1e-3).sqrt())
            policy = torch.distributions.Independent(normal, 1)
        actions = policy.sample()
        steps += [
            step_record(obs[t], actions[t], rewards[t], obs[t + 1], ["Running" if t < 4 else "Terminated"])
            for t in range(5)
        ]
        returns = torch.stack(
            [sum(COMMON["gamma"] ** k * reward for k, reward in enumerate(rewards[t:])) for t in range(5)]
        )
        returns_so_far.append(returns)
        baseline = torch.cat(returns_so_far).mean()
        policy_loss = -((returns - baseline) * policy.log_prob(actions)).mean()
        gradient = torch.cat(
            [part.flatten() for part in torch.autograd.grad(policy_loss, actor.parameters(), retain_graph=True)]
        )
        logs = {
            "baseline": baseline,
            "policy_loss": policy_loss,
            "grad_rms": gradient.square().mean().sqrt(),
            "grad_max": gradient.abs().max(),
            "grad_variance": gradient.var(correction=0),
            "loss": descend(optimizer, policy_loss - 0.05 * policy.entropy().mean()),
        }
    settings = COMMON | {"ent_coef": 0.05, "batch_size": 1, "activation": "relu", "gaussian_head": "softplus"}
    logs = {f"train/{tag}": flat(value)[0] for tag, value in logs.items()}
    last = {"model": named(actor=linears(actor))}
    return {"settings": settings, "discrete": discrete, "initial": initial, "steps": steps, "logs": logs, "last": last}


def torch_pqn():
    """The paper's returns for two lanes under masks, in enough epochs for RAdam to start rectifying."""
    network = nn.Sequential(
        nn.Linear(OBS, 5), nn.LayerNorm(5), nn.ReLU(), nn.Linear(5, 4), nn.LayerNorm(4), nn.ReLU(), nn.Linear(4, 7)
    )
    optimizer, steps = torch.optim.RAdam(disturbed(network).parameters(), COMMON["learning_rate"]), []
    worlds = [MaskedWorld(True), MaskedWorld(True)]

    def weights():
        return {"model": named(q=[layer for layer in network if not isinstance(layer, nn.ReLU)])}

    def shown(world, obs):
        return torch.tensor([*obs, *world.action_masks()], dtype=torch.float32)

    def best(obs):
        q = network(obs[:OBS]).detach().masked_fill(obs[OBS:] == 0, -torch.inf)
        return (q[:3].max() + q[3:].max()).nan_to_num(neginf=0)

    def play(world, obs):
        action = torch.cat([obs[OBS : OBS + 3].multinomial(1), obs[OBS + 3 :].multinomial(1)])
        next_obs, reward, terminated, truncated, _ = world.step(action)
        status = "Terminated" if terminated else "Truncated" if truncated else "Running"
        next_obs = shown(world, next_obs)
        if status == "Truncated" and reward > 0:
            next_obs[OBS : OBS + 3] = 0
        return obs, action, torch.tensor(reward), next_obs, status

    initial, latest = weights(), [shown(world, world.reset(seed=lane)[0]) for lane, world in enumerate(worlds)]
    for _ in range(UPDATES):
        rollout, rows = [], []
        for _ in range(6):
            rollout.append([play(world, obs) for world, obs in zip(worlds, latest, strict=True)])
            *arrays, status = zip(*rollout[-1], strict=True)
            steps.append(step_record(*map(torch.stack, arrays), status))
            latest = [
                next_obs if status == "Running" else shown(world, world.reset()[0])
                for world, (*_, next_obs, status) in zip(worlds, rollout[-1], strict=True)
            ]
        for lane in zip(*rollout, strict=True):
            later = None
            for obs, action, reward, next_obs, status in reversed(lane):
                ahead = best(next_obs) * (status != "Terminated")
                if status == "Running" and later is not None:
                    ahead = 0.65 * later + 0.35 * ahead
                later = reward + COMMON["gamma"] * ahead
                rows.append((obs[:OBS], action + torch.tensor([0, 3]), later))
        obs, columns, returns = map(torch.stack, zip(*rows, strict=True))
        for _ in range(3):
            q = network(obs).gather(1, columns).sum(1)
            logs = {"mean_q": q.mean(), "loss": descend(optimizer, 0.5 * (q - returns).square().mean())}
    assert any(sum(step["next_obs"][OBS : OBS + 3]) == 0 for step in steps), "some state has no legal action"
    return {
        "settings": COMMON | {"n_steps": 6, "batch_size": 12, "n_epochs": 3, "max_grad_norm": None},
        "spaces": MASKED_SPACES,
        "initial": initial,
        "steps": steps,
        "logs": {f"train/{tag}": flat(value)[0] for tag, value in logs.items()},
        "last": weights(),
    }


def cases():
    yield "dqn", sb3_dqn()
    yield "dqn double dueling", torch_double_dueling()
    yield "sac continuous", sb3_sac()
    yield "sac discrete", torch_sac(discrete=True, with_value=False)
    yield "td3", sb3_td3()
    a2c_tags = ["policy_loss", "value_loss", "entropy_loss", "explained_variance"]
    for kind, discrete in (("discrete", True), ("continuous", False)):
        yield f"sac-v {kind}", torch_sac(discrete, with_value=True)
        yield f"sac-v {kind} first critic", torch_sac(discrete, with_value=True, min_q=False)
        yield f"reinforce {kind}", torch_reinforce(discrete)
        yield f"a2c {kind}", sb3_on_policy(sb3.A2C, discrete, {}, a2c_tags)
        ppo = {"batch_size": 12, "n_epochs": 4, "clip_range": 0.02}
        yield f"ppo {kind}", sb3_on_policy(sb3.PPO, discrete, ppo, ["loss", "approx_kl", "explained_variance"])
    tf_like = {"optimizer_class": RMSpropTFLike, "optimizer_kwargs": {"eps": 1e-5}}
    yield (
        "a2c tensorflow",
        sb3_on_policy(sb3.A2C, True, {"normalize_advantage": True}, a2c_tags, {"optimizer": "rmsprop_tf"}, **tf_like),
    )
    yield "ppo target_kl", sb3_on_policy(sb3.PPO, False, {"batch_size": 12, "target_kl": 0.002}, [])
    tags = ["loss", "approx_kl", "explained_variance"]
    yield "ppo masked", sb3_on_policy(sb3_contrib.MaskablePPO, True, ppo, tags)
    for name, kind in {"leaky_relu": nn.LeakyReLU, "elu": nn.ELU, "silu": nn.SiLU, "gelu": nn.GELU}.items():
        ours, theirs = {"activation": name, "critic_net_arch": [3]}, {"net_arch": {"pi": HIDDEN, "vf": [3]}}
        clipped = ppo | {"clip_range_vf": 0.03}
        yield f"ppo {name}", sb3_on_policy(sb3.PPO, True, clipped, tags, ours, activation_fn=kind, **theirs)
    yield "dqn quantiles", sb3_qr_dqn()
    yield "dqn double dueling quantiles", torch_quantiles(munchausen=False)
    yield "mdqn dueling quantiles", torch_quantiles(munchausen=True)
    yield "pqn", torch_pqn()
    yield "xqc", torch_xqc()


if __name__ == "__main__":
    torch.manual_seed(0)
    Path(sys.argv[1], "updates.json").write_text(json.dumps(dict(cases()), separators=(",", ":")) + "\n")
