//! The `heaptrace` binary: the collector, and the commands that read what it wrote.
//!
//! Each folder uses only those that are declared before it below. `tests/layers.rs` checks that.
//!
//! This library is no API. A module is public only if the tests or `scripts/week.rs` use it.

pub mod system;

pub mod trace;

pub mod process;

mod symbols;

pub mod allocators;

mod graph;

pub mod aging;

mod record;

mod session;

pub mod analysis;

pub mod present;

pub mod cli;
