//! The same answers under every allocator, however a program gets it and however it is recorded.

mod figures;
mod interfaces;
mod meilisearch;
mod redis;

use crate::support::{Trace, list};

/// Asserts that the report's first screen has all these functions, and that no function of an
/// allocator names a site.
#[track_caller]
fn assert_first_screen_names(trace: &Trace, arguments: &[&str], functions: &[&str]) {
    let screen = Vec::from_iter(trace.text(arguments).lines().take(40).map(String::from));
    crate::support::assert_has(&screen.join("\n"), functions);
    let allocators =
        regex::Regex::new("^(_?mi_|je_|_rjem_|__rust_|mimalloc|(tikv_)?jemalloc)").unwrap();
    for site in list(&trace.report(arguments)["sites"]) {
        let name = list(&site["frames"]).last().unwrap()["function"].as_str().unwrap();
        // A thread of the allocator's own may start another, for which glibc allocates.
        assert!(!allocators.is_match(name) || name.contains("pthread_create"), "{site}");
    }
}
