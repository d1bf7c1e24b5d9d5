//! Which of a module's functions are entry points of an allocator.

use std::collections::BTreeMap;

use heaptrace_shared::patch::{Signature, form};

use super::binary::Binary;
use super::flow::{Callee, Flow};
use crate::allocators::entry_points::{INTERFACES, Interface, standard};
use crate::symbols::RawSymbol;

/// What an allocator without a name is called.
pub const OWN: &str = "its own allocator";

#[derive(Clone)]
pub struct Entry<'a> {
    pub symbol: &'a RawSymbol,
    pub signature: Signature,
    pub allocator: &'static str,
}

pub struct Entries<'a> {
    /// Each copy of an allocator that we know, and its prefix.
    pub known: Vec<(&'static Interface, String)>,
    /// By address.
    pub whole: BTreeMap<u64, Entry<'a>>,
    /// What a compiler has made of an entry point for some of its callers, with other arguments.
    pub clones: Vec<Entry<'a>>,
}

impl<'a> Entries<'a> {
    pub fn find(flow: &mut Flow<'a>, is_executable: bool) -> Self {
        let binary = flow.binary;
        let copies = |it: &'static Interface| {
            it.prefixes(&binary.symbols).into_iter().map(move |prefix| (it, prefix))
        };
        let known = Vec::from_iter(INTERFACES.into_iter().flat_map(copies));
        // In any other library, the standard names come after our own.
        let standard_owner = known.first().map(|it| it.0.name).or(is_executable.then_some(OWN));
        let has_malloc = binary.functions().iter().any(|it| it.name == "malloc");
        let entry = |symbol: &'a RawSymbol| {
            let name = &symbol.name;
            let own = known
                .iter()
                .find_map(|(it, prefix)| Some((it.signature_of(name, prefix)?, it.name)));
            let usual =
                || if has_malloc { standard::signature(name) } else { standard::operator(name) };
            let (signature, allocator) = own.or_else(|| usual().zip(standard_owner))?;
            Some(Entry { symbol, signature, allocator })
        };
        let is_part = |it: &Entry| it.symbol.is_cold_part();
        let all = binary.functions().iter().filter_map(entry).filter(|it| !is_part(it));
        let (mut whole, mut clones): (Vec<_>, Vec<_>) =
            all.partition(|it| is_only_renamed(&it.symbol.suffix));

        if operators_only_wrap(flow, &whole) {
            whole.retain(|it| !is_operator(it));
            clones.retain(|it| !is_operator(it));
        }
        // Where two names share their code, the allocator's own says the most.
        whole.sort_by_key(|it| standard::signature(&it.symbol.name).is_none());
        let whole = whole.into_iter().map(|it| (it.symbol.range.start, it)).collect();
        Self { known, whole, clones }
    }
}

/// Link-time optimisation renames a function so, and leaves its arguments as they are.
fn is_only_renamed(suffix: &str) -> bool {
    let words = suffix.split('.').filter(|it| !it.bytes().all(|byte| byte.is_ascii_digit()));
    words.into_iter().all(|it| ["lto_priv", "llvm", "localalias"].contains(&it))
}

fn is_operator(entry: &Entry) -> bool {
    standard::operator(&entry.symbol.name).is_some()
}

/// Whether each `new` gets every block from a function that has a hook. Such operators are better
/// left alone: some calls of them are inlined, and a block may start with a header of theirs.
fn operators_only_wrap(flow: &mut Flow, entries: &[Entry]) -> bool {
    let (binary, others) = (flow.binary, entries.iter().filter(|it| !is_operator(it)));
    let others = Vec::from_iter(others.map(|it| it.symbol.range.start));
    let is_hooked = |callee| is_hooked(binary, callee, |it| others.contains(&it));
    let mut forms =
        entries.iter().filter(|it| is_operator(it) && it.signature.form == form::ALLOCATE);
    forms.all(|it| flow.always_calls(it.symbol.range.start, &is_hooked))
}

/// Whether a call leads to one of the library's exported hooks, or to a function that `is_patched`.
pub fn is_hooked(binary: &Binary, callee: Callee, is_patched: impl Fn(u64) -> bool) -> bool {
    match callee {
        Callee::Function(address) => is_patched(address),
        Callee::Slot(slot) => {
            binary.import_at(slot).is_some_and(crate::allocators::entry_points::is_patched)
        }
        Callee::Unknown => false,
    }
}
