//! Looks a function up by name in the files that a trace was recorded from.

use std::fs::File;

use regex::Regex;

use super::debug_files::Search;
use super::elf::Elf;
use super::module::is_c_library;
use super::table::SymbolTable;
use super::{build_id, demangle};
use crate::trace::{Module, Trace};

/// Whether a symbol's name matches, in a module whose file is still at hand.
pub fn has_function(trace: &Trace, pattern: &Regex) -> bool {
    let has = |module: &Module| {
        let search = Search::new(module, None);
        let is_same_build = |file: &File| build_id(file).as_ref() == Some(&module.build_id);
        let elf = Elf::new(search.copies().find(is_same_build)?)?;
        let table = SymbolTable::full(&elf).or_else(|| SymbolTable::exports(&elf))?;
        Some(table.all_names().any(|name| pattern.is_match(&demangle(&name).unwrap_or(name))))
    };
    let mut modules = trace.modules.iter().filter(|it| !is_c_library(it.path.as_ref()));
    modules.any(|module| has(module) == Some(true))
}
