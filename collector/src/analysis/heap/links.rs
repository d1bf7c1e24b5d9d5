//! Names for pointers: a field's, or else an offset. Many offsets are taken for an array.

use itertools::Itertools;

use crate::trace::{Edge, FieldId, Graph};

/// The most fields or offsets that are listed.
const LISTED: usize = 4;

/// Whose types have some pointers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FieldAuthor {
    Program,
    Library,
    Unknown,
}

/// The different paths in which some blocks point to others.
#[derive(Clone, Debug, Default)]
pub struct Links {
    fields: Vec<FieldId>,
    offsets: Vec<u32>,
}

impl Links {
    pub fn add(&mut self, edge: Edge) {
        fn note<T: Ord>(list: &mut Vec<T>, item: T) {
            if list.len() <= LISTED
                && let Err(position) = list.binary_search(&item)
            {
                list.insert(position, item);
            }
        }
        match edge.field {
            FieldId::NONE => note(&mut self.offsets, edge.offset),
            field => note(&mut self.fields, field),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.fields.is_empty() && self.offsets.is_empty()
    }

    pub fn has_fields(&self) -> bool {
        !self.fields.is_empty()
    }

    pub(super) fn author(&self, graph: &Graph) -> FieldAuthor {
        match self.fields.iter().all(|&it| graph.is_library(it)) {
            false => FieldAuthor::Program,
            true if self.has_fields() && self.offsets.is_empty() => FieldAuthor::Library,
            true => FieldAuthor::Unknown,
        }
    }

    pub fn is_array(&self) -> bool {
        self.offsets.len() > LISTED
    }

    /// `node.left|right`, `+8|+16`, `[]` or nothing. Offsets follow the name of their `source`.
    pub(super) fn name(&self, graph: &Graph, source: &str) -> String {
        let mut parts = Vec::new();
        let mut previous = None;
        for &field in self.fields.iter().take(LISTED) {
            let name = clip(&graph.fields[field]);
            let (owner, member) = name.rsplit_once('.').unwrap_or(("", name));
            parts.push(if previous.replace(owner) == Some(owner) { member } else { name }.into());
        }
        parts.extend((self.fields.len() > LISTED).then(|| "…".into()));
        if self.is_array() {
            parts.push(format!("{source}[]"));
        } else if !self.offsets.is_empty() {
            parts.push(format!("{source}+{}", self.offsets.iter().format("|+")));
        }
        parts.join("|")
    }
}

/// How far along the inner pointers of the step before it the pointers into a step begin.
#[derive(Default)]
pub struct Lead {
    pointers: u64,
    indirect: u64,
    longest: u32,
}

impl Lead {
    pub fn add(&mut self, run: u32) {
        self.pointers += 1;
        self.indirect += u64::from(run > 0);
        self.longest = self.longest.max(run);
    }

    /// The longest run, or 0 if nearly all paths take none.
    pub fn repeats(&self) -> u32 {
        if self.indirect * 20 < self.pointers { 0 } else { self.longest }
    }
}

/// Bounds a name that is about to be copied many times. The limit is far above real names.
pub fn clip(name: &str) -> &str {
    &name[..name.floor_char_boundary(2048)]
}
