import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import sb3_contrib
import stable_baselines3
import tallow
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.envs import BitFlippingEnv
from tallow import DQN, PPO, SAC, TD3, HerReplayBuffer, RecurrentPPO

OBS = np.random.default_rng(0).normal(size=(6, 2, 3)).astype(np.float32)
STARTS = np.array([[1, 1], [0, 0], [0, 0], [0, 1], [1, 0], [0, 0]], bool)


def play(model):
    state, actions = None, []
    for obs, starts in zip(OBS, STARTS, strict=True):
        action, state = model.predict(obs, state, starts, deterministic=True)
        actions.append(action)
    return np.array(actions)


def test_predict_and_onnx_carry_the_state_and_clear_it_at_each_start():
    arguments = {"lstm_hidden_size": 8, "ortho_init": False}
    model = RecurrentPPO("MlpLstmPolicy", "Pendulum-v1", policy_kwargs=arguments, seed=0).learn(128)
    actions, fresh = play(model), np.array([model.predict(obs, deterministic=True)[0] for obs in OBS])
    assert (model.n_steps, model.recurrent, model.recurrent_size) == (128, "lstm", 8)
    assert np.array_equal(np.isclose(actions, fresh, rtol=0, atol=1e-6)[..., 0], STARTS)

    model.export_onnx("policy")
    session, state = onnxruntime.InferenceSession("policy.onnx"), np.zeros((2, 16), np.float32)
    for obs, starts, expected in zip(OBS, STARTS, actions, strict=True):
        action, state = session.run(["action", "next_state"], {"obs": obs, "state": state * ~starts[:, None]})
        assert action == pytest.approx(expected, abs=1e-5)


def test_evaluating_between_steps_and_saving_change_nothing_that_is_learned():
    def trained(callback):
        env = gym.make("Pendulum-v1", max_episode_steps=50)
        return RecurrentPPO("MlpLstmPolicy", env, n_steps=16, batch_size=16, recurrent_size=4, seed=0).learn(
            32, callback
        )

    whole = trained(None).learn(32, reset_num_timesteps=False)
    trained(lambda model: play(model) is not None).save("model")
    parts = RecurrentPPO.load("model", gym.make("Pendulum-v1", max_episode_steps=50))
    assert np.array_equal(play(whole), play(parts.learn(32, reset_num_timesteps=False)))


@pytest.mark.parametrize("critic", [{}, {"enable_critic_lstm": False}])
def test_a_model_of_sb3_contrib_acts_alike_and_learns_on(critic):
    arguments = {"lstm_hidden_size": 8, "ortho_init": False} | critic
    theirs = sb3_contrib.RecurrentPPO("MlpLstmPolicy", "Pendulum-v1", policy_kwargs=arguments, seed=0)
    theirs.save("theirs")
    ours = RecurrentPPO.load("theirs.zip", gym.make("Pendulum-v1"))
    assert play(ours) == pytest.approx(play(theirs), abs=1e-5)
    assert play(ours.learn(128)) != pytest.approx(play(theirs), abs=1e-5)


def test_a_memory_that_cannot_be_had_is_refused():
    with pytest.raises(ValueError, match="RecurrentPPO"):
        PPO("MlpLstmPolicy", "CartPole-v1")
    with pytest.raises(ValueError, match="n_lstm_layers"):
        RecurrentPPO("MlpLstmPolicy", "CartPole-v1", policy_kwargs={"n_lstm_layers": 2})


@pytest.mark.parametrize(
    ("kind", "env"),
    [
        (DQN, lambda: BitFlippingEnv(6, max_steps=5, discrete_obs_space=True)),
        (SAC, lambda: make_vec_env(lambda: BitFlippingEnv(6, continuous=True, max_steps=5), 2)),
        (TD3, lambda: lambda: BitFlippingEnv(6, continuous=True, max_steps=5)),
    ],
)
def test_each_step_of_a_finished_episode_is_stored_with_other_goals(kind, env):
    buffer = stable_baselines3.HerReplayBuffer if kind is SAC else HerReplayBuffer
    options = {"n_sampled_goal": 2, "goal_selection_strategy": "final"}
    model = kind("MultiInputPolicy", env(), replay_buffer_class=buffer, replay_buffer_kwargs=options, seed=0).learn(100)
    assert 3 * 100 - 2 * 8 <= model.replay_buffer.size() * model.n_envs <= 3 * 100


def test_hindsight_solves_bit_flipping_without_being_asked_for():
    model = tallow.train(lambda: BitFlippingEnv(10), "dqn", steps=20_000, seed=0)
    assert tallow.evaluate(model, BitFlippingEnv(10), episodes=50).success_rate > 0.9


def test_rewards_that_compute_reward_does_not_give_stop_the_run():
    env = gym.wrappers.TransformReward(BitFlippingEnv(6), lambda reward: 2 * reward)
    with pytest.raises(ValueError, match=r"paid -2 .* gives -1"):
        DQN("MultiInputPolicy", env).learn(100)
    assert DQN("MultiInputPolicy", env, her=False).learn(100).replay_buffer.size() == 100
