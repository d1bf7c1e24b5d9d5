#[macro_use]
mod entry;
mod rule;

use std::arch::{asm, naked_asm};

pub use entry::Caller;
pub use rule::{Registers, Rule};

use crate::local::Local;

/// Return addresses are multiples of this.
pub const INSTRUCTION_ALIGNMENT: usize = 4;
/// Gives a meaning to the instruction in unwind tables that marks a signed return address.
pub const DWARF_VENDOR: gimli::Vendor = gimli::Vendor::AArch64;

/// Where to search glibc's `struct pthread` for the start and the size of the thread's stack.
pub const STACK_FIELDS: std::ops::Range<usize> = 0x460..0x580;
/// How much of that stack's memory may lie above the start of the structure.
pub const MOST_ABOVE_HANDLE: usize = 64 << 20;

/// A value on pages of its own, whether the kernel's have 4, 16 or 64 KiB.
#[repr(C, align(65536))]
pub struct Pages<T>(pub T);

impl<T> Pages<T> {
    /// For a value above 4 KiB. Before glibc 2.35 the loader aligns a library only to the page size
    /// in use, so the compiler must not learn of more.
    #[inline(always)]
    pub fn get(&self) -> &T {
        let mut address = &raw const self.0 as usize;
        // SAFETY: the address comes out as it went in.
        unsafe {
            asm!("/* {} */", inout(reg) address, options(nostack, pure, nomem, preserves_flags));
            &*(address as *const T)
        }
    }
}

/// The calling thread's [`Local`], all zeros at first.
#[inline(always)]
pub fn local_address() -> *const Local {
    let address;
    // SAFETY: this is the initial-exec sequence of the ELF TLS ABI.
    unsafe {
        asm!(
            "adrp {0}, :gottprel:heaptrace_local",
            "ldr {0}, [{0}, :gottprel_lo12:heaptrace_local]",
            "mrs {1}, tpidr_el0",
            "add {0}, {0}, {1}",
            out(reg) address,
            out(reg) _,
            options(nostack, pure, nomem, preserves_flags),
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
            "svc 0",
            in("x8") number,
            inlateout("x0") a => result,
            in("x1") b, in("x2") c, in("x3") d, in("x4") e, in("x5") f,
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
        push_frame!(16),
        ".cfi_def_cfa_register x29",
        "mov sp, x2",
        "blr x1",
        "mov sp, x29",
        pop_frame!(16),
        "ret",
        ".cfi_endproc",
    )
}

/// Picks the implementation of an `STT_GNU_IFUNC` symbol.
///
/// # Safety
/// `resolver` is such a symbol's address.
pub unsafe fn resolve_ifunc(resolver: usize) -> usize {
    const HAS_SECOND_ARGUMENT: u64 = 1 << 62;
    type Resolver = extern "C" fn(u64, &[u64; 3]) -> usize;
    // SAFETY: a resolver takes the processor's features, as in glibc's <sys/ifunc.h>.
    unsafe {
        let [first, second] = [libc::AT_HWCAP, libc::AT_HWCAP2].map(|key| libc::getauxval(key));
        let features = [size_of::<[u64; 3]>() as u64, first, second];
        std::mem::transmute::<usize, Resolver>(resolver)(first | HAS_SECOND_ARGUMENT, &features)
    }
}
