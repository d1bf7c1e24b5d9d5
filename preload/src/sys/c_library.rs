//! Which C library the program has. One build of this library loads under both glibc and musl, so
//! what only one of them defines is imported weakly, and nothing ties it to glibc's loader.

use std::ffi::{c_int, c_void};

type Handler = Option<unsafe extern "C" fn()>;
pub type ExitHandler = extern "C" fn(c_int, *mut c_void);
pub type Destructor = extern "C" fn(*mut c_void);

macro_rules! weak_imports {
    ($($(#[$comment:meta])* $field:ident: $type:ty = $symbol:literal,)*) => {
        /// Each is null or `None` where the C library lacks it.
        #[repr(C)]
        pub struct WeakImports {
            $($(#[$comment])* pub $field: $type,)*
        }

        // Stable Rust has no weak linkage.
        std::arch::global_asm!(
            ".pushsection .data.rel.ro, \"aw\"",
            ".p2align 3",
            ".globl heaptrace_weak_imports",
            ".hidden heaptrace_weak_imports",
            "heaptrace_weak_imports:",
            $(concat!(".weak ", $symbol), concat!(".quad ", $symbol),)*
            ".popsection",
        );
    };
}

weak_imports! {
    /// musl's pointer to its `struct r_debug`. All the others are glibc's.
    musl_debug: *const *const c_void = "_dl_debug_addr",
    debug: *const c_void = "_r_debug",
    stack_end: *const usize = "__libc_stack_end",
    streams: *const *const c_void = "_IO_list_all",
    on_exit: Option<unsafe extern "C" fn(ExitHandler, *mut c_void) -> c_int> = "on_exit",
    at_thread_exit: Option<unsafe extern "C" fn(Destructor, *mut c_void, *const c_void) -> c_int>
        = "__cxa_thread_atexit_impl",
    at_fork: Option<unsafe extern "C" fn(Handler, Handler, Handler, *const c_void) -> c_int>
        = "__register_atfork",
}

#[inline(always)]
pub fn weak_imports() -> &'static WeakImports {
    unsafe extern "C" {
        static heaptrace_weak_imports: WeakImports;
    }
    // SAFETY: the loader fills it in before any code of ours runs.
    unsafe { &heaptrace_weak_imports }
}

#[inline(always)]
pub fn is_musl() -> bool {
    !weak_imports().musl_debug.is_null()
}

/// A word of the `struct pthread` that musl has made for the thread with this handle.
///
/// # Safety
/// The thread is the calling one, and `field` is from [`heaptrace_shared::musl::thread`].
pub unsafe fn musl_thread_field(handle: usize, field: usize) -> usize {
    // SAFETY: the caller's promise.
    unsafe { ((handle + field) as *const usize).read_volatile() }
}
