//! Arithmetic as data, for a figure that the HTML page must compute for sums of the reader's choice.
//!
//! The analysis evaluates a formula here, and the page gets the same one as JSON. So the figure has
//! one definition, and `formula.js` knows only the operators.

use std::ops;

use serde::Serialize;

/// `I` names an input. Operands are leaked, so that a formula is `Copy` and is written like
/// arithmetic on numbers. Build each one once, in a static.
#[derive(Clone, Copy, Serialize)]
#[serde(untagged)]
pub enum Formula<I: 'static> {
    Constant(f64),
    Input(I),
    Apply(Operator, &'static [Self]),
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Operator {
    Add,
    Sub,
    Mul,
    Div,
    Min,
    Max,
    Sqrt,
    Cube,
    Floor,
    Ceil,
    /// The second operand if the first is above zero, and else the third.
    IfPositive,
}

macro_rules! methods {
    ($($operator:ident $method:ident($($other:ident),*)),*) => {$(
        pub fn $method(self, $($other: Self),*) -> Self {
            Self::Apply(Operator::$operator, vec![self, $($other),*].leak())
        }
    )*};
}

impl<I: Copy> Formula<I> {
    methods! {
        Min min(other), Max max(other), Sqrt sqrt(), Cube cube(), Floor floor(), Ceil ceil(),
        IfPositive if_positive(then, otherwise)
    }

    pub fn evaluate(self, input: &impl Fn(I) -> f64) -> f64 {
        let (operator, operands) = match self {
            Self::Constant(number) => return number,
            Self::Input(name) => return input(name),
            Self::Apply(operator, operands) => (operator, operands),
        };
        let operand = |at: usize| operands[at].evaluate(input);
        let first = operand(0);
        match operator {
            Operator::Add => first + operand(1),
            Operator::Sub => first - operand(1),
            Operator::Mul => first * operand(1),
            Operator::Div => first / operand(1),
            Operator::Min => first.min(operand(1)),
            Operator::Max => first.max(operand(1)),
            Operator::Sqrt => first.sqrt(),
            Operator::Cube => first * first * first,
            Operator::Floor => first.floor(),
            Operator::Ceil => first.ceil(),
            Operator::IfPositive => operand(if first > 0.0 { 1 } else { 2 }),
        }
    }
}

macro_rules! infix_operators {
    ($($name:ident $method:ident),*) => {$(
        impl<I: Copy> ops::$name for Formula<I> {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                Self::Apply(Operator::$name, vec![self, other].leak())
            }
        }
    )*};
}
infix_operators!(Add add, Sub sub, Mul mul, Div div);
