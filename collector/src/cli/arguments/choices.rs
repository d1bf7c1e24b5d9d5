//! The words by which the command line names the choices of the analysis.

use clap::ValueEnum;
use clap::builder::PossibleValue;

use crate::analysis::{Direction, Grouping, Metric};

macro_rules! choices {
    ($($type:ty { $($variant:ident: $word:literal),* })*) => {$(
        impl ValueEnum for $type {
            fn value_variants<'a>() -> &'a [Self] {
                &[$(Self::$variant),*]
            }

            fn to_possible_value(&self) -> Option<PossibleValue> {
                let mut words = [$((Self::$variant, $word)),*].into_iter();
                words.find(|it| it.0 == *self).map(|it| PossibleValue::new(it.1))
            }
        }
    )*};
}

choices! {
    Direction { TopDown: "top-down", BottomUp: "bottom-up" }
    Grouping {
        Site: "site", Type: "type", Thread: "thread", Package: "package",
        Module: "module", Process: "process"
    }
    Metric {
        Allocations: "allocations", AllocatedBytes: "allocated-bytes",
        LiveCount: "live-count", LiveBytes: "live-bytes"
    }
}
