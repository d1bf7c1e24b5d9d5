//! How a process has ended. Its layout is the file format, as in `records`.

use nix::sys::signal::Signal::*;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    Exited(i32),
    Signalled(i32),
    Exec,
    /// It ended, and the kernel did not tell how.
    Unknown,
    /// Recording stopped first.
    StillRunning,
}

impl Ending {
    /// Whether it is by the signal of a fault in the program, or of a limit that it has run into.
    pub fn is_fault(self) -> bool {
        let faults = [SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGSYS, SIGTRAP, SIGXCPU, SIGXFSZ];
        faults.into_iter().any(|signal| self == Self::Signalled(signal as i32))
    }
}
