//! Names variables and whole functions from a module's symbol tables alone.

use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};

use gimli::Reader;
use hashbrown::HashMap;

use super::debug_files::FileSearch;
use super::demangle::readable;
use super::elf::Elf;
use super::table::{self, RawSymbol, SymbolKind, SymbolTable};
use super::{Identity, debuginfod};

/// One module's symbol tables. Each is read at its first use.
#[derive(Default)]
pub struct SymbolTables {
    search: FileSearch,
    own: Option<Elf>,
    tables: HashMap<SymbolKind, Vec<SymbolTable>>,
    links: HashMap<&'static str, bool>,
    exported: HashMap<&'static str, bool>,
}

impl SymbolTables {
    /// `root` is the root directory of the traced process, where that differs from ours.
    pub fn new(identity: &Identity, file: Option<File>, root: Option<PathBuf>) -> Self {
        let search = FileSearch::new(&identity.module(file.as_ref()), root);
        let own = file.and_then(|file| Elf::of_module(identity, file.into()));
        Self { search, own, ..Self::default() }
    }

    /// For a file that is known to be the right one.
    pub fn of_file(path: &Path, own: Elf, root: Option<PathBuf>) -> Self {
        let (module, build_id) = (path.to_owned(), own.build_id().to_vec());
        let search = FileSearch { module, build_id, root, ..FileSearch::default() };
        Self { search, own: Some(own), ..Self::default() }
    }

    /// The readable name of the symbol that covers an address of the file, and its range.
    pub fn find(&mut self, kind: SymbolKind, address: u64) -> Option<(String, Range<u64>)> {
        let tables = self.tables(kind);
        let best = tables.iter().find_map(|table| table.aliases(address).into_iter().next())?;
        Some((readable(&best.name), best.range))
    }

    /// The addresses in the file of all symbols of a kind.
    pub fn ranges(&mut self, kind: SymbolKind) -> impl Iterator<Item = Range<u64>> {
        self.tables(kind).iter().flat_map(SymbolTable::ranges)
    }

    fn tables(&mut self, kind: SymbolKind) -> &[SymbolTable] {
        let own = self.own.as_ref();
        self.tables.entry(kind).or_insert_with(|| {
            let full = |elf: &Elf| SymbolTable::full(elf, kind);
            let full = (own.and_then(full))
                .or_else(|| full(&self.search.separate(own)?.1))
                .or_else(|| full(&debuginfod::cached(&self.search.build_id)?.1))
                .or_else(|| full(&own?.embedded()?));
            full.into_iter().chain(own.and_then(|own| SymbolTable::exports(own, kind))).collect()
        })
    }

    /// Its symbols whose names end with one of `ends`.
    pub fn ending_with(&self, ends: &[&str]) -> Vec<RawSymbol> {
        self.read_raw(ends).0
    }

    /// All its symbols, and whether it has a table of them beside its exports.
    pub fn all(&self) -> (Vec<RawSymbol>, bool) {
        self.read_raw(&[""])
    }

    fn read_raw(&self, ends: &[&str]) -> (Vec<RawSymbol>, bool) {
        let read = |elf: &Elf, entries, names| {
            Some(table::ending_with(elf.section(entries)?, elf.section(names)?, ends))
        };
        let (own, full) = (self.own.as_ref(), |elf: &Elf| read(elf, ".symtab", ".strtab"));
        let full = (own.and_then(full))
            .or_else(|| full(&self.search.separate(own)?.1))
            .or_else(|| full(&own?.embedded()?));
        let exports = own.and_then(|own| read(own, ".dynsym", ".dynstr"));
        let has_table = full.is_some();
        (full.into_iter().chain(exports).flatten().collect(), has_table)
    }

    pub fn has_section(&self, name: &str) -> bool {
        self.own.as_ref().is_some_and(|own| own.section(name).is_some())
    }

    /// Whether each text is in this section of its own file.
    pub fn has_texts(&self, section: &str, texts: &[&str]) -> Vec<bool> {
        self.own.as_ref().and_then(|own| own.section(section)).unwrap_or_default().has_texts(texts)
    }

    /// Whether it imports or exports a symbol.
    pub fn links_with(&mut self, name: &'static str) -> bool {
        *self.links.entry(name).or_insert_with(|| {
            let names = self.own.as_ref().and_then(|own| own.section(".dynstr"));
            let names = names.as_ref().and_then(|names| names.to_slice().ok()).unwrap_or_default();
            memchr::memmem::find(&names, format!("{name}\0").as_bytes()).is_some()
        })
    }

    pub fn exports(&mut self, name: &'static str) -> bool {
        let exports = || SymbolTable::exports(self.own.as_ref()?, SymbolKind::Function);
        let has = |table: SymbolTable| table.all_names().any(|it| it == name);
        *self.exported.entry(name).or_insert_with(|| exports().is_some_and(has))
    }
}
