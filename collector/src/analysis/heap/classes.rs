//! What blocks are called, and the histogram of those names.

use std::cmp::Reverse;

use anyhow::Result;
use hashbrown::HashMap;

use super::dominators::Dominators;
use super::links::clip;
use super::{Graphs, Heap};
use crate::analysis::sites::short_names::bare_name;
use crate::analysis::{Profile, Role, SiteId};
use crate::system::files::file_name;
use crate::trace::{Amount, NodeId, Table, TypeId};

/// A block's type, or its site if that is unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Class {
    Type(TypeId),
    Site(SiteId),
}

impl Class {
    pub fn type_name<'p>(self, profile: &'p Profile) -> Option<&'p str> {
        let Self::Type(id) = self else { return None };
        Some(&profile.trace.types[id])
    }

    /// `Client` or `add_entry (service.c:14)`
    pub fn name(self, profile: &Profile) -> String {
        let call = match self {
            Self::Type(id) => return profile.trace.types[id].clone(),
            Self::Site(id) => profile.naming_call(id),
        };
        let function = clip(&call.function);
        match call.file.zip(call.line) {
            Some((file, line)) => format!("{function} ({}:{line})", clip(file_name(file))),
            None => function.into(),
        }
    }
}

pub struct ClassTotal {
    pub name: String,
    /// The first of the classes that have this name.
    pub class: Class,
    pub live: Amount,
    /// Its blocks and all that they dominate.
    pub retained_bytes: u64,
}

/// The different names of a graph's blocks.
pub struct ClassNames {
    pub all: Vec<(String, Class)>,
    pub of_node: Table<NodeId, u32>,
}

impl Heap<'_> {
    pub fn class(&self, node: NodeId) -> Class {
        match self.reach.graph.nodes[node].type_id {
            TypeId::UNKNOWN => Class::Site(self.site(node)),
            id => Class::Type(id),
        }
    }

    pub fn class_names(&self) -> ClassNames {
        let (mut all, mut by_class, mut by_name) = (Vec::new(), HashMap::new(), HashMap::new());
        let of_node = self.reach.graph.nodes.entries().map(|(node, _)| {
            *by_class.entry(self.class(node)).or_insert_with_key(|&class| {
                let name = class.name(self.selection.profile);
                *by_name.entry(name).or_insert_with_key(|name: &String| {
                    all.push((name.clone(), class));
                    all.len() as u32 - 1
                })
            })
        });
        ClassNames { of_node: of_node.collect(), all }
    }

    /// Whether the class says nothing of its blocks, as they have neither a type nor a stack.
    pub(super) fn is_anonymous(&self, class: Class) -> bool {
        matches!(class, Class::Site(site)
            if self.selection.profile.naming_call(site).role == Role::Marker)
    }

    /// What stands before an offset in a path.
    pub(super) fn short_name(&self, class: Class) -> String {
        match class {
            Class::Type(id) => clip(&self.selection.trace.types[id]).into(),
            Class::Site(_) if self.is_anonymous(class) => "(block)".into(),
            Class::Site(site) => {
                let call = self.selection.profile.naming_call(site);
                let line = call.line.map(|line| format!(":{line}")).unwrap_or_default();
                format!("({}{line})", bare_name(clip(&call.function)))
            }
        }
    }
}

impl Graphs<'_> {
    /// The chosen blocks by name, those that retain most first.
    pub fn classes(&self) -> Result<Vec<ClassTotal>> {
        let mut totals = HashMap::<String, ClassTotal>::new();
        for heap in self.heaps() {
            let heap = heap?;
            let dominators = Dominators::new(&heap.reach);
            let names = heap.class_names();
            let name = |node| heap.counts(node).then(|| names.of_node[node] as usize);
            let size = |node| if heap.counts(node) { heap.amount(node).bytes } else { 0 };
            let mut live = vec![Amount::ZERO; names.all.len()];
            for (node, _) in names.of_node.entries() {
                name(node).into_iter().for_each(|name| live[name] += heap.amount(node));
            }
            for (index, retained) in dominators.retained_by(size, name) {
                let (name, class) = names.all[index].clone();
                let new =
                    ClassTotal { name: name.clone(), class, live: Amount::ZERO, retained_bytes: 0 };
                let total = totals.entry(name).or_insert(new);
                total.live += live[index];
                total.retained_bytes = total.retained_bytes.saturating_add(retained);
            }
        }
        let mut totals: Vec<_> = totals.into_values().collect();
        totals.sort_by_key(|it| (Reverse((it.retained_bytes, it.live.bytes)), it.class));
        Ok(totals)
    }
}
