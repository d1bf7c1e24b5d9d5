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
                Some(PossibleValue::new(match self { $(Self::$variant => $word),* }))
            }
        }
    )*};
}

choices! {
    Direction { TopDown: "top-down", BottomUp: "bottom-up" }
    Grouping { Site: "site", Type: "type", Thread: "thread", Module: "module", Process: "process" }
    Metric {
        Allocations: "allocations", AllocatedBytes: "allocated-bytes",
        LiveCount: "live-count", LiveBytes: "live-bytes"
    }
}
