//! What it takes to find one allocator's entry points among a module's symbols.

use heaptrace_shared::patch::Signature;
use itertools::Itertools;

use crate::symbols::RawSymbol;

pub struct Interface {
    pub name: &'static str,
    /// What the names of its functions start with, unless it was built with another prefix.
    pub usual_prefixes: &'static [&'static str],
    /// The prefix of one copy of the allocator, if this symbol shows that a module has it.
    pub prefix: fn(&str) -> Option<&str>,
    /// For the name of an entry point, less the prefix.
    pub signature: fn(&str) -> Option<Signature>,
    /// Whether only the allocator's own code has a reason to call this function, which allocates or
    /// frees. Any other caller has an entry point inlined.
    pub is_slow_path: fn(&str) -> bool,
    /// Whether a function is the allocator's, as far as its name tells.
    pub is_own: fn(&str) -> bool,
}

impl Interface {
    pub fn signature_of(&self, name: &str, prefix: &str) -> Option<Signature> {
        (self.signature)(name.strip_prefix(prefix)?)
    }

    /// The prefix of each copy of the allocator among these symbols.
    pub fn prefixes(&self, symbols: &[RawSymbol]) -> Vec<String> {
        let found = symbols.iter().filter_map(|it| (self.prefix)(&it.name));
        found.unique().map(str::to_owned).collect()
    }
}
