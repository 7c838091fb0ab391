//! Reads format version 1. Nothing else knows that it existed.
//!
//! Version 1 stored three descriptions in checkpoints by position. Their shapes are frozen here, and each is turned
//! into the JSON that is stored now.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Error, Result};

/// The version of what [`Persist::save`](crate::Persist::save) returned, if that does not say.
pub(crate) const UNMARKED_VERSION: u32 = 1;

/// The settings that a run's `config.toml` may lack, as TOML, with the values under which that run goes on as it was.
pub const MISSING_SETTINGS: &str = "env_seed = 0\nadapt_env = false";

/// Turns a record's bytes into JSON.
pub(crate) type Upgrade = fn(&[u8]) -> Result<Vec<u8>>;

/// How an archive of `version` holds the description `name`, or `None` if it has no such record.
pub(crate) fn description(version: u32, name: &str) -> Option<Upgrade> {
    match (version, name) {
        (2.., _) => Some(|json| Ok(json.to_vec())),
        (_, "network") => Some(to_json::<Architecture>),
        (_, "spaces") => Some(to_json::<Spaces>),
        (_, "history") => Some(to_json::<History>),
        _ => None,
    }
}

/// Brings the description in a policy file of `version` up to date.
pub fn policy(version: u32, description: String) -> Result<String> {
    if version > 1 {
        return Ok(description);
    }
    let mut description: serde_json::Map<_, _> = serde_json::from_str(&description).map_err(invalid)?;
    let field = |key: &str| description.get(key).unwrap_or(&Value::Null);
    let action = &field("spaces")["action"];
    let factor = match &action["discrete"] {
        // The spread of continuous actions was not recorded.
        Value::Null => {
            let width = action["continuous"]["low"].as_array().map(Vec::len);
            json!({"point": {"width": width, "squashed": field("squashed")}})
        }
        choices if field("network")["branches"][0]["name"] == "actor" => json!({"categorical": {"choices": choices}}),
        choices => json!({"values": {"choices": choices}}),
    };
    let shown = &field("spaces")["presentation"];
    let form = |role: &str, pixel_range: Option<[f32; 2]>| {
        let [shape, dtype, start] = ["shape", "dtype", "start"].map(|key| &shown[format!("{role}_{key}")]);
        json!([{"shape": shape, "dtype": dtype, "start": [start.as_i64().unwrap_or(0)], "pixel_range": pixel_range}])
    };
    let binary = (shown["binary_pixels"] == true).then_some([0.0, 1.0]);
    let presentation = json!({"obs": form("obs", binary), "action": form("action", None)});
    if let Some(Value::Object(spaces)) = description.get_mut("spaces") {
        spaces.insert("presentation".into(), presentation);
    }
    description.insert("head".into(), json!([factor]));
    if let Some(Value::Object(env)) = description.get_mut("env") {
        env.insert("adapt".into(), false.into());
    }
    Ok(Value::from(description).to_string())
}

fn invalid(cause: impl std::fmt::Display) -> Error {
    Error::Format(format!("a description in format version 1 is not valid: {cause}"))
}

fn to_json<T: Serialize + DeserializeOwned>(bytes: &[u8]) -> Result<Vec<u8>> {
    serde_json::to_vec(&postcard::from_bytes::<T>(bytes).map_err(invalid)?).map_err(invalid)
}

#[derive(Serialize, Deserialize)]
struct Architecture {
    inputs: u64,
    trunk: Vec<Layer>,
    side_inputs: u64,
    branches: Vec<Branch>,
}

#[derive(Serialize, Deserialize)]
struct Branch {
    name: String,
    layers: Vec<Layer>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Layer {
    Dense {
        inputs: u64,
        outputs: u64,
        activation: Activation,
    },
    Conv {
        planes: u64,
        height: u64,
        width: u64,
        channels: u64,
        filters: u64,
        kernel: u64,
        stride: u64,
        activation: Activation,
    },
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Activation {
    Identity,
    Relu,
    Tanh,
}

/// A presentation follows these fields. Training ignores it, so it is left unread.
#[derive(Serialize, Deserialize)]
struct Spaces {
    obs: Space,
    action: Space,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Space {
    Discrete(u64),
    Continuous { low: Vec<String>, high: Vec<String> },
    Pixels { frames: u64, height: u64, width: u64, channels: u64 },
}

#[derive(Serialize, Deserialize)]
struct History {
    recent: Vec<Episode>,
    episodes: u64,
    train_seconds: f64,
    last_return: Option<f64>,
    best: Option<(f64, u64)>,
}

#[derive(Serialize, Deserialize)]
struct Episode {
    lane: u64,
    total_reward: f64,
    length: u64,
}
