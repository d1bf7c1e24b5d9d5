//! What the dynamic loader has loaded, read from its own structures.
//!
//! `dlsym` allocates and clears `dlerror`, and `dl_iterate_phdr` takes a lock that the program may
//! hold, so neither can be called from a hook. Walking the list without the loader's lock is safe
//! inside the critical section: the loader frees an entry through our hook, which waits.
//! For musl's list, see [`musl`].

pub mod aliases;
mod image;
pub mod musl;
mod musl_malloc;
pub mod next;
mod object;
pub mod operators;
pub mod redirect;
mod redirected;
mod relocations;
mod rtld;
mod symbols;
mod writable;

pub use image::Image;
pub use object::{Object, has_other_namespace, objects};
pub use rtld::{find_loader, holds_lock, is_loader_code};
