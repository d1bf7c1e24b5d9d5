//! Where `libheaptrace.so` is. The binary carries a copy, for when none is installed beside it.

use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::fd::IntoRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use heaptrace_shared::{LIBRARY_NAME, PROTOCOL};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::geteuid;

use crate::process::procfs;

pub const CARRIED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libheaptrace.so"));

/// A library of this version, at a path that `LD_PRELOAD` can hold.
pub fn locate() -> Result<PathBuf> {
    let executable = std::env::current_exe().context("can't find heaptrace's own executable")?;
    let folder = executable.parent().unwrap_or(&executable);
    let prefix = folder.parent().unwrap_or(folder);
    let mut installed = [folder.to_owned(), prefix.join("lib"), prefix.join("lib/heaptrace")]
        .into_iter()
        .map(|folder| folder.join(LIBRARY_NAME));
    let matches = |bytes: Vec<u8>| memchr::memmem::find(&bytes, PROTOCOL.as_bytes()).is_some();
    if let Some(path) =
        installed.find(|path| can_be_listed(path) && fs::read(path).is_ok_and(matches))
    {
        return Ok(path);
    }
    let variable =
        |name: &str| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    // Root's programs change user, and could then no longer read its home.
    let system_cache = geteuid().is_root().then(|| "/var/cache".into());
    let home_cache = variable("HOME").map(|home| home.join(".cache"));
    let own = [variable("XDG_CACHE_HOME"), system_cache, home_cache, variable("XDG_RUNTIME_DIR")];
    let common = [std::env::temp_dir(), "/var/tmp".into(), "/dev/shm".into()];
    let mut places = own.into_iter().flatten().chain(common);
    places.find_map(|place| unpack_under(&place, &executable).ok()).ok_or_else(|| {
        anyhow!(
            "found no folder that {LIBRARY_NAME} can be written to and loaded from; name one in \
             XDG_CACHE_HOME, or put it beside heaptrace with `heaptrace library --install DIR`"
        )
    })
}

/// Like [`locate`], but makes do with a path that ends with this process.
pub fn locate_or_share() -> Result<PathBuf> {
    // If we are killed, another user's process may get our pid, and root could read its files.
    locate().or_else(
        |error| if geteuid().is_root() { Err(error) } else { share_by_memfd().or(Err(error)) },
    )
}

fn share_by_memfd() -> std::io::Result<PathBuf> {
    let mut file = File::from(memfd_create(LIBRARY_NAME, MFdFlags::MFD_CLOEXEC)?);
    file.write_all(CARRIED)?;
    Ok(fs::canonicalize(procfs::own_path(""))?.join(format!("fd/{}", file.into_raw_fd())))
}

/// The loader splits `LD_PRELOAD` at spaces and colons, and has no quoting.
fn can_be_listed(path: &Path) -> bool {
    !path.as_os_str().as_encoded_bytes().iter().any(|byte| b" :".contains(byte))
}

fn unpack_under(place: &Path, executable: &Path) -> Result<PathBuf> {
    let user = geteuid().as_raw();
    let own = place.join(format!("heaptrace-{user}"));
    let folder = own.join(format!("{:08x}", crc32fast::hash(CARRIED)));
    ensure!(can_be_listed(&folder), "LD_PRELOAD can't hold the path");
    fs::create_dir_all(place)?;
    ensure!(!statvfs(place)?.flags().contains(FsFlags::ST_NOEXEC), "it is mounted noexec");
    fs::create_dir_all(&own)?;
    // In a shared place another user may have made it first, to plant a library.
    let status = fs::symlink_metadata(&own)?;
    ensure!(status.is_dir() && status.uid() == user, "another user owns it");
    fs::set_permissions(&own, Permissions::from_mode(0o755))?;
    let path = folder.join(LIBRARY_NAME);
    if !fs::read(&path).is_ok_and(|bytes| bytes == CARRIED) {
        install(&folder)?;
        fs::set_permissions(&folder, Permissions::from_mode(0o755))?;
    }
    // Preloaded alone, the library looks for the collector beside itself.
    let link = folder.join("heaptrace");
    if !fs::read_link(&link).is_ok_and(|target| target == executable) {
        _ = fs::remove_file(&link);
        _ = std::os::unix::fs::symlink(executable, link);
    }
    Ok(path)
}

/// Writes the carried library into `folder`. Programs that have an older one loaded keep it.
pub fn install(folder: &Path) -> Result<PathBuf> {
    let path = folder.join(LIBRARY_NAME);
    let write = || -> std::io::Result<()> {
        fs::create_dir_all(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(CARRIED)?;
        file.as_file().set_permissions(Permissions::from_mode(0o755))?;
        file.persist(&path)?;
        Ok(())
    };
    write().with_context(|| format!("can't write {}", path.display()))?;
    Ok(path)
}
