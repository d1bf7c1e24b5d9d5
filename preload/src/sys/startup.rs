//! The arguments and the environment, which must be readable before libc has set itself up.

use std::ffi::{CStr, c_char};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::c_library::{is_musl, weak_imports};
use super::calls::aux_value;

/// An array of C strings that ends with a null pointer, or null for none.
pub type Strings = *const *const c_char;

unsafe extern "C" {
    pub static mut environ: Strings;
}

/// The address of the argument count, which the arguments and the environment follow.
pub fn stack_end() -> usize {
    static FOUND: AtomicUsize = AtomicUsize::new(0);
    if !is_musl() {
        // SAFETY: the loader sets it before any code of ours runs.
        return unsafe { *weak_imports().stack_end };
    }
    if FOUND.load(Relaxed) == 0 {
        FOUND.store(find_stack_end(), Relaxed);
    }
    FOUND.load(Relaxed)
}

/// musl keeps the address to itself, so the main stack is searched downwards:
///
/// ```text
///   count | arguments, 0 | environment, 0 | auxiliary vector | random bytes | strings
/// ```
fn find_stack_end() -> usize {
    /// The keys of the vector and the count are smaller, and all pointers are larger.
    const SMALLEST_ADDRESS: usize = 1 << 22;
    let random = aux_value(libc::AT_RANDOM);
    let mut place = ((random & !7) as *const usize).wrapping_sub(2);
    // SAFETY: the kernel has laid it out so, and a program changes only the pointers.
    unsafe {
        while (*place, *place.add(1)) != (libc::AT_RANDOM as usize, random) {
            place = place.sub(1);
        }
        while (1..SMALLEST_ADDRESS).contains(&*place.sub(2)) {
            place = place.sub(2);
        }
        place = place.sub(1);
        while !(1..SMALLEST_ADDRESS).contains(&*place) {
            place = place.sub(1);
        }
    }
    place as usize
}

pub fn arguments() -> Strings {
    (stack_end() as Strings).wrapping_add(1)
}

/// The environment that the program was started with.
pub fn first_environment() -> Strings {
    // SAFETY: the stack is laid out as said above.
    unsafe { arguments().add(*(stack_end() as *const usize) + 1) }
}

pub fn strings(array: Strings) -> impl Iterator<Item = &'static CStr> + Clone {
    // SAFETY: `array` is as its type's comment says.
    (0..).map_while(move |index| unsafe {
        let string = *(!array.is_null()).then(|| array.add(index))?;
        (!string.is_null()).then(|| CStr::from_ptr(string))
    })
}

/// The value in an entry of the environment, if it defines `name`.
pub fn value_of<'a>(entry: &'a CStr, name: &str) -> Option<&'a [u8]> {
    entry.to_bytes().strip_prefix(name.as_bytes())?.strip_prefix(b"=")
}

/// A variable's value, unless it is empty.
pub fn variable(environment: Strings, name: &str) -> Option<&'static [u8]> {
    strings(environment).filter_map(|it| value_of(it, name)).last().filter(|it| !it.is_empty())
}
