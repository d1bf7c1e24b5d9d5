//! End-to-end tests: real programs under the real binary and library.

pub mod support;

mod allocators;
mod cases;
mod counts;
mod faults;
mod graphs;
mod privacy;
mod process_tree;
mod real_programs;
mod starting;
mod top;
mod view;
