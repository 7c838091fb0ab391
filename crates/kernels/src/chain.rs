//! Layers in sequence, run on blocks of rows.

use std::ops::Range;

use crate::layers::Backward;
use crate::pool::TASK_COST;
use crate::{Activation, Buffer, Input, Layer, Layout, Mode, Pass};

/// A batch is cut into blocks of about this many rows: enough to pay for packing the weights.
const BLOCK_ROWS: usize = 256;
/// A large pass is cut further, into this many tasks if each can have `LARGE_TASK_COST`, so that more cores can share it.
const TASKS: usize = 8;
const LARGE_TASK_COST: usize = 2_000_000;
const MIN_BLOCK_ROWS: usize = 16;

/// One matrix for each layer of a chain.
pub type Buffers = Vec<Buffer>;

/// Some rows of each of a chain's buffers.
type Block<'a, 'b> = &'b mut dyn DoubleEndedIterator<Item = &'a mut [f32]>;

#[derive(Clone, Debug)]
pub struct Chain {
    /// Each layer, and where its parameters lie.
    pub layers: Vec<(Layer, Range<usize>)>,
    /// Multiply-adds for one row.
    pub cost: usize,
    /// The width of the input, then of each layer's output.
    widths: Vec<usize>,
    /// The same, with each layer's scratch.
    rooms: Vec<usize>,
    splits_by_rows: bool,
    mixes_rows: bool,
    has_scratch: bool,
    /// Whether it has a ReLU. Only products that skip zeros cost no more in small blocks.
    has_zeros: bool,
    layout: Layout,
}

impl Chain {
    /// Places the layers' parameters from `*end` on.
    pub fn new(inputs: usize, layers: &[Layer], layout: Layout, end: &mut usize) -> Self {
        let widths: Vec<_> = [inputs].into_iter().chain(layers.iter().map(Layer::outputs)).collect();
        let fits = layers.iter().zip(&widths).all(|(layer, &width)| layer.inputs() == width && layer.outputs() > 0);
        assert!(fits && inputs > 0 && !layers.is_empty(), "a chain's layers do not fit");
        assert!(!layers.iter().any(Layer::needs_own_activation), "an activation must be a layer of its own");
        let place = |layer: &Layer| {
            *end += layer.parameters();
            (*layer, *end - layer.parameters()..*end)
        };
        Self {
            layers: layers.iter().map(place).collect(),
            cost: layers.iter().map(|layer| layer.kernel().cost()).sum(),
            rooms: [inputs]
                .into_iter()
                .chain(layers.iter().map(|layer| layer.outputs() + layer.kernel().scratch()))
                .collect(),
            widths,
            splits_by_rows: layers.iter().all(|layer| layer.kernel().splits_by_rows()),
            has_zeros: layers.iter().any(|layer| { *layer }.fused_activation() == Some(&mut Activation::Relu)),
            mixes_rows: layers.iter().any(|layer| layer.kernel().mixes_rows()),
            has_scratch: layers.iter().any(|layer| layer.kernel().scratch() > 0),
            layout,
        }
    }

    pub fn outputs(&self) -> usize {
        self.widths[self.layers.len()]
    }

    /// How much of a buffer of `len` values at this `place` holds a matrix, and not scratch.
    #[inline]
    pub fn matrix_len(&self, place: usize, len: usize) -> usize {
        if self.rooms[place] == self.widths[place] { len } else { len / self.rooms[place] * self.widths[place] }
    }

    /// Sizes `gradients` for the chain's input, if that is wanted, and for each layer's output, and returns the last.
    pub fn prepare<'a>(&self, gradients: &'a mut Buffers, rows: usize, to_input: bool) -> &'a mut [f32] {
        gradients.resize_with(self.widths.len(), Buffer::default);
        gradients[0].resize(if to_input { rows * self.widths[0] } else { 0 });
        resize(&mut gradients[1..], rows, &self.rooms[1..]);
        &mut gradients[self.layers.len()]
    }
}

fn resize(buffers: &mut [Buffer], rows: usize, widths: &[usize]) {
    buffers.iter_mut().zip(widths).for_each(|(buffer, width)| buffer.resize(rows * width));
}

/// Runs the same input through each chain, keeping every layer's output.
pub fn forward(
    chains: &[Chain],
    parameters: &[f32],
    input: Input<'_>,
    rows: usize,
    outputs: &mut [Buffers],
    pass: Pass<'_>,
) {
    for (chain, outputs) in chains.iter().zip(&mut *outputs) {
        outputs.resize_with(chain.layers.len(), Buffer::default);
        resize(outputs, rows, &chain.rooms[1..]);
    }
    let run = |chain: &Chain, input: Input<'_>, outputs: Block<'_, '_>, pass: Pass<'_>| {
        let mut input = input;
        for (place, ((layer, range), output)) in (1..).zip(chain.layers.iter().zip(outputs)) {
            layer.kernel().forward(&parameters[range.clone()], chain.layout, input, output, pass);
            input = Input::Floats(&output[..chain.matrix_len(place, output.len())]);
        }
    };
    match chains {
        _ if rows == 0 => {}
        // Acting on a few rows is too quick to afford the bookkeeping of blocks.
        [chain] if rows < 2 * MIN_BLOCK_ROWS => {
            run(chain, input, &mut outputs[0].iter_mut().map(|output| &mut **output), pass)
        }
        _ => for_each_block(chains, outputs, rows, pass, |index, rows, outputs, pass| {
            run(&chains[index], input.rows(&rows, chains[index].widths[0]), outputs, pass);
        }),
    }
}

/// Carries the last of each chain's prepared `gradients` back through the others.
///
/// Each layer's buffer ends up holding what the gradient of its parameters needs.
pub fn backward(
    chains: &[Chain],
    parameters: &[f32],
    input: Input<'_>,
    outputs: &[Buffers],
    rows: usize,
    gradients: &mut [Buffers],
    pass: Pass<'_>,
) {
    for_each_block(chains, gradients, rows, pass, |index, rows, gradients, pass| {
        let (chain, mut delta) = (&chains[index], gradients.next_back().unwrap_or_default());
        // The input, and then each layer's output.
        let values = |place: usize, widths: &[usize]| {
            let all = place.checked_sub(1).map_or(input, |layer| Input::Floats(&outputs[index][layer]));
            all.rows(&rows, widths[place])
        };
        for ((place, (layer, range)), earlier) in chain.layers.iter().enumerate().rev().zip(gradients.rev()) {
            let len = chain.matrix_len(place, earlier.len());
            let for_input = (len > 0).then_some(&mut earlier[..len]);
            let (input, output) = (values(place, &chain.widths), values(place + 1, &chain.rooms).floats());
            let rows = Backward { input, output, delta, for_input };
            layer.kernel().backward(&parameters[range.clone()], rows, pass);
            delta = earlier;
        }
    });
}

/// Runs `work` on blocks of rows that together cover the buffers of each of `chains`, whose index it gets.
fn for_each_block(
    chains: &[Chain],
    buffers: &mut [Buffers],
    rows: usize,
    pass @ Pass { mode, pool, .. }: Pass<'_>,
    work: impl Fn(usize, Range<usize>, Block<'_, '_>, Pass<'_>) + Sync,
) {
    // Chains that cannot be split stay whole and on this thread.
    let splits = chains.iter().all(|chain| chain.splits_by_rows);
    let cost = if splits { rows * chains.iter().map(|chain| chain.cost).sum::<usize>() } else { 0 };
    // Those that need the whole batch at once can still run side by side.
    let needs_all_rows = chains.iter().any(|chain| chain.has_scratch || (mode == Mode::Training && chain.mixes_rows));
    let most = if chains.iter().all(|chain| chain.has_zeros) { TASKS } else { 2 };
    let tasks = (cost / LARGE_TASK_COST).min(rows * chains.len() / (2 * MIN_BLOCK_ROWS)).clamp(2, most) / 2 * 2;
    let wanted = if needs_all_rows { 1 } else { (rows / BLOCK_ROWS).max(tasks / chains.len()) };
    let block_rows = rows.div_ceil(wanted.min(rows / MIN_BLOCK_ROWS).min(cost / chains.len() / TASK_COST).max(1));
    // Blocks follow from the shapes alone. With fewer threads than those, neighbours make one task, which changes no result.
    let each = (rows.div_ceil(block_rows) * chains.len() / pool.at_hand(cost)).min(BLOCK_ROWS / block_rows).max(1);
    let (task_rows, pass) = (each * block_rows, Pass { block_rows, ..pass });
    let ranges = || (0..rows).step_by(task_rows).map(|start| start..rows.min(start + task_rows));
    let buffers = buffers.iter_mut().enumerate().take(chains.len());
    if !pool.shares(cost) {
        for (chain, buffers) in buffers {
            for range in ranges() {
                let mut block = buffers.iter_mut().map(|buffer| {
                    let width = buffer.len() / rows;
                    &mut buffer[range.start * width..range.end * width]
                });
                work(chain, range.clone(), &mut block, pass);
            }
        }
        return;
    }
    let mut blocks = Vec::new();
    for (chain, buffers) in buffers {
        let first = blocks.len();
        blocks.extend(ranges().map(|range| (chain, range, Vec::with_capacity(buffers.len()))));
        for buffer in buffers {
            let (width, mut rest) = (buffer.len() / rows, &mut buffer[..]);
            for (_, range, parts) in &mut blocks[first..] {
                parts.extend(rest.split_off_mut(..range.len() * width));
            }
        }
    }
    pool.for_each_of(&mut blocks, cost, |(chain, range, parts)| {
        work(*chain, range.clone(), &mut parts.iter_mut().map(|part| &mut **part), pass);
    });
}
