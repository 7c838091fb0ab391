default:
  n_timesteps: !!float 3e2
  policy: 'MlpPolicy'

atari:
  env_wrapper:
    - stable_baselines3.common.atari_wrappers.AtariWrapper:
        action_repeat_probability: 0.25
  frame_stack: 3
  policy: 'CnnPolicy'
  policy_kwargs: "dict(optimizer_class=RMSpropTFLike, optimizer_kwargs=dict(eps=1e-4))"

BreakoutNoFrameskip-v4:
  policy: 'CnnPolicy'

CartPole-v1: &small
  n_timesteps: !!float 2e2
  n_envs: 2
  n_steps: 50
  learning_rate: lin_2e-3
  normalize: "{'norm_obs': True, 'norm_reward': True}"
  frame_stack: 2
  policy_kwargs: "dict(ortho_init=False, log_std_init=-1.5,
                       activation_fn=nn.ELU,
                       net_arch=dict(pi=[8], vf=(6, 7)),
                  )"

Acrobot-v1:
  <<: *small
  n_steps: 25

Pendulum-v1:
  use_sde: True
  sde_sample_freq: 8
  policy_kwargs:
    log_std_init: -3

Noisy-v0:
  noise_type: 'ornstein-uhlenbeck'
  noise_std: 2
  train_freq: [3, "episode"]
  env_kwargs: {g: 9.5, goal: null}
  env_wrapper:
    - gymnasium.wrappers.ClipAction
    - tools.wrappers.Blur:
        sizes: [1, 2]
        options: {mode: "it's", soft: true}

Goals-v0:
  policy: 'LinearPolicy'
  normalize: {norm_reward: false}
  replay_buffer_class: OwnBuffer
  policy_kwargs: "dict(n_lstm_layers=2, activation_fn=nn.Mish)"

Code-v0:
  policy_kwargs: "__import__('os').mkdir('code-was-run')"

Remembering-v0:
  policy: 'MlpLstmPolicy'
  n_steps: 32
  policy_kwargs: "dict(lstm_hidden_size=64, enable_critic_lstm=True)"

Reaching-v0:
  policy: 'MultiInputPolicy'
  replay_buffer_class: HerReplayBuffer
  replay_buffer_kwargs: "dict(goal_selection_strategy='final', n_sampled_goal=2)"
