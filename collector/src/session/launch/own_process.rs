//! Keeps heaptrace's own processes out of the program's way.

use std::fs::File;
use std::path::Path;

use nix::libc;
use nix::unistd::{dup2_stdin, dup2_stdout};

use crate::process::procfs::{numbered, own_path};
use crate::system::files;

/// Makes this process the one that the kernel kills first when memory runs out, so that the program
/// can go on.
pub fn offer_to_oom_killer() {
    _ = std::fs::write(own_path("oom_score_adj"), "1000");
}

/// The open descriptors, and the one that listed them.
fn descriptors() -> Vec<i32> {
    numbered(&own_path("fd")).map(u32::cast_signed).collect()
}

/// Closes the descriptors from `first` up, except `keep`. Nothing may use them afterwards.
pub fn close_descriptors(first: i32, keep: i32) {
    for number in descriptors().into_iter().filter(|&number| number >= first && number != keep) {
        // SAFETY: the caller promises that. The folder's own descriptor is closed already, which is harmless.
        unsafe { libc::close(number) };
    }
}

/// Closes the files that we inherited for the command, so that a pipe or a lock ends when the
/// command closes it. Standard error stays, and so do `outputs`, which may be named by descriptor.
pub fn release_inherited(outputs: &[&Path]) {
    let identity = |path: &Path| path.metadata().map(files::identity).ok();
    let outputs: Vec<_> = outputs.iter().filter_map(|path| identity(path)).collect();
    let Ok(null) = File::options().read(true).write(true).open("/dev/null") else { return };
    for number in descriptors() {
        // SAFETY: it takes no pointer. All of our own descriptors are closed on exec.
        let inherited = unsafe { libc::fcntl(number, libc::F_GETFD) } == 0;
        let file = identity(&files::descriptor_path(&number));
        match number {
            _ if !inherited || file.is_some_and(|it| outputs.contains(&it)) => {}
            0 => _ = dup2_stdin(&null),
            1 => _ = dup2_stdout(&null),
            2 => {}
            // SAFETY: nothing here knows of it.
            _ => _ = unsafe { libc::close(number) },
        }
    }
}
