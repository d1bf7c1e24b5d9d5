#[macro_use]
mod entry;
mod rule;

use std::arch::{asm, naked_asm};

pub use entry::Caller;
pub use rule::{Registers, Rule};

use crate::local::Local;

/// Return addresses are multiples of this.
pub const INSTRUCTION_ALIGNMENT: usize = 1;
pub const DWARF_VENDOR: gimli::Vendor = gimli::Vendor::Default;

/// Where to search glibc's `struct pthread` for the start and the size of the thread's stack.
pub const STACK_FIELDS: std::ops::Range<usize> = 0x660..0x780;
/// How much of that stack's memory may lie above the start of the structure.
pub const MOST_ABOVE_HANDLE: usize = 64 << 10;

/// A value on pages of its own.
#[repr(C, align(4096))]
pub struct Pages<T>(pub T);

impl<T> Pages<T> {
    #[inline(always)]
    pub fn get(&self) -> &T {
        &self.0
    }
}

/// The calling thread's [`Local`], all zeros at first.
#[inline(always)]
pub fn local_address() -> *const Local {
    let address;
    // SAFETY: this is the initial-exec sequence of the ELF TLS ABI.
    unsafe {
        asm!(
            "mov {0}, qword ptr fs:[0]",
            "add {0}, qword ptr [rip + heaptrace_local@GOTTPOFF]",
            out(reg) address,
            options(nostack, pure, nomem),
        );
    }
    address
}

/// Makes a system call, and returns its result or its error number.
///
/// # Safety
/// As for the system call.
pub unsafe fn syscall(number: i64, [a, b, c, d, e, f]: [usize; 6]) -> Result<usize, i32> {
    let result: isize;
    // SAFETY: the caller's promise.
    unsafe {
        asm!(
            "syscall",
            inlateout("rax") number as isize => result,
            in("rdi") a, in("rsi") b, in("rdx") c, in("r10") d, in("r8") e, in("r9") f,
            lateout("rcx") _, lateout("r11") _,
            options(nostack),
        );
    }
    if (-4095..0).contains(&result) { Err(-result as i32) } else { Ok(result as usize) }
}

/// Calls `function(argument)` on the stack that ends at `top`.
///
/// # Safety
/// `top` is aligned to 16 bytes, and ends enough memory that nothing else uses.
#[unsafe(naked)]
pub unsafe extern "C" fn call_on_stack(
    argument: *mut (),
    function: extern "C" fn(*mut ()),
    top: *mut u8,
) {
    naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "mov rsp, rdx",
        "call rsi",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    )
}

/// Picks the implementation of an `STT_GNU_IFUNC` symbol.
///
/// # Safety
/// `resolver` is such a symbol's address.
pub unsafe fn resolve_ifunc(resolver: usize) -> usize {
    // SAFETY: on x86-64 a resolver takes no arguments.
    unsafe { std::mem::transmute::<usize, extern "C" fn() -> usize>(resolver)() }
}
