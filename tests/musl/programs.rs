//! The cases that depend most on the C library, of those that can run under musl. Each runs once,
//! under either `heaptrace run` or plain preloading.

use crate::cases::check_built_with;
use crate::support::{Start, have};

macro_rules! cases {
    ($($name:ident)*) => {
        $(#[test]
        fn $name() {
            let name = stringify!($name);
            if have("musl-gcc") {
                check_built_with(super::compile_as, name, Start::BOTH[name.len() % 2]);
            }
        })*
    };
}

cases! {
    alloca_frames
    assembly_without_tables
    before_after_main
    cancel_pending
    chdir_setuid
    chroot_jail
    daemon_double_fork
    deep_recursion
    dlopen_fails
    dlopen_from_threads
    dlopen_rebuilt
    dlopen_runpath
    dlopen_then_chdir
    end_abort
    end_without_handlers
    exec_clear_env
    exec_descriptor
    exec_family
    exec_from_thread
    exec_raw_syscall
    exit_from_thread
    fiber_stacks
    fork_from_thread
    fork_raw
    fork_threaded
    function_addresses
    generated_code
    huge_blocks
    keys_exhausted
    library_malloc
    library_starts_first
    loader_lock_order
    main_pthread_exit
    malloc_calloc_errno
    noreturn_calls
    optional_functions
    own_malloc
    own_thread_stacks
    process_title
    seccomp_kills
    signal_altstack
    signal_inside_hook
    smashed_frames
    spawn_cleared
    thread_handoff
    threads_from_plugin
    vfork_exec
}
