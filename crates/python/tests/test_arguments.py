import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3
import tallow
import torch
from gymnasium import spaces
from stable_baselines3.common.noise import NormalActionNoise, OrnsteinUhlenbeckActionNoise
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from tallow import A2C, DQN, PPO, SAC, TD3
from toys import Counter, Sampled, same

IMAGE = spaces.Box(0, 255, (40, 40, 1), np.uint8)
BOTH = spaces.Dict(image=IMAGE, speed=spaces.Box(-1, 1, (3,)))


def sizes(arrays):
    return sorted(int(np.prod(array.shape)) for array in arrays)


@pytest.mark.parametrize("name", ["PPO", "A2C", "DQN", "SAC", "TD3"])
def test_defaults_are_those_of_stable_baselines3(name):
    env = "CartPole-v1" if name == "DQN" else "Pendulum-v1"
    ours, theirs = getattr(tallow, name)("MlpPolicy", env), getattr(stable_baselines3, name)("MlpPolicy", env)
    shared = [key for key, value in vars(theirs).items() if key in ours._settings and type(value) in (int, float, bool)]
    # Theirs is the number that `auto` stands for.
    shared = [key for key in shared if key != "target_entropy"]
    assert len(shared) >= 8
    assert {key: getattr(ours, key) for key in shared} == {key: getattr(theirs, key) for key in shared}


@pytest.mark.parametrize(
    ("name", "policy", "space", "shape"),
    [
        ("PPO", "MlpPolicy", spaces.Box(-1, 1, (3,)), {"net_arch": {"pi": [8], "vf": [16, 4]}}),
        ("PPO", "MlpPolicy", spaces.Box(-1, 1, (3,)), {"net_arch": {"vf": [16]}}),
        ("PPO", "MlpPolicy", IMAGE, {}),
        ("PPO", "CnnPolicy", IMAGE, {}),
        ("A2C", "CnnPolicy", IMAGE, {"share_features_extractor": False, "net_arch": [8]}),
        ("A2C", "MultiInputPolicy", BOTH, {"features_extractor_kwargs": {"cnn_output_dim": 12}}),
        ("DQN", "CnnPolicy", IMAGE, {"features_extractor_kwargs": {"features_dim": 12}}),
        ("SAC", "CnnPolicy", IMAGE, {}),
        ("TD3", "CnnPolicy", IMAGE, {}),
        ("TD3", "MultiInputPolicy", BOTH, {"net_arch": {"pi": [8], "qf": [16]}}),
    ],
)
def test_networks_have_as_many_weights_as_theirs(name, policy, space, shape):
    env = Sampled(space, spaces.Discrete(3) if name == "DQN" else spaces.Box(-1, 1, (2,)))
    small = {} if name in ("PPO", "A2C") else {"buffer_size": 10}
    ours = getattr(tallow, name)(policy, env, policy_kwargs=shape, **small).get_parameters()["policy"]
    theirs = getattr(stable_baselines3, name)(policy, env, policy_kwargs=shape, **small).policy
    theirs = getattr(theirs, "actor", None) or getattr(theirs, "q_net", theirs)
    assert sum(sizes(ours.values())) == sum(sizes(theirs.parameters()))


def test_arguments_become_settings():
    model = SAC("MlpPolicy", "Pendulum-v1", 1e-3, 500, ent_coef="auto_0.1", train_freq=(2, "episode"))
    assert (model.learning_rate, model.buffer_size, model.initial_ent_coef) == (1e-3, 500, 0.1)
    assert model.train_freq_unit == "episode"
    model = A2C("MlpPolicy", Counter(), use_rms_prop=False, policy_kwargs={"activation_fn": torch.nn.ELU})
    assert (model.optimizer, model.activation) == ("adam", "elu")
    assert DQN("MlpPolicy", "CartPole-v1", preset="tuned", gamma=0.9).batch_size == 128


@pytest.mark.parametrize(
    ("noise", "deviation", "correlation"),
    [
        (None, 0, None),
        (NormalActionNoise(np.zeros(1), np.full(1, 0.2)), 0.2, 0),
        (OrnsteinUhlenbeckActionNoise(np.zeros(1), np.full(1, 0.2), theta=1, dt=0.2), 0.2 / 1.8**0.5, 0.8),
    ],
)
def test_action_noise_has_their_statistics(noise, deviation, correlation):
    env, actions = gym.wrappers.TransformObservation(gym.make("Pendulum-v1"), np.zeros_like, None), []
    model = TD3("MlpPolicy", env, action_noise=noise, learning_starts=0, train_freq=3000, net_arch=[8], seed=0)
    model.learn(1, lambda locals_, _: actions.append(locals_["actions"].item() / 2))
    assert np.std(actions) == pytest.approx(deviation, abs=0.015)
    assert correlation is None or np.corrcoef(actions[1:], actions[:-1])[0, 1] == pytest.approx(correlation, abs=0.06)


class Extractor(BaseFeaturesExtractor):
    pass


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"use_sde": True}, "noise_correlation"),
        ({"policy_kwargs": {"features_extractor_class": Extractor}}, "features_dim"),
        ({"policy_kwargs": {"activation_fn": torch.nn.Softplus}}, "Softplus"),
        ({"policy_kwargs": {"optimizer_class": torch.optim.SGD}}, "RMSprop"),
        ({"policy_kwargs": {"net_arc": [3]}}, "net_arch"),
        ({"learning_rat": 1}, "learning_rate"),
        ({"gamma": 2}, "gamma"),
        ({"gamma": float("nan")}, "gamma"),
        ({"eval_freq": 10}, "tallow.train"),
        ({"n_envs": 2}, "function"),
        ({"device": "tpu"}, "device"),
    ],
)
def test_what_cannot_be_honoured_is_refused_at_once(arguments, message):
    with pytest.raises(ValueError, match=message):
        PPO("MlpPolicy", Counter(), **arguments)


def test_a_method_that_would_never_run_cannot_be_overridden():
    with pytest.raises(TypeError, match="callback"):
        type("Own", (PPO,), {"train": lambda self: None})


def test_a_schedule_gets_the_progress_remaining_at_each_update():
    seen, rates = [], []
    model = A2C("MlpPolicy", Counter(), lambda remaining: seen.append(remaining) or 0.01 * remaining, n_steps=300)
    model.learn(1200, lambda model: rates.append(model.logger.name_to_value.get("train/learning_rate")))
    assert seen[-4:] == [0.75, 0.5, 0.25, 0]
    assert [rates[step] for step in (299, 300, 600)] == [None, 0.0075, 0.005]


@pytest.mark.parametrize(
    ("name", "value"), [("learning_rate", 0.01), ("ent_coef", 0.5), ("gamma", 0.5), ("n_steps", 3)]
)
def test_an_attribute_that_is_set_acts_as_the_argument_does(name, value):
    usual, built, changed = (A2C("MlpPolicy", Counter(), seed=0, **own) for own in ({}, {name: value}, {}))
    setattr(changed, name, value)
    for model in (usual, built, changed):
        model.learn(30)
    assert same(built, changed) and not same(usual, changed)
