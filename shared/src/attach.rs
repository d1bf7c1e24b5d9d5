//! The call that the collector makes inside a running program.
//!
//! `heaptrace_attach(session, library, flags)` takes two C strings and a number: the session to
//! record for, or null to stop; the path that children can preload, or an empty one; and [`flag`]s.
//! A library stays loaded for good and may meet any later collector, so this much never changes.
//! It reads the flags only if the session is of its own version.

pub const ENTRY: &str = "heaptrace_attach";

pub mod flag {
    /// The heap is glibc's, and small enough to ask for its size.
    pub const MAY_MEASURE: usize = 1;
    /// Only reserve the [areas](crate::patch) that patching takes, and record nothing yet.
    pub const PREPARE: usize = 2;
    /// The byte from this bit on is 0, or why a module is [`Unpatched`](crate::patch::Unpatched).
    pub const UNPATCHED_SHIFT: u32 = 8;
}

/// The call's results. A negative one is the `errno` of a failure to reach the collector.
pub mod outcome {
    pub const DONE: isize = 0;
    pub const OTHER_VERSION: isize = 1;
    pub const ALREADY_RECORDED: isize = 2;
    /// The program may not change the protection of its own pages.
    pub const CANNOT_REDIRECT: isize = 3;
}
