//! The strings, mappings, functions and locations of a profile. Each is added at its first use.

use hashbrown::HashMap;

use super::proto::{self, Function, Line, Mapping};
use crate::analysis::{Call, CallId, Profile};
use crate::present::terminal::text::safe;
use crate::trace::{Id, Location, LocationId, ModuleId};

/// Each module gets a range of addresses of this size, in which it lies as in its file.
const MODULE_BITS: u32 = 40;

pub struct Tables<'p> {
    profile: &'p Profile<'p>,
    pub message: proto::Profile,
    strings: HashMap<String, u64>,
    mappings: HashMap<Option<ModuleId>, u64>,
    functions: HashMap<[u64; 3], u64>,
    /// By [`LocationId`]; 0 until it is used.
    locations: Vec<u64>,
}

impl<'p> Tables<'p> {
    pub fn new(profile: &'p Profile<'p>) -> Self {
        let mut tables = Self {
            profile,
            message: proto::Profile::default(),
            strings: HashMap::new(),
            mappings: HashMap::new(),
            functions: HashMap::new(),
            locations: vec![0; profile.trace.locations.len()],
        };
        tables.string("");
        // pprof takes the first mapping for the program.
        let program = profile.trace.processes.first().map(|process| &process.executable);
        if let Some((id, _)) =
            profile.trace.modules.entries().find(|it| Some(&it.1.path) == program)
        {
            tables.mapping(Some(id));
        }
        tables
    }

    /// pprof prints strings to a terminal as they are.
    pub fn string(&mut self, text: &str) -> u64 {
        *self.strings.entry_ref(text).or_insert_with(|| {
            self.message.string_table.push(safe(text).into_owned());
            self.message.string_table.len() as u64 - 1
        })
    }

    pub fn location(&mut self, location: LocationId) -> u64 {
        if self.locations[location.index()] == 0 {
            let Profile { trace, calls, .. } = self.profile;
            let (module, offset) = match trace.locations[location] {
                Location::Code { module, address, .. } => (Some(module), address),
                Location::Generated { .. } | Location::Pseudo(_) => (None, 0),
            };
            let mapping_id = self.mapping(module);
            let address = (mapping_id << MODULE_BITS) + offset % (1 << MODULE_BITS);
            let line = calls.at(location).iter().map(|&call| self.line(&calls[call])).collect();
            let id = self.message.location.len() as u64 + 1;
            self.message.location.push(proto::Location { id, mapping_id, address, line });
            self.locations[location.index()] = id;
        }
        self.locations[location.index()]
    }

    /// A new location, for a frame that the trace need not have.
    pub fn marker(&mut self, name: &str) -> u64 {
        let function_id = self.function([Some(name), None, None]);
        self.without_address(None, Line { function_id, line: 0 })
    }

    /// A new location, for one call alone.
    pub fn call(&mut self, call: CallId) -> u64 {
        let call = &self.profile.calls[call];
        let line = self.line(call);
        self.without_address(call.module, line)
    }

    fn without_address(&mut self, module: Option<ModuleId>, line: Line) -> u64 {
        let (id, mapping_id) = (self.message.location.len() as u64 + 1, self.mapping(module));
        let (address, line) = (mapping_id << MODULE_BITS, vec![line]);
        self.message.location.push(proto::Location { id, mapping_id, address, line });
        id
    }

    fn line(&mut self, call: &Call) -> Line {
        // pprof demangles a function anew if its two names are the same, and then drops what
        // stands in brackets.
        let mangled =
            call.mangled.filter(|&name| name != call.function || !name.contains(['(', '<', '[']));
        let function_id = self.function([Some(&*call.function), mangled, call.file]);
        Line { function_id, line: call.line.unwrap_or(0).into() }
    }

    /// From its name, its mangled name and its file.
    fn function(&mut self, texts: [Option<&str>; 3]) -> u64 {
        let key @ [name, system_name, filename] =
            texts.map(|text| self.string(text.unwrap_or_default()));
        let id = self.functions.len() as u64 + 1;
        *self.functions.entry(key).or_insert_with(|| {
            self.message.function.push(Function { id, name, system_name, filename });
            id
        })
    }

    fn mapping(&mut self, module: Option<ModuleId>) -> u64 {
        if let Some(&id) = self.mappings.get(&module) {
            return id;
        }
        let id = self.mappings.len() as u64 + 1;
        self.mappings.insert(module, id);
        let module = module.map(|module| &self.profile.trace.modules[module]);
        // Without these flags, pprof looks the names up again in whatever file has that path now.
        let mapping = Mapping {
            id,
            memory_start: id << MODULE_BITS,
            memory_limit: (id + 1) << MODULE_BITS,
            filename: self.string(module.map_or("[no module]", |module| &module.path)),
            build_id: module.map_or(0, |module| self.string(&hex::encode(&module.build_id))),
            has_functions: true,
            has_filenames: true,
            has_line_numbers: true,
            has_inline_frames: true,
        };
        self.message.mapping.push(mapping);
        id
    }
}
