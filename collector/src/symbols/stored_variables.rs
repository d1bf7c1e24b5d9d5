//! Finds the variables behind the global roots of a stored graph, in the files that can be found now.

use std::rc::Rc;

use hashbrown::HashMap;

use super::debug_files::FileSearch;
use super::demangle::readable;
use super::module::is_c_library;
use super::types::{DebugTypes, SourceId};
use super::{SymbolKind, SymbolTables, UserDebugFiles, debuginfod};
use crate::system::files::file_name;
use crate::trace::{Module, Root};

/// A module is moved by a multiple of this.
const PAGE: u64 = 4096;

/// Those of one module.
pub struct StoredVariables {
    pub source: SourceId,
    /// What a root without a symbol is called, before its address.
    prefix: String,
    tables: SymbolTables,
    /// By name and by place in a page.
    addresses: HashMap<(String, u64), u64>,
}

impl StoredVariables {
    /// `None` without debug information.
    pub fn open(
        module: &Module,
        offered: &Rc<UserDebugFiles>,
        types: &mut DebugTypes,
    ) -> Option<Self> {
        (!module.build_id.is_empty() && !is_c_library(module.path.as_ref())).then_some(())?;
        let search = FileSearch { offered: Rc::clone(offered), ..FileSearch::new(module, None) };
        let (path, elf) = match search.same_build() {
            Some(own) if own.has_dwarf() => (search.module.clone(), own),
            own => search.separate(own.as_ref()).or_else(|| debuginfod::find(&module.build_id))?,
        };
        let source = elf.has_dwarf().then(|| types.add_source(&elf, &path, search))??;
        let tables = SymbolTables::of_file(&path, elf, None);
        let variables = tables.all().0.into_iter().filter(|it| it.kind == SymbolKind::Variable);
        let addresses =
            variables.map(|it| ((readable(&it.name), it.range.start % PAGE), it.range.start));
        let prefix = format!("{}+0x", file_name(&module.path));
        Some(Self { source, prefix, addresses: addresses.collect(), tables })
    }

    /// For the word at `offset` of a root: its variable's name and address in the file, and its
    /// offset in that variable.
    pub fn variable(&mut self, root: &Root, offset: u32) -> Option<(String, u64, u32)> {
        let Some(digits) = root.name.strip_prefix(&self.prefix) else {
            let address = self.addresses.get(&(root.name.clone(), root.address % PAGE))?;
            return Some((root.name.clone(), *address, offset));
        };
        let address = u64::from_str_radix(digits, 16).ok()?.checked_add(offset.into())?;
        let (name, range) = self.tables.find(SymbolKind::Variable, address)?;
        Some((name, range.start, address.checked_sub(range.start)?.try_into().ok()?))
    }
}
