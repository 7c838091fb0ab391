//! Seeded mutations of policy files and checkpoints. Each gets a valid checksum, so that it reaches the reader proper.
//!
//! `TALLOW_FUZZ_SECONDS=600 cargo test --release --test fuzz` runs each for longer.

mod support;

use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use support::{Desk, short_runs};
use tallow_cli::{Job, RunFolder};
use tallow_core::{ObsBuffer, Policy, Rng, Sealer, Seed};
use tallow_models::{Modules, PolicyFile};

/// The heap that any of these small files may need.
const MAX_BYTES: u64 = 32 << 20;

fn mutated(original: &[u8], rng: &mut Rng) -> Vec<u8> {
    let mut bytes = original[..original.len() - 4].to_vec();
    for _ in 0..=rng.below(3) {
        // Aim at structure, which lies just after names, more often than at the bulk of weights.
        let mut at = rng.below(bytes.len());
        if rng.chance(0.8) {
            let is_name =
                |window: &[u8]| window[..4].iter().all(u8::is_ascii_lowercase) && !window[4].is_ascii_lowercase();
            at = (at + bytes[at..].windows(5).position(is_name).unwrap_or(0) + 4 + rng.below(24)).min(bytes.len() - 1);
        }
        let end = (at + 1 + rng.below(8)).min(bytes.len());
        match rng.below(7) {
            0 => bytes[at] ^= 1 << rng.below(8),
            1 => bytes[at] = rng.below(256) as u8,
            2 => bytes[at..end].fill([0, 0x7F, 0xFF][rng.below(3)]),
            3 if end - at < bytes.len() => drop(bytes.drain(at..end)),
            4 => bytes[at] = b'0' + rng.below(10) as u8,
            5 => bytes[at] = bytes[at].wrapping_add([1, 4, 255][rng.below(3)]),
            _ => replace_number(&mut bytes, at, rng),
        }
    }
    let mut sealer = Sealer::new(Vec::new());
    sealer.write_all(&bytes).unwrap();
    sealer.seal().unwrap()
}

/// Puts an extreme number into a policy's JSON header, and mends the header's length.
fn replace_number(bytes: &mut Vec<u8>, from: usize, rng: &mut Rng) {
    let Some(header) =
        bytes.first_chunk().map(|len| u64::from_le_bytes(*len)).filter(|len| (from as u64) < *len && from >= 8)
    else {
        return;
    };
    let Some(start) = (from..bytes.len()).find(|&at| bytes[at].is_ascii_digit()) else { return };
    let len = bytes[start..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    let number = [0, 1, 1 << 24, 1 << 30, 1 << 32, 1 << 63, u64::MAX][rng.below(7)].to_string();
    bytes.splice(start..start + len, number.bytes());
    bytes[..8].copy_from_slice(&header.wrapping_add(number.len() as u64).wrapping_sub(len as u64).to_le_bytes());
}

/// Feeds `read` mutations of each short run's `file`. It returns whether it accepted one.
fn fuzz(file: &str, cases: u64, read: impl Fn(&Desk, &str, &[u8]) -> bool) {
    let (desk, runs) = (Desk::new(), short_runs());
    let train = |(index, line): (usize, &String)| {
        let small = line
            .replace("--steps 3000", "--steps 150")
            .replace("=700", "=40")
            .replace("[16]", "[3]")
            .replace("=230", "=20");
        desk.run(&format!("{small} --set eval_freq=0 --set log_freq=0 --out {index}"));
        desk.read(&format!("{index}/{file}"))
    };
    let originals: Vec<_> = runs.iter().enumerate().map(train).collect();
    let seconds = std::env::var("TALLOW_FUZZ_SECONDS").map_or(0, |text| text.parse().unwrap());
    let (deadline, mut case, mut accepted, mut most_bytes) = (Instant::now() + Duration::from_secs(seconds), 0, 0, 0);
    while case < cases || Instant::now() < deadline {
        let index = case as usize % runs.len();
        let bytes = mutated(&originals[index], &mut Seed(case).rng());
        let heap = allocation_counter::measure(|| {
            let outcome = catch_unwind(AssertUnwindSafe(|| read(&desk, &index.to_string(), &bytes)));
            accepted += u64::from(outcome.unwrap_or_else(|_| panic!("case {case} of {file}")));
        });
        assert!(heap.bytes_max < MAX_BYTES, "case {case} of {file} took {} bytes", heap.bytes_max);
        (case, most_bytes) = (case + 1, most_bytes.max(heap.bytes_max));
    }
    println!("{file}: {case} cases, {accepted} accepted, at most {most_bytes} bytes of heap");
    assert!(0 < accepted && accepted < case);
}

#[test]
fn the_policy_reader_never_panics_or_allocates_without_bound() {
    fuzz(RunFolder::POLICY, 20_000, |_, _, bytes| {
        let Ok(PolicyFile { mut policy, .. }) = PolicyFile::from_bytes(bytes, &Modules::default()) else {
            return false;
        };
        let (mut obs, mut action) = (ObsBuffer::default(), vec![0.0; policy.spaces().action.width()]);
        obs.resize(&policy.spaces().obs, 1);
        policy.act(obs.view(), &mut action).is_ok() & policy.to_onnx().is_ok()
    });
}

#[test]
fn the_checkpoint_reader_never_panics_or_allocates_without_bound() {
    fuzz(RunFolder::CHECKPOINT, 1_500, |desk, run, bytes| {
        desk.write(&format!("{run}/{}", RunFolder::CHECKPOINT), bytes);
        let job = Job::of_run(desk.path(run)).unwrap().set("steps", 1_000_000_000);
        let mut trainer =
            job.prepare().unwrap().trainer.in_folder(RunFolder::open_or_create(desk.path(run)).unwrap()).unwrap();
        // What is accepted must also be safe to train on.
        trainer.restore().is_ok() && (0..25).all(|_| trainer.step().is_ok())
    });
}
