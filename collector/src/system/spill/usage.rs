//! What the kernel says of the collector's own memory and files.

use std::time::Duration;

use nix::fcntl::{OFlag, open};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::stat::Mode;
use nix::sys::time::TimeValLike;
use nix::unistd::{SysconfVar, read, sysconf};

/// The collector's memory in bytes, or zeros if the kernel does not tell.
pub struct Usage {
    /// Resident.
    pub anonymous: usize,
    /// Resident pages of any mapped file.
    pub mapped: usize,
    /// The size of the private mappings that are writable.
    pub data: usize,
}

impl Usage {
    /// A signal handler may ask.
    pub fn now() -> Self {
        let mut text = [0; 160];
        let file = open(c"/proc/self/statm", OFlag::O_RDONLY | OFlag::O_CLOEXEC, Mode::empty());
        let length = file.and_then(|file| read(file, &mut text)).unwrap_or(0);
        let mut words = str::from_utf8(&text[..length]).unwrap_or_default().split(' ');
        let page = page_size();
        let [_, resident, mapped, _, _, data] =
            [(); 6].map(|()| page * words.next().and_then(|it| it.parse().ok()).unwrap_or(0usize));
        Self { anonymous: resident.saturating_sub(mapped), mapped, data }
    }
}

/// For how long this thread has run outside the kernel.
pub fn user_time() -> Duration {
    let micros =
        getrusage(UsageWho::RUSAGE_THREAD).map_or(0, |it| it.user_time().num_microseconds());
    Duration::from_micros(micros as u64)
}

pub fn page_size() -> usize {
    sysconf(SysconfVar::PAGE_SIZE).ok().flatten().map_or(4096, |it| it as usize)
}

/// The bytes of any files that the collector has read from a disk, and made dirty.
#[derive(Clone, Copy, Default)]
pub struct Traffic {
    pub read: usize,
    pub dirtied: usize,
}

impl Traffic {
    pub fn now() -> Self {
        getrusage(UsageWho::RUSAGE_SELF).map_or(Self::default(), |usage| Self {
            read: 512 * usage.block_reads() as usize,
            dirtied: 512 * usage.block_writes() as usize,
        })
    }
}
