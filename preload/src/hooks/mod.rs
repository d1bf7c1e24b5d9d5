//! The functions that the library exports in place of the program's own.

mod aliases;
mod api;
mod environment;
mod exec;
mod exit;
mod hold;
mod lifecycle;
mod malloc;
mod mappings;
mod namespaces;
mod operators;
mod protection;
mod sanitizer;
mod signal_stack;
mod stale;
mod streams;
mod syscall;

pub use aliases::needs_no_redirection;
pub use environment::{EnvironmentSpace, Preload, adjust_own_environment, with_environment};
pub use exit::notice_exit_after_attach;
pub use namespaces::tell_of_namespaces;
pub use sanitizer::has_sanitizer;
pub use signal_stack::notice_signal_stack_after_attach;

use crate::loader::next;

/// Only a newer C library or an allocator has these. Programs look for them, and some define their own.
const OPTIONAL: [&str; 6] = [
    "pidfd_spawn",
    "pidfd_spawnp",
    "free_sized",
    "free_aligned_sized",
    "__libc_cfree",
    "__posix_memalign",
];

/// Keeps the program from finding a function in our library that it would not find without it.
pub fn withdraw_unbacked() {
    if next::is_preloaded() {
        let is_unbacked = |name: &&str| next::after_us().all(|it| it.symbol(name).is_none());
        crate::attach::withdraw(OPTIONAL.into_iter().filter(is_unbacked));
    }
}

/// Decides, once the next definitions are known, where the hooks with a choice pass calls on to.
pub fn choose_routes() {
    operators::choose_routes();
    aliases::choose_routes();
}

/// What an `export_with_detour!` entry does: jump to `target` unless it is 0, else return `result`.
#[repr(C)]
pub struct Detour {
    result: usize,
    target: usize,
}

impl Detour {
    pub fn to(target: usize) -> Self {
        Self { result: 0, target }
    }
}
