#!/usr/bin/env bash
# Saves the samples of a new format version, once: record.sh PROGRAM VERSION. The program needs Gymnasium.
set -euo pipefail
program=$(realpath "$1") version=$2
cd "$(dirname "$0")"
mkdir "$version"
export PYTHONDONTWRITEBYTECODE=1

sample() {
    local run=$version/$1 algorithm=$2 env=$3 settings=()
    for setting in net_arch=[4] eval_freq=0 log_freq=0 "${@:4}"; do
        [[ $setting == --* ]] && settings+=("$setting") || settings+=(--set "$setting")
    done
    "$program" train "$algorithm" "$env" --preset none --steps 120 "${settings[@]}" --out "$run"
    "$program" eval "$run/policy.safetensors" --env "$env" --json >"$run/scores.json"
    cp -r "$run" "$run-continued"
    "$program" resume "$run-continued" --steps 200
    cp "$run-continued/policy.safetensors" "$run/continued.safetensors"
    rm -r "$run-continued" "$run"/{summary.json,.lock}
}

replay=(buffer_size=30 batch_size=4 learning_starts=50)
sample dqn dqn CartPole-v1 "${replay[@]}" quantiles=3 dueling=true layer_norm=true replay=proportional n_steps=3
sample mdqn mdqn Catch-v0 "${replay[@]}" frame_stack=2 stem=flat replay=rank
sample pqn pqn Acrobot-v1 n_envs=2 n_steps=25 batch_size=10 normalize=auto
sample reinforce reinforce CartPole-v1 batch_size=20 activation=silu
sample a2c a2c Pendulum-v1 recurrent=gru recurrent_size=3 gaussian_head=softplus normalize=true
sample ppo ppo Pendulum-v1 recurrent=lstm recurrent_size=3 n_steps=50 batch_size=25 n_epochs=2 normalize=auto
sample sac sac Pendulum-v1 "${replay[@]}" normalize=auto critic_warm_up=10 tether=9000 noise_correlation=0.5
sample sac-v sac-v CartPole-v1 "${replay[@]}"
sample td3 td3 Pendulum-v1 "${replay[@]}" 'action_noise={mean=[0],sigma=[0.1],pull=0.2}'
sample xqc xqc Pendulum-v1 "${replay[@]}" atoms=5
sample gym-parts ppo gym:stored:Cue --env-arg=shown=parts n_envs=2 n_steps=25 batch_size=25 n_epochs=2 features_dim=3
sample gym-board dqn gym:stored:Cue --env-arg=shown=board "${replay[@]}"
