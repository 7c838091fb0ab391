"""The ways in which Stable-Baselines3's manual uses its models, on ours."""

import json
import pathlib

import ale_py
import gymnasium as gym
import numpy as np
import optuna
import pytest
from sb3_contrib.common.maskable.callbacks import MaskableEvalCallback
from stable_baselines3.common import callbacks, logger
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.envs import SimpleMultiObsEnv
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import SubprocVecEnv, VecFrameStack, VecNormalize
from tallow import A2C, DQN, PPO, SAC, MaskablePPO
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from toys import Counter, Doors

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def test_train_save_load_evaluate_and_play():
    PPO("MlpPolicy", gym.make("CartPole-v1"), seed=0).learn(total_timesteps=2e4).save("ppo_cartpole")
    model = PPO.load("ppo_cartpole", env=gym.make("CartPole-v1"), print_system_info=True)
    assert evaluate_policy(model, model.get_env(), n_eval_episodes=5)[0] > 200
    env = model.get_env()
    obs = env.reset()
    for _ in range(50):
        obs, _, ended, _ = env.step(model.predict(obs, deterministic=True)[0])
        assert not ended[0]


def test_subprocesses_and_a_normaliser_that_is_saved_beside_the_model():
    env = VecNormalize(
        make_vec_env("Pendulum-v1", 2, vec_env_cls=SubprocVecEnv, vec_env_kwargs={"start_method": "fork"})
    )
    other = VecNormalize(
        make_vec_env("Pendulum-v1", vec_env_cls=SubprocVecEnv, vec_env_kwargs={"start_method": "fork"})
    )
    checkpoints = callbacks.CheckpointCallback(100, "saved", save_replay_buffer=True, save_vecnormalize=True)
    model = SAC("MlpPolicy", env, gradient_steps=-1, batch_size=8, policy_kwargs={"net_arch": [16]})
    model.learn(200, [checkpoints, callbacks.EvalCallback(other, n_eval_episodes=1, eval_freq=100)])
    assert model._n_updates == 100 and other.obs_rms.count > 200

    restored = VecNormalize.load("saved/rl_model_vecnormalize_200_steps.pkl", make_vec_env("Pendulum-v1", 2))
    model = SAC.load("saved/rl_model_200_steps", restored)
    model.load_replay_buffer("saved/rl_model_replay_buffer_200_steps")
    assert model.learn(20, reset_num_timesteps=False).replay_buffer.size() == 110


def test_dictionaries_and_atari():
    assert PPO("MultiInputPolicy", SimpleMultiObsEnv(), n_steps=64, n_epochs=1).learn(64)._n_updates == 1
    gym.register_envs(ale_py)
    env = VecFrameStack(make_atari_env("PongNoFrameskip-v4", n_envs=2, seed=0), n_stack=4)
    assert A2C("CnnPolicy", env).learn(20).predict(env.reset())[0].shape == (2,)


def test_callbacks_that_evaluate_save_and_stop():
    goal = callbacks.StopTrainingOnRewardThreshold(3)
    evaluation = callbacks.EvalCallback(Monitor(Counter()), goal, eval_freq=7, best_model_save_path=".", log_path=".")
    assert A2C("MlpPolicy", Counter()).learn(1000, callbacks.CallbackList([evaluation])).num_timesteps == 7
    assert A2C.load("best_model").num_timesteps == 7 and np.load("evaluations.npz")["successes"].all()
    assert DQN("MlpPolicy", Counter()).learn(1e10, callbacks.StopTrainingOnMaxEpisodes(5)).num_timesteps == 15
    masked = MaskableEvalCallback(Monitor(Doors()), eval_freq=10)
    MaskablePPO("MlpPolicy", Doors(), n_steps=16, batch_size=16).learn(16, masked)
    assert masked.best_mean_reward == 3


def test_a_monitor_file_can_be_read_while_training():
    A2C("MlpPolicy", Monitor(Counter(), ".")).learn(30)
    assert len(pathlib.Path("monitor.csv").read_text().splitlines()) == 2 + 10


class Recording(callbacks.BaseCallback):
    def _on_training_start(self):
        self.logger.record("hparams", logger.HParam({"gamma": self.model.gamma}, {"own/now": 0}), exclude="stdout")

    def _on_step(self):
        self.logger.record("own/now", self.locals["infos"][0]["now"])
        self.logger.record_mean("own/reward", self.locals["rewards"][0])
        return True


def test_tensorboard_gets_their_tags_and_the_users():
    model = A2C("MlpPolicy", Counter(), tensorboard_log="logs").learn(10, Recording(), 1, "first")
    model.learn(10, Recording(), 1, "first", reset_num_timesteps=False).learn(5, tb_log_name="first")
    assert sorted(path.name for path in pathlib.Path("logs").iterdir()) == ["first_1", "first_2"]
    events = EventAccumulator(str(next(pathlib.Path("logs/first_1").glob("*tallow")))).Reload()
    assert [(event.step, event.value) for event in events.Scalars("own/now")] == [(5, 2), (10, 1), (15, 3), (20, 2)]
    assert {"rollout/ep_rew_mean", "rollout/success_rate", "train/value_loss", "info/now"} < set(
        events.Tags()["scalars"]
    )


def test_their_logger_can_be_set():
    model = DQN("MlpPolicy", Counter(), learning_starts=0)
    model.set_logger(logger.configure("logs", ["json"]))
    model.learn(24)
    rows = list(map(json.loads, pathlib.Path("logs/progress.json").read_text().splitlines()))
    assert [row["time/episodes"] for row in rows] == [4, 8] and "train/loss" in rows[0]


def test_weights_can_be_set_from_outside():
    model = A2C("MlpPolicy", "CartPole-v1", policy_kwargs={"net_arch": []}, seed=0)
    weights, scores = model.get_parameters()["policy"], []
    name = next(name for name, array in weights.items() if array.shape == (2, 4))
    # Pushing the cart toward where the pole falls balances it, and the opposite drops it.
    for sign in (1, -1):
        model.set_parameters({"policy": {name: sign * np.array([[0, 0, 0, 0], [0, 0.5, 2, 1]])}}, exact_match=False)
        scores.append(evaluate_policy(model.policy, model.get_env(), 1)[0])
    assert scores[0] == 500 and scores[1] < 15


class Pruning(callbacks.EvalCallback):
    def __init__(self, trial):
        super().__init__(make_vec_env("CartPole-v1", seed=0), n_eval_episodes=3, eval_freq=1500, verbose=0)
        self.trial, self.is_pruned = trial, False

    def _on_step(self):
        super()._on_step()
        if self.n_calls % self.eval_freq == 0:
            self.trial.report(self.last_mean_reward, self.n_calls)
            self.is_pruned = self.trial.should_prune()
        return not self.is_pruned


def test_an_optuna_study_prunes():
    def objective(trial):
        rate, callback = trial.suggest_float("learning_rate", 1e-9, 1e-2, log=True), Pruning(trial)
        model = PPO("MlpPolicy", "CartPole-v1", learning_rate=rate, n_steps=256, seed=0).learn(4500, callback)
        model.env.close()
        if callback.is_pruned:
            raise optuna.TrialPruned
        return callback.last_mean_reward

    study = optuna.create_study(direction="maximize", pruner=optuna.pruners.MedianPruner(n_startup_trials=1))
    for rate in (1e-3, 1e-9):
        study.enqueue_trial({"learning_rate": rate})
    study.optimize(objective, n_trials=2)
    assert [trial.state.name for trial in study.trials] == ["COMPLETE", "PRUNED"] and study.best_value > 100
