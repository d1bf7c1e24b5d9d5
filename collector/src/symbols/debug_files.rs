//! Finds the files that hold a module's debug information, and checks that they belong to it.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use gimli::Reader;

use super::elf::Elf;
use crate::trace::Module;

/// Where one module's files may be.
pub struct Search {
    module: PathBuf,
    build_id: Vec<u8>,
    root: Option<PathBuf>,
}

impl Search {
    pub fn new(module: &Module, root: Option<PathBuf>) -> Self {
        Self { module: module.path.clone().into(), build_id: module.build_id.clone(), root }
    }

    pub fn module(&self) -> &Path {
        &self.module
    }

    /// The separate debug file, and its path.
    pub fn separate(&self, module: Option<&Elf>) -> Option<(PathBuf, Elf)> {
        self.with_build_id(&self.build_id, []).or_else(|| self.linked(module?))
    }

    /// The file into which dwz moved what `elf`, at `path`, shares with others.
    pub fn supplement(&self, elf: &Elf, path: &Path) -> Option<Elf> {
        let mut link = elf.section(".gnu_debugaltlink")?;
        let name = link.read_null_terminated_slice().ok()?.text().ok()?;
        let beside = [path.with_file_name(&name), resolved(path).with_file_name(&name)];
        self.with_build_id(&link.to_slice().ok()?, beside).map(|(_, elf)| elf)
    }

    /// Candidates for a file of split DWARF: where the compiler left it, or moved with the module.
    pub fn split_objects(&self, directory: &Path, name: &Path) -> impl Iterator<Item = Elf> {
        let moved = [Some(name.as_os_str()), name.file_name()].into_iter().flatten();
        let moved = moved.map(|name| self.module.with_file_name(name));
        let paths: Vec<_> = [directory.join(name)].into_iter().chain(moved).collect();
        self.open(paths).map(|(_, elf)| elf)
    }

    /// Candidates for the package of all split DWARF, given the path of the file that refers to it.
    pub fn packages(&self, skeleton: &Path) -> impl Iterator<Item = Elf> {
        let paths = [self.module.clone(), resolved(&self.module), skeleton.to_owned()];
        self.open(paths.map(|path| path.with_added_extension("dwp"))).map(|(_, elf)| elf)
    }

    fn with_build_id(
        &self,
        build_id: &[u8],
        also: impl IntoIterator<Item = PathBuf>,
    ) -> Option<(PathBuf, Elf)> {
        let (first, rest) = build_id.split_first()?;
        let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
        let name = format!(".build-id/{first:02x}/{rest}.debug");
        let paths = debug_directories().into_iter().map(|directory| directory.join(&name));
        self.open(paths.chain(also)).find(|(_, elf)| elf.build_id() == build_id)
    }

    fn linked(&self, module: &Elf) -> Option<(PathBuf, Elf)> {
        let mut link = module.section(".gnu_debuglink")?;
        let name = link.string_at(0).ok()?;
        link.skip(link.len().checked_sub(4)?).ok()?;
        let checksum = link.read_u32().ok()?;

        let mut directories = Vec::new();
        for module in [&self.module, &resolved(&self.module)] {
            let beside = module.parent()?;
            directories.extend([beside.to_owned(), beside.join(".debug")]);
            for directory in debug_directories() {
                directories.extend([under(&directory, beside), directory]);
            }
        }
        let paths = directories.into_iter().map(|directory| directory.join(&name));
        self.open(paths.filter(|path| *path != self.module)).find(|(_, elf)| {
            if self.build_id.is_empty() || elf.build_id().is_empty() {
                elf.checksum() == Some(checksum)
            } else {
                elf.build_id() == self.build_id
            }
        })
    }

    /// Opens each path as the traced process sees it, and then as we do.
    fn open(
        &self,
        paths: impl IntoIterator<Item = PathBuf>,
    ) -> impl Iterator<Item = (PathBuf, Elf)> {
        let theirs = |path: &Path| self.root.as_ref().map(|root| under(root, path));
        let paths = paths.into_iter().flat_map(move |path| [theirs(&path), Some(path)]).flatten();
        // The paths come from the traced program. Opening a device or a FIFO could do harm or block.
        paths.filter(|path| path.is_file()).filter_map(|path| {
            let file =
                File::options().read(true).custom_flags(libc::O_NONBLOCK).open(&path).ok()?;
            Some((path, Elf::new(file)?))
        })
    }
}

fn debug_directories() -> Vec<PathBuf> {
    let chosen = std::env::var_os("HEAPTRACE_DEBUG_DIRS").unwrap_or_default();
    let chosen = std::env::split_paths(&chosen).filter_map(|path| std::path::absolute(path).ok());
    chosen.chain(["/usr/lib/debug".into()]).collect()
}

fn under(directory: &Path, path: &Path) -> PathBuf {
    directory.join(path.strip_prefix("/").unwrap_or(path))
}

fn resolved(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}
