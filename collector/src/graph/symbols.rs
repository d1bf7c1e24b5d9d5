//! Symbol tables, kept from graph to graph.

use std::num::NonZeroUsize;
use std::ops::Range;

use hashbrown::HashMap;
use lru::LruCache;

use super::copy::ProcessCopy;
use crate::process::LoadedModule;
use crate::symbols::{FileStamp, Identity, SymbolKind, SymbolTables};
use crate::system::descriptors;

/// The tables of each module keep a file open.
const MOST_MODULES: usize = 512;
/// So many are kept of the modules that the process at hand has not loaded.
const MOST_OTHER_MODULES: usize = 16;

/// Each module's tables, with the stamp of the file that they were read from.
pub struct SymbolCache(LruCache<Identity, (SymbolTables, Option<FileStamp>)>);

impl Default for SymbolCache {
    fn default() -> Self {
        let most = NonZeroUsize::new(descriptors::share(8, MOST_MODULES));
        Self(LruCache::new(most.unwrap_or(NonZeroUsize::MIN)))
    }
}

/// The modules of a process, each with the stamp of its file if that could be opened.
pub fn stamps(copy: &ProcessCopy) -> HashMap<&Identity, Option<FileStamp>> {
    copy.modules.iter().map(|it| (&it.identity, it.file.as_ref().and_then(FileStamp::of))).collect()
}

impl SymbolCache {
    /// Prepares for a graph. Drops the tables of files that have changed, and of most other programs.
    pub fn renew(&mut self, copy: &ProcessCopy) {
        let (loaded, mut others) = (stamps(copy), 0);
        let unwanted = self.0.iter().filter(|(module, (_, stamp))| match loaded.get(module) {
            Some(now) => now.is_some() && now != stamp,
            None => {
                others += 1;
                others > MOST_OTHER_MODULES
            }
        });
        for module in Vec::from_iter(unwanted.map(|(module, _)| module.clone())) {
            self.0.pop(&module);
        }
    }

    pub fn of(&mut self, loaded: &LoadedModule) -> &mut SymbolTables {
        let open = || {
            let file = loaded.file.as_ref().and_then(|file| descriptors::opened(file.try_clone()));
            let stamp = file.as_ref().and_then(FileStamp::of);
            (SymbolTables::new(&loaded.identity, file, loaded.root.clone()), stamp)
        };
        &mut self.0.get_or_insert_mut_ref(&loaded.identity, open).0
    }

    /// The symbol at `address`, where the addresses of such symbols count from `base`.
    pub fn symbol(
        &mut self,
        module: &LoadedModule,
        kind: SymbolKind,
        base: u64,
        address: u64,
    ) -> Option<(String, Range<u64>)> {
        let (name, range) = self.of(module).find(kind, address.wrapping_sub(base))?;
        Some((name, base.wrapping_add(range.start)..base.wrapping_add(range.end)))
    }

    pub fn function(&mut self, copy: &ProcessCopy, code: u64) -> String {
        let Some(module) = copy.modules.at(code) else { return "[generated]".into() };
        let symbol = self.symbol(module, SymbolKind::Function, module.bias, code);
        symbol.map_or_else(|| module.label(code), |(name, _)| name)
    }
}
