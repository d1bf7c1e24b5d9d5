//! What the name of a variable or field in a heap graph says of its use.

use super::{Root, RootKind};

const FREE: [&str; 5] = ["freelist", "freelists", "recycled", "spare", "unused"];
/// After one of these, "free" means something else.
const OTHER_SENSES: [&str; 4] = ["lock", "wait", "lockfree", "waitfree"];

/// The words of a name in snake case or camel case, in lower case.
pub fn words(name: &str) -> Vec<String> {
    let (mut spaced, mut previous) = (String::new(), ' ');
    for letter in name.chars() {
        spaced.extend((letter.is_uppercase() && previous.is_lowercase()).then_some(' '));
        spaced.push(letter.to_ascii_lowercase());
        previous = letter;
    }
    spaced
        .split(|it: char| !it.is_alphabetic())
        .filter(|it| !it.is_empty())
        .map(Into::into)
        .collect()
}

/// The members of a union share a name with `|`, which does not say which of them is in use.
pub fn is_free_list(name: &str) -> bool {
    let words = words(name);
    words.iter().any(|it| it.ends_with("free") || FREE.contains(&it.as_str()))
        && !words.iter().any(|it| OTHER_SENSES.contains(&it.as_str()))
        && !name.contains('|')
}

impl Root {
    pub fn is_free_list(&self) -> bool {
        let is_variable = matches!(self.kind, RootKind::Global | RootKind::ThreadLocal);
        // A variable without a symbol is named after its module.
        let name = self.name.rsplit("::").next().filter(|it| is_variable && !it.contains('+'));
        name.is_some_and(is_free_list)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_free_list_is_known_by_a_whole_word() {
        let free = ["free_connections", "m_freeList", "FREELIST", "pool.spare[]", "nextfree"];
        let other = ["freezer", "lock_free_queue", "lockFreeStack", "lockfree", "entries"];
        assert!(free.into_iter().all(is_free_list) && !other.into_iter().any(is_free_list));
    }
}
