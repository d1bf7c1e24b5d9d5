//! A selection in the formats of other programs. `docs/reference/exports.md` says what each holds.

pub mod devtools;
pub mod folded;
pub mod hp;
mod labels;
pub mod massif;
pub mod pprof;
mod strings;
pub mod xdk;
