//! A rollout's rows as sequences, for a recurrent network.

use tallow_core::{Archive, Persist, Rng, Status};
use tallow_models::{Backend, Network, Result, Tensor};

/// Every branch's state at the start of each lane's next rollout, as rows of the side input.
pub(crate) struct Carried {
    side: Vec<f32>,
    width: usize,
}

impl Carried {
    pub fn new(network: &Network, lanes: usize) -> Option<Self> {
        network.architecture().memory().map(|layer| Self { side: vec![0.0; lanes * layer.side()], width: layer.side() })
    }

    pub fn begin_episodes(&mut self) {
        self.side.fill(0.0);
    }

    /// Replays a rollout's `obs` with the weights that played them, and moves on to its end.
    pub fn replay(&mut self, network: &Network, obs: &Tensor, status: &[Status]) -> Result<Sequences> {
        let (width, lanes, backend) = (self.width, self.side.len() / self.width, network.backend());
        let (mut side, mut finals) = (Vec::with_capacity(status.len() * width), Vec::new());
        for (step, ends) in status.chunks_exact(lanes).enumerate() {
            let before = backend.tensor(&self.side, (lanes, width))?;
            let states = network.states(&obs.narrow(0, step * lanes, lanes)?, &before)?;
            side.extend_from_slice(&self.side);
            for (lane, (own, &end)) in self.side.chunks_exact_mut(width).zip(ends).enumerate() {
                for (own, states) in own[1..].chunks_exact_mut((width - 1) / states.len()).zip(&states) {
                    own.copy_from_slice(&states[lane * own.len()..][..own.len()]);
                }
                // The value after a time limit still belongs to the episode that it cut.
                if end == Status::Truncated || (step + 1) * lanes == status.len() {
                    finals.extend_from_slice(own);
                }
                if end.ends_episode() {
                    own.fill(0.0);
                }
            }
        }
        let follows = (0..status.len()).map(|row| row.checked_sub(lanes).is_some_and(|at| !status[at].ends_episode()));
        let finals = backend.tensor(&finals, (finals.len() / width, width))?;
        Ok(Sequences { side, width, lanes, follows: follows.collect(), finals, backend: backend.clone() })
    }
}

impl Persist for Carried {
    fn persist(&mut self, archive: &mut Archive<'_>) -> tallow_core::Result<()> {
        archive.slice("carried states", &mut self.side)
    }
}

/// The states that each of a rollout's rows began with. They are not refreshed as the weights change.
pub(crate) struct Sequences {
    side: Vec<f32>,
    width: usize,
    lanes: usize,
    /// Whether each row's episode began before it, and its lane's step before is in the rollout.
    follows: Vec<bool>,
    /// The side input of the observations that targets bootstrap from.
    pub finals: Tensor,
    backend: Backend,
}

impl Sequences {
    /// The side input of all rows, in their own order.
    pub fn whole(&self) -> Result<Tensor> {
        self.side(0..self.follows.len(), |_, row| if self.follows[row] { self.lanes } else { 0 })
    }

    /// That of these `rows`, in which gradients flow from each to the one before it if that is its lane's step before.
    pub fn of(&self, rows: &[u32]) -> Result<Tensor> {
        let is_linked =
            |at: usize, row: usize| at > 0 && self.follows[row] && rows[at - 1] as usize + self.lanes == row;
        self.side(rows.iter().map(|&row| row as usize), |at, row| is_linked(at, row).into())
    }

    fn side(&self, rows: impl Iterator<Item = usize>, distance: impl Fn(usize, usize) -> usize) -> Result<Tensor> {
        let mut side = Vec::with_capacity(rows.size_hint().0 * self.width);
        for (at, row) in rows.enumerate() {
            side.push(distance(at, row) as f32);
            side.extend_from_slice(&self.side[row * self.width..][1..self.width]);
        }
        let shape = (side.len() / self.width, self.width);
        Ok(Tensor::from_vec(side, shape, self.backend.device())?)
    }

    /// Puts the rows lane after lane, and turns that ring to a random start, so that batches cut it in new places.
    pub fn shuffle(&self, order: &mut [u32], rng: &mut Rng) {
        let (steps, start) = (order.len() / self.lanes, rng.below(order.len()));
        order.iter_mut().enumerate().for_each(|(at, row)| *row = (at % steps * self.lanes + at / steps) as u32);
        order.rotate_left(start);
    }
}

#[cfg(test)]
mod tests {
    use tallow_core::{Seed, Space};
    use tallow_models::{Activation, Architecture, Cell, Init, values};

    use super::*;

    /// V after these observations of one episode, from a blank state.
    fn value(network: &Network, history: &[f32]) -> f32 {
        let (backend, width) = (network.backend(), network.architecture().side_inputs);
        let side: Vec<_> = (0..history.len() * width).map(|at| f32::from(at % width == 0)).collect();
        let side = backend.tensor(&side, (history.len(), width)).unwrap();
        let [_, value] = network.forward_detached(&backend.column(history).unwrap(), Some(&side)).unwrap();
        values(&value).unwrap()[history.len() - 1]
    }

    #[test]
    fn each_row_and_each_bootstrap_remembers_its_own_episode_and_no_more() -> Result<()> {
        use Status::{Running, Terminated, Truncated};
        let (backend, space) = (Backend::cpu(), Space::bounded(1, -9.0, 9.0));
        let branches = Architecture::new(&space).branch("actor", &[], Activation::Tanh, 1);
        let architecture = branches.branch("critic", &[], Activation::Tanh, 1).recurrent(Cell::Lstm, 4);
        let network = Network::new(architecture, &Init::Uniform, Seed(0), &backend)?;
        let check = |obs: &[f32], side: &Tensor, histories: &[&[f32]]| {
            let [_, found] = network.forward_detached(&backend.column(obs).unwrap(), Some(side)).unwrap();
            assert_eq!(obs.len(), histories.len());
            for (found, history) in values(&found).unwrap().into_iter().zip(histories) {
                assert!((found - value(&network, history)).abs() < 1e-6, "{history:?}");
            }
        };
        assert!((value(&network, &[1.0, 2.0]) - value(&network, &[2.0])).abs() > 1e-3);

        // One lane counts up and the other down.
        let (mut carried, obs) = (Carried::new(&network, 2).unwrap(), [1.0, -1.0, 2.0, -2.0, 3.0, -3.0]);
        let first = carried.replay(
            &network,
            &backend.column(&obs)?,
            &[Running, Terminated, Truncated, Running, Running, Truncated],
        )?;
        check(&obs, &first.whole()?, &[&[1.0], &[-1.0], &[1.0, 2.0], &[-2.0], &[3.0], &[-2.0, -3.0]]);
        check(&[2.5, 4.0, -3.5], &first.finals, &[&[1.0, 2.0, 2.5], &[3.0, 4.0], &[-2.0, -3.0, -3.5]]);
        check(&[2.0, 3.0, -1.0, -3.0], &first.of(&[2, 4, 1, 5])?, &[&[1.0, 2.0], &[3.0], &[-1.0], &[-2.0, -3.0]]);
        assert_eq!(values(&first.of(&[0, 2, 4, 1, 3, 5])?.narrow(1, 0, 1)?)?, [0.0, 1.0, 0.0, 0.0, 0.0, 1.0]);

        let second = carried.replay(&network, &backend.column(&[4.0, -4.0])?, &[Running; 2])?;
        check(&[4.0, -4.0], &second.whole()?, &[&[3.0, 4.0], &[-4.0]]);
        Ok(())
    }
}
