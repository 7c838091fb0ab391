"""A test makes this file from the schema of the settings."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

from tallow._model import M, Model

CLASSES: list[type[Model]]

class PPO(Model):
    """Proximal policy optimisation, for any actions."""

    def __init__(
        self,
        policy: Any,
        env: Any,
        learning_rate: float | str | Callable[[float], float] = ...,
        n_steps: int = ...,
        batch_size: int = ...,
        n_epochs: int = ...,
        gamma: float = ...,
        gae_lambda: float = ...,
        clip_range: float | str | Callable[[float], float] = ...,
        clip_range_vf: float | str | None | Callable[[float], float] = ...,
        *,
        activation: Literal["identity", "relu", "tanh", "leaky_relu", "elu", "silu", "gelu"] = ...,
        adapt_env: bool = ...,
        critic_net_arch: Sequence[int] | None = ...,
        critic_warm_up: int = ...,
        cuda_graphs: bool = ...,
        device: Any = ...,
        ent_coef: float = ...,
        env_copies: Literal["auto", "shared", "separate", "single"] = ...,
        env_seed: int | Literal["auto"] = ...,
        features_dim: int | None = ...,
        frame_stack: int = ...,
        gaussian_head: Literal["log_std", "softplus"] = ...,
        layer_norm: bool = ...,
        log_std_init: float = ...,
        max_grad_norm: float | None = ...,
        n_envs: int = ...,
        net_arch: Sequence[int] | Mapping[str, Any] = ...,
        normalize: bool | Literal["auto"] = ...,
        normalize_advantage: bool = ...,
        optimizer: Literal["adam", "rmsprop", "rmsprop_tf"] = ...,
        optimizer_epsilon: float = ...,
        ortho_init: bool = ...,
        recurrent: Literal["lstm", "gru"] | None = ...,
        recurrent_size: int = ...,
        seed: int | None = ...,
        shared_stem: bool = ...,
        shared_trunk: bool = ...,
        stem: Literal["auto", "atari", "small", "grid", "flat"] = ...,
        target_kl: float | None = ...,
        threads: int | Literal["auto"] = ...,
        vf_coef: float = ...,
        policy_kwargs: Mapping[str, Any] | None = ...,
        verbose: int = ...,
        tensorboard_log: str | None = ...,
        stats_window_size: int = ...,
        preset: str = ...,
        env_args: Mapping[str, Any] | None = ...,
        masks_in_info: bool = ...,
        **others: Any,
    ) -> None:
        """
        learning_rate: The optimizer's step size: a number, or `lin_X` to fall from X to 0. Default: 0.0003.
        n_steps: Vector steps in one rollout. Default: 2048.
        batch_size: Rows in one minibatch. Default: 64.
        n_epochs: Passes over each rollout. Default: 10.
        gamma: The discount for each step. Default: 0.99.
        gae_lambda: The decay (λ) of generalised advantage estimation. Default: 0.95.
        clip_range: How far the probability ratio may move from 1 (ε): a number, or `lin_X` to fall from X to 0.
            Default: 0.2.
        clip_range_vf: How far a value may move from the rollout's before it gets no gradient: a number, `lin_X` or
            `none`. Default: none.
        activation: The function after each hidden dense layer: `relu`, `tanh`, `leaky_relu`, `elu`, `silu` or `gelu`.
            Default: tanh.
        adapt_env: Let Tallow adapt a `gym:` environment: seed all its generators, and take over its normalising
            wrappers.
        critic_net_arch: The widths of the hidden layers of the critic, if those differ from `net_arch`; or `none`.
            Default: none.
        critic_warm_up: Updates at the start after which the policy is put back, so that only its critic learns.
            Default: 0.
        cuda_graphs: On CUDA, replay updates as captured graphs.
        device: `auto`, which is `cpu`, or `cuda` or `metal`.
        ent_coef: The weight of the entropy bonus. Default: 0.0.
        env_copies: Whether copies of a `gym:` environment can be `shared` in a process, need `separate` ones, or must
            be `single`; `auto` tries them.
        env_seed: The seed of whatever a `gym:` environment draws while it is constructed; `auto` is the run's.
        features_dim: The width of a layer of ReLUs after each image's convolutions, before it joins any other parts; or
            `none`. Default: none.
        frame_stack: How many consecutive observations the networks see. Default: 1.
        gaussian_head: How continuous actions spread: `log_std` or `softplus`. Default: log_std.
        layer_norm: Normalise each hidden layer's outputs before its activation; a convolution's, over each pixel's
            channels. Default: False.
        log_std_init: Where `log_std` starts. Default: 0.0.
        max_grad_norm: The largest norm of a gradient, or `none`. Default: 0.5.
        n_envs: Environments that are stepped together.
        net_arch: The widths of the hidden dense layers. Default: [64, 64].
        normalize: `auto` makes learning the same in any units of observations and rewards; `true` does as
            `VecNormalize`, to images too. Default: False.
        normalize_advantage: Standardise the advantages of each batch. Default: True.
        optimizer: `adam`, `rmsprop` (PyTorch's) or `rmsprop_tf` (TensorFlow's). Default: adam.
        optimizer_epsilon: The optimizer's ε. Default: 1e-05.
        ortho_init: Start from orthogonal weights and a nearly uniform policy, or else from PyTorch's default. Default:
            True.
        recurrent: Give the actor and the critic each a memory, after the layers that they share: `lstm`, `gru` or
            `none`. Default: none.
        recurrent_size: The width of that layer. Default: 256.
        seed: The root of all random streams.
        shared_stem: Let them share the convolutions of an image that is the only input. Those of several parts are
            always shared. Default: True.
        shared_trunk: Let the actor and the critic share `net_arch`, unless the critic has its own. Default: False.
        stem: The convolutions that read an image: `auto`, `atari`, `small`, `grid` or `flat`. Default: auto.
        target_kl: Stop an update once the KL from the rollout's policy passes 1.5 times this; or `none`. Default: none.
        threads: The most threads, and Python workers, to use; `auto` is one for each core. Results do not depend on it.
        vf_coef: The weight of the value loss. Default: 0.5.
        policy_kwargs: `net_arch`, `activation_fn` and the like, as in Stable-Baselines3.
        verbose: 1 prints each row of the logs.
        tensorboard_log: The folder for event files.
        stats_window_size: The episodes that logged means are over.
        preset: `none` for Stable-Baselines3's defaults, or the name of one of Tallow's presets.
        env_args: Arguments for an ID or a function.
        masks_in_info: Whether to look for masks in `info["action_mask"]` too.
        """

class MaskablePPO(PPO):
    """PPO that takes only legal actions, which `action_masks()`, `info["action_mask"]` or the observation give."""

    def learn(self: M, *args: Any, use_masking: bool = True, **keywords: Any) -> M: ...

class RecurrentPPO(PPO):
    """PPO with an LSTM of 256 units in the actor and the critic. `n_steps` and `batch_size` are 128 by default."""

class A2C(Model):
    """Advantage actor-critic, for any actions."""

    def __init__(
        self,
        policy: Any,
        env: Any,
        learning_rate: float | str | Callable[[float], float] = ...,
        n_steps: int = ...,
        gamma: float = ...,
        gae_lambda: float = ...,
        ent_coef: float = ...,
        vf_coef: float = ...,
        max_grad_norm: float | None = ...,
        *,
        activation: Literal["identity", "relu", "tanh", "leaky_relu", "elu", "silu", "gelu"] = ...,
        adapt_env: bool = ...,
        batch_size: int | None = ...,
        critic_net_arch: Sequence[int] | None = ...,
        critic_warm_up: int = ...,
        cuda_graphs: bool = ...,
        device: Any = ...,
        env_copies: Literal["auto", "shared", "separate", "single"] = ...,
        env_seed: int | Literal["auto"] = ...,
        features_dim: int | None = ...,
        frame_stack: int = ...,
        gaussian_head: Literal["log_std", "softplus"] = ...,
        layer_norm: bool = ...,
        log_std_init: float = ...,
        n_envs: int = ...,
        net_arch: Sequence[int] | Mapping[str, Any] = ...,
        normalize: bool | Literal["auto"] = ...,
        normalize_advantage: bool = ...,
        optimizer: Literal["adam", "rmsprop", "rmsprop_tf"] = ...,
        optimizer_epsilon: float = ...,
        ortho_init: bool = ...,
        recurrent: Literal["lstm", "gru"] | None = ...,
        recurrent_size: int = ...,
        return_steps: int | None = ...,
        seed: int | None = ...,
        shared_stem: bool = ...,
        shared_trunk: bool = ...,
        stem: Literal["auto", "atari", "small", "grid", "flat"] = ...,
        threads: int | Literal["auto"] = ...,
        policy_kwargs: Mapping[str, Any] | None = ...,
        verbose: int = ...,
        tensorboard_log: str | None = ...,
        stats_window_size: int = ...,
        preset: str = ...,
        env_args: Mapping[str, Any] | None = ...,
        masks_in_info: bool = ...,
        **others: Any,
    ) -> None:
        """
        learning_rate: The optimizer's step size: a number, or `lin_X` to fall from X to 0. Default: 0.0007.
        n_steps: Vector steps in one rollout. Default: 5.
        gamma: The discount for each step. Default: 0.99.
        gae_lambda: The decay (λ) of generalised advantage estimation. Default: 1.0.
        ent_coef: The weight of the entropy bonus. Default: 0.0.
        vf_coef: The weight of the value loss. Default: 0.5.
        max_grad_norm: The largest norm of a gradient, or `none`. Default: 0.5.
        activation: The function after each hidden dense layer: `relu`, `tanh`, `leaky_relu`, `elu`, `silu` or `gelu`.
            Default: tanh.
        adapt_env: Let Tallow adapt a `gym:` environment: seed all its generators, and take over its normalising
            wrappers.
        batch_size: Rows in one update with `return_steps`; `none` is `n_steps` × `n_envs`. Default: none.
        critic_net_arch: The widths of the hidden layers of the critic, if those differ from `net_arch`; or `none`.
            Default: none.
        critic_warm_up: Updates at the start after which the policy is put back, so that only its critic learns.
            Default: 0.
        cuda_graphs: On CUDA, replay updates as captured graphs.
        device: `auto`, which is `cpu`, or `cuda` or `metal`.
        env_copies: Whether copies of a `gym:` environment can be `shared` in a process, need `separate` ones, or must
            be `single`; `auto` tries them.
        env_seed: The seed of whatever a `gym:` environment draws while it is constructed; `auto` is the run's.
        features_dim: The width of a layer of ReLUs after each image's convolutions, before it joins any other parts; or
            `none`. Default: none.
        frame_stack: How many consecutive observations the networks see. Default: 1.
        gaussian_head: How continuous actions spread: `log_std` or `softplus`. Default: log_std.
        layer_norm: Normalise each hidden layer's outputs before its activation; a convolution's, over each pixel's
            channels. Default: False.
        log_std_init: Where `log_std` starts. Default: 0.0.
        n_envs: Environments that are stepped together.
        net_arch: The widths of the hidden dense layers. Default: [64, 64].
        normalize: `auto` makes learning the same in any units of observations and rewards; `true` does as
            `VecNormalize`, to images too. Default: False.
        normalize_advantage: Standardise the advantages of each batch. Default: False.
        optimizer: `adam`, `rmsprop` (PyTorch's) or `rmsprop_tf` (TensorFlow's). Default: rmsprop.
        optimizer_epsilon: The optimizer's ε. Default: 1e-05.
        ortho_init: Start from orthogonal weights and a nearly uniform policy, or else from PyTorch's default. Default:
            True.
        recurrent: Give the actor and the critic each a memory, after the layers that they share: `lstm`, `gru` or
            `none`. Default: none.
        recurrent_size: The width of that layer. Default: 256.
        return_steps: Give every step a sliding return of this many rewards, in place of rollouts and GAE; or `none`.
            Default: none.
        seed: The root of all random streams.
        shared_stem: Let them share the convolutions of an image that is the only input. Those of several parts are
            always shared. Default: True.
        shared_trunk: Let the actor and the critic share `net_arch`, unless the critic has its own. Default: False.
        stem: The convolutions that read an image: `auto`, `atari`, `small`, `grid` or `flat`. Default: auto.
        threads: The most threads, and Python workers, to use; `auto` is one for each core. Results do not depend on it.
        policy_kwargs: `net_arch`, `activation_fn` and the like, as in Stable-Baselines3.
        verbose: 1 prints each row of the logs.
        tensorboard_log: The folder for event files.
        stats_window_size: The episodes that logged means are over.
        preset: `none` for Stable-Baselines3's defaults, or the name of one of Tallow's presets.
        env_args: Arguments for an ID or a function.
        masks_in_info: Whether to look for masks in `info["action_mask"]` too.
        """

class Reinforce(Model):
    """Monte Carlo policy gradient, for any actions."""

    def __init__(
        self,
        policy: Any,
        env: Any,
        *,
        activation: Literal["identity", "relu", "tanh", "leaky_relu", "elu", "silu", "gelu"] = ...,
        adapt_env: bool = ...,
        baseline: bool = ...,
        batch_size: int = ...,
        cuda_graphs: bool = ...,
        device: Any = ...,
        ent_coef: float = ...,
        env_copies: Literal["auto", "shared", "separate", "single"] = ...,
        env_seed: int | Literal["auto"] = ...,
        features_dim: int | None = ...,
        frame_stack: int = ...,
        gamma: float = ...,
        gaussian_head: Literal["log_std", "softplus"] = ...,
        layer_norm: bool = ...,
        learning_rate: float | str | Callable[[float], float] = ...,
        log_std_init: float = ...,
        max_grad_norm: float | None = ...,
        n_envs: int = ...,
        net_arch: Sequence[int] | Mapping[str, Any] = ...,
        normalize: bool | Literal["auto"] = ...,
        optimizer: Literal["adam", "rmsprop", "rmsprop_tf"] = ...,
        optimizer_epsilon: float = ...,
        ortho_init: bool = ...,
        return_steps: int | None = ...,
        seed: int | None = ...,
        stem: Literal["auto", "atari", "small", "grid", "flat"] = ...,
        threads: int | Literal["auto"] = ...,
        policy_kwargs: Mapping[str, Any] | None = ...,
        verbose: int = ...,
        tensorboard_log: str | None = ...,
        stats_window_size: int = ...,
        preset: str = ...,
        env_args: Mapping[str, Any] | None = ...,
        masks_in_info: bool = ...,
        **others: Any,
    ) -> None:
        """
        activation: The function after each hidden dense layer: `relu`, `tanh`, `leaky_relu`, `elu`, `silu` or `gelu`.
            Default: tanh.
        adapt_env: Let Tallow adapt a `gym:` environment: seed all its generators, and take over its normalising
            wrappers.
        baseline: Subtract the mean of all returns so far. Default: True.
        batch_size: Rows in one update. With whole episodes it is the least number. Default: 256.
        cuda_graphs: On CUDA, replay updates as captured graphs.
        device: `auto`, which is `cpu`, or `cuda` or `metal`.
        ent_coef: The weight of the entropy bonus. Default: 0.01.
        env_copies: Whether copies of a `gym:` environment can be `shared` in a process, need `separate` ones, or must
            be `single`; `auto` tries them.
        env_seed: The seed of whatever a `gym:` environment draws while it is constructed; `auto` is the run's.
        features_dim: The width of a layer of ReLUs after each image's convolutions, before it joins any other parts; or
            `none`. Default: none.
        frame_stack: How many consecutive observations the networks see. Default: 1.
        gamma: The discount for each step. Default: 0.99.
        gaussian_head: How continuous actions spread: `log_std` or `softplus`. Default: log_std.
        layer_norm: Normalise each hidden layer's outputs before its activation; a convolution's, over each pixel's
            channels. Default: False.
        learning_rate: The optimizer's step size: a number, or `lin_X` to fall from X to 0. Default: 0.001.
        log_std_init: Where `log_std` starts. Default: 0.0.
        max_grad_norm: The largest norm of a gradient, or `none`. Default: none.
        n_envs: Environments that are stepped together.
        net_arch: The widths of the hidden dense layers. Default: [64, 64].
        normalize: `auto` makes learning the same in any units of observations and rewards; `true` does as
            `VecNormalize`, to images too. Default: False.
        optimizer: `adam`, `rmsprop` (PyTorch's) or `rmsprop_tf` (TensorFlow's). Default: adam.
        optimizer_epsilon: The optimizer's ε. Default: 1e-08.
        ortho_init: Start from orthogonal weights and a nearly uniform policy, or else from PyTorch's default. Default:
            True.
        return_steps: The most rewards in a return, or `none` for the whole episode. Default: none.
        seed: The root of all random streams.
        stem: The convolutions that read an image: `auto`, `atari`, `small`, `grid` or `flat`. Default: auto.
        threads: The most threads, and Python workers, to use; `auto` is one for each core. Results do not depend on it.
        policy_kwargs: `net_arch`, `activation_fn` and the like, as in Stable-Baselines3.
        verbose: 1 prints each row of the logs.
        tensorboard_log: The folder for event files.
        stats_window_size: The episodes that logged means are over.
        preset: `none` for Stable-Baselines3's defaults, or the name of one of Tallow's presets.
        env_args: Arguments for an ID or a function.
        masks_in_info: Whether to look for masks in `info["action_mask"]` too.
        """

class PQN(Model):
    """Q-learning from many lanes at once, without a buffer or a target network, for discrete actions."""

    def __init__(
        self,
        policy: Any,
        env: Any,
        *,
        activation: Literal["identity", "relu", "tanh", "leaky_relu", "elu", "silu", "gelu"] = ...,
        adapt_env: bool = ...,
        batch_size: int = ...,
        cuda_graphs: bool = ...,
        device: Any = ...,
        env_copies: Literal["auto", "shared", "separate", "single"] = ...,
        env_seed: int | Literal["auto"] = ...,
        exploration_final_eps: float = ...,
        exploration_fraction: float = ...,
        exploration_initial_eps: float = ...,
        features_dim: int | None = ...,
        frame_stack: int = ...,
        gamma: float = ...,
        layer_norm: bool = ...,
        learning_rate: float | str | Callable[[float], float] = ...,
        max_grad_norm: float | None = ...,
        n_envs: int = ...,
        n_epochs: int = ...,
        n_steps: int = ...,
        net_arch: Sequence[int] | Mapping[str, Any] = ...,
        normalize: bool | Literal["auto"] = ...,
        q_lambda: float = ...,
        seed: int | None = ...,
        stem: Literal["auto", "atari", "small", "grid", "flat"] = ...,
        threads: int | Literal["auto"] = ...,
        policy_kwargs: Mapping[str, Any] | None = ...,
        verbose: int = ...,
        tensorboard_log: str | None = ...,
        stats_window_size: int = ...,
        preset: str = ...,
        env_args: Mapping[str, Any] | None = ...,
        masks_in_info: bool = ...,
        **others: Any,
    ) -> None:
        """
        activation: The function after each hidden dense layer: `relu`, `tanh`, `leaky_relu`, `elu`, `silu` or `gelu`.
            Default: relu.
        adapt_env: Let Tallow adapt a `gym:` environment: seed all its generators, and take over its normalising
            wrappers.
        batch_size: Rows in one minibatch. Default: 128.
        cuda_graphs: On CUDA, replay updates as captured graphs.
        device: `auto`, which is `cpu`, or `cuda` or `metal`.
        env_copies: Whether copies of a `gym:` environment can be `shared` in a process, need `separate` ones, or must
            be `single`; `auto` tries them.
        env_seed: The seed of whatever a `gym:` environment draws while it is constructed; `auto` is the run's.
        exploration_final_eps: The chance of a random action once it has fallen. Default: 0.05.
        exploration_fraction: The share of the run over which ε falls. Default: 0.1.
        exploration_initial_eps: The chance of a random action at the start. Default: 1.0.
        features_dim: The width of a layer of ReLUs after each image's convolutions, before it joins any other parts; or
            `none`. Default: none.
        frame_stack: How many consecutive observations the networks see. Default: 1.
        gamma: The discount for each step. Default: 0.99.
        layer_norm: Normalise each hidden layer's outputs before its activation; a convolution's, over each pixel's
            channels. Default: True.
        learning_rate: The optimizer's step size: a number, or `lin_X` to fall from X to 0. Default: lin_0.0005.
        max_grad_norm: The largest norm of a gradient, or `none`. Default: 10.0.
        n_envs: Environments that are stepped together.
        n_epochs: Passes over each rollout. Default: 2.
        n_steps: Vector steps in one rollout. Default: 32.
        net_arch: The widths of the hidden dense layers. Default: [128, 128].
        normalize: `auto` makes learning the same in any units of observations and rewards; `true` does as
            `VecNormalize`, to images too. Default: False.
        q_lambda: The decay (λ) of the returns' traces; 0 gives one-step targets. Default: 0.65.
        seed: The root of all random streams.
        stem: The convolutions that read an image: `auto`, `atari`, `small`, `grid` or `flat`. Default: auto.
        threads: The most threads, and Python workers, to use; `auto` is one for each core. Results do not depend on it.
        policy_kwargs: `net_arch`, `activation_fn` and the like, as in Stable-Baselines3.
        verbose: 1 prints each row of the logs.
        tensorboard_log: The folder for event files.
        stats_window_size: The episodes that logged means are over.
        preset: `none` for Stable-Baselines3's defaults, or the name of one of Tallow's presets.
        env_args: Arguments for an ID or a function.
        masks_in_info: Whether to look for masks in `info["action_mask"]` too.
        """

class DQN(Model):
    """Deep Q-learning, for discrete actions. It also has `double`, `dueling` and prioritized `replay`."""

    def __init__(
        self,
        policy: Any,
        env: Any,
        learning_rate: float | str | Callable[[float], float] = ...,
        buffer_size: int = ...,
        learning_starts: int = ...,
        batch_size: int = ...,
        tau: float = ...,
        gamma: float = ...,
        train_freq: int | tuple[int, str] = ...,
        gradient_steps: int = ...,
        *,
        action_noise: Any = ...,
        activation: Literal["identity", "relu", "tanh", "leaky_relu", "elu", "silu", "gelu"] = ...,
        adapt_env: bool = ...,
        critic_warm_up: int = ...,
        cuda_graphs: bool = ...,
        device: Any = ...,
        double: bool = ...,
        dueling: bool = ...,
        env_copies: Literal["auto", "shared", "separate", "single"] = ...,
        env_seed: int | Literal["auto"] = ...,
        exploration_final_eps: float = ...,
        exploration_fraction: float = ...,
        exploration_initial_eps: float = ...,
        features_dim: int | None = ...,
        frame_stack: int = ...,
        her: bool | Literal["auto"] = ...,
        her_goals: int = ...,
        her_strategy: Literal["future", "final", "episode"] = ...,
        importance_exponent: float = ...,
        layer_norm: bool = ...,
        max_grad_norm: float | None = ...,
        n_envs: int = ...,
        n_steps: int = ...,
        net_arch: Sequence[int] | Mapping[str, Any] = ...,
        normalize: bool | Literal["auto"] = ...,
        optimizer_epsilon: float = ...,
        priority_epsilon: float = ...,
        priority_exponent: float = ...,
        quantiles: int | None = ...,
        random_warm_up: bool = ...,
        replay: Literal["uniform", "proportional", "rank"] = ...,
        seed: int | None = ...,
        stem: Literal["auto", "atari", "small", "grid", "flat"] = ...,
        target_update_interval: int = ...,
        tether: int | None = ...,
        threads: int | Literal["auto"] = ...,
        train_freq_unit: Literal["step", "episode"] = ...,
        warm_up_repetition: float = ...,
        policy_kwargs: Mapping[str, Any] | None = ...,
        verbose: int = ...,
        tensorboard_log: str | None = ...,
        stats_window_size: int = ...,
        preset: str = ...,
        env_args: Mapping[str, Any] | None = ...,
        masks_in_info: bool = ...,
        **others: Any,
    ) -> None:
        """
        learning_rate: Adam's step size: a number, or `lin_X` to fall from X to 0. Default: 0.0001.
        buffer_size: The most transitions kept, over all environments. Default: 1000000.
        learning_starts: Environment steps before learning begins. Default: 100.
        batch_size: Transitions in one update. Default: 32.
        tau: The Polyak rate of target networks; 1 copies them. Default: 1.0.
        gamma: The discount for each step. Default: 0.99.
        train_freq: Vector steps, or episodes, between rounds of updates. Default: 4.
        gradient_steps: Updates in each round; -1 for one per environment step. Default: 1.
        action_noise: Noise that is added to continuous actions, as `{mean=[0], sigma=[0.1], pull=1}`; or `none`.
            Default: none.
        activation: The function after each hidden dense layer: `relu`, `tanh`, `leaky_relu`, `elu`, `silu` or `gelu`.
            Default: relu.
        adapt_env: Let Tallow adapt a `gym:` environment: seed all its generators, and take over its normalising
            wrappers.
        critic_warm_up: Updates at the start after which the policy is put back, so that only its critics learn.
            Default: 0.
        cuda_graphs: On CUDA, replay updates as captured graphs.
        device: `auto`, which is `cpu`, or `cuda` or `metal`.
        double: Let the online network pick the next action, and the target network value it. Default: False.
        dueling: Learn the state's value and each action's advantage in separate branches. Default: False.
        env_copies: Whether copies of a `gym:` environment can be `shared` in a process, need `separate` ones, or must
            be `single`; `auto` tries them.
        env_seed: The seed of whatever a `gym:` environment draws while it is constructed; `auto` is the run's.
        exploration_final_eps: The chance of a random action once it has fallen. Default: 0.05.
        exploration_fraction: The share of the run over which ε falls. Default: 0.1.
        exploration_initial_eps: The chance of a random action at the start. Default: 1.0.
        features_dim: The width of a layer of ReLUs after each image's convolutions, before it joins any other parts; or
            `none`. Default: none.
        frame_stack: How many consecutive observations the networks see. Default: 1.
        her: Also store each episode as if it had aimed at what it achieved; `auto` does wherever the environment has
            goals. Default: auto.
        her_goals: The other goals that each step is stored with. Default: 4.
        her_strategy: Which of its episode's steps achieved them: `future`, `final` or `episode`. Default: future.
        importance_exponent: The importance weights' exponent (β) at the start. It rises to 1 by the end. Default: 0.4.
        layer_norm: Normalise each hidden layer's outputs before its activation; a convolution's, over each pixel's
            channels. Default: False.
        max_grad_norm: The largest norm of a gradient, or `none`. Default: 10.0.
        n_envs: Environments that are stepped together.
        n_steps: The most rewards summed into one target. Default: 1.
        net_arch: The widths of the hidden dense layers. Default: [64, 64].
        normalize: `auto` makes learning the same in any units of observations and rewards; `true` does as
            `VecNormalize`, to images too. Default: False.
        optimizer_epsilon: Adam's ε. Default: 1e-08.
        priority_epsilon: Added to each proportional priority. Default: 1e-06.
        priority_exponent: How strongly priorities count (α), from 0 to 1. Default: 0.6.
        quantiles: Learn this many quantiles of each action's return, in place of its mean; or `none`. Default: none.
        random_warm_up: Take those steps at random, or else as the policy explores. Default: True.
        replay: How transitions are drawn: `uniform`, `proportional` or `rank`. Default: uniform.
        seed: The root of all random streams.
        stem: The convolutions that read an image: `auto`, `atari`, `small`, `grid` or `flat`. Default: auto.
        target_update_interval: Environment steps between updates of the target network. Default: 10000.
        tether: Further updates in which its actions may differ from the first ones by a distance that grows to 1; or
            `none`. Default: none.
        threads: The most threads, and Python workers, to use; `auto` is one for each core. Results do not depend on it.
        train_freq_unit: Which of those: `step` or `episode`. Default: step.
        warm_up_repetition: The chance that a random action repeats the one before, which carries the warm-up further.
            Default: 0.0.
        policy_kwargs: `net_arch`, `activation_fn` and the like, as in Stable-Baselines3.
        verbose: 1 prints each row of the logs.
        tensorboard_log: The folder for event files.
        stats_window_size: The episodes that logged means are over.
        preset: `none` for Stable-Baselines3's defaults, or the name of one of Tallow's presets.
        env_args: Arguments for an ID or a function.
        masks_in_info: Whether to look for masks in `info["action_mask"]` too.
        """

class SoftDQN(Model):
    """DQN with entropy-regularised targets."""

    def __init__(
        self,
        policy: Any,
        env: Any,
        learning_rate: float | str | Callable[[float], float] = ...,
        buffer_size: int = ...,
        learning_starts: int = ...,
        batch_size: int = ...,
        tau: float = ...,
        gamma: float = ...,
        train_freq: int | tuple[int, str] = ...,
        gradient_steps: int = ...,
        *,
        action_noise: Any = ...,
        activation: Literal["identity", "relu", "tanh", "leaky_relu", "elu", "silu", "gelu"] = ...,
        adapt_env: bool = ...,
        critic_warm_up: int = ...,
        cuda_graphs: bool = ...,
        device: Any = ...,
        double: bool = ...,
        dueling: bool = ...,
        env_copies: Literal["auto", "shared", "separate", "single"] = ...,
        env_seed: int | Literal["auto"] = ...,
        exploration_final_eps: float = ...,
        exploration_fraction: float = ...,
        exploration_initial_eps: float = ...,
        features_dim: int | None = ...,
        frame_stack: int = ...,
        her: bool | Literal["auto"] = ...,
        her_goals: int = ...,
        her_strategy: Literal["future", "final", "episode"] = ...,
        importance_exponent: float = ...,
        layer_norm: bool = ...,
        max_grad_norm: float | None = ...,
        munchausen_floor: float = ...,
        munchausen_scale: float = ...,
        n_envs: int = ...,
        n_steps: int = ...,
        net_arch: Sequence[int] | Mapping[str, Any] = ...,
        normalize: bool | Literal["auto"] = ...,
        optimizer_epsilon: float = ...,
        priority_epsilon: float = ...,
        priority_exponent: float = ...,
        quantiles: int | None = ...,
        random_warm_up: bool = ...,
        replay: Literal["uniform", "proportional", "rank"] = ...,
        seed: int | None = ...,
        stem: Literal["auto", "atari", "small", "grid", "flat"] = ...,
        target_update_interval: int = ...,
        temperature: float = ...,
        tether: int | None = ...,
        threads: int | Literal["auto"] = ...,
        train_freq_unit: Literal["step", "episode"] = ...,
        warm_up_repetition: float = ...,
        policy_kwargs: Mapping[str, Any] | None = ...,
        verbose: int = ...,
        tensorboard_log: str | None = ...,
        stats_window_size: int = ...,
        preset: str = ...,
        env_args: Mapping[str, Any] | None = ...,
        masks_in_info: bool = ...,
        **others: Any,
    ) -> None:
        """
        learning_rate: Adam's step size: a number, or `lin_X` to fall from X to 0. Default: 0.0001.
        buffer_size: The most transitions kept, over all environments. Default: 1000000.
        learning_starts: Environment steps before learning begins. Default: 100.
        batch_size: Transitions in one update. Default: 32.
        tau: The Polyak rate of target networks; 1 copies them. Default: 1.0.
        gamma: The discount for each step. Default: 0.99.
        train_freq: Vector steps, or episodes, between rounds of updates. Default: 4.
        gradient_steps: Updates in each round; -1 for one per environment step. Default: 1.
        action_noise: Noise that is added to continuous actions, as `{mean=[0], sigma=[0.1], pull=1}`; or `none`.
            Default: none.
        activation: The function after each hidden dense layer: `relu`, `tanh`, `leaky_relu`, `elu`, `silu` or `gelu`.
            Default: relu.
        adapt_env: Let Tallow adapt a `gym:` environment: seed all its generators, and take over its normalising
            wrappers.
        critic_warm_up: Updates at the start after which the policy is put back, so that only its critics learn.
            Default: 0.
        cuda_graphs: On CUDA, replay updates as captured graphs.
        device: `auto`, which is `cpu`, or `cuda` or `metal`.
        double: Let the online network pick the next action, and the target network value it. Default: False.
        dueling: Learn the state's value and each action's advantage in separate branches. Default: False.
        env_copies: Whether copies of a `gym:` environment can be `shared` in a process, need `separate` ones, or must
            be `single`; `auto` tries them.
        env_seed: The seed of whatever a `gym:` environment draws while it is constructed; `auto` is the run's.
        exploration_final_eps: The chance of a random action once it has fallen. Default: 0.05.
        exploration_fraction: The share of the run over which ε falls. Default: 0.1.
        exploration_initial_eps: The chance of a random action at the start. Default: 1.0.
        features_dim: The width of a layer of ReLUs after each image's convolutions, before it joins any other parts; or
            `none`. Default: none.
        frame_stack: How many consecutive observations the networks see. Default: 1.
        her: Also store each episode as if it had aimed at what it achieved; `auto` does wherever the environment has
            goals. Default: auto.
        her_goals: The other goals that each step is stored with. Default: 4.
        her_strategy: Which of its episode's steps achieved them: `future`, `final` or `episode`. Default: future.
        importance_exponent: The importance weights' exponent (β) at the start. It rises to 1 by the end. Default: 0.4.
        layer_norm: Normalise each hidden layer's outputs before its activation; a convolution's, over each pixel's
            channels. Default: False.
        max_grad_norm: The largest norm of a gradient, or `none`. Default: 10.0.
        munchausen_floor: The floor (l₀) under τ·ln π in that bonus. Default: -1.0.
        munchausen_scale: The weight (α) of the log-policy bonus; 0 gives Soft-DQN. Default: 0.0.
        n_envs: Environments that are stepped together.
        n_steps: The most rewards summed into one target. Default: 1.
        net_arch: The widths of the hidden dense layers. Default: [64, 64].
        normalize: `auto` makes learning the same in any units of observations and rewards; `true` does as
            `VecNormalize`, to images too. Default: False.
        optimizer_epsilon: Adam's ε. Default: 1e-08.
        priority_epsilon: Added to each proportional priority. Default: 1e-06.
        priority_exponent: How strongly priorities count (α), from 0 to 1. Default: 0.6.
        quantiles: Learn this many quantiles of each action's return, in place of its mean; or `none`. Default: none.
        random_warm_up: Take those steps at random, or else as the policy explores. Default: True.
        replay: How transitions are drawn: `uniform`, `proportional` or `rank`. Default: uniform.
        seed: The root of all random streams.
        stem: The convolutions that read an image: `auto`, `atari`, `small`, `grid` or `flat`. Default: auto.
        target_update_interval: Environment steps between updates of the target network. Default: 10000.
        temperature: The temperature (τ) of the policy softmax(Q̄/τ), in units of reward. Default: 0.03.
        tether: Further updates in which its actions may differ from the first ones by a distance that grows to 1; or
            `none`. Default: none.
        threads: The most threads, and Python workers, to use; `auto` is one for each core. Results do not depend on it.
        train_freq_unit: Which of those: `step` or `episode`. Default: step.
        warm_up_repetition: The chance that a random action repeats the one before, which carries the warm-up further.
            Default: 0.0.
        policy_kwargs: `net_arch`, `activation_fn` and the like, as in Stable-Baselines3.
        verbose: 1 prints each row of the logs.
        tensorboard_log: The folder for event files.
        stats_window_size: The episodes that logged means are over.
        preset: `none` for Stable-Baselines3's defaults, or the name of one of Tallow's presets.
        env_args: Arguments for an ID or a function.
        masks_in_info: Whether to look for masks in `info["action_mask"]` too.
        """

class MunchausenDQN(Model):
    """Soft DQN whose rewards get a share of the log-policy."""

    def __init__(
        self,
        policy: Any,
        env: Any,
        learning_rate: float | str | Callable[[float], float] = ...,
        buffer_size: int = ...,
        learning_starts: int = ...,
        batch_size: int = ...,
        tau: float = ...,
        gamma: float = ...,
        train_freq: int | tuple[int, str] = ...,
        gradient_steps: int = ...,
        *,
        action_noise: Any = ...,
        activation: Literal["identity", "relu", "tanh", "leaky_relu", "elu", "silu", "gelu"] = ...,
        adapt_env: bool = ...,
        critic_warm_up: int = ...,
        cuda_graphs: bool = ...,
        device: Any = ...,
        double: bool = ...,
        dueling: bool = ...,
        env_copies: Literal["auto", "shared", "separate", "single"] = ...,
        env_seed: int | Literal["auto"] = ...,
        exploration_final_eps: float = ...,
        exploration_fraction: float = ...,
        exploration_initial_eps: float = ...,
        features_dim: int | None = ...,
        frame_stack: int = ...,
        her: bool | Literal["auto"] = ...,
        her_goals: int = ...,
        her_strategy: Literal["future", "final", "episode"] = ...,
        importance_exponent: float = ...,
        layer_norm: bool = ...,
        max_grad_norm: float | None = ...,
        munchausen_floor: float = ...,
        munchausen_scale: float = ...,
        n_envs: int = ...,
        n_steps: int = ...,
        net_arch: Sequence[int] | Mapping[str, Any] = ...,
        normalize: bool | Literal["auto"] = ...,
        optimizer_epsilon: float = ...,
        priority_epsilon: float = ...,
        priority_exponent: float = ...,
        quantiles: int | None = ...,
        random_warm_up: bool = ...,
        replay: Literal["uniform", "proportional", "rank"] = ...,
        seed: int | None = ...,
        stem: Literal["auto", "atari", "small", "grid", "flat"] = ...,
        target_update_interval: int = ...,
        temperature: float = ...,
        tether: int | None = ...,
        threads: int | Literal["auto"] = ...,
        train_freq_unit: Literal["step", "episode"] = ...,
        warm_up_repetition: float = ...,
        policy_kwargs: Mapping[str, Any] | None = ...,
        verbose: int = ...,
        tensorboard_log: str | None = ...,
        stats_window_size: int = ...,
        preset: str = ...,
        env_args: Mapping[str, Any] | None = ...,
        masks_in_info: bool = ...,
        **others: Any,
    ) -> None:
        """
        learning_rate: Adam's step size: a number, or `lin_X` to fall from X to 0. Default: 0.0001.
        buffer_size: The most transitions kept, over all environments. Default: 1000000.
        learning_starts: Environment steps before learning begins. Default: 100.
        batch_size: Transitions in one update. Default: 32.
        tau: The Polyak rate of target networks; 1 copies them. Default: 1.0.
        gamma: The discount for each step. Default: 0.99.
        train_freq: Vector steps, or episodes, between rounds of updates. Default: 4.
        gradient_steps: Updates in each round; -1 for one per environment step. Default: 1.
        action_noise: Noise that is added to continuous actions, as `{mean=[0], sigma=[0.1], pull=1}`; or `none`.
            Default: none.
        activation: The function after each hidden dense layer: `relu`, `tanh`, `leaky_relu`, `elu`, `silu` or `gelu`.
            Default: relu.
        adapt_env: Let Tallow adapt a `gym:` environment: seed all its generators, and take over its normalising
            wrappers.
        critic_warm_up: Updates at the start after which the policy is put back, so that only its critics learn.
            Default: 0.
        cuda_graphs: On CUDA, replay updates as captured graphs.
        device: `auto`, which is `cpu`, or `cuda` or `metal`.
        double: Let the online network pick the next action, and the target network value it. Default: False.
        dueling: Learn the state's value and each action's advantage in separate branches. Default: False.
        env_copies: Whether copies of a `gym:` environment can be `shared` in a process, need `separate` ones, or must
            be `single`; `auto` tries them.
        env_seed: The seed of whatever a `gym:` environment draws while it is constructed; `auto` is the run's.
        exploration_final_eps: The chance of a random action once it has fallen. Default: 0.05.
        exploration_fraction: The share of the run over which ε falls. Default: 0.1.
        exploration_initial_eps: The chance of a random action at the start. Default: 1.0.
        features_dim: The width of a layer of ReLUs after each image's convolutions, before it joins any other parts; or
            `none`. Default: none.
        frame_stack: How many consecutive observations the networks see. Default: 1.
        her: Also store each episode as if it had aimed at what it achieved; `auto` does wherever the environment has
            goals. Default: auto.
        her_goals: The other goals that each step is stored with. Default: 4.
        her_strategy: Which of its episode's steps achieved them: `future`, `final` or `episode`. Default: future.
        importance_exponent: The importance weights' exponent (β) at the start. It rises to 1 by the end. Default: 0.4.
        layer_norm: Normalise each hidden layer's outputs before its activation; a convolution's, over each pixel's
            channels. Default: False.
        max_grad_norm: The largest norm of a gradient, or `none`. Default: 10.0.
        munchausen_floor: The floor (l₀) under τ·ln π in that bonus. Default: -1.0.
        munchausen_scale: The weight (α) of the log-policy bonus; 0 gives Soft-DQN. Default: 0.9.
        n_envs: Environments that are stepped together.
        n_steps: The most rewards summed into one target. Default: 1.
        net_arch: The widths of the hidden dense layers. Default: [64, 64].
        normalize: `auto` makes learning the same in any units of observations and rewards; `true` does as
            `VecNormalize`, to images too. Default: False.
        optimizer_epsilon: Adam's ε. Default: 1e-08.
        priority_epsilon: Added to each proportional priority. Default: 1e-06.
        priority_exponent: How strongly priorities count (α), from 0 to 1. Default: 0.6.
        quantiles: Learn this many quantiles of each action's return, in place of its mean; or `none`. Default: none.
        random_warm_up: Take those steps at random, or else as the policy explores. Default: True.
        replay: How transitions are drawn: `uniform`, `proportional` or `rank`. Default: uniform.
        seed: The root of all random streams.
        stem: The convolutions that read an image: `auto`, `atari`, `small`, `grid` or `flat`. Default: auto.
        target_update_interval: Environment steps between updates of the target network. Default: 10000.
        temperature: The temperature (τ) of the policy softmax(Q̄/τ), in units of reward. Default: 0.03.
        tether: Further updates in which its actions may differ from the first ones by a distance that grows to 1; or
            `none`. Default: none.
        threads: The most threads, and Python workers, to use; `auto` is one for each core. Results do not depend on it.
        train_freq_unit: Which of those: `step` or `episode`. Default: step.
        warm_up_repetition: The chance that a random action repeats the one before, which carries the warm-up further.
            Default: 0.0.
        policy_kwargs: `net_arch`, `activation_fn` and the like, as in Stable-Baselines3.
        verbose: 1 prints each row of the logs.
        tensorboard_log: The folder for event files.
        stats_window_size: The episodes that logged means are over.
        preset: `none` for Stable-Baselines3's defaults, or the name of one of Tallow's presets.
        env_args: Arguments for an ID or a function.
        masks_in_info: Whether to look for masks in `info["action_mask"]` too.
        """

class SAC(Model):
    """Soft actor-critic with a learned temperature, for continuous or discrete actions."""

    def __init__(
        self,
        policy: Any,
        env: Any,
        learning_rate: float | str | Callable[[float], float] = ...,
        buffer_size: int = ...,
        learning_starts: int = ...,
        batch_size: int = ...,
        tau: float = ...,
        gamma: float = ...,
        train_freq: int | tuple[int, str] = ...,
        gradient_steps: int = ...,
        *,
        action_noise: Any = ...,
        activation: Literal["identity", "relu", "tanh", "leaky_relu", "elu", "silu", "gelu"] = ...,
        adapt_env: bool = ...,
        critic_net_arch: Sequence[int] | None = ...,
        critic_warm_up: int = ...,
        cuda_graphs: bool = ...,
        device: Any = ...,
        ent_coef: float | str = ...,
        env_copies: Literal["auto", "shared", "separate", "single"] = ...,
        env_seed: int | Literal["auto"] = ...,
        features_dim: int | None = ...,
        frame_stack: int = ...,
        her: bool | Literal["auto"] = ...,
        her_goals: int = ...,
        her_strategy: Literal["future", "final", "episode"] = ...,
        importance_exponent: float = ...,
        initial_ent_coef: float = ...,
        layer_norm: bool = ...,
        n_envs: int = ...,
        n_steps: int = ...,
        net_arch: Sequence[int] | Mapping[str, Any] = ...,
        noise_correlation: float = ...,
        normalize: bool | Literal["auto"] = ...,
        priority_epsilon: float = ...,
        priority_exponent: float = ...,
        random_warm_up: bool = ...,
        replay: Literal["uniform", "proportional", "rank"] = ...,
        seed: int | None = ...,
        stem: Literal["auto", "atari", "small", "grid", "flat"] = ...,
        target_entropy: float | Literal["auto"] = ...,
        target_update_interval: int = ...,
        tether: int | None = ...,
        threads: int | Literal["auto"] = ...,
        train_freq_unit: Literal["step", "episode"] = ...,
        warm_up_repetition: float = ...,
        policy_kwargs: Mapping[str, Any] | None = ...,
        verbose: int = ...,
        tensorboard_log: str | None = ...,
        stats_window_size: int = ...,
        preset: str = ...,
        env_args: Mapping[str, Any] | None = ...,
        masks_in_info: bool = ...,
        **others: Any,
    ) -> None:
        """
        learning_rate: Adam's step size: a number, or `lin_X` to fall from X to 0. Default: 0.0003.
        buffer_size: The most transitions kept, over all environments. Default: 1000000.
        learning_starts: Environment steps before learning begins. Default: 100.
        batch_size: Transitions in one update. Default: 256.
        tau: The Polyak rate of target networks; 1 copies them. Default: 0.005.
        gamma: The discount for each step. Default: 0.99.
        train_freq: Vector steps, or episodes, between rounds of updates. Default: 1.
        gradient_steps: Updates in each round; -1 for one per environment step. Default: 1.
        action_noise: Noise that is added to continuous actions, as `{mean=[0], sigma=[0.1], pull=1}`; or `none`.
            Default: none.
        activation: The function after each hidden dense layer: `relu`, `tanh`, `leaky_relu`, `elu`, `silu` or `gelu`.
            Default: relu.
        adapt_env: Let Tallow adapt a `gym:` environment: seed all its generators, and take over its normalising
            wrappers.
        critic_net_arch: The widths of the hidden layers of critics, if those differ from `net_arch`; or `none`.
            Default: none.
        critic_warm_up: Updates at the start after which the policy is put back, so that only its critics learn.
            Default: 0.
        cuda_graphs: On CUDA, replay updates as captured graphs.
        device: `auto`, which is `cpu`, or `cuda` or `metal`.
        ent_coef: The temperature (α), or `auto` to learn it. Default: auto.
        env_copies: Whether copies of a `gym:` environment can be `shared` in a process, need `separate` ones, or must
            be `single`; `auto` tries them.
        env_seed: The seed of whatever a `gym:` environment draws while it is constructed; `auto` is the run's.
        features_dim: The width of a layer of ReLUs after each image's convolutions, before it joins any other parts; or
            `none`. Default: none.
        frame_stack: How many consecutive observations the networks see. Default: 1.
        her: Also store each episode as if it had aimed at what it achieved; `auto` does wherever the environment has
            goals. Default: auto.
        her_goals: The other goals that each step is stored with. Default: 4.
        her_strategy: Which of its episode's steps achieved them: `future`, `final` or `episode`. Default: future.
        importance_exponent: The importance weights' exponent (β) at the start. It rises to 1 by the end. Default: 0.4.
        initial_ent_coef: Where a learned temperature starts. Default: 1.0.
        layer_norm: Normalise each hidden layer's outputs before its activation; a convolution's, over each pixel's
            channels. Default: False.
        n_envs: Environments that are stepped together.
        n_steps: The most rewards summed into one target. Default: 1.
        net_arch: The widths of the hidden dense layers. Default: [256, 256].
        noise_correlation: The correlation of continuous exploration noise from one step to the next. Default: 0.0.
        normalize: `auto` makes learning the same in any units of observations and rewards; `true` does as
            `VecNormalize`, to images too. Default: False.
        priority_epsilon: Added to each proportional priority. Default: 1e-06.
        priority_exponent: How strongly priorities count (α), from 0 to 1. Default: 0.6.
        random_warm_up: Take those steps at random, or else as the policy explores. Default: True.
        replay: How transitions are drawn: `uniform`, `proportional` or `rank`. Default: uniform.
        seed: The root of all random streams.
        stem: The convolutions that read an image: `auto`, `atari`, `small`, `grid` or `flat`. Default: auto.
        target_entropy: The entropy that a learned temperature aims for; `auto` is −dim(A), or half of ln(actions).
            Default: auto.
        target_update_interval: Updates between moves of the target network. Default: 1.
        tether: Further updates in which its actions may differ from the first ones by a distance that grows to 1; or
            `none`. Default: none.
        threads: The most threads, and Python workers, to use; `auto` is one for each core. Results do not depend on it.
        train_freq_unit: Which of those: `step` or `episode`. Default: step.
        warm_up_repetition: The chance that a random action repeats the one before, which carries the warm-up further.
            Default: 0.0.
        policy_kwargs: `net_arch`, `activation_fn` and the like, as in Stable-Baselines3.
        verbose: 1 prints each row of the logs.
        tensorboard_log: The folder for event files.
        stats_window_size: The episodes that logged means are over.
        preset: `none` for Stable-Baselines3's defaults, or the name of one of Tallow's presets.
        env_args: Arguments for an ID or a function.
        masks_in_info: Whether to look for masks in `info["action_mask"]` too.
        """

class SACV(Model):
    """The first form of soft actor-critic, with a value network."""

    def __init__(
        self,
        policy: Any,
        env: Any,
        learning_rate: float | str | Callable[[float], float] = ...,
        buffer_size: int = ...,
        learning_starts: int = ...,
        batch_size: int = ...,
        tau: float = ...,
        gamma: float = ...,
        train_freq: int | tuple[int, str] = ...,
        gradient_steps: int = ...,
        *,
        action_noise: Any = ...,
        activation: Literal["identity", "relu", "tanh", "leaky_relu", "elu", "silu", "gelu"] = ...,
        actor_uses_min_q: bool = ...,
        adapt_env: bool = ...,
        critic_net_arch: Sequence[int] | None = ...,
        critic_warm_up: int = ...,
        cuda_graphs: bool = ...,
        device: Any = ...,
        ent_coef: float | str = ...,
        env_copies: Literal["auto", "shared", "separate", "single"] = ...,
        env_seed: int | Literal["auto"] = ...,
        features_dim: int | None = ...,
        frame_stack: int = ...,
        her: bool | Literal["auto"] = ...,
        her_goals: int = ...,
        her_strategy: Literal["future", "final", "episode"] = ...,
        importance_exponent: float = ...,
        initial_ent_coef: float = ...,
        layer_norm: bool = ...,
        n_envs: int = ...,
        n_steps: int = ...,
        net_arch: Sequence[int] | Mapping[str, Any] = ...,
        noise_correlation: float = ...,
        normalize: bool | Literal["auto"] = ...,
        priority_epsilon: float = ...,
        priority_exponent: float = ...,
        random_warm_up: bool = ...,
        replay: Literal["uniform", "proportional", "rank"] = ...,
        seed: int | None = ...,
        stem: Literal["auto", "atari", "small", "grid", "flat"] = ...,
        target_entropy: float | Literal["auto"] = ...,
        target_update_interval: int = ...,
        tether: int | None = ...,
        threads: int | Literal["auto"] = ...,
        train_freq_unit: Literal["step", "episode"] = ...,
        warm_up_repetition: float = ...,
        policy_kwargs: Mapping[str, Any] | None = ...,
        verbose: int = ...,
        tensorboard_log: str | None = ...,
        stats_window_size: int = ...,
        preset: str = ...,
        env_args: Mapping[str, Any] | None = ...,
        masks_in_info: bool = ...,
        **others: Any,
    ) -> None:
        """
        learning_rate: Adam's step size: a number, or `lin_X` to fall from X to 0. Default: 0.0003.
        buffer_size: The most transitions kept, over all environments. Default: 1000000.
        learning_starts: Environment steps before learning begins. Default: 100.
        batch_size: Transitions in one update. Default: 256.
        tau: The Polyak rate of target networks; 1 copies them. Default: 0.005.
        gamma: The discount for each step. Default: 0.99.
        train_freq: Vector steps, or episodes, between rounds of updates. Default: 1.
        gradient_steps: Updates in each round; -1 for one per environment step. Default: 1.
        action_noise: Noise that is added to continuous actions, as `{mean=[0], sigma=[0.1], pull=1}`; or `none`.
            Default: none.
        activation: The function after each hidden dense layer: `relu`, `tanh`, `leaky_relu`, `elu`, `silu` or `gelu`.
            Default: relu.
        actor_uses_min_q: Let the actor climb the lesser of the two critics, or else the first alone. Default: True.
        adapt_env: Let Tallow adapt a `gym:` environment: seed all its generators, and take over its normalising
            wrappers.
        critic_net_arch: The widths of the hidden layers of critics, if those differ from `net_arch`; or `none`.
            Default: none.
        critic_warm_up: Updates at the start after which the policy is put back, so that only its critics learn.
            Default: 0.
        cuda_graphs: On CUDA, replay updates as captured graphs.
        device: `auto`, which is `cpu`, or `cuda` or `metal`.
        ent_coef: The temperature (α), or `auto` to learn it. Default: 0.2.
        env_copies: Whether copies of a `gym:` environment can be `shared` in a process, need `separate` ones, or must
            be `single`; `auto` tries them.
        env_seed: The seed of whatever a `gym:` environment draws while it is constructed; `auto` is the run's.
        features_dim: The width of a layer of ReLUs after each image's convolutions, before it joins any other parts; or
            `none`. Default: none.
        frame_stack: How many consecutive observations the networks see. Default: 1.
        her: Also store each episode as if it had aimed at what it achieved; `auto` does wherever the environment has
            goals. Default: auto.
        her_goals: The other goals that each step is stored with. Default: 4.
        her_strategy: Which of its episode's steps achieved them: `future`, `final` or `episode`. Default: future.
        importance_exponent: The importance weights' exponent (β) at the start. It rises to 1 by the end. Default: 0.4.
        initial_ent_coef: Where a learned temperature starts. Default: 1.0.
        layer_norm: Normalise each hidden layer's outputs before its activation; a convolution's, over each pixel's
            channels. Default: False.
        n_envs: Environments that are stepped together.
        n_steps: The most rewards summed into one target. Default: 1.
        net_arch: The widths of the hidden dense layers. Default: [256, 256].
        noise_correlation: The correlation of continuous exploration noise from one step to the next. Default: 0.0.
        normalize: `auto` makes learning the same in any units of observations and rewards; `true` does as
            `VecNormalize`, to images too. Default: False.
        priority_epsilon: Added to each proportional priority. Default: 1e-06.
        priority_exponent: How strongly priorities count (α), from 0 to 1. Default: 0.6.
        random_warm_up: Take those steps at random, or else as the policy explores. Default: True.
        replay: How transitions are drawn: `uniform`, `proportional` or `rank`. Default: uniform.
        seed: The root of all random streams.
        stem: The convolutions that read an image: `auto`, `atari`, `small`, `grid` or `flat`. Default: auto.
        target_entropy: The entropy that a learned temperature aims for; `auto` is −dim(A), or half of ln(actions).
            Default: auto.
        target_update_interval: Updates between moves of the target network. Default: 1.
        tether: Further updates in which its actions may differ from the first ones by a distance that grows to 1; or
            `none`. Default: none.
        threads: The most threads, and Python workers, to use; `auto` is one for each core. Results do not depend on it.
        train_freq_unit: Which of those: `step` or `episode`. Default: step.
        warm_up_repetition: The chance that a random action repeats the one before, which carries the warm-up further.
            Default: 0.0.
        policy_kwargs: `net_arch`, `activation_fn` and the like, as in Stable-Baselines3.
        verbose: 1 prints each row of the logs.
        tensorboard_log: The folder for event files.
        stats_window_size: The episodes that logged means are over.
        preset: `none` for Stable-Baselines3's defaults, or the name of one of Tallow's presets.
        env_args: Arguments for an ID or a function.
        masks_in_info: Whether to look for masks in `info["action_mask"]` too.
        """

class TD3(Model):
    """Twin delayed DDPG, for continuous actions. It explores only with `action_noise` or `noise_std`."""

    def __init__(
        self,
        policy: Any,
        env: Any,
        learning_rate: float | str | Callable[[float], float] = ...,
        buffer_size: int = ...,
        learning_starts: int = ...,
        batch_size: int = ...,
        tau: float = ...,
        gamma: float = ...,
        train_freq: int | tuple[int, str] = ...,
        gradient_steps: int = ...,
        *,
        action_noise: Any = ...,
        activation: Literal["identity", "relu", "tanh", "leaky_relu", "elu", "silu", "gelu"] = ...,
        adapt_env: bool = ...,
        critic_net_arch: Sequence[int] | None = ...,
        critic_warm_up: int = ...,
        cuda_graphs: bool = ...,
        device: Any = ...,
        env_copies: Literal["auto", "shared", "separate", "single"] = ...,
        env_seed: int | Literal["auto"] = ...,
        features_dim: int | None = ...,
        frame_stack: int = ...,
        her: bool | Literal["auto"] = ...,
        her_goals: int = ...,
        her_strategy: Literal["future", "final", "episode"] = ...,
        importance_exponent: float = ...,
        layer_norm: bool = ...,
        n_envs: int = ...,
        n_steps: int = ...,
        net_arch: Sequence[int] | Mapping[str, Any] = ...,
        noise_correlation: float = ...,
        noise_std: float = ...,
        normalize: bool | Literal["auto"] = ...,
        policy_delay: int = ...,
        priority_epsilon: float = ...,
        priority_exponent: float = ...,
        random_warm_up: bool = ...,
        replay: Literal["uniform", "proportional", "rank"] = ...,
        seed: int | None = ...,
        stem: Literal["auto", "atari", "small", "grid", "flat"] = ...,
        target_noise_clip: float = ...,
        target_policy_noise: float = ...,
        tether: int | None = ...,
        threads: int | Literal["auto"] = ...,
        train_freq_unit: Literal["step", "episode"] = ...,
        warm_up_repetition: float = ...,
        policy_kwargs: Mapping[str, Any] | None = ...,
        verbose: int = ...,
        tensorboard_log: str | None = ...,
        stats_window_size: int = ...,
        preset: str = ...,
        env_args: Mapping[str, Any] | None = ...,
        masks_in_info: bool = ...,
        **others: Any,
    ) -> None:
        """
        learning_rate: Adam's step size: a number, or `lin_X` to fall from X to 0. Default: 0.001.
        buffer_size: The most transitions kept, over all environments. Default: 1000000.
        learning_starts: Environment steps before learning begins. Default: 100.
        batch_size: Transitions in one update. Default: 256.
        tau: The Polyak rate of target networks; 1 copies them. Default: 0.005.
        gamma: The discount for each step. Default: 0.99.
        train_freq: Vector steps, or episodes, between rounds of updates. Default: 1.
        gradient_steps: Updates in each round; -1 for one per environment step. Default: 1.
        action_noise: Noise that is added to continuous actions, as `{mean=[0], sigma=[0.1], pull=1}`; or `none`.
            Default: none.
        activation: The function after each hidden dense layer: `relu`, `tanh`, `leaky_relu`, `elu`, `silu` or `gelu`.
            Default: relu.
        adapt_env: Let Tallow adapt a `gym:` environment: seed all its generators, and take over its normalising
            wrappers.
        critic_net_arch: The widths of the hidden layers of critics, if those differ from `net_arch`; or `none`.
            Default: none.
        critic_warm_up: Updates at the start after which the policy is put back, so that only its critics learn.
            Default: 0.
        cuda_graphs: On CUDA, replay updates as captured graphs.
        device: `auto`, which is `cpu`, or `cuda` or `metal`.
        env_copies: Whether copies of a `gym:` environment can be `shared` in a process, need `separate` ones, or must
            be `single`; `auto` tries them.
        env_seed: The seed of whatever a `gym:` environment draws while it is constructed; `auto` is the run's.
        features_dim: The width of a layer of ReLUs after each image's convolutions, before it joins any other parts; or
            `none`. Default: none.
        frame_stack: How many consecutive observations the networks see. Default: 1.
        her: Also store each episode as if it had aimed at what it achieved; `auto` does wherever the environment has
            goals. Default: auto.
        her_goals: The other goals that each step is stored with. Default: 4.
        her_strategy: Which of its episode's steps achieved them: `future`, `final` or `episode`. Default: future.
        importance_exponent: The importance weights' exponent (β) at the start. It rises to 1 by the end. Default: 0.4.
        layer_norm: Normalise each hidden layer's outputs before its activation; a convolution's, over each pixel's
            channels. Default: False.
        n_envs: Environments that are stepped together.
        n_steps: The most rewards summed into one target. Default: 1.
        net_arch: The widths of the hidden dense layers. Default: [400, 300].
        noise_correlation: The correlation of exploration noise from one step to the next. Default: 0.0.
        noise_std: The standard deviation of exploration noise. Default: 0.0.
        normalize: `auto` makes learning the same in any units of observations and rewards; `true` does as
            `VecNormalize`, to images too. Default: False.
        policy_delay: Critic updates for each update of the actor and the targets. Default: 2.
        priority_epsilon: Added to each proportional priority. Default: 1e-06.
        priority_exponent: How strongly priorities count (α), from 0 to 1. Default: 0.6.
        random_warm_up: Take those steps at random, or else as the policy explores. Default: True.
        replay: How transitions are drawn: `uniform`, `proportional` or `rank`. Default: uniform.
        seed: The root of all random streams.
        stem: The convolutions that read an image: `auto`, `atari`, `small`, `grid` or `flat`. Default: auto.
        target_noise_clip: The largest size of that noise. Default: 0.5.
        target_policy_noise: The standard deviation of the noise on the target action. Default: 0.2.
        tether: Further updates in which its actions may differ from the first ones by a distance that grows to 1; or
            `none`. Default: none.
        threads: The most threads, and Python workers, to use; `auto` is one for each core. Results do not depend on it.
        train_freq_unit: Which of those: `step` or `episode`. Default: step.
        warm_up_repetition: The chance that a random action repeats the one before, which carries the warm-up further.
            Default: 0.0.
        policy_kwargs: `net_arch`, `activation_fn` and the like, as in Stable-Baselines3.
        verbose: 1 prints each row of the logs.
        tensorboard_log: The folder for event files.
        stats_window_size: The episodes that logged means are over.
        preset: `none` for Stable-Baselines3's defaults, or the name of one of Tallow's presets.
        env_args: Arguments for an ID or a function.
        masks_in_info: Whether to look for masks in `info["action_mask"]` too.
        """

class XQC(Model):
    """Soft actor-critic with normalised, distributional critics, for continuous actions. It needs few steps."""

    def __init__(
        self,
        policy: Any,
        env: Any,
        learning_rate: float | str | Callable[[float], float] = ...,
        buffer_size: int = ...,
        learning_starts: int = ...,
        batch_size: int = ...,
        tau: float = ...,
        gamma: float = ...,
        train_freq: int | tuple[int, str] = ...,
        gradient_steps: int = ...,
        *,
        action_noise: Any = ...,
        activation: Literal["identity", "relu", "tanh", "leaky_relu", "elu", "silu", "gelu"] = ...,
        adapt_env: bool = ...,
        atoms: int = ...,
        critic_net_arch: Sequence[int] | None = ...,
        critic_warm_up: int = ...,
        cuda_graphs: bool = ...,
        device: Any = ...,
        ent_coef: float | str = ...,
        env_copies: Literal["auto", "shared", "separate", "single"] = ...,
        env_seed: int | Literal["auto"] = ...,
        features_dim: int | None = ...,
        frame_stack: int = ...,
        her: bool | Literal["auto"] = ...,
        her_goals: int = ...,
        her_strategy: Literal["future", "final", "episode"] = ...,
        importance_exponent: float = ...,
        initial_ent_coef: float = ...,
        layer_norm: bool = ...,
        n_envs: int = ...,
        n_steps: int = ...,
        net_arch: Sequence[int] | Mapping[str, Any] = ...,
        noise_correlation: float = ...,
        normalize: bool | Literal["auto"] = ...,
        policy_delay: int = ...,
        priority_epsilon: float = ...,
        priority_exponent: float = ...,
        random_warm_up: bool = ...,
        replay: Literal["uniform", "proportional", "rank"] = ...,
        seed: int | None = ...,
        stem: Literal["auto", "atari", "small", "grid", "flat"] = ...,
        target_entropy: float | Literal["auto"] = ...,
        tether: int | None = ...,
        threads: int | Literal["auto"] = ...,
        train_freq_unit: Literal["step", "episode"] = ...,
        value_bound: float = ...,
        warm_up_repetition: float = ...,
        policy_kwargs: Mapping[str, Any] | None = ...,
        verbose: int = ...,
        tensorboard_log: str | None = ...,
        stats_window_size: int = ...,
        preset: str = ...,
        env_args: Mapping[str, Any] | None = ...,
        masks_in_info: bool = ...,
        **others: Any,
    ) -> None:
        """
        learning_rate: Adam's step size: a number, or `lin_X` to fall from X to 0. Default: 0.001.
        buffer_size: The most transitions kept, over all environments. Default: 1000000.
        learning_starts: Environment steps before learning begins. Default: 5000.
        batch_size: Transitions in one update. Default: 128.
        tau: The Polyak rate of target networks; 1 copies them. Default: 0.005.
        gamma: The discount for each step. Default: 0.99.
        train_freq: Vector steps, or episodes, between rounds of updates. Default: 1.
        gradient_steps: Updates in each round; -1 for one per environment step. Default: 1.
        action_noise: Noise that is added to continuous actions, as `{mean=[0], sigma=[0.1], pull=1}`; or `none`.
            Default: none.
        activation: The function after each hidden dense layer: `relu`, `tanh`, `leaky_relu`, `elu`, `silu` or `gelu`.
            Default: relu.
        adapt_env: Let Tallow adapt a `gym:` environment: seed all its generators, and take over its normalising
            wrappers.
        atoms: The number of returns to which a critic gives a chance. Default: 51.
        critic_net_arch: The widths of the hidden layers of critics, if those differ from `net_arch`; or `none`.
            Default: none.
        critic_warm_up: Updates at the start after which the policy is put back, so that only its critics learn.
            Default: 0.
        cuda_graphs: On CUDA, replay updates as captured graphs.
        device: `auto`, which is `cpu`, or `cuda` or `metal`.
        ent_coef: The temperature (α), or `auto` to learn it. Default: auto.
        env_copies: Whether copies of a `gym:` environment can be `shared` in a process, need `separate` ones, or must
            be `single`; `auto` tries them.
        env_seed: The seed of whatever a `gym:` environment draws while it is constructed; `auto` is the run's.
        features_dim: The width of a layer of ReLUs after each image's convolutions, before it joins any other parts; or
            `none`. Default: none.
        frame_stack: How many consecutive observations the networks see. Default: 1.
        her: Also store each episode as if it had aimed at what it achieved; `auto` does wherever the environment has
            goals. Default: auto.
        her_goals: The other goals that each step is stored with. Default: 4.
        her_strategy: Which of its episode's steps achieved them: `future`, `final` or `episode`. Default: future.
        importance_exponent: The importance weights' exponent (β) at the start. It rises to 1 by the end. Default: 0.4.
        initial_ent_coef: Where a learned temperature starts. Default: 0.01.
        layer_norm: Normalise each hidden layer's outputs before its activation; a convolution's, over each pixel's
            channels. Default: False.
        n_envs: Environments that are stepped together.
        n_steps: The most rewards summed into one target. Default: 1.
        net_arch: The widths of the hidden dense layers. Default: [128, 128].
        noise_correlation: The correlation of continuous exploration noise from one step to the next. Default: 0.0.
        normalize: `auto` makes learning the same in any units of observations and rewards; `true` does as
            `VecNormalize`, to images too. Default: False.
        policy_delay: Updates of the critics for each one of the actor and the temperature. Default: 3.
        priority_epsilon: Added to each proportional priority. Default: 1e-06.
        priority_exponent: How strongly priorities count (α), from 0 to 1. Default: 0.6.
        random_warm_up: Take those steps at random, or else as the policy explores. Default: True.
        replay: How transitions are drawn: `uniform`, `proportional` or `rank`. Default: uniform.
        seed: The root of all random streams.
        stem: The convolutions that read an image: `auto`, `atari`, `small`, `grid` or `flat`. Default: auto.
        target_entropy: The entropy that a learned temperature aims for; `auto` is −dim(A) / 2. Default: auto.
        tether: Further updates in which its actions may differ from the first ones by a distance that grows to 1; or
            `none`. Default: none.
        threads: The most threads, and Python workers, to use; `auto` is one for each core. Results do not depend on it.
        train_freq_unit: Which of those: `step` or `episode`. Default: step.
        value_bound: The largest of those, in scaled rewards. The smallest is its negative. Default: 5.0.
        warm_up_repetition: The chance that a random action repeats the one before, which carries the warm-up further.
            Default: 0.0.
        policy_kwargs: `net_arch`, `activation_fn` and the like, as in Stable-Baselines3.
        verbose: 1 prints each row of the logs.
        tensorboard_log: The folder for event files.
        stats_window_size: The episodes that logged means are over.
        preset: `none` for Stable-Baselines3's defaults, or the name of one of Tallow's presets.
        env_args: Arguments for an ID or a function.
        masks_in_info: Whether to look for masks in `info["action_mask"]` too.
        """
