//! What a process image learns once and its forks inherit: its own paths and its session.

use std::cell::UnsafeCell;
use std::ffi::{CStr, c_char};

use heaptrace_shared::program;
use heaptrace_shared::session::{self, Hello, Session};

use crate::loader;
use crate::sys::{self, PATH_MAX, arguments, strings};

const COMMAND_BYTES: usize = Hello::MAX_MESSAGE - Hello::LENGTH - PATH_MAX;

pub struct Identity {
    /// Meaningless while `session_entry` is empty.
    session: Session,
    /// `HEAPTRACE_SESSION=...`, for children.
    session_entry: [u8; 256],
    library: [u8; PATH_MAX],
    /// Where the library starts and ends in memory.
    pub library_bounds: [u64; 2],
    executable: [u8; PATH_MAX],
    /// The arguments, each ended by a zero. A copy, as programs overwrite them to set a title.
    command: [u8; COMMAND_BYTES],
    command_length: usize,
}

struct Shared(UnsafeCell<Identity>);

// SAFETY: it is written only inside the critical section while nothing is recorded. A hook left
// over from an earlier recording may read a mix of two sessions, and any such mix is valid.
unsafe impl Sync for Shared {}

// SAFETY: zeros are a valid Identity.
static IDENTITY: Shared = unsafe { std::mem::zeroed() };

#[inline(always)]
pub fn identity() -> &'static Identity {
    // SAFETY: see `Shared`.
    unsafe { &*IDENTITY.0.get() }
}

#[inline(always)]
pub fn current_session() -> Option<&'static Session> {
    (identity().session_entry[0] != 0).then_some(&identity().session)
}

fn text(bytes: &[u8]) -> &CStr {
    CStr::from_bytes_until_nul(bytes).unwrap_or_default()
}

impl Identity {
    pub fn session_entry(&self) -> &CStr {
        text(&self.session_entry)
    }

    pub fn library(&self) -> &CStr {
        text(&self.library)
    }

    pub fn executable(&self) -> &CStr {
        text(&self.executable)
    }

    pub fn command(&self) -> &[u8] {
        &self.command[..self.command_length]
    }

    /// The absolute path of a loaded object, if the working directory is still the one it was
    /// loaded from.
    pub fn path_of<'a>(&self, object: &loader::Object, buffer: &'a mut [u8]) -> &'a CStr {
        let name =
            if object.is_executable() { self.executable().to_bytes() } else { object.name() };
        // The vDSO has no file, and under musl no name.
        let name =
            if name.is_empty() && !object.is_executable() { b"linux-vdso.so.1" } else { name };
        if name.starts_with(b"/") || name.starts_with(b"linux-vdso") {
            return program::join(&[name], buffer).unwrap_or_default();
        }
        let mut folder = [0; PATH_MAX];
        // SAFETY: the kernel writes at most that many bytes.
        _ = unsafe { sys::syscall(libc::SYS_getcwd, [&raw mut folder as usize, PATH_MAX]) };
        let name = name.strip_prefix(b"./").unwrap_or(name);
        program::join(&[text(&folder).to_bytes(), b"/", name], buffer).unwrap_or_default()
    }
}

/// Fills in all but the session.
pub fn learn() {
    // SAFETY: see `Shared`.
    let identity = unsafe { &mut *IDENTITY.0.get() };
    // With no interpreter the loader was run by hand, and is what the kernel takes for the program.
    let [interpreter, mut typed] = [libc::AT_BASE, libc::AT_EXECFN].map(sys::aux_value);
    if let Some(executable) = loader::objects().next().filter(|_| sys::is_musl()) {
        typed = executable.name().as_ptr() as usize;
    }
    let link = &mut identity.executable[..PATH_MAX - 1];
    if (interpreter == 0
        || rustix::fs::readlinkat_raw(rustix::fs::CWD, c"/proc/self/exe", link).is_err())
        && typed != 0
    {
        // SAFETY: this entry is a C string.
        let typed = unsafe { CStr::from_ptr(typed as *const c_char) };
        program::join(&[typed.to_bytes()], &mut identity.executable);
    }
    let mut buffer = [0; PATH_MAX];
    if let Some(own) = loader::objects().find(|object| object.is_own()) {
        identity.path_of(own, &mut buffer);
        let range = loader::Image::at_bias(own).map(|image| image.range()).unwrap_or_default();
        identity.library_bounds = [range.start as u64, range.end as u64];
    }
    identity.library = buffer;
    let command = strings(arguments()).flat_map(CStr::to_bytes_with_nul);
    identity.command_length =
        identity.command.iter_mut().zip(command).map(|(cell, &byte)| *cell = byte).count();
}

/// The library was loaded into a running program, and its children can preload it from `path`.
pub fn rename_library(path: &CStr) {
    // SAFETY: see `Shared`.
    program::join(&[path.to_bytes()], unsafe { &mut (*IDENTITY.0.get()).library });
}

/// Adopts a session, unless it is of another version.
pub fn join(value: &[u8]) -> bool {
    // SAFETY: see `Shared`.
    let identity = unsafe { &mut *IDENTITY.0.get() };
    Session::parse(value).is_some_and(|session| {
        identity.session = session;
        program::join(&[session::VARIABLE.as_bytes(), b"=", value], &mut identity.session_entry)
            .is_some()
    })
}
