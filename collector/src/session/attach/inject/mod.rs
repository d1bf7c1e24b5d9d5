//! Brings the library into a running process, and calls it there. This runs in the tracer.
//!
//! ```text
//! layout -> stop one thread -> safe_point -> stub: take the loader's lock, dlopen, call, resume
//! ```
//!
//! If a module has an allocator inside it, a first call only prepares for `patch`, and a second
//! starts the recording.

mod call;
mod delivery;
mod layout;
mod musl;
mod patch;
mod refusal;
mod safe_point;
mod seccomp;

use std::io;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use heaptrace_shared::attach::{flag, outcome};
use heaptrace_shared::patch::AREA_BYTES;
use heaptrace_shared::program::Obstacle;
use nix::libc;

use crate::allocators::LARGEST_MEASURED_HEAP;
use crate::process::{MemoryFile, Process};
use crate::session::launch::library::CARRIED;
use call::{Argument, Call, Function, Outcome};
use layout::Layout;
use patch::Plans;

const ATTACH_TIMEOUT: Duration = Duration::from_secs(10);
const DETACH_TIMEOUT: Duration = Duration::from_secs(3);
/// After this long, a thread that is not known to be unsafe will do.
const ONLY_SAFE_POINTS: Duration = Duration::from_millis(100);
const GIVEN_UP: &str = "the recording was stopped first";

/// Makes the process record for `session`. After an error, it runs as it did.
pub fn start_recording(
    process: Process,
    session: &str,
    is_wanted: &dyn Fn() -> bool,
) -> Result<()> {
    let mut injector = Injector::new(process, ATTACH_TIMEOUT, is_wanted)?;
    let layout = injector.layout()?;
    ensure!(!layout.has_sanitizer, Obstacle::Sanitizer.reason());
    seccomp::check_all(&layout)?;
    let lasting_path = if layout.is_preloaded { None } else { delivery::place(process) };
    injector.allocators = Plans::of(&layout);
    ensure!(
        layout.is_preloaded
            || !layout.executable_serves_malloc
            || !injector.allocators.malloc_code.is_empty(),
        "it has a malloc of its own, and its file can't be read to learn when that holds a lock; \
         start it with HEAPTRACE_PAUSED=1 instead"
    );
    let path = patch_and_start(&injector, session, lasting_path)?;
    // From now on the library patches what is loaded. Something may have been loaded just before.
    let now = Layout::read(process).ok().flatten().map(|it| Plans::of(&it)).unwrap_or_default();
    if now.has_more_than(&injector.allocators) {
        injector.allocators = now;
        patch_and_start(&injector, session, Some(path))?;
    }
    Ok(())
}

/// Returns what [`load_and_call`] does.
fn patch_and_start(
    injector: &Injector,
    session: &str,
    lasting_path: Option<String>,
) -> Result<String> {
    let may_measure = !injector.allocators.has_patches()
        && injector.process.anonymous_bytes() < LARGEST_MEASURED_HEAP;
    let flags = if may_measure { flag::MAY_MEASURE } else { 0 };
    if injector.allocators.is_empty() {
        return load_and_call(injector, session, lasting_path, flags);
    }
    let path = load_and_call(injector, session, lasting_path, flag::PREPARE)?;
    let layout = injector.layout()?;
    let unpatched = patch::apply(&layout, &injector.allocators).err().map_or(0, |it| it as usize);
    let flags = flags | unpatched << flag::UNPATCHED_SHIFT;
    load_and_call(injector, session, Some(path), flags).inspect_err(|_| patch::restore(&layout))
}

/// Calls the library's entry, and returns the path from which children can preload it, or an empty
/// one.
fn load_and_call(
    injector: &Injector,
    session: &str,
    lasting_path: Option<String>,
    flags: usize,
) -> Result<String> {
    // musl loads a copy that is changed for it, which children can't preload.
    let (process, layout) = (injector.process, injector.layout()?);
    let for_musl = layout.musl.as_ref().map(|_| musl::loadable_copy(CARRIED)).transpose()?;
    let library = for_musl.as_deref().unwrap_or(CARRIED);
    let first_path = match for_musl.is_some() && layout.entry.is_none() {
        true => delivery::copy_anywhere(process, library),
        false => lasting_path.clone(),
    };
    let mut given = String::new();
    let mut enter = |path: &str, lasting_path: &str| {
        given = lasting_path.to_owned();
        let flags = Argument::Number(flags as u64);
        let arguments = [Argument::Text(session), Argument::Text(lasting_path), flags];
        injector.call(arguments, |it| {
            let function = it.entry.map_or(Function::EntryOf(path), Function::At);
            (it.musl.is_some() == layout.musl.is_some()).then_some(function)
        })
    };
    // Each way to deliver the library is tried in turn. The first failure says the most.
    let mut attempts = Vec::new();
    let has_failed = |attempts: &[Outcome]| !matches!(attempts.last(), Some(Outcome::Returned(_)));
    if first_path.is_some() || layout.entry.is_some() {
        let [path, lasting] = [&first_path, &lasting_path].map(|it| it.as_deref().unwrap_or(""));
        attempts.push(enter(path, lasting)?);
    }
    if has_failed(&attempts) {
        attempts.extend(injector.through_memory_file(library, |path| enter(path, ""))?);
    }
    // A jail may have neither the usual folders nor `/proc`.
    if has_failed(&attempts)
        && first_path.is_none()
        && let [Ok(path), Ok(lasting)] =
            [library, CARRIED].map(|it| delivery::copy(process, "", it))
    {
        attempts.push(enter(&path, &lasting)?);
    }
    match &attempts[..] {
        [.., Outcome::Returned(result)] => interpret(*result as isize).map(|()| given),
        [Outcome::NotLoaded(cause), ..] => bail!("it could not load our library: {cause}"),
        _ => bail!("it has nowhere to load our library from; give it a writable /tmp, or /proc"),
    }
}

fn interpret(result: isize) -> Result<()> {
    match result {
        outcome::DONE => Ok(()),
        outcome::ALREADY_RECORDED => bail!("another heaptrace is already attached to it"),
        outcome::OTHER_VERSION => bail!(
            "it has loaded the library of another version of heaptrace; use that version, or \
             restart it"
        ),
        outcome::CANNOT_REDIRECT => bail!(
            "a security policy keeps it from changing its own tables of functions; start it with \
             HEAPTRACE_PAUSED=1 instead"
        ),
        _ => bail!(
            "it could not reach the collector through a Unix socket and a memfd: {}",
            io::Error::from_raw_os_error(result.unsigned_abs() as i32)
        ),
    }
}

/// Takes the hooks out of a process that is no longer recorded. False if it has none, or still is.
pub fn remove_hooks(process: Process) -> Result<bool> {
    let injector = Injector::new(process, DETACH_TIMEOUT, &|| true)?;
    let layout = injector.layout()?;
    if layout.is_preloaded || layout.entry.is_none() {
        return Ok(false);
    }
    let outcome =
        injector.call([Argument::Number(0); 3], |layout| layout.entry.map(Function::At))?;
    let has_left = matches!(outcome, Outcome::Returned(result) if result as isize == outcome::DONE);
    if has_left {
        patch::restore(&layout);
    }
    Ok(has_left)
}

/// Waits for a safe point in the process, and makes calls there.
struct Injector<'w> {
    process: Process,
    timeout: Duration,
    is_wanted: &'w dyn Fn() -> bool,
    allocators: Plans,
    /// Locked, so that two tracers do not share the mailbox.
    _lock: MemoryFile,
}

impl<'w> Injector<'w> {
    fn new(process: Process, timeout: Duration, is_wanted: &'w dyn Fn() -> bool) -> Result<Self> {
        let lock =
            MemoryFile::open(process.live_id()).map_err(|it| refusal::of_memory(process, it));
        let began = Instant::now();
        while lock.as_ref().is_ok_and(|it| it.0.try_lock().is_err()) && began.elapsed() < timeout {
            std::thread::sleep(Duration::from_millis(2));
        }
        refusal::of_process(process)?;
        Ok(Self { process, timeout, is_wanted, allocators: Plans::default(), _lock: lock? })
    }

    fn layout(&self) -> Result<Layout> {
        let began = Instant::now();
        loop {
            refusal::of_process(self.process)?;
            if !self.process.shares_parents_memory()
                && let Some(mut layout) = Layout::read(self.process)?
            {
                let modules = layout.patch_table().into_iter().flat_map(|it| it.modules);
                let areas = modules
                    .filter(|it| it.area != 0)
                    .map(|it| it.area..it.area.saturating_add(AREA_BYTES as u64));
                layout.unsafe_functions.extend(areas.chain(self.allocators.unsafe_code()));
                return Ok(layout);
            }
            ensure!(
                began.elapsed() < self.timeout,
                "it has not loaded glibc or musl, one of which our library needs"
            );
            ensure!((self.is_wanted)(), GIVEN_UP);
            std::thread::sleep(Duration::from_millis(2) + began.elapsed() / 10);
        }
    }

    fn call<'a>(
        &self,
        arguments: [Argument<'a>; 3],
        function: impl Fn(&Layout) -> Option<Function<'a>>,
    ) -> Result<Outcome> {
        let began = Instant::now();
        while began.elapsed() < self.timeout {
            let layout = &self.layout()?;
            let Some(function) = function(layout) else { bail!("it has begun another program") };
            let accepts_unsure = began.elapsed() > ONLY_SAFE_POINTS;
            let call = Call { layout, function, arguments, accepts_unsure };
            if let Some(outcome) = call.try_for_a_round()? {
                return Ok(outcome);
            }
            ensure!((self.is_wanted)(), GIVEN_UP);
        }
        bail!(
            "for {} s, no thread of it was outside the allocator and the loader while the loader was \
             free; try again",
            self.timeout.as_secs()
        )
    }

    /// For a process that has no file system that we can write to.
    fn through_memory_file(
        &self,
        library: &[u8],
        load: impl FnOnce(&str) -> Result<Outcome>,
    ) -> Result<Option<Outcome>> {
        let system_call = |number: i64, first, second| {
            let arguments = [Argument::Number(number as u64), first, Argument::Number(second)];
            self.call(arguments, |layout| layout.function("syscall").map(Function::At))
        };
        let name = Argument::Text(delivery::MEMORY_FILE_NAME);
        let made = system_call(libc::SYS_memfd_create, name, libc::MFD_CLOEXEC.into())?;
        let Outcome::Returned(file @ 0..) = made else { return Ok(None) };
        let outcome =
            delivery::fill_memory_file(self.process, file as u64, library).map(|path| load(&path));
        if delivery::is_memory_file(self.process, file as u64) {
            _ = system_call(libc::SYS_close, Argument::Number(file as u64), 0);
        }
        outcome.transpose()
    }
}
