import gymnasium as gym
import numpy as np
import pytest
import tallow
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor, VecNormalize
from tallow import A2C, DQN, PPO, MaskablePPO
from toys import Counter, Doors, same

KINDS = {
    "live": lambda make: (make(), {}),
    "function": lambda make: (make, {}),
    "workers": lambda make: (make, {"n_envs": 3}),
    "DummyVecEnv": lambda make: (DummyVecEnv([make] * 3), {}),
    "VecEnvWrapper": lambda make: (VecMonitor(DummyVecEnv([make] * 3)), {}),
    **{
        mode.value: lambda make, mode=mode: (SyncVectorEnv([make] * 3, autoreset_mode=mode), {})
        for mode in AutoresetMode
    },
}


@pytest.mark.parametrize("terminates", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_gives_the_true_transitions(kind, terminates):
    """With γ = ½, step 2 is worth 1 if the episode then ends. If it is cut off, the value of step 3 is added."""
    env, more = KINDS[kind](lambda: Counter(terminates))
    settings = {"gamma": 0.5, "learning_rate": "lin_1e-2", "target_update_interval": 30, "train_freq": 1}
    settings |= {"normalize": False}
    model = DQN("MlpPolicy", env, seed=0, exploration_final_eps=1.0, net_arch=[], **settings, **more).learn(6000)
    assert {(episode["r"], episode["l"]) for episode in model.ep_info_buffer} == {(3, 3)}
    assert set(model.ep_success_buffer) == {1}
    weight, bias = sorted(model.get_parameters()["policy"].values(), key=np.ndim, reverse=True)
    values = np.arange(3)[:, None] * weight.ravel() + bias
    # The network is a line, so it fits 1.75, 1.5, 1 only roughly, and 2, 2, 2 exactly.
    assert values == pytest.approx(np.outer([1.74, 1.39, 1.05] if terminates else [2, 2, 2], [1, 1]), abs=0.08)


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_shows_its_steps_and_attributes(kind):
    (env, more), steps = KINDS[kind](Counter), []
    model = A2C("MlpPolicy", env, **more).learn(1, lambda locals_, _: steps.append(dict(locals_)))
    lanes, last = model.n_envs, steps[2]
    assert last["new_obs"].shape == (lanes, 1) and last["actions"].shape == (lanes,)
    assert last["rewards"].tolist() == [1] * lanes and last["dones"].all() and not steps[1]["dones"].any()
    info = last["infos"][-1]
    assert (info["now"], info["terminal_observation"], info["TimeLimit.truncated"], info["episode"]["r"]) == (
        3,
        3,
        1,
        3,
    )

    vector = model.get_env()
    vector.set_attr("terminates", True, lanes - 1)
    assert vector.get_attr("terminates") == [False] * (lanes - 1) + [True]
    assert evaluate_policy(model, vector, 4, warn=False) == (3, 0)
    assert tallow.evaluate(model, episodes=4).returns == [3] * 4
    model.learn(10, reset_num_timesteps=False)
    assert {episode["l"] for episode in model.ep_info_buffer} == {3}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_has_its_masks_found(kind):
    env, more = KINDS[kind](Doors)
    model = MaskablePPO("MlpPolicy", env, n_steps=20, batch_size=20, **more).learn(60)
    assert tallow.evaluate(model, episodes=4).mean_return == 3
    assert model.predict(np.zeros((4, 1)), action_masks=np.eye(4))[0].tolist() == [0, 1, 2, 3]


def test_masks_in_info_are_for_those_who_ask():
    assert MaskablePPO("MlpPolicy", "Taxi-v4").predict(0, action_masks=np.arange(6) == 4)[0] == 4
    with pytest.raises(ValueError, match="without masks"):
        PPO("MlpPolicy", "Taxi-v4").predict(0, action_masks=np.ones(6))
    with pytest.raises(ValueError, match="does not support action masking"):
        MaskablePPO("MlpPolicy", "CartPole-v1").learn(1)


def test_a_live_environment_is_stepped_here_and_seeded_once():
    env, vector = Counter(), make_vec_env(Counter, 2, seed=7)
    A2C("MlpPolicy", env, seed=3).learn(10)
    A2C("MlpPolicy", vector).learn(10)
    assert (env.steps, env.seeds) == (10, [3, None, None, None])
    assert vector.get_attr("seeds") == [[7, None], [8, None]]


def test_each_call_of_learn_meets_new_episodes():
    env = Counter()
    A2C("MlpPolicy", env, seed=3).learn(5).learn(5).learn(5)
    assert len({seed for seed in env.seeds if seed is not None}) == 3


def test_logged_returns_are_from_before_the_wrappers_that_rescale_them():
    scaled = gym.wrappers.TransformReward(Monitor(Counter()), lambda reward: reward / 10)
    for env in (scaled, VecNormalize(DummyVecEnv([Counter]))):
        model = A2C("MlpPolicy", env).learn(30)
        assert {episode["r"] for episode in model.ep_info_buffer} == {3}
    assert model.get_vec_normalize_env() is env and env.obs_rms.count > 30


def test_a_model_is_free_of_scale_unless_its_environment_normalises():
    assert A2C("MlpPolicy", Counter()).normalize == "auto"
    assert A2C("MlpPolicy", Counter(), normalize=False).normalize is False
    vector = gym.wrappers.vector.NormalizeReward(gym.vector.SyncVectorEnv([Counter]))
    for env in (VecNormalize(DummyVecEnv([Counter])), gym.wrappers.NormalizeReward(Counter()), vector):
        assert A2C("MlpPolicy", env).normalize is False


def test_results_do_not_depend_on_the_number_of_workers():
    models = [A2C("MlpPolicy", "CartPole-v1", n_envs=4, threads=threads, seed=0).learn(400) for threads in (1, 3)]
    assert same(*models)


def test_classes_and_ids_of_a_script_reach_the_workers(script):
    printed = script("""
        import os, sys, gymnasium as gym, tallow
        from gymnasium.envs.classic_control import CartPoleEnv

        class Own(CartPoleEnv):
            def pid(self):
                return os.getpid()

        gym.register("Own-v0", "__main__:Own", max_episode_steps=5)
        for env in (Own, "Own-v0"):
            model = tallow.A2C("MlpPolicy", env, n_envs=2).learn(50)
            print(os.getpid() in model.get_env().env_method("pid"))
        print(tallow.train("Own-v0", "a2c", 50).summary["mean_return"], "torch" in sys.modules)
    """)
    assert printed.split() == ["False", "False", "5.0", "False"]


def test_an_environment_that_does_not_fit_is_refused():
    model = A2C("MlpPolicy", "CartPole-v1")
    for env, message in [
        ("Acrobot-v1", "spaces"),
        (make_vec_env("CartPole-v1", 2), "number of environments"),
        (3, "an ID"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.set_env(env)
    assert model.learn(5).num_timesteps == 5
