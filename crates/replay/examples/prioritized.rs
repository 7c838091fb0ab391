//! Tabular Q-learning from a prioritized n-step buffer, with no other Tallow crate.
//!
//! The task is a corridor of ten cells that pays 1 for walking off its right end.

use tallow_replay::{Batch, Replay, ReplaySettings, Result, Sampling, Seed, Space, Spaces, Status, Steps};

const CELLS: usize = 10;

fn main() -> Result<()> {
    let spaces = Spaces::new(Space::Discrete(CELLS + 1), Space::Discrete(2));
    let settings = ReplaySettings::new(10_000).with_returns(2, 0.9).with_sampling(Sampling::Proportional);
    let mut replay = Replay::new(&spaces, settings)?;
    let (mut rng, mut batch) = (Seed(0).rng(), Batch::default());
    let (mut q, mut cell) = ([[0.0_f32; 2]; CELLS + 1], 0);

    for step in 0..5_000 {
        let action = if rng.chance(0.3) { rng.below(2) } else { usize::from(q[cell][1] >= q[cell][0]) };
        let next = if action == 1 { cell + 1 } else { cell.saturating_sub(1) };
        let status = [Status::from_flags(next == CELLS, false)];
        replay.push(&Steps::new(
            &[cell as f32],
            &[action as f32],
            &[f32::from(next == CELLS)],
            &[next as f32],
            &status,
        ))?;
        cell = next % CELLS;
        if replay.len() < 100 {
            continue;
        }

        replay.set_importance_exponent(0.4 + 0.6 * f64::from(step) / 5_000.0)?;
        replay.sample(8, &mut rng, &mut batch)?;
        let (obs, next_obs) = (batch.obs.floats().unwrap(), batch.next_obs.floats().unwrap());
        let mut errors = [0.0; 8];
        for row in 0..batch.len() {
            let [left, right] = q[next_obs[row] as usize];
            let value = &mut q[obs[row] as usize][batch.action[row] as usize];
            let error = batch.reward[row] + batch.discount[row] * left.max(right) - *value;
            *value += 0.1 * batch.weight[row] * error;
            errors[row] = error.abs();
        }
        replay.update_priorities(&batch.ids, &errors)?;
    }

    for (cell, [left, right]) in q[..CELLS].iter().enumerate() {
        println!("cell {cell}: left {left:.2}, right {right:.2}");
        // Two-step returns include the exploring steps, so values lie a little under the best policy's.
        let best = 0.9_f32.powi((CELLS - 1 - cell) as i32);
        assert!(right > left && (0.75 * best..=1.001 * best).contains(right));
    }
    Ok(())
}
