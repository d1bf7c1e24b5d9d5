//! Finds a folder whose files take no memory, and makes files in it.
//!
//! They hold the program's secrets. So they have mode 0600 and no name, and go when we do.

use std::fs::File;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{env, fmt, io};

use itertools::Itertools;
use memmap2::MmapOptions;
use nix::errno::Errno;
use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};
use nix::libc;
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::statvfs::statvfs;

use super::usage::page_size;

/// So much of a disk is left to the program and to the trace.
const RESERVE: u64 = 256 << 20;

static OFFERED: OnceLock<PathBuf> = OnceLock::new();
static DISKS: OnceLock<Vec<Disk>> = OnceLock::new();

/// Adds the folder of a file, such as the trace, to those that are tried.
pub fn offer_folder(file: &Path) {
    _ = std::path::absolute(file).map(|path| path.parent().map(|it| OFFERED.set(it.into())));
}

/// In the order in which they are tried.
fn folders() -> Vec<PathBuf> {
    if let Some(chosen) = env::var_os("HEAPTRACE_SPILL_DIR").filter(|it| !it.is_empty()) {
        return vec![chosen.into()];
    }
    let temporary = [env::temp_dir(), "/var/tmp".into(), "/tmp".into()];
    temporary.into_iter().chain(OFFERED.get().cloned()).chain(env::current_dir()).unique().collect()
}

/// Why a block can't be on a disk.
#[derive(Clone, Copy, Debug)]
pub enum NoRoom {
    NoDisk,
    /// No disk has room for so many bytes.
    Full(usize),
    Refused(Errno),
}

impl fmt::Display for NoRoom {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let folders = folders().iter().map(|it| it.display()).join(", ");
        write!(out, "memory is short, and ")?;
        match self {
            Self::NoDisk => write!(out, "there is no disk that can take files at {folders}"),
            Self::Full(bytes) => {
                write!(out, "no disk at {folders} can spare {} MiB", bytes.div_ceil(1 << 20))
            }
            Self::Refused(errno) => write!(out, "a temporary file failed ({})", errno.desc()),
        }?;
        write!(out, "; set HEAPTRACE_SPILL_DIR to a folder on a disk with room")
    }
}

impl std::error::Error for NoRoom {}

impl From<Errno> for NoRoom {
    fn from(errno: Errno) -> Self {
        Self::Refused(errno)
    }
}

impl From<io::Error> for NoRoom {
    fn from(error: io::Error) -> Self {
        Self::Refused(error.raw_os_error().map_or(Errno::EIO, Errno::from_raw))
    }
}

/// How a file is to be written. Some shared folders of virtual machines refuse writable mappings.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Access {
    Write,
    Map,
}

pub struct Disk {
    folder: PathBuf,
    access: Access,
}

/// The first that has room for so many bytes.
pub fn find(bytes: usize, access: Access) -> Result<&'static Disk, NoRoom> {
    let all = DISKS.get_or_init(|| folders().into_iter().filter_map(Disk::probe).collect());
    let mut suitable = all.iter().filter(|disk| disk.access >= access).peekable();
    suitable.peek().ok_or(NoRoom::NoDisk)?;
    suitable.find(|disk| disk.ensure_room(0, bytes).is_ok()).ok_or(NoRoom::Full(bytes))
}

impl Disk {
    /// The type of a file system does not tell whether it is memory: an overlay may lie on a tmpfs.
    /// What does is whether a page that has been written out can be dropped.
    fn probe(folder: PathBuf) -> Option<Self> {
        let mut disk = Self { folder, access: Access::Write };
        let (file, page) = (disk.create().ok()?, vec![1; page_size()]);
        ensure_size_is_allowed(page.len()).ok()?;
        file.write_all_at(&page, 0).ok()?;
        let mut options = MmapOptions::new();
        // SAFETY: nobody else has the file. It is mapped privately, which all file systems allow.
        let mapping = unsafe { options.len(page.len()).map_copy_read_only(&file) }.ok()?;
        let is_dropped = |_| {
            let mut resident = 1;
            _ = file.sync_data();
            drop_clean_pages(&file);
            // SAFETY: the mapping has one page, and `resident` has room for its byte.
            unsafe { libc::mincore(mapping.as_ptr() as *mut _, page.len(), &mut resident) };
            resident & 1 == 0
        };
        (0..3).any(is_dropped).then_some(())?;
        if options.map_raw(&file).is_ok() {
            disk.access = Access::Map;
        }
        Some(disk)
    }

    pub fn create(&self) -> io::Result<File> {
        let mut options = File::options();
        options.read(true).write(true).mode(0o600).custom_flags(libc::O_TMPFILE | libc::O_EXCL);
        options.open(&self.folder).or_else(|_| {
            // That has the same mode, and loses its name before anything is written.
            Ok(tempfile::Builder::new().prefix(".heaptrace").tempfile_in(&self.folder)?.into_file())
        })
    }

    /// Fails unless a file may grow from one length to the other.
    pub fn ensure_room(&self, from: usize, to: usize) -> Result<(), NoRoom> {
        ensure_size_is_allowed(to)?;
        let status = statvfs(&self.folder)?;
        let available = status.blocks_available().saturating_mul(status.fragment_size());
        let has_room = available >= to.saturating_sub(from) as u64 + RESERVE;
        has_room.then_some(()).ok_or(NoRoom::Full(to))
    }
}

/// Going past the limit would raise SIGXFSZ.
fn ensure_size_is_allowed(length: usize) -> Result<(), Errno> {
    let (limit, _) = getrlimit(Resource::RLIMIT_FSIZE)?;
    (length as u64 <= limit).then_some(()).ok_or(Errno::EFBIG)
}

/// Spares the pages that are mapped. It also starts to write the dirty ones.
pub fn drop_clean_pages(file: &File) {
    _ = posix_fadvise(file, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED);
}
