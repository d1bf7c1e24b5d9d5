use std::arch::{asm, naked_asm};

/// `ud2`, twice.
pub const TRAP: u32 = 0x0b0f_0b0f;

/// A value on pages of its own.
#[repr(C, align(4096))]
pub struct Pages<T>(pub T);

impl<T> Pages<T> {
    #[inline(always)]
    pub fn get(&self) -> &T {
        &self.0
    }
}

#[inline(always)]
pub fn local_address() -> *const () {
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

pub unsafe fn syscall(number: i64, [a, b, c, d, e, f]: [usize; 6]) -> isize {
    let result;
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
    result
}

#[unsafe(naked)]
pub unsafe extern "C" fn call_on_stack(_: *mut (), _: extern "C" fn(*mut ()), top: *mut u8) {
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

pub unsafe fn resolve_ifunc(resolver: usize) -> usize {
    // SAFETY: on x86-64 a resolver takes no arguments.
    unsafe { std::mem::transmute::<usize, extern "C" fn() -> usize>(resolver)() }
}
