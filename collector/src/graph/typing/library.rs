//! What the containers of libstdc++ and of Rust point to, where their declared types don't say.
//!
//! A layout that differs from the one assumed here fails the check of the block's size.

use super::spelling::{full_name, is_counted};
use crate::symbols::types::{DebugTypes, Guard, Member, Record, Shape, Test, Type, TypeKey};
use crate::trace::Strength;

const WORD: u64 = 8;
/// The children of an inner node of a `BTreeMap`.
const BTREE_EDGES: u64 = 12;
/// The kinds of synthesized types that are asked for again.
const LARGER: &str = "larger";
const CHUNK: &str = "pointer to a chunk";

/// What a pointer leads to. Distances count from the pointer, to other words of its holder.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Target {
    #[default]
    Unknown,
    /// Nothing that it keeps alive.
    Weak,
    /// One such object, or perhaps several.
    Object(TypeKey),
    Elements(TypeKey, Used),
    /// The control bytes of a hashbrown table, which has its entries before them.
    Table {
        entry: TypeKey,
        mask: i64,
    },
    /// What a Rust vtable says, after `header` bytes.
    Dynamic {
        vtable: i64,
        header: u64,
    },
}

impl Target {
    pub fn strength(self) -> Strength {
        if self == Self::Weak { Strength::Weak } else { Strength::Firm }
    }
}

/// Which elements of an array are in use. The others may hold pointers that have gone stale.
#[derive(Clone, Copy, PartialEq)]
pub enum Used {
    All,
    /// All, and there must be so many.
    Exactly(i64),
    First(i64),
    Ring {
        head: i64,
        length: i64,
    },
    /// From one address to another. One outside the block stands for the block's own start or end.
    Between(i64, i64),
}

/// The word at `offset` of a record, which lies in `member`.
pub struct Word<'a> {
    /// The record's name without template arguments.
    pub owner: &'a str,
    pub record: &'a Record,
    pub member: &'a Member,
    pub offset: u64,
}

impl Word<'_> {
    fn distance(&self, sibling: &str) -> Option<i64> {
        Some(self.record.member(sibling)?.offset.wrapping_sub(self.offset) as i64)
    }

    fn parameter(&self, index: usize) -> Option<TypeKey> {
        self.record.parameters.get(index).copied()
    }

    /// `None` if the word's declared type is to be believed.
    pub fn target(&self, types: &mut DebugTypes) -> Option<Target> {
        let pointee = types.get(self.member.key).pointee();
        let inside = self.offset - self.member.offset;
        Some(match (self.owner, &*self.member.name) {
            ("std::__weak_ptr" | "alloc::sync::Weak" | "alloc::rc::Weak", _) => Target::Weak,
            ("std::basic_string::_Alloc_hider", _) => Target::Elements(pointee?, Used::All),
            ("std::_Vector_base::_Vector_impl_data" | "std::_Vector_base::_Vector_impl", name)
                if !name.is_empty() =>
            {
                let used = Used::Between(self.distance("_M_start")?, self.distance("_M_finish")?);
                Target::Elements(pointee?, used)
            }
            ("std::_Deque_base", "_M_impl") => deque(types, self.parameter(0)?, inside),
            ("std::_Rb_tree", "_M_impl") => Target::Object(TREE.of(types, self.parameter(1)?)),
            ("std::_List_base", "_M_impl") => Target::Object(LIST.of(types, self.parameter(0)?)),
            ("std::_Fwd_list_base", "_M_impl") => {
                Target::Object(FORWARD_LIST.of(types, self.parameter(0)?))
            }
            ("std::_Hashtable", "_M_before_begin" | "_M_single_bucket") => {
                Target::Object(hash_node(types, self.parameter(1)?))
            }
            ("std::_Hashtable", "_M_buckets") => {
                let node = hash_node(types, self.parameter(1)?);
                Target::Elements(pointer(types, "pointer", node), Used::All)
            }
            ("alloc::vec::Vec", "buf") => {
                Target::Elements(self.parameter(0)?, Used::First(self.distance("len")?))
            }
            ("alloc::collections::vec_deque::VecDeque", "buf") => {
                let used =
                    Used::Ring { head: self.distance("head")?, length: self.distance("len")? };
                Target::Elements(self.parameter(0)?, used)
            }
            ("hashbrown::raw::RawTable", "table") => {
                let mask = types.get(self.member.key).record()?.member("bucket_mask")?.offset;
                let entry = table_entry(types, self.parameter(0)?);
                Target::Table { entry, mask: mask.wrapping_sub(inside) as i64 }
            }
            (_, "data_ptr") if self.record.members.len() == 2 => {
                let used = Used::Exactly(self.distance("length")?);
                let is_plain = !is_counted(&types.get(pointee?).name);
                if is_plain { Target::Elements(pointee?, used) } else { Target::Unknown }
            }
            (_, "pointer") => {
                let (vtable, name) = (self.distance("vtable")?, &types.get(pointee?).name);
                match name.split_once('<') {
                    _ if name.trim_start_matches('(').starts_with("dyn ") => {
                        Target::Dynamic { vtable, header: 0 }
                    }
                    Some((_, held))
                        if is_counted(name) && held.trim_start_matches('(').starts_with("dyn ") =>
                    {
                        Target::Dynamic { vtable, header: 2 * WORD }
                    }
                    _ => Target::Unknown,
                }
            }
            _ => return None,
        })
    }

    /// What must hold for the word to be in use.
    pub fn guard(&self, types: &mut DebugTypes) -> Option<Guard> {
        let (name, size, test) = match (self.owner, &*self.member.name) {
            ("std::_Optional_payload_base", "_M_payload") => ("_M_engaged", 1, Test::Is(1)),
            ("std::_Sp_counted_ptr_inplace", "_M_impl") | ("std::_Sp_counted_ptr", "_M_ptr") => {
                return Some(Guard { offset: WORD, size: 4, test: Test::Exceeds(0) });
            }
            ("alloc::collections::btree::node::LeafNode", "keys" | "vals") => {
                let stride = types.get(self.member.key).size / (BTREE_EDGES - 1);
                ("len", 2, Test::Exceeds((self.offset - self.member.offset).checked_div(stride)?))
            }
            _ => return self.member.guard.clone(),
        };
        Some(Guard { offset: self.record.member(name)?.offset, size, test })
    }
}

/// The type in a record that is declared as plain bytes.
pub fn stored(owner: &str, record: &Record) -> Option<TypeKey> {
    let is_storage = matches!(owner, "__gnu_cxx::__aligned_buffer" | "__gnu_cxx::__aligned_membuf");
    record.parameters.first().copied().filter(|_| is_storage)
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
        let link = pointer(types, "pointer", key);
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

/// The name before the fields of a container's node, whose members are shown.
pub fn node_label(owner: &str) -> Option<&'static str> {
    let nodes = [TREE, LIST, FORWARD_LIST, HASH];
    nodes.iter().find(|node| node.name == owner).map(|node| node.label).or(match owner {
        "hashbrown::raw::RawTable::entry" => Some("HashMap"),
        "alloc::collections::btree::node::LeafNode"
        | "alloc::collections::btree::node::InternalNode" => Some("BTreeMap"),
        _ => None,
    })
}

/// A node that has links to its like, and then a value.
struct NodeKind {
    name: &'static str,
    label: &'static str,
    /// A name for each word; empty if it is no link.
    header: &'static [&'static str],
}

const TREE: NodeKind =
    NodeKind { name: "std::_Rb_tree_node", label: "map", header: &["", "parent", "left", "right"] };
const LIST: NodeKind =
    NodeKind { name: "std::_List_node", label: "list", header: &["next", "prev"] };
const FORWARD_LIST: NodeKind =
    NodeKind { name: "std::_Fwd_list_node", label: "forward_list", header: &["next"] };
const HASH: NodeKind =
    NodeKind { name: "std::__detail::_Hash_node", label: "unordered_map", header: &["next"] };

impl NodeKind {
    fn of(&self, types: &mut DebugTypes, value: TypeKey) -> TypeKey {
        types.synthesize(self.name, value, |types, own| self.make(types, value, own))
    }

    fn make(&self, types: &mut DebugTypes, value: TypeKey, linked: TypeKey) -> Type {
        let (held, link) = (types.get(value), pointer(types, "pointer", linked));
        let Some(name) = full_name(types, value) else { return Type::default() };
        let links = self.header.iter().zip(0..).filter(|(name, _)| !name.is_empty());
        let mut members =
            Vec::from_iter(links.map(|(name, index)| member(name, index * WORD, link)));
        let start = self.header.len() as u64 * WORD;
        members.extend(
            key_and_value(&held, start, ["first", "second"])
                .unwrap_or_else(|| vec![member("value", start, value)]),
        );
        let size = start.saturating_add(held.size.div_ceil(WORD).saturating_mul(WORD));
        record(format!("{}<{name}>", self.name), size, members)
    }
}

/// It may have its hash at the end.
fn hash_node(types: &mut DebugTypes, value: TypeKey) -> TypeKey {
    let node = HASH.of(types, value);
    types.synthesize(LARGER, node, |types, _| {
        let plain = HASH.make(types, value, node);
        Type { size: plain.size.saturating_add(WORD), ..plain }
    });
    node
}

fn table_entry(types: &mut DebugTypes, tuple: TypeKey) -> TypeKey {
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

/// A deque is a map of chunks, the map's size, and two iterators. Each of those is a position, the
/// start and end of its chunk, and the chunk's place in the map.
fn deque(types: &mut DebugTypes, element: TypeKey, offset: u64) -> Target {
    match offset {
        0 => Target::Elements(pointer(types, CHUNK, element), Used::Between(40, 72)),
        24 => Target::Elements(element, Used::Between(-8, 24)),
        56 => Target::Elements(element, Used::Between(-40, -8)),
        _ => Target::Unknown,
    }
}

fn pointer(types: &mut DebugTypes, kind: &'static str, to: TypeKey) -> TypeKey {
    types.synthesize(kind, to, |_, _| Type {
        size: WORD,
        shape: Shape::Pointer(Some(to)),
        ..Type::default()
    })
}

fn member(name: &str, offset: u64, key: TypeKey) -> Member {
    Member { name: name.into(), offset, key, guard: None }
}

fn record(name: String, size: u64, members: Vec<Member>) -> Type {
    Type { name, size, shape: Shape::Record(Record { members, ..Record::default() }) }
}
