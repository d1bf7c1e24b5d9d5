//! Makes the types of containers' nodes, which debug information lacks or hides behind casts.

use super::target::{Target, Used};
use super::word::WORD;
use crate::graph::typing::spelling::full_name;
use crate::symbols::types::{DebugTypes, Guard, Member, Record, Shape, Test, Type, TypeKey};

/// The children of an inner node of a `BTreeMap`.
pub const BTREE_EDGES: u64 = 12;
/// The kinds of synthesized types that are asked for again.
const LARGER: &str = "larger";
const CHUNK: &str = "pointer to a chunk";
/// The most members that are looked at for an alignment.
const MOST_MEMBERS: usize = 256;

/// A node that has links to its like, and then a value.
pub struct NodeKind {
    name: &'static str,
    label: &'static str,
    /// The names of its first words; empty for one that is no link.
    links: &'static [&'static str],
    /// The bytes before the value, less its padding.
    header: u64,
}

const fn kind(
    name: &'static str,
    label: &'static str,
    links: &'static [&'static str],
    header: u64,
) -> NodeKind {
    NodeKind { name, label, links, header }
}

pub const TREE: NodeKind = kind("std::_Rb_tree_node", "map", &["", "parent", "left", "right"], 32);
pub const LIST: NodeKind = kind("std::_List_node", "list", &["next", "prev"], 16);
pub const FORWARD_LIST: NodeKind = kind("std::_Fwd_list_node", "forward_list", &["next"], 8);
pub const HASH: NodeKind = kind("std::__detail::_Hash_node", "unordered_map", &["next"], 8);
pub const LIBCXX_TREE: NodeKind = kind("std::__tree_node", "map", &["left", "right", "parent"], 25);
pub const LIBCXX_LIST: NodeKind = kind("std::__list_node", "list", &["prev", "next"], 16);
pub const LIBCXX_FORWARD_LIST: NodeKind =
    kind("std::__forward_list_node", "forward_list", &["next"], 8);
pub const LIBCXX_HASH: NodeKind = kind("std::__hash_node", "unordered_map", &["next"], 16);
const KINDS: [NodeKind; 8] =
    [TREE, LIST, FORWARD_LIST, HASH, LIBCXX_TREE, LIBCXX_LIST, LIBCXX_FORWARD_LIST, LIBCXX_HASH];

impl NodeKind {
    pub fn of(&self, types: &mut DebugTypes, value: TypeKey) -> TypeKey {
        types.synthesize(self.name, value, |types, own| self.make(types, value, own))
    }

    /// It may have one more word at its end.
    pub fn with_optional_word(&self, types: &mut DebugTypes, value: TypeKey) -> TypeKey {
        let node = self.of(types, value);
        types.synthesize(LARGER, node, |types, _| {
            let plain = self.make(types, value, node);
            Type { size: plain.size.saturating_add(WORD), ..plain }
        });
        node
    }

    fn make(&self, types: &mut DebugTypes, value: TypeKey, linked: TypeKey) -> Type {
        let (held, link) = (types.get(value), pointer(types, linked));
        let Some(name) = full_name(types, value) else { return Type::default() };
        let links = self.links.iter().zip(0..).filter(|(name, _)| !name.is_empty());
        let mut members =
            Vec::from_iter(links.map(|(name, index)| member(name, index * WORD, link)));
        let start = self.header.next_multiple_of(alignment(types, value));
        members.extend(
            key_and_value(&held, start, ["first", "second"])
                .unwrap_or_else(|| vec![member("value", start, value)]),
        );
        let size = start.saturating_add(held.size).div_ceil(WORD).saturating_mul(WORD);
        record(format!("{}<{name}>", self.name), size, members)
    }
}

/// The name before the fields of a container's node, whose members are shown.
pub fn node_label(owner: &str) -> Option<&'static str> {
    KINDS.iter().find(|node| node.name == owner).map(|node| node.label).or(match owner {
        "hashbrown::raw::RawTable::entry" => Some("HashMap"),
        "alloc::collections::btree::node::LeafNode"
        | "alloc::collections::btree::node::InternalNode" => Some("BTreeMap"),
        _ => None,
    })
}

/// What a pointer of type `key` to `pointee` leads to.
pub fn plain_target(types: &DebugTypes, key: TypeKey, pointee: TypeKey) -> Target {
    let is_chunk = types.synthesized(CHUNK, pointee) == Some(key);
    if is_chunk { Target::Elements(pointee, Used::All) } else { Target::Object(pointee) }
}

/// A type that begins with this one, and that a pointer to this one may lead to instead.
pub fn larger(types: &mut DebugTypes, key: TypeKey) -> Option<TypeKey> {
    let leaf = types.get(key);
    if !leaf.name.starts_with("alloc::collections::btree::node::LeafNode<") {
        return types.synthesized(LARGER, key);
    }
    let length = leaf.record()?.member("len")?.offset;
    Some(types.synthesize(LARGER, key, |types, _| {
        let link = pointer(types, key);
        let edges = (0..BTREE_EDGES).map(|index| Member {
            guard: index.checked_sub(1).map(|it| Guard {
                offset: length,
                size: 2,
                test: Test::Exceeds(it),
            }),
            ..member("edges[]", leaf.size.saturating_add(index * WORD), link)
        });
        let name = leaf.name.replacen("LeafNode", "InternalNode", 1);
        let size = leaf.size.saturating_add(BTREE_EDGES * WORD);
        record(name, size, edges.chain([member("", 0, key)]).collect())
    }))
}

pub fn table_entry(types: &mut DebugTypes, tuple: TypeKey) -> TypeKey {
    types.synthesize("entry", tuple, |types, _| {
        let held = types.get(tuple);
        let members = key_and_value(&held, 0, ["__0", "__1"])
            .unwrap_or_else(|| vec![member("value", 0, tuple)]);
        let name = full_name(types, tuple).unwrap_or_default();
        record(format!("hashbrown::raw::RawTable<{name}>::entry"), held.size, members)
    })
}

fn key_and_value(pair: &Type, start: u64, names: [&str; 2]) -> Option<Vec<Member>> {
    let is_pair = pair.name.starts_with("std::pair<") || pair.name.starts_with('(');
    let pair = pair.record().filter(|_| is_pair)?;
    let members = names.into_iter().zip(["key", "value"]).map(|(name, shown)| {
        pair.member(name).map(|it| member(shown, start.saturating_add(it.offset), it.key))
    });
    members.collect()
}

/// The pair in the nodes of `map`. A unit need not define it.
pub fn pair(types: &mut DebugTypes, map: TypeKey, key: TypeKey, value: TypeKey) -> TypeKey {
    types.synthesize("pair", map, |types, _| {
        let [first, second] = [key, value].map(|it| full_name(types, it).unwrap_or_default());
        let [outer, inner] = [key, value].map(|it| alignment(types, it));
        let start = types.get(key).size.div_ceil(inner).saturating_mul(inner);
        let (end, both) = (start.saturating_add(types.get(value).size), outer.max(inner));
        let members = vec![member("first", 0, key), member("second", start, value)];
        let size = end.div_ceil(both).saturating_mul(both);
        record(format!("std::pair<const {first}, {second}>"), size, members)
    })
}

/// That of its widest number or pointer, up to a word's.
fn alignment(types: &mut DebugTypes, key: TypeKey) -> u64 {
    let (mut pending, mut widest) = (vec![key], 1);
    for _ in 0..MOST_MEMBERS {
        let Some(part) = pending.pop().filter(|_| widest < WORD) else { break };
        let part = types.get(part);
        match &part.shape {
            Shape::Scalar => widest = widest.max(part.size),
            Shape::Array(element) => pending.push(*element),
            Shape::Record(record) => pending.extend(record.members.iter().map(|it| it.key)),
            Shape::Pointer(_) | Shape::Unknown => return WORD,
        }
    }
    widest.min(WORD)
}

pub fn pointer(types: &mut DebugTypes, to: TypeKey) -> TypeKey {
    pointer_of_kind(types, "pointer", to)
}

/// A pointer to the elements in one chunk of a deque.
pub fn chunk_pointer(types: &mut DebugTypes, element: TypeKey) -> TypeKey {
    pointer_of_kind(types, CHUNK, element)
}

fn pointer_of_kind(types: &mut DebugTypes, kind: &'static str, to: TypeKey) -> TypeKey {
    types.synthesize(kind, to, |_, _| Type {
        size: WORD,
        shape: Shape::Pointer(Some(to)),
        ..Type::default()
    })
}

pub fn member(name: &str, offset: u64, key: TypeKey) -> Member {
    Member { name: name.into(), offset, key, guard: None }
}

pub fn record(name: String, size: u64, members: Vec<Member>) -> Type {
    Type { name, size, shape: Shape::Record(Record { members, ..Record::default() }) }
}
