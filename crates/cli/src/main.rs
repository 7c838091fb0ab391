//! The `tallow` program.

fn main() -> std::process::ExitCode {
    tallow_cli::run_program(std::env::args_os()).into()
}
