//! Global and thread-local variables, named by their symbols.

use std::ops::Range;

use super::finder::{Finder, Trust, root};
use crate::graph::scan::at_offset;
use crate::process::LoadedModule;
use crate::symbols::SymbolKind;
use crate::trace::RootKind;

/// So many words without a symbol are each a root. After that, neighbours share one, as they are
/// most likely an array.
const SINGLE_WORDS: usize = 1024;
const NEIGHBOURHOOD: u64 = 4096;
/// So many that follow each other this closely are one from the start.
const TABLE_WORDS: usize = 256;
const TABLE_GAP: u64 = 128;

impl Finder<'_> {
    /// Scans `range`, which holds variables of `module` whose symbols count from `base`.
    pub fn scan_variables(
        &mut self,
        module: &LoadedModule,
        table: SymbolKind,
        base: u64,
        range: Range<u64>,
        thread: Option<&str>,
    ) {
        let kind = if thread.is_some() { RootKind::ThreadLocal } else { RootKind::Global };
        let pointers = self.take_pointers(range);
        let (mut rest, mut nameless) = (&pointers[..], 0);
        while let Some(&(address, _)) = rest.first() {
            let (name, start, count) = match self.symbols.symbol(module, table, base, address) {
                Some((name, range)) => (
                    declared_name(&name).into(),
                    range.start,
                    rest.partition_point(|it| it.0 < range.end),
                ),
                None => {
                    nameless += 1;
                    let is_close = |pair: &[(u64, _)]| pair[1].0 - pair[0].0 <= TABLE_GAP;
                    let is_table =
                        rest.get(..TABLE_WORDS).is_some_and(|it| it.windows(2).all(is_close));
                    let is_neighbour = |pair: &&[(u64, _)]| {
                        (nameless > SINGLE_WORDS || is_table && is_close(pair))
                            && pair[1].0 - pair[0].0 <= NEIGHBOURHOOD
                            && self.symbols.symbol(module, table, base, pair[1].0).is_none()
                    };
                    let name = match thread {
                        Some(_) => format!("{}+tls+{:#x}", module.name(), address - base),
                        None => module.label(address),
                    };
                    (name, address, 1 + rest.windows(2).take_while(is_neighbour).count())
                }
            };
            let (own, later) = rest.split_at(count.max(1));
            let edges =
                own.iter().map(|&(address, edge)| at_offset(edge, address.wrapping_sub(start)));
            self.add(root(kind, &name, thread, start), Trust::Firm, edges);
            rest = later;
        }
    }
}

/// Rust's `lazy_static!` and `thread_local!` keep their value in a variable of their own, which is
/// nested in the one that the program declared.
fn declared_name(symbol: &str) -> &str {
    let lazy = symbol.strip_suffix(" as core::ops::deref::Deref>::deref::__stability::LAZY");
    let local = || {
        let (scope, name) = symbol.rsplit_once("::")?;
        let end = ["::{{constant}}", "::{constant#", "::__getit"]
            .iter()
            .find_map(|it| scope.rfind(it))?;
        ["VAL", "__KEY", "__RUST_STD_INTERNAL_VAL"].contains(&name).then_some(&scope[..end])
    };
    lazy.and_then(|it| it.strip_prefix('<')).or_else(local).unwrap_or(symbol)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_variable_of_a_macro_has_the_name_that_was_declared() {
        for symbol in [
            "app::CACHE",
            "<app::CACHE as core::ops::deref::Deref>::deref::__stability::LAZY",
            "app::CACHE::{{constant}}::{{closure}}::__RUST_STD_INTERNAL_VAL",
            "app::CACHE::{constant#0}::{closure#1}::VAL",
            "app::CACHE::__getit::__KEY",
        ] {
            assert_eq!(declared_name(symbol), "app::CACHE");
        }
        assert_eq!(declared_name("app::VAL"), "app::VAL");
    }
}
