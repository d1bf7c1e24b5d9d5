//! What the word at some offset of a type is: which field, and a pointer to what.

use std::cell::Cell;

use super::library::Target;
use super::naming::FieldName;
use crate::symbols::types::{Guard, Test};
use crate::trace::FieldId;

/// Reads the word at a distance from a pointer, in the object that holds the pointer.
pub trait Nearby: Fn(i64) -> Option<u64> {}
impl<F: Fn(i64) -> Option<u64>> Nearby for F {}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Content {
    Pointer,
    /// It may hold a pointer all the same, as an integer of that size or a type that is unknown.
    #[default]
    Opaque,
    /// One of several pointers in a union, whose slots are there too. Its name has them all.
    Union,
    /// Text or raw storage, in an array that starts at this offset of the outermost type.
    /// Without a size, it goes on to the end of its block.
    Bytes {
        start: u64,
        size: Option<u64>,
    },
}

/// One meaning that a word can have. Padding and small numbers have none.
#[derive(Clone, Default)]
pub struct Slot {
    pub content: Content,
    pub name: FieldName,
    pub target: Target,
    /// Their offsets count from the word, and wrap around.
    pub guards: Vec<Guard>,
    /// Once known, its name in a single object and in an array.
    pub fields: [Cell<Option<FieldId>>; 2],
}

impl Slot {
    pub fn is_pointer(&self) -> bool {
        self.content == Content::Pointer
    }

    /// Whether the word has this meaning now.
    pub fn holds(&self, read: &impl Nearby) -> bool {
        self.guards.iter().all(|guard| passes(guard, read))
    }
}

/// What can't be read may pass.
pub fn passes(guard: &Guard, read: &impl Nearby) -> bool {
    let all = u64::MAX >> (64 - 8 * guard.size);
    read(guard.offset as i64).is_none_or(|word| match &guard.test {
        Test::Is(value) => word & all == value & all,
        Test::IsNoneOf(values) => values.iter().all(|value| word & all != value & all),
        Test::Exceeds(value) => word & all > *value,
        Test::Bits { mask, value } => word & mask == *value,
    })
}

/// The pointer that a word is now, and its target. The members of a union leave the target open,
/// and the field too unless they agree on it.
pub fn choose<'a>(slots: &'a [Slot], read: &impl Nearby) -> Option<(&'a Slot, Target)> {
    let mut possible = slots.iter().filter(|slot| slot.is_pointer() && slot.holds(read));
    let first = possible.next()?;
    possible.try_fold((first, first.target), |(_, target), other| {
        let target = if other.target == target { target } else { Target::Unknown };
        (other.name.path == first.name.path).then_some((first, target))
    })
}

/// One slot for the pointers among `slots`, if they differ and nothing tells which is in use.
pub fn as_union(slots: &[Slot]) -> Option<Slot> {
    let pointers = || slots.iter().filter(|it| it.is_pointer());
    pointers().all(|it| it.guards.is_empty()).then_some(())?;
    let name = FieldName::of_any(&Vec::from_iter(pointers().map(|it| &it.name)))?;
    Some(Slot { content: Content::Union, name, ..Slot::default() })
}
