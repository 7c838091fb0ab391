use std::io::{Write, stdout};
use std::path::{Path, PathBuf};

use crate::sb3::ZooFile;
use crate::settings::{parse_assignment, parse_value};
use crate::{Choice, Error, Job, RunFolder, Summary, Table, Trainer, Value, read_toml};
use anyhow::Result;
use clap::Args;
use tallow_core::InFile;
use tallow_runner::{Ending, ProgressBar};

use super::eval::{CUT_ADVICE, cut_off, successes};
use super::terminal::{INTERRUPTED, interrupt_flag, quoted, say};

#[derive(Args)]
pub struct Train {
    #[command(flatten)]
    job: JobFlags,
    /// The run's folder [default: a new one under runs/]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

/// The flags that describe a job.
#[derive(Args)]
pub struct JobFlags {
    /// auto, dqn, soft-dqn, mdqn, pqn, reinforce, a2c, ppo, sac, sac-v, td3 or xqc [default: the config file's, or dqn]
    #[arg(value_name = "ALGO", requires = "env")]
    algorithm: Option<String>,
    /// A native name, gym:ID, gym:module:NAME or atari:GAME [default: the config file's, or CartPole-v1]
    env: Option<String>,
    #[command(flatten)]
    changes: Changes,
    /// The root of all randomness
    #[arg(long, value_name = "N", value_parser = parse_value)]
    seed: Option<Value>,
    /// A preset from `tallow list`, or none [default: tuned if there is one, else general]
    #[arg(long, value_name = "NAME")]
    preset: Option<String>,
    /// A TOML file of settings, such as an earlier run's config.toml, or RL Zoo's .yml
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Override one setting; the value is TOML, or a bare word
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_assignment)]
    pub set: Vec<(String, Value)>,
    /// Pass an argument to the environment
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_assignment)]
    env_arg: Vec<(String, Value)>,
    /// Apply a Gymnasium wrapper, as in 'gymnasium.wrappers:ClipReward(max_reward=1)'; the first is innermost
    #[arg(long, value_name = "MODULE:NAME")]
    wrapper: Vec<String>,
    /// Choose and score policies on this environment [default: the training one]
    #[arg(long, value_name = "ENV")]
    eval_env: Option<String>,
    /// Pass an argument to the evaluation environment alone
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_assignment)]
    eval_env_arg: Vec<(String, Value)>,
    /// Start from a policy file, a run's folder, or a model that Stable-Baselines3 has saved
    #[arg(long, value_name = "PATH")]
    from: Option<PathBuf>,
    /// The statistics that such a model was trained with
    #[arg(long, value_name = "FILE.pkl")]
    vecnormalize: Option<PathBuf>,
    /// Start by cloning these demonstrations
    #[arg(long, value_name = "FILE.npz")]
    demos: Option<PathBuf>,
}

#[derive(Args)]
pub struct Resume {
    /// The run's folder
    dir: PathBuf,
    #[command(flatten)]
    changes: Changes,
}

/// The settings that both verbs take as flags.
#[derive(Args)]
struct Changes {
    /// Environment steps in the whole run
    #[arg(long, value_name = "N", value_parser = parse_value)]
    steps: Option<Value>,
    /// The most threads to use; results do not depend on it
    #[arg(long, value_name = "N", value_parser = parse_value)]
    threads: Option<Value>,
    /// cpu, cuda or metal
    #[arg(long, value_parser = parse_value)]
    device: Option<Value>,
}

impl Changes {
    fn into_table(self) -> Table {
        let flags = [("steps", self.steps), ("threads", self.threads), ("device", self.device)];
        flags.into_iter().filter_map(|(key, value)| Some((key.into(), value?))).collect()
    }
}

impl Train {
    pub fn run(self) -> Result<u8> {
        let mut job = self.job.into_job()?;
        let prepared = job.prepare()?;
        follow(prepared.choice.as_ref(), &mut job);
        let folder = self.out.map_or_else(|| new_folder(&job), Ok)?;
        let trainer = prepared.start_in(&folder)?;
        say(format_args!("training {} on {} in {}", job.algorithm, job.env, folder.display()));
        train(trainer, &folder)
    }
}

impl JobFlags {
    pub fn into_job(self) -> Result<Job, Error> {
        let mut job = self.configured()?;
        job.preset = self.preset.or(job.preset);
        job.env_args.extend(self.env_arg);
        job.wrappers = if self.wrapper.is_empty() { job.wrappers } else { self.wrapper };
        job.eval_env = self.eval_env.or(job.eval_env);
        job.eval_env_args.extend(self.eval_env_arg);
        (job.from, job.demos) = (self.from.or(job.from), self.demos.or(job.demos));
        job.vecnormalize = self.vecnormalize.or(job.vecnormalize);
        job.settings.extend(
            self.set.into_iter().chain(self.changes.into_table()).chain(self.seed.map(|seed| ("seed".into(), seed))),
        );
        Ok(job)
    }

    /// The job that the names and the config file describe.
    fn configured(&self) -> Result<Job, Error> {
        let (mut job, names) = (Job::new("dqn", "CartPole-v1"), self.algorithm.clone().zip(self.env.clone()));
        match &self.config {
            Some(path) if path.extension().is_some_and(|extension| extension == "yml" || extension == "yaml") => {
                let needs_names = || Error::Setting("name the algorithm and the environment, to pick an entry".into());
                let ((algorithm, env), file) = (names.ok_or_else(needs_names).in_file(path)?, ZooFile::open(path)?);
                let entry = file.entry(&algorithm, &env).in_file(path)?;
                entry.notices.iter().for_each(say);
                return Ok(Job::new(&algorithm, &env).with_zoo_entry(&entry));
            }
            Some(path) => {
                let config = Some(read_toml(path)?).filter(|config| !config.is_empty());
                job = config
                    .ok_or_else(|| Error::Setting("it holds no settings".into()))
                    .and_then(|config| job.config(config))
                    .in_file(path)?;
            }
            None => {}
        }
        if let Some(names) = names {
            (job.algorithm, job.env) = names;
        }
        Ok(job)
    }
}

impl Resume {
    pub fn run(self) -> Result<u8> {
        match Job::resume(&self.dir, &self.changes.into_table())? {
            Some(trainer) => train(trainer, &self.dir),
            None => {
                writeln!(stdout(), "{} is finished; --steps can extend it", self.dir.display())?;
                Ok(0)
            }
        }
    }
}

/// Names the chosen algorithm in `job`, if there was a choice, and tells the user.
pub fn follow(choice: Option<&Choice>, job: &mut Job) {
    if let Some(choice) = choice {
        say(choice);
        job.algorithm = choice.algorithm.into();
    }
}

/// Claims the first free folder such as `runs/dqn-CartPole-v1-3`.
fn new_folder(job: &Job) -> Result<PathBuf, Error> {
    std::fs::create_dir_all("runs").in_file("runs")?;
    let mut number = 1;
    loop {
        let path = Path::new("runs").join(format!("{}-{number}", job.folder_name("")));
        match std::fs::create_dir(&path) {
            Err(cause) if cause.kind() == std::io::ErrorKind::AlreadyExists => number += 1,
            made => return made.in_file(&path).map(|()| path),
        }
    }
}

fn train(trainer: Trainer, folder: &Path) -> Result<u8> {
    let mut trainer = trainer.observed_by(ProgressBar::default()).interrupted_by(interrupt_flag()?);
    let summary = trainer.train()?;
    let has_moved = trainer.state().folder().is_some_and(RunFolder::has_moved);
    if has_moved {
        say(format_args!("the run's folder has been moved from {}, and its files went with it", folder.display()));
    }
    let folder = if has_moved { Path::new("FOLDER") } else { folder };
    if summary.ending == Some(Ending::Interrupted) {
        let (step, folder) = (summary.env_steps, folder.to_string_lossy());
        say(format_args!("interrupted at step {step}; carry on with: tallow resume {}", quoted(&folder)));
        return Ok(INTERRUPTED);
    }
    if summary.updates == 0 {
        say("warning: the run stopped before its first update, so the policy is untrained");
    }
    print_results(&summary, folder)?;
    Ok(0)
}

fn print_results(summary: &Summary, folder: &Path) -> std::io::Result<()> {
    let (Summary { env_steps, updates, train_seconds, scored_episodes, .. }, mut out) = (summary, stdout());
    let reason = summary.stopped_by.map_or(String::new(), |rule| format!(", and reached {rule}"));
    let speed = *env_steps as f64 / train_seconds;
    writeln!(
        out,
        "trained for {env_steps} steps and {updates} updates in {train_seconds:.1} s ({speed:.0} steps/s){reason}"
    )?;
    let describe = |score, cut, rate| {
        format!("mean return {score} over {scored_episodes} episodes{}{}", cut_off(cut), successes(rate))
    };
    let score = summary
        .last_score()
        .map_or(String::new(), |score| format!(" ({})", describe(score, summary.cut_episodes, summary.success_rate)));
    writeln!(out, "last policy: {}{score}", folder.join(RunFolder::POLICY).display())?;
    if let Some((score, step)) = summary.best_score().zip(summary.best_env_steps) {
        let (path, score) =
            (folder.join(RunFolder::BEST), describe(score, summary.best_cut_episodes, summary.best_success_rate));
        writeln!(out, "best policy: {} ({score}, from step {step})", path.display())?;
    }
    if summary.cut_episodes + summary.best_cut_episodes > 0 {
        say(CUT_ADVICE);
    }
    summary.findings.iter().for_each(|finding| say(format_args!("warning: {finding}")));
    Ok(())
}
