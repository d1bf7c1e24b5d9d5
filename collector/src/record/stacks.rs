//! Turns the return addresses of one process image into nodes of the trace tree.
//!
//! A cache in front of the interner holds each node under a hash of its whole path. That hash needs
//! only the addresses, so the lookups for the frames of one stack overlap in the processor instead
//! of waiting for each other. A hit is still confirmed by its parent and its address.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use hashbrown::HashMap;
use heaptrace_shared::event::{
    FRAME_GENERATED, FRAME_GUESSED, MAX_DEPTH, ModuleEvent, StackChange, StackEnd,
};
use heaptrace_shared::ring::Corrupt;

use super::interner::Interner;
use crate::aging::CounterId;
use crate::symbols::ModuleFile;
use crate::trace::{Frame, LocationId, ModuleId, ProcessId, Pseudo, StackId, ThreadId};

const FIRST_SLOTS: usize = 1 << 10;
const MAX_SLOTS: usize = 1 << 20;
/// Set in `Slot::parent` if the slot maps a thread to a counter, and not an address to a node.
const TO_COUNTER: u32 = 1 << 31;

#[derive(Clone, Copy, Default)]
struct Slot {
    /// A return address with its flags. 0 in an empty slot.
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
pub struct LastStack {
    steps: Vec<Step>,
    depth: usize,
}

impl LastStack {
    #[inline(never)]
    fn prepare(
        &mut self,
        change: StackChange,
        depth: usize,
        interner: &mut Interner,
    ) -> Result<(), Corrupt> {
        if usize::from(change.keep) > self.depth || depth > MAX_DEPTH {
            return Err(Corrupt);
        }
        self.steps.resize(self.steps.len().max(depth + 1), Step::default());
        if change.keep == 0 {
            let node = base(change.end, depth == 0, interner);
            self.steps[0] = Step { hash: node.0.into(), node };
        }
        Ok(())
    }
}

pub struct Stacks {
    process: ProcessId,
    slots: Vec<Slot>,
    used: usize,
    /// `None` for the library's own code.
    locations: HashMap<u64, Option<LocationId>>,
    /// The segments of modules, by their first address.
    modules: BTreeMap<u64, (ModuleEvent, Arc<ModuleFile>)>,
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

    pub fn add_module(&mut self, place: ModuleEvent, module: Arc<ModuleFile>) {
        if self.modules.get(&place.start).is_some_and(|old| (old.0, old.1.id) == (place, module.id))
        {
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

    /// What the addresses of each loaded module are moved by.
    pub fn biases(&self) -> HashMap<ModuleId, u64> {
        self.modules.values().map(|(place, file)| (file.id, place.bias)).collect()
    }

    fn empty_cache(&mut self, slots: usize) {
        self.slots.clear();
        self.slots.resize(slots, Slot::default());
        self.used = 0;
    }

    /// Applies an event's change to `last`, and returns the counter of the stack that results.
    /// `open` is called if the cache lacks the counter, so perhaps twice for one stack.
    #[inline(always)]
    pub fn follow(
        &mut self,
        last: &mut LastStack,
        (change, frames): (StackChange, &[AtomicU64]),
        thread: ThreadId,
        interner: &mut Interner,
        open: impl FnOnce(StackId, &mut Interner) -> CounterId,
    ) -> Result<CounterId, Corrupt> {
        let (keep, depth) = (usize::from(change.keep), usize::from(change.keep) + frames.len());
        if keep == 0 || keep > last.depth || depth >= last.steps.len() {
            last.prepare(change, depth, interner)?;
        }
        last.depth = depth;
        let steps = &mut last.steps[keep..=depth];
        let known = follow_known(&self.slots, steps, frames);
        if known < frames.len() {
            self.follow_new(&mut steps[known..], &frames[known..], interner);
        }
        // The thread is one more step, which leads to the counter.
        let Step { hash, node } = steps[frames.len()];
        let (address, parent) = (u64::from(thread.0) + 1, StackId(node.0 | TO_COUNTER));
        let hash = mix(hash, address);
        let slot = self.slots[home(&self.slots, hash)];
        if slot.address == address && slot.parent == parent {
            return Ok(CounterId(slot.node.0));
        }
        Ok(CounterId(self.search(hash, address, parent, |_| StackId(open(node, interner).0)).0))
    }

    /// Makes `last` a whole stack, perhaps below `[mmap]`, and returns its node.
    pub fn walk(
        &mut self,
        last: &mut LastStack,
        change: StackChange,
        frames: &[AtomicU64],
        is_mapping: bool,
        interner: &mut Interner,
    ) -> Result<StackId, Corrupt> {
        last.prepare(change, frames.len(), interner)?;
        last.depth = frames.len();
        if is_mapping {
            let location = interner.pseudo_location(Pseudo::Mapping);
            let node = interner.frame(Frame { parent: last.steps[0].node, location });
            last.steps[0] = Step { hash: node.0.into(), node };
        }
        self.follow_new(&mut last.steps, frames, interner);
        Ok(last.steps[last.depth].node)
    }

    /// Whether the innermost frame that is not the library's lies in one module with `address`.
    pub fn is_called_beside(&self, frames: &[AtomicU64], address: u64) -> bool {
        let module = |address: u64| {
            let (_, (place, _)) = self.modules.range(..=address).next_back()?;
            (address - place.start < place.length).then_some((place.bias, place.own))
        };
        let frames = frames.iter().rev().map(|frame| module(frame.load(Relaxed) & !FRAME_GUESSED));
        let caller = frames.into_iter().find(|place| !place.is_some_and(|(_, own)| own)).flatten();
        caller.is_some() && caller == module(address)
    }

    /// Like [`follow_known`], but also adds the frames that the cache lacks.
    #[inline(never)]
    fn follow_new(&mut self, steps: &mut [Step], frames: &[AtomicU64], interner: &mut Interner) {
        let mut done = 0;
        while let Some(frame) = frames.get(done) {
            let (address, parent) = (frame.load(Relaxed), steps[done].node);
            let hash = mix(steps[done].hash, address);
            let node = self.search(hash, address, parent, |stacks| {
                let location = stacks.locate(address, interner);
                location.map_or(parent, |location| interner.frame(Frame { parent, location }))
            });
            done += 1;
            steps[done] = Step { hash, node };
            done += follow_known(&self.slots, &mut steps[done..], &frames[done..]);
        }
    }

    #[cold]
    #[inline(never)]
    fn search(
        &mut self,
        hash: u64,
        address: u64,
        parent: StackId,
        find: impl FnOnce(&mut Self) -> StackId,
    ) -> StackId {
        // Few collisions matter more than memory while the cache is small.
        let spread = if self.slots.len() < 1 << 16 { 8 } else { 2 };
        if self.used * spread >= self.slots.len() {
            self.empty_cache((self.slots.len() * 4).min(MAX_SLOTS));
        }
        let home = home(&self.slots, hash);
        let mut index = home;
        while self.slots[index].address != 0
            && (self.slots[index].address, self.slots[index].parent) != (address, parent)
        {
            index = (index + 1) & (self.slots.len() - 1);
        }
        if self.slots[index].address == 0 {
            self.slots[index] = Slot { address, parent, node: find(self) };
            self.used += 1;
        }
        // The latest in use goes first. No slot between the two is empty, so both are still found.
        self.slots.swap(home, index);
        self.slots[home].node
    }

    fn locate(&mut self, flagged: u64, interner: &mut Interner) -> Option<LocationId> {
        *self.locations.entry(flagged).or_insert_with(|| {
            let address = (flagged & !(FRAME_GUESSED | FRAME_GENERATED)).wrapping_sub(1);
            let module = self.modules.range(..=address).next_back().map(|(_, module)| module);
            match module.filter(|(place, _)| {
                address - place.start < place.length && flagged & FRAME_GENERATED == 0
            }) {
                Some((place, _)) if place.own => None,
                Some((place, file)) => {
                    let guessed = flagged & FRAME_GUESSED != 0;
                    Some(interner.code_location(file, address.wrapping_sub(place.bias), guessed))
                }
                None => Some(interner.generated_location(self.process, address)),
            }
        })
    }
}

/// The multiplication does not wait for the hash so far.
#[inline(always)]
fn mix(hash: u64, address: u64) -> u64 {
    hash.rotate_left(23).wrapping_add(address.wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

#[inline(always)]
fn home(slots: &[Slot], hash: u64) -> usize {
    (hash >> 40) as usize & (slots.len() - 1)
}

/// Fills the steps after the first, for as long as each frame is in its home slot. Returns how many.
/// It calls nothing, so that it stays in registers.
#[inline(never)]
fn follow_known(slots: &[Slot], steps: &mut [Step], frames: &[AtomicU64]) -> usize {
    let ([first, steps @ ..], false) = (steps, slots.is_empty()) else { return 0 };
    let mut step = *first;
    for (done, (frame, next)) in frames.iter().zip(steps).enumerate() {
        let address = frame.load(Relaxed);
        let hash = mix(step.hash, address);
        let slot = slots[home(slots, hash)];
        if slot.address != address || slot.parent != step.node {
            return done;
        }
        step = Step { hash, node: slot.node };
        *next = step;
    }
    frames.len()
}

/// The node that a stack's outermost frame hangs from.
fn base(end: StackEnd, empty: bool, interner: &mut Interner) -> StackId {
    match end {
        _ if empty => interner.pseudo_stack(Pseudo::OutOfContext),
        StackEnd::Whole => StackId::ROOT,
        StackEnd::MaxDepth => interner.pseudo_stack(Pseudo::CutAtMaxDepth),
        StackEnd::Unreadable => interner.pseudo_stack(Pseudo::CutUnreadable),
    }
}
