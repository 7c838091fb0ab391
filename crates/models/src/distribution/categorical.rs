//! Values and distributions over discrete actions.

use std::sync::Arc;

use candle_core::{DType, Tensor};
use tallow_core::{Error, Rng, check};
use tallow_kernels::elementwise::{self, groups};
use tallow_policy::{Factor, argmax};

use crate::formula::{by_row, columns, compute, each};
use crate::host::{same_shape, view};
use crate::node::{linearized, node};
use crate::{Backend, Result};

/// How a matrix holds a value for each discrete choice: a group of columns for each index of the action.
///
/// An action's value is the sum of its choices' values. Actions are `u32` indices, `[rows, groups]`. A mask is a matrix
/// of 0 for each legal choice and [`ILLEGAL`](Self::ILLEGAL) for each other one.
#[derive(Clone, Debug)]
pub struct Choices(Arc<Layout>);

#[derive(Debug)]
struct Layout {
    sizes: Vec<usize>,
    /// The first column of each group, if there are several.
    starts: Option<Tensor>,
    backend: Backend,
}

impl Choices {
    /// Low enough to absorb any value, yet finite, so that a chance of 0 times it is 0.
    pub const ILLEGAL: f32 = -1e30;

    /// Groups of these `sizes`.
    pub fn new(sizes: &[usize], backend: &Backend) -> Result<Self> {
        let starts = sizes.iter().scan(0, |end, &size| Some(std::mem::replace(end, *end + size as u32)));
        let starts = (sizes.len() > 1).then(|| Tensor::from_iter(starts, backend.device()));
        Ok(Self(Arc::new(Layout { sizes: sizes.to_vec(), starts: starts.transpose()?, backend: backend.clone() })))
    }

    /// The size of each group.
    pub fn sizes(&self) -> &[usize] {
        &self.0.sizes
    }

    /// The number of columns.
    pub fn width(&self) -> usize {
        self.0.sizes.iter().sum()
    }

    /// The value of each row's `action`.
    pub fn select(&self, values: &Tensor, action: &Tensor) -> Result<Tensor> {
        let (Layout { sizes, backend, .. }, rows) = (&*self.0, self.rows(values)?);
        if !backend.is_fused() {
            let &[size] = &sizes[..] else { return Ok(self.gather(values, &self.columns(action)?)?) };
            return Ok(by_row(size, [values, action], |[value, index]| {
                value.column().equals(index).choose(value, 0.0).sum()
            })?);
        }
        let indices = view::<u32>(action)?;
        if indices.len() != rows * sizes.len()
            || indices.iter().zip(sizes.iter().cycle()).any(|(&index, &size)| index as usize >= size)
        {
            return Err(Error::Input(format!("expected {rows} actions, with indices below {sizes:?}")).into());
        }
        let (all, mut slopes, mut end) = (view::<f32>(values)?, vec![0.0; values.elem_count()], 0);
        let mut take = |(&index, size): (&u32, &usize)| {
            let column = end + index as usize;
            end += size;
            slopes[column] = 1.0;
            all[column]
        };
        let chosen =
            indices.chunks_exact(sizes.len()).map(|action| action.iter().zip(sizes).map(&mut take).sum()).collect();
        drop(all);
        Ok(linearized([values], chosen, (rows, 1), [slopes])?)
    }

    /// As [`select`](Self::select), where each choice has several values: from `[rows, choices, n]` to `[rows, n]`.
    pub fn select_each(&self, values: &Tensor, action: &Tensor) -> Result<Tensor> {
        let (rows, width, count) = values.dims3()?;
        check::length("a row of values", width, self.width())?;
        let columns = self.columns(action)?.unsqueeze(2)?.broadcast_as((rows, self.sizes().len(), count))?;
        Ok(self.gather(values, &columns)?.squeeze(1)?)
    }

    /// The column of each index of `action`.
    fn columns(&self, action: &Tensor) -> candle_core::Result<Tensor> {
        self.0.starts.as_ref().map_or_else(|| Ok(action.clone()), |starts| action.broadcast_add(starts))
    }

    /// The sum over these `columns`.
    fn gather(&self, values: &Tensor, columns: &Tensor) -> candle_core::Result<Tensor> {
        let chosen = values.contiguous()?.gather(&columns.contiguous()?, 1)?;
        if self.sizes().len() > 1 { chosen.sum_keepdim(1) } else { Ok(chosen) }
    }

    /// The legal action with the highest value.
    pub fn best(&self, values: &Tensor, mask: Option<&Tensor>) -> Result<Tensor> {
        let (Layout { sizes, backend, .. }, rows) = (&*self.0, self.rows(values)?);
        let values = masked(&values.detach(), mask)?;
        if !backend.is_fused() {
            return self.by_group(&values, |size, groups| {
                let last = size as f64 - 1.0;
                let first = compute(DType::U32, size, [groups], |[value]| {
                    last - value.equals(value.highest()).choose(last - value.column(), 0.0).highest()
                });
                first?.reshape((rows, groups.dim(1)? / size))
            });
        }
        let best = groups(&mut view(&values)?.to_vec(), sizes).map(|group| argmax(group) as u32).collect();
        Ok(Tensor::from_vec(best, (rows, sizes.len()), backend.device())?)
    }

    /// The softmax of each group's legal `logits`.
    pub fn softmax(&self, logits: &Tensor, mask: Option<&Tensor>) -> Result<Categorical> {
        self.rows(logits)?;
        let (logits, choices) = (masked(logits, mask)?, self.clone());
        let log_probs = if self.0.backend.is_fused() {
            let (log_probs, probs) = elementwise::log_softmax(&view(&logits)?, self.sizes());
            node([&logits], log_probs, logits.shape(), move |_, gradient| {
                let (mut result, mut probs) = (gradient.to_vec(), probs.iter());
                for result in groups(&mut result, choices.sizes()) {
                    let total: f32 = result.iter().sum();
                    result.iter_mut().zip(&mut probs).for_each(|(result, prob)| *result -= total * prob);
                }
                Ok([Some(result)])
            })?
        } else {
            self.by_group(&logits, |size, logits| {
                by_row(size, [logits], |[logit]| {
                    let shifted = logit - logit.highest();
                    shifted - shifted.exp().sum().ln()
                })
            })?
        };
        Ok(Categorical { log_probs, choices: self.clone() })
    }

    fn rows(&self, values: &Tensor) -> Result<usize> {
        let (rows, width) = values.dims2()?;
        Ok(check::length("a row of values", width, self.width()).map(|()| rows)?)
    }

    /// Applies `work` to the size and the columns of each run of equal groups, and joins the results' rows.
    fn by_group(
        &self,
        values: &Tensor,
        work: impl Fn(usize, &Tensor) -> candle_core::Result<Tensor>,
    ) -> Result<Tensor> {
        let mut end = 0;
        let run = |equal: &[usize]| {
            let width = equal.len() * equal[0];
            end += width;
            work(equal[0], &columns(values, end - width..end)?)
        };
        Ok(Tensor::cat(
            &self.sizes().chunk_by(|first, second| first == second).map(run).collect::<Result<Vec<_>, _>>()?,
            1,
        )?)
    }
}

fn masked(values: &Tensor, mask: Option<&Tensor>) -> Result<Tensor> {
    Ok(mask.map_or_else(|| Ok(values.clone()), |mask| values + mask)?)
}

/// A distribution over discrete actions for each row, whose indices are independent.
pub struct Categorical {
    /// ln π for every choice, `[rows, choices]`.
    pub log_probs: Tensor,
    choices: Choices,
}

impl Categorical {
    /// The softmax of `logits`, for an action that is one index. [`Choices::softmax`] takes masks and several.
    pub fn new(logits: &Tensor, backend: &Backend) -> Result<Self> {
        Choices::new(&[logits.dims2()?.1], backend)?.softmax(logits, None)
    }

    /// Draws an action from one row of logits.
    pub fn draw(logits: &[f32], rng: &mut Rng) -> usize {
        Factor::draw_choice(logits, rng)
    }

    /// The layout of its columns.
    pub fn choices(&self) -> &Choices {
        &self.choices
    }

    /// ln π(`action`), for `u32` indices.
    pub fn log_prob(&self, action: &Tensor) -> Result<Tensor> {
        self.choices.select(&self.log_probs, action)
    }

    /// Σ π(a)·values(a).
    pub fn expectation(&self, values: &Tensor) -> Result<Tensor> {
        same_shape(&[&self.log_probs, values])?;
        if !self.choices.0.backend.is_fused() {
            return Ok(by_row(values.dim(1)?, [&self.log_probs, values], |[log_prob, value]| {
                (log_prob.exp() * value).sum()
            })?);
        }
        let ((rows, width), mut probs) = (values.dims2()?, view(&self.log_probs)?.to_vec());
        elementwise::exp(&mut probs);
        let terms: Vec<f32> = probs.iter().zip(&*view::<f32>(values)?).map(|(prob, value)| prob * value).collect();
        let sums = terms.chunks_exact(width).map(|row| row.iter().sum()).collect();
        Ok(linearized([&self.log_probs, values], sums, (rows, 1), [terms, probs])?)
    }

    /// −Σ π(a)·ln π(a).
    pub fn entropy(&self) -> Result<Tensor> {
        let negative = self.expectation(&self.log_probs)?;
        if !self.choices.0.backend.is_fused() {
            return Ok(each([&negative], |[value]| -value)?);
        }
        let values: Vec<f32> = view::<f32>(&negative)?.iter().map(|value| -value).collect();
        let slopes = vec![-1.0; values.len()];
        Ok(linearized([&negative], values, negative.shape(), [slopes])?)
    }

    /// KL(self ‖ other).
    pub fn divergence(&self, other: &Self) -> Result<Tensor> {
        self.expectation(&(&self.log_probs - &other.log_probs)?)
    }
}
