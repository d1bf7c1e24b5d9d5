//! Several symbols at one address: names for one function, or functions whose identical code the
//! linker or compiler has folded into one copy.
//!
//! No stack shows which of the folded functions was called, so a frame gets all their names.

use std::ops::Range;

use super::demangle::{is_mangled, readable, without_suffixes};

/// Allocators export each of these under several names.
const ALLOCATING: [&str; 7] =
    ["malloc", "calloc", "realloc", "memalign", "posix_memalign", "aligned_alloc", "valloc"];
/// The most names that one frame shows.
const SHOWN: usize = 3;

pub struct Alias {
    /// Without its version.
    pub name: String,
    pub range: Range<u64>,
    is_local: bool,
    is_weak: bool,
    /// Whether it is the default version, if it has one.
    is_current: Option<bool>,
}

impl Alias {
    pub fn new(symbol: &str, range: Range<u64>, is_local: bool, is_weak: bool) -> Option<Self> {
        let (name, version) =
            symbol.split_once('@').map_or((symbol, None), |it| (it.0, Some(it.1)));
        let is_current = version.map(|it| it.starts_with('@'));
        (!name.is_empty()).then(|| Self { name: name.into(), range, is_local, is_weak, is_current })
    }

    /// Orders the names of one address. The lowest is the one that a programmer would write.
    pub fn rank(&self) -> impl Ord {
        let is_outdated = self.is_current == Some(false);
        (self.is_local, self.underscores(), is_outdated, self.name.len(), &self.name)
    }

    fn underscores(&self) -> usize {
        self.name.bytes().take_while(|&byte| byte == b'_').count()
    }

    /// Whether it looks like a second name that the source gives to `better`.
    fn is_synonym_of(&self, better: &Self) -> bool {
        if is_mangled(&self.name) && is_mangled(&better.name) {
            return readable(&self.name) == readable(&better.name);
        }
        let [ours, theirs] = [self, better].map(|it| without_suffixes(&it.name));
        let is_related = ours.contains(theirs) || theirs.contains(ours);
        let is_versioned = self.is_current.or(better.is_current).is_some();
        ours.replace("64", "") == theirs.replace("64", "")
            || self.underscores() > better.underscores()
            || self.is_weak != better.is_weak
            || is_versioned
            || is_related && self.is_local != better.is_local
    }
}

/// One name for each function. `aliases` has the best name first.
pub fn functions(aliases: &[Alias], may_fold: bool) -> Vec<String> {
    let allocates = |it: &Alias| {
        ALLOCATING.contains(&&*it.name) || it.name.starts_with("_Zn") || it.name.contains("__rust_")
    };
    let may_fold = may_fold && !aliases.iter().any(allocates);
    let mut kept = Vec::from_iter(aliases.first());
    for alias in aliases.iter().skip(1).filter(|_| may_fold) {
        if alias.range == kept[0].range && !kept.iter().any(|it| alias.is_synonym_of(it)) {
            kept.push(alias);
        }
    }
    kept.into_iter().map(|it| it.name.clone()).collect()
}

/// Which of `functions` debug information means by this name.
pub fn position(functions: &[String], name: &str) -> Option<usize> {
    let name = readable(functions.get(1).and(Some(name))?);
    functions.iter().position(|it| readable(it) == name)
}

/// What a frame of folded functions is called.
pub fn either(name: &str, folded: &[String]) -> String {
    let others = folded.iter().take(SHOWN - 1).map(|it| readable(it));
    let more = (folded.len() >= SHOWN).then(|| "others".to_owned());
    Vec::from_iter([readable(name)].into_iter().chain(others).chain(more)).join(" or ")
}
