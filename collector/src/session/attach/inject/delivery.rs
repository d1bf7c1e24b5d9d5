//! Gets the library's file to where a process can load it, as its own user and under its own root.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use rustix::fs::{AtFlags, Mode, OFlags, StatVfsMountFlags};

use crate::session::attach::Process;
use crate::session::launch::library;
use crate::system::files::is_same_file;

const FOLDERS: [&str; 4] = ["tmp", "var/tmp", "run", "dev/shm"];

/// A path that means the library to the process. It stays, as children go on to preload it.
pub fn place(process: Process) -> Option<String> {
    let own = library::locate().ok().and_then(|path| path.into_os_string().into_string().ok());
    own.filter(|path| is_within_reach(process, path))
        .or_else(|| FOLDERS.into_iter().find_map(|folder| copy(process, folder).ok()))
}

/// For a jail that has neither those folders nor `/proc`.
pub fn place_at_root(process: Process) -> Option<String> {
    copy(process, "").ok()
}

fn is_within_reach(process: Process, path: &str) -> bool {
    let root = process.path("root");
    let user = process.live_thread().map(|(_, status)| status.number("Uid"));
    let is_open = |part: &Path| {
        let needed = if part == Path::new(path) { 0o4 } else { 0o1 };
        let status = root.join(part.strip_prefix("/").unwrap_or(part)).metadata();
        status.is_ok_and(|it| it.mode() & needed != 0 || Some(it.uid().into()) == user)
    };
    is_same_file(&root.join(path.trim_start_matches('/')), path.as_ref())
        && Path::new(path).ancestors().all(is_open)
}

fn copy(process: Process, folder: &str) -> io::Result<String> {
    // The tree may be somebody else's, so no link in it is followed.
    let mut parent = OwnedFd::from(File::open(process.path("root"))?);
    for name in Path::new(folder) {
        let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        parent = rustix::fs::openat(&parent, name, flags, Mode::empty())?;
    }
    if rustix::fs::fstatvfs(&parent)?.f_flag.contains(StatVfsMountFlags::NOEXEC) {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    let user = nix::unistd::geteuid();
    let name = format!("libheaptrace-{user}-{:08x}.so", crc32fast::hash(library::CARRIED));
    let is_ours = |status: rustix::fs::Stat| {
        (status.st_uid, status.st_mode) == (user.as_raw(), libc::S_IFREG | 0o755)
            && status.st_size as usize == library::CARRIED.len()
    };
    if !rustix::fs::statat(&parent, &name, AtFlags::SYMLINK_NOFOLLOW).is_ok_and(is_ours) {
        let draft = format!("{name}.{}", std::process::id());
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mut file = File::from(rustix::fs::openat(&parent, &draft, flags, Mode::RUSR)?);
        file.write_all(library::CARRIED)
            .and_then(|()| file.set_permissions(Permissions::from_mode(0o755)))
            .and_then(|()| Ok(rustix::fs::renameat(&parent, &draft, &parent, &name)?))
            .inspect_err(|_| _ = rustix::fs::unlinkat(&parent, &draft, AtFlags::empty()))?;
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
pub fn fill_memory_file(process: Process, file: u64) -> Option<String> {
    is_memory_file(process, file).then_some(())?;
    let flags = OFlags::WRONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let opened =
        rustix::fs::open(process.path(&format!("fd/{file}")), flags, Mode::empty()).ok()?;
    // The program may have reused the number since. Only a memfd has seals.
    rustix::fs::fcntl_get_seals(&opened).ok()?;
    File::from(opened).write_all(library::CARRIED).ok()?;
    // The loader remembers the name, so it is not one that the program would use for its own.
    Some(format!("/proc/self/./fd/{file}"))
}
