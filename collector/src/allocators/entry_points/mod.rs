//! The functions through which a program allocates and frees, and what each does with its arguments.

mod interface;
mod jemalloc;
mod mimalloc;
mod signature;
pub mod standard;
mod tcmalloc;

pub use interface::Interface;

/// The allocators that we can patch.
pub static INTERFACES: [&Interface; 3] =
    [&jemalloc::INTERFACE, &mimalloc::INTERFACE, &tcmalloc::INTERFACE];

/// Whether a function that an allocator exports under this name gets a hook.
pub fn is_patched(name: &str) -> bool {
    standard::signature(name).is_some()
        || INTERFACES.iter().any(|it| {
            it.usual_prefixes.iter().any(|prefix| it.signature_of(name, prefix).is_some())
        })
}
