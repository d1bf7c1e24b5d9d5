//! Looks names up for a stored trace, in the files that can be found now.

use std::rc::Rc;

use regex::Regex;

use super::debug_files::FileSearch;
use super::module::{ModuleNames, is_c_library};
use super::table::{SymbolKind::Function, SymbolTable};
use super::{Symbolizer, UserDebugFiles, demangle};
use crate::trace::{Location, LocationId, Module, ModuleId, Names, Symbol, Table, Trace};

/// What was found for one module that lacked lines.
pub struct ModuleImprovement {
    pub module: ModuleId,
    /// How many of its addresses gained a name or a line.
    pub improved: usize,
    /// How many still have no line.
    pub lacking: usize,
}

/// Looks up all locations that lack a line. Returns the names that say more than the trace's, as a
/// record to append to it.
pub fn improve(trace: &Trace, offered: &Rc<UserDebugFiles>) -> (Names, Vec<ModuleImprovement>) {
    let mut wanted: Table<ModuleId, Vec<(LocationId, u64)>> =
        trace.modules.iter().map(|_| Vec::new()).collect();
    for (id, &location) in trace.locations.entries() {
        if let Location::Code { module, address, .. } = location {
            wanted[module].push((id, address));
        }
    }
    let known = |id: LocationId| trace.symbols[id].as_deref().unwrap_or_default();
    let mut symbolizer = Symbolizer::after(&trace.strings);
    let (mut all, mut findings) = (Names::default(), Vec::new());
    for (id, module) in trace.modules.entries() {
        let best = if is_c_library(module.path.as_ref()) { 1 } else { 2 };
        if wanted[id].iter().all(|&(location, _)| detail(known(location)) >= best) {
            continue;
        }
        // Without a build id, nothing shows that a file is still the one that ran.
        let search = FileSearch { offered: Rc::clone(offered), ..FileSearch::new(module, None) };
        let own = search.same_build().filter(|_| !module.build_id.is_empty());
        let (open, mut names) = (|| ModuleNames::open(search, own), Names::default());
        symbolizer.name_in_module((id, &module.path), open, &mut wanted[id], &mut names);
        names.locations.sort_unstable_by_key(|&(id, _)| id);

        let lacks_line = |(at, new): &&(_, Vec<_>)| detail(new).max(detail(known(*at))) < best;
        let lacking = names.locations.iter().filter(lacks_line).count();
        let worth = |symbols: &[Symbol]| (detail(symbols), symbols.len());
        names.locations.retain(|(at, new)| worth(new) > worth(known(*at)));
        findings.push(ModuleImprovement { module: id, improved: names.locations.len(), lacking });
        names.modules.retain(|&(_, new)| Some(new) > trace.debug_info[id]);
        all.strings.append(&mut names.strings);
        all.locations.append(&mut names.locations);
        all.modules.append(&mut names.modules);
    }
    (all, findings)
}

/// How much is known of a location: 0 for nothing, 1 for a name, 2 for a line too.
fn detail(symbols: &[Symbol]) -> u8 {
    symbols.first().map_or(0, |symbol| 1 + u8::from(symbol.line != 0))
}

/// Whether a function's name matches, in any module whose file can still be found.
pub fn has_function(trace: &Trace, pattern: &Regex) -> bool {
    let has = |module: &Module| {
        let elf = FileSearch::new(module, None).same_build()?;
        let table =
            SymbolTable::full(&elf, Function).or_else(|| SymbolTable::exports(&elf, Function))?;
        Some(table.all_names().any(|name| pattern.is_match(&demangle(&name).unwrap_or(name))))
    };
    let mut modules = trace.modules.iter().filter(|it| !is_c_library(it.path.as_ref()));
    modules.any(|module| has(module) == Some(true))
}
