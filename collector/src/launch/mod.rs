//! Starts the user's command as if heaptrace were not in between.

mod child;
mod signals;

pub use child::Child;
pub use signals::{Signals, Target};

/// Closes the descriptors from `first` up, except `keep`. Nothing may use them afterwards.
pub fn close_descriptors(first: i32, keep: i32) {
    let entries = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let open: Vec<i32> =
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for number in open.into_iter().filter(|&number| number >= first && number != keep) {
        // SAFETY: as said above. The folder's own descriptor is closed already, which is harmless.
        unsafe { libc::close(number) };
    }
}
