//! A table of distinct strings, for the formats that refer to text by its index.

use hashbrown::HashMap;

#[derive(Default)]
pub struct Strings {
    pub all: Vec<String>,
    indexes: HashMap<String, u64>,
}

impl Strings {
    pub fn add(&mut self, text: &str) -> u64 {
        *self.indexes.entry_ref(text).or_insert_with(|| {
            self.all.push(text.into());
            self.all.len() as u64 - 1
        })
    }
}
