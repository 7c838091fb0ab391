use std::sync::LazyLock;

use serde::Deserialize;
use tallow_core::{Error, Result, check};
use toml::Table;

/// The preset that is used unless another is named, where there is one.
const TUNED: &str = "tuned";
const GENERAL: &str = "general";
const NONE: &str = "none";

/// Settings for some algorithms on some environments.
#[derive(Debug, Deserialize)]
#[non_exhaustive]
pub struct Preset {
    /// `tuned`, which is used by default, or another name.
    pub name: String,
    /// The algorithms that it is for.
    pub algorithms: Vec<String>,
    /// The environments that it is for, less any `gym:`. A final `*` stands for any ending.
    pub envs: Vec<String>,
    /// What it changes.
    #[serde(flatten)]
    pub settings: Table,
}

/// Every preset but the general one. Of several that match a run, the first applies.
pub fn presets() -> &'static [Preset] {
    #[derive(Deserialize)]
    struct File {
        preset: Vec<Preset>,
    }
    static ALL: LazyLock<Vec<Preset>> = LazyLock::new(|| {
        let files = [include_str!("../presets/native.toml"), include_str!("../presets/python.toml")];
        files
            .into_iter()
            .flat_map(|text| toml::from_str::<File>(text).expect("the built-in presets are valid").preset)
            .collect()
    });
    &ALL
}

/// What a preset's name has led to.
pub(crate) enum Found {
    Settings(Table),
    /// The [general](crate::general) preset, whose settings depend on the problem.
    General,
}

/// The preset `name` or, without one, the tuned preset if there is one and else the general one.
pub(crate) fn find(name: Option<&str>, algorithm: &str, env: &str) -> Result<Found> {
    let bare = env.strip_prefix("gym:").unwrap_or(env);
    let covers = |pattern: &String| pattern.strip_suffix('*').map_or(pattern == bare, |start| bare.starts_with(start));
    let matching = || {
        presets()
            .iter()
            .filter(|preset| preset.algorithms.iter().any(|name| name == algorithm) && preset.envs.iter().any(covers))
    };
    match (matching().find(|preset| preset.name == name.unwrap_or(TUNED)), name) {
        (Some(preset), _) => Ok(Found::Settings(preset.settings.clone())),
        (None, None | Some(GENERAL)) => Ok(Found::General),
        (None, Some(NONE)) => Ok(Found::Settings(Table::new())),
        (None, Some(name)) => {
            let known = matching().map(|preset| preset.name.as_str()).chain([GENERAL, NONE]);
            Err(Error::Setting(format!("{algorithm} on {env}: {}", check::unknown("preset", name, known))))
        }
    }
}
