//! The functions that start programs. Each gets the library into the new program where that can
//! work, keeps it out where it would do harm, and tells the collector what to expect.
//!
//! All of this must be safe in a `vfork` child: no lock, no allocation and little stack.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::io::Write;

use heaptrace_shared::layout::mode;
use heaptrace_shared::mailbox::ExecMessage;
use heaptrace_shared::program::{self, Obstacle};

use super::export::Detour;
use crate::loader::next::{self, Next, call_address, call_next};
use crate::record::ensure_started;
use crate::session::environment::{Preload, adjust_own_environment, environment, with_environment};
use crate::session::sandbox::{self, Work};
use crate::session::{self, current_session, header, identity, launch};
use crate::sys::{self, Strings, strings, variable};

/// How a call names its program.
#[derive(Clone, Copy)]
pub enum Program {
    Path(*const c_char),
    Searched(*const c_char),
    /// Relative to a descriptor, or with an empty path the descriptor itself.
    At(c_int, *const c_char),
}

impl Program {
    /// `None` if there is no such program, or its path is too long for `buffer`.
    fn path(self, buffer: &mut [u8]) -> Option<&CStr> {
        let (Self::Path(name) | Self::Searched(name) | Self::At(_, name)) = self;
        // A bad pointer is for the kernel to refuse.
        sys::is_readable(name as usize & !7).then_some(())?;
        // SAFETY: the program passed it as a path.
        let name = unsafe { CStr::from_ptr(name) }.to_bytes();
        let path = match self {
            Self::Searched(_) => {
                return program::search(name, variable(environment(), "PATH"), buffer);
            }
            Self::At(folder, _) if folder != libc::AT_FDCWD && !name.starts_with(b"/") => {
                let mut number = [0; 12];
                write!(&mut number[..], "{folder}").ok()?;
                let number = CStr::from_bytes_until_nul(&number).ok()?.to_bytes();
                let slash: &[u8] = if name.is_empty() { b"" } else { b"/" };
                program::join(&[b"/proc/self/fd/", number, slash, name], buffer)
            }
            _ => program::join(&[name], buffer),
        };
        path.filter(|path| program::is_executable(path))
    }
}

/// What to do about one program.
struct Plan<'a> {
    /// `None` leaves the environment alone.
    preload: Option<Preload>,
    message: Option<(ExecMessage, &'a CStr)>,
}

impl<'a> Plan<'a> {
    fn new(program: Program, in_child: bool, buffer: &'a mut [u8]) -> Self {
        ensure_started();
        let Some(session) = current_session() else {
            // Each descendant would only fail in the same way, and say so again.
            return Self {
                preload: launch::has_no_collector().then_some(Preload::Remove),
                message: None,
            };
        };
        if session::mode() == mode::OFF
            || !sandbox::allows(Work::FollowChildren)
            || (!session.children && (in_child || !sys::owns_memory()))
        {
            return Self { preload: Some(Preload::Remove), message: None };
        }
        let path = program.path(buffer);
        // This asks as the real user and without capabilities, which is how `exec` leaves a process.
        let obstacle = match rustix::fs::access(identity().library(), rustix::fs::Access::READ_OK) {
            Ok(()) => path.and_then(program::obstacle),
            Err(_) => Some(Obstacle::LibraryUnreadable),
        };
        let adds = obstacle.is_none_or(Obstacle::tolerates_preload);
        let message = ExecMessage { stamp: session.clock.now(), pid: 0, failed: false, obstacle };
        Self {
            preload: Some(if adds { Preload::Add } else { Preload::Remove }),
            message: path.map(|path| (message, path)),
        }
    }

    fn run(&self, environment: Strings, call: impl FnOnce(Strings) -> c_int) -> c_int {
        match self.preload {
            Some(preload) => with_environment(environment, preload, call),
            None => call(environment),
        }
    }

    /// Returns whether the collector will get the message.
    fn post(&self, pid: impl FnOnce() -> u32, failed: bool) -> bool {
        let Some((message, path)) = self.message else { return false };
        let posted = header().post(ExecMessage { pid: pid(), failed, ..message }, path.to_bytes());
        // A program that connects wakes the collector itself.
        if failed || message.obstacle.is_some() {
            header().wake_collector();
        }
        posted
    }
}

const PATH_BYTES: usize = 512;

#[inline(never)]
pub fn exec(program: Program, environment: Strings, call: impl FnOnce(Strings) -> c_int) -> c_int {
    let mut buffer = [0; PATH_BYTES];
    let plan = Plan::new(program, false, &mut buffer);
    let announced = plan.post(sys::pid, false);
    let result = plan.run(environment, call);
    if announced {
        plan.post(sys::pid, true);
    }
    result
}

macro_rules! executors {
    ($($name:ident($first:ident: $type:ty) = $next:ident, $program:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($first: $type, arguments: Strings, environment: Strings) -> c_int {
            // SAFETY: it is the program's call, passed on.
            let call = |it: Strings| unsafe { call_next!($next($first, arguments, it) -> c_int) };
            exec($program, environment, call)
        }
    )*};
}

executors! {
    execve(path: *const c_char) = EXECVE, Program::Path(path);
    execvpe(name: *const c_char) = EXECVPE, Program::Searched(name);
    fexecve(file: c_int) = FEXECVE, Program::At(file, c"".as_ptr());
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execveat(
    folder: c_int,
    path: *const c_char,
    arguments: Strings,
    environment: Strings,
    flags: c_int,
) -> c_int {
    // SAFETY: it is the program's call, passed on to our own `syscall`. glibc's function, which
    // came with 2.34, does no more.
    unsafe {
        libc::syscall(libc::SYS_execveat, folder, path, arguments, environment, flags) as c_int
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execv(path: *const c_char, arguments: Strings) -> c_int {
    // SAFETY: it is the program's call, passed on.
    unsafe { execve(path, arguments, environment()) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execvp(name: *const c_char, arguments: Strings) -> c_int {
    // SAFETY: it is the program's call, passed on.
    unsafe { execvpe(name, arguments, environment()) }
}

export_with_list!("execl", execv);
export_with_list!("execlp", execvp);
export_with_list!("execle", execle);

unsafe extern "C" fn execle(path: *const c_char, arguments: Strings) -> c_int {
    // SAFETY: the environment follows the null pointer that ends the arguments.
    unsafe { execve(path, arguments, *arguments.add(strings(arguments).count() + 1).cast()) }
}

/// Each function stores a handle of the child, from which `$pid_of` gets its pid.
macro_rules! spawners {
    ($($name:ident = $next:ident, $program:ident, $pid_of:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            child: *mut c_int,
            path: *const c_char,
            actions: *const c_void,
            attributes: *const c_void,
            arguments: Strings,
            environment: Strings,
        ) -> c_int {
            let mut buffer = [0; PATH_BYTES];
            let plan = Plan::new(Program::$program(path), true, &mut buffer);
            // Where glibc lacks it, only a caller that found ours before it was hidden gets here.
            let real @ 1.. = next::$next.address() else { return libc::ENOSYS };
            let mut own_pid = 0;
            let is_pid = stringify!($name).starts_with("posix");
            let child = if child.is_null() && is_pid { &raw mut own_pid } else { child };
            // SAFETY: it is the program's call, passed on.
            let error = plan.run(environment, |it| unsafe {
                call_address!(real, (child, path, actions, attributes, arguments, it) -> c_int)
            });
            if error == 0 {
                // SAFETY: the call has filled it in.
                plan.post(|| unsafe { child.as_ref() }.copied().and_then($pid_of).unwrap_or(0), false);
            }
            error
        }
    )*};
}

spawners! {
    posix_spawn = POSIX_SPAWN, Path, |pid| Some(pid as u32);
    posix_spawnp = POSIX_SPAWNP, Searched, |pid| Some(pid as u32);
    pidfd_spawn = PIDFD_SPAWN, Path, program::pid_of;
    pidfd_spawnp = PIDFD_SPAWNP, Searched, program::pid_of;
}

export_with_detour!("system", system);
export_with_detour!("popen", popen);

extern "C" fn system() -> Detour {
    shell(&next::SYSTEM)
}

extern "C" fn popen() -> Detour {
    shell(&next::POPEN)
}

/// glibc starts the shell by an internal call, with the process's own environment.
fn shell(function: &Next) -> Detour {
    let mut buffer = [0; 8];
    let plan = Plan::new(Program::Path(c"/bin/sh".as_ptr()), true, &mut buffer);
    if let Some(preload) = plan.preload {
        adjust_own_environment(preload);
    }
    plan.post(|| 0, false);
    Detour::to(function.address())
}
