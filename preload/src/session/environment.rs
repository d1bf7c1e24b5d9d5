//! Puts our two variables into a child's environment, or takes them out.
//!
//! This runs in `vfork` children, which may not allocate, and whose mappings stay in the parent.

use std::ffi::{CStr, c_char};
use std::ptr::null;
use std::slice;

use heaptrace_shared::{LIBRARY_NAME, session};

use super::identity::{current_session, identity};
use crate::sys::{self, Strings, local, strings, value_of, variable};

const PRELOAD: &str = "LD_PRELOAD";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Preload {
    Add,
    Remove,
}

/// The process's own environment, also before the C library has set `environ`.
pub fn environment() -> Strings {
    // SAFETY: the variable is read as `getenv` would.
    let current = unsafe { sys::environ };
    let is_too_early = current.is_null() && sys::epoch() == 0 && current_session().is_none();
    if is_too_early { sys::first_environment() } else { current }
}

/// Room for an environment that is too large for the stack. The thread keeps it for its next child.
fn large_space(words: usize) -> Option<&'static mut [usize]> {
    let space = &local().environment_space;
    if space.get().1 < words {
        space.set((sys::map(2 * words * size_of::<usize>())?.cast(), 2 * words));
    }
    // SAFETY: the mapping is that long, and this thread starts one child at a time.
    Some(unsafe { slice::from_raw_parts_mut(space.get().0, words) })
}

/// Calls `work` with `original` or an adjusted copy.
pub fn with_environment<R>(
    original: Strings,
    preload: Preload,
    work: impl FnOnce(Strings) -> R,
) -> R {
    let Some(count) = words_needed(original, preload) else { return work(original) };
    let mut small = [0; 256];
    let space = small.get_mut(..count).or_else(|| large_space(count));
    work(space.map_or(original, |space| adjust(original, preload, space)))
}

/// Adjusts the process's own environment, for the functions that take no other.
pub fn adjust_own_environment(preload: Preload) {
    let original = environment();
    if let Some(count) = words_needed(original, preload)
        && let Some(space) = sys::map(count * size_of::<usize>())
    {
        // SAFETY: the mapping is that long and is never freed, as another thread may be reading it.
        unsafe {
            let space = slice::from_raw_parts_mut(space.cast(), count);
            sys::environ = adjust(original, preload, space);
        }
    }
}

fn libraries(environment: Strings) -> impl Iterator<Item = &'static [u8]> + Clone {
    let list = variable(environment, PRELOAD).unwrap_or_default();
    list.split(|byte| b" :".contains(byte)).filter(|library| !library.is_empty())
}

fn is_ours(library: &[u8]) -> bool {
    let name = |path| <[u8]>::rsplit(path, |&byte| byte == b'/').next();
    [name(identity().library().to_bytes()), Some(LIBRARY_NAME.as_bytes())].contains(&name(library))
}

/// How much space the adjusted copy takes, if one is needed.
fn words_needed(environment: Strings, preload: Preload) -> Option<usize> {
    let library = identity().library().to_bytes();
    let mut ours = libraries(environment).filter(|library| is_ours(library));
    let fine = match preload {
        Preload::Add => {
            ours.eq([library])
                && strings(environment).any(|entry| entry == identity().session_entry())
        }
        Preload::Remove => {
            ours.next().is_none() && variable(environment, session::VARIABLE).is_none()
        }
    };
    let text =
        PRELOAD.len() + library.len() + variable(environment, PRELOAD).map_or(0, <[u8]>::len) + 3;
    (!fine).then(|| strings(environment).count() + 3 + text.div_ceil(size_of::<usize>()))
}

fn adjust(environment: Strings, preload: Preload, space: &mut [usize]) -> Strings {
    let (pointers, text) = space.split_at_mut((strings(environment).count() + 3).min(space.len()));
    // SAFETY: any word may be written as bytes.
    let (_, text, _) = unsafe { text.align_to_mut::<u8>() };
    let adds = preload == Preload::Add;
    let others = libraries(environment).filter(|library| !is_ours(library));
    let list = adds.then(|| identity().library().to_bytes()).into_iter().chain(others);
    let separators = std::iter::once(b"=").chain(std::iter::repeat(b":"));
    let value = separators
        .zip(list.clone())
        .flat_map(|(separator, library)| separator.iter().chain(library));
    for (cell, &byte) in text.iter_mut().zip(PRELOAD.as_bytes().iter().chain(value).chain(&[0])) {
        *cell = byte;
    }

    let defines = |entry, name| value_of(entry, name).is_some();
    let entries = strings(environment)
        .filter(|entry| !defines(entry, PRELOAD) && !defines(entry, session::VARIABLE))
        .map(CStr::as_ptr)
        .chain((list.count() > 0).then_some(text.as_ptr().cast::<c_char>()))
        .chain(adds.then(|| identity().session_entry().as_ptr()))
        .chain([null()]);
    for (cell, entry) in pointers.iter_mut().zip(entries) {
        *cell = entry as usize;
    }
    pointers.as_ptr().cast()
}
