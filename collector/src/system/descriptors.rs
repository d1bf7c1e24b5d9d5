//! The collector's file descriptors: how many each cache may take, and what the trace says when
//! they run out. The limit is the whole process's, and so is the state here.

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rustix::process::{Resource, getrlimit};

use crate::trace::Notice;

/// Processes have connected, and can't be taken in yet.
static HOLDING_BACK: AtomicBool = AtomicBool::new(false);
static DELAY: News = News::new();
static LOST_PROCESSES: News = News::new();
static UNREAD_FILES: News = News::new();

/// Something that is told once.
struct News {
    happened: AtomicBool,
    told: AtomicBool,
}

impl News {
    const fn new() -> Self {
        Self { happened: AtomicBool::new(false), told: AtomicBool::new(false) }
    }

    fn note(&self) {
        self.happened.store(true, Relaxed);
    }

    fn take(&self) -> bool {
        self.happened.load(Relaxed) && !self.told.swap(true, Relaxed)
    }
}

pub fn limit() -> usize {
    let limit = getrlimit(Resource::Nofile).current;
    limit.and_then(|it| usize::try_from(it).ok()).unwrap_or(usize::MAX)
}

/// One of so many `parts` of the limit, but at least one descriptor and at `most` so many.
pub fn share(parts: usize, most: usize) -> usize {
    (limit() / parts).clamp(1, most)
}

/// The file, if it could be opened. A lack of descriptors goes into the trace.
pub fn opened<T>(result: io::Result<T>) -> Option<T> {
    let is_lack =
        |error: &io::Error| matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE));
    if result.as_ref().is_err_and(is_lack) {
        UNREAD_FILES.note();
    }
    result.ok()
}

pub fn set_holding_back(is_holding_back: bool) {
    HOLDING_BACK.store(is_holding_back, Relaxed);
    if is_holding_back {
        DELAY.note();
    }
}

pub fn is_holding_back() -> bool {
    HOLDING_BACK.load(Relaxed)
}

pub fn note_lost_process() {
    LOST_PROCESSES.note();
}

/// A sentence on what a lack of descriptors has led to.
fn shortage(outcome: &str) -> String {
    format!(
        "the collector ran out of file descriptors, so {outcome}; raise the hard limit of {} \
         (ulimit -n, or LimitNOFILE)",
        limit()
    )
}

/// What the trace has not been told yet.
pub fn take_notices() -> Vec<Notice> {
    let (incomplete, warning): (fn(_) -> _, fn(_) -> _) = (Notice::Incomplete, Notice::Warning);
    let all = [
        (&LOST_PROCESSES, incomplete, "some processes are missing"),
        (&UNREAD_FILES, incomplete, "some programs, libraries or debug files could not be read"),
        (
            &DELAY,
            warning,
            "some processes were taken in late, which shifts their times and the peak",
        ),
    ];
    let new = all.into_iter().filter(|(news, ..)| news.take());
    new.map(|(_, notice, outcome)| notice(shortage(outcome))).collect()
}
