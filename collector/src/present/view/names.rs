//! The calls, functions and files that the page uses, each once. What a filter leaves out is not
//! named in the page.

use hashbrown::HashMap;
use serde::Serialize;

use crate::analysis::{CallId, FunctionId, Profile, Role};
use crate::present::terminal::text::short_function;

/// Longer names lose their template arguments, except on hover.
const NAME_WIDTH: usize = 60;

#[derive(Default, Serialize)]
pub(super) struct Tables<'p> {
    functions: Functions<'p>,
    /// Source files, and modules for the calls that have none.
    files: Vec<&'p str>,
    calls: Calls,
}

#[derive(Default, Serialize)]
struct Functions<'p> {
    name: Vec<&'p str>,
    /// Empty if it is the same as the name.
    short: Vec<String>,
    library: Vec<bool>,
}

#[derive(Default, Serialize)]
struct Calls {
    function: Vec<usize>,
    file: Vec<usize>,
    /// 0 if unknown.
    line: Vec<u32>,
}

pub(super) struct Names<'p> {
    profile: &'p Profile<'p>,
    calls: HashMap<CallId, usize>,
    functions: HashMap<FunctionId, usize>,
    files: HashMap<&'p str, usize>,
    pub tables: Tables<'p>,
}

impl<'p> Names<'p> {
    pub fn new(profile: &'p Profile<'p>) -> Self {
        let (calls, functions, files, tables) = Default::default();
        Self { profile, calls, functions, files, tables }
    }

    /// The page's number for a call.
    pub fn call(&mut self, id: CallId) -> usize {
        let Tables { functions, files, calls } = &mut self.tables;
        *self.calls.entry(id).or_insert_with(|| {
            let call = &self.profile.calls[id];
            calls.function.push(*self.functions.entry(call.function_id).or_insert_with(|| {
                let short = short_function(&call.function, NAME_WIDTH);
                functions.short.push(if short == call.function { String::new() } else { short });
                functions.name.push(&call.function);
                functions.library.push(call.role == Role::Runtime);
                functions.name.len() - 1
            }));
            // A call without a name is already named after its module.
            let module = call.module.filter(|_| call.mangled.is_some());
            let module = module.map(|module| self.profile.trace.modules[module].path.as_str());
            let file = call.file.or(module).unwrap_or_default();
            calls.file.push(*self.files.entry(file).or_insert_with(|| {
                files.push(file);
                files.len() - 1
            }));
            calls.line.push(call.line.unwrap_or(0));
            calls.line.len() - 1
        })
    }
}
