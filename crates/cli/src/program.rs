//! The program's arguments and exit status.

use std::ffi::OsString;
use std::io::ErrorKind;

use clap::Parser;

use crate::commands::terminal::{INTERRUPTED, say};
use crate::{Error, commands};

/// Deep reinforcement learning in Rust.
#[derive(Parser)]
#[command(name = "tallow", version)]
enum Command {
    /// Train an algorithm on an environment
    Train(Box<commands::train::Train>),
    /// Carry on an interrupted run, or extend a finished one
    Resume(commands::train::Resume),
    /// Score a policy file, or a Stable-Baselines3 model
    Eval(commands::eval::Eval),
    /// Turn a Stable-Baselines3 model into a policy file
    Import(commands::import::Import),
    /// Write a policy as an ONNX model
    Export(commands::export::Export),
    /// Train a grid of algorithms, environments, settings and seeds
    Sweep(commands::sweep::Sweep),
    /// Search for good settings
    Tune(Box<commands::tune::Tune>),
    /// Plot and tabulate runs in one HTML page
    Report(commands::report::Report),
    /// List the algorithms, environments and presets
    List,
}

/// Runs the program with these arguments, the first of which is its name, and returns its exit status.
pub fn run_program(args: impl IntoIterator<Item = OsString>) -> u8 {
    let result = match Command::parse_from(args) {
        Command::Train(command) => command.run(),
        Command::Resume(command) => command.run(),
        Command::Eval(command) => command.run(),
        Command::Import(command) => command.run(),
        Command::Export(command) => command.run(),
        Command::Sweep(command) => command.run(),
        Command::Tune(command) => command.run(),
        Command::Report(command) => command.run(),
        Command::List => commands::list::run(),
    };
    result.unwrap_or_else(|error| {
        // Whoever reads the results has stopped reading, as `head` does.
        if error.downcast_ref::<std::io::Error>().is_some_and(|cause| cause.kind() == ErrorKind::BrokenPipe) {
            return 0;
        }
        say(format_args!("error: {error}"));
        error.downcast_ref().map_or(1, exit_status)
    })
}

fn exit_status(error: &Error) -> u8 {
    match error {
        Error::File { cause, .. } => exit_status(cause),
        Error::Step { cause, .. } if matches!(**cause, Error::Interrupted) => INTERRUPTED,
        Error::Interrupted => INTERRUPTED,
        Error::Io(cause) if cause.kind() == ErrorKind::NotFound => 2,
        Error::Setting(_) => 2,
        _ => 1,
    }
}
