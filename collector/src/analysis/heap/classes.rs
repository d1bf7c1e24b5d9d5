//! What blocks are called.

use hashbrown::HashMap;

use super::Heap;
use super::links::clip;
use crate::analysis::sites::short_names::bare_name;
use crate::analysis::{Profile, Role, SiteId};
use crate::system::files::file_name;
use crate::trace::{NodeId, Table, TypeId};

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
