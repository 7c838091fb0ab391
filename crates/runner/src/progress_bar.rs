use std::io::Write;
use std::time::{Duration, Instant};

use indicatif::{HumanCount, HumanDuration, ProgressStyle};
use tallow_core::{Error, Figure, Result, printable};

use crate::{Observer, Run};

const TEMPLATE: &str = "{wide_bar} {percent:>3}% {msg}";
const REDRAW_EVERY: Duration = Duration::from_millis(100);
const LINE_EVERY: Duration = Duration::from_secs(5);
const STEPS_PER_LOOK: u32 = 16;

/// Shows the return, the speed and the time left on standard error: a bar on a terminal, and otherwise plain lines.
pub struct ProgressBar {
    bar: indicatif::ProgressBar,
    /// The time and the step at which this process took up the run.
    began: (Instant, u64),
    shown_at: Instant,
    steps_since_look: u32,
}

impl Default for ProgressBar {
    fn default() -> Self {
        Self {
            bar: indicatif::ProgressBar::no_length(),
            began: (Instant::now(), 0),
            shown_at: Instant::now(),
            steps_since_look: 0,
        }
    }
}

impl ProgressBar {
    fn show(&mut self, run: &mut Run) {
        self.tell(run);
        let (summary, total) = (run.summary(), run.settings().steps);
        let speed = (summary.env_steps - self.began.1) as f64 / self.began.0.elapsed().as_secs_f64().max(1e-9);
        let left =
            Duration::try_from_secs_f64(total.saturating_sub(summary.env_steps) as f64 / speed).unwrap_or_default();
        let score = summary.recent_return.map_or("-".into(), |score| Figure::new(score).to_string());
        let [steps, total, speed] = [summary.env_steps, total, speed as u64].map(HumanCount);
        let status = format!("{steps}/{total} steps, return {score}, {speed} steps/s, {:#} left", HumanDuration(left));
        self.bar.set_position(summary.env_steps);
        if self.bar.is_hidden() {
            self.say(&status)
        } else {
            self.bar.set_message(status)
        }
        self.shown_at = Instant::now();
    }

    fn tell(&self, run: &mut Run) {
        run.take_notices().iter().for_each(|notice| self.say(notice));
    }

    fn say(&self, line: &str) {
        // A closed pipe is no reason to stop training.
        let _ = self.bar.suspend(|| writeln!(std::io::stderr(), "{}", printable(line)));
    }
}

impl Observer for ProgressBar {
    fn start(&mut self, run: &mut Run) -> Result<()> {
        *self = Self::default();
        self.bar.set_style(ProgressStyle::with_template(TEMPLATE).map_err(Error::other)?);
        self.bar.set_length(run.settings().steps);
        self.began = (Instant::now(), run.progress().env_steps);
        if self.began.1 > 0 {
            self.say(&format!("resuming at step {}", HumanCount(self.began.1)));
        }
        self.tell(run);
        Ok(())
    }

    fn after_step(&mut self, run: &mut Run) -> Result<()> {
        self.steps_since_look = (self.steps_since_look + 1) % STEPS_PER_LOOK;
        if self.steps_since_look == 0
            && self.shown_at.elapsed() >= if self.bar.is_hidden() { LINE_EVERY } else { REDRAW_EVERY }
        {
            self.show(run);
        }
        Ok(())
    }

    fn follows_evaluations(&self) -> bool {
        false
    }

    fn finish(&mut self, run: &mut Run) -> Result<()> {
        // The last status stays as a plain line, so that what follows starts on its own.
        self.bar.finish_and_clear();
        self.bar = indicatif::ProgressBar::hidden();
        self.show(run);
        Ok(())
    }
}
