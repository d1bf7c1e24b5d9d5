//! The calls, functions and files that the page uses, each once. What a filter leaves out is not
//! named in the page.

use std::borrow::Cow;
use std::collections::BTreeMap;

use hashbrown::HashMap;
use serde::Serialize;

use crate::analysis::{CallId, FunctionId, Profile, Role, SiteId};
use crate::present::terminal::text::short_function;
use crate::trace::{Location, Pseudo, Trace};

/// Longer names lose their template arguments, except on hover.
const NAME_WIDTH: usize = 60;
/// And there they are cut after so many bytes.
const LONGEST_NAME: usize = 2000;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Tables<'p> {
    functions: Functions<'p>,
    /// Source files, modules for the calls that have none, and the meanings of markers.
    files: Vec<&'p str>,
    calls: Calls,
    /// The calls that name the sites that a graph or a list refers to, by the sites' numbers.
    site_calls: BTreeMap<u64, usize>,
}

#[derive(Default, Serialize)]
struct Functions<'p> {
    name: Vec<Cow<'p, str>>,
    /// Empty if it is the same as the name.
    short: Vec<String>,
    library: Vec<bool>,
    marker: Vec<bool>,
}

#[derive(Default, Serialize)]
struct Calls {
    function: Vec<usize>,
    file: Vec<usize>,
    /// These two are 0 if unknown.
    line: Vec<u32>,
    address: Vec<u64>,
}

#[derive(PartialEq, Eq, Hash)]
enum FunctionKey<'p> {
    Own(FunctionId),
    /// Two traces have only the names in common.
    Named(&'p str),
}

pub(super) struct Names<'p> {
    profile: &'p Profile<'p>,
    /// With the address of the profile for a call of a comparison.
    calls: HashMap<(Option<usize>, CallId), usize>,
    functions: HashMap<FunctionKey<'p>, usize>,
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
        self.add_call(self.profile, id, false)
    }

    /// The same for a call of either side of a comparison.
    pub fn compared(&mut self, profile: &'p Profile<'p>, id: CallId) -> usize {
        self.add_call(profile, id, true)
    }

    /// A site's number, by which the page then finds its name.
    pub fn site(&mut self, id: SiteId) -> u64 {
        let call = self.call(self.profile.sites().all[id].call());
        self.tables.site_calls.insert(id.number(), call);
        id.number()
    }

    /// A new call that stands for something else.
    pub fn marker(&mut self, name: &'static str, meaning: &'static str) -> usize {
        let function = self.function(FunctionKey::Named(name), name, Role::Marker);
        self.push(function, meaning, 0, 0)
    }

    fn add_call(&mut self, profile: &'p Profile<'p>, id: CallId, is_compared: bool) -> usize {
        let key = (is_compared.then(|| std::ptr::from_ref(profile).addr()), id);
        if let Some(&known) = self.calls.get(&key) {
            return known;
        }
        let (trace, call) = (profile.trace, &profile.calls[id]);
        let function = match is_compared {
            true => FunctionKey::Named(&call.function),
            false => FunctionKey::Own(call.function_id),
        };
        let function = self.function(function, &call.function, call.role);
        let (otherwise, address) = match trace.locations[call.location] {
            Location::Pseudo(pseudo) => (meaning(trace, pseudo), 0),
            // A call without a name is already named after its module and address.
            Location::Code { module, address, .. } if call.mangled.is_some() => {
                (trace.modules[module].path.as_str(), address)
            }
            Location::Code { .. } | Location::Generated { .. } => ("", 0),
        };
        let file = call.file.filter(|_| call.line.is_some() || otherwise.is_empty());
        let number =
            self.push(function, file.unwrap_or(otherwise), call.line.unwrap_or(0), address);
        self.calls.insert(key, number);
        number
    }

    fn function(&mut self, key: FunctionKey<'p>, name: &'p str, role: Role) -> usize {
        let functions = &mut self.tables.functions;
        *self.functions.entry(key).or_insert_with(|| {
            let short = shortened(name);
            functions.short.push(if short == name { String::new() } else { short });
            functions.name.push(match name.len() > LONGEST_NAME {
                true => format!("{}…", &name[..name.floor_char_boundary(LONGEST_NAME)]).into(),
                false => name.into(),
            });
            functions.library.push(role == Role::Runtime);
            functions.marker.push(role == Role::Marker);
            functions.name.len() - 1
        })
    }

    fn push(&mut self, function: usize, file: &'p str, line: u32, address: u64) -> usize {
        let Tables { files, calls, .. } = &mut self.tables;
        calls.function.push(function);
        calls.file.push(*self.files.entry(file).or_insert_with(|| {
            files.push(file);
            files.len() - 1
        }));
        calls.line.push(line);
        calls.address.push(address);
        calls.line.len() - 1
    }
}

pub(super) fn shortened(name: &str) -> String {
    short_function(name, NAME_WIDTH)
}

fn meaning(trace: &Trace, marker: Pseudo) -> &'static str {
    let has_forks = || trace.processes.iter().any(|it| it.forked);
    match marker {
        Pseudo::OutOfContext => "no stack could be read",
        Pseudo::AllocatedBeforeCollection if has_forks() => match trace.start.attached {
            true => "older than the recording or inherited through fork, so it has no stack",
            false => "inherited through fork, so its stack is in the parent",
        },
        Pseudo::AllocatedBeforeCollection => "older than the recording, so it has no stack",
        Pseudo::CutAtMaxDepth => "the outer frames lie beyond --max-depth",
        Pseudo::CutUnreadable => "the outer frames could not be read",
        Pseudo::Mapping => "a mapping that the program made",
        Pseudo::Group => "",
    }
}
