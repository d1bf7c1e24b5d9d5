//! `strdup`, `__libc_malloc` and their kin, which jump where [`crate::loader::aliases`] has chosen.

use std::sync::atomic::Ordering::Relaxed;

use super::export::Detour;
use crate::loader::aliases::{ROUTES, with_aliases};
use crate::record::ensure_started;

macro_rules! export_aliases {
    ($($name:literal $index:literal $substitute:expr,)*) => {
        $(export_with_detour!($name, jump::<$index>);)*
    };
}

with_aliases!(export_aliases);

extern "C" fn jump<const INDEX: usize>() -> Detour {
    if ROUTES[INDEX].load(Relaxed) == 0 {
        ensure_started();
    }
    Detour::to(ROUTES[INDEX].load(Relaxed))
}
