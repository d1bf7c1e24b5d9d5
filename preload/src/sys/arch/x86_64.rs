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

/// musl gives a library that is loaded late no fixed distance from the thread pointer. So the copy
/// that the collector attaches with has its module's number in that place, which is positive.
#[inline(always)]
pub fn local_address() -> *const () {
    let (offset, address): (isize, _);
    // SAFETY: this is the initial-exec sequence of the ELF TLS ABI. Or else it reads the thread's
    // table of blocks, which musl's `dlopen` fills in for all threads before it returns.
    unsafe {
        asm!(
            "mov {0}, qword ptr [rip + heaptrace_local@GOTTPOFF]",
            out(reg) offset,
            options(nostack, pure, nomem),
        );
        if offset < 0 {
            asm!(
                "add {}, qword ptr fs:[0]",
                inout(reg) offset => address,
                options(nostack, pure, nomem),
            );
        } else {
            rarely();
            asm!(
                "mov {0}, qword ptr fs:[{table}]",
                "mov {0}, qword ptr [{0} + 8 * {1}]",
                "lea {0}, [{0} + heaptrace_local@DTPOFF]",
                out(reg) address,
                in(reg) offset,
                table = const heaptrace_shared::musl::thread::TLS_TABLE,
                options(nostack, pure, nomem),
            );
        }
    }
    address
}

#[cold]
#[inline(always)]
fn rarely() {}

/// Rust's standard library calls this when it panics. Importing it would tie us to glibc's loader.
#[unsafe(no_mangle)]
extern "C" fn __tls_get_addr(&[_module, offset]: &[usize; 2]) -> *const () {
    let own_offset: usize;
    // SAFETY: it only loads a constant.
    unsafe {
        asm!(
            "lea {}, [heaptrace_local@DTPOFF]",
            out(reg) own_offset,
            options(nostack, pure, nomem),
        );
    }
    local_address().wrapping_byte_sub(own_offset).wrapping_byte_add(offset)
}
std::arch::global_asm!(".hidden __tls_get_addr");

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
