//! What both sides know of musl, which is the C library and its loader in one object.

/// Only musl exports this pointer to its `struct r_debug`.
pub const DEBUG_SYMBOL: &str = "_dl_debug_addr";

/// It came with 1.2.2. Before that, the loader allocated with the program's `malloc`.
pub const SYMBOL_OF_OLDEST: &str = "_Fork";

/// Its functions that never return.
pub const EXITS: [&str; 14] = [
    "exit",
    "pthread_exit",
    "thrd_exit",
    "quick_exit",
    "_Exit",
    "_exit",
    "abort",
    "err",
    "errx",
    "verr",
    "verrx",
    "longjmp",
    "__assert_fail",
    "__stack_chk_fail",
];

/// The fields of `struct pthread`, which lie alike on x86-64 from 1.2.2 to 1.2.5. The thread pointer
/// is its address.
pub mod thread {
    /// The table of its thread-local blocks: their number, and then the address of each.
    pub const TLS_TABLE: usize = 8;
    /// The threads that have not ended form a circle.
    pub const NEXT: usize = 24;
    /// The top of its stack, and then the size. Both are 0 for the main thread.
    pub const STACK: usize = 88;
    /// Points to the values of its keys.
    pub const KEYS: usize = 128;
    pub const KEYS_SIZE: usize = 128 * 8;
    pub const SIZE: usize = 200;
}
