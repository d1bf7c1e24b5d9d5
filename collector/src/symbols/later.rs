//! Names for a trace that is already recorded, from files that were missing during the recording.

use std::rc::Rc;

use super::debug_files::Search;
use super::module::ModuleNames;
use super::{Offered, Symbolizer, module};
use crate::trace::{Location, LocationId, ModuleId, Names, Symbol, Table, Trace};

/// What was found for one module that lacked lines.
pub struct Finding {
    pub module: ModuleId,
    /// How many of its addresses gained a name or a line.
    pub improved: usize,
    /// How many still have no line.
    pub lacking: usize,
}

/// Looks up all locations that lack a line. Returns the names that say more than the trace's, as a
/// record to append to it.
pub fn improve(trace: &Trace, offered: Offered) -> (Names, Vec<Finding>) {
    let mut wanted: Table<ModuleId, Vec<(LocationId, u64)>> =
        trace.modules.iter().map(|_| Vec::new()).collect();
    for (id, &location) in trace.locations.entries() {
        if let Location::Code { module, address, .. } = location {
            wanted[module].push((id, address));
        }
    }
    let known = |id: LocationId| trace.symbols[id].as_deref().unwrap_or_default();
    let (mut symbolizer, offered) = (Symbolizer::after(&trace.strings), Rc::new(offered));
    let (mut all, mut findings) = (Names::default(), Vec::new());
    for (id, module) in trace.modules.entries() {
        let best = if module::is_c_library(module.path.as_ref()) { 1 } else { 2 };
        if wanted[id].iter().all(|&(location, _)| detail(known(location)) >= best) {
            continue;
        }
        // Without a build id, nothing shows that a file is still the one that ran.
        let search = Search::new(module, None).offering(Rc::clone(&offered));
        let own = search.same_build().filter(|_| !module.build_id.is_empty());
        let (open, mut names) = (|| ModuleNames::open(search, own), Names::default());
        symbolizer.name_in_module((id, &module.path), open, &mut wanted[id], &mut names);
        names.locations.sort_unstable_by_key(|&(id, _)| id);

        let lacks_line = |(at, new): &&(_, Vec<_>)| detail(new).max(detail(known(*at))) < best;
        let lacking = names.locations.iter().filter(lacks_line).count();
        names
            .locations
            .retain(|(at, new)| (detail(new), new.len()) > (detail(known(*at)), known(*at).len()));
        findings.push(Finding { module: id, improved: names.locations.len(), lacking });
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
