//! Files that are made to exhaust the reader, and seeded mutations that get valid checksums so as to reach it.
//!
//! `TALLOW_FUZZ_SECONDS=600 cargo test --release --test hostile` runs the mutations for longer.

mod support;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use support::{Case, FILES, changed};
use tallow_core::{ObsBuffer, Policy, Result, Rng, Seed};
use tallow_policy::bundle;
use tallow_sb3::{Model, SavedModel, ZooFile};

/// What `work` returns, if it needs no more than so many MiB of heap.
#[track_caller]
fn capped<T>(mebibytes: u64, what: &str, work: impl FnOnce() -> T) -> T {
    let mut outcome = None;
    let heap = allocation_counter::measure(|| outcome = catch_unwind(AssertUnwindSafe(work)).ok());
    assert!(heap.bytes_max < mebibytes << 20, "{what} took {} bytes", heap.bytes_max);
    outcome.unwrap_or_else(|| panic!("{what} panicked"))
}

fn convert(zip: &[u8]) -> Result<Model> {
    SavedModel::parse(zip)?.convert(None)
}

fn with_pickle(zip: &[u8], key: &str, change: impl FnOnce(&[u8]) -> Vec<u8>) -> Vec<u8> {
    changed(zip, "data", |data| {
        let mut data: Value = serde_json::from_str(&String::from_utf8_lossy(data).replace("Infinity", "1")).unwrap();
        let pickle = BASE64_STANDARD.decode(data[key][":serialized:"].as_str().unwrap_or("Ti4=")).unwrap();
        data[key] = json!({":serialized:": BASE64_STANDARD.encode(change(&pickle))});
        data.to_string().into()
    })
}

fn with_tensor_list(zip: &[u8], change: impl FnOnce(&[u8]) -> Vec<u8>) -> Vec<u8> {
    changed(zip, "policy.pth", |tensors| changed(tensors, "data.pkl", change))
}

fn replaced(bytes: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let at = bytes.windows(old.len()).position(|window| window == old).unwrap();
    [&bytes[..at], new, &bytes[at + old.len()..]].concat()
}

#[test]
fn sizes_and_nesting_are_limited() {
    let zip = &FILES["ppo-bits.zip"];
    let nested = |depth| [&b"N"[..], &b"\x85".repeat(depth), b"."].concat();
    // Each of 200 tuples holds the one before it twice.
    let doubling = [&b"N"[..], &b"q\0h\0\x86".repeat(200), b"."].concat();
    let data = |text: String| changed(zip, "data", |data| replaced(data, b"\"gamma\": 0.99", text.as_bytes()));
    let pickle = |key, bytes: &[u8]| with_pickle(zip, key, |_| bytes.to_vec());
    let tensors = |bytes: &[u8]| with_tensor_list(zip, |_| bytes.to_vec());
    let choices =
        with_pickle(zip, "observation_space", |old| replaced(old, b"\x07\0\0\0\0\0\0\0", b"\0\0\xff\0\0\0\0\0"));
    // A stride of 0 makes 2³⁰ values of one.
    let expanded = with_tensor_list(zip, |old| {
        replaced(&replaced(old, b"K\x05K\x07\x86", b"J\0\0\0\x40K\x01\x86"), b"K\x07K\x01\x86", b"K\0K\0\x86")
    });
    let files = [
        (pickle("observation_space", &nested(900_000)), "\"?\""),
        (pickle("observation_space", &nested(1_000_000)), "over 1000000 operations"),
        (pickle("observation_space", b"\x8e\xff\xff\xff\xff\xff\xff\xff\x7f."), "at byte 0"),
        (pickle("policy_kwargs", &nested(100_000)), "must be a dictionary"),
        (pickle("policy_kwargs", &doubling), "must be a dictionary"),
        (pickle("policy_kwargs", b"]q\0h\0a."), "must be a dictionary"),
        (choices, "too large for such a file"),
        (data(format!("\"gamma\": {}{}", "[".repeat(100_000), "]".repeat(100_000))), "recursion limit"),
        (data(format!("\"gamma\": [{}0]", "0,".repeat(1 << 20))), "at most 1 MiB"),
        (tensors(&nested(100_000)), "nest"),
        (tensors(&nested(1 << 20)), "at most 1 MiB"),
        (tensors(&doubling), "not as Stable-Baselines3 2 saves it"),
        (expanded, "far more values"),
    ];
    for (index, (file, words)) in files.iter().enumerate() {
        let error = capped(200, &format!("file {index}"), || convert(file)).unwrap_err().to_string();
        assert!(error.contains(words) && error.len() < 1_000, "file {index}: {error:.1000}");
    }
}

#[test]
fn zoo_files_are_limited_too() {
    let aliases = (1..40).map(|at| format!("  k{at}: &a{at} [*a{0}, *a{0}]\n", at - 1));
    let files = [
        format!("default:\n  k0: &a0 1\n{}", aliases.collect::<String>()),
        format!("default:\n  gamma: {}", "[".repeat(100_000)),
        format!("default:\n  policy_kwargs: \"{}{}\"", "dict(a=".repeat(10_000), ")".repeat(10_000)),
    ];
    for text in files {
        assert!(capped(200, &text[..30], || ZooFile::parse(text.as_bytes())?.entry("ppo", "CartPole-v1")).is_err());
    }
}

fn mutated(original: &[u8], rng: &mut Rng) -> Vec<u8> {
    let mut bytes = original.to_vec();
    for _ in 0..=rng.below(3) {
        let (at, other) = (rng.below(bytes.len()), rng.below(bytes.len()));
        match rng.below(6) {
            0 => bytes[at] ^= 1 << rng.below(8),
            1 => bytes[at] = [0, 1, 0x7F, 0xFF][rng.below(4)],
            2 => bytes[at] = bytes[other],
            3 if bytes.len() > 1 => drop(bytes.remove(at)),
            4 => bytes.insert(at, bytes[other]),
            // Small numbers, such as sizes, follow this code in a pickle.
            _ => (bytes[at..].iter_mut().skip_while(|byte| **byte != b'K').nth(1).into_iter())
                .for_each(|size| *size = rng.below(8) as u8),
        }
    }
    bytes
}

/// Has `read` try `cases` inputs, each from a seed of its own. It returns whether it accepted one.
fn fuzz(cases: u64, read: impl Fn(&mut Rng) -> bool) {
    let seconds = std::env::var("TALLOW_FUZZ_SECONDS").map_or(0, |text| text.parse().unwrap());
    let (deadline, mut case, mut accepted) = (Instant::now() + Duration::from_secs(seconds), 0, 0);
    while case < cases || Instant::now() < deadline {
        accepted += u64::from(capped(32, &format!("case {case}"), || read(&mut Seed(case).rng())));
        case += 1;
    }
    println!("{case} cases, {accepted} accepted");
    assert!(0 < accepted && accepted < case);
}

#[test]
fn the_model_reader_never_panics_or_allocates_without_bound() {
    let cases: Vec<_> = Case::all().collect();
    let keys = ["observation_space", "action_space", "policy_kwargs", "clip_range", "train_freq", "action_noise"];
    fuzz(3_000, |rng| {
        let case = &cases[rng.below(cases.len())];
        let (zip, mut statistics) =
            (&FILES[&format!("{}.zip", case.name)], FILES.get(&format!("{}.pkl", case.name)).cloned());
        let zip = match (rng.below(6), &mut statistics) {
            (0, _) => changed(zip, "data", |data| mutated(data, rng)),
            (1 | 2, _) => with_tensor_list(zip, |list| mutated(list, rng)),
            (3, Some(statistics)) => {
                *statistics = mutated(statistics, rng);
                zip.clone()
            }
            _ => with_pickle(zip, keys[rng.below(keys.len())], |pickle| mutated(pickle, rng)),
        };
        let env = rng.chance(0.5).then_some(&case.spaces);
        let act = || {
            let saved = statistics
                .iter()
                .try_fold(SavedModel::parse(&zip)?, |saved, bytes| saved.with_vecnormalize_bytes(bytes));
            let (mut model, mut obs) = (saved?.convert(env)?, ObsBuffer::default());
            obs.resize(&model.spaces.obs, 1);
            model.policy.predict(obs.view())
        };
        act().is_ok()
    });
}

#[test]
fn the_zoo_reader_never_panics_or_allocates_without_bound() {
    let entries = [("ppo", "Pendulum-v1"), ("sac", "Pendulum-v1"), ("a2c", "atari:Pong"), ("td3", "gym:Noisy-v0")];
    fuzz(3_000, |rng| {
        let (algorithm, env) = entries[rng.below(entries.len())];
        ZooFile::parse(&mutated(include_bytes!("zoo.yml"), rng)).and_then(|file| file.entry(algorithm, env)).is_ok()
    });
}
