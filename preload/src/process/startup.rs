//! The arguments and the environment, which must be readable before libc has set itself up.

use std::ffi::{CStr, c_char};

/// An array of C strings that ends with a null pointer, or null for none.
pub type Strings = *const *const c_char;

unsafe extern "C" {
    pub static mut environ: Strings;
    /// Points at the argument count, which the arguments and the environment follow.
    static __libc_stack_end: *const usize;
}

pub fn stack_end() -> usize {
    // SAFETY: the loader sets it before any code of ours runs.
    unsafe { __libc_stack_end as usize }
}

pub fn arguments() -> Strings {
    (stack_end() as Strings).wrapping_add(1)
}

pub fn environment() -> Strings {
    // SAFETY: the variable is read as `getenv` would; the stack is laid out as said above.
    unsafe {
        let too_early = environ.is_null() && super::epoch() == 0 && super::session().is_none();
        if too_early { arguments().add(*__libc_stack_end + 1) } else { environ }
    }
}

pub fn strings(array: Strings) -> impl Iterator<Item = &'static CStr> + Clone {
    // SAFETY: `array` is as its type's comment says.
    (0..).map_while(move |index| unsafe {
        let string = *(!array.is_null()).then(|| array.add(index))?;
        (!string.is_null()).then(|| CStr::from_ptr(string))
    })
}

/// A variable's value, unless it is empty.
pub fn variable(environment: Strings, name: &str) -> Option<&'static [u8]> {
    let value =
        |entry: &'static CStr| entry.to_bytes().strip_prefix(name.as_bytes())?.strip_prefix(b"=");
    strings(environment).filter_map(value).last().filter(|value| !value.is_empty())
}
