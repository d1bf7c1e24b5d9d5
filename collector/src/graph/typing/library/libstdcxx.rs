//! The containers of GCC's C++ library.

use super::nodes::{self, FORWARD_LIST, HASH, LIST, TREE};
use super::target::{Target, Used};
use super::word::{WORD, Word};
use crate::symbols::types::{DebugTypes, Guard, Test, TypeKey};

pub fn target(word: &Word, types: &mut DebugTypes) -> Option<Target> {
    let pointee = types.get(word.member.key).pointee();
    Some(match (word.owner, &*word.member.name) {
        ("std::__weak_ptr", _) => Target::Weak,
        ("std::basic_string::_Alloc_hider", _) => Target::Elements(pointee?, Used::All),
        ("std::_Vector_base::_Vector_impl_data" | "std::_Vector_base::_Vector_impl", name)
            if !name.is_empty() =>
        {
            let used = Used::Between(word.distance("_M_start")?, word.distance("_M_finish")?);
            Target::Elements(pointee?, used)
        }
        ("std::_Deque_base", "_M_impl") => deque(types, word.parameter(0)?, word.inside()),
        ("std::_Rb_tree", "_M_impl") => Target::Object(TREE.of(types, word.parameter(1)?)),
        ("std::_List_base", "_M_impl") => Target::Object(LIST.of(types, word.parameter(0)?)),
        ("std::_Fwd_list_base", "_M_impl") => {
            Target::Object(FORWARD_LIST.of(types, word.parameter(0)?))
        }
        ("std::_Hashtable", "_M_before_begin" | "_M_single_bucket") => {
            Target::Object(HASH.with_optional_word(types, word.parameter(1)?))
        }
        ("std::_Hashtable", "_M_buckets") => {
            let node = HASH.with_optional_word(types, word.parameter(1)?);
            Target::Elements(nodes::pointer(types, node), Used::All)
        }
        _ => return None,
    })
}

pub fn guard(word: &Word) -> Option<Guard> {
    match (word.owner, &*word.member.name) {
        ("std::_Optional_payload_base", "_M_payload") => word.test("_M_engaged", 1, Test::Is(1)),
        ("std::_Sp_counted_ptr_inplace", "_M_impl") | ("std::_Sp_counted_ptr", "_M_ptr") => {
            Some(Guard { offset: WORD, size: 4, test: Test::Exceeds(0) })
        }
        _ => None,
    }
}

/// A deque is a map of chunks, the map's size, and two iterators. Each of those is a position, the
/// start and end of its chunk, and the chunk's place in the map.
fn deque(types: &mut DebugTypes, element: TypeKey, offset: u64) -> Target {
    match offset {
        0 => Target::Elements(nodes::chunk_pointer(types, element), Used::Between(40, 72)),
        24 => Target::Elements(element, Used::Between(-8, 24)),
        56 => Target::Elements(element, Used::Between(-40, -8)),
        _ => Target::Unknown,
    }
}
