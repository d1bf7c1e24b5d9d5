//! What the word at some offset of a type is: which field, and a pointer to what.

use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;

use hashbrown::HashMap;

use super::library::{self, Target, Word};
use super::spelling::{is_counted, is_library, short_name, without_arguments};
use crate::symbols::types::{DebugTypes, Guard, Record, Shape, Test, Type, TypeKey};
use crate::trace::FieldId;

/// The most types that are entered for one word, and the deepest that they nest.
const MOST_STEPS: usize = 2048;
const MOST_DEPTH: usize = 48;
/// The most words that are looked up for one graph.
const MOST_WORDS: usize = 200_000;

/// Reads the word at a distance from a pointer, in the object that holds the pointer.
pub trait Nearby: Fn(i64) -> Option<u64> {}
impl<F: Fn(i64) -> Option<u64>> Nearby for F {}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Content {
    Pointer,
    /// It may hold a pointer all the same, as an integer of that size or a type that is unknown.
    #[default]
    Opaque,
    /// Text or raw storage, in an array that starts at this offset of the outermost type.
    Bytes(u64),
}

/// One meaning that a word can have. Padding and small numbers have none.
#[derive(Clone, Default)]
pub struct Slot {
    pub content: Content,
    /// The outermost of the program's own types around it.
    owner: String,
    /// Like `.peers[].name`. The members of library types are left out.
    pub path: String,
    /// The outermost library type around it.
    wrapper: String,
    pub target: Target,
    /// Their offsets count from the word, and wrap around.
    guards: Vec<Guard>,
    /// Once known, its name in a single object and in an array.
    pub fields: [Cell<Option<FieldId>>; 2],
}

impl Slot {
    pub fn is_pointer(&self) -> bool {
        self.content == Content::Pointer
    }

    pub fn label(&self, in_array: bool) -> String {
        let Self { owner, path, wrapper, .. } = self;
        let owner = if owner.is_empty() && !in_array { wrapper } else { owner };
        format!("{owner}{}{path}", if in_array { "[]" } else { "" })
    }

    /// Whether the word has this meaning now.
    pub fn holds(&self, read: &impl Nearby) -> bool {
        self.guards.iter().all(|guard| {
            let mask = u64::MAX >> (64 - 8 * guard.size);
            read(guard.offset as i64).is_some_and(|word| match &guard.test {
                Test::Is(value) => word & mask == value & mask,
                Test::IsNoneOf(values) => values.iter().all(|value| word & mask != value & mask),
                Test::Exceeds(value) => word & mask > *value,
            })
        })
    }
}

/// The pointer that a word is now, and its target. The members of a union leave the target open,
/// and the field too unless they agree on it.
pub fn choose<'a>(slots: &'a [Slot], read: &impl Nearby) -> Option<(&'a Slot, Target)> {
    let mut possible = slots.iter().filter(|slot| slot.is_pointer() && slot.holds(read));
    let first = possible.next()?;
    possible.try_fold((first, first.target), |(_, target), other| {
        let target = if other.target == target { target } else { Target::Unknown };
        (other.path == first.path).then_some((first, target))
    })
}

/// An array in a type, and the size of its elements.
type Repeat = (Range<u64>, u64);

#[derive(Default)]
pub struct Slots {
    known: HashMap<(TypeKey, u64), Rc<[Slot]>>,
    /// Outer ones first. Only the first element of each is looked up.
    repeats: HashMap<TypeKey, Vec<Repeat>>,
}

impl Slots {
    /// Empty if no pointer can lie there.
    pub fn at(&mut self, types: &mut DebugTypes, key: TypeKey, mut offset: u64) -> Rc<[Slot]> {
        if let Some(known) = self.known.get(&(key, offset)) {
            return Rc::clone(known);
        }
        let repeats = self.repeats.entry(key).or_default();
        for (range, stride) in &*repeats {
            if range.contains(&offset) {
                offset = range.start + (offset - range.start) % stride;
            }
        }
        let unknown = || Rc::from([Slot::default()]);
        if self.known.len() >= MOST_WORDS {
            return self.known.get(&(key, offset)).cloned().unwrap_or_else(unknown);
        }
        Rc::clone(self.known.entry((key, offset)).or_insert_with(|| {
            let mut walk = Walk { types, repeats, word: offset, found: Vec::new(), steps: 0 };
            walk.enter(key, offset, Descent { is_plain: true, ..Descent::default() });
            if walk.steps > MOST_STEPS { unknown() } else { walk.found.into() }
        }))
    }
}

/// Whether a record ends in an array that goes on to the end of its block.
pub fn is_open_ended(types: &mut DebugTypes, record: &Type) -> bool {
    let last = record.record().and_then(|record| record.members.last());
    last.is_some_and(|last| {
        let array = types.get(last.key);
        let Shape::Array(element) = array.shape else { return false };
        last.offset > 0 && array.size <= types.get(element).size
    })
}

/// Whether a record or one of its bases has data whose place is not known.
fn is_partial(types: &mut DebugTypes, record: &Record) -> bool {
    let bases = |record: &Record| {
        Vec::from_iter(record.members.iter().filter(|it| it.name.is_empty()).map(|it| it.key))
    };
    let (mut pending, mut is_partial) = (bases(record), record.is_partial);
    for _ in 0..MOST_STEPS {
        let Some(base) = pending.pop().filter(|_| !is_partial) else { return is_partial };
        let base = types.get(base);
        is_partial = base.record().is_none_or(|it| it.is_partial);
        pending.extend(base.record().into_iter().flat_map(bases));
    }
    true
}

/// What has been learnt from the types that enclose a word, going from the outermost inwards.
#[derive(Clone, Default)]
struct Descent {
    slot: Slot,
    /// What a container has said of the pointers in it.
    target: Option<Target>,
    in_library: bool,
    /// Nothing so far depends on which element of an array the word is in.
    is_plain: bool,
    depth: usize,
}

/// The search for all meanings of one word.
struct Walk<'a> {
    types: &'a mut DebugTypes,
    repeats: &'a mut Vec<Repeat>,
    /// Its offset in the outermost type.
    word: u64,
    found: Vec<Slot>,
    steps: usize,
}

impl Walk<'_> {
    fn enter(&mut self, key: TypeKey, offset: u64, mut descent: Descent) {
        (self.steps, descent.depth) = (self.steps + 1, descent.depth + 1);
        if self.steps > MOST_STEPS || descent.depth > MOST_DEPTH {
            return self.found.push(descent.slot);
        }
        let entered = self.types.get(key);
        match entered.shape {
            Shape::Pointer(pointee) if offset == 0 => {
                let target =
                    descent.target.or_else(|| self.declared(key, pointee?, descent.in_library));
                let (content, target) = (Content::Pointer, target.unwrap_or_default());
                self.found.push(Slot { content, target, ..descent.slot });
            }
            Shape::Array(element) => {
                let (stride, start) = (self.types.get(element).size, self.word - offset);
                let Some(inside) = offset.checked_rem(stride) else {
                    return self.found.push(descent.slot);
                };
                // The elements after this one are folded into it.
                let length = if entered.size <= stride { u64::MAX } else { entered.size };
                let range = self.word - inside..start.saturating_add(length);
                let is_known =
                    self.repeats.iter().any(|it| it.0.contains(&self.word) && it.1 == stride);
                if descent.is_plain && !is_known && (entered.size > stride || offset >= stride) {
                    self.repeats.push((range, stride));
                }
                if stride == 1 {
                    // The start is not known within an outer array, whose elements are folded.
                    if !descent.slot.path.contains("[]") {
                        descent.slot.content = Content::Bytes(start);
                    }
                    return self.found.push(descent.slot);
                }
                descent.slot.path += "[]";
                self.enter(element, inside, descent);
            }
            Shape::Record(_) => self.enter_record(&entered, offset, descent),
            Shape::Scalar if entered.size < 8 || matches!(&*entered.name, "double" | "f64") => {}
            Shape::Scalar | Shape::Unknown => self.found.push(descent.slot),
            Shape::Pointer(_) => {}
        }
    }

    /// In a library, a pointer to bytes may lead to anything.
    fn declared(&mut self, key: TypeKey, pointee: TypeKey, in_library: bool) -> Option<Target> {
        let is_erased = in_library && self.types.get(pointee).name == "u8";
        (!is_erased).then(|| library::plain_target(self.types, key, pointee))
    }

    fn enter_record(&mut self, entered: &Type, offset: u64, mut descent: Descent) {
        let (Some(record), owner) = (entered.record(), &*without_arguments(&entered.name)) else {
            return;
        };
        if let Some(stored) = library::stored(owner, record) {
            return self.enter(stored, offset, descent);
        }
        let label = library::node_label(owner);
        let is_fat_pointer = entered.name.starts_with(['&', '*']);
        descent.in_library = is_library(owner) || is_fat_pointer;
        let is_shown = !descent.in_library || label.is_some() || owner == "std::pair";
        if is_shown && descent.slot.owner.is_empty() && descent.slot.path.is_empty() {
            descent.slot.owner = label.map_or_else(|| short_name(owner), String::from);
        } else if descent.slot.wrapper.is_empty()
            && descent.depth == 1
            && !is_counted(&entered.name)
        {
            descent.slot.wrapper = short_name(owner);
        }
        let is_open =
            offset >= entered.size.saturating_sub(8) && is_open_ended(self.types, entered);
        let starts = record.members.iter().map(|it| it.offset).filter(|&it| it <= offset);
        let (nearest, last) = (starts.max(), record.members.len().wrapping_sub(1));
        // Earlier members end before the word, and are not even read. Variants and bases overlap.
        let near = record.members.iter().enumerate().filter(|(_, it)| {
            Some(it.offset) == nearest || it.offset <= offset && it.name.is_empty()
        });
        let near: Vec<_> = near.collect();
        descent.is_plain &= near.len() == 1 || near.iter().all(|it| it.1.name.is_empty());
        let mut is_covered = false;
        for (index, member) in near {
            let (inside, declared) = (offset - member.offset, self.types.get(member.key));
            if inside >= declared.size && !(is_open && index == last) {
                if matches!(declared.shape, Shape::Unknown) {
                    self.found.push(descent.slot.clone());
                }
                continue;
            }
            is_covered |= !member.name.is_empty();
            let (word, mut descent) = (Word { owner, record, member, offset }, descent.clone());
            descent.target = descent.target.or_else(|| word.target(self.types));
            if let Some(guard) = word.guard(self.types) {
                let offset = guard.offset.wrapping_sub(offset);
                descent.slot.guards.push(Guard { offset, ..guard });
                descent.is_plain = false;
            }
            if is_shown && !member.name.is_empty() {
                let index = member.name.strip_prefix("__").filter(|it| it.parse::<u32>().is_ok());
                descent.slot.path =
                    format!("{}.{}", descent.slot.path, index.unwrap_or(&member.name));
            }
            self.enter(member.key, inside, descent);
        }
        if !is_covered && is_partial(self.types, record) {
            self.found.push(descent.slot);
        }
    }
}
