//! One step of one sequence, with gates in PyTorch's order.

use serde::{Deserialize, Serialize};

use crate::elementwise::tanh_of;
use crate::simd::vectorised;

/// How a recurrent layer's state follows from the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Cell {
    /// Long short-term memory (Hochreiter and Schmidhuber 1997): c′ = f·c + i·g and h′ = o·tanh c′.
    Lstm,
    /// The gated recurrent unit (Cho et al. 2014): h′ = n + z·(h − n), with n = tanh(xₙ + r·hₙ).
    Gru,
}

#[inline(always)]
fn sigmoid(x: f32) -> f32 {
    0.5 + 0.5 * tanh_of(0.5 * x)
}

#[inline(always)]
fn parts<const N: usize>(values: &[f32], len: usize) -> [&[f32]; N] {
    let mut parts = [&values[..len]; N];
    (1..N).for_each(|part| parts[part] = &values[part * len..][..len]);
    parts
}

/// Sets each of `target` to `function` of its place.
#[inline(always)]
fn set(target: &mut [f32], function: impl Fn(usize, f32) -> f32) {
    for (at, value) in target.iter_mut().enumerate() {
        *value = function(at, *value);
    }
}

impl Cell {
    /// Values in a state, for each unit.
    pub fn state(self) -> usize {
        if self == Self::Lstm { 2 } else { 1 }
    }

    /// Gates for each unit.
    pub fn gates(self) -> usize {
        if self == Self::Lstm { 4 } else { 3 }
    }

    /// Whether a gate depends on more than the total of the input's and the state's sums.
    pub(super) fn keeps_sides_apart(self) -> bool {
        self == Self::Gru
    }

    /// Turns the input's sums into the `gates`, and moves `state` on.
    pub(super) fn step(self, gates: &mut [f32], sums: &[f32], state: &mut [f32]) {
        let len = state.len() / self.state();
        vectorised!({
            let (first, rest) = gates.split_at_mut(2 * len);
            let ((third, fourth), sums) = (rest.split_at_mut(len), sums.split_at(2 * len));
            let (third_sums, fourth_sums) = sums.1.split_at(len);
            for (gate, sum) in first.iter_mut().zip(sums.0) {
                *gate = sigmoid(*gate + sum);
            }
            let [first, second] = parts(first, len);
            let (hidden, cell) = state.split_at_mut(len);
            if self == Self::Gru {
                for at in 0..len {
                    third[at] = tanh_of(third[at] + first[at] * third_sums[at]);
                    hidden[at] = third[at] + second[at] * (hidden[at] - third[at]);
                }
            } else {
                let (cell, fourth, fourth_sums) = (&mut cell[..len], &mut fourth[..len], &fourth_sums[..len]);
                for at in 0..len {
                    third[at] = tanh_of(third[at] + third_sums[at]);
                    cell[at] = second[at] * cell[at] + first[at] * third[at];
                }
                for at in 0..len {
                    fourth[at] = sigmoid(fourth[at] + fourth_sums[at]);
                    hidden[at] = fourth[at] * tanh_of(cell[at]);
                }
            }
        });
    }

    /// From the states before and after a step, its gates, and the state's sums if they were kept.
    ///
    /// It finds the gradients of both sides' sums. `for_state` becomes that of the state before, but for the way through those.
    pub(super) fn step_back(
        self,
        step: [&[f32]; 4],
        for_state: &mut [f32],
        for_gates: &mut [f32],
        for_sums: &mut [f32],
    ) {
        let ([before, after, gates, sums], len) = (step, for_state.len() / self.state());
        let (for_hidden, for_cell) = for_state.split_at_mut(len);
        vectorised!(if self == Self::Gru {
            let ([reset, keep, new], [.., sums], [before]) =
                (parts(gates, len), parts::<3>(sums, len), parts(before, len));
            let (for_reset, rest) = for_gates.split_at_mut(len);
            let (for_keep, for_new) = rest.split_at_mut(len);
            let for_new = &mut for_new[..len];
            set(for_new, |at, _| for_hidden[at] * (1.0 - keep[at]) * (1.0 - new[at] * new[at]));
            set(for_keep, |at, _| for_hidden[at] * (before[at] - new[at]) * keep[at] * (1.0 - keep[at]));
            set(for_reset, |at, _| for_new[at] * sums[at] * reset[at] * (1.0 - reset[at]));
            set(for_hidden, |at, own| own * keep[at]);
            for_sums.copy_from_slice(for_gates);
            set(&mut for_sums[2 * len..][..len], |at, own| own * reset[at]);
        } else {
            let ([input, forget, new, output], [_, before], [_, cell]) =
                (parts(gates, len), parts(before, len), parts(after, len));
            let (for_cell, (for_others, for_output)) = (&mut for_cell[..len], for_gates.split_at_mut(3 * len));
            for (at, for_output) in for_output[..len].iter_mut().enumerate() {
                let squashed = tanh_of(cell[at]);
                for_cell[at] += for_hidden[at] * output[at] * (1.0 - squashed * squashed);
                *for_output = for_hidden[at] * squashed * output[at] * (1.0 - output[at]);
            }
            set(&mut for_others[..len], |at, _| for_cell[at] * new[at] * input[at] * (1.0 - input[at]));
            set(&mut for_others[len..][..len], |at, _| for_cell[at] * before[at] * forget[at] * (1.0 - forget[at]));
            set(&mut for_others[2 * len..][..len], |at, _| for_cell[at] * input[at] * (1.0 - new[at] * new[at]));
            set(for_cell, |at, own| own * forget[at]);
            for_hidden.fill(0.0);
            for_sums.copy_from_slice(for_gates);
        });
    }
}
