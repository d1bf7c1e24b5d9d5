//! Shorter forms of a function's name.

/// A name as people type it, without template arguments.
pub fn plain_function(name: &str) -> String {
    if let Some(method) = java_method(name) {
        return method.into();
    }
    let mut short = without_arguments(name, 0).replace("::<…>", "").replace("<…>", "");
    // In Rust's `<Type as Trait>::method`, the type says more than the trait.
    if let Some((owner, method)) = short.strip_prefix('<').and_then(|it| it.split_once(">::")) {
        let owner = owner.trim_start_matches("&mut ").trim_start_matches('&');
        short = format!("{}::{method}", owner.split_once(" as ").map_or(owner, |it| it.0));
    }
    short.replace("(anonymous namespace)::", "")
}

/// `app.Shop.restock` of the JVM's `long app.Shop.restock(int)`.
pub fn java_method(name: &str) -> Option<&str> {
    let (head, _) = name.strip_suffix(')')?.split_once('(')?;
    let (_, method) = head.split_once(' ')?;
    (method.contains('.') && !method.contains([' ', ':'])).then_some(method)
}

/// Keeps `keep` levels of template arguments.
pub fn without_arguments(name: &str, keep: usize) -> String {
    let mut short = String::new();
    // A leading `<` opens a Rust type, not arguments.
    let keep = keep + usize::from(name.starts_with('<'));
    let mut depth = 0usize;
    for (at, letter) in name.char_indices() {
        let before = &name[..at];
        let is_operator = ["operator", "operator<", "operator>", "operator<=", "-"]
            .iter()
            .any(|start| before.ends_with(start));
        if letter == '>' && !is_operator {
            depth = depth.saturating_sub(1);
        }
        if depth <= keep {
            short.push(letter);
        }
        if letter == '<' && !is_operator {
            depth += 1;
            if depth == keep + 1 {
                short.push('…');
            }
        }
    }
    short
}

/// A function without its scopes and template arguments.
pub fn bare_name(function: &str) -> String {
    let mut depth = 0usize;
    let outside = function.chars().filter(|&letter| {
        depth += usize::from(letter == '<');
        let is_outside = depth == 0;
        depth = depth.saturating_sub(usize::from(letter == '>'));
        is_outside
    });
    let outside = String::from_iter(outside);
    let name = outside.rsplit("::").find(|it| !it.is_empty() && !it.starts_with('{'));
    name.unwrap_or(function).into()
}
