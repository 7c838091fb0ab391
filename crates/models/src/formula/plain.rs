//! Computes a formula with candle's operations, which find its gradients too.

use candle_core::op::{BinaryOp, UnaryOp};
use candle_core::{DType, Result, Tensor};

use super::term::{Step, Term};

/// The terms of one formula, each computed once, as a matrix that broadcasts to `width` columns.
pub struct Plain<'a> {
    operands: &'a [Tensor],
    width: usize,
    known: Vec<Option<Tensor>>,
}

impl<'a> Plain<'a> {
    pub fn new(operands: &'a [Tensor], width: usize) -> Self {
        Self { operands, width, known: Vec::new() }
    }

    pub fn value(&mut self, term: Term<'_>) -> Result<Tensor> {
        self.known.resize(self.known.len().max(term.at + 1), None);
        if let Some(value) = &self.known[term.at] {
            return Ok(value.clone());
        }
        let value = self.compute(term)?;
        Ok(self.known[term.at].insert(value).clone())
    }

    fn compute(&mut self, term: Term<'_>) -> Result<Tensor> {
        let (operands, width, device) = (self.operands, self.width, self.operands[0].device());
        let mut value = |at| self.value(term.other(at));
        let widened = |value: Tensor| value.broadcast_as((value.dim(0)?, width));
        match term.step() {
            Step::Operand(index) => {
                let (operand, columns) = (&operands[index], if term.is_wide() { width } else { 1 });
                reshaped(&operand.to_dtype(DType::F32)?, &[operand.elem_count() / columns, columns])
            }
            Step::Constant(constant) => Tensor::new(&[[constant]], device),
            Step::Column => Tensor::arange(0.0, width as f32, device)?.unsqueeze(0),
            Step::Unary(function, x) => match function {
                UnaryOp::Exp => value(x)?.exp(),
                UnaryOp::Log => value(x)?.log(),
                UnaryOp::Sqrt => value(x)?.sqrt(),
                UnaryOp::Tanh => value(x)?.tanh(),
                UnaryOp::Erf => value(x)?.erf(),
                other => unreachable!("no term is made with {other:?}"),
            },
            Step::Binary(function, [x, y]) => match (function, term.other(y).step()) {
                (BinaryOp::Add, Step::Constant(shift)) => value(x)? + f64::from(shift),
                // candle panics in the backward pass of a product with the number 0.
                (BinaryOp::Mul, Step::Constant(scale)) if scale != 0.0 => value(x)? * f64::from(scale),
                (BinaryOp::Add, _) => value(x)?.broadcast_add(&value(y)?),
                (BinaryOp::Sub, _) => value(x)?.broadcast_sub(&value(y)?),
                (BinaryOp::Mul, _) => value(x)?.broadcast_mul(&value(y)?),
                (BinaryOp::Div, _) => value(x)?.broadcast_div(&value(y)?),
                (other, _) => unreachable!("no term is made with {other:?}"),
            },
            Step::If(comparison, [left, right, then, otherwise]) => {
                let all = [value(left)?.detach(), value(right)?.detach(), value(then)?, value(otherwise)?];
                let shape = all.iter().try_fold(all[0].shape().clone(), |shape, other| {
                    shape.broadcast_shape_binary_op(other.shape(), "choose")
                })?;
                let [left, right, then, otherwise] = all.map(|value| value.broadcast_as(&shape));
                left?.cmp(&right?, comparison)?.where_cond(&then?, &otherwise?)
            }
            Step::Sum(x) => widened(value(x)?)?.sum_keepdim(1),
            Step::Max(x) => value(x)?.detach().max_keepdim(1),
            Step::Fixed(x) => Ok(value(x)?.detach()),
        }
    }
}

/// Adds nothing to the graph if it has these `dims` already.
pub fn reshaped(tensor: &Tensor, dims: &[usize]) -> Result<Tensor> {
    if tensor.dims() == dims { Ok(tensor.clone()) } else { tensor.reshape(dims) }
}
