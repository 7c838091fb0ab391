//! A pickled `VecNormalize`, and Tallow's statistics that give the network the same input.

use std::collections::BTreeMap;

use tallow_core::{Error, Result, RunningStats, Space, Spaces};
use tallow_policy::Encoder;

use crate::file::{lacking, malformed};
use crate::inputs::{Affine, Input, Inputs};
use crate::pickle::{self, Object};

/// What Tallow adds to a variance.
const EPSILON: f64 = 1e-8;
const CLIP: f64 = Encoder::CLIP as f64;

pub struct VecNormalize {
    /// Those of each part that it standardises, by its key if it has one.
    moments: BTreeMap<Option<String>, Moments>,
    clip: f64,
    epsilon: f64,
    scales_rewards: bool,
}

struct Moments {
    count: f64,
    means: Vec<f64>,
    variances: Vec<f64>,
}

impl Moments {
    fn read(object: Object<'_>, room: &mut usize) -> Option<Self> {
        let [means, variances] = ["mean", "var"].map(|name| object.field(name)?.array(*room));
        let (means, variances, count) = (means?, variances?, object.field("count")?.number()?);
        *room -= means.len();
        let is_valid = means.iter().all(|mean| mean.is_finite()) && variances.iter().all(|variance| *variance >= 0.0);
        (is_valid && means.len() == variances.len()).then_some(Self { count, means, variances })
    }
}

impl VecNormalize {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        pickle::read(bytes, |object| {
            Self::read(object, bytes.len()).ok_or_else(|| malformed("this is no whole `VecNormalize`"))
        })
    }

    fn read(object: Object<'_>, mut room: usize) -> Option<Self> {
        let mut moments = BTreeMap::new();
        if object.field("norm_obs")?.flag()? {
            let all = object.field("obs_rms")?;
            if all.entries().len() == 0 {
                moments.insert(None, Moments::read(all, &mut room)?);
            }
            for (key, part) in all.entries().take(Spaces::MAX_PARTS) {
                room = room.checked_sub(key.text()?.len())?;
                moments.insert(Some(key.text()?.into()), Moments::read(part, &mut room)?);
            }
        }
        let [clip, epsilon] =
            ["clip_obs", "epsilon"].map(|name| object.field(name)?.number().filter(|value| *value >= 0.0));
        Some(Self { moments, clip: clip?, epsilon: epsilon?, scales_rewards: object.field("norm_reward")?.flag()? })
    }

    /// The statistics, unless it leaves observations alone. It changes how the `inputs` relate to match.
    pub fn convert(&self, inputs: &mut Inputs<'_>, notices: &mut Vec<String>) -> Result<Option<RunningStats>> {
        let rewards = match (self.moments.is_empty(), self.scales_rewards) {
            (false, true) => Some("the scale of rewards is dropped, and further training measures it afresh"),
            (false, false) => Some("`norm_reward=False` is dropped: further training scales rewards too"),
            (true, true) => Some("`norm_reward` without `norm_obs` is dropped: further training uses raw rewards"),
            (true, false) => None,
        };
        notices.extend(rewards.map(String::from));
        let Some(count) = self.moments.values().map(|moments| moments.count).reduce(f64::max) else { return Ok(None) };
        if !(1.0..=100.0).contains(&self.clip) {
            return Err(lacking(format_args!("`clip_obs={}`: it must be from 1 to 100", self.clip)));
        }
        if self.clip != CLIP {
            notices.push(format!("`clip_obs={}` is kept for acting, but further training tends to {CLIP}", self.clip));
        }
        let (mut columns, mut used) = (Vec::new(), 0);
        for input in inputs.parts.iter_mut().filter(|input| !input.space.is_discrete()) {
            if let Some(moments) = self.moments.get(&input.saved.key) {
                columns.extend(self.standardized(moments, input)?);
                used += 1;
            } else {
                columns.extend(untouched(input)?);
                notices.push(format!("further training standardises {} too", input.saved.label()));
            }
        }
        if used != self.moments.len() {
            return Err(other_observations());
        }
        // Tallow ignores the variances of fewer than two rows.
        Ok(Some(RunningStats::from_moments(count.max(2.0) as u64, columns)))
    }

    /// Wider or narrower deviations make Tallow's limit fall where `clip_obs` does, and the first layer makes up for them.
    fn standardized(&self, moments: &Moments, input: &mut Input<'_>) -> Result<Vec<(f64, f64)>> {
        let (width, Affine { scale, shift }, stretch) = (input.space.units(), input.raw, self.clip / CLIP);
        if ![width, input.order.len()].contains(&moments.means.len()) {
            return Err(other_observations());
        }
        input.affine = Affine { scale: stretch, shift: 0.0 };
        let column = |(ours, &theirs): (usize, &usize)| {
            // It lies either inside `VecFrameStack` or around it.
            let at = if moments.means.len() == width { ours % width } else { theirs };
            let variance = (moments.variances[at] + self.epsilon) * (stretch / scale).powi(2);
            ((moments.means[at] - shift) / scale, variance - EPSILON)
        };
        Ok(input.order.iter().enumerate().map(column).collect())
    }
}

fn other_observations() -> Error {
    Error::Setting("the `VecNormalize` file is for other observations than the model's".into())
}

/// Statistics under which a part reaches the network as it would without any.
fn untouched(input: &Input<'_>) -> Result<Vec<(f64, f64)>> {
    let deviation: f64 = match &input.space {
        Space::Continuous { low, high } if low.iter().chain(high).all(|bound| bound.abs() <= Encoder::CLIP) => 1.0,
        Space::Pixels(_) => 255.0,
        _ => {
            let label = input.saved.label();
            return Err(lacking(format_args!("`norm_obs_keys` without {label}, which it would clip to ±{CLIP}")));
        }
    };
    Ok(vec![(0.0, deviation.powi(2) - EPSILON); input.order.len()])
}
