//! Numbers the trace's strings: the names of functions, mangled and readable, and of files.

use hashbrown::HashMap;

use super::call::Call;
use super::{aliases, demangle};
use crate::trace::{Id, StringId, Symbol};

#[derive(Default)]
pub struct Strings {
    ids: HashMap<String, StringId>,
    count: usize,
    /// From a mangled name to the readable one.
    functions: HashMap<StringId, StringId>,
}

impl Strings {
    /// For a trace that already has these.
    pub fn after(strings: &[String]) -> Self {
        let numbered = strings.iter().cloned().zip((0..).map(StringId));
        Self { ids: numbered.collect(), count: strings.len(), functions: HashMap::new() }
    }

    /// A string is in `new` as soon as it has an id, so a panic in demangling shifts no later one.
    pub fn symbol(&mut self, Call { name, folded, place }: Call, new: &mut Vec<String>) -> Symbol {
        let mut intern = |text: &str| {
            *self.ids.entry_ref(text).or_insert_with(|| {
                new.push(text.to_owned());
                self.count += 1;
                StringId::from_index(self.count - 1)
            })
        };
        let name = demangle::without_suffixes(&name);
        let mangled = intern(name);
        let function = match folded[..] {
            [] => *(self.functions.entry(mangled))
                .or_insert_with(|| demangle::demangle(name).map_or(mangled, |name| intern(&name))),
            _ => intern(&aliases::either(name, &folded)),
        };
        let file = place.file.as_deref().map(intern);
        Symbol { function, mangled, file, line: place.line, column: place.column }
    }
}
