//! The names of types: how they are taken apart, and how they are shown.

use crate::symbols::types::{DebugTypes, Shape, TypeKey};

const LIBRARIES: [&str; 5] = ["std::", "__gnu_cxx::", "core::", "alloc::", "hashbrown::"];

/// Template arguments that nobody writes.
const DEFAULTS: [&str; 8] = [
    "std::allocator<",
    "std::char_traits<",
    "std::default_delete<",
    "std::equal_to<",
    "std::hash<",
    "std::less<",
    "alloc::alloc::Global",
    "std::hash::random::RandomState",
];

const INLINE_NAMESPACES: [&str; 3] = ["std::__cxx11::", "std::__1::", "std::__ndk1::"];

const ABBREVIATIONS: [(&str, &str); 8] = [
    ("std::basic_string<char>", "std::string"),
    ("alloc::string::String", "String"),
    ("alloc::vec::Vec<", "Vec<"),
    ("alloc::boxed::Box<", "Box<"),
    ("alloc::sync::Arc<", "Arc<"),
    ("alloc::rc::Rc<", "Rc<"),
    ("core::option::Option<", "Option<"),
    ("std::collections::hash::map::HashMap<", "HashMap<"),
];

/// Blocks that have counts of references and one object, and are named after the object.
const COUNTED: [&str; 5] = [
    "std::_Sp_counted_ptr_inplace<",
    "std::__shared_ptr_emplace<",
    "alloc::sync::ArcInner<",
    "alloc::rc::RcInner<",
    "alloc::rc::RcBox<",
];

/// Whether a type or function belongs to the standard library of C++ or Rust.
pub fn is_library(name: &str) -> bool {
    LIBRARIES.iter().any(|prefix| name.trim_start_matches('<').starts_with(prefix))
}

pub fn is_counted(name: &str) -> bool {
    let name = without_inline_namespaces(name);
    COUNTED.iter().any(|prefix| name.starts_with(prefix))
}

/// Each character, with the number of brackets around it. A bracket is inside its own pair.
fn nesting(name: &str) -> impl Iterator<Item = (usize, char, usize)> {
    let (mut depth, mut previous) = (0usize, ' ');
    name.char_indices().map(move |(at, letter)| {
        depth += usize::from(matches!(letter, '<' | '(' | '['));
        let own = depth;
        let closes = matches!(letter, ')' | ']') || letter == '>' && previous != '-';
        (depth, previous) = (depth.saturating_sub(closes.into()), letter);
        (at, letter, own)
    })
}

/// The template argument that `text` begins with.
fn first_argument(text: &str) -> &str {
    let opened = format!("<{text}");
    let end =
        nesting(&opened).find(|&(_, letter, depth)| depth == 1 && matches!(letter, ',' | '>'));
    end.map_or(text, |(at, ..)| &text[..at - 1])
}

pub fn without_arguments(name: &str) -> String {
    let outside = nesting(name).filter(|it| it.2 == 0).map(|it| it.1);
    without_inline_namespaces(&String::from_iter(outside))
}

fn without_inline_namespaces(name: &str) -> String {
    INLINE_NAMESPACES.iter().fold(name.into(), |name, scope| name.replace(scope, "std::"))
}

/// Without template arguments and scopes, as it stands before a field.
pub fn short_name(name: &str) -> String {
    let name = without_arguments(name);
    // Rust puts a closure or coroutine into its function, like `serve::{async_fn_env#0}`.
    let function = name.rsplit("::").find(|scope| !scope.starts_with('{')).unwrap_or_default();
    let is_closure = name.rsplit("::").next().is_some_and(|it| it.starts_with("{closure"));
    format!("{function}{}", if is_closure { "::{closure}" } else { "" })
}

/// What a block of this type is called.
pub fn display_name(name: &str) -> String {
    let name = tidy(&without_inline_namespaces(name));
    let held = COUNTED.iter().find_map(|prefix| name.strip_prefix(prefix));
    held.map_or(&*name, first_argument).into()
}

fn tidy(mut rest: &str) -> String {
    let mut name = String::new();
    while let Some((before, after)) = rest.split_once(", ") {
        name += before;
        let is_default = DEFAULTS.iter().any(|prefix| after.starts_with(prefix));
        name += if is_default { "" } else { ", " };
        rest = &after[if is_default { first_argument(after).len() } else { 0 }..];
    }
    let name = (name + rest).replace(" >", ">");
    ABBREVIATIONS.iter().fold(name, |name, (long, brief)| name.replace(long, brief))
}

/// `None` for a type without a name.
pub fn full_name(types: &mut DebugTypes, mut key: TypeKey) -> Option<String> {
    let mut suffix = String::new();
    while suffix.len() < 16 {
        let found = types.get(key);
        let (inner, mark) = match found.shape {
            _ if !found.name.is_empty() => return Some(format!("{}{suffix}", found.name)),
            Shape::Pointer(None) => return Some(format!("void*{suffix}")),
            Shape::Pointer(Some(pointee)) => (pointee, "*"),
            Shape::Array(element) => (element, "[]"),
            _ => return None,
        };
        suffix.insert_str(0, mark);
        key = inner;
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn display_names_read_as_in_the_source() {
        let string =
            "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >";
        for (name, expected) in [
            (
                &*format!("std::vector<{string}, std::allocator<{string} > >"),
                "std::vector<std::string>",
            ),
            ("std::_Sp_counted_ptr_inplace<P<int, é>, std::allocator<void>, (L)2>", "P<int, é>"),
            ("alloc::sync::ArcInner<(u8, fn(u8) -> u8)>", "(u8, fn(u8) -> u8)"),
            ("a<b, std::less<", "a<b"),
        ] {
            assert_eq!(display_name(name), expected);
        }
        assert_eq!(short_name("(anonymous namespace)::Tree<a::b>::Node<c::d>"), "Node");
    }
}
