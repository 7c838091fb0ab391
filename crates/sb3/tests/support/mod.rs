//! The models that `recorded/record.py` saved, and what Stable-Baselines3 and Tallow's worker made of them.
#![allow(dead_code, reason = "each test program uses its own share")]

use std::collections::BTreeMap;
use std::io::Read;
use std::sync::LazyLock;

use serde::Deserialize;
use tallow_core::{Obs, Policy, Spaces, serde_json};

use crate::{Model, SavedModel, bundle};

pub static FILES: LazyLock<BTreeMap<String, Vec<u8>>> = LazyLock::new(|| {
    let mut bytes = Vec::new();
    flate2::read::GzDecoder::new(&include_bytes!("../recorded/models.zip.gz")[..]).read_to_end(&mut bytes).unwrap();
    entries(&bytes)
});

pub fn entries(zip: &[u8]) -> BTreeMap<String, Vec<u8>> {
    bundle::read(zip).unwrap().into_iter().map(|(name, bytes)| (name, bytes.to_vec())).collect()
}

/// A zip file in which `change` has been made to the entry whose name ends so.
pub fn changed(zip: &[u8], ending: &str, change: impl FnOnce(&[u8]) -> Vec<u8>) -> Vec<u8> {
    let (mut entries, mut zip) = (entries(zip), Vec::new());
    let (_, entry) = entries.iter_mut().find(|(name, _)| name.ends_with(ending)).unwrap();
    *entry = change(entry);
    bundle::write(entries.iter().map(|(name, bytes)| (&name[..], &bytes[..])), &mut zip).unwrap();
    zip
}

#[derive(Deserialize)]
pub struct Case {
    #[serde(skip)]
    pub name: String,
    pub spaces: Spaces,
    pub rows: Vec<Row>,
}

/// One step of an episode. Until a stack is full, it has only the observation.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Row {
    /// The worker's bytes, in hexadecimal.
    obs: String,
    pub action: Vec<f32>,
    pub deviations: Vec<f32>,
    pub outputs: BTreeMap<String, Vec<f32>>,
}

impl Row {
    pub fn blocks(&self, spaces: &Spaces) -> (Vec<f32>, Vec<u8>) {
        let byte = |at| u8::from_str_radix(&self.obs[at..at + 2], 16).unwrap();
        let mut bytes: Vec<_> = (0..self.obs.len()).step_by(2).map(byte).collect();
        let pixels = bytes.split_off(4 * spaces.obs.widths().floats);
        (bytes.as_chunks().0.iter().map(|float| f32::from_le_bytes(*float)).collect(), pixels)
    }
}

impl Case {
    pub fn all() -> impl Iterator<Item = Self> {
        FILES.keys().filter_map(|file| file.strip_suffix(".json")).map(Self::named)
    }

    pub fn named(name: &str) -> Self {
        Self { name: name.into(), ..serde_json::from_slice(&FILES[&format!("{name}.json")]).unwrap() }
    }

    pub fn is_stacked(&self) -> bool {
        self.rows[0].action.is_empty()
    }

    pub fn saved(&self) -> SavedModel {
        let saved = SavedModel::parse(&FILES[&format!("{}.zip", self.name)]).expect(&self.name);
        let statistics = FILES.get(&format!("{}.pkl", self.name));
        statistics.into_iter().fold(saved, |saved, bytes| saved.with_vecnormalize_bytes(bytes).unwrap())
    }

    pub fn model(&self) -> Model {
        self.saved().convert(Some(&self.spaces)).expect(&self.name)
    }

    pub fn assert_acts_alike(&self, policy: &mut dyn Policy) {
        for row in &self.rows {
            let (floats, pixels) = row.blocks(&self.spaces);
            let action = policy.predict(Obs::new(&floats, &pixels)).unwrap();
            if !row.action.is_empty() {
                assert_close(&action, &row.action, &self.name);
            }
        }
    }
}

#[track_caller]
pub fn assert_close(ours: &[f32], theirs: &[f32], what: &str) {
    let is_close = ours.iter().zip(theirs).all(|(ours, theirs)| (ours - theirs).abs() < 1e-4);
    assert!(is_close && ours.len() == theirs.len(), "{what}: {ours:?}, but Stable-Baselines3 has {theirs:?}");
}
