//! A formula as a list of steps, and its derivatives.

use std::cell::RefCell;
use std::ops::{Add, Div, Mul, Neg, Sub};

use candle_core::op::{BinaryOp, CmpOp, UnaryOp};

/// One operation, on the results of earlier ones.
#[derive(Clone, Copy, PartialEq)]
pub enum Step {
    Operand(usize),
    Constant(f32),
    /// The number of the column.
    Column,
    Unary(UnaryOp, usize),
    Binary(BinaryOp, [usize; 2]),
    /// The third if the first two compare so, and otherwise the fourth.
    If(CmpOp, [usize; 4]),
    Sum(usize),
    Max(usize),
    /// The same value, without a gradient.
    Fixed(usize),
}

/// Each step, and whether it has a value for each column or else one for the row.
#[derive(Default)]
pub struct Formula(pub RefCell<Vec<(Step, bool)>>);

impl Formula {
    pub fn operand(&self, index: usize, is_wide: bool) -> Term<'_> {
        self.push(Step::Operand(index), is_wide)
    }

    pub fn term(&self, at: usize) -> Term<'_> {
        Term { formula: self, at }
    }

    fn push(&self, step: Step, is_wide: bool) -> Term<'_> {
        let mut steps = self.0.borrow_mut();
        let at = steps.iter().position(|(known, _)| *known == step).unwrap_or_else(|| {
            steps.push((step, is_wide));
            steps.len() - 1
        });
        self.term(at)
    }
}

/// A value within a formula.
#[derive(Clone, Copy)]
pub struct Term<'a> {
    formula: &'a Formula,
    pub(crate) at: usize,
}

/// A term or a number.
pub trait Value<'a>: Copy {
    /// As a term of the formula that `other` belongs to.
    fn beside(self, other: Term<'a>) -> Term<'a>;
}

impl<'a> Value<'a> for Term<'a> {
    fn beside(self, _: Self) -> Self {
        self
    }
}

impl<'a> Value<'a> for f64 {
    fn beside(self, other: Term<'a>) -> Term<'a> {
        other.formula.push(Step::Constant(self as f32), false)
    }
}

/// How two terms compare.
#[derive(Clone, Copy)]
pub struct Condition<'a>(CmpOp, [Term<'a>; 2]);

impl<'a> Condition<'a> {
    /// `then` where it holds, and elsewhere `otherwise`. A NaN gives `otherwise`.
    pub fn choose(self, then: impl Value<'a>, otherwise: impl Value<'a>) -> Term<'a> {
        let Self(comparison, [left, right]) = self;
        let terms = [left, right, then.beside(left), otherwise.beside(left)];
        left.formula.push(Step::If(comparison, terms.map(|term| term.at)), terms.iter().any(|term| term.is_wide()))
    }
}

#[expect(missing_docs, reason = "each is the function of that name")]
impl<'a> Term<'a> {
    pub(crate) fn step(self) -> Step {
        self.formula.0.borrow()[self.at].0
    }

    pub(crate) fn is_wide(self) -> bool {
        self.formula.0.borrow()[self.at].1
    }

    /// Another term of its formula.
    pub(crate) fn other(self, at: usize) -> Self {
        self.formula.term(at)
    }

    fn unary(self, function: UnaryOp) -> Self {
        self.formula.push(Step::Unary(function, self.at), self.is_wide())
    }

    fn binary(self, function: BinaryOp, other: Self) -> Self {
        self.formula.push(Step::Binary(function, [self.at, other.at]), self.is_wide() || other.is_wide())
    }

    pub fn exp(self) -> Self {
        self.unary(UnaryOp::Exp)
    }

    pub fn ln(self) -> Self {
        self.unary(UnaryOp::Log)
    }

    pub fn sqrt(self) -> Self {
        self.unary(UnaryOp::Sqrt)
    }

    pub fn tanh(self) -> Self {
        self.unary(UnaryOp::Tanh)
    }

    pub fn erf(self) -> Self {
        self.unary(UnaryOp::Erf)
    }

    pub fn square(self) -> Self {
        self * self
    }

    pub fn below(self, other: impl Value<'a>) -> Condition<'a> {
        Condition(CmpOp::Lt, [self, other.beside(self)])
    }

    pub fn at_most(self, other: impl Value<'a>) -> Condition<'a> {
        Condition(CmpOp::Le, [self, other.beside(self)])
    }

    pub fn equals(self, other: Self) -> Condition<'a> {
        Condition(CmpOp::Eq, [self, other])
    }

    /// Of two equal values, this one gets the gradient.
    pub fn min(self, other: impl Value<'a>) -> Self {
        other.beside(self).below(self).choose(other, self)
    }

    /// Of two equal values, this one gets the gradient.
    pub fn max(self, other: impl Value<'a>) -> Self {
        self.below(other).choose(other, self)
    }

    pub fn clamp(self, low: impl Value<'a>, high: impl Value<'a>) -> Self {
        self.max(low).min(high)
    }

    /// The same value, without a gradient.
    pub fn fixed(self) -> Self {
        self.formula.push(Step::Fixed(self.at), self.is_wide())
    }

    /// The number of each of its columns.
    pub fn column(self) -> Self {
        self.formula.push(Step::Column, true)
    }

    /// The sum over its row.
    pub fn sum(self) -> Self {
        self.formula.push(Step::Sum(self.at), false)
    }

    /// The highest in its row, without a gradient.
    pub fn highest(self) -> Self {
        self.formula.push(Step::Max(self.at), false)
    }

    /// The gradient in each row of each of the formula's first `N` terms, given this one's.
    #[cfg(any(test, feature = "cuda"))]
    pub(crate) fn gradients<const N: usize>(self, own: Self) -> [Self; N] {
        let mut gradients = vec![None; N.max(self.at + 1)];
        gradients[self.at] = Some(own);
        for at in (0..=self.at).rev() {
            let (term, Some(gradient)) = (self.other(at), gradients[at]) else { continue };
            let is_wide = term.is_wide() || matches!(term.step(), Step::Sum(_));
            for (input, share) in term.shares(gradient) {
                let share = if is_wide && !input.is_wide() { share.sum() } else { share };
                gradients[input.at] = Some(gradients[input.at].map_or(share, |sum: Self| sum + share));
            }
        }
        std::array::from_fn(|at| gradients[at].unwrap_or_else(|| 0.0.beside(self)))
    }

    /// The chain rule: what its gradient `g` adds to those of its inputs.
    #[cfg(any(test, feature = "cuda"))]
    fn shares(self, g: Self) -> Vec<(Self, Self)> {
        match self.step() {
            Step::Operand(_) | Step::Constant(_) | Step::Column | Step::Max(_) | Step::Fixed(_) => Vec::new(),
            Step::Sum(x) => vec![(self.other(x), g)],
            Step::Unary(function, x) => {
                let x = self.other(x);
                let share = match function {
                    UnaryOp::Exp => g * self,
                    UnaryOp::Log => g / x,
                    UnaryOp::Sqrt => g * 0.5 / self,
                    UnaryOp::Tanh => g * (1.0 - self.square()),
                    UnaryOp::Erf => g * std::f64::consts::FRAC_2_SQRT_PI * (-x.square()).exp(),
                    other => unreachable!("no term is made with {other:?}"),
                };
                vec![(x, share)]
            }
            Step::Binary(function, inputs) => {
                let [x, y] = inputs.map(|at| self.other(at));
                match function {
                    BinaryOp::Add => vec![(x, g), (y, g)],
                    BinaryOp::Sub => vec![(x, g), (y, -g)],
                    BinaryOp::Mul => vec![(x, g * y), (y, g * x)],
                    BinaryOp::Div => vec![(x, g / y), (y, -g * self / y)],
                    other => unreachable!("no term is made with {other:?}"),
                }
            }
            Step::If(comparison, inputs) => {
                let [left, right, then, otherwise] = inputs.map(|at| self.other(at));
                let condition = Condition(comparison, [left, right]);
                vec![(then, condition.choose(g, 0.0)), (otherwise, condition.choose(0.0, g))]
            }
        }
    }
}

macro_rules! operators {
    ($($name:ident $method:ident),*) => {$(
        impl<'a, V: Value<'a>> $name<V> for Term<'a> {
            type Output = Self;

            fn $method(self, other: V) -> Self {
                self.binary(BinaryOp::$name, other.beside(self))
            }
        }

        impl<'a> $name<Term<'a>> for f64 {
            type Output = Term<'a>;

            fn $method(self, other: Term<'a>) -> Term<'a> {
                self.beside(other).binary(BinaryOp::$name, other)
            }
        }
    )*};
}

operators!(Add add, Sub sub, Mul mul, Div div);

impl Neg for Term<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self * -1.0
    }
}
