//! End-to-end tests: real programs under the real binary and library.

pub mod support;

mod aarch64;
mod allocators;
mod attach;
mod borrowed_pointers;
mod busy_threads;
mod cases;
mod counts;
mod coverage;
mod custom_allocators;
mod devtools;
mod docs;
mod draining;
mod exits;
mod exports;
mod faults;
mod fleet;
mod forked_workers;
mod formats;
mod graph_shapes;
mod graphs;
mod holder_shares;
mod holders;
mod inspect;
mod installing;
mod layers;
mod leaks;
mod memory_limit;
#[cfg(target_arch = "x86_64")]
mod musl;
mod overwriting;
mod privacy;
mod process_tree;
mod reading;
mod real_programs;
mod resident;
mod snapshots;
mod starting;
mod stops;
mod streams;
mod symbols;
mod top;
mod true_holders;
mod types;
mod view;
mod weeks;
