//! Picks the modules that may have an allocator inside them, and patches those that do.

use std::slice;

use heaptrace_shared::layout::mode;
use heaptrace_shared::patch::{self, AREA_BYTES, JUMP_BYTES, Slot, Unpatched, answer};

use super::areas::{self, Reservation};
use super::code::CodeWriter;
use super::{executable, request};
use crate::loader::{Image, Object, next, objects};
use crate::session::sandbox::{self, Work};
use crate::session::{self, current_session, obstacles};
use crate::sys::{self, CriticalSection};

/// Asking the collector makes the program wait, so most modules are ruled out here. The collector's
/// `patching::Binary::open` has the same rule, for a file. `has_symbol` searches the executable's.
fn candidate(object: &'static Object, has_symbol: fn(&[u8]) -> bool) -> Option<Image> {
    let is_possible = cfg!(target_arch = "x86_64") && !object.is_own() && !object.is_c_library();
    let image = is_possible.then(|| Image::of(object)).flatten()?;
    // Every allocator that we know has caches for each thread, and gives memory back in this way.
    let has_signs = image.segments(libc::PT_TLS).next().is_some() && object.imports("madvise");
    // Without a shared C++ runtime, nothing makes the linker export an `operator new`.
    let has_own = || {
        ["malloc", "_Znwm", "_Znam"].into_iter().any(|name| object.symbol(name).is_some())
            || (!object.imports("_Znwm") && has_symbol(b"_Znwm\0"))
    };
    (has_signs || (object.is_executable() && has_own())).then_some(image)
}

/// For the objects that the program starts with.
pub fn at_start(section: CriticalSection) {
    if session::mode() != mode::OFF {
        objects()
            .filter_map(|it| candidate(it, executable::has_symbol))
            .for_each(|image| patch_or_note(section, &image, false));
        let first = next::before_us().find(|it| it.symbol("malloc").is_some());
        if next::bypassed() && !first.is_some_and(|it| areas::has_area(section, it)) {
            obstacles::note_unpatched(Unpatched::Unknown);
        }
        pass_calls_silently(section);
    }
}

/// For an object that the loader has just mapped.
pub fn on_load(section: CriticalSection, object: &'static Object) {
    areas::release_unloaded(section, Some(object));
    if session::mode() != mode::OFF
        && !areas::has_area(section, object)
        && let Some(image) = candidate(object, executable::has_symbol)
    {
        // Under musl we learn of it only after its constructors have run.
        patch_or_note(section, &image, !sys::is_musl());
    }
}

/// Gives each module that may need one an area, for the tracer to fill.
pub fn reserve_for_tracer(section: CriticalSection) {
    areas::release_unloaded(section, None);
    for image in objects()
        .filter(|it| !areas::has_area(section, it))
        .filter_map(|it| candidate(it, |_| true))
    {
        Reservation::near(&image).and_then(|it| it.into_area(section));
    }
}

/// An exported hook has dealt with its call already, so the function's own hook must not do so again.
pub fn pass_calls_silently(section: CriticalSection) {
    for slot in areas::all(section).flat_map(patch::slots) {
        next::replace(slot.function as usize, slot.silent_stub as usize);
    }
}

fn patch_or_note(section: CriticalSection, image: &Image, is_new: bool) {
    const LENGTH: usize = 1 + AREA_BYTES;
    let Some(buffer) = sys::map(LENGTH) else {
        return obstacles::note_unpatched(Unpatched::NoRoom);
    };
    // SAFETY: the mapping is that long, and ours until it is unmapped.
    unsafe {
        let bytes = slice::from_raw_parts_mut(buffer.cast(), LENGTH);
        if let Err(cause) = patch_module(section, image, is_new, bytes) {
            obstacles::note_unpatched(cause);
        }
        _ = rustix::mm::munmap(buffer, LENGTH);
    }
}

fn patch_module(
    section: CriticalSection,
    image: &Image,
    is_new: bool,
    buffer: &mut [u8],
) -> Result<(), Unpatched> {
    let session = current_session().filter(|_| sandbox::allows(Work::FollowChildren));
    let session = session.ok_or(Unpatched::Forbidden)?;
    let reservation = Reservation::near(image).ok_or(Unpatched::NoRoom)?;
    let length = request::ask(session, (image, reservation.0), is_new, buffer);
    let contents = &buffer[1..length.ok_or(Unpatched::NoAnswer)?];
    let writer = match buffer[0] {
        answer::NO_ALLOCATOR => return Ok(()),
        answer::AREA => CodeWriter::new(false),
        answer::AREA_MAY_PROTECT => CodeWriter::new(true),
        other => return Err(Unpatched::from_byte(other).unwrap_or(Unpatched::NoAnswer)),
    };
    let is_as_in_file = |slot: Slot| {
        let code = image.bytes_from(slot.place as usize).unwrap_or_default();
        sys::is_readable(slot.place as usize & !7) && code.starts_with(slot.original())
    };
    patch::slots(contents).all(is_as_in_file).then_some(()).ok_or(Unpatched::Changed)?;
    let area = reservation.into_area(section).ok_or(Unpatched::Forbidden)?;
    // SAFETY: no thread is inside the module, as the collector has checked. The jumps lead to the
    // area, which does what the bytes under them did.
    unsafe {
        writer.write(area, contents).then_some(()).ok_or(Unpatched::Forbidden)?;
        if patch::slots(contents).all(|slot| writer.write(slot.place as usize, &slot.jump)) {
            return Ok(());
        }
        // With only some hooks, freed blocks would look live.
        for slot in patch::slots(contents) {
            writer.write(slot.place as usize, &slot.original[..JUMP_BYTES]);
        }
    }
    Err(Unpatched::Forbidden)
}
