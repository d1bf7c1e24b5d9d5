//! Files that the user offers as sources of names, found by their build ids.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use hashbrown::HashMap;

use super::elf::build_id;

#[derive(Default)]
pub struct UserDebugFiles {
    paths: HashMap<Vec<u8>, Vec<PathBuf>>,
}

impl UserDebugFiles {
    /// Takes files, and all that lies in folders at any depth.
    pub fn scan(paths: &[PathBuf]) -> Result<Self> {
        let mut offered = Self::default();
        for path in paths {
            let added =
                std::path::absolute(path).map_err(Into::into).and_then(|it| offered.add(&it));
            added.with_context(|| format!("can't take names from {}", path.display()))?;
        }
        Ok(offered)
    }

    pub(super) fn with_build_id(&self, build_id: &[u8]) -> &[PathBuf] {
        self.paths.get(build_id).map_or(&[], Vec::as_slice)
    }

    fn add(&mut self, path: &Path) -> Result<()> {
        let kind = path.metadata()?.file_type();
        if kind.is_dir() {
            for entry in fs::read_dir(path)?.flatten() {
                // A link to a folder may lead in a circle.
                if !(entry.path().is_symlink() && entry.path().is_dir()) {
                    _ = self.add(&entry.path());
                }
            }
            return Ok(());
        }
        match kind.is_file().then(|| File::open(path)).transpose()?.as_ref().and_then(build_id) {
            None => bail!("it is not a 64-bit ELF file"),
            Some(id) if id.is_empty() => bail!("it has no build id; link with -Wl,--build-id"),
            Some(id) => self.paths.entry(id).or_default().push(path.to_owned()),
        }
        Ok(())
    }
}
