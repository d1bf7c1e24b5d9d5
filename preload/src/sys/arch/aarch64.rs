use std::arch::{asm, naked_asm};

/// `udf 0`
pub const TRAP: u32 = 0;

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

#[inline(always)]
pub fn local_address() -> *const () {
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

pub unsafe fn syscall(number: i64, [a, b, c, d, e, f]: [usize; 6]) -> isize {
    let result;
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
    result
}

/// Opens a frame of so many bytes, with the frame record at its bottom.
macro_rules! push_frame {
    ($bytes:literal) => {
        concat!(
            concat!("stp x29, x30, [sp, -", $bytes, "]!\n"),
            concat!(".cfi_def_cfa_offset ", $bytes, "\n"),
            concat!(".cfi_offset x29, -", $bytes, "\n"),
            concat!(".cfi_offset x30, 8 - ", $bytes, "\n"),
            "mov x29, sp"
        )
    };
}

macro_rules! pop_frame {
    ($bytes:literal) => {
        concat!(
            concat!("ldp x29, x30, [sp], ", $bytes, "\n"),
            ".cfi_def_cfa sp, 0; .cfi_restore x29; .cfi_restore x30"
        )
    };
}

#[unsafe(naked)]
pub unsafe extern "C" fn call_on_stack(_: *mut (), _: extern "C" fn(*mut ()), top: *mut u8) {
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
