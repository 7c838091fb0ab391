//! The keys of an entry that change the environment.

use serde_json::{Map, Value};
use tallow_core::{Error, Result};
use toml::Table;

use super::literal;
use crate::settings::{Settings, fields, to_toml};

const ATARI_WRAPPER: &str = "stable_baselines3.common.atari_wrappers.AtariWrapper";

/// Takes those keys out of the `entry` for `env`, and returns its arguments and its wrappers.
pub fn take(entry: &mut Map<String, Value>, env: &str, settings: &mut Settings) -> Result<(Table, Vec<String>)> {
    let (mut args, mut wrappers, is_atari) = (Table::new(), Vec::new(), env.starts_with("atari:"));
    let mut pass = |key: &str, value: &Value| _ = args.insert(key.into(), to_toml(value, "None"));
    fields("env_kwargs", &entry.remove("env_kwargs").unwrap_or_default())?.for_each(|(key, value)| pass(key, value));
    if is_atari {
        // The emulator's worker stacks the frames, and sends only the newest.
        pass("frame_stack", &entry.remove("frame_stack").unwrap_or(1.into()));
    }
    let listed = match entry.remove("env_wrapper").unwrap_or_default() {
        Value::Null => Vec::new(),
        Value::Array(wrappers) => wrappers,
        wrapper => vec![wrapper],
    };
    for wrapper in &listed {
        let (class, kwargs) = class_and_kwargs(wrapper).ok_or_else(|| {
            Error::Setting(format!("an `env_wrapper` must be a class and its arguments, not {wrapper}"))
        })?;
        let kwargs = fields(class, kwargs)?;
        match class.rsplit_once('.') {
            _ if class == ATARI_WRAPPER && is_atari => kwargs.for_each(|(key, value)| {
                pass(if key == "action_repeat_probability" { "repeat_action_probability" } else { key }, value);
            }),
            _ if class == ATARI_WRAPPER => {
                return Err(Error::Setting(
                    "`env_wrapper` has AtariWrapper, which is built into atari:GAME; name the game so".into(),
                ));
            }
            Some((module, name)) if !is_atari => {
                let kwargs: Vec<_> = kwargs.map(|(key, value)| format!("{key}={}", literal::write(value))).collect();
                wrappers.push(format!("{module}:{name}({})", kwargs.join(", ")));
            }
            _ => settings.lacking.push(format!("env_wrapper: {class}")),
        }
    }
    Ok((args, wrappers))
}

/// A wrapper is written as its class, or as a dictionary from that to its arguments.
fn class_and_kwargs(wrapper: &Value) -> Option<(&str, &Value)> {
    match wrapper {
        Value::String(class) => Some((class, &Value::Null)),
        Value::Object(one) if one.len() == 1 => one.iter().next().map(|(class, kwargs)| (class.as_str(), kwargs)),
        _ => None,
    }
}
