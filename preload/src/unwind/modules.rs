//! The segments of modules that have shown up on a stack. The collector hears of each before any
//! rule of it is cached, and so before any stack through it is recorded.

use std::ops::Range;

use heaptrace_shared::event::{FileStamp, ModuleEvent, byte_payload};

use super::files::{Files, PATH_MAX, mapped_path};
use super::{cache, table};
use crate::arch::Rule;
use crate::exclusive::exclusive;
use crate::loader::{self, Image};
use crate::output::Output;
use crate::process::{self, header, identity};
use crate::sys;

/// Past this many, one is forgotten to make room, and is announced again when it next shows up.
const CAPACITY: usize = 2048;

struct Segment {
    /// The address of the loader's entry.
    object: usize,
    range: Range<usize>,
    announced: bool,
}

/// All zeros is empty.
pub struct Modules {
    count: usize,
    list: [Segment; CAPACITY],
    pub(super) files: Files,
}

/// The rule for a return address that is not in the cache. `None` if its module could
/// not be announced.
#[inline(never)]
pub fn find_rule(address: usize, output: &mut Output) -> Option<Rule> {
    exclusive(|state| {
        let rule = state.modules.derive_rule(address, output)?;
        if rule != Rule::INVALID {
            cache::insert(address, rule);
        }
        Some(rule)
    })
}

impl Modules {
    fn derive_rule(&mut self, address: usize, output: &mut Output) -> Option<Rule> {
        let pc = address.wrapping_sub(1);
        let Some(image) = Image::at(pc) else {
            let guess = if sys::is_readable(pc & !7) { Rule::GENERATED } else { Rule::INVALID };
            return Some(Rule::for_code(address).unwrap_or(guess));
        };
        let object = std::ptr::from_ref(image.object) as usize;
        let range = image.segment_at(pc)?;
        if !self.list[..self.count].iter().any(|it| it.object == object && it.range == range) {
            if self.count == CAPACITY {
                self.forget_object(self.list[address % CAPACITY].object);
            }
            self.list[self.count] = Segment { object, range, announced: false };
            self.count += 1;
            crate::sampler::watch(object);
            self.announce(output).then_some(())?;
        }
        // The loader's entry point, which calls the constructors, has no table in some versions.
        let without_table =
            if loader::is_loader_code(pc) { Rule::OUTERMOST } else { Rule::GUESSED };
        let rule = Rule::for_code(address).or_else(|| table::rule(&image, address));
        Some(rule.unwrap_or(without_table))
    }

    fn position(&self, object: usize) -> Option<usize> {
        self.list[..self.count].iter().position(|module| module.object == object)
    }

    /// Forgets the module whose loader entry is at `object`, if there is one.
    pub fn forget_object(&mut self, object: usize) {
        while let Some(index) = self.position(object) {
            cache::forget_rules(self.list[index].range.clone());
            self.count -= 1;
            self.list.swap(index, self.count);
            process::refresh_threads();
        }
    }

    /// For when libraries may have been unloaded unseen.
    pub fn forget_all(&mut self) {
        self.files.forget_all();
        if std::mem::take(&mut self.count) > 0 {
            cache::forget_rules(0..usize::MAX);
        }
    }

    /// A new connection knows of no module.
    pub fn announce_again(&mut self) {
        for module in &mut self.list[..self.count] {
            module.announced = false;
        }
    }

    /// Tells the collector of the modules that it does not know. False if the ring had no room.
    pub fn announce(&mut self, output: &mut Output) -> bool {
        if crate::thread::is_retired() {
            process::refresh_threads();
            return false;
        }
        for module in self.list[..self.count].iter_mut().filter(|module| !module.announced) {
            if let Some(image) = Image::at(module.range.start)
                && !write_module(&image, &module.range, &self.files, output)
            {
                process::refresh_threads();
                return false;
            }
            module.announced = true;
        }
        true
    }
}

fn write_module(image: &Image, segment: &Range<usize>, files: &Files, output: &mut Output) -> bool {
    let build_id = image.build_id().unwrap_or_default();
    let stamp = FileStamp::to_bytes(build_id.is_empty().then(|| files.stamp(image)).flatten());
    let mut payload = [0; FileStamp::BYTES + u8::MAX as usize + PATH_MAX];
    let (head, path) = payload.split_at_mut(stamp.len() + build_id.len());
    head.iter_mut().zip(stamp.iter().chain(build_id)).for_each(|(to, &byte)| *to = byte);
    // The working directory may have changed since a relative name was used, and a descriptor's
    // name means nothing elsewhere.
    let name = image.object.name();
    let is_fleeting = name.first().is_some_and(|&first| first != b'/')
        || [&b"/proc/"[..], b"/dev/fd/"].iter().any(|it| name.starts_with(it));
    let mapped = is_fleeting.then(|| mapped_path(image, path).map(|it| it.count_bytes())).flatten();
    let length =
        head.len() + mapped.unwrap_or_else(|| identity().path_of(image.object, path).count_bytes());
    let event = ModuleEvent {
        start: segment.start as u64,
        length: segment.len() as u64,
        bias: image.object.bias as u64,
        build_id_length: build_id.len() as u8,
        own: image.object.is_own(),
    };
    let written = output.long(event.head(), byte_payload(&payload[..length]));
    // The collector must open the file before the program can delete it.
    header().wake_collector();
    written
}
