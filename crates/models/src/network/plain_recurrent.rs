//! A recurrent layer for any device, one step of all sequences at a time.

use candle_core::{Result, Tensor};
use tallow_kernels::{Cell, Recurrent};

/// The state that each row leaves, whose first columns are its output.
pub fn states(layer: &Recurrent, tensors: &[Tensor], input: &Tensor) -> Result<Tensor> {
    let (rows, device) = (input.dim(0)?, input.device());
    let affine =
        |x: &Tensor, side: usize| x.contiguous()?.matmul(&tensors[side].t()?)?.broadcast_add(&tensors[2 + side]);
    let steps = steps(&input.narrow(1, layer.features, 1)?.squeeze(1)?.to_vec1()?);
    let order = Tensor::from_iter(steps.iter().flatten().copied(), device)?;
    let packed = input.contiguous()?.index_select(&order, 0)?;
    let of_input = affine(&packed.narrow(1, 0, layer.features)?, 0)?;
    let (mut state, mut all, mut end) =
        (packed.detach().narrow(1, layer.own_state().start, layer.state())?, Vec::new(), 0);
    for step in &steps {
        state = state.narrow(0, 0, step.len())?;
        let of_state = affine(&state.narrow(1, 0, layer.hidden)?, 1)?;
        state = next(layer.cell, &of_input.narrow(0, end, step.len())?, &of_state, &state)?;
        all.push(state.clone());
        end += step.len();
    }
    let mut places = vec![0_u32; rows];
    (0..).zip(steps.iter().flatten()).for_each(|(place, &row)| places[row as usize] = place);
    Tensor::cat(&all, 0)?.contiguous()?.index_select(&Tensor::new(places, device)?, 0)
}

/// The rows of each step. Longer sequences come first, so those that go on are the start of the step before.
fn steps(distances: &[f32]) -> Vec<Vec<u32>> {
    let (mut sequences, mut owners) = (Vec::<Vec<u32>>::new(), Vec::new());
    for (row, &distance) in distances.iter().enumerate() {
        let before = row.checked_sub(distance as usize).and_then(|before| owners.get(before).copied());
        let owner = before.unwrap_or(sequences.len());
        sequences.resize_with(sequences.len().max(owner + 1), Vec::new);
        sequences[owner].push(row as u32);
        owners.push(owner);
    }
    sequences.sort_by_key(|rows| std::cmp::Reverse(rows.len()));
    let longest = sequences.first().map_or(0, Vec::len);
    (0..longest).map(|step| sequences.iter().map_while(|rows| rows.get(step).copied()).collect()).collect()
}

fn next(cell: Cell, of_input: &Tensor, of_state: &Tensor, state: &Tensor) -> Result<Tensor> {
    let sigmoid = |x: &Tensor| (x * 0.5)?.tanh()?.affine(0.5, 0.5);
    let sums = (of_input + of_state)?.chunk(cell.gates(), 1)?;
    let (first, second) = (sigmoid(&sums[0])?, sigmoid(&sums[1])?);
    match cell {
        Cell::Lstm => {
            let cell = ((second * &state.chunk(2, 1)?[1])? + (first * sums[2].tanh()?)?)?;
            Tensor::cat(&[(sigmoid(&sums[3])? * cell.tanh()?)?, cell], 1)
        }
        Cell::Gru => {
            let new = (&of_input.chunk(3, 1)?[2] + (first * &of_state.chunk(3, 1)?[2])?)?.tanh()?;
            &new + (second * (state - &new)?)?
        }
    }
}
