//! The functions that the program would have called without us: the next in link order, so that
//! it keeps its jemalloc or tcmalloc.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use super::{Object, objects};
use crate::exclusive::exclusive;

#[repr(transparent)]
pub struct Next(AtomicUsize);

impl Next {
    #[inline(always)]
    pub fn address(&self) -> usize {
        self.0.load(Relaxed)
    }

    /// For a function whose library, before glibc 2.34, may be loaded later. 0 until then.
    pub fn or_find(&self, name: &str) -> usize {
        match self.address() {
            0 => exclusive(|_| find(name).map_or(0, |(_, address)| address)),
            address => address,
        }
    }

    /// `F` is the function's pointer type, which is unsafe to call.
    #[inline(always)]
    pub fn get<F: Copy>(&self) -> Option<F> {
        const { assert!(size_of::<Option<F>>() == size_of::<usize>()) };
        // SAFETY: an optional function pointer is an address or 0.
        unsafe { std::mem::transmute_copy(&self.address()) }
    }
}

macro_rules! functions {
    ($($next:ident = $name:literal,)*) => {
        $(pub static $next: Next = Next(AtomicUsize::new(0));)*
        static FUNCTIONS: &[(&Next, &str)] = &[$((&$next, $name),)*];
    };
}

functions! {
    MALLOC = "malloc",
    CALLOC = "calloc",
    REALLOC = "realloc",
    REALLOCARRAY = "reallocarray",
    FREE = "free",
    POSIX_MEMALIGN = "posix_memalign",
    ALIGNED_ALLOC = "aligned_alloc",
    MEMALIGN = "memalign",
    VALLOC = "valloc",
    PVALLOC = "pvalloc",
    MMAP = "mmap",
    MMAP64 = "mmap64",
    MADVISE = "madvise",
    MPROTECT = "mprotect",
    PKEY_MPROTECT = "pkey_mprotect",
    SIGALTSTACK = "sigaltstack",
    MUNMAP = "munmap",
    MREMAP = "mremap",
    SBRK = "sbrk",
    BRK = "brk",
    EXECVE = "execve",
    EXECVPE = "execvpe",
    FEXECVE = "fexecve",
    POSIX_SPAWN = "posix_spawn",
    POSIX_SPAWNP = "posix_spawnp",
    PIDFD_SPAWN = "pidfd_spawn",
    PIDFD_SPAWNP = "pidfd_spawnp",
    SYSTEM = "system",
    POPEN = "popen",
    EXIT = "exit",
    EXIT_NOW = "_exit",
    PRCTL = "prctl",
    SYSCALL = "syscall",
    PTHREAD_SETNAME = "pthread_setname_np",
    DLOPEN = "dlopen",
    DLMOPEN = "dlmopen",
    FIND_OBJECT = "_dl_find_object",
    THREAD_COUNT = "__nptl_nthreads",
}

/// Calls the next definition of a function that every supported glibc has.
macro_rules! call_next {
    ($next:ident($($argument:expr),*) $(-> $result:ty)?) => {
        ($crate::loader::next::$next
            .get::<unsafe extern "C" fn($($crate::loader::next::inferred!($argument)),*) $(-> $result)?>()
            .unwrap_unchecked())($($argument),*)
    };
}
macro_rules! inferred {
    ($argument:expr) => {
        _
    };
}
pub(crate) use {call_next, inferred};

/// The program's own `malloc` family comes before ours.
static BYPASSED: AtomicBool = AtomicBool::new(false);

pub fn bypassed() -> bool {
    BYPASSED.load(Relaxed)
}

pub fn before_us() -> impl Iterator<Item = &'static Object> {
    objects().take_while(|object| !object.is_own())
}

pub fn after_us() -> impl Iterator<Item = &'static Object> {
    objects().skip_while(|object| !object.is_own()).skip(1)
}

/// The next definition of `name`. Where we come last, as after `dlopen`, it is the first one.
pub fn find(name: &str) -> Option<(&'static Object, usize)> {
    after_us().chain(before_us()).find_map(|object| Some((object, object.definition(name)?)))
}

/// Whether we come before the C library, as we do when preloaded.
pub fn is_preloaded() -> bool {
    !before_us().any(Object::is_c_library)
}

pub fn resolve() {
    for (next, name) in FUNCTIONS {
        next.0.store(find(name).map_or(0, |(_, address)| address), Relaxed);
    }
    let allocates = |object: &Object| {
        ["malloc", "realloc", "free"].iter().any(|name| object.definition(name).is_some())
    };
    BYPASSED.store(is_preloaded() && before_us().any(allocates), Relaxed);
    super::find_loader();
}
