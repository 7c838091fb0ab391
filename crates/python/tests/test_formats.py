"""`formats/N` holds models that were saved in version N, which must open for ever. Run as a script, this saves them."""

import pathlib
import sys

import numpy as np
import pytest
import tallow
from toys import SMALL, env_for

FORMATS = pathlib.Path(__file__).parent / "formats"


def continued(model):
    return model.learn(40, reset_num_timesteps=False).get_parameters()["policy"]


@pytest.mark.parametrize("name", ["PPO", "SAC"])
def test_a_stored_model_goes_on_as_it_did(name):
    paths = list(FORMATS.glob(f"*/{name}.zip"))
    assert paths
    for path in paths:
        found, expected = continued(tallow.load(path, env_for(name))), np.load(path.with_suffix(".npz"))
        assert sorted(found) == sorted(expected)
        assert all(np.allclose(found[key], expected[key], rtol=0, atol=2e-5) for key in found)


if __name__ == "__main__":
    for name in ("PPO", "SAC"):
        path, settings = FORMATS / sys.argv[1] / name, SMALL[name] | {"net_arch": [4]}
        model = getattr(tallow, name)("MlpPolicy", env_for(name), seed=0, **settings).learn(50)
        model.save(path)
        np.savez(path, **continued(model))
