//! Where a process has all that a call inside it will need. It is read while the process runs on.

use std::fs;
use std::ops::Range;

use anyhow::{Result, anyhow, ensure};
use heaptrace_shared::arch::resume;
use heaptrace_shared::attach::ENTRY;
use heaptrace_shared::loader_lock;
use heaptrace_shared::musl::SYMBOL_OF_OLDEST;
use heaptrace_shared::patch::{Plain, TABLE_SYMBOL, Table};
use heaptrace_shared::program::Obstacle;
use nix::libc::{self, user_regs_struct};
use nix::sys::ptrace;
use object::elf::{PF_W, PF_X, ProgramFlags};

use super::{musl, refusal};
use crate::allocators::{locking_code, replaces_malloc};
use crate::process::arch::stub;
use crate::process::elf::ElfImage;
use crate::process::maps::{Mapping, mapping_at, mappings};
use crate::process::modules::link_maps;
use crate::process::musl::Musl;
use crate::process::procfs::pid;
use crate::process::tracer::stop::{self, StoppedThread};
use crate::process::{Memory, MemoryFile, Process, page_size};

/// Enough for the results of a call.
const MIN_MAILBOX: u64 = 32;

/// Functions of the C library that hold a lock which loading a library needs, or that are changing
/// what it uses. Those of its allocator come on top.
const UNSAFE: &str = "fork _Fork vfork posix_spawn posix_spawnp exit quick_exit abort \
    dl_iterate_phdr dlopen dlmopen dlclose dlsym dlvsym dladdr dladdr1 dlerror pthread_create \
    __register_atfork __lll_lock_wait_private setuid setgid seteuid setegid setreuid setregid \
    setresuid setresgid setgroups setenv unsetenv putenv";

/// Functions of the C library in which signals mostly arrive. They hold no lock.
const LOCKLESS: &str = "raise kill pthread_kill sigprocmask pthread_sigmask sigsetmask sigsuspend \
    sigwait sigtimedwait sigwaitinfo pause select pselect poll ppoll epoll_wait epoll_pwait sleep \
    usleep nanosleep clock_nanosleep read write recv recvfrom recvmsg accept accept4 wait waitpid \
    wait3 wait4 waitid";

pub struct Layout {
    pub process: Process,
    /// Reads fail once the process has begun another program.
    memory: MemoryFile,
    pub mappings: Vec<Mapping>,
    /// In the order in which symbols are searched.
    pub objects: Vec<ElfImage>,
    /// The C library, with libpthread and libdl where they are separate.
    pub c_library: Vec<ElfImage>,
    pub musl: Option<Musl>,
    /// glibc's loader, heaptrace's library, and an allocator other than the C library's.
    pub unsafe_objects: Vec<ElfImage>,
    pub unsafe_functions: Vec<Range<u64>>,
    pub lockless_functions: Vec<Range<u64>>,
    /// Around the C library's allocator, whose inner functions have no symbols.
    pub near_malloc: Range<u64>,
    /// The library's entry, if it is loaded.
    pub entry: Option<u64>,
    pub is_preloaded: bool,
    pub has_sanitizer: bool,
    pub executable_serves_malloc: bool,
    /// Where the library has its [`Table`].
    patch_table: Option<u64>,
    pub loader_lock: Option<u64>,
    /// Unused bytes at the end of a page of code: for the stub, and for finishing a system call.
    pub stub_space: u64,
    pub resume_space: u64,
    /// Unused bytes at the end of a page of data, for its results.
    pub mailbox: Range<u64>,
}

impl Layout {
    /// `None` while the process has yet to load its C library, or is changing as we read.
    pub fn read(process: Process) -> Result<Option<Self>> {
        let refused = |error| refusal::of_memory(process, error);
        let file = MemoryFile::open(process.live_id()).map_err(refused)?;
        let (memory, mappings) = (&file, mappings(process.live_id()).map_err(refused)?);
        let Some((loader, objects)) = loaded_objects(process, memory, &mappings) else {
            return Ok(None);
        };
        let defining = |name: &str| objects.iter().position(|it| it.symbol(memory, name).is_some());
        let musl = Musl::of(&loader, memory);
        let libc = match musl {
            Some(_) => objects.iter().position(|it| it.bias == loader.bias),
            None => defining("gnu_get_libc_version"),
        };
        let Some(libc) = libc else { return Ok(None) };
        ensure!(musl.is_none() || defining(SYMBOL_OF_OLDEST).is_some(), Obstacle::Musl.reason());
        let own = defining(ENTRY);
        let is_allocator =
            |it: &ElfImage| replaces_malloc(|name| it.symbol(memory, name).is_some());
        let allocator = (0..libc).find(|&it| Some(it) != own && is_allocator(&objects[it]));
        let split_off = ["__pthread_key_create", "dlinfo"].into_iter().filter_map(defining);
        let mut c_library = vec![libc];
        c_library.extend(split_off.filter(|&index| index != libc && Some(index) != allocator));
        let c_library: Vec<ElfImage> = c_library.iter().map(|&it| objects[it].clone()).collect();
        let symbols = |name: &str| -> Vec<_> {
            c_library.iter().filter_map(|it| it.symbol(memory, name)).collect()
        };
        let (mut unsafe_functions, near_malloc) = locking_code(symbols);
        unsafe_functions.extend(UNSAFE.split_whitespace().flat_map(symbols));

        // The stub must stay mapped, so it goes into an object that the program started with.
        let lasting = || objects[..=libc].iter().chain([&loader]).rev();
        let [stub_length, resume_length] = [stub::code(), resume::code()].map(|it| it.len() as u64);
        let code_space = lasting()
            .flat_map(|object| padding(object, &mappings, PF_X))
            .find(|space| space.end - space.start >= stub_length + resume_length);
        let mailbox = (objects[..=libc].iter().flat_map(|it| padding(it, &mappings, PF_W).pop()))
            .max_by_key(|space| space.end - space.start)
            .filter(|space| space.end - space.start >= MIN_MAILBOX);
        let mailbox = if musl.is_some() { musl::mailbox(&loader, memory) } else { mailbox };
        let lockless = [LOCKLESS].into_iter().chain(musl.is_some().then_some(musl::WAITING));
        let (code_space, mailbox) = code_space.zip(mailbox).ok_or_else(|| {
            anyhow!("its pages have no room for our code; start it with HEAPTRACE_PAUSED=1 instead")
        })?;
        let unsafe_objects = own.into_iter().chain(allocator.filter(|&index| index != 0));
        Ok(Some(Self {
            unsafe_functions,
            lockless_functions: lockless
                .flat_map(str::split_whitespace)
                .flat_map(symbols)
                .collect(),
            near_malloc,
            entry: own.and_then(|own| Some(objects[own].symbol(memory, ENTRY)?.start)),
            is_preloaded: own.is_some_and(|own| own < libc),
            has_sanitizer: defining("__sanitizer_get_allocated_size").is_some(),
            executable_serves_malloc: allocator == Some(0),
            patch_table: own.and_then(|own| Some(objects[own].symbol(memory, TABLE_SYMBOL)?.start)),
            loader_lock: loader_lock(&loader, memory),
            stub_space: code_space.end - stub_length,
            resume_space: code_space.end - stub_length - resume_length,
            mailbox,
            unsafe_objects: unsafe_objects
                .map(|it| objects[it].clone())
                .chain(musl.is_none().then_some(loader))
                .collect(),
            musl,
            c_library,
            objects,
            process,
            mappings,
            memory: file,
        }))
    }

    /// False after an `exec`.
    pub fn is_same_program(&self) -> bool {
        self.memory.word(self.stub_space).is_some()
    }

    /// Keeps a thread stopped during `work`, which gets the registers that it would go on with.
    /// `None` if the thread has ended, or the process has begun another program.
    pub fn with_stopped<T>(
        &self,
        tid: u32,
        work: impl FnOnce(&StoppedThread, user_regs_struct) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let resume_code = |thread: &StoppedThread| self.resume_code(thread);
        let refused = |error| refusal::of_thread(self.process, tid, error);
        stop::one_thread(tid, refused, resume_code, |thread| {
            let registers = thread.resume_code.and(ptrace::getregs(pid(tid)).ok());
            registers.map_or(Ok(None), |registers| work(thread, registers))
        })
    }

    /// Gives the process the code with which a stopped thread finishes its system call.
    pub fn resume_code(&self, thread: &StoppedThread) -> Option<u64> {
        self.is_same_program().then_some(())?;
        thread.write_code(&self.memory, self.resume_space, resume::code())?;
        Some(self.resume_space)
    }

    /// As it is now. `None` without our library.
    pub fn patch_table(&self) -> Option<Table> {
        Table::read(&self.memory().array::<u8>(self.patch_table?, size_of::<Table>())?)
    }

    pub fn memory(&self) -> &dyn Memory {
        &self.memory
    }

    pub fn function(&self, name: &str) -> Option<u64> {
        self.c_library.iter().find_map(|object| Some(object.symbol(&self.memory, name)?.start))
    }
}

/// The loader, and its list of objects in the order in which symbols are searched.
fn loaded_objects(
    process: Process,
    memory: &dyn Memory,
    mappings: &[Mapping],
) -> Option<(ElfImage, Vec<ElfImage>)> {
    let vector = fs::read(process.path("auxv")).ok()?;
    let words: Vec<u64> = vector.as_chunks().0.iter().map(|&it| u64::from_ne_bytes(it)).collect();
    let value = |key| words.as_chunks::<2>().0.iter().find(|it| it[0] == key && it[1] != 0);
    // With no interpreter, the loader was run by hand.
    let loader =
        ElfImage::around(memory, mappings, value(libc::AT_BASE).or(value(libc::AT_PHDR))?[1])?;
    let debug = loader.symbol(memory, "_r_debug").map(|it| it.start);
    let links = link_maps(memory, debug.or_else(|| musl::debug(&loader, memory))?);
    let objects = links.filter_map(|(_, dynamic)| ElfImage::around(memory, mappings, dynamic));
    Some((loader, objects.collect()))
}

/// From the end of each segment with this flag to the end of its page.
fn padding(object: &ElfImage, mappings: &[Mapping], flag: ProgramFlags) -> Vec<Range<u64>> {
    let segments = object.segments.iter().filter(|it| it.flags.contains(flag));
    let spaces = segments.filter_map(|segment| {
        let end = segment.range.end;
        let space = end.checked_next_multiple_of(8)?..end.checked_next_multiple_of(page_size())?;
        let mapping = mapping_at(mappings, space.start)?;
        let fits = if flag == PF_X { mapping.executable } else { mapping.writable };
        (fits && !space.is_empty() && !object.holds(space.end - 1)).then_some(space)
    });
    spaces.collect()
}

/// The address of the lock that `dlopen` holds.
fn loader_lock(loader: &ElfImage, memory: &dyn Memory) -> Option<u64> {
    let state = loader.symbol(memory, loader_lock::STATE_SYMBOL)?;
    let words: Vec<u64> = memory.array(state.start, (state.end - state.start) as usize / 8)?;
    Some(state.start + loader_lock::offset(&words)? as u64)
}
