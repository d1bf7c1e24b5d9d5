//! Names a pointer after the members that lead to it, as the program's author would.
//!
//! The standard library's members are left out. Those of a dependency or of a container's node show
//! only where no type of the program's own is on the way.

use itertools::Itertools;

use super::library::{self, Rules};
use super::spelling::{is_counted, is_library, short_name, without_arguments};
use crate::symbols::types::{DebugTypes, Type};

#[derive(Clone, Copy, PartialEq)]
pub enum Author {
    Program,
    Dependency,
    Standard,
}

/// What a record's name says of it.
pub struct Description {
    /// Without template arguments.
    pub name: String,
    /// Without scopes too.
    pub short: String,
    pub author: Author,
    pub rules: Rules,
    /// It is the state of an async function or block.
    pub is_coroutine: bool,
    is_counted: bool,
    /// It is a container's node, which this stands for.
    label: Option<&'static str>,
    is_tuple: bool,
}

impl Description {
    pub fn of(types: &mut DebugTypes, record: &Type) -> Self {
        let name = without_arguments(&record.name);
        let is_fat_pointer = record.name.starts_with(['&', '*']);
        let is_tuple = name == "std::pair" || name.is_empty() && record.name.starts_with('(');
        let author = match is_library(&name) || is_fat_pointer || is_tuple {
            true => Author::Standard,
            false if types.is_of_dependency(record) => Author::Dependency,
            false => Author::Program,
        };
        Self {
            short: short_name(&name),
            author,
            rules: Rules::of(&record.name),
            is_coroutine: name.rsplit("::").next().is_some_and(|it| it.starts_with("{async_")),
            is_counted: is_counted(&record.name),
            label: library::node_label(&name),
            is_tuple,
            name,
        }
    }

    pub fn is_async_function(&self) -> bool {
        self.name.rsplit("::").next().is_some_and(|it| it.starts_with("{async_fn_env"))
    }
}

/// What some paths begin with, and then the members at which they part.
fn alternatives<'a>(paths: impl Iterator<Item = &'a str>) -> Option<String> {
    const LISTED: usize = 3;
    let paths = Vec::from_iter(paths.map(|it| Vec::from_iter(it.split('.'))));
    let differ = |&at: &usize| !paths.iter().map(|it| it.get(at)).all_equal();
    let fork = (1..paths.iter().map(Vec::len).max()?).find(differ)?;
    let mut members = paths.iter().filter_map(|it| it.get(fork)).unique();
    let listed = members.by_ref().take(LISTED).join("|");
    let rest = if members.next().is_some() { "|…" } else { "" };
    Some(format!("{}.{listed}{rest}", paths[0][..fork].join(".")))
}

/// It is built from the outermost type inwards.
#[derive(Clone, Default)]
pub struct FieldName {
    /// What follows the name of a variable, like `.peers[].name`.
    pub path: String,
    /// The type that the name in a block begins with, and what follows that.
    owner: String,
    members: String,
    /// The owner is the program's.
    pub is_own: bool,
    in_node: bool,
    in_coroutine: bool,
    /// The outermost of the standard library's types, which stands in for an owner.
    wrapper: String,
}

impl FieldName {
    /// `value.as.text|table`, for the members of a union. `None` unless they have several names.
    pub fn of_any(all: &[&Self]) -> Option<Self> {
        let first = *all.first()?;
        all.iter().all(|it| it.owner == first.owner).then_some(())?;
        let path = alternatives(all.iter().map(|it| &*it.path))?;
        Some(Self {
            path,
            members: alternatives(all.iter().map(|it| &*it.members))?,
            ..first.clone()
        })
    }

    pub fn in_block(&self, in_array: bool) -> String {
        let Self { owner, members, wrapper, .. } = self;
        let owner = if owner.is_empty() && !in_array { wrapper } else { owner };
        format!("{owner}{}{members}", if in_array { "[]" } else { "" })
    }

    /// The variable that holds a future is its executor's, and says nothing.
    pub fn in_local(&self, variable: &str) -> String {
        if self.in_coroutine { self.in_block(false) } else { format!("{variable}{}", self.path) }
    }

    pub fn is_in_array(&self) -> bool {
        self.path.contains("[]")
    }

    pub fn enter_array(&mut self) {
        self.path += "[]";
        self.members += "[]";
    }

    pub fn enter_record(&mut self, record: &Description) {
        let is_first = self.owner.is_empty() && self.members.is_empty();
        match (record.author, record.label) {
            // The variables of an awaited function are named after it, not after its callers.
            (Author::Program, _) if !self.is_own || record.is_coroutine => {
                (self.owner, self.is_own) = (record.short.clone(), true);
                self.members.clear();
                self.in_coroutine |= record.is_coroutine;
            }
            _ if self.is_own => {}
            (_, Some(label)) if is_first => (self.owner, self.in_node) = (label.into(), true),
            (Author::Dependency, _) if is_first => self.owner.clone_from(&record.short),
            _ if self.wrapper.is_empty() && !record.is_counted => {
                self.wrapper.clone_from(&record.short);
            }
            _ => {}
        }
    }

    /// `is_variant` if the record is a variant of an enum.
    pub fn enter_member(&mut self, record: &Description, name: &str, is_variant: bool) {
        let index = name.strip_prefix("__").filter(|it| it.parse::<u32>().is_ok());
        let shown = match (name, index) {
            ("", _) => return,
            ("__awaitee", _) => ".await".into(),
            (_, Some("0")) if is_variant => format!(".{}", record.short),
            (_, Some(index)) if is_variant => format!(".{}.{index}", record.short),
            (_, Some(index)) => format!(".{index}"),
            // A closure has this prefix before what it has borrowed.
            (_, None) => format!(".{}", name.strip_prefix("_ref__").unwrap_or(name)),
        };
        if record.author == Author::Program || record.is_tuple {
            self.path += &shown;
            self.members += &shown;
        } else if !self.is_own
            && (record.label.is_some()
                || record.author == Author::Dependency && !self.in_node && index.is_none())
        {
            self.members += &shown;
        }
    }
}
