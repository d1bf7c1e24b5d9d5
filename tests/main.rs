//! End-to-end tests: real programs under the real binary and library.

pub mod support;

mod allocators;
mod cases;
mod counts;
mod exports;
mod faults;
mod fleet;
mod graphs;
mod privacy;
mod process_tree;
mod reading;
mod real_programs;
mod starting;
mod streams;
mod symbols;
mod top;
mod view;
