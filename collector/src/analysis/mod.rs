//! Questions to a trace. Every figure has its one definition here, and `present` only formats it.
//!
//! [`open`] loads a trace. A [`Profile`] names its frames and finds its sites, whatever is asked.
//! [`Profile::select`] applies a [`Query`] and gives a [`Selection`]: the figures of each origin
//! (a process, a thread name and a stack). Most other figures are methods of that.
//!
//! | Part | Has (each uses only the parts above it) |
//! |---|---|
//! | `open` | Loading a trace, and following one that is being written |
//! | `sites` | The names of frames, and the site that each origin belongs to |
//! | `replay` | Sums over buckets, shares of a peak, and the rule for processes that have ended |
//! | `select` | Queries; allocated, live and peak figures, and their 95% intervals |
//! | `history` | Figures over time: curves, trends, ages, histograms and snapshots |
//! | `breakdown` | Figures by site, stack, thread, module or process, and resident memory |
//! | `coverage` | What the trace did not see |
//! | `heap` | Holders, leaks and types, from heap graphs |
//! | `running` | Totals of a recording that is still running, for `--listen` and `--push` |
//! | `compare` | Differences between two selections |
//! | `gate` | Limits, and whether a trace passes them |
//!
//! The rows of a large trace's buckets are read from its file for each pass over them. So sums come
//! from the trace's totals and its index of buckets where they can, and no pass keeps anything for
//! each origin in each bucket.
//!
//! Nothing here trusts the amounts or times in a trace, and no work grows with the product of two
//! of its sizes unless [`Profile::check_stack_volume`] has allowed it.

mod breakdown;
pub mod compare;
mod coverage;
pub mod gate;
pub mod heap;
mod history;
mod open;
mod replay;
mod running;
mod select;
mod sites;

pub use breakdown::below::{Below, Subject};
pub use breakdown::groups::Grouping;
pub use breakdown::leaders::{Highlights, Ranking};
pub use breakdown::processes::{ProcessNode, ProcessTree};
pub use breakdown::pruned_tree::Direction;
pub use breakdown::ranking::RankedSite;
pub use breakdown::recent::{Order, RECENT, SiteKey, WatchedSite};
pub use breakdown::resident::ResidentSplit;
pub use breakdown::shared_pages::Together;
pub use breakdown::tree::{CallTree, NodeId};
pub use coverage::gap::{Gap, GapKind, GapName, Unexamined};
pub use coverage::totals::Coverage;
pub use history::cohorts::{Cohort, Survivors};
pub use history::columns::Columns;
pub use history::histograms::Histograms;
pub use history::limit::LimitFigures;
pub use history::timeline::{PointKind, SnapshotFigures};
pub use history::trend::{Trend, TrendSummary};
pub use open::{LiveTrace, Opening, open, open_with_progress};
pub use replay::{first_and_rest, mean_size, outlived_at, saturating_sum};
pub use running::definitions::RunningDefinitions;
pub use running::totals::{Checkpoint, Overall, RunningTotals};
pub use select::figures::{Estimate, Figures, Metric};
pub use select::interval::{INTERVAL_FORMULAS, IntervalFormulas};
pub use select::query::{Filter, Moment, Query};
pub use select::selection::Selection;
pub use select::suppressions::read_suppressions;
pub use sites::calls::{Call, CallId, Calls, FunctionId};
pub use sites::corrections::{Corrections, Pattern};
pub use sites::finder::{Site, SiteId, Sites};
pub use sites::profile::Profile;
pub use sites::roles::Role;
pub use sites::short_names::{plain_function, without_arguments};
