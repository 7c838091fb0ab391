import io
import json
import pathlib
import pickle
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import stable_baselines3
import tallow
from tallow import A2C, DQN, PPO
from toys import SMALL, Counter, env_for, same


@pytest.mark.parametrize("resets", [False, True])
@pytest.mark.parametrize("name", SMALL)
def test_a_loaded_model_goes_on_as_if_it_had_not_been_saved(name, resets):
    kind = getattr(tallow, name)
    model = kind("MlpPolicy", env_for(name), seed=0, normalize=True, **SMALL[name]).learn(70)
    model.save("model")
    loaded = kind.load("model", env_for(name))
    model.learn(70, reset_num_timesteps=resets)
    assert not same(model, loaded)
    assert same(model, loaded.learn(70, reset_num_timesteps=resets)) and loaded.num_timesteps == model.num_timesteps


@pytest.mark.parametrize("step", [40, 64])
def test_so_does_one_that_a_callback_saved(step):
    model = PPO("MlpPolicy", "CartPole-v1", n_envs=2, seed=0, **SMALL["PPO"])
    model.learn(128, lambda model: model.save("model") if model.num_timesteps == step else None)
    assert same(model, PPO.load("model", "CartPole-v1").learn(128 - step, reset_num_timesteps=False))


def test_files_hold_no_pickle_and_open_in_the_program():
    model = A2C("MlpPolicy", "CartPole-v1", learning_rate=lambda remaining: 0.01 * remaining**2).learn(100)
    model.save(pathlib.Path("in/a/folder"))
    with zipfile.ZipFile("in/a/folder.zip") as archive:
        assert archive.testzip() is None and not any(
            archive.read(name)[:1] == b"\x80" for name in archive.namelist()[1:]
        )
    command = [pathlib.Path(sys.executable).with_name("tallow"), "eval", "in/a/folder.zip", "--json"]
    scores = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert tallow.Scores(**scores) == tallow.evaluate(model, "gym:CartPole-v1")
    assert tallow.load("in/a/folder").learning_rate(0.5) == pytest.approx(0.0025)


def test_file_objects_pickles_and_parameters_carry_the_weights():
    model, file = DQN("MlpPolicy", Counter(), **SMALL["DQN"]).learn(60), io.BytesIO()
    model.note = {"by": "hand"}
    model.save(file)
    copied = DQN("MlpPolicy", Counter())
    copied.set_parameters(model.get_parameters())
    for other in (DQN.load(file), pickle.loads(pickle.dumps(model)), copied):
        assert same(model, other)
    assert DQN.load(file).note == {"by": "hand"} and DQN.load(file).replay_buffer.size() == 60
    with pytest.raises(ValueError, match="missing"):
        copied.set_parameters({"policy": {}})


def test_loading_takes_changes_and_refuses_those_that_do_not_fit():
    model = DQN("MlpPolicy", Counter(), **SMALL["DQN"]).learn(60)
    model.save("model")
    frozen = DQN.load("model", Counter(), custom_objects={"learning_rate": 0.0, "clip_range": 0.0}).learn(40)
    assert frozen._n_updates > model._n_updates and same(model, frozen, ["policy"])
    with pytest.warns(UserWarning, match="replay buffer"):
        assert DQN.load("model", Counter, n_envs=2, gamma=0.5).learn(40).gamma == 0.5
    for kind, changes in [(DQN, {"policy_kwargs": {"net_arch": [3]}}), (DQN, {"env": "Acrobot-v1"}), (PPO, {})]:
        with pytest.raises(ValueError):
            kind.load("model", **changes)
    with pytest.raises(ValueError, match="no environment"):
        DQN.load("model").learn(1)
    with pytest.raises(FileNotFoundError):
        DQN.load("other")


def test_a_buffer_travels_alone_and_a_damaged_file_changes_nothing():
    model = DQN("MlpPolicy", Counter()).learn(60)
    model.save_replay_buffer("buffer")
    model.save("model", exclude=["replay_buffer"])
    loaded = DQN.load("model")
    assert loaded.replay_buffer.size() == 0
    loaded.load_replay_buffer("buffer")
    for path, read in [("buffer.pkl", loaded.load_replay_buffer), ("model.zip", DQN.load)]:
        contents = bytearray(pathlib.Path(path).read_bytes())
        contents[len(contents) // 2] ^= 1
        with pytest.raises(ValueError):
            read(io.BytesIO(contents))
    assert loaded.replay_buffer.size() == 60


@pytest.mark.parametrize("name", ["PPO", "DQN", "SAC"])
def test_a_model_of_stable_baselines3_acts_as_it_did_and_learns_on(name):
    small = {"n_steps": 64} if name == "PPO" else {"batch_size": 8}
    theirs = getattr(stable_baselines3, name)("MlpPolicy", env_for(name), gamma=0.9, seed=0, **small).learn(128)
    theirs.save("theirs")
    obs = np.random.default_rng(0).normal(size=(50, *theirs.observation_space.shape))
    expected = theirs.predict(obs, deterministic=True)[0]
    for ours in (tallow.load("theirs"), getattr(tallow, name).load("theirs", env_for(name))):
        assert ours.predict(obs, deterministic=True)[0] == pytest.approx(expected, abs=1e-4) and ours.gamma == 0.9
    assert ours.learn(64, reset_num_timesteps=False).num_timesteps == 192
    with pytest.raises(ValueError, match="cannot open"):
        A2C.load("theirs")
