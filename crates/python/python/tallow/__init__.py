"""Fast deep reinforcement learning, with Stable-Baselines3's interface.

from tallow import PPO

model = PPO("MlpPolicy", "CartPole-v1").learn(50_000)
action, _ = model.predict(obs, deterministic=True)
"""

# isort: off
from tallow import _shared  # noqa: F401

# isort: on
from tallow._algorithms import (
    A2C,
    DQN,
    PPO,
    PQN,
    SAC,
    SACV,
    TD3,
    XQC,
    MaskablePPO,
    MunchausenDQN,
    RecurrentPPO,
    Reinforce,
    SoftDQN,
)
from tallow._arguments import HerReplayBuffer
from tallow._callbacks import Callback
from tallow._display import report
from tallow._logger import Logger
from tallow._model import Model
from tallow._native import VERSION as __version__
from tallow._policy import Policy
from tallow._running import Scores, evaluate, load, train

__all__ = [
    "A2C",
    "DQN",
    "PPO",
    "PQN",
    "SAC",
    "SACV",
    "TD3",
    "XQC",
    "Callback",
    "HerReplayBuffer",
    "Logger",
    "MaskablePPO",
    "Model",
    "MunchausenDQN",
    "Policy",
    "RecurrentPPO",
    "Reinforce",
    "Scores",
    "SoftDQN",
    "__version__",
    "evaluate",
    "load",
    "report",
    "train",
]
