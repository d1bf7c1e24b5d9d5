//! The objects on a program's own free list keep the pointers that they had while in use.
//!
//! Only its name tells such a list from any other. The pointer to it counts as weak: it still holds
//! the objects, but they take nothing from another holder.

use crate::trace::{Edge, FieldId, Graph, Id, NodeId, RootId, RootKind, Strength, Table};

const WORDS: [&str; 6] = ["free", "freelist", "freelists", "recycled", "spare", "unused"];
/// With one of these, "free" means something else.
const OTHER_SENSES: [&str; 2] = ["lock", "wait"];

pub fn weaken(graph: &mut Graph) {
    let of_field = |name: &String| name.split_once('.').is_some_and(|it| is_free_list(it.1));
    let fields: Table<FieldId, bool> = graph.fields.iter().map(of_field).collect();
    let weaken = |edges: &mut [Edge], all: bool| {
        for edge in edges.iter_mut().filter(|edge| all || fields[edge.field]) {
            edge.strength = edge.strength.max(Strength::Weak);
        }
    };
    for id in (0..graph.roots.len()).map(RootId::from_index) {
        let root = &graph.roots[id];
        let is_variable = matches!(root.kind, RootKind::Global | RootKind::ThreadLocal);
        // A variable without a symbol is named after its module.
        let name = root.name.rsplit("::").next().filter(|it| is_variable && !it.contains('+'));
        weaken(graph.root_edges.of_mut(id), name.is_some_and(is_free_list));
    }
    if fields.contains(&true) {
        (0..graph.nodes.len())
            .for_each(|it| weaken(graph.edges.of_mut(NodeId::from_index(it)), false));
    }
}

fn is_free_list(name: &str) -> bool {
    let (mut spaced, mut previous) = (String::new(), ' ');
    for letter in name.chars() {
        spaced.extend((letter.is_uppercase() && previous.is_lowercase()).then_some(' '));
        spaced.push(letter.to_ascii_lowercase());
        previous = letter;
    }
    let has =
        |words: &[&str]| spaced.split(|it: char| !it.is_alphabetic()).any(|it| words.contains(&it));
    has(&WORDS) && !has(&OTHER_SENSES)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_free_list_is_known_by_a_whole_word() {
        assert!(
            ["free_connections", "m_freeList", "FREELIST", "pool.spare[]"]
                .into_iter()
                .all(is_free_list)
        );
        assert!(
            !["freezer", "lock_free_queue", "lockFreeStack", "entries"]
                .into_iter()
                .any(is_free_list)
        );
    }
}
