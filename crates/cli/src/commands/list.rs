use std::io::{Write, stdout};

use crate::{ALGORITHMS, EnvSpec, Job, presets};
use anyhow::Result;

use super::table;

pub fn run() -> Result<u8> {
    let mut algorithms = table(&["ALGORITHM", "ACTIONS", ""]);
    algorithms.add_row([Job::AUTO, "any", "One of those below, chosen from the spaces and the steps"]);
    algorithms.add_rows(ALGORITHMS.iter().map(|entry| [entry.name, entry.actions, entry.description]));

    let mut envs = table(&["ENVIRONMENT", ""]);
    for name in tallow_envs::names() {
        envs.add_row([name, &tallow_envs::make(&EnvSpec::named(name), 1, 1)?.spaces().to_string()]);
    }
    envs.add_row(["gym:ID", "any registered Gymnasium environment"]);
    envs.add_row(["gym:module:NAME", "a class or function of a Python module, or an ID that it registers"]);
    envs.add_row(["atari:GAME", "an Atari game, such as atari:Pong"]);

    let mut tuned = table(&["PRESET", "ALGORITHMS", "ENVIRONMENTS"]);
    tuned.add_rows(
        presets().iter().map(|preset| [preset.name.clone(), preset.algorithms.join(", "), preset.envs.join(", ")]),
    );
    tuned.add_row(["general", "all", "any; used where there is no tuned one"]);
    writeln!(stdout(), "{}\n\n{}\n\n{}", algorithms.trim_fmt(), envs.trim_fmt(), tuned.trim_fmt())?;
    Ok(0)
}
