//! Stable-Baselines3's arguments as Tallow's settings, as far as saved models and RL Zoo's files write them alike.

use serde_json::{Value, json};
use tallow_core::{Result, check};
use tallow_policy::Activation;
use toml::Table;

use crate::algorithm::{Algorithm, Extractor};
use crate::file::brief;

const ACTIVATIONS: [(&str, Activation); 7] = [
    ("Identity", Activation::Identity),
    ("ReLU", Activation::Relu),
    ("Tanh", Activation::Tanh),
    ("LeakyReLU", Activation::LeakyRelu),
    ("ELU", Activation::Elu),
    ("SiLU", Activation::Silu),
    ("GELU", Activation::Gelu),
];
/// The keys of `policy_kwargs` that only shape gSDE's noise.
const SDE_KWARGS: [&str; 5] = ["use_sde", "use_expln", "full_std", "clip_mean", "log_std_init"];
/// The correlation of noise that is held for a whole episode.
const MAX_CORRELATION: f64 = 0.99;

pub struct Settings {
    pub algorithm: Algorithm,
    pub table: Table,
    pub notices: Vec<String>,
    /// The keys for which Tallow has no setting.
    pub lacking: Vec<String>,
}

/// A value as TOML, in which `none` stands for null.
pub fn to_toml(value: &Value, none: &str) -> toml::Value {
    match value {
        Value::Array(values) => toml::Value::Array(values.iter().map(|value| to_toml(value, none)).collect()),
        Value::Object(fields) => {
            toml::Value::Table(fields.iter().map(|(key, value)| (key.clone(), to_toml(value, none))).collect())
        }
        Value::Null => none.into(),
        plain => toml::Value::try_from(plain).unwrap_or_else(|_| plain.to_string().into()),
    }
}

/// Each key of a dictionary, with its value. Null has none.
pub fn fields<'a>(key: &str, value: &'a Value) -> Result<impl Iterator<Item = (&'a str, &'a Value)> + use<'a>> {
    check::require(key, brief(value), value.is_object() || value.is_null(), "a dictionary")?;
    Ok(value.as_object().into_iter().flatten().map(|(key, value)| (key.as_str(), value)))
}

/// The name of a class without its module, unless that is a user's.
fn built_in_name(class: &Value) -> Option<&str> {
    let (module, name) = class.as_str()?.rsplit_once('.').unwrap_or(("torch", class.as_str()?));
    ["torch", "th", "nn", "stable_baselines3"].contains(&module.split('.').next()?).then_some(name)
}

/// The activation of a policy with these `kwargs`, if Tallow has it.
pub fn activation(algorithm: Algorithm, kwargs: &Value) -> Option<Activation> {
    if kwargs["activation_fn"].is_null() {
        return Some(if algorithm.is_on_policy() { Activation::Tanh } else { Activation::Relu });
    }
    let name = built_in_name(&kwargs["activation_fn"])?;
    ACTIVATIONS.iter().find(|(known, _)| *known == name).map(|(_, activation)| *activation)
}

impl Settings {
    /// Stable-Baselines3's defaults for a policy with this `extractor`, where Tallow's may differ.
    pub fn new(algorithm: Algorithm, extractor: Extractor) -> Self {
        let mut settings = Self { algorithm, table: Table::new(), notices: Vec::new(), lacking: Vec::new() };
        let net_arch: &[usize] = match (algorithm, extractor) {
            (Algorithm::Sac, _) | (Algorithm::Td3, Extractor::NatureCnn) => &[256, 256],
            (Algorithm::Td3, _) => &[400, 300],
            (_, Extractor::NatureCnn) => &[],
            _ => &[64, 64],
        };
        settings.set("net_arch", net_arch);
        match extractor {
            Extractor::Flatten => settings.set_all(json!({"stem": "flat", "features_dim": null})),
            Extractor::NatureCnn => settings.set_all(json!({"stem": "atari", "features_dim": 512})),
            Extractor::Combined => {}
        }
        match algorithm {
            Algorithm::A2c | Algorithm::Ppo => settings.set("shared_trunk", false),
            Algorithm::Td3 => settings.set("noise_std", 0.0),
            Algorithm::Dqn | Algorithm::Sac => {}
        }
        settings
    }

    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.table.insert(key.into(), to_toml(&value.into(), "none"));
    }

    fn set_all(&mut self, values: Value) {
        values.as_object().into_iter().flatten().for_each(|(key, value)| self.set(key, value.clone()));
    }

    pub fn notice(&mut self, line: impl Into<String>) {
        self.notices.push(line.into());
    }

    /// Takes an argument of the algorithm that has the same name in Tallow.
    pub fn argument(&mut self, key: &str, value: &Value) {
        match (key, value.as_str().and_then(|text| text.strip_prefix("auto_")?.parse::<f64>().ok())) {
            ("ent_coef", Some(initial)) => self.set_all(json!({"ent_coef": "auto", "initial_ent_coef": initial})),
            ("train_freq", _) if value.is_array() => {
                self.set_all(json!({"train_freq": value[0], "train_freq_unit": value[1]}));
            }
            _ => self.set(key, value.clone()),
        }
    }

    /// Asks for hindsight replay, with the arguments of `HerReplayBuffer`.
    pub fn hindsight(&mut self, kwargs: &Value) -> Result<()> {
        self.set("her", true);
        for (key, value) in fields("replay_buffer_kwargs", kwargs)? {
            match (key, value.as_str()) {
                ("n_sampled_goal", _) => self.set("her_goals", value.clone()),
                ("goal_selection_strategy", Some(name)) => self.set("her_strategy", name.to_lowercase()),
                ("copy_info_dict" | "handle_timeout_termination", _) if *value == (key != "copy_info_dict") => {}
                _ => self.lacking.push(format!("replay_buffer_kwargs.{key}")),
            }
        }
        Ok(())
    }

    /// Noise with this `mean` and `sigma`, which is an Ornstein-Uhlenbeck process if it has a rate θ and a time step.
    pub fn action_noise(&mut self, mean: &[f64], sigma: &[f64], process: Option<(f64, f64)>) {
        let (theta, dt) = process.unwrap_or((1.0, 1.0));
        let sigma: Vec<_> = sigma.iter().map(|sigma| sigma * dt.sqrt()).collect();
        self.set("action_noise", json!({"mean": mean, "sigma": sigma, "pull": theta * dt}));
    }

    /// Stands in for gSDE, which holds its noise for `sample_freq` steps or else for a rollout. Call it after `argument`.
    pub fn replace_sde(&mut self, sample_freq: &Value) {
        if self.algorithm != Algorithm::Sac {
            let name = self.algorithm.name();
            return self.notice(format!("gSDE (`use_sde`) is dropped: {name} explores with independent noise"));
        }
        let is_episodic = self.table.get("train_freq_unit").and_then(toml::Value::as_str) == Some("episode");
        let rollout = self.table.get("train_freq").and_then(|steps| steps.clone().try_into().ok()).unwrap_or(1.0);
        let held = sample_freq.as_f64().filter(|steps| *steps >= 1.0);
        // Of the neighbouring steps under noise that is held for k, all but one pair in k are equal.
        let correlation = 1.0 - 1.0 / held.unwrap_or(if is_episodic { f64::INFINITY } else { rollout });
        let correlation = correlation.clamp(0.0, MAX_CORRELATION);
        self.set("noise_correlation", correlation);
        self.notice(format!("gSDE (`use_sde`) is replaced by correlated noise, with noise_correlation={correlation}"));
    }

    pub fn policy_kwargs(&mut self, kwargs: &Value, uses_sde: bool) -> Result<()> {
        let is_on_policy = self.algorithm.is_on_policy();
        match activation(self.algorithm, kwargs) {
            Some(activation) => self.set("activation", json!(activation)),
            None => self.lacking.push("policy_kwargs.activation_fn".into()),
        }
        for (key, value) in fields("policy_kwargs", kwargs)? {
            match key {
                "activation_fn" => {}
                "log_std_init" | "ortho_init" if is_on_policy && !(uses_sde && key == "log_std_init") => {
                    self.set(key, value.clone());
                }
                _ if SDE_KWARGS.contains(&key) => {}
                "net_arch" => self.net_arch(value)?,
                "optimizer_class" | "optimizer_kwargs" => {}
                "share_features_extractor" if is_on_policy => self.set("shared_stem", value.clone()),
                "share_features_extractor" if *value == false => {}
                "lstm_hidden_size" => self.set("recurrent_size", value.clone()),
                "n_lstm_layers" if value.as_f64() == Some(1.0) => {}
                "enable_critic_lstm" | "shared_lstm" if *value == (key == "enable_critic_lstm") => {}
                "n_critics" if value.as_f64() == Some(2.0) => {}
                "features_extractor_kwargs" => {
                    for (inner, value) in fields(key, value)? {
                        match inner {
                            "features_dim" | "cnn_output_dim" => self.set("features_dim", value.clone()),
                            _ => self.lacking.push(format!("policy_kwargs.{key}.{inner}")),
                        }
                    }
                }
                _ => self.lacking.push(format!("policy_kwargs.{key}")),
            }
        }
        self.optimizer(&kwargs["optimizer_class"], &kwargs["optimizer_kwargs"])
    }

    fn net_arch(&mut self, value: &Value) -> Result<()> {
        // Before version 1.8, the dictionary stood in a list.
        let value = if value[0].is_object() { &value[0] } else { value };
        if value.is_object() {
            self.set_all(json!({"net_arch": [], "critic_net_arch": []}));
            for (part, widths) in fields("net_arch", value)? {
                match part {
                    "pi" => self.set("net_arch", widths.clone()),
                    "vf" | "qf" => self.set("critic_net_arch", widths.clone()),
                    _ => self.lacking.push(format!("policy_kwargs.net_arch.{part}")),
                }
            }
        } else if !value.is_null() {
            self.set("net_arch", value.clone());
        }
        Ok(())
    }

    fn optimizer(&mut self, class: &Value, kwargs: &Value) -> Result<()> {
        let is_on_policy = self.algorithm.is_on_policy();
        match (built_in_name(class), is_on_policy) {
            _ if class.is_null() => {}
            (Some("Adam"), false) => {}
            (Some("Adam"), true) => self.set("optimizer", "adam"),
            (Some("RMSprop"), true) => self.set_all(json!({"optimizer": "rmsprop", "optimizer_epsilon": 1e-8})),
            (Some("RMSpropTFLike"), true) => {
                self.set_all(json!({"optimizer": "rmsprop_tf", "optimizer_epsilon": 1e-10}))
            }
            _ => self.lacking.push("policy_kwargs.optimizer_class".into()),
        }
        for (key, value) in fields("optimizer_kwargs", kwargs)? {
            match (key, value.as_f64()) {
                ("eps", _) if is_on_policy || self.algorithm == Algorithm::Dqn => {
                    self.set("optimizer_epsilon", value.clone());
                }
                ("eps", Some(1e-8)) | ("alpha", Some(0.99)) | ("weight_decay", Some(0.0)) => {}
                _ => self.lacking.push(format!("policy_kwargs.optimizer_kwargs.{key}")),
            }
        }
        Ok(())
    }
}
