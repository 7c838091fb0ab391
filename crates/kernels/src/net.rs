use std::ops::Range;

use crate::chain::{self, Buffers, Chain};
use crate::pool::{self, TASK_COST};
use crate::{Input, Layer};

/// Weight gradients are cut into an even number of parts of about this many multiply-adds, since each
/// part packs the layer's output gradient again.
const PART_COST: usize = 16_000_000;
const MIN_WEIGHT_ROWS: usize = 32;

/// A trunk of layers, which may be empty, that feeds one or more branches.
///
/// Twin critics, an actor beside its critic, and dueling streams are all branches, and run side by
/// side. A side input, such as a critic's action, joins the trunk's output on its way to them.
/// The parameters are one flat vector: the trunk's layers, then each branch's.
#[derive(Clone, Debug)]
pub struct Net {
    trunk: Chain,
    branches: Vec<Chain>,
    inputs: usize,
    /// The width of the trunk's output, or of the input if there is no trunk.
    features: usize,
    side_inputs: usize,
    parameters: usize,
}

/// The memory of one forward pass, kept for its backward pass. Reuse it to avoid allocation.
#[derive(Debug, Default)]
pub struct Tape {
    trunk: [Buffers; 1],
    /// The features and the side input, row by row, if there is a side input.
    joined: Vec<f32>,
    branches: Vec<Buffers>,
    /// How many branches the pass went through.
    active: usize,
    trunk_gradients: [Buffers; 1],
    branch_gradients: Vec<Buffers>,
}

/// Where a backward pass writes. It skips the work for whatever is `None`.
#[derive(Debug, Default)]
pub struct Gradients<'a> {
    /// The gradient of the flat parameter vector.
    pub parameters: Option<&'a mut [f32]>,
    /// The gradient of the input.
    pub input: Option<&'a mut [f32]>,
    /// The gradient of the side input.
    pub side: Option<&'a mut [f32]>,
}

impl Tape {
    /// The output of a branch in the last forward pass.
    pub fn output(&self, branch: usize) -> &[f32] {
        self.branches[branch].last().map_or(&[], |output| output)
    }
}

fn features<'a>([trunk]: &'a [Buffers; 1], input: Input<'a>) -> Input<'a> {
    trunk.last().map_or(input, |output| Input::Floats(output))
}

impl Net {
    /// Joins the layers.
    ///
    /// # Panics
    /// If there is no branch, a branch is empty, or the layers' widths do not fit together.
    pub fn new(trunk: &[Layer], side_inputs: usize, branches: &[Vec<Layer>]) -> Self {
        let joined = branches[0][0].inputs();
        let inputs = trunk.first().map_or(joined - side_inputs, Layer::inputs);
        let output_width = |layers: &[Layer], inputs: usize| {
            layers
                .iter()
                .try_fold(inputs, |width, layer| (layer.inputs() == width && layer.cost() > 0).then(|| layer.outputs()))
        };
        assert_eq!(output_width(trunk, inputs), Some(joined - side_inputs), "the trunk's layers do not fit");
        assert!(
            branches.iter().all(|branch| !branch.is_empty() && output_width(branch, joined).is_some()),
            "a branch does not fit"
        );
        let mut parameters = 0;
        let trunk = Chain::new(trunk, &mut parameters);
        let branches = branches.iter().map(|layers| Chain::new(layers, &mut parameters)).collect();
        Self { trunk, branches, inputs, features: joined - side_inputs, side_inputs, parameters }
    }

    /// The length of the flat parameter vector.
    pub fn parameters(&self) -> usize {
        self.parameters
    }

    /// Runs whole rows of `input` and `side` through the trunk and the first `branches` branches.
    pub fn forward(&self, parameters: &[f32], input: Input<'_>, side: &[f32], branches: usize, tape: &mut Tape) {
        let rows = input.len() / self.inputs;
        let lengths = [self.parameters, rows * self.inputs, rows * self.side_inputs];
        assert_eq!([parameters.len(), input.len(), side.len()], lengths, "lengths do not fit the net");
        if self.has_trunk() {
            chain::forward(std::slice::from_ref(&self.trunk), parameters, input, rows, &mut tape.trunk);
        }
        let mut features = features(&tape.trunk, input);
        if self.side_inputs > 0 {
            tape.joined.clear();
            for (features, side) in
                features.floats().chunks_exact(self.features).zip(side.chunks_exact(self.side_inputs))
            {
                tape.joined.extend(features.iter().chain(side));
            }
            features = Input::Floats(&tape.joined);
        }
        tape.branches.resize_with(self.branches.len(), Vec::new);
        tape.active = branches;
        chain::forward(&self.branches[..branches], parameters, features, rows, &mut tape.branches);
    }

    /// Overwrites the `wanted` gradients, after a forward pass of `input`.
    ///
    /// `output_gradient` holds, in turn, the whole matrix of each branch that the pass went through.
    pub fn backward(
        &self,
        parameters: &[f32],
        input: Input<'_>,
        tape: &mut Tape,
        mut output_gradient: &[f32],
        wanted: Gradients<'_>,
    ) {
        let rows = input.len() / self.inputs;
        if rows == 0 {
            return wanted.parameters.unwrap_or_default().fill(0.0);
        }
        let through_trunk = self.has_trunk() && (wanted.parameters.is_some() || wanted.input.is_some());
        let to_features = through_trunk || wanted.input.is_some() || wanted.side.is_some();
        let active = &self.branches[..tape.active];
        tape.branch_gradients.resize_with(self.branches.len(), Vec::new);
        for (branch, gradients) in active.iter().zip(&mut tape.branch_gradients) {
            let last = branch.prepare(gradients, rows, to_features);
            let (own, rest) = output_gradient.split_at(last.len());
            last.copy_from_slice(own);
            output_gradient = rest;
        }
        chain::backward(active, parameters, &tape.branches, rows, &mut tape.branch_gradients);

        let joined = self.features + self.side_inputs;
        let sum_over_branches = |columns: Range<usize>, sum: &mut [f32]| {
            sum.fill(0.0);
            for branch in &tape.branch_gradients[..active.len()] {
                for (sum, row) in sum.chunks_exact_mut(columns.len()).zip(branch[0].chunks_exact(joined)) {
                    sum.iter_mut().zip(&row[columns.clone()]).for_each(|(sum, part)| *sum += part);
                }
            }
        };
        if let Some(gradient) = wanted.side {
            sum_over_branches(self.features..joined, gradient);
        }
        if through_trunk {
            sum_over_branches(
                0..self.features,
                self.trunk.prepare(&mut tape.trunk_gradients[0], rows, wanted.input.is_some()),
            );
            chain::backward(
                std::slice::from_ref(&self.trunk),
                parameters,
                &tape.trunk,
                rows,
                &mut tape.trunk_gradients,
            );
        }
        match wanted.input {
            Some(gradient) if through_trunk => gradient.copy_from_slice(&tape.trunk_gradients[0][0]),
            Some(gradient) => sum_over_branches(0..self.features, gradient),
            None => {}
        }
        if let Some(gradient) = wanted.parameters {
            self.parameter_gradient(input, tape, gradient);
        }
    }

    fn has_trunk(&self) -> bool {
        !self.trunk.layers.is_empty()
    }

    fn parameter_gradient(&self, input: Input<'_>, tape: &Tape, mut gradient: &mut [f32]) {
        let rows = input.len() / self.inputs;
        let joined = if self.side_inputs > 0 { Input::Floats(&tape.joined) } else { features(&tape.trunk, input) };
        let trunk = (&self.trunk, input, &tape.trunk[0], &tape.trunk_gradients[0]);
        let branches = (0..tape.active)
            .map(|index| (&self.branches[index], joined, &tape.branches[index], &tape.branch_gradients[index]));

        // Each part is some stored rows of a layer's weights, from the given one on, or else its biases.
        let (mut parts, mut cost) = (Vec::with_capacity(16), 0);
        for (chain, mut input, outputs, gradients) in [trunk].into_iter().chain(branches) {
            cost += rows * chain.cost;
            for (((layer, _), output), delta) in chain.layers.iter().zip(outputs).zip(gradients.iter().skip(1)) {
                let (own, rest) = std::mem::take(&mut gradient).split_at_mut(layer.parameters());
                let (weights, biases) = own.split_at_mut(layer.weights());
                let (width, multiple) = layer.stored_rows();
                let stored = layer.weights() / width;
                let count = (rows * layer.cost() / PART_COST)
                    .next_multiple_of(2)
                    .max(2)
                    .min(stored / MIN_WEIGHT_ROWS)
                    .min(rows * layer.cost() / TASK_COST);
                let part_rows = stored.div_ceil(count.max(1)).next_multiple_of(multiple);
                for (index, part) in weights.chunks_mut(part_rows * width).enumerate() {
                    parts.push((layer, input, delta, Some(index * part_rows), part));
                }
                parts.push((layer, input, delta, None, biases));
                (input, gradient) = (Input::Floats(output), rest);
            }
        }
        gradient.fill(0.0);
        pool::for_each(&mut parts, cost, |(layer, input, delta, first_row, part)| match *first_row {
            Some(first_row) => layer.weight_gradient(*input, delta, first_row, part),
            None => layer.bias_gradient(delta, part),
        });
    }
}
