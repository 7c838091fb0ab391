//! Layers in sequence, run on blocks of rows.

use std::ops::Range;

use crate::pool::{self, TASK_COST};
use crate::{Buffer, Input, Layer};

/// A batch is cut into blocks of about this many rows: enough to pay for packing the weights.
const BLOCK_ROWS: usize = 256;
const MIN_BLOCK_ROWS: usize = 16;

/// One matrix for each layer of a chain.
pub type Buffers = Vec<Buffer>;

#[derive(Clone, Debug)]
pub struct Chain {
    /// Each layer, and where its parameters lie.
    pub layers: Vec<(Layer, Range<usize>)>,
    /// Multiply-adds for one row.
    pub cost: usize,
    heavy: bool,
}

/// Some rows of one chain's buffers.
struct Block<'a> {
    chain: usize,
    rows: Range<usize>,
    buffers: Vec<&'a mut [f32]>,
}

impl Chain {
    /// Places the layers' parameters from `*end` on.
    pub fn new(layers: &[Layer], end: &mut usize) -> Self {
        let place = |layer: &Layer| {
            *end += layer.parameters();
            (*layer, *end - layer.parameters()..*end)
        };
        let (cost, heavy) = (layers.iter().map(Layer::cost).sum(), layers.iter().any(Layer::is_heavy));
        Self { layers: layers.iter().map(place).collect(), cost, heavy }
    }

    fn inputs(&self) -> usize {
        self.layers[0].0.inputs()
    }

    fn widths(&self) -> impl Iterator<Item = usize> + Clone {
        self.layers.iter().map(|(layer, _)| layer.outputs())
    }

    fn forward<'a>(&self, parameters: &[f32], mut input: Input<'a>, outputs: impl Iterator<Item = &'a mut [f32]>) {
        for ((layer, range), output) in self.layers.iter().zip(outputs) {
            layer.forward(&parameters[range.clone()], input, output);
            input = Input::Floats(output);
        }
    }

    /// Sizes `gradients` for the chain's input, if that is wanted, and for each layer's output, and returns the last.
    pub fn prepare<'a>(&self, gradients: &'a mut Buffers, rows: usize, to_input: bool) -> &'a mut [f32] {
        resize(gradients, rows, [if to_input { self.inputs() } else { 0 }].into_iter().chain(self.widths()));
        &mut gradients[self.layers.len()]
    }
}

fn resize(buffers: &mut Buffers, rows: usize, widths: impl Iterator<Item = usize> + Clone) {
    buffers.resize_with(widths.clone().count(), Buffer::default);
    buffers.iter_mut().zip(widths).for_each(|(buffer, width)| buffer.resize(rows * width));
}

/// Runs the same input through each chain, keeping every layer's output.
pub fn forward(chains: &[Chain], parameters: &[f32], input: Input<'_>, rows: usize, outputs: &mut [Buffers]) {
    chains.iter().zip(&mut *outputs).for_each(|(chain, outputs)| resize(outputs, rows, chain.widths()));
    match chains {
        _ if rows == 0 => {}
        // Acting on a few rows is too quick to afford the bookkeeping of blocks.
        [chain] if rows < 2 * MIN_BLOCK_ROWS => {
            chain.forward(parameters, input, outputs[0].iter_mut().map(|output| &mut **output))
        }
        _ => for_each_block(chains, outputs, rows, |block| {
            let chain = &chains[block.chain];
            chain.forward(
                parameters,
                input.rows(&block.rows, chain.inputs()),
                block.buffers.iter_mut().map(|part| &mut **part),
            );
        }),
    }
}

/// Carries the last of each chain's prepared `gradients` back through the others.
///
/// Each layer's buffer ends up holding the gradient before its activation.
pub fn backward(chains: &[Chain], parameters: &[f32], outputs: &[Buffers], rows: usize, gradients: &mut [Buffers]) {
    for_each_block(chains, gradients, rows, |block| {
        for (index, (layer, range)) in chains[block.chain].layers.iter().enumerate().rev() {
            let output = Input::Floats(&outputs[block.chain][index]).rows(&block.rows, layer.outputs());
            let (earlier, delta) = block.buffers.split_at_mut(index + 1);
            layer.activation().chain(output.floats(), delta[0]);
            if !earlier[index].is_empty() {
                layer.input_gradient(&parameters[range.clone()], delta[0], earlier[index]);
            }
        }
    });
}

/// Runs `work` on blocks of rows that together cover the buffers of each of `chains`.
fn for_each_block(chains: &[Chain], buffers: &mut [Buffers], rows: usize, work: impl Fn(&mut Block<'_>) + Sync) {
    // Heavy layers share out their own work, so their chains stay whole and on this thread.
    let heavy = chains.iter().any(|chain| chain.heavy);
    let cost = if heavy { 0 } else { rows * chains.iter().map(|chain| chain.cost).sum::<usize>() };
    let wanted = (rows / BLOCK_ROWS).max(2 / chains.len());
    let block_rows = rows.div_ceil(wanted.min(rows / MIN_BLOCK_ROWS).min(cost / chains.len() / TASK_COST).max(1));
    let mut blocks = Vec::new();
    for (chain, buffers) in buffers.iter_mut().enumerate().take(chains.len()) {
        let first = blocks.len();
        blocks.extend((0..rows).step_by(block_rows).map(|start| Block {
            chain,
            rows: start..rows.min(start + block_rows),
            buffers: Vec::with_capacity(buffers.len()),
        }));
        for buffer in buffers {
            let (width, mut rest) = (buffer.len() / rows, &mut buffer[..]);
            for block in &mut blocks[first..] {
                block.buffers.extend(rest.split_off_mut(..block.rows.len() * width));
            }
        }
    }
    pool::for_each(&mut blocks, cost, work);
}
