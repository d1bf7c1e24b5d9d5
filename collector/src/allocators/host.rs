//! The module that has an allocator inside it, and that allocator's symbols.

use std::ops::Range;
use std::sync::Arc;

use crate::process::LoadedModule;
use crate::symbols::{RawSymbol, SymbolKind};

/// The allocator's own library, or any other module that it is linked into.
#[derive(Clone)]
pub struct Host<'a> {
    pub module: &'a LoadedModule,
    /// Those that `Signs::symbols` and `Allocator::wanted_symbols` ask for, as far as the module, its
    /// debug file or its exports have them.
    pub symbols: Arc<[RawSymbol]>,
}

impl Host<'_> {
    /// Where a symbol lies whose name ends with `end`, which must be among the wanted ones. The
    /// shortest name wins. A thread-local variable counts from the start of the module's block,
    /// which `ThreadLocals` finds, and any other symbol has its address in the process.
    pub fn symbol(&self, kind: SymbolKind, end: &str) -> Option<Range<u64>> {
        let shortest = self.fitting(kind, end).min_by_key(|it| it.name.len())?;
        Some(self.place(shortest))
    }

    /// Where all such symbols lie.
    pub fn all(&self, kind: SymbolKind, end: &str) -> impl Iterator<Item = Range<u64>> {
        self.fitting(kind, end).map(|it| self.place(it))
    }

    /// Whether the module is the allocator's own library, and so has nothing of the program's.
    pub fn is_library_of(&self, allocator: &str) -> bool {
        self.module.name().strip_prefix("lib").is_some_and(|it| it.starts_with(allocator))
    }

    fn fitting(&self, kind: SymbolKind, end: &str) -> impl Iterator<Item = &RawSymbol> {
        self.symbols.iter().filter(move |it| it.kind == kind && it.name.ends_with(end))
    }

    fn place(&self, RawSymbol { kind, range, .. }: &RawSymbol) -> Range<u64> {
        let base = if *kind == SymbolKind::ThreadLocal { 0 } else { self.module.bias };
        base.wrapping_add(range.start)..base.wrapping_add(range.end)
    }
}
