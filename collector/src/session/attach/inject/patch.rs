//! Puts the jumps of [`heaptrace_shared::patch`] into a running process, and takes them out again.
//!
//! All threads are stopped for that. Each jump is one write, and the program runs as well with any
//! of them as with none, so the tracer may be killed at any time.

use std::ops::Range;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use heaptrace_shared::patch::{self, AREA_BYTES, Head, JUMP_BYTES, Plain, Slot, Unpatched};
use nix::libc::{REG_CSGSFS, REG_RIP, REG_RSP};
use nix::sys::ptrace;

use super::layout::Layout;
use crate::allocators::patching::{LoadedFile, Plan, area_for};
use crate::process::elf::ElfImage;
use crate::process::maps::mapping_at;
use crate::process::modules::MappedModule;
use crate::process::procfs::pid;
use crate::process::tracer::stop::{self, StoppedThread};
use crate::process::{LiveMemory, page_size};

/// For so long, threads that are in the way are given time to move on.
const TIMEOUT: Duration = Duration::from_secs(3);
/// No signal handler has used more of a stack.
const DEEPEST_HANDLER: usize = 256 << 10;
const MAX_NESTING: usize = 8;

/// The modules of a process that have an allocator, or may have one.
#[derive(Default)]
pub struct Plans {
    planned: Vec<(ElfImage, Arc<Plan>)>,
    /// Their files can't be opened, as after an upgrade.
    unread: Vec<ElfImage>,
    /// Where the executable's `malloc` may hold a lock.
    pub malloc_code: Vec<Range<u64>>,
}

impl Plans {
    pub fn of(layout: &Layout) -> Self {
        let plan = |image: &ElfImage, is_executable| {
            let address = image.segments.first()?.range.start;
            let path = &mapping_at(&layout.mappings, address)?.name;
            let build_id = image.build_id(layout.memory()).unwrap_or_default();
            let mut mapped =
                MappedModule::new(layout.process.live_id(), address, path.as_bytes(), build_id);
            let (file, root) = (mapped.open()?.into(), mapped.root());
            Some(Plan::of(&LoadedFile { path: path.as_ref(), file, root, is_executable }))
        };
        let mut plans = Self::default();
        // An allocator in a library has caches in thread-local storage.
        let objects = layout.objects.iter().enumerate();
        for (index, image) in objects.filter(|(index, it)| *index == 0 || it.tls_size > 0) {
            let Some(plan) = plan(image, index == 0) else {
                let is_c_library = layout.c_library.iter().any(|it| it.bias == image.bias);
                plans.unread.extend((!is_c_library).then(|| image.clone()));
                continue;
            };
            plans.malloc_code.extend(plan.malloc_code.iter().map(|it| loaded(image, it)));
            plans.planned.extend((!plan.is_empty()).then(|| (image.clone(), plan)));
        }
        plans
    }

    pub fn is_empty(&self) -> bool {
        self.planned.is_empty() && self.unread.is_empty()
    }

    pub fn has_patches(&self) -> bool {
        !self.planned.is_empty()
    }

    pub fn has_more_than(&self, earlier: &Self) -> bool {
        self.planned.iter().any(|new| earlier.planned.iter().all(|old| old.0.bias != new.0.bias))
    }

    /// The code that a thread must not be taken away from, to make a call.
    pub fn unsafe_code(&self) -> impl Iterator<Item = Range<u64>> {
        let planned = self.planned.iter();
        let covered = planned.flat_map(|(image, plan)| plan.covered().map(|it| loaded(image, &it)));
        covered.chain(self.malloc_code.iter().cloned())
    }
}

fn loaded(image: &ElfImage, range: &Range<u64>) -> Range<u64> {
    range.start.wrapping_add(image.bias)..range.end.wrapping_add(image.bias)
}

/// The library has reserved an area for each module that may have an allocator. After any error but
/// a missing file, no jump is left.
pub fn apply(layout: &Layout, plans: &Plans) -> Result<(), Unpatched> {
    let table = layout.patch_table().ok_or(Unpatched::NoRoom)?;
    let row = |image: &ElfImage| {
        table.modules.into_iter().find(|it| it.area != 0 && image.holds(it.dynamic))
    };
    let area = |(image, plan): &(ElfImage, Arc<Plan>)| {
        let module = row(image).ok_or(Unpatched::NoRoom)?;
        Ok((module.area, area_for(plan, layout.process.pid, module, table.hooks)?))
    };
    let areas = plans.planned.iter().map(area).collect::<Result<Vec<_>, Unpatched>>()?;
    if !areas.is_empty() {
        write_jumps(layout, &areas)?;
    }
    plans.unread.iter().find_map(row).map_or(Ok(()), |_| Err(Unpatched::NoFile))
}

/// Takes each area's address and contents.
fn write_jumps(layout: &Layout, areas: &[(u64, Vec<u8>)]) -> Result<(), Unpatched> {
    let slots = Vec::from_iter(areas.iter().flat_map(|it| patch::slots(&it.1)));
    let outcome = with_all_stopped(layout, |threads, layout| {
        let states = slots.iter().map(|slot| is_patched(layout, slot).ok_or(Unpatched::Changed));
        let states = states.collect::<Result<Vec<_>, _>>()?;
        areas
            .iter()
            .try_for_each(|(address, contents)| fill(&threads[0], layout, *address, contents))?;
        let positions = threads.iter().map(positions).collect::<Option<Vec<_>>>();
        let Some(positions) = positions.map(|it| it.concat()) else { return Ok(false) };
        let mut is_done = true;
        for (slot, _) in slots.iter().zip(states).filter(|(_, is_patched)| !is_patched) {
            if positions.iter().any(|&it| it > slot.place && it < slot.place + JUMP_BYTES as u64) {
                is_done = false;
            } else {
                write(&threads[0], slot.place, &slot.jump).ok_or(Unpatched::Forbidden)?;
            }
        }
        Ok(is_done)
    });
    outcome.inspect_err(|_| restore(layout))
}

/// A jump that can't be taken out only passes its calls on.
pub fn restore(layout: &Layout) {
    // Read anew for each stop, as a library may be unloaded at any time.
    let patched = |layout: &Layout| {
        let modules = layout.patch_table().into_iter().flat_map(|it| it.modules);
        let areas = modules.filter_map(|it| layout.memory().array::<u8>(it.area, AREA_BYTES));
        let slots = areas.flat_map(|area| Vec::from_iter(patch::slots(&area)));
        Vec::from_iter(slots.filter(|slot| is_patched(layout, slot) == Some(true)))
    };
    if !patched(layout).is_empty() {
        // A jump is one instruction, so no thread can be inside it.
        _ = with_all_stopped(layout, |threads, layout| {
            let put_back =
                |slot: &Slot| write(&threads[0], slot.place, &slot.original[..JUMP_BYTES]);
            Ok(patched(layout).iter().all(|slot| put_back(slot).is_some()))
        });
    }
}

/// Stops all threads for `work`, again and again until that returns true.
fn with_all_stopped(
    layout: &Layout,
    work: impl Fn(&[StoppedThread], &Layout) -> Result<bool, Unpatched> + Sync,
) -> Result<(), Unpatched> {
    let began = Instant::now();
    while began.elapsed() < TIMEOUT && layout.is_same_program() {
        let attempt = || match stop::all_threads(layout.process.pid, |it| layout.resume_code(it)) {
            Ok(threads) if !threads.is_empty() && layout.is_same_program() => {
                work(&threads, layout)
            }
            _ => Ok(false),
        };
        // A thread that was too slow to stop is let go only when the one that seized it ends.
        let spawned = thread::scope(|scope| {
            thread::Builder::new().spawn_scoped(scope, attempt).map(|it| it.join())
        });
        if let Ok(Ok(is_done)) = spawned
            && is_done?
        {
            return Ok(());
        }
        thread::sleep(Duration::from_millis(1) + began.elapsed() / 4);
    }
    Err(Unpatched::Busy)
}

/// `None` if the code is neither the file's nor ours.
fn is_patched(layout: &Layout, slot: &Slot) -> Option<bool> {
    let (code, original) =
        (layout.memory().array::<u8>(slot.place, slot.original().len())?, slot.original());
    let has_jump = code == [&slot.jump, &original[JUMP_BYTES..]].concat();
    (has_jump || code == original).then_some(has_jump)
}

/// An area that has been filled must stay as it is, as a thread may be in it.
fn fill(
    thread: &StoppedThread,
    layout: &Layout,
    area: u64,
    contents: &[u8],
) -> Result<(), Unpatched> {
    let present = layout.memory().array::<u8>(area, contents.len()).ok_or(Unpatched::NoRoom)?;
    if Head::read(&present).is_some_and(|head| head.slots != 0) {
        return if present == contents { Ok(()) } else { Err(Unpatched::Changed) };
    }
    let mut words = contents.to_vec();
    words.resize(contents.len().next_multiple_of(8), 0);
    // The number of slots comes last, as it says that the rest is there.
    let (count, rest) = words.split_at(8);
    let written = thread.write_code(layout.memory(), area + 8, rest);
    written
        .and_then(|()| thread.write_code(layout.memory(), area, count))
        .ok_or(Unpatched::Forbidden)
}

/// Changes the bytes with one system call, and on one page if they lie on one.
fn write(thread: &StoppedThread, place: u64, bytes: &[u8]) -> Option<()> {
    let page_end = (place + bytes.len() as u64).next_multiple_of(page_size());
    let (tid, start) = (pid(thread.tid), place.min(page_end - 8));
    let old = ptrace::read(tid, start as _).ok()?;
    let mut word = old.to_ne_bytes();
    word[(place - start) as usize..][..bytes.len()].copy_from_slice(bytes);
    // The first write makes the kernel copy the pages, which can take long or fail.
    [old, i64::from_ne_bytes(word)]
        .into_iter()
        .try_for_each(|it| ptrace::write(tid, start as _, it).ok())
}

/// Where the thread will go on: at once, and after each signal handler that it is in.
fn positions(thread: &StoppedThread) -> Option<Vec<u64>> {
    /// A signal's frame has the code segment of a 64-bit program here, among three other selectors.
    const SELECTORS: [u64; 2] = [0x002b_0000_0000_0033, 0x33];
    let registers = ptrace::getregs(pid(thread.tid)).ok()?;
    let (mut positions, mut stacks) = (vec![registers.rip], vec![registers.rsp]);
    let mut bytes = vec![0; DEEPEST_HANDLER];
    for index in 0..MAX_NESTING {
        let Some(start) = stacks.get(index).map(|it| it & !7) else { break };
        let length = LiveMemory(thread.tid).read_some(start, &mut bytes).ok()?;
        let words =
            Vec::from_iter(bytes[..length].as_chunks().0.iter().map(|&it| u64::from_ne_bytes(it)));
        for saved in words.windows((REG_CSGSFS - REG_RSP + 1) as usize) {
            let saved = |register: i32| saved[(register - REG_RSP) as usize];
            if SELECTORS.contains(&saved(REG_CSGSFS)) {
                positions.push(saved(REG_RIP));
                // The handler may have a stack of its own.
                let is_elsewhere = !(start..start + length as u64).contains(&saved(REG_RSP));
                stacks.extend(
                    (is_elsewhere && saved(REG_CSGSFS) == SELECTORS[0]).then(|| saved(REG_RSP)),
                );
            }
        }
    }
    Some(positions)
}
