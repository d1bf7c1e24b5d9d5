//! What has been found so far of one module's variables and definitions.

use gimli::{DebugInfoOffset, UnitOffset};
use hashbrown::{HashMap, HashSet};

use super::entry::Entry;

/// Where a variable lies.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Storage {
    /// At this address of the file.
    Static(u64),
    /// At this offset in the module's thread-local block.
    ThreadLocal(u64),
}

#[derive(Default)]
pub struct Index {
    /// How many units have been searched.
    pub searched: usize,
    /// The units whose bytes contain a variable's address.
    pub mentions: HashMap<Storage, Vec<DebugInfoOffset>>,
    pub parsed: HashSet<DebugInfoOffset>,
    pub variables: HashMap<Storage, Entry>,
    pub definitions: Option<Definitions>,
    /// The crates that others wrote.
    pub dependencies: Option<HashSet<String>>,
}

#[derive(Default)]
pub struct Definitions {
    /// By the name without its scopes.
    pub by_name: HashMap<String, Vec<Definition>>,
    pub by_size: HashMap<u64, Vec<Definition>>,
}

/// Where a record is defined. Of those with one name, one of each size is kept.
#[derive(Clone, Copy)]
pub struct Definition {
    pub unit: DebugInfoOffset,
    pub offset: UnitOffset,
    pub size: u64,
}
