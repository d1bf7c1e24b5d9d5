//! C++ names, mangled as the Itanium ABI says, with what GCC and Clang have added up to C++23.
//!
//! The symbol's own parameters are not shown, nor any return type or constraint. They are still
//! parsed wherever more of the name follows, as its substitutions count their parts.

mod expressions;
mod names;
mod parser;
mod print;
mod types;

use std::borrow::Cow;
use std::fmt;

use parser::Parser;

/// An index into the list of all nodes.
type Id = usize;

enum Node<'a> {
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

/// Writes the name. `None` if it can't be parsed.
pub fn write(mangled: &str, output: &mut dyn fmt::Write) -> Option<fmt::Result> {
    let (nodes, name) = [false, true].into_iter().find_map(|is_gcc| {
        let mut parser = Parser::new(mangled.strip_prefix("_Z")?, is_gcc);
        let name = parser.symbol()?;
        Some((parser.nodes, name))
    })?;
    Some(print::write(&nodes, name, output))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_local_names_share_one_list_of_many_arguments() {
        let name = format!("Z1fI{}Ev{}E1g", "i".repeat(1000), "Z1aE1b".repeat(1000));
        let mut parser = Parser::new(&name, false);
        parser.symbol().unwrap();
        let items = |node: &Node| if let Node::List(items) = node { items.len() } else { 0 };
        assert!(parser.nodes.iter().map(items).sum::<usize>() < name.len());
    }
}
