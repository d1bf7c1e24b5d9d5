//! Looks a function up by name in the files that a trace was recorded from.

use regex::Regex;

use super::debug_files::Search;
use super::demangle;
use super::module::is_c_library;
use super::table::SymbolTable;
use crate::trace::{Module, Trace};

/// Whether a function's name matches, in any module whose file can still be found.
pub fn has_function(trace: &Trace, pattern: &Regex) -> bool {
    let has = |module: &Module| {
        let elf = Search::new(module, None).same_build()?;
        let table = SymbolTable::full(&elf).or_else(|| SymbolTable::exports(&elf))?;
        Some(table.all_names().any(|name| pattern.is_match(&demangle(&name).unwrap_or(name))))
    };
    let mut modules = trace.modules.iter().filter(|it| !is_c_library(it.path.as_ref()));
    modules.any(|module| has(module) == Some(true))
}
