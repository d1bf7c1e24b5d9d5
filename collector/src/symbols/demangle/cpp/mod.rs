//! C++ names, mangled as the Itanium ABI says, with what GCC and Clang have added up to C++23.
//!
//! This is written by hand because the crate cpp_demangle does not parse C++20's constraints.
//!
//! The symbol's own parameters are not shown, nor any return type or constraint. They are still
//! parsed wherever more of the name follows, as its substitutions count their parts.

mod expressions;
mod names;
mod node;
mod parser;
mod print;
mod types;

use std::fmt;

use parser::Parser;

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
    use super::node::Node;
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
