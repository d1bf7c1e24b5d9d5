//! A type, as far as a heap graph needs it: its name, its size and where its pointers are.

use std::rc::Rc;

use crate::trace::ids;

ids! {
    /// A type as one compilation unit has it.
    TypeKey;
    /// A module that has debug information.
    SourceId;
}

#[derive(Default)]
pub struct Type {
    /// With its scopes. Empty for an array, and for a pointer of C or C++.
    pub name: String,
    /// 0 if it is unknown.
    pub size: u64,
    pub shape: Shape,
}

#[derive(Default)]
pub enum Shape {
    /// `void`, a function, or what could not be read.
    #[default]
    Unknown,
    Scalar,
    Pointer(Option<TypeKey>),
    /// The type of the elements, whatever the dimensions.
    Array(TypeKey),
    Record(Record),
}

/// A struct, class or union, or an enum of Rust.
#[derive(Default)]
pub struct Record {
    pub members: Vec<Member>,
    /// It has data that `members` lacks, such as a bit field or a virtual base.
    pub is_partial: bool,
    /// The types among its template arguments.
    pub parameters: Vec<TypeKey>,
    /// For the type of a Rust vtable, the type whose methods it lists.
    pub implementor: Option<TypeKey>,
    /// `None` if no debug information has it.
    pub source: Option<SourceId>,
    /// Where the code of an async function or block begins.
    pub line: Option<u64>,
}

pub struct Member {
    /// Empty for a base class, a variant and an anonymous member.
    pub name: String,
    pub offset: u64,
    pub key: TypeKey,
    /// For a variant of an enum, the test that says whether it is the one in use.
    pub guard: Option<Guard>,
}

/// A test of a number in a record.
#[derive(Clone)]
pub struct Guard {
    pub offset: u64,
    pub size: u64,
    pub test: Test,
}

#[derive(Clone)]
pub enum Test {
    Is(u64),
    IsNoneOf(Rc<[u64]>),
    Exceeds(u64),
    Bits { mask: u64, value: u64 },
}

impl Type {
    pub fn record(&self) -> Option<&Record> {
        match &self.shape {
            Shape::Record(record) => Some(record),
            _ => None,
        }
    }

    pub fn element(&self) -> Option<TypeKey> {
        match self.shape {
            Shape::Array(element) => Some(element),
            _ => None,
        }
    }

    pub fn pointee(&self) -> Option<TypeKey> {
        match self.shape {
            Shape::Pointer(pointee) => pointee,
            _ => None,
        }
    }
}

impl Record {
    pub fn member(&self, name: &str) -> Option<&Member> {
        self.members.iter().find(|member| member.name == name)
    }
}
