//! The call that the collector makes inside a running program.
//!
//! `heaptrace_attach(session, library, may_measure)` takes two C strings and a flag: the session to
//! record for, or null to stop; the path that children can preload, or an empty one; and whether
//! the heap is small enough to ask glibc for its size. A library stays loaded for good and may meet
//! any later collector, so this much never changes.

pub const ENTRY: &str = "heaptrace_attach";

/// The call's results. A negative one is the `errno` of a failure to reach the collector.
pub mod outcome {
    pub const DONE: isize = 0;
    pub const OTHER_VERSION: isize = 1;
    pub const ALREADY_RECORDED: isize = 2;
    /// The program may not change the protection of its own pages.
    pub const CANNOT_REDIRECT: isize = 3;
}
