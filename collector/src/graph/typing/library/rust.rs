//! The collections and wide pointers of Rust.

use super::nodes::{self, BTREE_EDGES};
use super::target::{Target, Used};
use super::word::{WORD, Word};
use crate::graph::typing::spelling::is_counted;
use crate::symbols::types::{DebugTypes, Guard, Test, TypeKey};

/// The most wrappers around a trait object, as in `Arc<Mutex<dyn Trait>>`.
const MOST_WRAPPERS: usize = 8;

pub fn target(word: &Word, types: &mut DebugTypes) -> Option<Target> {
    let pointee = types.get(word.member.key).pointee();
    Some(match (word.owner, &*word.member.name) {
        // A waker keeps its task alive, but is not why the task is there.
        ("alloc::sync::Weak" | "alloc::rc::Weak" | "core::task::wake::RawWaker", _) => Target::Weak,
        ("alloc::vec::Vec", "buf") => {
            Target::Elements(word.parameter(0)?, Used::First(word.distance("len")?))
        }
        ("alloc::collections::vec_deque::VecDeque", "buf") => {
            let used = Used::Ring { head: word.distance("head")?, length: word.distance("len")? };
            Target::Elements(word.parameter(0)?, used)
        }
        ("hashbrown::raw::RawTable" | "hashbrown::raw::inner::RawTable", "table") => {
            let mask = types.get(word.member.key).record()?.member("bucket_mask")?.offset;
            let entry = nodes::table_entry(types, word.parameter(0)?);
            Target::Table { entry, mask: mask.wrapping_sub(word.inside()) as i64 }
        }
        (_, "data_ptr") if word.record.members.len() == 2 => {
            let (length, declared) = (word.distance("length")?, types.get(pointee?));
            if !is_counted(&declared.name) {
                return Some(Target::Elements(pointee?, Used::Exactly(length)));
            }
            // The slice is declared as its first element.
            let slice = declared.record()?.members.iter().max_by_key(|it| it.offset)?;
            let element = types.get(slice.key).element().unwrap_or(slice.key);
            Target::Elements(element, Used::Counted { length, header: slice.offset })
        }
        (_, "pointer") => Target::Dynamic { vtable: word.distance("vtable")?, pointee: pointee? },
        _ => return None,
    })
}

pub fn guard(word: &Word, types: &mut DebugTypes) -> Option<Guard> {
    match (word.owner, &*word.member.name) {
        ("alloc::collections::btree::node::LeafNode", "keys" | "vals") => {
            let stride = types.get(word.member.key).size / (BTREE_EDGES - 1);
            word.test("len", 2, Test::Exceeds(word.inside().checked_div(stride)?))
        }
        // While only weak references are left, the value has been dropped.
        ("alloc::sync::ArcInner", "data")
        | ("alloc::rc::RcInner" | "alloc::rc::RcBox", "value") => {
            word.test("strong", WORD, Test::Exceeds(0))
        }
        _ => None,
    }
}

/// Where a trait object with this alignment begins in a type that ends in one.
pub fn unsized_offset(types: &mut DebugTypes, mut key: TypeKey, alignment: u64) -> Option<u64> {
    let mut offset = 0u64;
    for _ in 0..MOST_WRAPPERS {
        let wrapper = types.get(key);
        if wrapper.name.trim_start_matches('(').starts_with("dyn ") {
            return Some(offset);
        }
        let last = wrapper.record()?.members.iter().max_by_key(|it| it.offset)?;
        offset = offset.checked_add(last.offset.checked_next_multiple_of(alignment)?)?;
        key = last.key;
    }
    None
}
