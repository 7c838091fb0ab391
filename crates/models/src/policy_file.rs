//! Policy files: safetensors, with a description under one metadata key and a checksum at the end.

use std::collections::HashMap;
use std::io::Write;
use std::path::Path;

use candle_core::{Device, Tensor};
use safetensors::tensor::{Dtype, SafeTensors, TensorView};
use serde::{Deserialize, Serialize};
use tallow_core::{CHECKSUM_BYTES, EnvSpec, Error, InFile, RunningStats, Sealer, Spaces, check, verify_checksum};

use crate::{Architecture, Backend, Encoder, Modules, Network, NetworkPolicy, Result, values};

/// safetensors writes metadata in hash order, so only a single key gives repeatable bytes.
const KEY: &str = "tallow";
/// The only tensor of bytes, which safetensors therefore places last.
const CHECKSUM: &str = "checksum";

#[derive(Serialize, Deserialize)]
struct Description {
    format_version: u32,
    env: EnvSpec,
    spaces: Spaces,
    network: Architecture,
    custom_modules: Vec<String>,
    squashed: bool,
    normalizer: Option<RunningStats>,
}

/// The contents of a `policy.safetensors` or `best.safetensors`.
#[derive(Debug)]
#[non_exhaustive]
pub struct PolicyFile {
    /// The policy, on the CPU.
    pub policy: NetworkPolicy,
    /// The environment that it was trained on.
    pub env: EnvSpec,
}

fn malformed(cause: impl std::fmt::Display) -> Error {
    Error::Format(format!("not a whole Tallow policy file ({cause})"))
}

impl PolicyFile {
    /// The version that is written, and the newest that can be read.
    pub const FORMAT_VERSION: u32 = 1;
    /// The size of the largest file that is opened.
    pub const MAX_BYTES: u64 = 4 << 30;

    /// Reads a policy made of built-in layers.
    pub fn open(path: impl AsRef<Path>) -> tallow_core::Result<Self> {
        Self::open_with(path, &Modules::default())
    }

    /// Reads a policy that may hold the user's own `modules`.
    pub fn open_with(path: impl AsRef<Path>, modules: &Modules) -> tallow_core::Result<Self> {
        let path = path.as_ref();
        let metadata = path.metadata().in_file(path)?;
        if metadata.is_dir() {
            return Err(Error::Setting(
                "this is a folder; name the best.safetensors or policy.safetensors in it".into(),
            ))
            .in_file(path);
        }
        if !metadata.is_file() || metadata.len() > Self::MAX_BYTES {
            return Err(malformed("expected a file of at most 4 GiB")).in_file(path);
        }
        Self::from_bytes(&std::fs::read(path).in_file(path)?, modules).in_file(path)
    }

    /// Reads what [`Policy::to_bytes`](crate::Policy::to_bytes) wrote.
    pub fn from_bytes(bytes: &[u8], modules: &Modules) -> tallow_core::Result<Self> {
        let description = read_description(bytes)?;
        let mut tensors = HashMap::new();
        for (name, view) in
            SafeTensors::deserialize(bytes).map_err(malformed)?.iter().filter(|(name, _)| *name != CHECKSUM)
        {
            let values: Vec<f32> = view.data().as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes)).collect();
            if view.dtype() != Dtype::F32 || values.is_empty() || check::first_not_finite(&values).is_some() {
                return Err(malformed(format_args!("the tensor {name:?} is not made of finite 32-bit floats")));
            }
            tensors.insert(name.to_string(), Tensor::from_vec(values, view.shape(), &Device::Cpu).map_err(malformed)?);
        }

        let Description { env, spaces, network, custom_modules, squashed, normalizer, .. } = description;
        if let Some(chain) = custom_modules.iter().find(|chain| !modules.replaces(chain)) {
            let advice = "open it from Rust with `PolicyFile::open_with` and that module's builder";
            return Err(Error::Format(format!("the policy's {chain:?} is a custom module; {advice}")));
        }
        let fits = |stats: &RunningStats| spaces.obs.choices().is_none() && stats.width() == spaces.obs.width();
        if !normalizer.as_ref().is_none_or(fits) {
            return Err(malformed("the normaliser does not fit the observations"));
        }
        let network = Network::from_tensors(network, &tensors, &Backend::cpu(), modules).map_err(malformed)?;
        let policy = NetworkPolicy::new(&spaces, Encoder::with_stats(&spaces.obs, normalizer), &network, squashed)
            .map_err(malformed)?;
        Ok(Self { policy, env })
    }
}

fn read_description(bytes: &[u8]) -> tallow_core::Result<Description> {
    #[derive(Deserialize)]
    struct Version {
        format_version: u32,
    }

    let (_, header) = SafeTensors::read_metadata(bytes).map_err(malformed)?;
    let text = header
        .metadata()
        .as_ref()
        .and_then(|entries| entries.get(KEY))
        .ok_or_else(|| malformed("it has no description"))?;
    verify_checksum(bytes, bytes.len() as u64)?;
    let Version { format_version } = serde_json::from_str(text).map_err(malformed)?;
    if format_version > PolicyFile::FORMAT_VERSION {
        let newest = PolicyFile::FORMAT_VERSION;
        return Err(Error::Format(format!(
            "the policy has format version {format_version}, newer than {newest}; upgrade Tallow"
        )));
    }
    serde_json::from_str(text).map_err(malformed)
}

pub(crate) fn write(policy: &NetworkPolicy, env: &EnvSpec) -> Result<Vec<u8>> {
    let description = Description {
        format_version: PolicyFile::FORMAT_VERSION,
        env: env.clone(),
        spaces: policy.spaces.clone(),
        network: policy.network.architecture().clone(),
        custom_modules: policy.network.custom_chains().map(String::from).collect(),
        squashed: policy.squashed,
        normalizer: policy.encoder.stats().cloned(),
    };
    let mut entries = vec![(CHECKSUM.to_string(), Dtype::U8, vec![CHECKSUM_BYTES], vec![0; CHECKSUM_BYTES])];
    for (name, tensor) in policy.network.tensors()? {
        let values = values(&tensor)?;
        if check::first_not_finite(&values).is_some() {
            return Err(Error::NotFinite(format!("a weight in `{name}`")).into());
        }
        entries.push((name, Dtype::F32, tensor.dims().to_vec(), bytemuck::cast_slice(&values).to_vec()));
    }
    let views =
        entries.iter().map(|(name, dtype, shape, data)| Ok((name, TensorView::new(*dtype, shape.clone(), data)?)));
    let metadata = [(KEY.to_string(), serde_json::to_string(&description).map_err(Error::other)?)];
    let unsealed = views
        .collect::<Result<Vec<_>, _>>()
        .and_then(|views| safetensors::serialize(views, Some(metadata.into())))
        .map_err(Error::other)?;
    let mut sealer = Sealer::new(Vec::with_capacity(unsealed.len()));
    Ok(sealer
        .write_all(&unsealed[..unsealed.len() - CHECKSUM_BYTES])
        .and_then(|()| sealer.seal())
        .map_err(Error::Io)?)
}
