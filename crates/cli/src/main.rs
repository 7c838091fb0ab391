//! The `tallow` program.

mod commands;

use std::io::ErrorKind;
use std::process::ExitCode;

use clap::Parser;
use tallow_cli::Error;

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
        eprintln!("error: {error}");
        ExitCode::from(if error.downcast_ref().is_some_and(is_wrong_call) { 2 } else { 1 })
    })
}

fn is_wrong_call(error: &Error) -> bool {
    match error {
        Error::File { cause, .. } => is_wrong_call(cause),
        Error::Io(cause) => cause.kind() == ErrorKind::NotFound,
        _ => matches!(error, Error::Setting(_)),
    }
}
