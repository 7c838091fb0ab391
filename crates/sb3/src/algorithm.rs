//! Which algorithm a model is for. No attribute names it, but its policy's class comes close.

use tallow_core::Result;

use crate::attributes::Attributes;
use crate::file::{brief, lacking, malformed};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Algorithm {
    A2c,
    Dqn,
    Ppo,
    Sac,
    Td3,
}

impl Algorithm {
    pub const ALL: [Self; 5] = [Self::A2c, Self::Dqn, Self::Ppo, Self::Sac, Self::Td3];

    /// Tallow's name for it.
    pub fn name(self) -> &'static str {
        ["a2c", "dqn", "ppo", "sac", "td3"][self as usize]
    }

    pub fn is_on_policy(self) -> bool {
        matches!(self, Self::A2c | Self::Ppo)
    }
}

/// What turns observations into the input of the dense layers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extractor {
    Flatten,
    NatureCnn,
    Combined,
}

impl Extractor {
    /// The one that a policy with such a name has by default.
    pub fn of_policy(name: &str) -> Self {
        match name {
            _ if name.contains("Cnn") => Self::NatureCnn,
            _ if name.contains("MultiInput") => Self::Combined,
            _ => Self::Flatten,
        }
    }

    /// The built-in one with this name.
    pub fn named(class: &str) -> Option<Self> {
        match class.strip_prefix("stable_baselines3.common.torch_layers.")? {
            "FlattenExtractor" => Some(Self::Flatten),
            "NatureCNN" => Some(Self::NatureCnn),
            "CombinedExtractor" => Some(Self::Combined),
            _ => None,
        }
    }
}

/// What a model's `policy_class` tells.
#[derive(Clone, Copy, Debug)]
pub struct PolicyClass {
    pub algorithm: Algorithm,
    pub extractor: Extractor,
    pub is_maskable: bool,
    pub is_recurrent: bool,
}

impl PolicyClass {
    pub fn of(attributes: &Attributes) -> Result<Self> {
        let class = attributes.get("policy_class")?;
        let class = class.as_str().ok_or_else(|| malformed("it has no `policy_class`"))?;
        let (module, name) = class.rsplit_once('.').unwrap_or_default();
        let algorithm = match module {
            "stable_baselines3.common.policies" if attributes.has("cg_max_steps") => return Err(lacking("TRPO")),
            "stable_baselines3.common.policies" if !attributes.has("clip_range") => Algorithm::A2c,
            "stable_baselines3.common.policies" | "sb3_contrib.common.maskable.policies" => Algorithm::Ppo,
            "stable_baselines3.dqn.policies" => Algorithm::Dqn,
            "stable_baselines3.sac.policies" => Algorithm::Sac,
            "stable_baselines3.td3.policies" => Algorithm::Td3,
            "sb3_contrib.common.recurrent.policies" => Algorithm::Ppo,
            _ => return Err(lacking(format_args!("the policy {class:?}"))),
        };
        let extractor = match &attributes.get("policy_kwargs")?["features_extractor_class"] {
            serde_json::Value::Null => Extractor::of_policy(name),
            class => (class.as_str().and_then(Extractor::named))
                .ok_or_else(|| lacking(format_args!("the custom `features_extractor_class` {}", brief(class))))?,
        };
        Ok(Self {
            algorithm,
            extractor,
            is_maskable: module.contains("maskable"),
            is_recurrent: module.contains("recurrent"),
        })
    }
}
