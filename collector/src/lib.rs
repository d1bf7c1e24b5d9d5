//! The collector and the reading commands. This library is private to the `heaptrace` binary.
//!
//! The modules are the stages that data passes through, and import only from earlier ones.

pub mod output;
pub mod system;
pub mod trace;

pub mod aging;
pub mod analysis;
pub mod control;
pub mod retention;
pub mod streams;
pub mod symbols;

pub mod inspect;

pub mod capture;

pub mod compare;
pub mod export;
pub mod serve;

pub mod record;

pub mod attach;
pub mod launch;

pub mod report;

pub mod top;
pub mod view;

pub mod cli;
