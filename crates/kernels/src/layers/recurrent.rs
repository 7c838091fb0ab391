//! A recurrent layer over a batch of sequences.

use std::cell::RefCell;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Backward, Cell, Deltas, Kernel, affine, product};
use crate::matrix::Matrix;
use crate::{Buffer, Input, Layout, Pass, Role, TensorSpec};

/// PyTorch's LSTM or GRU, whose rows are steps. It starts a branch, and shares the side input with the other branches'.
///
/// A row is its features, a distance, and then a state for each branch. If the distance d is not 0, the row goes on
/// from the state that the row d before it leaves. Otherwise, or if there is no such row, it starts from its own,
/// which gets no gradient. All of a batch's distances are 0 or equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Recurrent {
    /// How a state follows from the one before.
    pub cell: Cell,
    /// Values that it reads at each step.
    pub features: usize,
    /// The width of its output.
    pub hidden: usize,
    /// The number of states in a row.
    pub states: usize,
    /// Which of those is its own.
    pub index: usize,
}

/// The rows that are computed together, as they are equally far along their sequences, and a row of values for each.
#[derive(Default)]
struct Front {
    rows: Vec<usize>,
    hidden: Buffer,
    gates: Buffer,
}

thread_local! {
    static FRONT: RefCell<Front> = RefCell::default();
}

/// How the rows of a batch follow one another.
#[derive(Clone, Copy)]
struct Links<'a> {
    distances: Matrix<'a>,
    distance: usize,
}

impl Links<'_> {
    fn before(self, row: usize) -> Option<usize> {
        row.checked_sub(self.distance).filter(|_| self.distances.values[row * self.distances.row_stride] != 0.0)
    }

    fn after(self, row: usize) -> Option<usize> {
        row.checked_add(self.distance).filter(|&next| next < self.distances.rows && self.before(next).is_some())
    }
}

impl Recurrent {
    /// Values in one state: the output, and then an LSTM's cell.
    pub fn state(&self) -> usize {
        self.hidden.saturating_mul(self.cell.state())
    }

    /// The width of the side input.
    pub fn side(&self) -> usize {
        self.state().saturating_mul(self.states).saturating_add(1)
    }

    /// The columns of a row that hold its own state.
    pub fn own_state(&self) -> Range<usize> {
        let start = self.features + 1 + self.index * self.state();
        start..start + self.state()
    }

    fn gates(&self) -> usize {
        self.hidden.saturating_mul(self.cell.gates())
    }

    fn lengths(&self) -> [usize; 4] {
        [self.features, self.hidden, 1, 1].map(|columns| product([self.gates(), columns]))
    }

    fn split<'a>(&self, mut parameters: &'a [f32]) -> [&'a [f32]; 4] {
        self.lengths().map(|len| parameters.split_off(..len).unwrap_or_default())
    }

    /// Cuts a buffer into its matrices: outputs, states, the gates of the input, and those of the state if they differ.
    fn blocks(&self, buffer: usize) -> [Range<usize>; 4] {
        let (rows, mut end) = (buffer / (self.hidden + self.scratch()), 0);
        [self.hidden, self.state(), self.gates(), self.gates() * usize::from(self.cell.keeps_sides_apart())].map(
            |width| {
                end += rows * width;
                end - rows * width..end
            },
        )
    }

    fn read<'a>(&self, input: Input<'a>) -> (Matrix<'a>, Links<'a>) {
        let all = Matrix::new(input.floats(), self.inputs());
        let distances = all.columns(self.features..self.features + 1);
        let distance = distances.values.iter().step_by(all.row_stride).find(|&&distance| distance != 0.0);
        (all.columns(0..self.features), Links { distances, distance: distance.map_or(1, |&own| own as usize).max(1) })
    }

    /// The state that `row` starts from.
    fn incoming<'a>(&self, row: usize, links: Links<'_>, input: Input<'a>, states: &'a [f32]) -> &'a [f32] {
        match links.before(row) {
            Some(before) => &states[span(before, self.state())],
            None => &input.floats()[row * self.inputs()..][self.own_state()],
        }
    }
}

fn span(row: usize, width: usize) -> Range<usize> {
    row * width..(row + 1) * width
}

fn add(sum: &mut [f32], more: &[f32]) {
    crate::simd::vectorised!(for row in sum.chunks_exact_mut(more.len()) {
        row.iter_mut().zip(more).for_each(|(sum, more)| *sum += more);
    });
}

impl Kernel for Recurrent {
    fn inputs(&self) -> usize {
        self.features.saturating_add(self.side())
    }

    fn outputs(&self) -> usize {
        self.hidden
    }

    fn scratch(&self) -> usize {
        self.state() + self.gates() * (1 + usize::from(self.cell.keeps_sides_apart()))
    }

    fn parameters(&self) -> usize {
        self.lengths().into_iter().fold(0, usize::saturating_add)
    }

    fn tensors(&self, _: Layout) -> Vec<TensorSpec> {
        let (gates, role) = (self.gates(), Role::Gate { units: self.hidden });
        vec![
            TensorSpec::new("weight_ih", &[gates, self.features], role),
            TensorSpec::new("weight_hh", &[gates, self.hidden], role),
            TensorSpec::new("bias_ih", &[gates], role),
            TensorSpec::new("bias_hh", &[gates], Role::KeepingBias { cell: self.cell }),
        ]
    }

    fn cost(&self) -> usize {
        self.parameters()
    }

    fn forward(&self, parameters: &[f32], layout: Layout, input: Input<'_>, output: &mut [f32], _: Pass<'_>) {
        let [of_input, of_state, input_bias, state_bias] = self.split(parameters);
        let [outputs, states, gates, apart] =
            output.get_disjoint_mut(self.blocks(output.len())).expect("blocks differ");
        let ((features, links), of_input) = (self.read(input), Matrix::new(of_input, self.features));
        match layout {
            Layout::Acting => features.dots(of_input, gates),
            Layout::Training => features.times(of_input.transposed(), gates),
        }
        add(gates, input_bias);
        let (hidden, width) = (self.hidden, self.gates());
        FRONT.with_borrow_mut(|front| {
            front.rows.clear();
            front.rows.extend((0..features.rows).filter(|&row| links.before(row).is_none()));
            while !front.rows.is_empty() {
                front.hidden.resize(front.rows.len() * hidden);
                front.gates.resize(front.rows.len() * width);
                for (&row, own) in front.rows.iter().zip(front.hidden.chunks_exact_mut(hidden)) {
                    match links.before(row) {
                        Some(before) => states.copy_within(span(before, self.state()), row * self.state()),
                        None => states[span(row, self.state())].copy_from_slice(self.incoming(row, links, input, &[])),
                    }
                    own.copy_from_slice(&states[row * self.state()..][..hidden]);
                }
                Matrix::new(&front.hidden, hidden).dots(Matrix::new(of_state, hidden), &mut front.gates);
                add(&mut front.gates, state_bias);
                for (&row, from_state) in front.rows.iter().zip(front.gates.chunks_exact(width)) {
                    let state = &mut states[span(row, self.state())];
                    self.cell.step(&mut gates[span(row, width)], from_state, state);
                    outputs[span(row, hidden)].copy_from_slice(&state[..hidden]);
                    apart.get_mut(span(row, width)).into_iter().for_each(|kept| kept.copy_from_slice(from_state));
                }
                front.rows.retain_mut(|row| links.after(*row).map(|next| *row = next).is_some());
            }
        });
    }

    /// It leaves the gates' gradients in their blocks of `delta`, and in that of the states each row's incoming output.
    fn backward(&self, parameters: &[f32], Backward { input, output, delta, for_input }: Backward<'_>, _: Pass<'_>) {
        let ([of_input, of_state, ..], (features, links)) = (self.split(parameters), self.read(input));
        let [_, states, gates, apart] = self.blocks(output.len()).map(|block| &output[block]);
        let [for_outputs, for_states, for_gates, for_apart] =
            delta.get_disjoint_mut(self.blocks(output.len())).expect("blocks differ");
        let (hidden, width, state) = (self.hidden, self.gates(), self.state());
        for_states.fill(0.0);
        FRONT.with_borrow_mut(|front| {
            front.rows.clear();
            front.rows.extend((0..features.rows).filter(|&row| links.after(row).is_none()));
            while !front.rows.is_empty() {
                front.hidden.resize(front.rows.len() * hidden);
                front.gates.resize(front.rows.len() * width);
                for (&row, for_sums) in front.rows.iter().zip(front.gates.chunks_exact_mut(width)) {
                    let (before, own) = (self.incoming(row, links, input, states), span(row, width));
                    let step =
                        [before, &states[span(row, state)], &gates[own.clone()], apart.get(own.clone()).unwrap_or(&[])];
                    let for_state = &mut for_states[span(row, state)];
                    add(&mut for_state[..hidden], &for_outputs[span(row, hidden)]);
                    self.cell.step_back(step, for_state, &mut for_gates[own.clone()], for_sums);
                    for_apart.get_mut(own).into_iter().for_each(|kept| kept.copy_from_slice(for_sums));
                }
                Matrix::new(&front.gates, width).times(Matrix::new(of_state, hidden), &mut front.hidden);
                for (&row, for_hidden) in front.rows.iter().zip(front.hidden.chunks_exact(hidden)) {
                    if let Some(before) = links.before(row) {
                        for_states.copy_within(span(row, state), before * state);
                        add(&mut for_states[before * state..][..hidden], for_hidden);
                    }
                    for_states[span(row, state)].copy_from_slice(self.incoming(row, links, input, states));
                }
                front.rows.retain_mut(|row| links.before(*row).map(|before| *row = before).is_some());
            }
            let Some(for_input) = for_input else { return };
            front.hidden.resize(features.rows * self.features);
            Matrix::new(for_gates, width).times(Matrix::new(of_input, self.features), &mut front.hidden);
            for_input.fill(0.0);
            for (row, own) in for_input.chunks_exact_mut(self.inputs()).zip(front.hidden.chunks_exact(self.features)) {
                row[..self.features].copy_from_slice(own);
            }
        });
    }

    fn gradient_parts(&self, _: usize, part: &mut dyn FnMut(Range<usize>)) {
        self.lengths().into_iter().fold(0, |start, len| {
            part(start..start + len);
            start + len
        });
    }

    fn parameter_gradient(&self, Deltas { input, delta, .. }: Deltas<'_>, start: usize, gradient: &mut [f32]) {
        let [_, incoming, for_gates, for_apart] = self.blocks(delta.len()).map(|block| &delta[block]);
        let ([of_input, of_state, ..], for_sums) =
            (self.lengths(), if for_apart.is_empty() { for_gates } else { for_apart });
        let by_gate = |delta| Matrix::new(delta, self.gates()).transposed();
        match start {
            0 => by_gate(for_gates).times(self.read(input).0, gradient),
            _ if start == of_input => {
                by_gate(for_sums).times(Matrix::new(incoming, self.state()).columns(0..self.hidden), gradient);
            }
            _ if start == of_input + of_state => affine::bias_gradient(for_gates, gradient),
            _ => affine::bias_gradient(for_sums, gradient),
        }
    }
}
