//! Leads calls to our hooks where the order of the libraries does not.
//!
//! Two things change for each function that we export. Its entry in the symbol table of the object
//! that defines it comes to point at the hook, so every later lookup finds us: lazy binding,
//! `dlsym`, and libraries loaded later, deep-bound or not, before their constructors run. And each
//! slot that the loader has already filled with the function's address gets the hook's.
//!
//! Either address works at any time, so other threads need not stop. All of this runs inside
//! [`exclusive`](crate::exclusive).

use std::ffi::CStr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use heaptrace_shared::attach::ENTRY;

use super::writable::replace;
use crate::loader::{self, Image, Object, next};
use crate::{hooks, sys};

const CAPACITY: usize = 128;
const LEFT_ALONE: [&str; 3] = [ENTRY, "dlopen", "__asan_default_options"];

/// For each function: its address, its hook's, and that of its symbol's value.
static TABLE: [[AtomicUsize; 3]; CAPACITY] =
    [const { [const { AtomicUsize::new(0) }; 3] }; CAPACITY];
static COUNT: AtomicUsize = AtomicUsize::new(0);
static LOOKUPS_FIND_US: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy)]
struct Function {
    real: usize,
    hook: usize,
    symbol_value: usize,
}

#[derive(Clone, Copy)]
enum Towards {
    Hook,
    Real,
}

impl Function {
    /// What a slot holds before and after.
    fn change(self, towards: Towards) -> (usize, usize) {
        match towards {
            Towards::Hook => (self.real, self.hook),
            Towards::Real => (self.hook, self.real),
        }
    }
}

fn functions() -> impl Iterator<Item = Function> + Clone {
    TABLE[..COUNT.load(Acquire)].iter().map(|row| {
        let [real, hook, symbol_value] = row.each_ref().map(|cell| cell.load(Relaxed));
        Function { real, hook, symbol_value }
    })
}

/// The address that a symbol had before it was redirected.
pub fn original(symbol: &libc::Elf64_Sym) -> Option<usize> {
    let place = &raw const symbol.st_value as usize;
    functions().find(|function| function.symbol_value == place).map(|function| function.real)
}

fn fill_table() {
    let own = loader::objects().find(|object| object.is_own());
    let Some(own) = own.filter(|_| COUNT.load(Relaxed) == 0) else { return };
    let allocator = next::find("malloc").map(|(object, _)| object);
    let rows = own.exports().map(CStr::to_str).filter_map(|name| {
        let name = name.ok().filter(|&name| !LEFT_ALONE.contains(&name))?;
        let (object, real) = next::find(name)?;
        // Any other `operator new` gets its memory from `malloc`, where we see it.
        if name.starts_with("_Z") && !allocator.is_some_and(|it| std::ptr::eq(it, object)) {
            return None;
        }
        if hooks::needs_no_redirection(name, object, real) {
            return None;
        }
        Some([real, own.definition(name)?, &raw const object.symbol(name)?.st_value as usize])
    });
    let store = |(cells, row): (&[AtomicUsize; 3], [usize; 3])| {
        cells.iter().zip(row).for_each(|(cell, value)| cell.store(value, Relaxed));
    };
    COUNT.store(TABLE.iter().zip(rows).map(store).count(), Release);
}

/// Makes the loader find our hooks from now on. False if it could not.
pub fn later_lookups() -> bool {
    if !LOOKUPS_FIND_US.load(Relaxed) {
        fill_table();
        LOOKUPS_FIND_US.store(change_symbols(Towards::Hook), Relaxed);
    }
    LOOKUPS_FIND_US.load(Relaxed)
}

/// The caller holds the loader's lock. False if some calls still pass us by.
pub fn everything() -> bool {
    later_lookups() && change_slots(Towards::Hook)
}

/// The caller holds the loader's lock.
pub fn undo() {
    LOOKUPS_FIND_US.store(false, Relaxed);
    change_symbols(Towards::Real);
    change_slots(Towards::Real);
}

/// Takes back our exports of these functions, as if we had never had them: lookups pass them over,
/// and weak references to them are null again. For the start, while there is only one thread.
pub fn withdraw(names: impl Iterator<Item = &'static str>) {
    let Some(own) = loader::objects().find(|it| it.is_own()).and_then(Object::image) else {
        return;
    };
    let hide = |name| {
        let (hook, symbol) = (own.object.definition(name)?, own.object.symbol(name)?);
        let (place, value) = (&raw const symbol.st_value as usize, symbol.st_value as usize);
        // SAFETY: it is a field of our symbol table. The loader ignores a symbol without a value.
        unsafe { replace(&own, place, value, 0) }.then_some((hook, 0))
    };
    change_all_slots(&mut Vec::from_iter(names.filter_map(hide)));
}

fn change_symbols(towards: Towards) -> bool {
    functions().all(|function| {
        let Some(image) = Image::at(function.symbol_value) else { return false };
        let (old, new) = function.change(towards);
        let [old, new] = [old, new].map(|address| address.wrapping_sub(image.object.bias));
        // SAFETY: it is a field of a symbol table. An indirect function's does not hold `old`.
        unsafe { replace(&image, function.symbol_value, old, new) }
    })
}

fn change_slots(towards: Towards) -> bool {
    change_all_slots(&mut Vec::from_iter(functions().map(|it| it.change(towards))))
}

fn change_all_slots(changes: &mut [(usize, usize)]) -> bool {
    changes.sort_unstable();
    let images = loader::objects().filter_map(Object::image);
    images.filter(|image| !change_slots_of(image, changes)).count() == 0
}

/// Going by what a slot holds covers every kind of reference, and leaves alone the ones that are
/// bound elsewhere or not bound yet.
fn change_slots_of(image: &Image, changes: &[(usize, usize)]) -> bool {
    const WORD: usize = size_of::<usize>();
    // The loader keeps its own pointers to the allocator there, without a relocation.
    let is_loader = loader::is_loader_code(image.range().start);
    let private = image.segments(libc::PT_GNU_RELRO).filter(|_| is_loader);
    let private =
        private.flat_map(|range| (range.start.next_multiple_of(WORD)..range.end).step_by(WORD));
    let mut readable_page = 0;
    image.object.symbol_slots().chain(private).all(|slot| {
        if !slot.is_multiple_of(WORD) {
            return true;
        }
        if slot / sys::MIN_PAGE != readable_page {
            if !image.is_in_segment(slot, libc::PF_W) || !sys::is_readable(slot) {
                return true;
            }
            readable_page = slot / sys::MIN_PAGE;
        }
        // SAFETY: it is an aligned, readable word of an object that the loader is done with.
        unsafe {
            let value = AtomicUsize::from_ptr(slot as *mut usize).load(Relaxed);
            let found = changes.binary_search_by_key(&value, |&(old, _)| old);
            found.ok().is_none_or(|index| replace(image, slot, value, changes[index].1))
        }
    })
}
