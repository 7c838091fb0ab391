//! A formula as one kernel, and all its gradients as another.

use std::collections::HashSet;

use candle_core::op::{BinaryOp, CmpOp, UnaryOp};
use candle_core::{DType, Result, Shape, Tensor};

use super::kernel::{Kernel, literal};
use super::node::node;
use super::{graph, memory, sums};
use crate::formula::{Formula, Grid, Step, Term};

const WARP: usize = 32;

pub fn by_row<const N: usize>(
    formula: &Formula,
    result: Term<'_>,
    grid: Grid,
    operands: [&Tensor; N],
    shape: Shape,
    dtype: DType,
) -> Result<Tensor> {
    let tracked: Vec<_> = (0..N).filter(|&index| operands[index].track_op() && dtype == DType::F32).collect();
    let values = operands.map(Tensor::detach).to_vec();
    let output = if tracked.is_empty() {
        let room = memory::room(shape.elem_count(), dtype, operands[0].device().as_cuda_device()?)?;
        graph::keep(memory::tensor(room, shape))
    } else {
        let inputs: Vec<_> = tracked.iter().map(|&index| operands[index]).collect();
        let (steps, at, values) = (formula.0.borrow().clone(), result.at, values.clone());
        node(&inputs, shape, move |gradient, wanted| {
            let formula = Formula(steps.clone().into());
            let (result, operands) = (formula.term(at), [&values[..], std::slice::from_ref(gradient)].concat());
            let terms = result.gradients::<N>(formula.operand(N, result.is_wide()));
            let wanted = [0, 1, 2].map(|input| wanted[input].then(|| tracked[input]));
            gradients(wanted.map(|index| index.map(|index| (terms[index], &values[index]))), grid, &operands)
        })?
    };
    launch("formula", &[(result, grid.columns_of(result), output.clone())], grid, &values).map(|()| output)
}

/// Computes each term as the gradient of its operand.
fn gradients(wanted: [Option<(Term<'_>, &Tensor)>; 3], grid: Grid, operands: &[Tensor]) -> Result<[Option<Tensor>; 3]> {
    // A bias has the same gradient in each row as what it is added to.
    let (mut outputs, mut found) = (Vec::<(Term<'_>, usize, Tensor)>::new(), [None, None, None]);
    for (input, &(term, operand)) in wanted.iter().enumerate().filter_map(|(at, own)| Some((at, own.as_ref()?))) {
        let columns = grid.columns(operand);
        found[input] = Some(match outputs.iter().find(|(known, own, _)| (known.at, *own) == (term.at, columns)) {
            Some((.., output)) => output.clone(),
            None => outputs.push_mut((term, columns, memory::blank((grid.rows, columns), operand.device())?)).2.clone(),
        });
    }
    launch("gradients", &outputs, grid, operands)?;
    for (found, (_, operand)) in found.iter_mut().zip(wanted).filter_map(|(found, own)| found.as_mut().zip(own)) {
        let is_shared = grid.rows_of(operand) != grid.rows;
        *found = if is_shared { sums::of_columns(found)? } else { found.clone() }.reshape(operand.shape())?;
    }
    Ok(found)
}

/// Writes each term to its output, which has that many columns.
fn launch(name: &'static str, outputs: &[(Term<'_>, usize, Tensor)], grid: Grid, operands: &[Tensor]) -> Result<()> {
    let (mut kernel, width) = (Kernel::new(name), grid.width);
    let place = |rows: usize, columns: usize| match (rows == grid.rows, columns == 1) {
        (true, true) => "[row]".to_owned(),
        (true, false) => format!("[row * {width} + column]"),
        (false, true) => "[0]".into(),
        (false, false) => "[column]".into(),
    };
    let load =
        |operand| Ok(format!("{}{}", kernel.read(operand)?, place(grid.rows_of(operand), grid.columns(operand))));
    let mut text = Text::new(operands.iter().map(load).collect::<Result<_>>()?, width);
    let mut stores = String::new();
    for (term, columns, output) in outputs {
        let store = format!("{}{} = {};", kernel.write(output), place(grid.rows, *columns), text.of(*term));
        stores += &if *columns == width { text.each_column(&store) } else { format!("if (lane == 0) {store}\n") };
    }
    // The threads of a row can combine their values only within a warp.
    let lanes = if text.reduced.is_empty() { width } else { width.next_power_of_two().min(WARP) };
    let start = format!("const unsigned lanes = {lanes}, lane = i % lanes;\nconst Index row = i / lanes;\n");
    kernel.for_each(if outputs.is_empty() { 0 } else { grid.rows * lanes }, &(start + &text.reductions + &stores))
}

pub fn overwrite(operands: &[&[Tensor]], results: &[Term<'_>]) -> Result<()> {
    let mut kernel = Kernel::new("overwrite");
    let places = operands.iter().enumerate().map(|(at, tensors)| kernel.joined(tensors, at < results.len()));
    let mut text = Text::new(places.collect::<Result<_>>()?, 1);
    let (mut values, mut stores) = (String::new(), String::new());
    for (at, result) in results.iter().enumerate() {
        values += &format!("const float new{at} = {};\n", text.of(*result));
        stores += &format!("{} = new{at};\n", text.operands[at]);
    }
    kernel.for_each(operands[0].iter().map(Tensor::elem_count).sum(), &(values + &stores))
}

/// Turns terms into C. The compiler finds what they share.
struct Text {
    operands: Vec<String>,
    width: usize,
    /// The loops that must come first, and the terms that they compute.
    reductions: String,
    reduced: HashSet<usize>,
}

impl Text {
    fn new(operands: Vec<String>, width: usize) -> Self {
        Self { operands, width, reductions: String::new(), reduced: HashSet::new() }
    }

    fn each_column(&self, statement: &str) -> String {
        format!("for (unsigned column = lane; column < {}; column += lanes) {statement}\n", self.width)
    }

    fn of(&mut self, term: Term<'_>) -> String {
        let mut of = |at| self.of(term.other(at));
        match term.step() {
            Step::Operand(index) => format!("(float){}", self.operands[index]),
            Step::Constant(value) => literal(value),
            Step::Column => "(float)column".into(),
            Step::Fixed(x) => of(x),
            Step::Unary(function, x) => match function {
                UnaryOp::Exp => format!("expf({})", of(x)),
                UnaryOp::Log => format!("logf({})", of(x)),
                UnaryOp::Sqrt => format!("sqrtf({})", of(x)),
                UnaryOp::Tanh => format!("tanhf({})", of(x)),
                UnaryOp::Erf => format!("erff({})", of(x)),
                other => unreachable!("no term is made with {other:?}"),
            },
            Step::Binary(function, [x, y]) => match function {
                BinaryOp::Add => format!("({} + {})", of(x), of(y)),
                BinaryOp::Sub => format!("({} - {})", of(x), of(y)),
                BinaryOp::Mul => format!("({} * {})", of(x), of(y)),
                BinaryOp::Div => format!("({} / {})", of(x), of(y)),
                other => unreachable!("no term is made with {other:?}"),
            },
            Step::If(comparison, inputs) => {
                let [left, right, then, otherwise] = inputs.map(of);
                let sign = match comparison {
                    CmpOp::Lt => "<",
                    CmpOp::Le => "<=",
                    CmpOp::Eq => "==",
                    _ => unreachable!("no condition is made with another comparison"),
                };
                format!("({left} {sign} {right} ? {then} : {otherwise})")
            }
            Step::Sum(x) => self.reduction(term.at, term.other(x), 0.0, |total, more| format!("{total} + {more}")),
            Step::Max(x) => {
                self.reduction(term.at, term.other(x), f32::NEG_INFINITY, |most, more| format!("fmaxf({most}, {more})"))
            }
        }
    }

    /// The name of a variable in which each of a row's threads holds all its values of `term`, combined.
    fn reduction(&mut self, at: usize, term: Term<'_>, start: f32, combine: fn(&str, &str) -> String) -> String {
        let name = format!("total{at}");
        if self.reduced.insert(at) {
            let value = self.of(term);
            let own = self.each_column(&format!("{name} = {};", combine(&name, &value)));
            let shared = combine(&name, &format!("__shfl_xor_sync(~0u, {name}, gap)"));
            self.reductions += &format!(
                "float {name} = {};\n{own}for (unsigned gap = lanes / 2; gap > 0; gap /= 2) {name} = {shared};\n",
                literal(start)
            );
        }
        name
    }
}
