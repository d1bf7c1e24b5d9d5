//! The 95% interval of a sampled figure: its one definition, for reports, metrics and the page.
//!
//! It is Fay and Feuer's gamma interval for a weighted sum of Poisson counts. Its upper end allows
//! for one more sample, which is what keeps it right when there are few or none.

use std::sync::LazyLock;

use serde::Serialize;

use super::formula::Formula::{self, Constant};

/// What an interval depends on. All but the last two are sums over the figure's origins.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Input {
    Value,
    Variance,
    /// All that the origins allocated, in the figure's unit: bytes or blocks.
    Allocated,
    AllocatedVariance,
    AllocatedBytes,
    /// How many different size classes the sampled blocks have.
    SizeClasses,
    /// The mean distance between samples.
    SampleBytes,
}

type Term = Formula<Input>;

/// The low and the high end, for a figure in each unit.
#[derive(Serialize)]
pub struct IntervalFormulas {
    pub bytes: [Term; 2],
    pub count: [Term; 2],
}

pub static INTERVAL_FORMULAS: LazyLock<IntervalFormulas> = LazyLock::new(|| IntervalFormulas {
    bytes: ends(Term::Input(Input::SampleBytes)),
    count: ends(ONE),
});

const ZERO: Term = Constant(0.0);
const ONE: Term = Constant(1.0);

/// `small_weight` is the least that one more sample of a small block would add to the figure.
fn ends(small_weight: Term) -> [Term; 2] {
    use Input::*;
    let [value, variance, allocated] = [Value, Variance, Allocated].map(Term::Input);
    let per_byte = allocated / Term::Input(AllocatedBytes).max(ONE);
    let typical = Term::Input(AllocatedVariance) / allocated.max(ONE);
    // Large blocks are all seen, but where sizes vary there may have been small ones too.
    let other_classes = Term::Input(SizeClasses) - ONE;
    let hidden = (other_classes * other_classes).if_positive(small_weight, ZERO);
    // What one more sample would add. It is zero only if the figure is exact.
    let weight = variance.sqrt().min(Term::Input(SampleBytes) * per_byte);
    let weight = weight.max(typical).max(hidden);

    let low = gamma_quantile(value, variance, -1.96).floor();
    let high = gamma_quantile(value + weight, variance + weight * weight, 1.96).ceil();
    [low.min(value), high.max(value)].map(|end| weight.if_positive(end, value))
}

/// Wilson and Hilferty's approximation, `z` standard deviations from the middle.
fn gamma_quantile(mean: Term, variance: Term, z: f64) -> Term {
    let spread = variance / (Constant(9.0) * mean * mean);
    let root = (ONE - spread + Constant(z) * spread.sqrt()).max(ZERO);
    mean.if_positive(mean * root.cube(), ZERO)
}
