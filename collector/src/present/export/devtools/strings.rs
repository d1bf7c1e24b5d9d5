//! The snapshot's table of strings.

use hashbrown::HashMap;

#[derive(Default)]
pub struct Strings {
    all: Vec<String>,
    known: HashMap<String, u64>,
}

impl Strings {
    pub fn add(&mut self, text: &str) -> u64 {
        *self.known.entry_ref(text).or_insert_with(|| {
            self.all.push(text.into());
            self.all.len() as u64 - 1
        })
    }

    pub fn all(&self) -> &[String] {
        &self.all
    }
}
