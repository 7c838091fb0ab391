"""Writes models.zip.gz: small Stable-Baselines3 models, each with what it predicts and how Tallow's worker shows that.

Weights and pixels repeat with a long period, so that the archive is small even with convolutions in it.
"""

import base64
import gzip
import io
import json
import os
import pickle
import sys
import warnings
import zipfile
from pathlib import Path

import gymnasium
import numpy as np
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from sb3_contrib import TQC, MaskablePPO, RecurrentPPO
from stable_baselines3 import A2C, DDPG, DQN, PPO, SAC, TD3
from stable_baselines3.common import noise, utils
from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize
from torch import nn

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parents[2] / "envs/python"))
from tallow_gym import GymLane  # noqa: E402

warnings.simplefilter("ignore")
# A pickled function holds the path of its module.
utils.__file__, __file__ = "utils.py", "record.py"
RNG, FILES = np.random.default_rng(0), {}


class Noise(gymnasium.Env):
    def __init__(self, obs, action):
        self.observation_space, self.action_space = obs, action
        obs.seed(0)
        action.seed(0)

    def show(self, space):
        if isinstance(space, Dict):
            return {key: self.show(part) for key, part in space.items()}
        return np.resize(space.sample().ravel()[:101], space.shape) if space.shape else space.sample()

    def reset(self, seed=None, options=None):
        return self.show(self.observation_space), {}

    def step(self, action):
        return self.show(self.observation_space), RNG.random(), False, False, {}


class Masked(Noise):
    def action_masks(self):
        return self.mask

    def show(self, space):
        self.mask = np.resize([[True, False], [False, True], [True, True]][RNG.integers(3)], 4)
        return super().show(space)


class Custom(FlattenExtractor):
    pass


class Payload:
    def __reduce__(self):
        return os.mkdir, ("code-was-run",)


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, contents in files.items():
            archive.writestr(zipfile.ZipInfo(name), contents)
    return buffer.getvalue()


def save(name, model):
    buffer = io.BytesIO()
    model.save(buffer, exclude=["start_time", "_last_obs", "ep_info_buffer"])
    archive = zipfile.ZipFile(buffer)
    files = {entry: archive.read(entry) for entry in archive.namelist() if entry != "system_info.txt"}
    data = json.loads(files["data"])
    for key, value in data.items():
        if isinstance(value, dict) and ":serialized:" in value:
            assert b"site-packages" not in base64.b64decode(value[":serialized:"]), key
            # The rest is Python's printed form, with its paths.
            data[key] = {field: value[field] for field in (":type:", ":serialized:")}
    FILES[f"{name}.zip"] = zipped(files | {"data": json.dumps(data, indent=4)})


def scramble(model, obs):
    """Gives each layer weights of its own, under which its outputs vary with these observations and do not saturate."""
    for tensor in model.policy.parameters():
        tensor.data = torch.tensor(np.resize(RNG.normal(0, 0.5, 61), tensor.shape), dtype=torch.float32)

    def standardize(layer, inputs):
        output = layer.forward(*inputs)
        layer.weight.data *= 0.5 / (output - output.mean(0)).std()
        layer.bias.data += 0.1 - layer.forward(*inputs).transpose(0, 1).flatten(1).mean(1)

    layers = [layer for layer in model.policy.modules() if isinstance(layer, nn.Linear | nn.Conv2d)]
    hooks = [layer.register_forward_pre_hook(standardize) for layer in layers]
    side_outputs(model, obs, model.predict(obs)[0])
    for hook in hooks:
        hook.remove()
    if isinstance(model, A2C | PPO) and isinstance(model.action_space, Box):
        model.policy.action_net.weight.data[1] *= 0.3
        model.policy.action_net.bias.data[1] = 0.3 * model.policy.action_net.bias.data[1] + 0.6


def draw_observations(venv, count):
    venv.reset()
    rows = [venv.step(np.array([venv.action_space.sample()]))[0] for _ in range(count)]
    if isinstance(rows[0], dict):
        return {key: np.concatenate([row[key] for row in rows]) for key in rows[0]}
    return np.concatenate(rows)


def side_outputs(model, obs, action):
    """What the networks that do not act give, by Tallow's group and chain."""
    policy, (obs, _) = model.policy, model.policy.obs_to_tensor(obs)
    if isinstance(model, DQN):
        return {"target.q": policy.q_net_target(obs)}
    if not isinstance(model, SAC | TD3):
        return {"policy.critic": policy.predict_values(obs)}
    action = torch.tensor(policy.scale_action(action), dtype=torch.float32)
    outputs = {"target_policy.actor": policy.actor_target(obs).atanh()} if isinstance(model, TD3) else {}
    for group, critic in [("critics", policy.critic), ("target", policy.critic_target)]:
        values = critic(obs, action)
        outputs |= {f"{group}.critic{index}": values[index % len(values)] for index in range(2)}
    return outputs


def deviations(model, obs):
    obs, _ = model.policy.obs_to_tensor(obs)
    if isinstance(model, SAC) and not model.use_sde:
        return model.actor.get_action_dist_params(obs)[1].exp()[0].tolist()
    return model.policy.log_std.exp().tolist() if hasattr(model.policy, "log_std") and not model.use_sde else []


def record(name, algorithm, policy, env, normalize=None, stack=1, stacks_first=False, steps=0, **kwargs):
    lane, venv = GymLane(env, True, False), DummyVecEnv([lambda: env])
    spaces = lane.describe()["spaces"]
    venv = VecFrameStack(venv, stack) if stacks_first else venv
    if normalize is not None:
        venv = normalizer = VecNormalize(venv, **normalize)
    venv = VecFrameStack(venv, stack) if stack > 1 and not stacks_first else venv
    kwargs["policy_kwargs"] = {"net_arch": [5, 4]} | kwargs.get("policy_kwargs", {})
    model = algorithm(policy, venv, seed=0, **kwargs)
    model.learn(steps)
    scramble(model, draw_observations(venv, 30))
    save(name, model)
    if normalize is not None:
        normalizer.training = False
        FILES[f"{name}.pkl"] = pickle.dumps(normalizer)

    # The worker converts the very observations that the model is shown.
    shown, step = [], env.step
    env.step = lambda action: (shown.append(result := step(action)), result)[1]
    rows = []
    for index in range(12):
        obs = venv.step(np.array([env.action_space.sample()]))[0]
        masks = {"action_masks": env.mask} if algorithm is MaskablePPO else {}
        raw = shown[-1][0]
        row = {"obs": (lane.encode_masked(lane.masks, raw, {}, 0) if masks else lane.encode(raw)).hex()}
        if index >= stack - 1:
            action = model.predict(obs, deterministic=True, **masks)[0]
            outputs = {key: value[0].tolist() for key, value in side_outputs(model, obs, action).items()}
            row |= {"action": action.ravel().tolist(), "outputs": outputs, "deviations": deviations(model, obs)}
        rows.append(row)
    assert len({tuple(row["action"]) for row in rows[stack - 1 :]}) > 1, name
    FILES[f"{name}.json"] = json.dumps({"spaces": spaces, "rows": rows})
    return model


def vector(*shape):
    return Box(-3, 3, shape)


def image(*shape):
    return Box(0, 255, shape, np.uint8)


def force():
    return Box(np.array([-2.1, 0.3]), np.array([4.1, 0.9]), dtype=np.float64)


def unsorted(**parts):
    return Dict(list(parts.items()))


def record_vectors():
    record(
        "ppo", PPO, "MlpPolicy", Noise(vector(2, 3), force()), {}, steps=16,
        n_steps=8, batch_size=4, n_epochs=1, gamma=np.float32(0.5), max_grad_norm=float("inf"),
        learning_rate=utils.LinearSchedule(0.01, 0, 1), clip_range=utils.get_schedule_fn(0.3),
        policy_kwargs={"net_arch": {"pi": [5], "vf": [3, 4]}, "activation_fn": nn.GELU},
    )  # fmt: skip
    record("ppo-bits", PPO, "MlpPolicy", Noise(Discrete(7), MultiBinary(3)), learning_rate=lambda left: left**2)
    record("ppo-linear", PPO, "MlpPolicy", Noise(MultiBinary(5), Discrete(3)), policy_kwargs={"net_arch": []})
    by_columns = np.arange(1, 13, dtype=np.float16).reshape(2, 3, 2).T
    record("ppo-sde", PPO, "MlpPolicy", Noise(Box(-by_columns, by_columns, dtype=np.float16), force()), use_sde=True)
    record("masked", MaskablePPO, "MlpPolicy", Masked(vector(3), Discrete(4)))
    record("masked-bits", MaskablePPO, "MlpPolicy", Masked(vector(3), MultiBinary(2)))
    rmsprop = {"optimizer_class": RMSpropTFLike, "optimizer_kwargs": {"eps": 1e-3}}
    record("a2c", A2C, "MlpPolicy", Noise(MultiDiscrete([3, 4]), MultiDiscrete([2, 5])), policy_kwargs=rmsprop)
    record("dqn", DQN, "MlpPolicy", Noise(vector(4), Discrete(5)), {"clip_obs": 1.5, "epsilon": 0.1}, train_freq=7)
    record("sac", SAC, "MlpPolicy", Noise(vector(3), force()), ent_coef="auto_0.25", policy_kwargs={"n_critics": 3})
    sde = {"use_sde": True, "sde_sample_freq": 4, "ent_coef": 0.1}
    record("sac-sde", SAC, "MlpPolicy", Noise(vector(3), force()), **sde, policy_kwargs={"activation_fn": nn.Tanh})
    process = noise.OrnsteinUhlenbeckActionNoise(np.zeros(2), np.array([1.0, 2.0]))
    record("td3", TD3, "MlpPolicy", Noise(vector(3), force()), action_noise=process, train_freq=(2, "episode"))
    record("ddpg", DDPG, "MlpPolicy", Noise(vector(3), force()), policy_kwargs={"activation_fn": nn.SiLU})
    record("stacked", PPO, "MlpPolicy", Noise(vector(2, 3), force()), {}, stack=3)
    record("stacked-first", PPO, "MlpPolicy", Noise(vector(2, 3), force()), {}, stack=2, stacks_first=True)


def record_images():
    cnn, apart = {"features_extractor_kwargs": {"features_dim": 8}}, {"share_features_extractor": False}
    record("flat-image", PPO, "MlpPolicy", Noise(image(6, 5, 3), force()))
    record("flat-board", A2C, "MlpPolicy", Noise(Box(-2, 5, (5, 6), np.int32), force()), {})
    record("cnn", PPO, "CnnPolicy", Noise(image(44, 52, 3), force()), policy_kwargs=cnn | apart)
    record("cnn-frames", DQN, "CnnPolicy", Noise(image(4, 44, 44), Discrete(4)), buffer_size=9, policy_kwargs=cnn)
    record("stacked-cnn", A2C, "CnnPolicy", Noise(image(44, 44, 3), force()), stack=2, policy_kwargs=cnn)
    raw = cnn | {"normalize_images": False}
    record("cnn-raw", A2C, "CnnPolicy", Noise(Box(-3, 3, (2, 36, 44), np.int8), force()), policy_kwargs=raw)
    parts = unsorted(z=vector(2), rear=image(36, 44, 1), gear=Discrete(3), front=image(44, 36, 3), a=vector(3))
    joined, only_z = {"features_extractor_kwargs": {"cnn_output_dim": 6}}, {"norm_obs_keys": ["z"]}
    record("parts", SAC, "MultiInputPolicy", Noise(parts, force()), only_z, buffer_size=9, policy_kwargs=joined)
    parts = unsorted(z=MultiDiscrete([2, 3]), grid=MultiBinary([5, 5]), bits=MultiBinary(2))
    record("flat-parts", PPO, "MultiInputPolicy", Noise(parts, force()))


def record_oddities():
    def plain(algorithm, policy="MlpPolicy", obs=None, action=None, **kwargs):
        model = algorithm(policy, Noise(obs or vector(2), action or force()), policy_kwargs={"net_arch": [2]} | kwargs)
        for tensor in model.policy.parameters():
            tensor.data.zero_()
        return model

    save("recurrent", plain(RecurrentPPO, "MlpLstmPolicy", lstm_hidden_size=1))
    save("tqc", plain(TQC, n_quantiles=3))
    save("custom", plain(PPO, features_extractor_class=Custom))
    save("softplus", plain(PPO, activation_fn=nn.Softplus))
    save("start", plain(PPO, action=Discrete(3, start=1)))
    sees_mask = unsorted(action_mask=MultiBinary(2), x=vector(1))
    save("sees-mask", plain(MaskablePPO, "MultiInputPolicy", sees_mask, Discrete(2)))
    apart = {"share_features_extractor": False, "features_extractor_kwargs": {"cnn_output_dim": 1}}
    save("apart", plain(PPO, "MultiInputPolicy", unsorted(a=image(4, 36, 36), b=vector(1)), **apart))
    model = plain(PPO)
    model.policy.mlp_extractor.policy_net.insert(1, nn.LayerNorm(2))
    save("patched", model)
    model = plain(PPO)
    model.learning_rate = Payload()
    save("payload", model)
    FILES["payload.pkl"] = pickle.dumps(Payload())
    torch.save({"log_std": Payload()}, buffer := io.BytesIO())
    FILES["payload.pth"] = buffer.getvalue()


def record_cart_pole():
    """A policy that pushes the way the pole is falling, which balances it."""
    model = PPO("MlpPolicy", "CartPole-v1", policy_kwargs={"net_arch": []})
    model.policy.action_net.weight.data = torch.tensor([[0, 0, 0, 0], [0.1, 0.5, 10, 2]])
    save("cart-pole", model)


torch.manual_seed(0)
record_vectors()
record_images()
record_oddities()
record_cart_pole()
(HERE / "models.zip.gz").write_bytes(gzip.compress(zipped(FILES), mtime=0))
