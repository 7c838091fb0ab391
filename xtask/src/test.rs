use anyhow::Result;

use crate::shell::{Usage, cargo, device_features, flag_value, run as run_command};
use crate::{gpu, python};

pub fn run(args: &[String]) -> Result<()> {
    let (device, has) = (flag_value(args, "--device"), |flag| args.iter().any(|arg| arg == flag));
    let is_known = |arg: &str| {
        ["--python", "--learning", "--device"].contains(&arg) || arg.starts_with("--device=") || Some(arg) == device
    };
    if !args.iter().all(|arg| is_known(arg)) || (has("--device") && device.is_none()) {
        return Err(Usage("usage: cargo xtask test [--python] [--learning] [--device cpu|cuda|metal]".into()).into());
    }
    match device {
        Some("cpu" | "cuda" | "metal") => {
            return run_command(cargo("test").args(gpu::DEVICE_TESTS).args(device_features(args)));
        }
        Some(other) => return Err(Usage(format!("unknown device `{other}`; it must be cpu, cuda or metal")).into()),
        None => {}
    }

    // The Python package has no tests in Rust. Selecting it gives dependencies the features that its wheel needs.
    run_command(cargo("test").arg("--workspace"))?;
    if has("--python") {
        let (interpreter, ignored) =
            (python::for_tests()?, ["--test", "python*", "--test", "formats", "--", "--ignored"]);
        run_command(cargo("test").arg("--workspace").args(ignored).env("TALLOW_PYTHON", &interpreter))?;
        python::install_wheel(&interpreter, "dev")?;
        let pytest = ["pytest", "--quiet", "-p", "no:cacheprovider", "crates/python/tests"];
        run_command(python::module(&interpreter, &pytest).env_remove("TALLOW_PYTHON"))?;
    }
    if has("--learning") {
        run_command(cargo("test").args([
            "--release",
            "--package",
            "tallow-cli",
            "--test",
            "learning",
            "--",
            "--ignored",
            "--nocapture",
        ]))?;
    }
    Ok(())
}
