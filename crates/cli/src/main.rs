//! The `tallow` program.

mod commands;

use std::io::ErrorKind;
use std::process::ExitCode;

use clap::Parser;
use tallow_cli::Error;

use crate::commands::terminal::{INTERRUPTED, say};

/// Deep reinforcement learning in Rust.
#[derive(Parser)]
#[command(name = "tallow", version)]
enum Command {
    /// Train an algorithm on an environment
    Train(Box<commands::train::Train>),
    /// Carry on an interrupted run, or extend a finished one
    Resume(commands::train::Resume),
    /// Score a policy file
    Eval(commands::eval::Eval),
    /// Write a policy as an ONNX model
    Export(commands::export::Export),
    /// Train a grid of algorithms, environments, settings and seeds
    Sweep(commands::sweep::Sweep),
    /// Plot and tabulate runs in one HTML page
    Report(commands::report::Report),
    /// List the algorithms, environments and presets
    List,
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Train(command) => command.run(),
        Command::Resume(command) => command.run(),
        Command::Eval(command) => command.run(),
        Command::Export(command) => command.run(),
        Command::Sweep(command) => command.run(),
        Command::Report(command) => command.run(),
        Command::List => commands::list::run(),
    };
    result.unwrap_or_else(|error| {
        // Whoever reads the results has stopped reading, as `head` does.
        if error.downcast_ref::<std::io::Error>().is_some_and(|cause| cause.kind() == ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        say(format_args!("error: {error}"));
        ExitCode::from(error.downcast_ref().map_or(1, exit_status))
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
