//! Remembers what each word of each type is.

use std::rc::Rc;

use hashbrown::HashMap;

use super::naming::Description;
use super::slots::Slot;
use super::walk::{Repeat, Walk};
use crate::symbols::types::{DebugTypes, TypeKey};

/// The most words that are looked up for one graph.
const MOST_WORDS: usize = 200_000;

#[derive(Default)]
pub struct Slots {
    known: HashMap<(TypeKey, u64), Rc<[Slot]>>,
    /// Outer ones first. Only the first element of each is looked up.
    repeats: HashMap<TypeKey, Vec<Repeat>>,
    descriptions: HashMap<TypeKey, Rc<Description>>,
}

impl Slots {
    /// Empty if no pointer can lie there.
    pub fn at(&mut self, types: &mut DebugTypes, key: TypeKey, mut offset: u64) -> Rc<[Slot]> {
        if let Some(known) = self.known.get(&(key, offset)) {
            return Rc::clone(known);
        }
        let repeats = self.repeats.entry(key).or_default();
        for (range, stride) in &*repeats {
            if range.contains(&offset) {
                offset = range.start + (offset - range.start) % stride;
            }
        }
        let unknown = || Rc::from([Slot::default()]);
        if self.known.len() >= MOST_WORDS {
            return self.known.get(&(key, offset)).cloned().unwrap_or_else(unknown);
        }
        Rc::clone(self.known.entry((key, offset)).or_insert_with(|| {
            let (descriptions, found) = (&mut self.descriptions, Vec::new());
            let walk = Walk { types, descriptions, repeats, word: offset, found, steps: 0 };
            walk.run(key).map_or_else(unknown, Rc::from)
        }))
    }
}
