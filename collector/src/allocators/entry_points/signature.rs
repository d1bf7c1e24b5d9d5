//! Short ways to write a [`Signature`]. Each takes the indexes of arguments.

use heaptrace_shared::patch::{ABSENT, Signature, form};

pub const fn plain(form: u8) -> Signature {
    Signature { form, block: ABSENT, size: ABSENT, count: ABSENT, unit_shift: 0, uses_stack: 0 }
}

pub const fn on_block(form: u8, block: u8) -> Signature {
    Signature { block, ..plain(form) }
}

pub const fn sized(form: u8, block: u8, size: u8) -> Signature {
    Signature { size, ..on_block(form, block) }
}

/// The count comes before the size.
pub const fn counted(form: u8, block: u8, count: u8) -> Signature {
    Signature { count, ..sized(form, block, count + 1) }
}

pub const fn allocate(size: u8) -> Signature {
    sized(form::ALLOCATE, ABSENT, size)
}

pub const FREE: Signature = on_block(form::FREE, 0);
pub const REALLOCATE: Signature = sized(form::REALLOCATE, 0, 1);
