//! The flags that say where a trained policy is to act.

use clap::Args;

use crate::settings::parse_assignment;
use crate::{EnvSpec, Job, Result, Value};

#[derive(Args)]
pub struct Environment {
    /// The environment, if the file does not name it or names another
    #[arg(id = "env", long, value_name = "ENV")]
    pub name: Option<String>,
    /// Pass an argument to the environment
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_assignment)]
    pub env_arg: Vec<(String, Value)>,
    /// Apply a Gymnasium wrapper; the first is innermost
    #[arg(long, value_name = "MODULE:NAME")]
    pub wrapper: Vec<String>,
}

impl Environment {
    /// The environment, if one was named.
    pub fn spec(&self) -> Result<Option<EnvSpec>> {
        self.name.as_deref().map(|name| self.spec_of(name)).transpose()
    }

    /// The one with this `name`, given the arguments and the wrappers.
    pub fn spec_of(&self, name: &str) -> Result<EnvSpec> {
        let mut job = Job::new("", name);
        job.env_args.extend(self.env_arg.clone());
        job.wrappers.clone_from(&self.wrapper);
        job.env_spec()
    }
}
