import numpy as np
import onnxruntime
import pytest
import tallow
from gymnasium import spaces
from gymnasium.vector.utils import batch_space
from tallow import A2C, DQN
from toys import Counter, Sampled

BOX, IMAGE = spaces.Box(-1, 1, (2, 3)), spaces.Box(0, 255, (40, 36, 3), np.uint8)
SPACES = [
    BOX,
    spaces.Box(-2, 5, (1,), np.float64),
    spaces.Discrete(3, start=-1),
    spaces.MultiDiscrete([[2, 3], [4, 2]]),
    spaces.MultiBinary(3),
    spaces.Dict(a=BOX, b=spaces.Dict(c=spaces.Discrete(2))),
    spaces.Tuple([spaces.Discrete(2), BOX]),
]


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_actions_are_members_of_the_space_singly_and_in_batches(space):
    model = A2C("MultiInputPolicy", Sampled(space, space)).learn(10)
    model.policy.save("policy")
    for policy in (model, tallow.load("policy.safetensors")):
        assert (policy.observation_space, policy.action_space) == (space, space)
        action, state = policy.predict(space.sample())
        assert space.contains(action) and state is None
        for count in (1, 3):
            batch = batch_space(space, count)
            assert batch.contains(policy.predict(batch.sample())[0])


def test_an_image_may_have_its_channels_at_either_end():
    model, images = A2C("CnnPolicy", Sampled(IMAGE, BOX)), batch_space(IMAGE, 2).sample()
    actions = model.predict(images, deterministic=True)[0]
    assert np.array_equal(actions, model.predict(images.transpose(0, 3, 1, 2), deterministic=True)[0])
    assert model.predict(images[1], deterministic=True)[0] == pytest.approx(actions[1], abs=1e-6)


def test_the_best_action_is_that_of_the_weights_and_of_onnx():
    model, obs = DQN("MlpPolicy", "CartPole-v1", net_arch=[], seed=1), np.random.default_rng(0).normal(size=(50, 4))
    weight, bias = sorted(model.get_parameters()["policy"].values(), key=np.ndim, reverse=True)
    expected = (obs @ weight.T + bias).argmax(axis=1)
    model.export_onnx("policy")
    exported = onnxruntime.InferenceSession("policy.onnx").run(["action"], {"obs": obs.astype(np.float32)})[0]
    assert 0 < expected.mean() < 1
    assert model.predict(obs)[0].tolist() == expected.tolist() == exported.ravel().tolist()
    model.exploration_rate = 1.0
    assert model.predict(obs)[0].tolist() != expected.tolist() == model.predict(obs, deterministic=True)[0].tolist()


def test_the_state_carries_a_stack_and_a_start_clears_it():
    model = A2C("MlpPolicy", Sampled(BOX, BOX), frame_stack=2)
    first, second = np.random.default_rng(0).normal(size=(2, 2, 2, 3))
    fresh, state = model.predict(second, deterministic=True)[0], model.predict(first)[1]
    actions = model.predict(second, state, np.array([True, False]), deterministic=True)[0]
    assert np.array_equal(actions[0], fresh[0]) and not np.array_equal(actions[1], fresh[1])


@pytest.mark.parametrize(
    ("obs", "message"),
    [
        (np.zeros(2), "shape"),
        (np.zeros((2, 1, 1)), "shape"),
        (np.full(1, np.nan), "NaN"),
        (Counter().reset(), "mixing"),
    ],
)
def test_a_wrong_observation_is_refused(obs, message):
    with pytest.raises(ValueError, match=message):
        A2C("MlpPolicy", Counter()).predict(obs)
