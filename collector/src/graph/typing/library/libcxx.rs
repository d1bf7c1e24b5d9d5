//! The containers of LLVM's C++ library. Their inner types and members change from release to
//! release, so the rules go by the public classes and by offsets, which the ABI fixes.

use super::nodes::{self, LIBCXX_FORWARD_LIST, LIBCXX_HASH, LIBCXX_LIST, LIBCXX_TREE};
use super::target::{Target, Used};
use super::word::{WORD, Word};
use crate::symbols::types::{DebugTypes, Guard, Test, TypeKey};

pub fn target(word: &Word, types: &mut DebugTypes) -> Option<Target> {
    // From the word to the one that has this index in the container.
    let to = |index: u64| (index * WORD).wrapping_sub(word.offset) as i64;
    Some(match word.owner {
        "std::weak_ptr" => Target::Weak,
        // The start, the end, and the end of the room.
        "std::vector" if word.offset < 3 * WORD => {
            Target::Elements(word.parameter(0)?, Used::Between(to(0), to(1)))
        }
        // The room for the pointers to chunks, and the start and end of those in use.
        "std::deque" if word.offset < 4 * WORD => {
            let chunk = nodes::chunk_pointer(types, word.parameter(0)?);
            Target::Elements(chunk, Used::Between(to(1), to(2)))
        }
        "std::list" => Target::Object(LIBCXX_LIST.of(types, word.parameter(0)?)),
        "std::forward_list" => Target::Object(LIBCXX_FORWARD_LIST.of(types, word.parameter(0)?)),
        "std::map" | "std::multimap" | "std::set" | "std::multiset" => {
            let value = value(word, types)?;
            Target::Object(LIBCXX_TREE.of(types, value))
        }
        "std::unordered_map"
        | "std::unordered_multimap"
        | "std::unordered_set"
        | "std::unordered_multiset" => {
            let value = value(word, types)?;
            let node = LIBCXX_HASH.of(types, value);
            match word.offset {
                0 => Target::Elements(nodes::pointer(types, node), Used::All),
                _ => Target::Object(node),
            }
        }
        _ => return None,
    })
}

pub fn guard(word: &Word) -> Option<Guard> {
    match (word.owner, &*word.member.name) {
        ("std::__optional_destruct_base", "") => word.test("__engaged_", 1, Test::Is(1)),
        // The count is of the owners but one.
        ("std::__shared_ptr_emplace", "__storage_") => {
            Some(Guard { offset: WORD, size: WORD, test: Test::IsNoneOf([u64::MAX].into()) })
        }
        _ => None,
    }
}

/// What a node of a map or set holds.
fn value(word: &Word, types: &mut DebugTypes) -> Option<TypeKey> {
    let key = word.parameter(0)?;
    if word.owner.ends_with("set") {
        return Some(key);
    }
    Some(nodes::pair(types, word.key, key, word.parameter(1)?))
}
