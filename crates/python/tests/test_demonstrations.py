"""Cloning, from arrays and from files that NumPy writes."""

import subprocess
import sys
import types

import gymnasium as gym
import numpy as np
import pytest
import tallow
from gymnasium import spaces
from toys import SMALL, Doors, Sampled, env_for


def balance(obs):
    return int(obs[2] + 0.5 * obs[3] > 0)


def push(obs):
    return np.clip([3 * obs[1] - 0.2 * obs[2]], -2, 2)


def played(env, rule, steps=1_500):
    rows, (obs, _) = [], env.reset(seed=0)
    for _ in range(steps):
        after, reward, terminated, truncated, _ = env.step(action := rule(obs))
        rows.append((obs, action, reward, after, terminated, truncated))
        obs = env.reset()[0] if terminated or truncated else after
    names = ("observations", "actions", "rewards", "next_observations", "terminations", "truncations")
    return dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))


@pytest.mark.parametrize("name", SMALL)
def test_every_class_clones_a_rule_and_goes_on_learning(name):
    env = env_for(name)
    rule = balance if isinstance(env.action_space, spaces.Discrete) else push
    steps, model = played(env, rule), getattr(tallow, name)("MlpPolicy", env, seed=0, **SMALL[name])
    model.pretrain(**steps)
    assert model.replay_buffer is None or model.replay_buffer.size() == 1_500
    errors = np.abs(model.predict(steps["observations"], deterministic=True)[0] - steps["actions"])
    assert errors.mean() < (0.05 if rule is balance else 0.15)
    assert model.learn(64).num_timesteps >= 64


def test_settings_that_were_given_stay_and_the_others_become_gentle():
    steps = played(env_for("SAC"), push, 200)
    model = tallow.SAC("MlpPolicy", env_for("SAC"), learning_starts=7, net_arch=[8]).pretrain(**steps)
    assert (model.learning_starts, model.random_warm_up, model.critic_warm_up > 0) == (7, False, True)
    before = model.get_parameters()
    assert np.exp(before["temperature"]["log_ent_coef"]) == pytest.approx(0.02)
    after = model.learn(30).get_parameters()
    assert np.array_equal(before["policy"]["actor.0.weight"], after["policy"]["actor.0.weight"])
    assert not np.array_equal(before["critics"]["critic0.0.weight"], after["critics"]["critic0.0.weight"])


def test_parts_keep_their_keys_starts_and_bounds():
    seen = spaces.Dict(index=spaces.Discrete(3, start=5), level=spaces.Box(0, 9), board=spaces.Box(0, 1, (5, 5), bool))
    seen.seed(0)
    done = spaces.Dict(pick=spaces.Discrete(3, start=-1), cell=spaces.MultiBinary(1), amount=spaces.Box(10, 28))
    observations = [seen.sample() for _ in range(600)]
    actions = [
        {"pick": obs["index"] - 6, "cell": obs["board"][1, 3:4], "amount": 10 + 2 * obs["level"]}
        for obs in observations
    ]
    model = tallow.PPO("MultiInputPolicy", Sampled(seen, done), seed=0, stem="flat").pretrain(observations, actions)
    for obs, expected in zip(observations[:50], actions, strict=False):
        action = model.predict(obs, deterministic=True)[0]
        assert (action["pick"], action["cell"]) == (expected["pick"], expected["cell"])
        assert action["amount"] == pytest.approx(expected["amount"], abs=1.5)


@pytest.mark.parametrize("memory", [{"frame_stack": 3}, {"recurrent": "gru", "recurrent_size": 16}])
def test_memory_follows_episodes(memory):
    """The action is the first observation of an episode of three steps."""
    bits = np.random.default_rng(0).integers(2, size=(300, 3))
    observations, actions, ends = bits.ravel(), bits[:, 0].repeat(3), np.arange(900) % 3 == 2
    model = tallow.PPO("MlpPolicy", Sampled(spaces.Discrete(2), spaces.Discrete(2)), seed=0, **memory)
    with pytest.raises(ValueError, match="needs the demonstrations' `terminations`"):
        model.pretrain(observations, actions)
    model.pretrain(observations, actions, terminations=ends, truncations=np.zeros(900))
    for episode in ([0, 1, 1], [1, 0, 0], [1, 0, 1]):
        state = None
        for bit in episode:
            action, state = model.predict(bit, state, deterministic=True)
            assert action == episode[0]


def test_a_dataset_of_episodes_is_the_same_as_their_steps():
    steps = played(gym.make("CartPole-v1", max_episode_steps=20), balance, 100)
    episodes = [
        types.SimpleNamespace(
            **{name: steps[name][start : start + 20] for name in ("actions", "rewards", "terminations")},
            observations=np.vstack([steps["observations"][start], steps["next_observations"][start : start + 20]]),
        )
        for start in range(0, 100, 20)
    ]
    first, second = (tallow.DQN("MlpPolicy", "CartPole-v1", seed=0, n_steps=3) for _ in range(2))
    first.pretrain(types.SimpleNamespace(iterate_episodes=lambda: episodes))
    second.pretrain(**steps)
    assert first._learner.save("buffer") == second._learner.save("buffer")


def test_a_file_reads_the_same_however_it_was_saved():
    steps, files = played(gym.make("CartPole-v1"), balance, 300), []
    np.savez("plain.npz", **steps)
    others = {"observations": np.asfortranarray(steps["observations"], ">f8"), "actions": steps["actions"][:, None] > 0}
    np.savez_compressed("other.npz", **steps | others, notes=np.array(["unused"]))
    for name in ("plain", "other"):
        words = f"train auto CartPole-v1 --demos {name}.npz --steps 300 --out {name}".split()
        subprocess.run([sys.executable, "-m", "tallow", *words], check=True)
        files.append(tallow.load(f"{name}/best.safetensors")._file())
    assert files[0] == files[1]
    assert tallow.train("CartPole-v1", steps=300, from_="plain").summary["best_return"] > 300


def changed(array, row, value):
    array = array.astype(float)
    array[row] = value
    return array


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("actions", lambda own: changed(own, 7, 2.5), r"row 7 .* \[2.5\], which is outside"),
        ("actions", lambda own: own.repeat(2, 1), r"`actions` has the shape \[2\], but must have \[1\]"),
        ("observations", lambda own: changed(own, 3, np.nan), "row 3 .* NaN"),
        ("observations", lambda own: [*own[:5], own[5, :2], *own[6:]], "row 5 of `observations`"),
        ("observations", lambda own: own[:-1], "19 rows, and the actions 20: .* row 19"),
        ("rewards", lambda own: changed(own, 11, np.inf), "row 11 .* inf in its reward"),
        ("terminations", lambda own: changed(own, 2, 0.5), "row 2 of `terminations`"),
        ("truncations", lambda own: None, "no array `truncations`"),
    ],
)
def test_bad_demonstrations_are_refused_by_their_row_and_change_nothing(name, change, cause):
    steps, model = played(env_for("SAC"), push, 20), tallow.SAC("MlpPolicy", env_for("SAC"), net_arch=[8])
    before = model._learner.save("learned")
    with pytest.raises(ValueError, match=cause):
        model.pretrain(**steps | {name: change(steps[name])})
    assert model._learner.save("learned") == before and model.replay_buffer.size() == 0


def test_illegal_actions_pickles_and_other_files_are_refused():
    model, observations = tallow.MaskablePPO("MlpPolicy", Doors()), np.zeros((4, 1))
    with pytest.raises(ValueError, match="row 2 .* its mask rules out"):
        model.pretrain(observations, [0, 1, 3, 3], action_masks=np.eye(4))
    with pytest.raises(ValueError, match="row 1 of `actions` has 4"):
        model.pretrain(observations, [0, 4, 3, 3])
    np.savez("objects.npz", observations=np.array([{}] * 4), actions=np.arange(4))
    with pytest.raises(ValueError, match="`observations` must hold numbers"):
        model.pretrain("objects.npz")
    np.save("single.npy", observations)
    with pytest.raises(ValueError, match="not a whole .npz file"):
        model.pretrain("single.npy")
