import csv
import pathlib
import re

import gymnasium as gym
import numpy as np
import pytest
import tallow
from toys import Counter, Doors


@pytest.mark.parametrize(
    "env", ["CartPole-v1", "gym:CartPole-v1", lambda: gym.make("CartPole-v1"), gym.make("CartPole-v1")]
)
def test_train_returns_the_best_policy_and_leaves_a_run(env):
    model = tallow.train(env, "a2c", 2000, "run", eval_freq=200, eval_episodes=2, normalize=True, seed=1)
    best, obs = tallow.load("run/best.safetensors"), np.random.default_rng(0).normal(size=(200, 4)) / 20
    assert model.predict(obs, deterministic=True)[0].tolist() == best.predict(obs, deterministic=True)[0].tolist()
    assert model.summary["env_steps"] == model.num_timesteps == 2000
    assert "eval/mean_reward" in next(csv.reader(pathlib.Path("run/progress.csv").read_text().splitlines()))
    assert "<svg" in model.report().html
    model.save("model")
    assert tallow.load("model", "CartPole-v1").learn(100).num_timesteps >= 100
    assert model.learn(80, reset_num_timesteps=False).num_timesteps >= 2080


def test_a_folder_that_holds_a_run_is_only_resumed():
    tallow.train(Counter, "a2c", 100, "run")
    with pytest.raises(ValueError, match="run"):
        tallow.train(Counter, "a2c", 100, "run")
    assert tallow.train(Counter, "a2c", 200, "run", resume=True).summary["episodes"] == 66


def test_auto_says_what_it_chose_and_keeps_to_that_when_the_run_is_extended(capsys):
    assert type(tallow.train("Pendulum-v1", steps=50, preset="general", net_arch=[8])) is tallow.XQC
    assert capsys.readouterr().err.startswith("auto chose xqc, as ")
    first = tallow.train("CartPole-v1", steps=100, out="run", preset="general", net_arch=[8])
    # A new run of this length would be another algorithm's, with more lanes.
    longer = tallow.train("CartPole-v1", steps=1e6, out="run", resume=True, preset="general", stop_seconds=0.05)
    assert type(first) is type(longer) is tallow.DQN and longer.num_timesteps > 100


def test_evaluate_reports_what_the_environment_says_and_uses_masks():
    scores = tallow.evaluate(tallow.train(Counter(), steps=50), Counter, episodes=3)
    assert (scores.mean_return, scores.success_rate, scores.info, scores.returns) == (3, 1, {"now": 3}, [3] * 3)
    assert tallow.evaluate(tallow.train(Doors, "dqn", 200), Doors()).mean_return == 3


def test_callbacks_need_no_other_library(script):
    printed = script("""
        import sys, tallow

        class Stop(tallow.Callback):
            def _on_step(self):
                self.logger.record("own/calls", self.n_calls)
                return self.num_timesteps < 12

        model = tallow.A2C("MlpPolicy", "CartPole-v1", verbose=1).learn(100, [Stop(), lambda model: None], 1)
        run = tallow.train("CartPole-v1", "dqn", callback=Stop())
        print(model.num_timesteps, run.summary["ending"], {"torch", "stable_baselines3"} & set(sys.modules))
    """)
    assert re.findall(r"own/calls +\| (\d+)", printed) == ["5", "10"] and printed.endswith("12 stopped set()\n")


def test_a_notebook_gets_a_bar_a_report_and_a_film(capsys):
    model = tallow.A2C("MlpPolicy", Counter).learn(1000, progress_bar=True)
    assert capsys.readouterr().err.rpartition("\r")[2].split()[1:6] == [
        "100%",
        "1,000/1,000",
        "steps,",
        "return",
        "3.0,",
    ]
    assert "&lt;svg" in model.report()._repr_html_()
    assert model.film().gif.startswith(b"GIF89a") and "image/gif" in model.film(Counter())._repr_html_()
