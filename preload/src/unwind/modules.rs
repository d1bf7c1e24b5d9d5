//! The modules that have shown up on a stack. The collector hears of each before any rule of it is
//! cached, and so before any stack through it is recorded.

use std::ffi::CString;
use std::ops::Range;

use heaptrace_shared::event::{ModuleEvent, byte_payload};

use super::{cache, table};
use crate::arch::Rule;
use crate::exclusive::exclusive;
use crate::loader::{self, Image};
use crate::output::Output;
use crate::process::{self, header, identity};
use crate::sys;

const NT_GNU_BUILD_ID: u32 = 3;
/// Past this many, one is forgotten to make room, and is announced again when it next shows up.
const CAPACITY: usize = 2048;

struct Module {
    /// The address of the loader's entry.
    object: usize,
    range: Range<usize>,
    announced: bool,
}

/// All zeros is empty.
pub struct Modules {
    count: usize,
    list: [Module; CAPACITY],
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
        if self.position(object).is_none() {
            if self.count == CAPACITY {
                self.forget_object(self.list[address % CAPACITY].object);
            }
            self.list[self.count] = Module { object, range: image.range(), announced: false };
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
        if let Some(index) = self.position(object) {
            cache::forget_rules(self.list[index].range.clone());
            self.count -= 1;
            self.list.swap(index, self.count);
            process::refresh_threads();
        }
    }

    /// For when libraries may have been unloaded unseen.
    pub fn forget_all(&mut self) {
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
                && !write_module(&image, output)
            {
                process::refresh_threads();
                return false;
            }
            module.announced = true;
        }
        true
    }
}

/// Asks the kernel which file a relative name meant, as the working directory may have changed
/// since. Returns the length of the path.
fn mapped_path(image: &Image, path: &mut [u8]) -> Option<usize> {
    image.object.name().first().filter(|&&first| first != b'/')?;
    let (segment, page) = (image.segments(libc::PT_LOAD).next()?, sys::page_size());
    let (start, end) = (segment.start / page * page, segment.end.next_multiple_of(page));
    let link = CString::new(format!("/proc/self/map_files/{start:x}-{end:x}")).ok()?;
    rustix::fs::readlinkat_raw(rustix::fs::CWD, link.as_c_str(), path).ok()
}

fn write_module(image: &Image, output: &mut Output) -> bool {
    const MAX_BUILD_ID: usize = u8::MAX as usize;
    let build_id = image
        .note(b"GNU\0", NT_GNU_BUILD_ID)
        .filter(|id| id.len() <= MAX_BUILD_ID)
        .unwrap_or_default();
    let mut payload = [0; MAX_BUILD_ID + libc::PATH_MAX as usize];
    let (id, path) = payload.split_at_mut(build_id.len());
    id.copy_from_slice(build_id);
    let length = build_id.len()
        + mapped_path(image, path)
            .unwrap_or_else(|| identity().path_of(image.object, path).count_bytes());
    let event = ModuleEvent {
        start: image.range().start as u64,
        length: image.range().len() as u64,
        bias: image.object.bias as u64,
        build_id_length: build_id.len() as u8,
        own: image.object.is_own(),
    };
    let written = output.long(event.head(), byte_payload(&payload[..length]));
    // The collector must open the file before the program can delete it.
    header().ring_bell();
    written
}
