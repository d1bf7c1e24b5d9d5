//! Descends from a type to all that one of its words can be.

use std::ops::Range;
use std::rc::Rc;

use hashbrown::HashMap;

use super::library::{self, Target, Word};
use super::naming::{Author, Description};
use super::slots::{Content, Slot, as_union};
use crate::symbols::types::{DebugTypes, Guard, Member, Record, Shape, Type, TypeKey};

/// The most types that are entered for one word, and the deepest that they nest. Futures nest deeply.
const MOST_STEPS: usize = 8192;
const MOST_DEPTH: usize = 128;

/// An array in a type, and the size of its elements.
pub type Repeat = (Range<u64>, u64);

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
    /// The type at hand is a variant of an enum.
    in_variant: bool,
    /// Nothing so far depends on which element of an array the word is in.
    is_plain: bool,
    depth: usize,
}

/// The search for all meanings of one word.
pub struct Walk<'a> {
    pub types: &'a mut DebugTypes,
    pub descriptions: &'a mut HashMap<TypeKey, Rc<Description>>,
    pub repeats: &'a mut Vec<Repeat>,
    /// Its offset in the outermost type.
    pub word: u64,
    pub found: Vec<Slot>,
    pub steps: usize,
}

impl Walk<'_> {
    /// `None` if the type is too involved.
    pub fn run(mut self, key: TypeKey) -> Option<Vec<Slot>> {
        self.enter(key, self.word, Descent { is_plain: true, ..Descent::default() });
        self.found.extend(as_union(&self.found));
        (self.steps <= MOST_STEPS).then_some(self.found)
    }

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
                    if !descent.slot.name.is_in_array() {
                        let size = (entered.size > stride).then_some(entered.size);
                        descent.slot.content = Content::Bytes { start, size };
                    }
                    return self.found.push(descent.slot);
                }
                descent.slot.name.enter_array();
                self.enter(element, inside, descent);
            }
            Shape::Record(_) => self.enter_record(key, &entered, offset, descent),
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

    fn enter_record(&mut self, key: TypeKey, entered: &Type, offset: u64, mut descent: Descent) {
        let Some(record) = entered.record() else { return };
        let about = self.descriptions.entry(key);
        let about = Rc::clone(about.or_insert_with(|| Description::of(self.types, entered).into()));
        descent.in_library = about.author == Author::Standard;
        descent.slot.name.enter_record(&about);
        let is_open =
            offset >= entered.size.saturating_sub(8) && is_open_ended(self.types, entered);
        let starts = record.members.iter().map(|it| it.offset).filter(|&it| it <= offset);
        let (nearest, last) = (starts.max(), record.members.len().wrapping_sub(1));
        // Earlier members end before the word, and are not even read. Variants and bases overlap.
        let near = record.members.iter().enumerate().filter(|(_, it)| {
            Some(it.offset) == nearest || it.offset <= offset && it.name.is_empty()
        });
        let mut near: Vec<_> = near.collect();
        if about.is_coroutine {
            self.keep_live_states(&mut near, &about, offset);
        }
        descent.is_plain &= near.len() == 1 || near.iter().all(|it| it.1.name.is_empty());
        let mut is_covered = false;
        for (index, member) in near {
            let (owner, rules) = (&*about.name, about.rules);
            let word = Word { owner, rules, key, record, member, offset };
            let (inside, declared) = (offset - member.offset, self.types.get(word.stored()));
            if inside >= declared.size && !(is_open && index == last) {
                if matches!(declared.shape, Shape::Unknown) {
                    self.found.push(descent.slot.clone());
                }
                continue;
            }
            is_covered |= !member.name.is_empty();
            let mut descent = descent.clone();
            descent.target = descent.target.or_else(|| word.target(self.types));
            if let Some(guard) = word.guard(self.types) {
                let offset = guard.offset.wrapping_sub(offset);
                descent.slot.guards.push(Guard { offset, ..guard });
                descent.is_plain = false;
            }
            descent.slot.name.enter_member(&about, &member.name, descent.in_variant);
            descent.in_variant = member.name.is_empty() && member.guard.is_some();
            self.enter(word.stored(), inside, descent);
        }
        if !is_covered && is_partial(self.types, record) {
            self.found.push(descent.slot);
        }
    }

    /// A coroutine's states are: not begun, returned, panicked, and one for each `await`. All list
    /// the arguments, but an async function moves those to its variables as it begins.
    fn keep_live_states(
        &mut self,
        states: &mut Vec<(usize, &Member)>,
        about: &Description,
        offset: u64,
    ) {
        let Some(first) = states.first().map(|it| self.types.get(it.1.key)) else { return };
        let is_argument = about.is_async_function()
            && first.record().into_iter().flat_map(|it| &it.members).any(|it| {
                offset.checked_sub(it.offset).is_some_and(|at| at < self.types.get(it.key).size)
            });
        states.retain(|&(index, _)| index == 0 || index > 2 && !is_argument);
    }
}
