"""One class for each algorithm. Their keywords are in the stub beside this file."""

from typing import Any

from tallow._errors import Refusal, warn
from tallow._model import M, Model


class OnPolicy(Model):
    _is_on_policy = True


class OffPolicy(Model):
    _is_on_policy = False
    _positions = "learning_rate buffer_size learning_starts batch_size tau gamma train_freq gradient_steps"


class PPO(OnPolicy):
    """Proximal policy optimisation, for any actions."""

    _algorithm, _log_interval = "ppo", 1
    _positions = "learning_rate n_steps batch_size n_epochs gamma gae_lambda clip_range clip_range_vf"

    def _review(self) -> None:
        rows = self.n_steps * self.n_envs
        if self.normalize_advantage and min(rows, self.batch_size) < 2:
            raise Refusal("`normalize_advantage` needs `batch_size`, and `n_steps` times the lanes, to be at least 2")
        if rest := rows % self.batch_size:
            warn(f"a rollout has {rows} steps, so there will be a truncated mini-batch of size {rest}")


class MaskablePPO(PPO):
    """PPO that takes only legal actions, which `action_masks()`, `info["action_mask"]` or the observation give."""

    _masks_in_info = True

    def learn(self: M, *args: Any, use_masking: bool = True, **keywords: Any) -> M:
        """As `Model.learn`. `use_masking` must say whether the environment has masks."""
        if use_masking and self._rows.mask is None:
            raise Refusal("Environment does not support action masking: it has no action_masks() and no `action_mask`")
        if not use_masking and self._rows.mask is not None:
            raise Refusal("`use_masking` cannot be false: an environment's masks always apply")
        return Model.learn(self, *args, **keywords)


class RecurrentPPO(PPO):
    """PPO with an LSTM of 256 units in the actor and the critic. `n_steps` and `batch_size` are 128 by default."""

    _essence, _defaults = {"recurrent": "lstm"}, {"n_steps": 128, "batch_size": 128}


class A2C(OnPolicy):
    """Advantage actor-critic, for any actions."""

    _algorithm, _log_interval = "a2c", 100
    _positions = "learning_rate n_steps gamma gae_lambda ent_coef vf_coef max_grad_norm"


class Reinforce(OnPolicy):
    """Monte Carlo policy gradient, for any actions."""

    _algorithm = "reinforce"


class PQN(OnPolicy):
    """Q-learning from many lanes at once, without a buffer or a target network, for discrete actions."""

    _algorithm = "pqn"


class DQN(OffPolicy):
    """Deep Q-learning, for discrete actions. It also has `double`, `dueling` and prioritized `replay`."""

    _algorithm = "dqn"

    def _review(self) -> None:
        if self.n_envs > self.target_update_interval:
            warn("The number of environments used is greater than `target_update_interval`, which counts their steps")


class SoftDQN(OffPolicy):
    """DQN with entropy-regularised targets."""

    _algorithm = "soft-dqn"


class MunchausenDQN(OffPolicy):
    """Soft DQN whose rewards get a share of the log-policy."""

    _algorithm = "mdqn"


class SAC(OffPolicy):
    """Soft actor-critic with a learned temperature, for continuous or discrete actions."""

    _algorithm = "sac"


class SACV(OffPolicy):
    """The first form of soft actor-critic, with a value network."""

    _algorithm = "sac-v"


class TD3(OffPolicy):
    """Twin delayed DDPG, for continuous actions. It explores only with `action_noise` or `noise_std`."""

    _algorithm, _defaults = "td3", {"noise_std": 0.0}


class XQC(OffPolicy):
    """Soft actor-critic with normalised, distributional critics, for continuous actions. It needs few steps."""

    _algorithm = "xqc"


CLASSES: list[type[Model]] = [
    PPO,
    MaskablePPO,
    RecurrentPPO,
    A2C,
    Reinforce,
    PQN,
    DQN,
    SoftDQN,
    MunchausenDQN,
    SAC,
    SACV,
    TD3,
    XQC,
]
