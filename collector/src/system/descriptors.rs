//! The collector's file descriptors: waiting for one, how many each cache may take, and what has gone
//! wrong for lack of them. The limit is the whole process's, and so is the state here.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8};
use std::time::Duration;

use nix::libc;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::resource::{Resource, getrlimit};

/// Whether processes have connected that can't be accepted until descriptors are free.
static DEFERRING: AtomicBool = AtomicBool::new(false);
/// The effects of a shortage that have happened and that have been reported, as the bits below.
static HAPPENED: AtomicU8 = AtomicU8::new(0);
static REPORTED: AtomicU8 = AtomicU8::new(0);
const LOST_PROCESSES: u8 = 1;
const UNREAD_FILES: u8 = 2;
const DELAY: u8 = 4;

pub fn limit() -> usize {
    getrlimit(Resource::RLIMIT_NOFILE).map_or(usize::MAX, |(soft, _)| soft as usize)
}

/// How many descriptors a cache may hold: the limit divided by `parts`, from 1 up to `most`.
pub fn share(parts: usize, most: usize) -> usize {
    (limit() / parts).clamp(1, most)
}

/// The file, if it could be opened. A failure for lack of descriptors is noted for the trace.
pub fn opened<T>(result: io::Result<T>) -> Option<T> {
    let is_lack =
        |error: &io::Error| matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE));
    if result.as_ref().is_err_and(is_lack) {
        HAPPENED.fetch_or(UNREAD_FILES, Relaxed);
    }
    result.ok()
}

pub fn set_deferring(is_deferring: bool) {
    DEFERRING.store(is_deferring, Relaxed);
    if is_deferring {
        HAPPENED.fetch_or(DELAY, Relaxed);
    }
}

pub fn is_deferring() -> bool {
    DEFERRING.load(Relaxed)
}

pub fn note_lost_process() {
    HAPPENED.fetch_or(LOST_PROCESSES, Relaxed);
}

/// A sentence for each new effect of a lack of descriptors, and whether data is missing for it.
pub fn take_shortages() -> impl Iterator<Item = (String, bool)> {
    let happened = HAPPENED.load(Relaxed);
    let new = happened & !REPORTED.fetch_or(happened, Relaxed);
    let all = [
        (LOST_PROCESSES, "some processes are missing"),
        (UNREAD_FILES, "some programs, libraries or debug files could not be read"),
        (DELAY, "some processes were taken in late, which shifts their times and the peak"),
    ];
    all.into_iter().filter(move |(bit, _)| new & bit != 0).map(|(bit, effect)| {
        let text = format!(
            "the collector ran out of file descriptors, so {effect}; raise the hard limit of {} \
             (ulimit -n, or LimitNOFILE)",
            limit()
        );
        (text, bit != DELAY)
    })
}

/// Whether any of them becomes readable in time.
pub fn wait_readable(files: &[BorrowedFd<'_>], timeout: Duration) -> bool {
    let mut files = Vec::from_iter(files.iter().map(|&file| PollFd::new(file, PollFlags::POLLIN)));
    ppoll(&mut files, Some(timeout.into()), None).is_ok_and(|ready| ready > 0)
}

pub fn is_readable(file: &impl AsFd) -> bool {
    wait_readable(&[file.as_fd()], Duration::ZERO)
}
