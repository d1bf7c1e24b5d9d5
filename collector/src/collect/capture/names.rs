//! Symbol tables, kept from graph to graph.

use std::ops::Range;

use hashbrown::HashMap;

use crate::collect::inspect::{LoadedModule, ProcessCopy};
use crate::collect::symbols::{LinkerNames, SymbolKind};
use crate::trace::Module;

/// Each keeps a file open.
const MOST_MODULES: usize = 512;

#[derive(Default)]
pub struct Names(HashMap<Module, LinkerNames>);

impl Names {
    pub fn of(&mut self, loaded: &LoadedModule) -> &mut LinkerNames {
        if self.0.len() > MOST_MODULES {
            self.0.clear();
        }
        self.0.entry(loaded.module.clone()).or_insert_with(|| {
            let file = loaded.file.as_ref().and_then(|file| file.try_clone().ok());
            LinkerNames::new(&loaded.module, file, loaded.root.clone())
        })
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
        let Some(module) = copy.module_at(code) else { return "[generated]".into() };
        let symbol = self.symbol(module, SymbolKind::Function, module.bias, code);
        symbol.map_or_else(|| module.label(code), |(name, _)| name)
    }
}
