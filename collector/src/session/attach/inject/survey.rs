//! Finds, while the process runs on, all that a call inside it will need.

use std::fs;
use std::ops::Range;

use anyhow::{Result, anyhow};
use heaptrace_shared::arch::resume;
use heaptrace_shared::attach::ENTRY;
use heaptrace_shared::loader_lock;
use object::elf::{PF_W, PF_X, PT_LOAD, ProgramFlags};

use super::arch;
use super::elf::Object;
use super::memory::Memory;
use crate::process::procfs::Status;
use crate::session::attach::Process;

const MAX_OBJECTS: usize = 8192;
/// Enough for the results of a call.
const MIN_MAILBOX: u64 = 32;

/// Functions of the C library that hold a lock which loading a library needs, or that are changing
/// what it uses. The allocator's go by their second names, which are never redirected.
const DELICATE: &str = "__libc_malloc __libc_calloc __libc_realloc __libc_free __libc_memalign \
    __libc_valloc __libc_pvalloc posix_memalign aligned_alloc mallinfo mallinfo2 mallopt \
    malloc_trim malloc_stats malloc_info fork _Fork vfork \
    posix_spawn posix_spawnp exit quick_exit abort dl_iterate_phdr dlopen dlmopen dlclose dlsym \
    dlvsym dladdr dladdr1 dlerror pthread_create __register_atfork __lll_lock_wait_private setuid \
    setgid seteuid setegid setreuid setregid setresuid setresgid setgroups setenv unsetenv putenv";

/// Functions of the C library in which signals mostly arrive. They hold no lock.
const LOCKLESS: &str = "raise kill pthread_kill sigprocmask pthread_sigmask sigsetmask sigsuspend \
    sigwait sigtimedwait sigwaitinfo pause select pselect poll ppoll epoll_wait epoll_pwait sleep \
    usleep nanosleep clock_nanosleep read write recv recvfrom recvmsg accept accept4 wait waitpid \
    wait3 wait4 waitid";

pub struct Survey {
    pub memory: Memory,
    /// The C library, with libpthread and libdl where they are separate.
    pub c_library: Vec<Object>,
    /// The loader, heaptrace's library, and an allocator other than the C library's.
    pub delicate_objects: Vec<Object>,
    pub delicate_functions: Vec<Range<u64>>,
    pub lockless_functions: Vec<Range<u64>>,
    /// Around the C library's allocator, whose inner functions have no symbols.
    pub near_malloc: Range<u64>,
    /// The library's entry, if it is loaded.
    pub entry: Option<u64>,
    pub is_preloaded: bool,
    pub has_own_malloc: bool,
    pub loader_lock: Option<u64>,
    /// Unused bytes at the end of a page of code: for the stub, and for finishing a system call.
    pub stub_space: u64,
    pub resume_space: u64,
    /// Unused bytes at the end of a page of data, for its results.
    pub mailbox: Range<u64>,
}

impl Survey {
    /// `None` while the process has yet to load its C library, or is changing under our eyes.
    pub fn take(process: Process, memory: Memory) -> Result<Option<Self>> {
        let Some((loader, objects)) = loaded_objects(process, &memory) else { return Ok(None) };
        let defining =
            |name: &str| objects.iter().position(|it| it.symbol(&memory, name).is_some());
        let Some(libc) = defining("gnu_get_libc_version") else { return Ok(None) };
        let own = defining(ENTRY);
        let allocator = (0..libc).find(|&index| {
            Some(index) != own && objects[index].symbol(&memory, "malloc").is_some()
        });
        let split_off = ["__pthread_key_create", "dlinfo"].into_iter().filter_map(defining);
        let mut c_library = vec![libc];
        c_library.extend(split_off.filter(|&index| index != libc && Some(index) != allocator));
        let c_library: Vec<Object> = c_library.iter().map(|&it| objects[it].clone()).collect();
        let symbols = |name: &str| -> Vec<_> {
            c_library.iter().filter_map(|it| it.symbol(&memory, name)).collect()
        };
        let delicate_functions = DELICATE.split_whitespace().flat_map(symbols).collect();
        // These two lie near its ends.
        let edge = |name: &str| symbols(name).first().map_or(0, |range| range.start);
        let near_malloc =
            edge("__libc_malloc").saturating_sub(48 << 10)..edge("malloc_info") + 4096;

        // What the program started with is never unloaded.
        let lasting = || objects[..=libc].iter().chain([&loader]).rev();
        let [stub_length, resume_length] = [arch::stub(), resume::code()].map(|it| it.len() as u64);
        let code_space = lasting()
            .flat_map(|object| padding(object, &memory, PF_X))
            .find(|space| space.end - space.start >= stub_length + resume_length);
        let mailbox = (objects[..=libc].iter().flat_map(|it| padding(it, &memory, PF_W).last()))
            .max_by_key(|space| space.end - space.start)
            .filter(|space| space.end - space.start >= MIN_MAILBOX);
        let (code_space, mailbox) = code_space.zip(mailbox).ok_or_else(|| {
            anyhow!("its pages have no room for our code; start it with HEAPTRACE_PAUSED=1 instead")
        })?;
        let delicate = own.into_iter().chain(allocator.filter(|&index| index != 0));
        Ok(Some(Self {
            delicate_functions,
            lockless_functions: LOCKLESS.split_whitespace().flat_map(symbols).collect(),
            near_malloc,
            entry: own.and_then(|own| Some(objects[own].symbol(&memory, ENTRY)?.start)),
            is_preloaded: own.is_some_and(|own| own < libc),
            has_own_malloc: allocator == Some(0),
            loader_lock: loader_lock(&loader, &memory),
            stub_space: code_space.end - stub_length,
            resume_space: code_space.end - stub_length - resume_length,
            mailbox,
            delicate_objects: delicate.map(|it| objects[it].clone()).chain([loader]).collect(),
            c_library,
            memory,
        }))
    }

    /// False after an `exec`.
    pub fn is_same_program(&self) -> bool {
        self.memory.read::<u64>(self.stub_space).is_some()
    }

    pub fn function(&self, name: &str) -> Option<u64> {
        self.c_library.iter().find_map(|object| Some(object.symbol(&self.memory, name)?.start))
    }
}

impl Process {
    /// Its private memory that is not backed by a file, resident or swapped out.
    pub fn anonymous_bytes(self) -> u64 {
        let kibibytes = |status: Status| status.number("RssAnon") + status.number("VmSwap");
        self.live_thread().map_or(0, |(_, status)| kibibytes(status) << 10)
    }

    /// Whether it is a child of `vfork` that still runs in its parent's memory.
    pub fn borrows_its_memory(self) -> bool {
        const KCMP_VM: i32 = 1;
        let parent = Status::of(self.pid).map_or(0, |status| status.number("PPid"));
        // SAFETY: the call takes no pointers.
        unsafe { libc::syscall(libc::SYS_kcmp, self.pid, parent, KCMP_VM, 0, 0) == 0 }
    }
}

/// The loader, and its list of objects in the order in which symbols are searched.
fn loaded_objects(process: Process, memory: &Memory) -> Option<(Object, Vec<Object>)> {
    let vector = fs::read(process.path("auxv")).ok()?;
    let words: Vec<u64> = vector.as_chunks().0.iter().map(|&it| u64::from_ne_bytes(it)).collect();
    let value = |key| words.as_chunks::<2>().0.iter().find(|it| it[0] == key && it[1] != 0);
    // With no interpreter, the loader was run by hand.
    let loader = Object::around(memory, value(libc::AT_BASE).or(value(libc::AT_PHDR))?[1])?;
    let first = memory.read::<u64>(loader.symbol(memory, "_r_debug")?.start + 8);
    // An entry starts with the bias, the name, the dynamic section and the next entry.
    let entry = |address: u64| memory.array::<u64>(address, 4);
    let entries = std::iter::successors(entry(first?), |previous| entry(previous[3]));
    let objects = entries.take(MAX_OBJECTS).filter_map(|entry| Object::around(memory, entry[2]));
    Some((loader, objects.collect()))
}

/// From the end of each segment with this flag to the end of its page.
fn padding(
    object: &Object,
    memory: &Memory,
    flag: ProgramFlags,
) -> impl Iterator<Item = Range<u64>> {
    let page = rustix::param::page_size() as u64;
    let segments = object.segments(PT_LOAD).filter(move |it| it.flags.contains(flag));
    segments.filter_map(move |segment| {
        let end = segment.range.end;
        let space = end.checked_next_multiple_of(8)?..end.checked_next_multiple_of(page)?;
        let mapping = memory.mapping(space.start)?;
        let fits = if flag == PF_X { mapping.executable } else { mapping.writable };
        (fits && !space.is_empty() && !object.holds(space.end - 1)).then_some(space)
    })
}

/// The address of the lock that `dlopen` holds.
fn loader_lock(loader: &Object, memory: &Memory) -> Option<u64> {
    let state = loader.symbol(memory, loader_lock::STATE_SYMBOL)?;
    let words: Vec<u64> = memory.array(state.start, (state.end - state.start) as usize / 8)?;
    Some(state.start + loader_lock::offset(&words)? as u64)
}
