//! Text for a terminal, and signals from it.

use std::borrow::Cow;
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM};

/// The exit status of an interrupted command.
pub const INTERRUPTED: u8 = 130;

/// Writes a line to standard error. That this is closed or full is no reason to fail.
pub fn say(line: impl std::fmt::Display) {
    let _ = writeln!(std::io::stderr(), "{}", tallow_core::printable(&line.to_string()));
}

/// A word as a shell would need it.
pub fn quoted(word: &str) -> Cow<'_, str> {
    shlex::try_quote(word).unwrap_or(Cow::Borrowed("''"))
}

/// A flag that Ctrl-C or SIGTERM sets. A second signal ends the process at once.
pub fn interrupt_flag() -> std::io::Result<Arc<AtomicBool>> {
    // `timeout` and job schedulers send one signal both to the process and to its group, which must count once.
    const ECHO: Duration = Duration::from_millis(100);
    let (flag, is_armed) = (Arc::<AtomicBool>::default(), Arc::<AtomicBool>::default());
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_shutdown(signal, INTERRUPTED.into(), is_armed.clone())?;
        signal_hook::flag::register(signal, flag.clone())?;
    }
    let is_set = flag.clone();
    std::thread::Builder::new().name("tallow-signals".into()).spawn(move || {
        while !is_set.load(Ordering::Relaxed) {
            std::thread::sleep(ECHO);
        }
        std::thread::sleep(ECHO);
        is_armed.store(true, Ordering::SeqCst);
        say("stopping once this step is over and a checkpoint is written; a second signal stops at once");
    })?;
    Ok(flag)
}
