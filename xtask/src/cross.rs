//! Building for other systems on x86-64 Linux, and running there under emulators.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result, ensure};

use crate::shell::{Usage, root, run as run_command, target};
use crate::toolchain::with_toolchain;

/// No standard library for these systems comes with a recent Rust on conda-forge, so it is built from its source.
const PACKAGES: &str = "rust=1.96 rust-src=1.96";
const DEBIAN: &str = "qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross gcc-mingw-w64-x86-64-win32 wine wine64";

struct System {
    triple: &'static str,
    compiler: &'static str,
    emulator: &'static [&'static str],
    program: &'static str,
}

const ARM: System = System {
    triple: "aarch64-unknown-linux-gnu",
    compiler: "aarch64-linux-gnu-gcc",
    emulator: &["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"],
    program: "tallow",
};
const WINDOWS: System = System {
    triple: "x86_64-pc-windows-gnu",
    compiler: "x86_64-w64-mingw32-gcc",
    emulator: &["wine"],
    program: "tallow.exe",
};

pub fn run(args: &[String]) -> Result<()> {
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] => arm().and_then(|()| windows()).and_then(|()| crate::gpu::check()),
        ["arm"] => arm(),
        ["windows"] => windows(),
        _ => Err(Usage("usage: cargo xtask cross [arm|windows]".into()).into()),
    }
}

fn arm() -> Result<()> {
    run_command(ARM.cargo("test")?.args(["--package", "tallow-kernels", "--lib"]))?;
    ARM.try_program()
}

fn windows() -> Result<()> {
    let (_, prefix) = with_toolchain("cross", PACKAGES, Command::new("rustc"))?;
    // `-Zbuild-std` leaves out the objects that begin and end a program.
    let (sources, objects) = (prefix.join("lib/rustlib/src/rust/library/rtstartup"), prefix.join("lib/rustlib"));
    let objects = objects.join(WINDOWS.triple).join("lib");
    fs::create_dir_all(&objects)?;
    for name in ["rsbegin", "rsend"] {
        let mut rustc = Command::new(prefix.join("bin/rustc"));
        rustc.env("RUSTC_BOOTSTRAP", "1").args(["--target", WINDOWS.triple, "--emit", "obj", "--out-dir"]);
        run_command(rustc.arg(&objects).arg(sources.join(name).with_extension("rs")))?;
    }
    fs::create_dir_all(WINDOWS.folder())?;
    let (source, library) = (root().join("xtask/src/random.c"), WINDOWS.folder().join("bcryptprimitives.dll"));
    run_command(WINDOWS.compiler()?.arg("-shared").arg(source).arg("-o").arg(library))?;
    WINDOWS.try_program()
}

impl System {
    fn folder(&self) -> PathBuf {
        target().join("cross").join(self.triple).join("debug")
    }

    fn compiler(&self) -> Result<Command> {
        let found = Command::new(self.compiler).arg("--version").output();
        found.map(|_| Command::new(self.compiler)).with_context(|| format!("this needs Debian's {DEBIAN}"))
    }

    /// A command that builds with few dependencies optimised, as a user's own project does.
    fn cargo(&self, verb: &str) -> Result<Command> {
        self.compiler()?;
        let (mut cargo, prefix) = with_toolchain("cross", PACKAGES, Command::new("cargo"))?;
        cargo.current_dir(root()).env("RUSTC", prefix.join("bin/rustc")).env("RUSTC_BOOTSTRAP", "1");
        cargo.args([verb, "-Zbuild-std", "--ignore-rust-version", "--target", self.triple]);
        let (Self { triple, compiler, emulator, .. }, every) = (self, "profile.dev.package.\"*\"");
        let settings = [format!("target.{triple}.linker={compiler:?}"), format!("target.{triple}.runner={emulator:?}")];
        for setting in settings.into_iter().chain([format!("{every}.opt-level=0")]) {
            cargo.arg("--config").arg(setting);
        }
        Ok(cargo)
    }

    /// The program in `desk`, with the words of `line` as its arguments.
    fn tallow(&self, desk: &Path, line: &str) -> Command {
        let mut command = Command::new(self.emulator[0]);
        command.env("WINEPREFIX", target().join("cross/wine")).env("WINEDEBUG", "-all").current_dir(desk);
        command.args(&self.emulator[1..]).arg(self.folder().join(self.program)).args(line.split(' '));
        command
    }

    /// Interrupts and resumes a run, which must end as an unbroken one does, and scores and exports its policy.
    fn try_program(&self) -> Result<()> {
        run_command(self.cargo("build")?.args(["--package", "tallow-cli", "--bin", "tallow"]))?;
        let desk = self.folder().join("desk");
        let _ = fs::remove_dir_all(&desk);
        fs::create_dir_all(&desk)?;
        let train = "train dqn CartPole-v1 --preset none --steps 4000 --set log_freq=100 --set eval_freq=2000 --out";
        run_command(&mut self.tallow(&desk, &format!("{train} whole")))?;

        let mut broken = self.tallow(&desk, &format!("{train} broken")).spawn()?;
        while !desk.join("broken/progress.csv").exists() && broken.try_wait()?.is_none() {
            thread::sleep(Duration::from_millis(10));
        }
        run_command(Command::new("sh").arg("-c").arg(format!("kill -INT {}", broken.id())))?;
        let status = broken.wait()?;
        ensure!(status.code() == Some(130), "the interrupted run ended with {status}");
        ensure!(desk.join("broken/checkpoint/state.bin").exists(), "the interrupted run left no checkpoint");

        for line in [
            "resume broken",
            "eval broken/best.safetensors --episodes 2",
            "export broken/best.safetensors --onnx policy.onnx",
            "train sac Pendulum-v1 --preset none --steps 105 --set eval_freq=0 --out wide",
            "train ppo Catch-v0 --preset general --steps 200 --set recurrent=lstm --set layer_norm=true --out images",
        ] {
            run_command(&mut self.tallow(&desk, line))?;
        }
        let [whole, broken] = ["whole", "broken"].map(|run| fs::read(desk.join(run).join("policy.safetensors")));
        ensure!(whole? == broken?, "the resumed run differs from the unbroken one");
        Ok(())
    }
}
