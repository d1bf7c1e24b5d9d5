//! Gets the library's file to where a process can load it, as its own user and under its own root.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use nix::fcntl::{self, AtFlags, FcntlArg, OFlag};
use nix::libc;
use nix::sys::stat::{FileStat, Mode, fstatat};
use nix::sys::statvfs::{FsFlags, fstatvfs};
use nix::unistd::{UnlinkatFlags, unlinkat};

use crate::process::{Process, procfs};
use crate::session::launch::library;
use crate::system::files::is_same_file;

const FOLDERS: [&str; 4] = ["tmp", "var/tmp", "run", "dev/shm"];

/// A path that means the library to the process. It stays, as children go on to preload it.
pub fn place(process: Process) -> Option<String> {
    let own = library::locate().ok().and_then(|path| path.into_os_string().into_string().ok());
    own.filter(|path| is_within_reach(process, path))
        .or_else(|| copy_anywhere(process, library::CARRIED))
}

pub fn copy_anywhere(process: Process, library: &[u8]) -> Option<String> {
    FOLDERS.into_iter().find_map(|folder| copy(process, folder, library).ok())
}

fn is_within_reach(process: Process, path: &str) -> bool {
    let (id, status) = process.live_thread().unzip();
    let (id, user) = (id.unwrap_or(process.pid), status.map(|it| it.number("Uid")));
    let is_open = |part: &Path| {
        let needed = if part == Path::new(path) { 0o4 } else { 0o1 };
        let status = procfs::in_root(id, part).metadata();
        status.is_ok_and(|it| it.mode() & needed != 0 || Some(it.uid().into()) == user)
    };
    is_same_file(&procfs::in_root(id, path), path.as_ref())
        && Path::new(path).ancestors().all(is_open)
}

/// Writes the library to `folder` under the process's root, and returns its path there.
pub fn copy(process: Process, folder: &str, library: &[u8]) -> io::Result<String> {
    // The tree may be somebody else's, so no link in it is followed.
    let mut parent = OwnedFd::from(File::open(process.path("root"))?);
    for name in Path::new(folder) {
        let flags = OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
        parent = fcntl::openat(&parent, name, flags, Mode::empty())?;
    }
    if fstatvfs(&parent)?.flags().contains(FsFlags::ST_NOEXEC) {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    let user = nix::unistd::geteuid();
    let name = format!("libheaptrace-{user}-{:08x}.so", crc32fast::hash(library));
    let is_ours = |status: FileStat| {
        (status.st_uid, status.st_mode) == (user.as_raw(), libc::S_IFREG | 0o755)
            && status.st_size as usize == library.len()
    };
    if !fstatat(&parent, &*name, AtFlags::AT_SYMLINK_NOFOLLOW).is_ok_and(is_ours) {
        let draft = format!("{name}.{}", std::process::id());
        let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC;
        let mut file = File::from(fcntl::openat(&parent, &*draft, flags, Mode::S_IRUSR)?);
        file.write_all(library)
            .and_then(|()| file.set_permissions(Permissions::from_mode(0o755)))
            .and_then(|()| Ok(fcntl::renameat(&parent, &*draft, &parent, &*name)?))
            .inspect_err(|_| _ = unlinkat(&parent, &*draft, UnlinkatFlags::NoRemoveDir))?;
    }
    Ok(Path::new("/").join(folder).join(name).to_string_lossy().into_owned())
}

pub const MEMORY_FILE_NAME: &str = "libheaptrace.so";

/// Whether the process's descriptor is still the memfd that it made for us.
pub fn is_memory_file(process: Process, file: u64) -> bool {
    let target = fs::read_link(process.path(&format!("fd/{file}"))).unwrap_or_default();
    target == Path::new(&format!("/memfd:{MEMORY_FILE_NAME} (deleted)"))
}

/// Writes the library to that memfd, and returns its path for the process.
pub fn fill_memory_file(process: Process, file: u64, library: &[u8]) -> Option<String> {
    is_memory_file(process, file).then_some(())?;
    let flags = OFlag::O_WRONLY | OFlag::O_NONBLOCK | OFlag::O_NOCTTY | OFlag::O_CLOEXEC;
    let opened = fcntl::open(&process.path(&format!("fd/{file}")), flags, Mode::empty()).ok()?;
    // The program may have reused the number since. Only a memfd has seals.
    fcntl::fcntl(&opened, FcntlArg::F_GET_SEALS).ok()?;
    File::from(opened).write_all(library).ok()?;
    // The loader remembers the name, so it is not one that the program would use for its own.
    procfs::own_path(&format!("./fd/{file}")).into_os_string().into_string().ok()
}
