//! Running the program as a user would.
#![allow(dead_code, reason = "each test program uses its own share")]

pub mod export;
pub mod quiz;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

/// A temporary working folder.
pub struct Desk(tempfile::TempDir);

impl Desk {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// A desk that holds `habits.py` and `structures.py`.
    pub fn with_habits() -> Self {
        let desk = Self::new();
        for script in ["habits.py", "structures.py"] {
            desk.write(script, std::fs::read(script_path(script)).unwrap());
        }
        desk
    }

    /// What `eval --json` prints for these arguments.
    #[track_caller]
    pub fn scores(&self, args: &str) -> serde_json::Value {
        serde_json::from_str(&self.run(&format!("eval {args} --json"))).unwrap()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap_or_else(|cause| panic!("{name}: {cause}"))
    }

    pub fn text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    pub fn json(&self, name: &str) -> serde_json::Value {
        serde_json::from_slice(&self.read(name)).unwrap()
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), contents).unwrap();
    }

    /// The program, with the words of `line` as its arguments.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tallow"));
        command.current_dir(self.0.path()).args(line.split_whitespace());
        command
    }

    pub fn spawn(&self, line: &str) -> Child {
        self.command(line).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
    }

    /// Standard output and standard error, of a call that must end with `status`.
    #[track_caller]
    pub fn expect(&self, status: i32, line: &str) -> (String, String) {
        finish(status, &mut self.command(line))
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        self.expect(0, line).0
    }

    #[track_caller]
    pub fn refuse(&self, status: i32, line: &str, cause: &str) {
        let (_, message) = self.expect(status, line);
        assert!(message.contains("error: ") && message.contains(cause), "{line}: {message}");
    }

    /// Every file under `name`.
    pub fn files(&self, name: &str) -> BTreeMap<PathBuf, Vec<u8>> {
        let files = walkdir::WalkDir::new(self.path(name))
            .into_iter()
            .map(Result::unwrap)
            .filter(|entry| entry.file_type().is_file());
        files
            .map(|entry| {
                (entry.path().strip_prefix(self.path(name)).unwrap().into(), std::fs::read(entry.path()).unwrap())
            })
            .collect()
    }

    /// Each column of a run's `progress.csv`, less those that measure time.
    pub fn logs(&self, run: &str) -> BTreeMap<String, Vec<String>> {
        let mut reader = csv::Reader::from_path(self.path(run).join("progress.csv")).unwrap();
        let (tags, rows) =
            (reader.headers().unwrap().clone(), reader.records().map(Result::unwrap).collect::<Vec<_>>());
        let columns = tags.iter().enumerate().filter(|(_, tag)| !["time/fps", "time/time_elapsed"].contains(tag));
        columns.map(|(index, tag)| (tag.into(), rows.iter().map(|row| row[index].into()).collect())).collect()
    }

    #[track_caller]
    pub fn assert_same_run(&self, first: &str, second: &str) {
        for file in ["policy.safetensors", "best.safetensors"] {
            assert!(
                self.read(&format!("{first}/{file}")) == self.read(&format!("{second}/{file}")),
                "{first} and {second} differ in {file}"
            );
        }
        assert_eq!(self.logs(first), self.logs(second));
    }

    /// Runs one of `tests/scripts` here, and returns the JSON that it prints.
    #[track_caller]
    pub fn python(&self, script: &str, args: &[&str]) -> serde_json::Value {
        let mut command = Command::new(tallow_envs::interpreter());
        let (printed, _) = finish(0, command.current_dir(self.0.path()).arg(script_path(script)).args(args));
        serde_json::from_str(printed.lines().last().unwrap()).unwrap()
    }
}

pub fn script_path(script: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/scripts").join(script)
}

#[track_caller]
pub fn finish(status: i32, command: &mut Command) -> (String, String) {
    let output = command.output().unwrap();
    let [printed, message] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(
        output.status.code() == Some(status) && !message.contains("panicked"),
        "{command:?}: {}\n{printed}{message}",
        output.status
    );
    (printed, message)
}

#[track_caller]
pub fn wait_until(mut ready: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !ready() {
        assert!(Instant::now() < deadline, "gave up waiting");
        std::thread::sleep(Duration::from_micros(200));
    }
}

pub fn signal(child: &Child, name: &str) {
    finish(0, Command::new("sh").arg("-c").arg(format!("kill -{name} {}", child.id())));
}

/// A short run of each algorithm, which together use every kind of state.
pub fn short_runs() -> Vec<String> {
    let off_policy = "--set buffer_size=700 --set batch_size=16";
    let runs = [
        format!("dqn CartPole-v1 {off_policy} --set replay=proportional --set n_steps=3 --set n_envs=3 --set target_update_interval=90 --set dueling=true"),
        format!("soft-dqn Acrobot-v1 {off_policy} --set replay=rank --set normalize=true"),
        format!("mdqn Catch-v0 {off_policy} --set replay=rank --set n_steps=2 --set n_envs=2"),
        format!("dqn Catch-v0 {off_policy} --set normalize=true"),
        format!("mdqn Acrobot-v1 {off_policy} --set quantiles=5 --set dueling=true --set replay=proportional"),
        "pqn CartPole-v1 --set n_envs=3 --set n_steps=23 --set batch_size=16 --set normalize=true".into(),
        "ppo Catch-v0 --set layer_norm=true --set n_steps=230 --set n_epochs=1 --set activation=gelu".into(),
        "reinforce CartPole-v0 --set n_envs=2 --set batch_size=50 --set normalize=auto".into(),
        "reinforce Catch-v0 --set return_steps=4 --set batch_size=9".into(),
        "a2c Pendulum-v1 --set n_envs=3 --set normalize=true --set learning_rate=lin_1e-3".into(),
        "a2c MountainCarContinuous-v0 --set return_steps=3 --set gaussian_head=softplus --set shared_trunk=true".into(),
        "ppo Pendulum-v1 --set n_envs=2 --set n_steps=230 --set n_epochs=3 --set normalize=true --set clip_range=lin_0.2".into(),
        "ppo CartPole-v1 --set recurrent=lstm --set recurrent_size=9 --set n_envs=3 --set n_steps=23 --set batch_size=16 --set n_epochs=1".into(),
        "a2c Pendulum-v1 --set recurrent=gru --set recurrent_size=7 --set n_envs=2 --set frame_stack=2 --set ortho_init=false".into(),
        format!("sac Pendulum-v1 {off_policy} --set noise_correlation=0.7 --set replay=proportional --set critic_warm_up=50 --set tether=9000"),
        format!("sac CartPole-v1 {off_policy} --set n_steps=2 --set normalize=auto"),
        format!("sac-v MountainCar-v0 {off_policy} --set warm_up_repetition=0.9 --set train_freq=7 --set gradient_steps=3"),
        format!("td3 Pendulum-v1 {off_policy} --set n_envs=2 --set normalize=true --set policy_delay=3"),
        format!("xqc Pendulum-v1 {off_policy} --set learning_starts=100 --set atoms=11 --set value_bound=1 --set replay=rank"),
    ];
    let common =
        "--preset none --steps 3000 --set net_arch=[16] --set eval_freq=700 --set eval_episodes=2 --set log_freq=130";
    runs.map(|run| format!("train {run} {common}")).into()
}
