//! The query layer: every report and export reads a trace through it.
//!
//! [`open`] loads a trace. A [`Profile`] names its frames and finds its sites, whatever is asked.
//! [`Profile::select`] applies a [`Query`] and gives a [`Selection`]: the figures of each origin,
//! from which sites, groups, trees and histories are summed.
//!
//! The rows of a large trace's buckets are read from its file for each pass over them. So sums come
//! from the trace's totals and its index of buckets where they can, and no pass keeps anything for
//! each origin in each bucket.
//!
//! Nothing here trusts the amounts or times in a trace, and no work grows with the product of two
//! of its sizes unless [`Profile::check_stack_volume`] has allowed it.

mod births;
mod calls;
mod cohorts;
mod columns;
pub mod compare;
mod coverage;
mod divider;
mod earlier;
mod figures;
mod follow;
mod groups;
pub mod heap;
mod helpers;
mod histograms;
mod history;
mod last_processes;
mod live;
mod mappings;
mod open;
mod outline;
mod own_calls;
mod own_peak;
mod profile;
mod query;
mod ranking;
mod resident;
mod roles;
mod selection;
mod sites;
mod snapshots;
mod sums;
mod suppressions;
mod tree;
mod trend;
mod variances;

pub use calls::{Call, CallId, Calls, FunctionId};
pub use cohorts::{Cohort, Survivors};
pub use columns::Columns;
pub use coverage::{Coverage, Gap, GapKind, GapName};
pub use figures::{Estimate, Figures, Measure, Metric};
pub use follow::LiveTrace;
pub use groups::{Group, Grouping};
pub use histograms::Histograms;
pub use history::History;
pub use open::open;
pub use outline::Direction;
pub use profile::Profile;
pub use query::{Filter, Moment, Query};
pub use ranking::RankedSite;
pub use resident::ResidentSplit;
pub use roles::Role;
pub use selection::Selection;
pub use sites::{Site, SiteId, Sites};
pub use snapshots::SnapshotFigures;
pub use suppressions::read_suppressions;
pub use tree::{CallTree, NodeId};
pub use trend::{Course, Trend};
