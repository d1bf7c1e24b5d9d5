//! `syscall` and `prctl`, through which a program may exec, sandbox itself, name a thread or map
//! memory.

use std::ffi::{c_int, c_long};

use super::exec::{Program, exec};
use super::requests::{self, NO_SITE};
use crate::loader::next::{self, call_next};
use crate::record::ensure_started;
use crate::session::sandbox;
use crate::sys;

export_for_numbers!(
    "syscall",
    [
        libc::SYS_execve,
        libc::SYS_execveat,
        libc::SYS_prctl,
        libc::SYS_seccomp,
        libc::SYS_mmap,
        libc::SYS_munmap,
        libc::SYS_mremap
    ],
    next::SYSCALL,
    syscall
);

/// Gets the numbers above, and any other before the library has started.
unsafe extern "C" fn syscall(
    number: c_long,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
) -> c_long {
    // SAFETY: it is the program's call, passed on; the location of errno is the thread's own.
    let call = |arguments: [usize; 6]| unsafe {
        sys::syscall(number, arguments).map_or_else(
            |error| {
                *libc::__errno_location() = error;
                -1
            },
            |result| result as c_long,
        )
    };
    let unchanged = || call([a, b, c, d, e, f]);
    match number {
        libc::SYS_execve => {
            exec(Program::Path(a as _), c as _, |it| call([a, b, it as usize, 0, 0, 0]) as c_int)
                .into()
        }
        libc::SYS_execveat => {
            let program = Program::At(a as c_int, b as _);
            exec(program, d as _, |it| call([a, b, c, it as usize, e, 0]) as c_int).into()
        }
        libc::SYS_mmap => {
            let address = unchanged();
            requests::mapped(address as usize, b, d as c_int, NO_SITE);
            address
        }
        libc::SYS_munmap => {
            requests::unmapping(a, b);
            unchanged()
        }
        libc::SYS_mremap => requests::remap(a, b, c, || unchanged() as usize) as c_long,
        libc::SYS_prctl => control(a as c_int, b, c, unchanged),
        libc::SYS_seccomp => match a as u32 {
            libc::SECCOMP_SET_MODE_STRICT => sandbox::restrict(None, unchanged),
            libc::SECCOMP_SET_MODE_FILTER => sandbox::restrict(Some(c), unchanged),
            _ => unchanged(),
        },
        _ => unchanged(),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn prctl(option: c_int, a: usize, b: usize, c: usize, d: usize) -> c_int {
    // SAFETY: it is the program's call, passed on; integers travel alike with and without `...`.
    let call = || unsafe { call_next!(PRCTL(option, a, b, c, d) -> c_int) }.into();
    control(option, a, b, call) as c_int
}

fn control(option: c_int, a: usize, b: usize, call: impl FnOnce() -> c_long) -> c_long {
    ensure_started();
    match (option, a as u32) {
        (libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER) => sandbox::restrict(Some(b), call),
        (libc::PR_SET_SECCOMP, _) => sandbox::restrict(None, call),
        (libc::PR_SET_TSC, _) if a as c_int == libc::PR_TSC_SIGSEGV => {
            sandbox::restrict(None, call)
        }
        (libc::PR_SET_NAME, _) => {
            let result = call();
            sys::next_epoch();
            result
        }
        _ => call(),
    }
}
