//! The segments of modules that have shown up on a stack. Each is announced to the collector before
//! any rule of it is cached, and so before any stack through it is recorded.

use std::ops::Range;

use heaptrace_shared::event::{FRAME_GENERATED, FileStamp, ModuleEvent, byte_payload};

use super::files::{self, mapped_path};
use super::rule::Rule;
use super::{cache, table};
use crate::loader::{self, Image};
use crate::session::{Output, header, identity, sampled};
use crate::sys::{self, CriticalSection, Guarded, PATH_MAX, critical_section};

/// Past this many, one is forgotten to make room, and is announced again when it next shows up.
const CAPACITY: usize = 2048;

struct Segment {
    /// Its [`Object::id`](loader::Object::id).
    object: usize,
    range: Range<usize>,
    announced: bool,
}

struct Modules {
    count: usize,
    list: [Segment; CAPACITY],
}

fn with_modules<R>(section: CriticalSection, work: impl FnOnce(&mut Modules) -> R) -> R {
    // SAFETY: zeros are an empty list, and its users below do not call each other.
    static MODULES: Guarded<Modules> = unsafe { Guarded::zeroed() };
    if MODULES.is_torn(section) {
        cache::forget_rules(0..usize::MAX);
    }
    MODULES.with(section, work)
}

/// The rule for a return address, or for the address of a frame that a signal has interrupted. `None`
/// if its module could not be announced.
#[inline(always)]
pub(super) fn find_rule(address: usize, is_interrupted: bool, output: &mut Output) -> Option<Rule> {
    cache::find(address).or_else(|| {
        critical_section(|section| {
            let rule = with_modules(section, |it| {
                it.derive_rule(section, address, is_interrupted, output)
            })?;
            if rule != Rule::INVALID {
                cache::insert(address, rule);
            }
            Some(rule)
        })
    })
}

/// Forgets the module with this [`Object::id`](loader::Object::id), if there is one.
pub fn forget(section: CriticalSection, object: usize) {
    with_modules(section, |modules| modules.forget(object));
}

/// For when libraries may have been unloaded unseen.
pub fn forget_all(section: CriticalSection) {
    files::forget_all(section);
    with_modules(section, |modules| {
        if std::mem::take(&mut modules.count) > 0 {
            cache::forget_rules(0..usize::MAX);
        }
    });
}

/// A new connection knows of no module.
pub fn announce_again(section: CriticalSection) {
    with_modules(section, |it| it.list[..it.count].iter_mut().for_each(|it| it.announced = false));
}

/// Tells the collector of the modules that it does not know. False if the ring had no room.
pub fn announce(section: CriticalSection, output: &mut Output) -> bool {
    with_modules(section, |modules| modules.announce(section, output))
}

impl Modules {
    fn derive_rule(
        &mut self,
        section: CriticalSection,
        address: usize,
        #[cfg_attr(target_arch = "aarch64", expect(unused_variables))] is_interrupted: bool,
        output: &mut Output,
    ) -> Option<Rule> {
        let pc = address.wrapping_sub(1);
        if sys::is_musl() {
            loader::musl::note_running(pc);
        }
        let Some(image) = Image::at(pc) else {
            let generated = Rule::GUESSED.with_frame_flag(FRAME_GENERATED);
            let guess = if sys::is_readable(pc & !7) { generated } else { Rule::INVALID };
            return Some(Rule::for_code(address).unwrap_or(guess));
        };
        let object = image.object.id();
        let range = image.segment_at(pc)?;
        if !self.list[..self.count].iter().any(|it| it.object == object && it.range == range) {
            if self.count == CAPACITY {
                self.forget(self.list[address % CAPACITY].object);
            }
            self.list[self.count] = Segment { object, range, announced: false };
            self.count += 1;
            // The loader frees this address as it unloads the module, and our hook must see that.
            sampled::watch(object);
            self.announce(section, output).then_some(())?;
        }
        // The loader's entry point, which calls the constructors, has no table in some versions.
        let without_table =
            if loader::is_loader_code(pc) { Rule::OUTERMOST } else { Rule::GUESSED };
        let rule = Rule::for_code(address).or_else(|| table::rule(section, &image, address));
        #[cfg(target_arch = "x86_64")]
        if rule.is_none() && sys::is_musl() && image.object.is_c_library() {
            let rule = super::musl::rule(&image, address, is_interrupted);
            return Some(rule.unwrap_or(Rule::UNREADABLE));
        }
        Some(rule.unwrap_or(without_table))
    }

    fn forget(&mut self, object: usize) {
        while let Some(index) = self.list[..self.count].iter().position(|it| it.object == object) {
            cache::forget_rules(self.list[index].range.clone());
            self.count -= 1;
            self.list.swap(index, self.count);
            sys::next_epoch();
        }
    }

    fn announce(&mut self, section: CriticalSection, output: &mut Output) -> bool {
        if output.is_retired() {
            sys::next_epoch();
            return false;
        }
        for module in self.list[..self.count].iter_mut().filter(|module| !module.announced) {
            if let Some(image) = Image::at(module.range.start)
                && !write_module(section, &image, &module.range, output)
            {
                sys::next_epoch();
                return false;
            }
            module.announced = true;
        }
        true
    }
}

fn write_module(
    section: CriticalSection,
    image: &Image,
    segment: &Range<usize>,
    output: &mut Output,
) -> bool {
    let build_id = image.build_id().unwrap_or_default();
    let stamp =
        FileStamp::to_bytes(build_id.is_empty().then(|| files::stamp(section, image)).flatten());
    let mut payload = [0; FileStamp::BYTES + u8::MAX as usize + PATH_MAX];
    let (head, path) = payload.split_at_mut(stamp.len() + build_id.len());
    head.iter_mut().zip(stamp.iter().chain(build_id)).for_each(|(to, &byte)| *to = byte);
    // The working directory may have changed since a relative name was used, and a descriptor's
    // name means nothing elsewhere.
    let name = image.object.name();
    let is_fleeting = !image.object.is_executable()
        && (name.first().is_some_and(|&first| first != b'/')
            || [&b"/proc/"[..], b"/dev/fd/"].iter().any(|it| name.starts_with(it)));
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
