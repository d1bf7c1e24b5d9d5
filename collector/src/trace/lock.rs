//! Whoever writes a trace holds an exclusive `flock` on it.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;
use std::time::Duration;

use crate::system::files::is_at;

/// Opens `path` by calling `open`, and locks it. `None` if another process is writing it.
pub fn lock_for_writing(
    path: &Path,
    open: impl Fn() -> io::Result<File>,
) -> io::Result<Option<File>> {
    // A reader takes the lock for an instant, and a collector lets go of a file that it replaces.
    for _ in 0..3 {
        let file = open()?;
        if !file.metadata()?.is_file()
            || (!matches!(file.try_lock(), Err(TryLockError::WouldBlock)) && is_at(&file, path))
        {
            return Ok(Some(file));
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    Ok(None)
}
