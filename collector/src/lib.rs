//! The `heaptrace` binary: the collector, and the commands that read what it wrote.
//!
//! ```text
//! rings -> collect -> trace -> analysis -> present -> terminal, file or network
//! ```
//!
//! `cli` puts the stages together for each command. `system` and `output` serve them all. A stage
//! imports no later one, except that `collect` writes the records that `trace` defines.
//!
//! This library is no API. A module is public only if the tests or `scripts/week.rs` use it.

pub mod output;
pub mod system;

pub mod collect;

pub mod trace;

pub mod analysis;

mod present;

pub mod cli;
