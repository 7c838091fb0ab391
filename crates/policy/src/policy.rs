use std::ops::Range;
use std::slice::ChunksExact;

use tallow_core::{EnvSpec, Error, Obs, Policy, Result, Rng, Spaces, check};
use tallow_kernels::Pool;

use crate::format::{self, Contents};
use crate::{Architecture, Encoder, FrameStack, Head, Infer, Inferred, PolicyFile, States, Weights, as_input};

/// A policy that encodes observations, runs a network, and reads its action from the first branch.
///
/// A clone is a snapshot, which training no longer changes.
#[derive(Clone)]
pub struct NetworkPolicy {
    spaces: Spaces,
    /// The same, as the encoder sees them.
    stacked: Spaces,
    /// What turns observations into the network's input; it holds the normaliser.
    pub encoder: Encoder,
    network: Box<dyn Infer>,
    head: Head,
    /// The width of the first branch.
    outputs: usize,
    stack: Option<FrameStack>,
    states: States,
    /// The continuous values of an action that the environment takes as whole numbers.
    rounded: Vec<Range<usize>>,
    features: Vec<f32>,
    masked_outputs: Vec<f32>,
}

tallow_core::brief_debug!(NetworkPolicy, |this| spaces: this.spaces, network: this.network.architecture(), head: this.head);

/// What one action is chosen from.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Row<'a> {
    /// How outputs give an action.
    pub head: &'a Head,
    /// The first branch's outputs. Those of illegal choices are −∞.
    pub output: &'a [f32],
    /// The observation's mask, which is empty if it has none.
    pub mask: &'a [f32],
}

impl NetworkPolicy {
    /// A policy with no spread, whose head is [`Head::greedy`]. With a `&Network` it follows that network's training.
    pub fn new(spaces: &Spaces, encoder: Encoder, network: impl Into<Box<dyn Infer>>, squashed: bool) -> Result<Self> {
        Self::with_head(spaces, encoder, network, Head::greedy(&spaces.action, squashed))
    }

    /// A policy that reads its actions through `head`.
    ///
    /// If the encoder is for [stacks](Spaces::stacked) of these observations, the policy remembers the latest ones.
    pub fn with_head(
        spaces: &Spaces,
        encoder: Encoder,
        network: impl Into<Box<dyn Infer>>,
        head: Head,
    ) -> Result<Self> {
        spaces.validate()?;
        let (network, frames) = (network.into(), (encoder.space().units() / spaces.obs.units()).max(1));
        let (architecture, stacked) = (network.architecture(), spaces.stacked(frames)?);
        let outputs = architecture.outputs().next().unwrap_or(0);
        head.validate(&spaces.action, outputs)?;
        let fits = encoder.space().to_string() == stacked.obs.to_string() && architecture.inputs == stacked.obs.units();
        if !fits || architecture.foreign_inputs() != 0 {
            return Err(Error::Setting(format!("the network's input does not fit {} observations", spaces.obs)));
        }
        format::check_size(&stacked, architecture, &encoder)?;
        let parts = spaces.action.parts().into_iter().zip(&spaces.presentation.action);
        Ok(Self {
            rounded: parts
                .filter(|(part, form)| form.is_whole() && part.space.is_continuous())
                .map(|(part, _)| part.range)
                .collect(),
            stack: (frames > 1).then(|| FrameStack::new(&spaces.obs, frames)),
            states: States::new(architecture, 0),
            spaces: spaces.clone(),
            stacked,
            encoder,
            network,
            head,
            outputs,
            features: Vec::new(),
            masked_outputs: Vec::new(),
        })
    }

    /// Shares a loaded policy's passes between the threads of `pool`, which pays for large batches and for images.
    #[must_use]
    pub fn with_pool(mut self, pool: Pool) -> Self {
        self.network.use_pool(pool);
        self
    }

    /// How outputs give an action.
    pub fn head(&self) -> &Head {
        &self.head
    }

    /// The layers of its network.
    pub fn architecture(&self) -> &Architecture {
        self.network.architecture()
    }

    /// How many consecutive observations it looks at.
    pub fn frame_stack(&self) -> usize {
        self.stacked.frame_stack.unwrap_or(1)
    }

    /// The head's [learned standard deviations](Head::deviations_mut).
    pub fn deviations_mut(&mut self) -> impl Iterator<Item = &mut f32> {
        self.head.deviations_mut()
    }

    /// A copy of the network's weights.
    pub fn weights(&self) -> Result<Weights> {
        self.network.weights()
    }

    /// The first branch's output for each row of `obs`, which are whole stacks: finite, or −∞ for an illegal choice.
    ///
    /// A recurrent policy takes each as the start of an episode.
    pub fn outputs(&mut self, obs: Obs<'_>) -> Result<ChunksExact<'_, f32>> {
        self.check_obs(obs)?;
        self.run(obs, &mut States::new(self.network.architecture(), 0)).map(|(.., outputs)| outputs)
    }

    /// Has `choose` turn each row's [`outputs`](Self::outputs) into an action: indices, and values on a scale of ±1.
    ///
    /// It goes on from the caller's `states`, and moves those on.
    #[inline]
    pub fn choose(
        &mut self,
        obs: Obs<'_>,
        states: &mut States,
        actions: &mut [f32],
        mut choose: impl FnMut(Row<'_>, &mut [f32]),
    ) -> Result<()> {
        let width = self.spaces.action.width();
        self.check_obs(obs)?;
        check::length("actions", actions.len(), obs.len() / self.stacked.obs.width() * width)?;
        let (encoder, head, outputs) = self.run(obs, states)?;
        for ((output, mask), action) in outputs.zip(encoder.masks(obs)).zip(actions.chunks_exact_mut(width)) {
            choose(Row { head, output, mask }, action);
        }
        Ok(())
    }

    /// Refuses observations, which are whole stacks, that are misshapen or allow no action.
    pub fn check_obs(&self, obs: Obs<'_>) -> Result<()> {
        self.stacked.check_obs("obs", obs, obs.len() / self.stacked.obs.width())?;
        if check::first_not_finite(obs.blocks().0).is_some() {
            return Err(Error::NotFinite("an observation".into()));
        }
        let masks = self.encoder.masks(obs).take_while(|mask| !mask.is_empty());
        let Some((lane, value)) =
            masks.enumerate().find_map(|(lane, mask)| Some((lane, self.head.first_blocked(mask)?)))
        else {
            return Ok(());
        };
        let parts = self.spaces.action.parts();
        let part = &parts[parts.partition_point(|part| part.range.end <= value)];
        let which =
            if part.range.len() > 1 { format!("value {} of ", value - part.range.start) } else { String::new() };
        Err(Error::Input(format!(
            "there is no legal action in environment {lane}: its mask rules out every choice for {which}{}; \
             end the episode in such a state, or allow an action that does nothing",
            part.label("the action")
        )))
    }

    /// Has `choose` act on what the environment shows, and in its units.
    fn act_by(&mut self, obs: Obs<'_>, actions: &mut [f32], choose: impl FnMut(Row<'_>, &mut [f32])) -> Result<()> {
        let (mut stack, mut states) = (self.stack.take(), std::mem::take(&mut self.states));
        let outcome = match &mut stack {
            None => self.choose(obs, &mut states, actions, choose),
            Some(stack) => {
                let is_whole = self.spaces.check_obs("obs", obs, obs.len() / self.spaces.obs.width());
                is_whole
                    .and_then(|()| self.choose(stack.with(obs), &mut states, actions, choose))
                    .map(|()| stack.advance())
            }
        };
        (self.stack, self.states) = (stack, states);
        outcome?;
        self.spaces.action.scale_from_unit(actions);
        for range in &self.rounded {
            let values = actions.chunks_exact_mut(self.spaces.action.width()).flat_map(|row| &mut row[range.clone()]);
            values.for_each(|value| *value = value.round_ties_even());
        }
        Ok(())
    }

    /// For observations that have been checked.
    fn run(&mut self, obs: Obs<'_>, states: &mut States) -> Result<(&Encoder, &Head, ChunksExact<'_, f32>)> {
        let (encoded, lanes) = (self.encoder.encode(obs, &mut self.features)?, obs.len() / self.stacked.obs.width());
        let Inferred { mut outputs, states: next } = self.network.infer(as_input(encoded), states.as_side(lanes))?;
        if check::first_not_finite(outputs).is_some() {
            return Err(Error::NotFinite("the network's output".into()));
        }
        next.clone_into(&mut states.values);
        if self.encoder.is_masked() {
            outputs.clone_into(&mut self.masked_outputs);
            let rows = self.encoder.masks(obs).zip(self.masked_outputs.chunks_exact_mut(self.outputs));
            rows.for_each(|(mask, output)| self.head.rule_out(mask, output));
            outputs = &self.masked_outputs;
        }
        Ok((&self.encoder, &self.head, outputs.chunks_exact(self.outputs)))
    }
}

impl Policy for NetworkPolicy {
    fn spaces(&self) -> &Spaces {
        &self.spaces
    }

    fn act(&mut self, obs: Obs<'_>, actions: &mut [f32]) -> Result<()> {
        self.act_by(obs, actions, |row, action| row.head.best(row.output, action))
    }

    fn sample(&mut self, obs: Obs<'_>, rng: &mut Rng, actions: &mut [f32]) -> Result<()> {
        self.act_by(obs, actions, |row, action| row.head.draw(row.output, rng, action))
    }

    fn begin_episodes(&mut self, lanes: &[usize]) {
        self.stack.iter_mut().for_each(|stack| stack.begin_episodes(lanes.iter().copied()));
        self.states.begin_episodes(lanes.iter().copied());
    }

    /// Each lane's stack, and then its state.
    fn memory(&self) -> Vec<f32> {
        let (stacks, States { values, width, .. }) = (self.stack.as_ref().map(FrameStack::memory), &self.states);
        match (stacks, self.stack.as_ref().map_or(0, FrameStack::memory_width)) {
            (Some(stacks), stack) if *width > 0 => stacks
                .chunks(stack)
                .zip(values.chunks(*width))
                .flat_map(|(stack, state)| [stack, state].concat())
                .collect(),
            (stacks, _) => stacks.unwrap_or_else(|| values.clone()),
        }
    }

    fn set_memory(&mut self, memory: &[f32]) -> Result<()> {
        let stack = self.stack.as_ref().map_or(0, FrameStack::memory_width);
        let width = stack + self.states.width;
        check::length("memory", memory.len(), memory.len() / width.max(1) * width)?;
        let columns =
            |range: Range<usize>| memory.chunks(width.max(1)).flat_map(|lane| &lane[range.clone()]).copied().collect();
        self.states.values = columns(stack..width);
        self.stack.iter_mut().for_each(|own| own.set_memory(columns(0..stack)));
        Ok(())
    }

    fn can_reopen(&self) -> bool {
        true
    }

    fn reopen(&self, bytes: &[u8]) -> Result<Box<dyn Policy>> {
        Ok(Box::new(PolicyFile::from_bytes(bytes, &self.network)?.policy))
    }

    fn to_bytes(&self, env: &EnvSpec) -> Result<Vec<u8>> {
        format::write(Contents {
            env: env.clone(),
            spaces: self.spaces.clone(),
            encoder: self.encoder.clone(),
            weights: self.weights()?,
            head: self.head.clone(),
        })
    }
}
