//! The kernel's log, which is the one place that names whom it has killed for memory. Few may read
//! it, and its pids are those of the first PID namespace.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::time::Duration;

use crate::process::procfs::own_path;

/// `PROC_PID_INIT_INO`
const FIRST_PID_NAMESPACE: u64 = 0xefff_fffc;

pub(super) struct LoggedKill {
    pub pid: u32,
    pub since_boot: Duration,
}

/// Empty if the log is closed to us, or if its pids are not ours.
pub(super) fn kills() -> Vec<LoggedKill> {
    let mut kills = Vec::new();
    let is_first = own_path("ns/pid").metadata().is_ok_and(|it| it.ino() == FIRST_PID_NAMESPACE);
    let open = || File::options().read(true).custom_flags(nix::libc::O_NONBLOCK).open("/dev/kmsg");
    let Some(Ok(mut log)) = is_first.then(open) else { return kills };
    let mut entry = [0; 8192];
    loop {
        match log.read(&mut entry) {
            Ok(length @ 1..) => kills.extend(parse(&String::from_utf8_lossy(&entry[..length]))),
            // Entries were overwritten meanwhile.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
            _ => return kills,
        }
    }
}

fn parse(entry: &str) -> Option<LoggedKill> {
    let (head, text) = entry.split_once(';')?;
    // "Killed process" names a thread, which is another once the main thread has exited. The
    // other line names the process, but is left out when kills come fast.
    let (_, rest) = match text.starts_with("oom-kill:") {
        true => text.rsplit_once(",pid=")?,
        false => text.split_once("Killed process ")?,
    };
    let since_boot = Duration::from_micros(head.split(',').nth(2)?.parse().ok()?);
    Some(LoggedKill { pid: rest.split([' ', ',']).next()?.parse().ok()?, since_boot })
}
