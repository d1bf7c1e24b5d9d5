//! The functions that the program would have called without us: the next in link order, so that
//! it keeps its jemalloc or tcmalloc.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use super::musl_malloc::{self, Definition};
use super::object::{Object, objects};
use crate::sys::{self, critical_section};

#[repr(C)]
pub struct Next {
    /// It comes first, as entry points jump through it.
    address: AtomicUsize,
    name: &'static str,
}

impl Next {
    /// 0 before the library has started, or if nothing defines the function.
    #[inline(always)]
    pub fn address(&self) -> usize {
        self.address.load(Relaxed)
    }

    /// For a hook that may be called first of all, and must not start the library.
    pub fn find_early(&self) -> usize {
        if self.address() == 0 { self.look_up() } else { self.address() }
    }

    /// For a function whose library, before glibc 2.34, may be loaded later. 0 until then.
    pub fn find_late(&self) -> usize {
        if self.address() == 0 { critical_section(|_| self.look_up()) } else { self.address() }
    }

    fn look_up(&self) -> usize {
        // Since 1.2.4, musl has no names that end so, and its loader takes the plain ones.
        let plain = || find(self.name.strip_suffix("64")?);
        find(self.name).or_else(plain).map_or(0, |(_, address)| address)
    }
}

macro_rules! functions {
    ($($next:ident = $name:literal,)*) => {
        $(pub static $next: Next = Next { address: AtomicUsize::new(0), name: $name };)*
        static FUNCTIONS: &[&Next] = &[$(&$next,)*];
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
    INNER_SBRK = "__sbrk",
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
    START_MAIN = "__libc_start_main",
    AT_FORK = "pthread_atfork",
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

/// Calls the next definition of a function that every supported glibc has. Before the library has
/// started, that takes the word `early`.
macro_rules! call_next {
    (early $next:ident $($call:tt)*) => {
        $crate::loader::next::call_address!($crate::loader::next::$next.find_early(), $($call)*)
    };
    ($next:ident $($call:tt)*) => {
        $crate::loader::next::call_address!($crate::loader::next::$next.address(), $($call)*)
    };
}
/// Calls the C function at an address, which is not 0. The arguments' types give its own.
macro_rules! call_address {
    ($address:expr, ($($argument:expr),*) $(-> $result:ty)?) => {
        std::mem::transmute::<
            usize,
            unsafe extern "C" fn($($crate::loader::next::inferred!($argument)),*) $(-> $result)?,
        >($address)($($argument),*)
    };
}
macro_rules! inferred {
    ($argument:expr) => {
        _
    };
}
pub(crate) use {call_address, call_next, inferred};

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

/// The object whose `malloc` the hooks call.
pub fn allocator() -> Option<&'static Object> {
    find("malloc").map(|(object, _)| object)
}

/// A sanitizer checks every use of memory, ours included, and must own the heap. So where one is
/// loaded all the same, as under plain preloading, the library only passes calls on.
pub fn has_sanitizer() -> bool {
    objects().any(|object| object.definition("__sanitizer_get_allocated_size").is_some())
}

/// Whether we come before the C library, as we do when preloaded.
pub fn is_preloaded() -> bool {
    !before_us().any(Object::is_c_library)
}

static REAL_MALLOC: AtomicUsize = AtomicUsize::new(0);

/// Where [`MALLOC`] is in its module, also after a [`replace`].
pub fn real_malloc() -> usize {
    REAL_MALLOC.load(Relaxed)
}

/// Passes the calls that went to `old` on to `new`.
pub fn replace(old: usize, new: usize) {
    FUNCTIONS.iter().for_each(|it| _ = it.address.compare_exchange(old, new, Relaxed, Relaxed));
}

pub fn resolve() {
    FUNCTIONS.iter().for_each(|next| next.address.store(next.look_up(), Relaxed));
    REAL_MALLOC.store(MALLOC.address(), Relaxed);
    let allocates = |object: &Object| {
        ["malloc", "realloc", "free"].iter().any(|name| object.definition(name).is_some())
    };
    BYPASSED.store(is_preloaded() && before_us().any(allocates), Relaxed);
    if sys::is_musl() {
        stand_in_for_musl();
    }
}

fn stand_in_for_musl() -> Option<()> {
    // What the program's calls reach in the end.
    let definition = |name| {
        let mut others = objects().filter(|it| !it.is_own());
        let (object, address) = others.find_map(|it| Some((it, it.definition(name)?)))?;
        Some(Definition { address, is_musls: object.is_c_library() })
    };
    let stand_ins = musl_malloc::stand_ins(definition("malloc")?, definition("aligned_alloc")?);
    for (name, address) in stand_ins.filter(|it| definition(it.0).is_some_and(|it| it.is_musls)) {
        FUNCTIONS.iter().find(|it| it.name == name)?.address.store(address, Relaxed);
    }
    Some(())
}
