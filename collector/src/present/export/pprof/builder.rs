//! Builds what a profile's samples refer to. Each string, mapping, function and location is added
//! at its first use.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use hashbrown::HashMap;

use super::proto::{self, Function, Label, Line, Mapping, Sample, ValueType};
use crate::analysis::{Call, CallId, Figures, Metric, Profile, Selection};
use crate::present::export::strings::Strings;
use crate::present::terminal::text::safe;
use crate::trace::{Id, Location, LocationId, ModuleId, Pseudo, ThreadId, Time};

pub const SAMPLE_TYPES: [(Metric, &str, &str); 4] = [
    (Metric::Allocations, "alloc_objects", "count"),
    (Metric::AllocatedBytes, "alloc_space", "bytes"),
    (Metric::LiveCount, "inuse_objects", "count"),
    (Metric::LiveBytes, "inuse_space", "bytes"),
];
/// Each module gets a range of addresses of this size, in which it lies as in its file.
const MODULE_BITS: u32 = 40;

pub fn values(figures: &Figures) -> Vec<u64> {
    SAMPLE_TYPES.map(|(metric, ..)| figures.get(metric)).into()
}

pub fn gzip<W: Write>(out: W) -> GzEncoder<W> {
    GzEncoder::new(out, Compression::new(2))
}

pub struct Builder<'p> {
    selection: &'p Selection<'p>,
    message: proto::Profile,
    strings: Strings,
    mappings: HashMap<Option<ModuleId>, u64>,
    functions: HashMap<[u64; 3], u64>,
    /// By [`LocationId`]; 0 until it is used.
    locations: Vec<u64>,
}

impl<'p> Builder<'p> {
    pub fn new(selection: &'p Selection<'p>) -> Self {
        let (trace, (message, strings, mappings, functions)) =
            (selection.trace, Default::default());
        let locations = vec![0; trace.locations.len()];
        let mut builder = Self { selection, message, strings, mappings, functions, locations };
        builder.strings.add("");
        // pprof takes the first mapping for the program.
        let program = trace.processes.first().map(|process| &process.executable);
        if let Some((id, _)) = trace.modules.entries().find(|it| Some(&it.1.path) == program) {
            builder.mapping(Some(id));
        }
        builder
    }

    /// The profile without its samples. `shown` is the metric that a viewer opens with.
    pub fn finish(self, shown: Metric, comments: &[String]) -> proto::Profile {
        let Self { selection, mut strings, message, .. } = self;
        let mut kind = |name, unit| ValueType { name: strings.add(name), unit: strings.add(unit) };
        let sample_type = SAMPLE_TYPES.map(|(_, name, unit)| kind(name, unit));
        let period_type = Some(kind("space", "bytes"));
        let shown = SAMPLE_TYPES.iter().position(|it| it.0 == shown);
        let began = Time::from_millis(selection.trace.start.unix_millis);
        proto::Profile {
            default_sample_type: shown.map_or(0, |at| sample_type[at].name),
            sample_type: sample_type.into(),
            period_type,
            period: selection.sample_bytes().unwrap_or(1),
            time_nanos: began.0.saturating_add(selection.time.0),
            comment: comments.iter().map(|text| strings.add(text)).collect(),
            // pprof prints strings to a terminal as they are.
            string_table: strings.all.iter().map(|text| safe(text).into_owned()).collect(),
            ..message
        }
    }

    /// A sample's labels. A label is left out if the trace has only one value for it.
    pub fn labels(&mut self, pid: u32, thread: Option<ThreadId>) -> Vec<Label> {
        let (trace, strings) = (self.selection.trace, &mut self.strings);
        let mut label = |key, text: &str| Label { text: strings.add(text), key: strings.add(key) };
        let pid = (trace.processes.len() > 1).then(|| label("pid", &pid.to_string()));
        let thread = thread.filter(|_| trace.threads.len() > 1);
        pid.into_iter().chain(thread.map(|id| label("thread", &trace.threads[id]))).collect()
    }

    /// The samples for the memory from before an attach, of which only the live bytes are known.
    pub fn earlier_samples(&mut self) -> Vec<Sample> {
        let (name, mut location) = (Pseudo::AllocatedBeforeCollection.name(), None);
        let samples = self.selection.earlier_by_process().map(|earlier| Sample {
            location_id: vec![*location.get_or_insert_with(|| self.marker(name))],
            value: SAMPLE_TYPES
                .map(|it| earlier.bytes * u64::from(it.0 == Metric::LiveBytes))
                .into(),
            label: self.labels(earlier.pid, None),
        });
        samples.collect()
    }

    pub fn location(&mut self, location: LocationId) -> u64 {
        if self.locations[location.index()] == 0 {
            let Profile { trace, calls, .. } = self.selection.profile;
            let (module, offset) = match trace.locations[location] {
                Location::Code { module, address, .. } => (Some(module), address),
                Location::Generated { .. } | Location::Pseudo(_) => (None, 0),
            };
            let mapping_id = self.mapping(module);
            let line = calls.at(location).iter().map(|&call| self.line(&calls[call])).collect();
            self.locations[location.index()] = self.add_location(mapping_id, offset, line);
        }
        self.locations[location.index()]
    }

    /// A new location, for a frame that the trace need not have.
    pub fn marker(&mut self, name: &str) -> u64 {
        let function_id = self.function([Some(name), None, None]);
        let mapping_id = self.mapping(None);
        self.add_location(mapping_id, 0, vec![Line { function_id, line: 0 }])
    }

    /// A new location, for one call without the others that share its address.
    pub fn call(&mut self, call: CallId) -> u64 {
        let call = &self.selection.profile.calls[call];
        let (line, mapping_id) = (self.line(call), self.mapping(call.module));
        self.add_location(mapping_id, 0, vec![line])
    }

    fn add_location(&mut self, mapping_id: u64, offset: u64, line: Vec<Line>) -> u64 {
        let id = self.message.location.len() as u64 + 1;
        let address = (mapping_id << MODULE_BITS) + offset % (1 << MODULE_BITS);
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

    /// `texts` are the name, the mangled name and the file.
    fn function(&mut self, texts: [Option<&str>; 3]) -> u64 {
        let key @ [name, system_name, filename] =
            texts.map(|text| self.strings.add(text.unwrap_or_default()));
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
        let module = module.map(|module| &self.selection.trace.modules[module]);
        // Without these flags, pprof looks the names up again in whatever file has that path now.
        let mapping = Mapping {
            id,
            memory_start: id << MODULE_BITS,
            memory_limit: (id + 1) << MODULE_BITS,
            filename: self.strings.add(module.map_or("[no module]", |module| &module.path)),
            build_id: module.map_or(0, |module| self.strings.add(&hex::encode(&module.build_id))),
            has_functions: true,
            has_filenames: true,
            has_line_numbers: true,
            has_inline_frames: true,
        };
        self.message.mapping.push(mapping);
        id
    }
}
