//! The files that programs hand over as they load libraries, which they may delete at once.
//!
//! Whoever needs one finds it by its identity. Descriptors belong to the whole collector, and so
//! does this list.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::sync::{Mutex, MutexGuard, PoisonError};

use heaptrace_shared::event::FileStamp;

use crate::system::descriptors;

/// No more are held, nor more than an eighth of the limit on descriptors.
const MOST: usize = 128;

/// The latest is last.
static FILES: Mutex<Vec<(File, Option<FileStamp>)>> = Mutex::new(Vec::new());

fn files() -> MutexGuard<'static, Vec<(File, Option<FileStamp>)>> {
    FILES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// To make room, it closes the oldest file that can be opened again by a name, or else the oldest.
pub fn keep_handed(file: OwnedFd) {
    let file = File::from(file);
    if !file.metadata().is_ok_and(|it| it.is_file()) {
        return;
    }
    let (stamp, mut files) = (FileStamp::of(&file), files());
    files.retain(|(_, other)| *other != stamp);
    if files.len() >= descriptors::share(8, MOST) {
        let linked = files.iter().position(|(it, _)| it.metadata().is_ok_and(|it| it.nlink() > 0));
        files.remove(linked.unwrap_or(0));
    }
    files.push((file, stamp));
}

pub(super) fn find(fits: impl Fn(&File) -> bool) -> Option<File> {
    descriptors::opened(files().iter().rfind(|(file, _)| fits(file))?.0.try_clone())
}
