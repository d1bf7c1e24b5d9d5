//! The tree of a parsed name.

use std::borrow::Cow;

/// An index into the list of all nodes.
pub type Id = usize;

pub enum Node<'a> {
    Text(Cow<'a, str>),
    /// One after the other.
    Join(Vec<Id>),
    /// With commas between those that are not empty.
    List(Vec<Id>),
    Scoped(Id, Id),
    /// With a list of arguments.
    Template(Id, Id),
    /// With a list of parameters, and its number.
    Lambda(Id, usize),
    /// A template's parameter: its index, and its argument if that is known.
    Parameter(usize, Option<Id>),
    /// A part of a function's signature, with the list of that function's template arguments.
    Signature(Id, Id),
    /// Written once for each element of the pack in it.
    Expansion(Id),
    Qualified(Id, &'static str),
    /// With its sign, which may be a reference's.
    Pointer(Id, &'static str),
    /// A pointer to a member of this type, in that class.
    Member(Id, Id),
    Module(Id),
    /// The name of a constructor or a conversion.
    Special(Id),
    Array(Id, Id),
    /// Its return type, and all from the opening parenthesis on.
    Function(Id, Id),
}
