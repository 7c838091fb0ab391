use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use tallow_core::{
    Agent, Archive, EnvSpec, Error, InFile, Metrics, Obs, Persist, Policy, Progress, Result, Seed, VecEnv, check,
};

use crate::checkpoint::{self, Timer};
use crate::evaluation::check_fit;
use crate::observers::{Evaluator, Logs};
use crate::{Ending, Observer, Run, RunFolder, RunSettings, Summary, write_atomically};

/// The training loop. Call [`train`](Self::train), or drive it yourself with [`step`](Self::step).
///
/// A trainer that is built as before, in the same folder, carries on from its checkpoint and ends
/// exactly as an unbroken run would.
pub struct Trainer {
    run: Run,
    env: Box<dyn VecEnv>,
    actions: Vec<f32>,
    observers: Vec<Box<dyn Observer>>,
    /// The observers' part of a checkpoint. It waits for the first step, since observers may be added until then.
    observer_state: Vec<u8>,
    evaluator: Option<Evaluator>,
    logs: Logs,
    checkpoints: Timer,
    interrupt: Arc<AtomicBool>,
    phase: Phase,
}

tallow_core::brief_debug!(Trainer, |this| run: this.run);

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    New,
    Restored {
        found: bool,
    },
    Running,
    Over,
    /// The state may be half updated, so it must never be saved.
    Failed,
}

impl Trainer {
    /// A run that writes no files and does not evaluate.
    pub fn new(env: impl VecEnv + 'static, mut agent: impl Agent, settings: RunSettings) -> Result<Self> {
        settings.validate()?;
        check_fit(agent.policy(), &env)?;
        Ok(Self {
            actions: vec![0.0; env.lanes() * env.spaces().action.width()],
            env: Box::new(env),
            observers: Vec::new(),
            observer_state: Vec::new(),
            evaluator: None,
            logs: Logs::default(),
            checkpoints: Timer::new(settings.checkpoint_freq),
            interrupt: Arc::default(),
            phase: Phase::New,
            run: Run {
                agent: Box::new(agent),
                row: Metrics::default(),
                progress: Progress::start(settings.steps),
                settings,
                env: EnvSpec::default(),
                folder: None,
                ending: None,
                history: Default::default(),
                best_policy: Vec::new(),
                restarted_episodes: false,
                clock: Instant::now(),
            },
        })
    }

    /// Evaluates on `env` every `eval_freq` steps, and keeps the best policy.
    pub fn evaluate_on(mut self, env: impl VecEnv + 'static) -> Result<Self> {
        check_fit(self.run.agent.policy(), &env)?;
        self.evaluator = Some(Evaluator(Box::new(env)));
        Ok(self)
    }

    /// Writes logs, policies and checkpoints to `folder`, and resumes from a checkpoint that is there.
    pub fn in_folder(mut self, folder: RunFolder) -> Result<Self> {
        if self.phase != Phase::New {
            return Err(Error::Input("a trainer needs its folder before it restores or steps".into()));
        }
        self.run.folder = Some(folder);
        Ok(self)
    }

    /// Names the environment in policy files, so that `tallow eval` can make it.
    pub fn with_env_spec(mut self, env: EnvSpec) -> Self {
        self.run.env = env;
        self
    }

    /// Adds an observer.
    pub fn observed_by(mut self, observer: impl Observer + 'static) -> Self {
        self.observers.push(Box::new(observer));
        self
    }

    /// Checkpoints and stops after the current step once `flag` is set, as by a signal handler.
    pub fn interrupted_by(mut self, flag: Arc<AtomicBool>) -> Self {
        self.interrupt = flag;
        self
    }

    /// How far the run has come.
    pub fn progress(&self) -> Progress {
        self.run.progress
    }

    /// What has been achieved so far.
    pub fn summary(&self) -> Summary {
        self.run.summary()
    }

    /// The policy learned so far.
    pub fn policy(&mut self) -> &mut dyn Policy {
        self.run.policy()
    }

    /// Writes that policy as a file that stands alone.
    pub fn save_policy(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let bytes = self.run.agent.policy().to_bytes(&self.run.env)?;
        write_atomically(path.as_ref(), |file| Ok(file.write_all(&bytes)?))
    }

    /// The run as observers see it, with the agent and the best policy.
    #[must_use]
    pub fn state(&mut self) -> &mut Run {
        &mut self.run
    }

    /// Steps until the run is over.
    #[doc(alias = "learn")]
    pub fn train(&mut self) -> Result<Summary> {
        while self.step()? {}
        Ok(self.run.summary())
    }

    /// Steps every lane once and lets the agent learn. Returns whether the run goes on.
    pub fn step(&mut self) -> Result<bool> {
        self.start()?;
        if self.phase == Phase::Running {
            self.guarded(|trainer| {
                trainer
                    .advance()
                    .map_err(|cause| Error::Step { env_steps: trainer.run.progress.env_steps, cause: Box::new(cause) })
            })?;
        }
        Ok(self.phase == Phase::Running)
    }

    /// Restores the folder's checkpoint, if it has one, and writes nothing. The first step does this by itself.
    pub fn restore(&mut self) -> Result<()> {
        match self.phase {
            Phase::New => self.guarded(Self::read_checkpoint),
            Phase::Failed => Err(Error::Input("this run has failed; build a new trainer to resume it".into())),
            _ => Ok(()),
        }
    }

    /// Writes the policy and a checkpoint now. Without a folder it does nothing.
    pub fn checkpoint(&mut self) -> Result<()> {
        self.start()?;
        self.save(true)
    }

    fn guarded(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        work(self).inspect_err(|_| self.phase = Phase::Failed)
    }

    fn start(&mut self) -> Result<()> {
        self.restore()?;
        if let Phase::Restored { found } = self.phase { self.guarded(|trainer| trainer.begin(found)) } else { Ok(()) }
    }

    /// The path of this file in the run's folder, if it is there.
    fn existing(&self, name: &str) -> Option<PathBuf> {
        self.run.folder.as_ref().map(|folder| folder.path().join(name)).filter(|path| path.exists())
    }

    fn read_checkpoint(&mut self) -> Result<()> {
        let (saved, started) = (self.existing(RunFolder::CHECKPOINT), Instant::now());
        match (&saved, self.existing(RunFolder::SUMMARY)) {
            (Some(path), _) => checkpoint::read(path, &mut State(self))?,
            (None, Some(path)) => {
                return Err(Error::Setting("this run has ended without a checkpoint, so it cannot go on".into()))
                    .in_file(path);
            }
            (None, None) => {}
        }
        self.checkpoints.note_cost(started);
        self.phase = Phase::Restored { found: saved.is_some() };
        Ok(())
    }

    fn begin(&mut self, restored: bool) -> Result<()> {
        self.phase = Phase::Running;
        if restored {
            Observers(&mut self.observers).restore(&self.observer_state)?;
        }
        let summary = self.existing(RunFolder::SUMMARY);
        let run = &mut self.run;
        (run.progress.previous_steps, run.clock) = (run.progress.env_steps, Instant::now());
        let has_steps_left = run.progress.env_steps < run.settings.steps;
        run.ending = match run.ending {
            Some(Ending::Stopped) => run.ending,
            _ => (!has_steps_left).then_some(Ending::Completed),
        };
        if run.ending.is_some() {
            self.phase = Phase::Over;
            // A kill can fall between the last checkpoint and the summary.
            return if summary.is_some() { Ok(()) } else { self.save(false).and_then(|()| self.write_summary()) };
        }
        if let Some(path) = &summary {
            std::fs::remove_file(path).in_file(path)?;
        }
        if !restored || run.restarted_episodes {
            self.env.reset(Seed(run.settings.seed).stream("environment").index(run.progress.env_steps))?;
            run.agent.truncate_episodes()?;
        }
        self.logs.open(run)?;
        self.evaluator.iter_mut().try_for_each(|evaluator| evaluator.start(run))?;
        self.observers.iter_mut().try_for_each(|observer| observer.start(run))?;
        Ok(())
    }

    fn advance(&mut self) -> Result<()> {
        let (run, lanes) = (&mut self.run, self.env.lanes());
        let RunSettings { steps: total_steps, log_freq, .. } = run.settings;
        let next_row = run.progress.env_steps.checked_div(log_freq).map(|rows| (rows + 1).saturating_mul(log_freq));
        run.progress.report_at = next_row.map_or(u64::MAX, |step| step.min(total_steps));

        check_finite("the observation", self.env.obs(), lanes)?;
        run.agent.explore(self.env.obs(), run.progress, &mut self.actions)?;
        run.progress.advance(lanes);
        run.agent.learn_ahead(run.progress)?;
        let steps = self.env.step(&self.actions)?;
        check_finite("the reward", Obs::Floats(steps.reward), lanes)?;
        check_finite("the observation", steps.next_obs, lanes)?;
        run.agent.learn(&steps, run.progress)?;
        if run.progress.env_steps >= total_steps {
            run.ending = Some(Ending::Completed);
        }
        if let episodes @ [_, ..] = steps.episodes()? {
            run.record(episodes);
        }

        // The user's observers come first, so that the final evaluation and row follow any stop.
        run.row.clear();
        self.observers.iter_mut().try_for_each(|observer| observer.after_step(run))?;
        self.evaluator.iter_mut().try_for_each(|evaluator| evaluator.after_step(run))?;
        if run.is_due(log_freq) {
            Logs::collect(run);
        }
        if !run.row.is_empty() {
            self.logs.write(run)?;
            self.observers.iter_mut().try_for_each(|observer| observer.after_row(run))?;
        }

        if run.ending.is_none() && self.interrupt.load(Ordering::Relaxed) {
            run.ending = Some(Ending::Interrupted);
        }
        if run.ending.is_some() {
            self.finish()
        } else if self.checkpoints.is_due(run.progress) {
            self.save(true)
        } else {
            Ok(())
        }
    }

    fn finish(&mut self) -> Result<()> {
        self.phase = Phase::Over;
        self.observers.iter_mut().try_for_each(|observer| observer.finish(&mut self.run))?;
        let interrupted = self.run.ending == Some(Ending::Interrupted);
        self.save(interrupted || !self.checkpoints.is_off())?;
        if interrupted { Ok(()) } else { self.write_summary() }
    }

    fn save(&mut self, with_checkpoint: bool) -> Result<()> {
        let (Some(folder), started) = (&self.run.folder, Instant::now()) else { return Ok(()) };
        folder.write(RunFolder::POLICY, &self.run.agent.policy().to_bytes(&self.run.env)?)?;
        if with_checkpoint {
            let path = folder.path().join(RunFolder::CHECKPOINT);
            self.logs.sync()?;
            self.observer_state = Observers(&mut self.observers).save()?;
            checkpoint::write(&path, &mut State(self))?;
            self.checkpoints.note_cost(started);
        }
        Ok(())
    }

    fn write_summary(&self) -> Result<()> {
        let text = serde_json::to_string_pretty(&self.run.summary()).map_err(Error::other)? + "\n";
        self.run.folder.as_ref().map_or(Ok(()), |folder| folder.write(RunFolder::SUMMARY, text.as_bytes()))
    }
}

fn check_finite(what: &str, values: Obs<'_>, lanes: usize) -> Result<()> {
    match values.floats().and_then(check::first_not_finite) {
        Some(index) => Err(Error::NotFinite(format!("{what} of environment {}", index * lanes / values.len()))),
        None => Ok(()),
    }
}

/// All that a checkpoint holds.
struct State<'a>(&'a mut Trainer);

impl Persist for State<'_> {
    fn persist(&mut self, archive: &mut Archive<'_>) -> Result<()> {
        let Trainer { run, env, observer_state, logs, .. } = self.0;
        archive.expect("n_envs", &env.lanes())?;
        archive.parts([run, logs])?;
        archive.expect("environment can save", &env.saved_state().is_some())?;
        match env.saved_state() {
            Some(state) => state.persist(archive)?,
            None => run.restarted_episodes |= archive.is_restoring(),
        }
        archive.vec("observers", observer_state)
    }
}

struct Observers<'a>(&'a mut [Box<dyn Observer>]);

impl Persist for Observers<'_> {
    fn persist(&mut self, archive: &mut Archive<'_>) -> Result<()> {
        self.0.iter_mut().try_for_each(|observer| observer.persist(archive))
    }
}
