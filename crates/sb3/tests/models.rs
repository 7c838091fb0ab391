//! Converted models against Stable-Baselines3's predictions, and against the worker's description of their spaces.

mod support;

use support::{Case, FILES, assert_close};
use tallow_core::{Obs, Space};
use tallow_policy::{Factor, bundle};
use tallow_sb3::{Model, SavedModel, Table};

#[test]
fn every_policy_acts_as_its_model_predicts() {
    assert_eq!(Case::all().count(), 22);
    Case::all().for_each(|case| case.assert_acts_alike(&mut case.model().policy));
}

#[test]
fn the_file_alone_gives_the_spaces_that_the_worker_describes() {
    for case in Case::all().filter(|case| !case.is_stacked()) {
        assert_eq!(case.saved().convert(None).unwrap().spaces, case.spaces, "{}", case.name);
    }
}

#[test]
fn actions_spread_as_far_as_the_models() {
    let case = Case::named("ppo");
    let deviations: Vec<_> = case.model().policy.deviations_mut().map(|deviation| *deviation).collect();
    assert_close(&[3.1 * deviations[0], 0.3 * deviations[1]], &case.rows[0].deviations, "ppo");

    let case = Case::named("sac");
    let (mut policy, (floats, _)) = (case.model().policy, case.rows[0].blocks(&case.spaces));
    assert_eq!(policy.head().factors(), [Factor::Squashed { width: 2 }]);
    let output = policy.outputs(Obs::Floats(&floats)).unwrap().next().unwrap();
    assert_close(&[output[2].exp(), output[3].exp()], &case.rows[0].deviations, "sac");
}

#[test]
fn hyperparameters_become_settings() {
    let expected = [
        (
            "ppo",
            "ppo",
            "gamma=0.5; n_steps=8; max_grad_norm='none'; learning_rate='lin_0.01'; clip_range=0.3; net_arch=[5]; \
             critic_net_arch=[3,4]; activation='gelu'; normalize=true",
        ),
        ("masked", "ppo", "clip_range=0.2; activation='tanh'; normalize=false"),
        ("a2c", "a2c", "optimizer='rmsprop_tf'; optimizer_epsilon=1e-3"),
        ("flat-board", "a2c", "optimizer='rmsprop'; optimizer_epsilon=1e-5; stem='flat'"),
        ("dqn", "dqn", "train_freq=7.0; train_freq_unit='step'; activation='relu'"),
        ("sac", "sac", "ent_coef='auto'; initial_ent_coef=0.25; target_entropy=-2.0"),
        ("sac-sde", "sac", "ent_coef=0.1; noise_correlation=0.75"),
        (
            "td3",
            "td3",
            "train_freq_unit='episode'; noise_std=0.0; action_noise={mean=[0.0,0.0],sigma=[0.1,0.2],pull=0.0015}",
        ),
        ("ddpg", "td3", "policy_delay=1; target_noise_clip=0.0"),
        ("stacked", "ppo", "frame_stack=3"),
        ("cnn", "ppo", "stem='atari'; features_dim=8; shared_stem=false"),
    ];
    for (name, algorithm, settings) in expected {
        let model = Case::named(name).model();
        assert_eq!(model.algorithm, algorithm);
        for (key, value) in settings.replace(';', "\n").parse::<Table>().unwrap() {
            assert_eq!(model.settings[&key], value, "{key} of {name}");
        }
    }
    let recurrent = SavedModel::parse(&FILES["recurrent.zip"]).unwrap().convert(None).unwrap().settings;
    assert_eq!((&recurrent["recurrent"], &recurrent["recurrent_size"]), (&"lstm".into(), &1.into()));
    assert_eq!(Case::named("ppo").model().env_steps, 16);
    assert_close(&Case::named("sac").model().parameters["temperature"]["log_ent_coef"].values, &[0.25_f32.ln()], "α");
}

#[test]
fn what_is_dropped_is_named() {
    let expected = [
        ("ppo-bits", "`learning_rate` is dropped"),
        ("ppo-sde", "`use_sde`"),
        ("sac-sde", "`clip_mean`"),
        ("sac", "critics but the first two"),
        ("dqn", "`clip_obs=1.5`"),
        ("stacked", "`VecFrameStack`"),
        ("parts", "standardises the part \"a\""),
    ];
    for (name, words) in expected {
        let notices = Case::named(name).model().notices;
        assert!(notices.iter().any(|notice| notice.contains(words)), "{name}: {notices:?}");
    }
    for name in ["a2c", "masked", "td3", "ddpg", "cnn", "cnn-frames"] {
        assert_eq!(Case::named(name).model().notices, [""; 0], "{name}");
    }
    let unnormalized = SavedModel::parse(&FILES["ppo.zip"]).unwrap().convert(None).unwrap();
    assert!(unnormalized.notices[0].contains("trained under VecNormalize"));
    let apart = SavedModel::parse(&FILES["apart.zip"]).unwrap().convert(None).unwrap();
    assert!(apart.notices[1].contains("the critic is dropped"));
    assert!(!apart.parameters["policy"].keys().any(|name| name.starts_with("critic")));
}

#[test]
fn what_would_act_differently_is_refused_by_name() {
    let expected = [
        ("tqc", "TQCPolicy"),
        ("custom", "`features_extractor_class` \"__main__.Custom\""),
        ("softplus", "Softplus"),
        ("start", "`start`"),
        ("sees-mask", "the observation's mask"),
        ("patched", "mlp_extractor.policy_net.1"),
    ];
    for (name, words) in expected {
        let outcome = SavedModel::parse(&FILES[&format!("{name}.zip")]).and_then(|saved| saved.convert(None));
        let error = outcome.unwrap_err().to_string();
        assert!(error.contains(words), "{name}: {error}");
    }
}

#[test]
fn another_environment_or_other_statistics_are_refused() {
    let refusal = |name: &str, change: fn(&mut tallow_core::Spaces)| {
        let mut case = Case::named(name);
        change(&mut case.spaces);
        case.saved().convert(Some(&case.spaces)).unwrap_err().to_string()
    };
    assert!(refusal("sac", |spaces| spaces.action = Space::bounded(2, -1.0, 1.0)).contains("the model's actions are"));
    assert!(refusal("sac", |spaces| spaces.obs = Space::bounded(2, -1.0, 1.0)).contains("continuous(2) there"));
    assert!(refusal("a2c", |spaces| spaces.obs = Space::MultiDiscrete(vec![4, 3])).contains("[4, 3]"));
    assert!(refusal("flat-parts", |spaces| spaces.presentation.obs[0].name = Some("x".into())).contains("lacks"));

    for statistics in ["dqn.pkl", "parts.pkl"] {
        let saved = Case::named("ppo").saved().with_vecnormalize_bytes(&FILES[statistics]).unwrap();
        assert!(saved.convert(None).unwrap_err().to_string().contains("other observations"));
    }
}
