//! Finds the files that hold a module's debug information, and checks that they belong to it.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use gimli::Reader;

use super::elf::Elf;
use super::{UserDebugFiles, debuginfod};
use crate::process::modules::file::open_plain;
use crate::trace::Module;

const SYSTEM_DIRECTORY: &str = "/usr/lib/debug";

/// The places in which to look for one module's files.
#[derive(Default)]
pub struct FileSearch {
    pub module: PathBuf,
    pub build_id: Vec<u8>,
    /// The root directory of the traced process, where that differs from ours.
    pub root: Option<PathBuf>,
    pub offered: Rc<UserDebugFiles>,
}

impl FileSearch {
    pub fn new(module: &Module, root: Option<PathBuf>) -> Self {
        let (path, build_id) = (module.path.clone().into(), module.build_id.clone());
        Self { module: path, build_id, root, offered: Rc::default() }
    }

    /// The module's own file, some time after it ran: at its old path, or among those offered.
    pub fn same_build(&self) -> Option<Elf> {
        let mut copies = self.copy_paths().filter_map(|path| Elf::new(open_plain(path)?));
        copies.find(|elf| elf.build_id() == self.build_id)
    }

    fn copy_paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.offered.with_build_id(&self.build_id).iter().chain([&self.module])
    }

    /// The separate debug file, and its path.
    pub fn separate(&self, module: Option<&Elf>) -> Option<(PathBuf, Elf)> {
        self.with_build_id(&self.build_id, &[]).or_else(|| self.linked(module?))
    }

    /// The file into which dwz moved what `elf`, at `path`, shares with others.
    pub fn supplement(&self, elf: &Elf, path: &Path) -> Option<Elf> {
        let (name, build_id) = elf.supplement()?;
        let mut paths = vec![path.with_file_name(&name), resolved(path).with_file_name(&name)];
        // A debug package has it below the system's folder, and may have been unpacked elsewhere.
        if let Ok(below) = Path::new(&name).strip_prefix(SYSTEM_DIRECTORY) {
            paths.extend(debug_directories().into_iter().map(|it| it.join(below)));
        }
        self.with_build_id(&build_id, &paths).or_else(|| debuginfod::find(&build_id)).map(|it| it.1)
    }

    /// Candidates for a file of split DWARF: where the compiler left it, or moved with the module.
    pub fn split_objects(&self, directory: &Path, name: &Path) -> impl Iterator<Item = Elf> {
        let moved = [Some(name.as_os_str()), name.file_name()].into_iter().flatten();
        let moved = moved.flat_map(|name| self.copy_paths().map(move |it| it.with_file_name(name)));
        let paths: Vec<_> = [directory.join(name)].into_iter().chain(moved).collect();
        self.open(paths.into_iter()).map(|(_, elf)| elf)
    }

    /// Candidates for the package of all split DWARF, given the path of the file that refers to it.
    pub fn packages(&self, skeleton: &Path) -> impl Iterator<Item = Elf> {
        let paths = self.copy_paths().cloned().chain([resolved(&self.module), skeleton.to_owned()]);
        self.open(paths.map(|path| path.with_added_extension("dwp"))).map(|(_, elf)| elf)
    }

    fn with_build_id(&self, build_id: &[u8], also: &[PathBuf]) -> Option<(PathBuf, Elf)> {
        let (first, rest) = build_id.split_first()?;
        let name = format!(".build-id/{first:02x}/{}.debug", hex::encode(rest));
        let paths = debug_directories().into_iter().map(|directory| directory.join(&name));
        let offered = self.offered.with_build_id(build_id).iter().cloned();
        let found = self.open(offered.chain(paths).chain(also.iter().cloned()));
        // A stripped copy has the same build id.
        let useful =
            |elf: &Elf| elf.section(".debug_str").is_some() || elf.section(".symtab").is_some();
        (found.filter(|(_, elf)| elf.build_id() == build_id && useful(elf)))
            .min_by_key(|(_, elf)| !elf.has_dwarf())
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
    fn open(&self, paths: impl Iterator<Item = PathBuf>) -> impl Iterator<Item = (PathBuf, Elf)> {
        let theirs = |path: &Path| self.root.as_ref().map(|root| under(root, path));
        let paths = paths.flat_map(move |path| [theirs(&path), Some(path)]).flatten();
        paths.filter_map(|path| Elf::new(open_plain(&path)?).map(|elf| (path, elf)))
    }
}

fn debug_directories() -> Vec<PathBuf> {
    let chosen = std::env::var_os("HEAPTRACE_DEBUG_DIRS").unwrap_or_default();
    let chosen = std::env::split_paths(&chosen).filter_map(|path| std::path::absolute(path).ok());
    chosen.chain([SYSTEM_DIRECTORY.into()]).collect()
}

fn under(directory: &Path, path: &Path) -> PathBuf {
    directory.join(path.strip_prefix("/").unwrap_or(path))
}

fn resolved(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}
