//! Entries of `zoo.yml`, against what RL Zoo's `ExperimentManager` does with their keys.

use tallow_sb3::{Result, Table, ZooEntry, ZooFile};

fn entry(algorithm: &str, env: &str) -> Result<ZooEntry> {
    ZooFile::parse(include_bytes!("zoo.yml"))?.entry(algorithm, env)
}

#[track_caller]
fn assert_has(table: &Table, expected: &str) {
    for (key, value) in expected.replace(';', "\n").parse::<Table>().unwrap() {
        assert_eq!(table.get(&key), Some(&value), "{key}");
    }
}

#[test]
fn an_environment_gets_its_own_entry_or_else_the_one_for_its_kind() {
    let expected = [
        ("CartPole-v1", "CartPole-v1"),
        ("gym:package:CartPole-v1", "CartPole-v1"),
        ("atari:Breakout", "BreakoutNoFrameskip-v4"),
        ("atari:Pong", "atari"),
        ("gym:Other-v0", "default"),
    ];
    for (env, name) in expected {
        assert_eq!(entry("ppo", env).unwrap().notices, [format!("using RL Zoo's entry `{name}`")]);
    }
    let error = ZooFile::parse(b"Maze-v1: {gamma: 0.5}").unwrap().entry("ppo", "gym:Maze-v2").unwrap_err();
    assert!(error.to_string().contains("the nearest valid one is `Maze-v1`"));
}

#[test]
fn keys_become_settings() {
    assert_has(
        &entry("ppo", "Acrobot-v1").unwrap().settings,
        "steps=200.0; n_steps=25; learning_rate='lin_2e-3'; normalize=true; frame_stack=2; ortho_init=false; \
         log_std_init=-1.5; activation='elu'; net_arch=[8.0]; critic_net_arch=[6.0,7.0]; stem='flat'",
    );
    let noisy = entry("td3", "gym:Noisy-v0").unwrap();
    assert_has(
        &noisy.settings,
        "noise_std=0.0; action_noise={mean=[0.0],sigma=[0.2],pull=0.0015}; train_freq=3; train_freq_unit='episode'",
    );
    assert_has(&noisy.env_args, "g=9.5; goal='None'");
    let blur = r#"tools.wrappers:Blur(options={"mode": "it's", "soft": True}, sizes=[1, 2])"#;
    assert_eq!(noisy.wrappers, ["gymnasium.wrappers:ClipAction()", blur]);
}

#[test]
fn atari_preprocessing_goes_to_the_emulator() {
    let pong = entry("a2c", "atari:Pong").unwrap();
    assert_has(&pong.env_args, "frame_stack=3; repeat_action_probability=0.25");
    assert_has(
        &pong.settings,
        "stem='atari'; features_dim=512; net_arch=[]; optimizer='rmsprop_tf'; optimizer_epsilon=1e-4",
    );
    assert!(pong.wrappers.is_empty() && !pong.settings.contains_key("frame_stack"));
    assert!(entry("a2c", "gym:ALE/Pong-v5").unwrap_err().to_string().contains("atari:GAME"));
}

#[test]
fn gsde_is_replaced_with_a_line_that_says_so() {
    let (sac, ppo) = (entry("sac", "Pendulum-v1").unwrap(), entry("ppo", "Pendulum-v1").unwrap());
    assert_has(&sac.settings, "noise_correlation=0.875");
    assert!(sac.notices[1].contains("noise_correlation=0.875") && ppo.notices[1].contains("independent noise"));
    assert!(!ppo.settings.contains_key("log_std_init"));
}

#[test]
fn every_key_that_is_lacking_is_named_and_code_is_refused() {
    let error = entry("ppo", "Goals-v0").unwrap_err().to_string();
    for key in ["LinearPolicy", "norm_reward", "replay_buffer_class", "n_lstm_layers", "activation_fn"] {
        assert!(error.contains(key), "{error}");
    }
    assert!(entry("ppo", "Code-v0").unwrap_err().to_string().contains("`policy_kwargs` is never run"));
}

#[test]
fn recurrent_policies_and_hindsight_become_settings() {
    let file = ZooFile::parse(include_bytes!("zoo.yml")).unwrap();
    for (algorithm, env, expected) in [
        ("ppo", "Remembering-v0", "recurrent='lstm'; recurrent_size=64.0; n_steps=32; batch_size=128"),
        ("sac", "Reaching-v0", "her=true; her_goals=2.0; her_strategy='final'"),
    ] {
        let settings = file.entry(algorithm, env).unwrap().settings;
        for (key, value) in expected.replace(';', "\n").parse::<toml::Table>().unwrap() {
            assert_eq!(settings[&key], value, "{key}");
        }
    }
}
