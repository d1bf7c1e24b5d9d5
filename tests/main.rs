//! End-to-end tests: real programs under the real binary and library.

pub mod support;
