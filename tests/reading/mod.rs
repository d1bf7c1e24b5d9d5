//! The reading commands: report, show, diff and check.

mod bad_traces;
mod births;
mod check;
mod dependencies;
mod diff;
mod fuzz;
mod gated_tests;
mod intervals;
mod long_traces;
mod peaks;
mod sites;
mod terminal;

use std::sync::LazyLock;

use serde_json::Value;

use crate::support::{Finished, Scratch, Trace, installed};

/// A trace of `programs/shop.c`, whose comments give its figures. No test may change it.
fn shop() -> &'static Trace {
    static TRACE: LazyLock<Trace> =
        LazyLock::new(|| installed().record(&[shop_program()]).output("shop.htr").trace());
    &TRACE
}

fn shop_program() -> &'static str {
    static PATH: LazyLock<String> = LazyLock::new(|| installed().compile("programs/shop.c", &[]));
    &PATH
}

/// A folder with a copy of [`shop`] named `shop.htr`.
fn beside_shop() -> Scratch {
    let dir = Scratch::new();
    dir.write("shop.htr", std::fs::read(&shop().path).unwrap());
    dir
}

fn sites(report: &Value) -> &[Value] {
    report["sites"].as_array().unwrap()
}

fn naming_frame(site: &Value) -> &Value {
    site["frames"].as_array().unwrap().last().unwrap()
}

fn name(site: &Value) -> &str {
    naming_frame(site)["function"].as_str().unwrap()
}

/// The first site that a function names.
#[track_caller]
fn site<'a>(report: &'a Value, function: &str) -> &'a Value {
    let found = sites(report).iter().find(|site| name(site) == function);
    found.unwrap_or_else(|| panic!("no site {function} in {report:#}"))
}

/// Asserts status 2, no output, and one line that names the cause.
#[track_caller]
fn assert_refused(finished: Finished, cause: &str) {
    let finished = finished.exits(2);
    let said = finished.stderr.lines().count() == 1 && finished.stderr.contains(cause);
    assert!(said && finished.stdout.is_empty(), "expected {cause:?}: {finished:#?}");
}
