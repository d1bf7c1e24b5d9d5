//! Watches a process: whether and how it has ended, and its resident size.

use std::fs;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use nix::libc;
use nix::sys::socket::{getsockopt, sockopt};

use super::maps::page_size;
use super::procfs::{self, is_running, zombie_status};
use crate::system::descriptors::is_readable;
use crate::trace::Ending;

pub struct Watch {
    /// In our PID namespace.
    pub pid: u32,
    /// Readable once the process has ended. `None` if it is gone already, or before Linux 5.3.
    pub pidfd: Option<OwnedFd>,
}

impl Watch {
    pub fn new(pid: u32) -> Self {
        // SAFETY: the call takes no pointers, and the descriptor that it returns is new.
        let pidfd = unsafe {
            let number = libc::syscall(libc::SYS_pidfd_open, pid, 0);
            (number >= 0).then(|| OwnedFd::from_raw_fd(number as i32))
        };
        Self { pid, pidfd }
    }

    /// The process that connected a socket.
    pub fn peer(socket: &OwnedFd) -> Option<Self> {
        let pid = getsockopt(socket, sockopt::PeerCredentials).ok()?.pid() as u32;
        // Where the kernel has it, this pidfd is right even if the pid has since been given away.
        let pidfd = getsockopt(socket, sockopt::PeerPidfd).ok();
        Some(if pidfd.is_some() { Self { pid, pidfd } } else { Self::new(pid) })
    }

    pub fn has_ended(&self) -> bool {
        self.pidfd.as_ref().map_or_else(|| !is_running(self.pid), is_readable)
    }

    /// For a process that has ended.
    pub fn ending(&self) -> Ending {
        let zombie = || {
            // The kernel shows 0 to those who may not look, and then the link is closed to them too.
            let status = zombie_status(self.pid)?;
            let hidden = fs::read_link(procfs::path(self.pid, "cwd"))
                .is_err_and(|it| it.kind() == std::io::ErrorKind::PermissionDenied);
            (status != 0 || !hidden).then_some(status)
        };
        // The parent may reap it at any moment, so the kernel's own record is asked last.
        let status = zombie().or_else(|| self.reaped_status()).map(ExitStatus::from_raw);
        status
            .and_then(|it| it.code().map(Ending::Exited).or(it.signal().map(Ending::Signalled)))
            .unwrap_or(Ending::Unknown)
    }

    /// Linux 6.15 and later keep the status for whoever holds a pidfd.
    fn reaped_status(&self) -> Option<i32> {
        /// The first version of `struct pidfd_info`.
        #[derive(Default)]
        #[repr(C)]
        struct Info {
            mask: u64,
            other: [u32; 13],
            status: i32,
        }
        const EXIT: u64 = 1 << 3;
        let mut info = Info { mask: EXIT, ..Info::default() };
        let request = nix::request_code_readwrite!(0xff, 11, size_of::<Info>());
        // SAFETY: the request says how many bytes the kernel may write.
        let result =
            unsafe { libc::ioctl(self.pidfd.as_ref()?.as_raw_fd(), request, &raw mut info) };
        (result == 0 && info.mask & EXIT != 0).then_some(info.status)
    }

    pub fn resident_bytes(&self) -> Option<u64> {
        Some(self.resident_and_anonymous()?.0).filter(|&bytes| bytes > 0)
    }

    /// The resident part that no file backs.
    pub fn anonymous_bytes(&self) -> Option<u64> {
        Some(self.resident_and_anonymous()?.1)
    }

    pub fn resident_and_anonymous(&self) -> Option<(u64, u64)> {
        let sizes = procfs::read(self.pid, "statm")?;
        let pages = sizes.split(' ').skip(1).map_while(|it| it.parse::<u64>().ok());
        let mut bytes = pages.map(|pages| pages * page_size());
        let (resident, shared) = bytes.next().zip(bytes.next())?;
        Some((resident, resident.checked_sub(shared)?))
    }
}
