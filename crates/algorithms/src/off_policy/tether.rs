//! Keeping a policy near the one that it started as, by a distance that grows.
//!
//! Critics that have seen only a good policy's steps know little of other actions, and a free actor follows their
//! errors. A tethered one goes a little way, and so gathers the steps that correct them.

use tallow_core::{Archive, Persist};
use tallow_models::{Head, Network, Result, values};

use super::Batch;

/// The actor as it started, for as long as it is tied to that.
#[derive(Default)]
pub(super) struct Tether(Option<Network>);

/// The best action in each of the batch's rows.
fn best_actions(actor: &Network, head: &Head, batch: &Batch) -> Result<Vec<f32>> {
    let [mut output] = actor.forward_detached(&batch.obs, None)?;
    if let Some(mask) = &batch.mask {
        output = output.reshape((mask.dim(0)?, mask.dim(1)?, ()))?.broadcast_add(&mask.unsqueeze(2)?)?;
    }
    let mut actions = vec![0.0; batch.action.elem_count()];
    let rows = actions.chunks_exact_mut(batch.action.dim(1)?);
    values(&output)?.chunks_exact(head.outputs()).zip(rows).for_each(|(output, action)| head.best(output, action));
    Ok(actions)
}

impl Tether {
    /// Pulls the actor's weights back until its actions are about within `reach` of those it had when that was 0.
    ///
    /// The distance is the root mean square of the changes in values, or the share of choices that differ.
    pub fn pull(&mut self, actor: &Network, head: &Head, batch: &Batch, reach: f64) -> Result<()> {
        if !(0.0..1.0).contains(&reach) {
            self.0 = None;
            return Ok(());
        }
        let Some(anchor) = &self.0 else { return actor.deep_copy().map(|anchor| self.0 = Some(anchor)) };
        let (old, new) = (best_actions(anchor, head, batch)?, best_actions(actor, head, batch)?);
        let squares = old.iter().zip(&new).map(|(old, new)| f64::from(old - new).powi(2));
        let distance = match head.factors()[0].choices() {
            Some(_) => squares.filter(|square| *square > 0.0).count() as f64 / old.len() as f64,
            None => (squares.sum::<f64>() / old.len() as f64).sqrt(),
        };
        if distance > reach { actor.follow(anchor, 1.0 - reach / distance) } else { Ok(()) }
    }

    pub fn persist(&mut self, actor: &Network, archive: &mut Archive<'_>) -> tallow_core::Result<()> {
        let mut is_tied = self.0.is_some();
        archive.description("is tethered", &mut is_tied)?;
        if archive.is_restoring() {
            self.0 = is_tied.then(|| actor.deep_copy()).transpose()?;
        }
        self.0.iter_mut().try_for_each(|anchor| anchor.persist(archive))
    }
}
