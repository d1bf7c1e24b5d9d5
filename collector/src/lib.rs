//! The collector and the reading commands. This library is private to the `heaptrace` binary.
//!
//! The modules are the stages that data passes through, and import only from earlier ones.

pub mod output;
pub mod system;
pub mod trace;

pub mod aging;
pub mod analysis;
mod control;
pub mod retention;
mod streams;
mod symbols;

pub mod inspect;

pub mod capture;

mod compare;
mod export;
mod serve;

mod record;

pub mod attach;
mod launch;

mod report;

mod top;
mod view;

pub mod cli;
