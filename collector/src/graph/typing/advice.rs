//! Says which build setting gives types, if most of a heap has none for want of it.

use super::typer::Typer;
use crate::graph::symbols::SymbolCache;
use crate::trace::{BlindSpot, Hides, TypeId};

const RUST: &str = "set `debug = true` and `strip = false` in its Cargo profile, or give rustc -g";
const C: &str = "compile it with -g and don't strip it, or install its debug package";

impl Typer<'_> {
    pub fn advice(&mut self, symbols: &mut SymbolCache) -> Option<BlindSpot> {
        let (module, nodes) = (self.copy.executable()?, &self.graph.nodes);
        let all: u64 = nodes.iter().map(|it| it.size).sum();
        let untyped = nodes.iter().filter(|it| it.type_id == TypeId::UNKNOWN);
        (untyped.map(|it| it.size).sum::<u64>() > all / 2).then_some(())?;
        let source = self.source(module);
        source.is_none_or(|it| !self.types.has_types(it)).then_some(())?;
        let is_rust = source.is_some_and(|it| self.types.has_rust(it))
            || symbols.of(module).has_texts(".comment", &["rustc"])[0];
        let (name, how) = (module.name(), if is_rust { RUST } else { C });
        let text = format!("{name} has no debug info for types and fields; {how}");
        Some(BlindSpot { text, hides: Hides::Types })
    }
}
