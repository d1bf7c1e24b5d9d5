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

/// The environment that the program was started with.
pub fn first_environment() -> Strings {
    // SAFETY: the stack is laid out as said above.
    unsafe { arguments().add(*__libc_stack_end + 1) }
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
