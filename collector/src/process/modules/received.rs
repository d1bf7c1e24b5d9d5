//! The files that programs send as they load libraries, because they may delete them at once.
//!
//! Whoever needs one finds it by its identity. Descriptors belong to the whole collector, and so
//! does this list.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use heaptrace_shared::event::FileStamp;

use crate::system::descriptors;
use crate::system::files::is_linked;

/// No more are held, nor more than an eighth of the limit on descriptors.
const MOST: usize = 128;

/// The latest is last.
static FILES: Mutex<Vec<(Arc<File>, Option<FileStamp>)>> = Mutex::new(Vec::new());

fn files() -> MutexGuard<'static, Vec<(Arc<File>, Option<FileStamp>)>> {
    FILES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// To make room, it closes the oldest file that can be opened again by a name, or else the oldest.
pub fn keep_received(file: OwnedFd) {
    let file = File::from(file);
    if !file.metadata().is_ok_and(|it| it.is_file()) {
        return;
    }
    let (stamp, mut files) = (FileStamp::of(&file), files());
    files.retain(|(_, other)| *other != stamp);
    if files.len() >= descriptors::share(8, MOST) {
        let linked = files.iter().position(|(it, _)| is_linked(it));
        files.remove(linked.unwrap_or(0));
    }
    files.push((Arc::new(file), stamp));
}

pub(super) fn find(fits: impl Fn(&File) -> bool) -> Option<File> {
    // `fits` reads the files, and the thread that drains the rings must not wait for that.
    let files = files().clone();
    descriptors::opened(files.iter().rfind(|(file, _)| fits(file))?.0.try_clone())
}
