//! Turns the return addresses of one process image into nodes of the trace tree.
//!
//! A cache in front of the catalog holds each node under a hash of its whole path. That hash needs
//! only the addresses, so the lookups for the frames of one stack overlap in the processor instead
//! of waiting for each other. A hit is still confirmed by its parent and its address.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use hashbrown::HashMap;
use heaptrace_shared::event::{
    Cut, FRAME_GENERATED, FRAME_GUESSED, MAX_DEPTH, ModuleEvent, StackChange,
};
use heaptrace_shared::ring::Corrupt;

use super::catalog::Catalog;
use crate::trace::{Frame, Location, LocationId, ModuleId, ProcessId, Pseudo, StackId};

const FIRST_SLOTS: usize = 1 << 10;
const MAX_SLOTS: usize = 1 << 19;

#[derive(Clone, Copy, Default)]
struct Slot {
    /// With its flags. 0 in an empty slot.
    address: u64,
    parent: StackId,
    node: StackId,
}

#[derive(Clone, Copy, Default)]
struct Step {
    hash: u64,
    node: StackId,
}

/// A thread's latest stack: its base, and then its frames from the outermost.
#[derive(Default)]
pub struct Path(Vec<Step>);

pub struct Stacks {
    process: ProcessId,
    slots: Vec<Slot>,
    used: usize,
    /// `None` for the library's own code.
    locations: HashMap<u64, Option<LocationId>>,
    /// By their first address.
    modules: BTreeMap<u64, (ModuleEvent, ModuleId)>,
}

impl Stacks {
    pub fn new(process: ProcessId) -> Self {
        Self {
            process,
            slots: vec![Slot::default(); FIRST_SLOTS],
            used: 0,
            locations: HashMap::new(),
            modules: BTreeMap::new(),
        }
    }

    pub fn add_module(&mut self, place: ModuleEvent, module: ModuleId) {
        if self.modules.get(&place.start) == Some(&(place, module)) {
            return;
        }
        let count = self.modules.len();
        self.modules.retain(|_, (old, _)| {
            old.start + old.length <= place.start || place.start + place.length <= old.start
        });
        if self.modules.len() < count {
            self.locations.clear();
            self.empty_cache(self.slots.len());
        }
        self.modules.insert(place.start, (place, module));
    }

    fn empty_cache(&mut self, slots: usize) {
        self.slots.clear();
        self.slots.resize(slots, Slot::default());
        self.used = 0;
    }

    /// Applies an event's change to `path`, and returns the stack that results.
    #[inline(always)]
    pub fn follow(
        &mut self,
        path: &mut Path,
        change: StackChange,
        frames: &[AtomicU64],
        catalog: &mut Catalog,
    ) -> Result<StackId, Corrupt> {
        let keep = usize::from(change.keep);
        if keep == 0 {
            path.0.clear();
            let node = base(change.cut, frames.is_empty(), catalog);
            path.0.push(Step { hash: node.0.into(), node });
        }
        let mut step =
            *path.0.get(keep).filter(|_| keep + frames.len() <= MAX_DEPTH).ok_or(Corrupt)?;
        path.0.truncate(keep + 1);
        path.0.extend(frames.iter().map(|frame| {
            let address = frame.load(Relaxed);
            let hash = (step.hash.rotate_left(23) ^ address).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            let slot = self.slots[self.home(hash)];
            let hit = slot.address == address && slot.parent == step.node;
            step = Step {
                hash,
                node: if hit { slot.node } else { self.search(hash, address, step.node, catalog) },
            };
            step
        }));
        Ok(step.node)
    }

    #[inline(always)]
    fn home(&self, hash: u64) -> usize {
        (hash >> 40) as usize & (self.slots.len() - 1)
    }

    #[inline(never)]
    fn search(
        &mut self,
        hash: u64,
        address: u64,
        parent: StackId,
        catalog: &mut Catalog,
    ) -> StackId {
        // Few collisions matter more than memory while the cache is small.
        let spread = if self.slots.len() < 1 << 16 { 8 } else { 2 };
        if self.used * spread >= self.slots.len() {
            self.empty_cache((self.slots.len() * 4).min(MAX_SLOTS));
        }
        let mut index = self.home(hash);
        while self.slots[index].address != 0 {
            let slot = self.slots[index];
            if slot.address == address && slot.parent == parent {
                return slot.node;
            }
            index = (index + 1) & (self.slots.len() - 1);
        }
        let node = self
            .locate(address, catalog)
            .map_or(parent, |location| catalog.frame(Frame { parent, location }));
        self.slots[index] = Slot { address, parent, node };
        self.used += 1;
        node
    }

    fn locate(&mut self, flagged: u64, catalog: &mut Catalog) -> Option<LocationId> {
        *self.locations.entry(flagged).or_insert_with(|| {
            let address = (flagged & !(FRAME_GUESSED | FRAME_GENERATED)).wrapping_sub(1);
            let module = self.modules.range(..=address).next_back().map(|(_, module)| *module);
            let location = match module.filter(|(place, _)| {
                address - place.start < place.length && flagged & FRAME_GENERATED == 0
            }) {
                Some((place, _)) if place.own => return None,
                Some((place, module)) => Location::Code {
                    module,
                    address: address.wrapping_sub(place.bias),
                    guessed: flagged & FRAME_GUESSED != 0,
                },
                None => Location::Generated { process: self.process, address },
            };
            Some(catalog.location(location))
        })
    }
}

/// The node that a stack's outermost frame hangs from.
fn base(cut: Cut, empty: bool, catalog: &mut Catalog) -> StackId {
    match cut {
        _ if empty => pseudo_stack(Pseudo::OutOfContext, catalog),
        Cut::Whole => StackId::ROOT,
        Cut::MaxDepth => pseudo_stack(Pseudo::CutAtMaxDepth, catalog),
        Cut::Unreadable => pseudo_stack(Pseudo::CutUnreadable, catalog),
    }
}

pub fn pseudo_stack(pseudo: Pseudo, catalog: &mut Catalog) -> StackId {
    let location = catalog.location(Location::Pseudo(pseudo));
    catalog.frame(Frame { parent: StackId::ROOT, location })
}
