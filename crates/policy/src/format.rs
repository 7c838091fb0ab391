//! The bytes of a policy file: safetensors, with a description under one metadata key and a checksum at the end.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::Write;

use safetensors::tensor::{Dtype, SafeTensors, TensorView};
use serde::{Deserialize, Serialize};
use tallow_core::{
    CHECKSUM_BYTES, EnvSpec, Error, FORMAT_VERSION, Result, RunningStats, Sealer, Spaces, check, check_version,
    migrate, verify_checksum,
};

use crate::majority::Majority;
use crate::{Architecture, Array, Encoder, Head, Weights};

/// safetensors writes metadata in hash order, so only a single key gives repeatable bytes.
const KEY: &str = "tallow";
/// The only tensor of unsigned bytes, which safetensors therefore places last.
const CHECKSUM: &str = "checksum";
/// The tensor that holds a description of over `MAX_HEADER_TEXT` bytes, since safetensors limits its header.
const LONG_DESCRIPTION: &str = "description";
const MAX_HEADER_TEXT: usize = 1 << 20;

pub struct Contents {
    pub env: EnvSpec,
    pub spaces: Spaces,
    pub encoder: Encoder,
    pub weights: Weights,
    pub head: Head,
}

#[derive(Serialize, Deserialize)]
struct Version {
    format_version: u32,
}

#[derive(Serialize, Deserialize)]
struct Description {
    format_version: u32,
    env: EnvSpec,
    spaces: Spaces,
    network: Architecture,
    custom_modules: Vec<String>,
    head: Head,
    normalizer: Option<RunningStats>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    majorities: Vec<Majority>,
    #[serde(default)]
    pixel_peaks: Vec<u8>,
    frame_stack: Option<usize>,
}

pub fn malformed(cause: impl std::fmt::Display) -> Error {
    Error::Format(format!("not a whole Tallow policy file ({cause})"))
}

/// The size of the largest file that is opened.
pub const MAX_BYTES: u64 = 4 << 30;

/// Refuses a policy whose file might be too large to open again.
pub fn check_size(spaces: &Spaces, architecture: &Architecture, encoder: &Encoder) -> Result<()> {
    // As text, a value's two bounds take up to 36 bytes, its statistics 52, and its majority 56.
    let bounded = spaces.obs.widths().floats + spaces.action.width();
    let text = 36.0 * bounded as f64 + 52.0 * encoder.means.len() as f64 + 56.0 * encoder.majorities.len() as f64;
    let bytes = text + 4.0 * architecture.layers().map(|layer| layer.parameters() as f64).sum::<f64>();
    if bytes + MAX_HEADER_TEXT as f64 <= MAX_BYTES as f64 {
        return Ok(());
    }
    let size = bytes / f64::from(1 << 30);
    Err(Error::Setting(format!("the policy's file would take {size:.1} GiB, and the limit is 4; reduce `net_arch`")))
}

pub fn read(bytes: &[u8]) -> Result<Contents> {
    let (_, header) = SafeTensors::read_metadata(bytes).map_err(malformed)?;
    let text = header.metadata().as_ref().and_then(|entries| entries.get(KEY));
    let text = text.ok_or_else(|| malformed("it has no description"))?;
    verify_checksum(bytes, bytes.len() as u64)?;
    let Version { format_version } = serde_json::from_str(text).map_err(malformed)?;
    check_version(format_version)?;

    let file = SafeTensors::deserialize(bytes).map_err(malformed)?;
    let text = match file.tensor(LONG_DESCRIPTION) {
        Ok(long) => Cow::Borrowed(long.data()),
        Err(_) => Cow::Owned(migrate::policy(format_version, text.clone())?.into_bytes()),
    };
    let Description {
        env,
        spaces,
        network,
        custom_modules,
        head,
        normalizer,
        majorities,
        pixel_peaks,
        frame_stack,
        ..
    } = serde_json::from_slice(&text).map_err(malformed)?;
    let mut tensors = BTreeMap::new();
    for (name, view) in file.iter().filter(|(name, _)| ![CHECKSUM, LONG_DESCRIPTION].contains(name)) {
        let values: Vec<f32> = view.data().as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes)).collect();
        if view.dtype() != Dtype::F32 || values.is_empty() || check::first_not_finite(&values).is_some() {
            return Err(malformed(format_args!("the tensor {name:?} is not made of finite 32-bit floats")));
        }
        tensors.insert(name.to_string(), Array { shape: view.shape().to_vec(), values });
    }
    let weights = Weights::new(network, tensors, custom_modules).map_err(malformed)?;
    let stacked = spaces.validate().and_then(|()| spaces.stacked(frame_stack.unwrap_or(1))).map_err(malformed)?;
    let mut encoder = Encoder::from_parts(&stacked.obs, normalizer, majorities).map_err(malformed)?;
    encoder.set_peaks(&pixel_peaks);
    Ok(Contents { env, spaces, encoder, weights, head })
}

pub fn write(Contents { env, spaces, encoder, weights, mut head }: Contents) -> Result<Vec<u8>> {
    let Weights { architecture: network, tensors, custom_modules } = weights;
    if let Some((name, _)) = tensors.iter().find(|(_, array)| check::first_not_finite(&array.values).is_some()) {
        return Err(Error::NotFinite(format!("a weight in `{name}`")));
    }
    if !head.deviations_mut().all(|deviation| deviation.is_finite()) {
        return Err(Error::NotFinite("the policy's standard deviation".into()));
    }
    let format_version = FORMAT_VERSION;
    let description = Description {
        format_version,
        env,
        frame_stack: Some(encoder.space().units() / spaces.obs.units()),
        spaces,
        network,
        custom_modules,
        head,
        normalizer: encoder.stats().cloned(),
        majorities: encoder.majorities.clone(),
        pixel_peaks: encoder.peaks(),
    };
    let text = serde_json::to_string(&description).map_err(Error::other)?;

    let mut entries = vec![(CHECKSUM, Dtype::U8, vec![CHECKSUM_BYTES], &[0; CHECKSUM_BYTES][..])];
    entries.extend(
        tensors
            .iter()
            .map(|(name, array)| (&name[..], Dtype::F32, array.shape.clone(), bytemuck::cast_slice(&array.values))),
    );
    let header = if text.len() > MAX_HEADER_TEXT {
        entries.push((LONG_DESCRIPTION, Dtype::I8, vec![text.len()], text.as_bytes()));
        serde_json::to_string(&Version { format_version }).map_err(Error::other)?
    } else {
        text.clone()
    };
    let views = entries.into_iter().map(|(name, dtype, shape, data)| Ok((name, TensorView::new(dtype, shape, data)?)));
    let unsealed = views
        .collect::<Result<Vec<_>, _>>()
        .and_then(|views| safetensors::serialize(views, Some([(KEY.to_string(), header)].into_iter().collect())))
        .map_err(|cause| Error::other(cause.to_string()))?;
    let mut sealer = Sealer::new(Vec::with_capacity(unsealed.len()));
    sealer.write_all(&unsealed[..unsealed.len() - CHECKSUM_BYTES])?;
    Ok(sealer.seal()?)
}
