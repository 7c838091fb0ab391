//! The settings in a saved model's attributes.

use serde_json::{Value, json};
use tallow_core::Result;

use crate::algorithm::{Algorithm, PolicyClass};
use crate::attributes::Attributes;
use crate::settings::Settings;

/// The attributes that are Tallow's settings as they stand.
fn plain_keys(algorithm: Algorithm) -> impl Iterator<Item = &'static str> {
    let family: &[_] = match algorithm.is_on_policy() {
        true => &["gae_lambda", "ent_coef", "vf_coef", "max_grad_norm", "normalize_advantage"],
        false => &["buffer_size", "batch_size", "learning_starts", "tau", "gradient_steps"],
    };
    let own: &[_] = match algorithm {
        Algorithm::A2c => &[],
        Algorithm::Ppo => &["batch_size", "n_epochs", "target_kl"],
        Algorithm::Dqn => &[
            "target_update_interval",
            "max_grad_norm",
            "exploration_fraction",
            "exploration_initial_eps",
            "exploration_final_eps",
        ],
        Algorithm::Sac => &["ent_coef", "target_entropy", "target_update_interval"],
        Algorithm::Td3 => &["policy_delay", "target_policy_noise", "target_noise_clip"],
    };
    ["gamma", "n_envs", "n_steps"].iter().chain(family).chain(own).copied()
}

/// Whatever Tallow has no setting for is dropped with a notice, as none of it changes how the policy acts.
pub fn read(attributes: &Attributes, class: PolicyClass) -> Result<Settings> {
    let mut settings = Settings::new(class.algorithm, class.extractor);
    for key in plain_keys(class.algorithm).filter(|key| attributes.has(key)) {
        settings.argument(key, &attributes.get(key)?);
    }
    for key in ["learning_rate", "clip_range", "clip_range_vf"].into_iter().filter(|key| !attributes.is_none(key)) {
        match schedule(&attributes.get(key)?) {
            Some(value) => settings.set(key, value),
            None => settings.lacking.push(key.into()),
        }
    }
    if class.algorithm.is_on_policy() {
        // A2C lists its RMSprop in `policy_kwargs`.
        settings.set("optimizer", "adam");
    } else {
        off_policy(attributes, &mut settings)?;
    }
    let uses_sde = attributes.get("use_sde")? == true;
    if uses_sde {
        settings.replace_sde(&attributes.get("sde_sample_freq")?);
    }
    let mut kwargs = attributes.get("policy_kwargs")?;
    // The parameters account for these.
    let kept = ["features_extractor_class", "normalize_images", "n_critics", "squash_output"];
    kwargs.as_object_mut().into_iter().for_each(|kwargs| kwargs.retain(|key, _| !kept.contains(&key.as_str())));
    settings.policy_kwargs(&kwargs, uses_sde)?;
    for key in std::mem::take(&mut settings.lacking) {
        let key = key.escape_debug();
        settings.notice(format!("this `{key}` is dropped: further training uses Tallow's default"));
    }
    Ok(settings)
}

fn off_policy(attributes: &Attributes, settings: &mut Settings) -> Result<()> {
    let frequency = &attributes.get("train_freq")?["args"];
    settings.argument("train_freq", &json!([frequency[0], frequency[1]["args"][0]]));
    match attributes.get("replay_buffer_class")?.as_str() {
        Some("stable_baselines3.her.her_replay_buffer.HerReplayBuffer") => {
            settings.hindsight(&attributes.get("replay_buffer_kwargs")?)?;
        }
        Some(class) if !class.starts_with("stable_baselines3.common.buffers.") => {
            settings.lacking.push("replay_buffer_class".into());
        }
        _ => settings.set("her", false),
    }
    let noise = attributes.get("action_noise")?;
    let noise = noise.get("_base_noise").unwrap_or(&noise);
    let numbers = |key: &str| noise[key].as_array()?.iter().map(Value::as_f64).collect::<Option<Vec<_>>>();
    match (noise["class"].as_str(), numbers("_mu").zip(numbers("_sigma"))) {
        (None, _) => {}
        (Some("NormalActionNoise"), Some((mean, sigma))) => settings.action_noise(&mean, &sigma, None),
        (Some("OrnsteinUhlenbeckActionNoise"), Some((mean, sigma))) => {
            settings.action_noise(&mean, &sigma, noise["_theta"].as_f64().zip(noise["_dt"].as_f64()));
        }
        _ => settings.lacking.push("action_noise".into()),
    }
    Ok(())
}

/// A constant, or a linear fall to 0. Any other schedule is code.
fn schedule(value: &Value) -> Option<Value> {
    let linear = |start: &Value| Some(format!("lin_{}", start.as_f64()?).into());
    match value["class"].as_str() {
        None => value.is_number().then(|| value.clone()),
        Some("FloatSchedule") => schedule(&value["value_schedule"]),
        Some("ConstantSchedule") => schedule(&value["val"]),
        Some("LinearSchedule") if value["end"] == 0.0 && value["end_fraction"] == 1.0 => linear(&value["start"]),
        Some("SimpleLinearSchedule") => linear(&value["initial_value"]),
        // Earlier versions wrap a constant in these closures.
        Some("constant_fn.<locals>.func" | "get_schedule_fn.<locals>.<lambda>") => schedule(&value["args"][0]),
        Some(_) => None,
    }
}
