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
